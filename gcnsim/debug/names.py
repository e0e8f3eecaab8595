"""What the names of a launch's arguments and device variables stand for."""

from collections.abc import Mapping, Sequence
from typing import Any

from gcnsim.api.arguments import arguments_for, as_received
from gcnsim.codeobject.names import short_name
from gcnsim.debug.probe import StorageSpace
from gcnsim.debug.source.code import LoadedCode
from gcnsim.debug.storage import TYPES, Storage, Value
from gcnsim.device.launch import Launch
from gcnsim.device.loader import declared_variables


class Names:
    """The names that hold wherever a wave is, and the code in which others are looked up."""

    def __init__(self, launch: Launch, values: Sequence[Any], code: LoadedCode) -> None:
        self.code, self.arguments = code, _arguments_of(launch, values)
        self._layout = arguments_for(launch.kernel.info, values)
        self._kernarg = launch.arguments.kernarg
        by_position = {f"arg{n}": term for n, (_, term) in enumerate(self.arguments)}
        self.of_launch = {**_variables_of(launch), **by_position, **dict(self.arguments)}

    def bytes_of(self, position: int) -> bytes:
        """Return an argument as the kernel received it."""
        argument = self._layout[position]
        return bytes(self._kernarg[argument.offset :][: argument.size])


def _arguments_of(launch: Launch, values: Sequence[Any]) -> list[tuple[str, Storage | Value]]:
    """Return each argument's name, which is "arg2" if it has none, and what it stands for."""
    arguments: list[tuple[str, Storage | Value]] = []
    for n, argument in enumerate(arguments_for(launch.kernel.info, values)):
        if buffer := launch.arguments.buffers.get(n):
            dtype, size = buffer.array.dtype, buffer.end - buffer.pointer
            size -= size % max(dtype.itemsize, 1)  # a field of a structure may have any stride
            term: Storage | Value = Storage(StorageSpace.GLOBAL, buffer.pointer, size, dtype)
        else:
            term = Value(as_received(argument, values[n], launch.arguments.kernarg))
        arguments.append((argument.name or f"arg{n}", term))
    return arguments


def _variables_of(launch: Launch) -> Mapping[str, Storage]:
    """Return the variables by name. Symbols have no types, so each is dwords if it can be."""
    return {
        short_name(each.name): Storage(
            StorageSpace.GLOBAL,
            image.base + each.address,
            each.size,
            TYPES["u8" if each.size % 4 else "u32"],
        )
        for image in [*launch.places.images.loaded, launch.kernel.image]  # the kernel's own win
        for each in declared_variables(image.code)
        if not each.name.startswith(".")  # such as a string literal
    }
