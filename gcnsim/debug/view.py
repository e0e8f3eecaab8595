"""What one wave of a paused run can see: its registers, its memories and the names in them."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gcnsim.debug.expressions import Value
from gcnsim.debug.probe import Space
from gcnsim.debug.replay import Replay
from gcnsim.debug.residents import Resident
from gcnsim.debug.storage import TYPES, Storage, is_register, register_named, register_storage
from gcnsim.debug.waves import Wave
from gcnsim.errors import Error
from gcnsim.runtime.arguments import arguments_for, as_received
from gcnsim.runtime.images import variables
from gcnsim.runtime.launch import Launch
from gcnsim.runtime.names import short_name
from gcnsim.semantics.state import PRIVATE_APERTURE, SHARED_APERTURE
from gcnsim.suggestions import suggestion

_APERTURES = {SHARED_APERTURE >> 32: Space.LDS, PRIVATE_APERTURE >> 32: Space.SCRATCH}

Names = Mapping[str, Storage | Value]


def arguments_of(launch: Launch, values: Sequence[Any]) -> list[tuple[str, Storage | Value]]:
    """Each one's name, which is "arg2" if it has none, and what that stands for."""
    arguments: list[tuple[str, Storage | Value]] = []
    for n, (argument, value) in enumerate(
        zip(arguments_for(launch.info, values), values, strict=True)
    ):
        label = ["argument", str(n)]
        if buffer := next((b for b in launch.buffers if b.name.split()[:2] == label), None):
            array = buffer.array
            term: Storage | Value = Storage(Space.GLOBAL, buffer.address, array.nbytes, array.dtype)
        else:
            term = Value(as_received(argument, value, launch._arguments.kernarg))
        arguments.append((argument.name or f"arg{n}", term))
    return arguments


def variables_of(launch: Launch) -> Names:
    """Symbols have no types, so a variable is dwords if it can be."""
    return {
        short_name(each.name): Storage(
            Space.GLOBAL,
            image.base + each.address,
            each.size,
            TYPES["u8" if each.size % 4 else "u32"],
        )
        for image in [*launch.images.loaded, launch.image]  # the kernel's own win
        for each in variables(image.code)
        if not each.name.startswith(".")  # such as a string literal
    }


class View:
    """It holds until the run goes on. A wave that is not resident sees only global memory."""

    def __init__(self, replay: Replay, names: Names, wave: Resident | int) -> None:
        self._replay, self._names, self._wave = replay, names, wave

    @property
    def resident(self) -> Resident:
        if isinstance(self._wave, int):
            raise Error(f"wave {self._wave} has ended, and its workgroup is gone")
        return self._wave

    @property
    def pc(self) -> int:
        """A device address."""
        return self._replay.pc_of(self.resident)

    def snapshot(self) -> Wave:
        wave, launch = self.resident, self._replay.launch
        return Wave(
            launch.chip,
            wave.registers.copy(),
            number=wave.number,
            workgroup=self._replay.grid.workgroup_of(wave.number),
            index=int(wave.state["index"]),
            state=wave.activity,
            pc=launch.places.relative(self.pc),
        )

    def named(self, name: str) -> Storage | Value:
        """A register needs its $ only where an argument or a variable has the same name."""
        if name in self._names:
            return self._names[name]
        bare = name.removeprefix("$")
        if bare == "pc":
            return Value(np.uint64(self._replay.launch.places.relative(self.pc)))
        if bare == "wave":
            return Value(self._wave if isinstance(self._wave, int) else self._wave.number)
        if name != bare or is_register(name):
            return register_storage(register_named(bare), self._replay.launch.chip)
        raise Error(
            f"there is no register, argument or device variable {name}, and local variables"
            f" cannot be found by name; {suggestion(name, self._names)}".removesuffix("; ")
        )

    def raw(self, space: Space, offset: int) -> Storage:
        """A dword. A flat address reaches LDS and scratch through their apertures."""
        if space is Space.GLOBAL and offset >> 32 in _APERTURES:
            space, offset = _APERTURES[offset >> 32], offset & 0xFFFF_FFFF
        pitch = self._replay.launch.resources.frame_pitch if space is Space.SCRATCH else 0
        return Storage(space, offset, 4, TYPES["u32"], pitch, is_raw=True)

    def read(self, storage: Storage) -> np.ndarray:
        if storage.space is Space.REGISTERS:
            return storage.in_registers(self.resident.registers)
        if storage.space is Space.GLOBAL:
            data = self._replay.launch.memory.view(storage.offset, storage.size)
            if data is None:
                raise Error(f"no buffer holds {storage.size:,} bytes at {storage.offset:#x}")
            return storage.decode(data.tobytes())
        resources, is_lds = self._replay.launch.resources, storage.space is Space.LDS
        size = resources.lds_size if is_lds else resources.frame_size
        if not 0 <= storage.offset <= size - storage.size:
            whole = "the workgroup's LDS" if is_lds else "a lane's scratch"
            raise Error(
                f"{storage.size:,} bytes at {storage.offset} are outside {whole},"
                f" which has {size:,}"
            )
        base = int(self.resident.state["lds" if is_lds else "frame"])
        parts = (ctypes.string_at(base + span.offset, span.size) for span in storage.spans())
        return storage.decode(b"".join(parts))
