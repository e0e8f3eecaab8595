"""The last accesses to each dword of LDS, and whether a new one races with them."""

from typing import Any

import numba
import numpy as np

from gcnsim.check.lds_order import GROUP_BYTES, clock_of, issue, order_at, release
from gcnsim.check.log import SITE_BITS, report
from gcnsim.semantics.bits import has_lane, lane_bit, low_mask
from gcnsim.semantics.bounds import is_widened
from gcnsim.semantics.handlers import procedure
from gcnsim.semantics.primitives import address_of, compiled, load, struct_at, trailing_zeros
from gcnsim.semantics.state import LANES, Access, Wave, context_at
from gcnsim.semantics.types import Immediate, Row, i64, u8, u64

# An access is one number. From the bottom: its wave, its bytes of the dword, the flags below, its
# site, and its place in its wave's count.
WAVE_MASK, _BYTES_SHIFT = 15, 4
_ALL_BYTES = 15 << _BYTES_SHIFT
ATOMIC, LOCK, WRITES = 1 << 8, 1 << 9, 1 << 10  # LOCK is a swap or compare-and-swap that returns
SITE_SHIFT = 11
_COUNT_SHIFT = SITE_SHIFT + SITE_BITS
_COUNT_MASK = (1 << 63 - _COUNT_SHIFT) - 1  # past this, races are missed and none is invented

HISTORY = np.dtype(
    [
        ("write", "i8"),
        ("agreeing", "i8"),  # a mask of waves that stored the same bytes again
        ("read", "i8"),
        ("earlier_read", "i8"),  # by another wave
    ]
)
_HISTORY_BYTES = HISTORY.itemsize
_history_at = struct_at(numba.from_dtype(HISTORY))


@compiled
def _races(earlier: int, access: int, clock: Row) -> bool:
    unordered = earlier >> _COUNT_SHIFT > clock[earlier & WAVE_MASK]
    return unordered and earlier & access & _ALL_BYTES != 0 and not earlier & access & ATOMIC


@compiled
def _stamp(wave: Wave, order: Any, flags: int) -> int:
    return (order.issued & _COUNT_MASK) << _COUNT_SHIFT | flags | wave.index


@compiled
def _bytes_of(dword: int, start: int, end: int) -> int:
    covered = low_mask(min(end - 4 * dword, 4)) & ~low_mask(max(start - 4 * dword, 0))
    return covered << _BYTES_SHIFT


@compiled
def _history(order: Any, dword: int) -> Any:
    return _history_at(order.group + GROUP_BYTES + dword * _HISTORY_BYTES)


@compiled
def _conclude(wave: Wave, question: int, lanes: int, other: int) -> None:
    if lanes:
        offset = wave.pointers[trailing_zeros(lanes)] - wave.lds
        site = other >> SITE_SHIFT & low_mask(SITE_BITS)
        report(wave, question, site, lanes, offset << SITE_SHIFT | other & low_mask(SITE_SHIFT))


@compiled
def _joined(earlier: int, access: int) -> int:
    """Lanes of one instruction may share a dword."""
    return access | earlier if (earlier ^ access) & ~_ALL_BYTES == 0 else access


@compiled
def _read_dword(history: Any, clock: Row, access: int) -> int:
    if (history.read ^ access) & WAVE_MASK:
        history.earlier_read = history.read
    history.read = _joined(history.read, access)
    races = (
        _races(history.write, access, clock) and not history.agreeing >> (access & WAVE_MASK) & 1
    )
    return history.write if races else 0


@compiled
def _read(order: Any, clock: Row, stamp: int, start: int, size: int) -> int:
    """Gives the write that this read races with, or 0."""
    if size == 4 and start & 3 == 0:
        return _read_dword(_history(order, start >> 2), clock, stamp | _ALL_BYTES)
    earlier = 0
    for dword in range(start >> 2, start + size + 3 >> 2):
        access = stamp | _bytes_of(dword, start, start + size)
        earlier = _read_dword(_history(order, dword), clock, access) or earlier
    return earlier


@procedure
def note_lds_read(
    wave: Wave, state: Row, size: Immediate, flags: Immediate, question: Immediate
) -> None:
    order = order_at(address_of(state))
    issue(order)
    clock, stamp = clock_of(order), _stamp(wave, order, flags)
    lds, limit, lanes = wave.lds, context_at(wave.context).lds_size - size, wave.lanes
    racing, other, previous, earlier = u64(0), 0, -1, 0
    for lane in range(LANES):
        start = wave.pointers[lane] - lds
        if not has_lane(lanes, lane) or not 0 <= start <= limit:
            continue
        if start != previous:  # neighbouring lanes often read one address
            previous, earlier = start, _read(order, clock, stamp, start, size)
        if earlier:
            racing, other = racing | lane_bit(lane), other or earlier
    _conclude(wave, question, racing, other)


@procedure
def note_lds_poll(wave: Wave, state: Row) -> None:
    """A loop that waits for a flag learns of all that the flag's writer did before."""
    order = order_at(address_of(state))
    issue(order)
    for lane in range(LANES):
        start = wave.pointers[lane] - wave.lds
        if has_lane(wave.lanes, lane) and 0 <= start < context_at(wave.context).lds_size:
            write = _history(order, start >> 2).write
            known = clock_of(order)[write & WAVE_MASK]
            clock_of(order)[write & WAVE_MASK] = max(known, write >> _COUNT_SHIFT)


@compiled
def _stores_the_same(wave: Wave, data: Row, lane: int, size: int) -> bool:
    for byte in range(size):
        new = data[byte // 4 * LANES + lane] >> 8 * (byte % 4) & 0xFF
        if load(u8, wave.pointers[lane] + byte) != new:
            return False
    return True


@procedure
def note_lds_write(
    wave: Wave, state: Row, data: Row, size: Immediate, flags: Immediate, question: Immediate
) -> None:
    order = order_at(address_of(state))
    issue(order)
    clock, stamp = clock_of(order), _stamp(wave, order, flags)
    limit, racing, other, unlocks = context_at(wave.context).lds_size - size, u64(0), 0, False
    for lane in range(LANES):
        start = wave.pointers[lane] - wave.lds
        if not has_lane(wave.lanes, lane) or not 0 <= start <= limit:
            continue
        for dword in range(start >> 2, start + size + 3 >> 2):
            history = _history(order, dword)
            access = stamp | _bytes_of(dword, start, start + size)
            if order.took_lock and history.write & LOCK and not flags & ATOMIC:
                access, unlocks = access | ATOMIC, True  # an atomic store compiles to a plain one
            plain = not (history.write | access) & ATOMIC
            if (
                plain
                and _races(history.write, access, clock)
                and _stores_the_same(wave, data, lane, size)
            ):
                history.agreeing |= 1 << wave.index
                continue
            for earlier in (history.write, history.read, history.earlier_read):
                if _races(earlier, access, clock):
                    racing, other = racing | lane_bit(lane), other or earlier
            history.write, history.agreeing = _joined(history.write, access), 0
    order.took_lock |= flags & LOCK != 0
    if unlocks:
        release(wave, order, order.issued)
    _conclude(wave, question, racing, other)


@procedure
def judge_lds_bounds(
    wave: Wave,
    size: Immediate,
    access: Immediate,
    end: Immediate,
    flat: Immediate,
    question: Immediate,
) -> None:
    if not flat and wave.highest + size <= end:
        return
    lanes, first = u64(0), 0
    for lane in range(LANES):
        start = wave.pointers[lane] - wave.lds if flat else wave.addresses[lane]
        in_lds = not flat or 0 <= start < context_at(wave.context).lds_size
        beyond = start + size > end and not (access == Access.READ and is_widened(start, size, end))
        if has_lane(wave.lanes, lane) and in_lds and beyond:
            first = first if lanes else i64(start)
            lanes |= lane_bit(lane)
    if lanes:
        report(wave, question, 0, lanes, first)
