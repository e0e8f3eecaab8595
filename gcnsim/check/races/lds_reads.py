"""Remembers each wave's last read of each dword of LDS.

Most reads are followed by a barrier before anything is written there, and so never matter. A read
therefore goes into its wave's *backlog* as it is, and only later into the table of dwords: when a
write may meet it, or when the backlog is full. A barrier drops those that it has ordered.
"""

from typing import Any

import numba

from gcnsim.check.races.stamps import BYTES
from gcnsim.check.races.state import WAVES, order_at, siblings_at
from gcnsim.engine.raw_memory import struct_of
from gcnsim.semantics.bits import low_mask
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import (
    address_of,
    at,
    clear,
    compiled,
    store,
    struct_at,
    trailing_zeros,
)
from gcnsim.semantics.simd import Dwords
from gcnsim.semantics.state import LANES
from gcnsim.semantics.types import Row, i64, u64

_BACKLOG = 256  # reads
_READ = struct_of(
    ("offsets", "u4", LANES),  # in LDS
    ("lanes", "u8"),
    "size",
    "stamp",
    "recent",  # the lowest stamp whose bytes it continues
    ("padding", "i8", 4),
)
_READ_BYTES, _read_at = _READ.itemsize, struct_at(numba.from_dtype(_READ))
_BACKLOG_BYTES = _BACKLOG * _READ_BYTES


def reads_bytes(lds_size: int) -> int:
    """Return the room that one wave needs: for its backlog, and then its table."""
    return _BACKLOG_BYTES + 2 * lds_size


@compiled
def _backlog_of(siblings: Any, index: int) -> int:
    return siblings.reads + index * (_BACKLOG_BYTES + 2 * siblings.lds_size)


@compiled
def _enter(table: Row, read: Any) -> None:
    lanes, bytes_of_lane, stamp, recent = read.lanes, low_mask(read.size), read.stamp, read.recent
    while lanes:
        offset, lanes = i64(read.offsets[trailing_zeros(lanes)]), lanes & lanes - u64(1)
        dword, covered = offset >> 2, bytes_of_lane << (offset & 3)
        while covered:
            earlier = table[dword] if table[dword] >= recent else 0
            table[dword] = stamp | (covered | earlier) & BYTES
            dword, covered = dword + 1, covered >> 4


@compiled
def reads_of(siblings: Any, index: int) -> Row:
    """Bring a wave's table up to date, and return it."""
    backlog = _backlog_of(siblings, index)
    table = at(i64, backlog + _BACKLOG_BYTES)
    if not siblings.has_tables >> index & 1:
        siblings.has_tables |= 1 << index
        clear(address_of(table), 2 * siblings.lds_size)
    for n in range(siblings.backlogs[index]):
        _enter(table, _read_at(backlog + n * _READ_BYTES))
    siblings.backlogs[index] = 0
    return table


@compiled
def remember_read(order: Any, offsets: Any, lanes: int, stamp: int) -> None:
    siblings, index = siblings_at(order.siblings), order.index
    if siblings.backlogs[index] == _BACKLOG:
        reads_of(siblings, index)
    read = _read_at(_backlog_of(siblings, index) + siblings.backlogs[index] * _READ_BYTES)
    siblings.backlogs[index] += 1
    store(Dwords, address_of(read), offsets)
    read.lanes, read.size, read.stamp = lanes, order.size, stamp
    # As in `continued`, the wave's reads since it last synchronised share their bytes.
    read.recent = min(order.published + 1, order.last_time) << order.time_shift


@compiled
def _is_passed_on(order: Any, latest: Any) -> bool:
    own, times = order.index, order.clock.times
    return latest[own] <= times[own] and latest[WAVES + own] <= times[WAVES + own]


@helper
def settle_lds(state: Row) -> None:
    """After a barrier, forget where the wave has been, if all others are now ordered after that."""
    order = order_at(address_of(state))
    siblings = siblings_at(order.siblings)
    if _is_passed_on(order, siblings.last_reads):
        siblings.backlogs[order.index] = siblings.read_granules[order.index] = 0
    if _is_passed_on(order, siblings.last_writes):
        siblings.written_granules[order.index] = 0
