"""Read a paused run as one wave sees it: its registers, its memories and the names in them."""

import ctypes

import numpy as np

from gcnsim.debug.expressions import Value
from gcnsim.debug.names import Names
from gcnsim.debug.probe import StorageSpace
from gcnsim.debug.replay import Replay
from gcnsim.debug.residents import Resident
from gcnsim.debug.storage import TYPES, Storage, is_register, register_named, register_storage
from gcnsim.debug.waves import Wave
from gcnsim.errors import Error
from gcnsim.semantics.state import PRIVATE_APERTURE, SHARED_APERTURE
from gcnsim.suggestions import suggestion

_APERTURES = {SHARED_APERTURE >> 32: StorageSpace.LDS, PRIVATE_APERTURE >> 32: StorageSpace.SCRATCH}


class WaveView:
    """One wave's view, valid until the run goes on. A wave that is gone sees only global memory."""

    def __init__(self, replay: Replay, names: Names, wave: Resident | int) -> None:
        self._replay, self._names, self._wave = replay, names, wave

    @property
    def resident(self) -> Resident:
        if isinstance(self._wave, int):
            raise Error(f"wave {self._wave} has ended, and its workgroup is gone")
        return self._wave

    @property
    def pc(self) -> int:
        """The device address of the wave's instruction."""
        return self._replay.pc_of(self.resident)

    def snapshot(self) -> Wave:
        wave, launch = self.resident, self._replay.launch
        return Wave(
            launch.config,
            wave.registers.copy(),
            number=wave.number,
            workgroup=self._replay.grid.workgroup_of(wave.number),
            index=int(wave.state["index"]),
            state=wave.activity,
            pc=launch.places.relative(self.pc),
        )

    def named(self, name: str) -> Storage | Value:
        """Look up a name. A register needs its $ only if an argument or variable has its name."""
        if name in self._names:
            return self._names[name]
        bare = name.removeprefix("$")
        if bare == "pc":
            return Value(np.uint64(self._replay.launch.places.relative(self.pc)))
        if bare == "wave":
            return Value(self._wave if isinstance(self._wave, int) else self._wave.number)
        if name != bare or is_register(name):
            return register_storage(register_named(bare), self._replay.launch.config)
        raise Error(
            f"there is no register, argument or device variable {name}, and local variables"
            f" cannot be found by name; {suggestion(name, self._names)}".removesuffix("; ")
        )

    def raw(self, space: StorageSpace, offset: int) -> Storage:
        """Return the dword at an address. A flat address may lie in LDS or scratch."""
        if space is StorageSpace.GLOBAL and offset >> 32 in _APERTURES:
            space, offset = _APERTURES[offset >> 32], offset & 0xFFFF_FFFF
        pitch = self._replay.launch.resources.frame_pitch if space is StorageSpace.SCRATCH else 0
        return Storage(space, offset, 4, TYPES["u32"], pitch, is_raw=True)

    def read(self, storage: Storage) -> np.ndarray:
        if storage.space is StorageSpace.REGISTERS:
            return storage.in_registers(self.resident.registers)
        if storage.space is StorageSpace.GLOBAL:
            data = self._replay.running.memory.view(storage.offset, storage.size)
            if data is None:
                raise Error(f"no buffer holds {storage.size:,} bytes at {storage.offset:#x}")
            return storage.decode(data.tobytes())
        resources, is_lds = self._replay.launch.resources, storage.space is StorageSpace.LDS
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
