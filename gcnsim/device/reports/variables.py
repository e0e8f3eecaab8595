"""Names an address as the source would, such as `tile[33]`, where DWARF allows."""

import contextlib
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from gcnsim.codeobject.instrumentation import Origins
from gcnsim.device.loader import LoadedKernel
from gcnsim.device.memory.buffers import Buffer
from gcnsim.errors import CodeObjectError

if TYPE_CHECKING:  # pyelftools is slow to import
    from gcnsim.codeobject.dwarf.data_types import DataType

_NEAR = 1 << 30  # further than this from an array, an address is no element of it


class VariableNames:
    """Names the elements of one launch's variables. Corrupt DWARF names nothing."""

    def __init__(self, kernel: LoadedKernel, buffers: Mapping[int, Buffer], lds_size: int) -> None:
        self._kernel, self._buffers = kernel, buffers
        self._has_dynamic_lds = lds_size > kernel.info.descriptor.lds_size

    @cached_property
    def _entry(self) -> int:
        """Where the kernel began before any tool moved it, which is what DWARF describes."""
        return Origins(self._kernel.image.code).of(self._kernel.info.entry)

    @cached_property
    def shared(self) -> "Mapping[str, tuple[int, DataType]]":
        """The offset and the type of each variable in LDS whose place is certain."""
        from gcnsim.codeobject.dwarf.shared_layout import shared_offsets

        with contextlib.suppress(CodeObjectError):
            info, variables = self._kernel.info, self._kernel.image.code.source_variables
            return shared_offsets(variables, info.name, self._entry, info.descriptor.lds_size)
        return {}

    def in_lds(self, offset: int) -> str:
        for name, (start, kind) in self.shared.items():
            if 0 <= offset - start < kind.size:
                return name + kind.subscripts(offset - start)
        # Beyond all variables, only a sole array can have been meant.
        for name, (_, kind) in self.shared.items():
            is_sole = (
                kind.size == self._kernel.info.descriptor.lds_size and not self._has_dynamic_lds
            )
            if is_sole and kind.form == "array" and abs(offset) < _NEAR:
                return f"{name}{kind.subscripts(offset)}, outside {name}{kind.extents}"
        return ""

    def in_memory(self, address: int) -> str:
        with contextlib.suppress(CodeObjectError):
            return self._of_variable(address) or self._of_argument(address)
        return ""

    def _of_variable(self, address: int) -> str:
        image = self._kernel.image
        for variable in image.code.source_variables.globals_at(self._entry):
            match [each.operations for each in variable.placements]:
                case [[("addr", (start,))]] if not variable.may_be_shared:
                    if 0 <= (offset := address - image.base - start) < variable.type.size:
                        return variable.name + variable.type.subscripts(offset)
        return ""

    def _of_argument(self, address: int) -> str:
        from gcnsim.codeobject.dwarf.data_types import array_of

        info = self._kernel.info
        function = self._kernel.image.code.source_variables.function_at(self._entry)
        parameters = [each for each in function.levels[0] if each.is_parameter] if function else []
        parameters = [*{each.name: each for each in parameters}.values()]
        explicit = [each for each in info.arguments or () if not each.hidden]
        distances = {
            n: max(buffer.address - address, address + 1 - buffer.end, 0)
            for n, buffer in self._buffers.items()
        }
        nearest = [n for n in distances if distances[n] == min(distances.values()) < _NEAR]
        if len(nearest) != 1 or not 0 < len(parameters) == len(explicit):
            return ""
        parameter, offset = parameters[nearest[0]], address - self._buffers[nearest[0]].pointer
        if parameter.type.form != "pointer" or not parameter.type.element.size:
            return ""
        return parameter.name + array_of(parameter.type.element, 0).subscripts(offset)
