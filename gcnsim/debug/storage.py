"""Find the bytes of registers and of memory ranges, and decode them into values."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gcnsim.debug.criteria import ByteSpan
from gcnsim.debug.probe import StorageSpace
from gcnsim.engine.emitter import WaveConfig, is_vector
from gcnsim.errors import Error
from gcnsim.isa import EXEC, FLAT_SCRATCH, M0, MODE, SCC, VCC, Register
from gcnsim.semantics.state import LANES, REGISTERS, ROW_BYTES, offset_of

_BFLOAT16 = np.dtype([("bf16", "u2")])  # NumPy has no such type
TYPES: dict[str, np.dtype[Any]] = {
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "ui" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    "bf16": _BFLOAT16,
}
_PAIRS = EXEC, VCC, FLAT_SCRATCH, Register("xnack_mask", 0, 2)
SPECIAL_REGISTERS = {each.file: each for each in (*_PAIRS, SCC, M0, MODE)}
_BY_NAME = SPECIAL_REGISTERS | {str(half): half for pair in _PAIRS for half in pair.dwords()}
NUMBERED_REGISTER = re.compile(r"([sva])(?:(\d{1,3})|\[(\d{1,3}):(\d{1,3})\])")


class Value(NamedTuple):
    """The result of an expression."""

    data: Any  # a number or an array
    by_lane: bool = False  # whether its first axis is the lane's
    known: int = -1  # a mask of the lanes whose values mean anything

    def in_lane(self, lane: int | None) -> "Value":
        if lane is None or not self.by_lane:
            return self
        if not self.known >> lane & 1:
            raise Error(f"lane {lane} is inactive, and has no value for that")
        return Value(self.data[lane])

    def plain(self) -> Any:
        """Return the data with a NumPy type that keeps large integers exact."""
        result = self.data
        if isinstance(result, np.ndarray) and result.dtype == object:
            result = np.array(self.data.tolist())
            if result.dtype.kind == "f" and isinstance(self.data.flat[0], int):
                result = self.data.astype(np.uint64) if self.data.min() >= 0 else self.data
        if unknown := [lane for lane in range(LANES) if not self.known >> lane & 1]:
            result = np.ma.array(result)
            result[unknown] = np.ma.masked
        return result


@dataclass(frozen=True)
class Storage:
    """A typed place that the debugger can read: registers, or a range of a memory."""

    space: StorageSpace
    offset: int  # in the wave, in LDS or in a lane's scratch; or a device address
    size: int  # bytes, for each lane
    dtype: np.dtype[Any]
    pitch: int = 0  # from one lane's bytes to the next, if each lane has its own
    lane: int | None = None  # the only lane that is meant, if one was chosen
    is_raw: bool = False  # memory that has no type yet

    @property
    def by_lane(self) -> bool:
        return self.pitch != 0 and self.lane is None

    def as_type(self, name: str) -> "Storage":
        """Reinterpret the same bytes. Raw memory keeps its number of elements instead."""
        if name not in TYPES:
            raise Error(f"there is no type {name}; the types are {', '.join(TYPES)}")
        dtype = TYPES[name]
        size = self.size // self.dtype.itemsize * dtype.itemsize if self.is_raw else self.size
        if size % dtype.itemsize:
            raise Error(f"{size} bytes are not a whole number of {name}")
        return replace(self, dtype=dtype, size=size, is_raw=False)

    def spans(self) -> list[ByteSpan]:
        if self.space is StorageSpace.REGISTERS and self.pitch:  # a row of all lanes for each dword
            if self.lane is None:
                return [ByteSpan(self.space, self.offset, self.size * LANES)]
            rows = range(self.offset, self.offset + self.size * LANES, ROW_BYTES)
            return [ByteSpan(self.space, row + self.lane * self.pitch, 4) for row in rows]
        lanes = range(LANES) if self.by_lane else [self.lane or 0]
        return [ByteSpan(self.space, self.offset + lane * self.pitch, self.size) for lane in lanes]

    def decode(self, data: bytes) -> np.ndarray:
        """Decode the bytes of its spans. If each lane has a value, the first axis is the lane."""
        raw = np.frombuffer(data, np.uint8)
        if self.by_lane and self.space is StorageSpace.REGISTERS:
            raw = raw.reshape(-1, LANES, 4).transpose(1, 0, 2)
        values = raw.reshape((LANES, -1) if self.by_lane else -1).copy().view(self.dtype)
        if self.dtype == _BFLOAT16:
            values = (values["bf16"].astype(np.uint32) << 16).view(np.float32)
        return values[..., 0][()] if values.shape[-1] == 1 else values

    def in_registers(self, block: np.ndarray) -> np.ndarray:
        """Read its value from `block`, which is a wave's bytes from EXEC on."""
        parts = (block[span.offset - REGISTERS :][: span.size] for span in self.spans())
        return self.decode(b"".join(part.tobytes() for part in parts))


def is_register(name: str) -> bool:
    return name in _BY_NAME or NUMBERED_REGISTER.fullmatch(name) is not None


def register_named(name: str) -> Register:
    if name in _BY_NAME:
        return _BY_NAME[name]
    if match := NUMBERED_REGISTER.fullmatch(name):
        first, last = int(match[2] or match[3]), int(match[2] or match[4])
        if first <= last:
            return Register(match[1], first, last - first + 1)
    specials = ", ".join(SPECIAL_REGISTERS)
    raise Error(f"there is no register {name}; there are s4, v[2:3], a0 and such, and {specials}")


def place_of(register: Register, config: WaveConfig) -> int | None:
    """Return a register's offset in a wave. `config` lacks MODE's, as no operand names MODE."""
    return offset_of("mode") if register == MODE else config.place(register)


def register_storage(register: Register, config: WaveConfig) -> Storage:
    place = place_of(register, config)
    if place is None:
        size = config.size_of(register.file)
        end = f"ends with {Register(register.file, size - 1)}" if size else "has no AGPRs"
        raise Error(f"{register} is beyond the wave's grant, which {end}")
    dtype = TYPES["u64" if register.count == 2 else "u32"]
    pitch = 4 * is_vector(register)
    return Storage(StorageSpace.REGISTERS, place, 4 * register.count, dtype, pitch)
