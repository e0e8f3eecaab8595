"""Read a paused run as one wave sees it: its registers, its memories and the names in them."""

import ctypes
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gcnsim.debug.criteria import ByteSpan
from gcnsim.debug.names import Names
from gcnsim.debug.probe import StorageSpace
from gcnsim.debug.replay import Replay
from gcnsim.debug.residents import Resident
from gcnsim.debug.source.frames import FramePlace, FrameVariables, frames_of
from gcnsim.debug.source.objects import SourceObject
from gcnsim.debug.storage import (
    TYPES,
    Storage,
    Value,
    is_register,
    register_named,
    register_storage,
)
from gcnsim.debug.waves import Wave
from gcnsim.errors import Error
from gcnsim.semantics.state import LANES, PRIVATE_APERTURE, SHARED_APERTURE
from gcnsim.suggestions import suggestion

_APERTURES = {SHARED_APERTURE >> 32: StorageSpace.LDS, PRIVATE_APERTURE >> 32: StorageSpace.SCRATCH}


class Focus(NamedTuple):
    """The part of a wave that the user has chosen to look at."""

    levels: int | None = None  # as in `Cursor`
    frame: int = 0  # its number in the backtrace
    lane: int | None = None


_WHOLE_WAVE = Focus()


class WaveView:
    """One wave's view, valid until the run goes on. A wave that is gone sees only global memory."""

    def __init__(
        self, replay: Replay, names: Names, wave: Resident | int, focus: Focus = _WHOLE_WAVE
    ) -> None:
        self._replay, self._names, self._wave, self._focus = replay, names, wave, focus
        self.lanes: Sequence[int] = range(LANES) if focus.lane is None else [focus.lane]
        self.as_launched: list[str] = []  # parameters that were looked up, and are optimised out

    @property
    def resident(self) -> Resident:
        if isinstance(self._wave, int):
            raise Error(f"wave {self._wave} has ended, and its workgroup is gone")
        return self._wave

    @property
    def pc(self) -> int:
        """The device address of the wave's instruction."""
        return self._replay.pc_of(self.resident)

    @cached_property
    def active(self) -> int:
        """EXEC."""
        return int(self.resident.state["exec"])

    @cached_property
    def frames(self) -> list[FramePlace]:
        return frames_of(self._names.code, self.resident, self.pc, self._focus.levels)

    @cached_property
    def variables(self) -> FrameVariables | None:
        """Those of the chosen frame, unless the wave has ended."""
        if isinstance(self._wave, int) or self._wave.activity == "ended":
            return None
        place = self.frames[self._focus.frame]
        return FrameVariables(self._names.code, self._replay.launch, self._wave, place, self)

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

    def named(self, name: str) -> Storage | Value | SourceObject:
        """Look up a name. A register needs its $ only if an argument or variable has its name."""
        variables = None if name.startswith("$") else self.variables
        if variables and (found := variables.find(name)):
            if variables.is_kernel and name in variables.parameters:
                return self._parameter(found, variables.parameters)
            return found
        if name in self._names.of_launch:
            return self._names.of_launch[name]
        bare = name.removeprefix("$")
        if bare == "pc":
            return Value(np.uint64(self._replay.launch.places.relative(self.pc)))
        if bare == "wave":
            return Value(self._wave if isinstance(self._wave, int) else self._wave.number)
        if name != bare or is_register(name):
            return register_storage(register_named(bare), self._replay.launch.config)
        visible = [*variables.locals, *variables.parameters] if variables else []
        hint = suggestion(name, [*visible, *self._names.of_launch])
        hint = hint or ("" if visible else "local variables need a build with -g")
        raise Error(f"there is no register, argument or variable {name} here; {hint}".rstrip("; "))

    def _parameter(self, found: SourceObject, names: list[str]) -> Storage | Value | SourceObject:
        """Take a kernel's parameter from the launch, if that tells more than its place does."""
        if len(names) != len(self._names.arguments):
            return found
        position = names.index(found.name)
        given = self._names.arguments[position][1]
        lanes = [n for n, lane in enumerate(self.lanes) if self.active >> lane & 1] or [0]
        if all(found.in_lane(n).gap() for n in lanes):
            self.as_launched.append(found.name)
            found = replace(found, cells=[[self._names.bytes_of(position)]])
            if found.type.size != len(self._names.bytes_of(position)):
                return given
        if not isinstance(given, Storage) or found.type.form != "pointer":
            return found
        if any(
            found.in_lane(n).gap() or found.in_lane(n).value().data != given.offset for n in lanes
        ):
            return found
        return found.as_array(given)

    def raw(self, space: StorageSpace, offset: int) -> Storage:
        """Return the dword at an address. A flat address may lie in LDS or scratch."""
        if space is StorageSpace.GLOBAL and offset >> 32 in _APERTURES:
            space, offset = _APERTURES[offset >> 32], offset & 0xFFFF_FFFF
        pitch = self._replay.launch.resources.frame_pitch if space is StorageSpace.SCRATCH else 0
        return Storage(space, offset, 4, TYPES["u32"], pitch, is_raw=True)

    def span_at(self, space: StorageSpace, address: int, size: int, lane: int) -> ByteSpan:
        """Return the bytes that a lane reaches at an address, or raise if there are none."""
        storage = replace(self.raw(space, address), size=size, lane=lane)
        self._require_bounds(storage)
        return storage.spans()[0]

    def storage_of(self, spans: Sequence[ByteSpan], dtype: np.dtype[Any]) -> Storage:
        """Turn the spans of one lane, or of all, back into the address that they are at."""
        space, offset, size = spans[0]
        pitch = self.raw(space, 0).pitch
        lane, offset = divmod(offset, pitch) if pitch else (None, offset)
        storage = Storage(space, offset, size, dtype, pitch, None if spans[1:] else lane)
        if {*storage.spans()} != {*spans}:
            raise Error("the lanes have different addresses for that; choose a lane first")
        return storage

    def read(self, storage: Storage) -> np.ndarray:
        if storage.space is StorageSpace.REGISTERS:
            return storage.in_registers(self.resident.registers)
        self._require_bounds(storage)
        return storage.decode(b"".join(map(self.bytes_of, storage.spans())))

    def bytes_of(self, span: ByteSpan) -> bytes:
        if span.space is StorageSpace.GLOBAL:
            return self._replay.global_bytes(span).tobytes()
        return ctypes.string_at(self.resident.host_address(span), span.size)

    def _require_bounds(self, storage: Storage) -> None:
        if storage.space is StorageSpace.GLOBAL:
            self._replay.global_bytes(storage.spans()[0])
            return
        resources, is_lds = self._replay.launch.resources, storage.space is StorageSpace.LDS
        size = resources.lds_size if is_lds else resources.frame_size
        if not 0 <= storage.offset <= size - storage.size:
            whole = "the workgroup's LDS" if is_lds else "a lane's scratch"
            raise Error(
                f"{storage.size:,} bytes at {storage.offset} are outside {whole},"
                f" which has {size:,}"
            )
