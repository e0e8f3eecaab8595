"""The shadow state of a wave's registers: which bits are undefined, and where they came from.

Two shadows follow the wave in memory, each laid out as the wave is. In the first a set bit is
undefined. In the second each dword is an *origin*, which means something only where the first has a
bit set. Each row also has a *summary mask* of the lanes that may hold undefined bits. Most
micro-ops find their sources' summaries clear, and never touch a shadow.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numba

from gcnsim.engine.observer import WaveSpace
from gcnsim.engine.raw_memory import struct_of
from gcnsim.semantics.primitives import address_of, at, compiled, store, struct_at
from gcnsim.semantics.simd import Dwords, dwords_of_row, flags_of, lanes_where, where
from gcnsim.semantics.state import ROW_BYTES, Wave
from gcnsim.semantics.types import Row, u32, u64

FACTOR_ROWS = 8  # the most that an MFMA's A or B has
WORKSPACE_ROWS = 68  # room for two accumulators of an MFMA, and its factors
ORIGIN_SHIFT = 28
ONES = 0xFFFF_FFFF


class OriginKind(IntEnum):
    """The top bits of an origin. Those below are a register's offset, or the site of a load."""

    REGISTER = 0
    LDS = 1
    SCRATCH = 2
    PAST_THE_END = 3
    HEAP = 4
    ALLOCATION = 5
    STORED = 6  # in any other global memory
    INACTIVE_LANE = 7


class ShadowLayout(NamedTuple):
    """The offsets in a wave of the parts of its shadow state."""

    bits: int  # the shadow of undefined bits
    origins: int  # the shadow of origins
    summaries: int  # 64 bits for each row
    workspace: int  # rows in which a micro-op is tried with other values

    @classmethod
    def reserve(cls, space: WaveSpace) -> "ShadowLayout":
        summaries = 8 * (space.own_size // ROW_BYTES + 1)
        sizes = space.own_size, space.own_size, summaries, WORKSPACE_ROWS * ROW_BYTES
        return cls(*map(space.reserve, sizes))

    def summary_of(self, row: int) -> int:
        return self.summaries + row // ROW_BYTES * 8


layout_at = struct_at(numba.from_dtype(struct_of(*ShadowLayout._fields)))


@compiled
def dwords_at(wave: Wave, offset: int) -> Row:
    return at(u32, address_of(wave) + offset)


@compiled
def summary_at(wave: Wave, layout: Any, row: int) -> Row:
    return at(u64, address_of(wave) + layout.summaries + (row >> 8) * 8)


@compiled
def undefined_lanes(bits: Row, valid: int) -> int:
    return lanes_where(dwords_of_row(bits) & valid != 0)


@compiled
def refresh_summary(wave: Wave, layout: Any, row: int) -> None:
    bits = dwords_at(wave, layout.bits + row)
    summary_at(wave, layout, row)[0] = undefined_lanes(bits, ONES)


@compiled
def define_lanes(wave: Wave, layout: Any, row: int, lanes: int) -> None:
    summary = summary_at(wave, layout, row)
    if summary[0] & lanes:
        bits = dwords_at(wave, layout.bits + row)
        store(Dwords, address_of(bits), where(flags_of(~lanes), dwords_of_row(bits), 0))
        summary[0] &= ~lanes
