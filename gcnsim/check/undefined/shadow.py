"""The shadow of a wave's registers: which bits are undefined, and where they came from.

Two mirrors of the wave follow it in memory. In the first a set bit is undefined; in the second
each dword is an origin, which means something only where the first has a bit set. A third table
has a *hint* for each row: the lanes that may hold undefined bits. Most steps find their sources'
hints clear, and never touch a mirror.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numba
import numpy as np

from gcnsim.engine.observer import WaveSpace
from gcnsim.semantics.bits import has_lane, lane_bit
from gcnsim.semantics.primitives import address_of, at, compiled, struct_at
from gcnsim.semantics.state import LANES, ROW_BYTES, Wave
from gcnsim.semantics.types import Row, u32, u64

WORKSPACE_ROWS = 72  # two accumulators of MFMA's, and its inputs
ORIGIN_SHIFT = 28
ONES = 0xFFFF_FFFF


class Origin(IntEnum):
    """Above ORIGIN_SHIFT. Below it is a register's offset, or the site of a load."""

    REGISTER = 0
    LDS = 1
    SCRATCH = 2
    PAST_THE_END = 3


class Mirrors(NamedTuple):
    """Offsets in a wave."""

    bits: int
    origins: int
    hints: int
    workspace: int

    @classmethod
    def reserve(cls, space: WaveSpace) -> "Mirrors":
        hints = 8 * (space.own_size // ROW_BYTES + 1)
        sizes = space.own_size, space.own_size, hints, WORKSPACE_ROWS * ROW_BYTES
        return cls(*map(space.reserve, sizes))

    def hint_of(self, row: int) -> int:
        return self.hints + row // ROW_BYTES * 8


MIRRORS = np.dtype([(name, "i8") for name in Mirrors._fields])
mirrors_at = struct_at(numba.from_dtype(MIRRORS))


@compiled
def dwords_at(wave: Wave, offset: int) -> Row:
    return at(u32, address_of(wave) + offset)


@compiled
def hint_at(wave: Wave, mirrors: Any, row: int) -> Row:
    return at(u64, address_of(wave) + mirrors.hints + (row >> 8) * 8)


@compiled
def undefined_lanes(bits: Row, valid: int) -> int:
    lanes = u64(0)
    for lane in range(LANES):
        lanes |= lane_bit(lane) if bits[lane] & valid else u64(0)
    return lanes


@compiled
def refresh_hint(wave: Wave, mirrors: Any, row: int) -> None:
    bits = dwords_at(wave, mirrors.bits + row)
    hint_at(wave, mirrors, row)[0] = undefined_lanes(bits, ONES)


@compiled
def define_lanes(wave: Wave, mirrors: Any, row: int, lanes: int) -> None:
    hint = hint_at(wave, mirrors, row)
    if hint[0] & lanes:
        bits = dwords_at(wave, mirrors.bits + row)
        for lane in range(LANES):
            bits[lane] = u32(0) if has_lane(lanes, lane) else bits[lane]
        hint[0] &= ~lanes
