"""Remembers the last accesses to each dword of global memory: two writes, two reads, and releases.

With several host threads, an access holds the locks of its pages until its data has moved, so that
the history and the memory always tell of the same order.
"""

from typing import Any

from gcnsim.check.races.arena import STRIPES, arena_at, lock, stripe, unlock
from gcnsim.check.races.conflicts import Part, check_read, check_write, conclude, remembered
from gcnsim.check.races.lanes import changed_lanes, has_one_address
from gcnsim.check.races.order import acquire, begin_release, release_by_atomic
from gcnsim.check.races.pages import (
    LAST_READS,
    LAST_WRITES,
    LINE,
    OTHER_READS,
    OTHER_WRITES,
    PAGE_BITS,
    RELEASES,
    get,
    page_of,
    put,
)
from gcnsim.check.races.releases import joined, publish
from gcnsim.check.races.stamps import ATOMICS, BYTES, STORES, Kind, accessor_at, stamp_for
from gcnsim.check.races.state import order_at, siblings_at, tracker_at
from gcnsim.semantics.bits import has_lane, lane_bit, low_mask
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.memory.bounds import find_region, region_for
from gcnsim.semantics.primitives import address_of, at, compiled, trailing_zeros
from gcnsim.semantics.state import LANES, Access, PointerLayout, Wave
from gcnsim.semantics.types import Immediate, Row, i64, u32, u64


@compiled
def _span_at(wave: Wave, tracker: Any, address: int, writes: bool) -> tuple[int, int, bool]:
    """Return the start and end of the memory around an address, and whether it has a history."""
    if not tracker.was_surprised:
        start, end, _ = find_region(at(i64, tracker.unwritten)[0], address)
        if end and not writes:
            return start, end, False
        if end:
            tracker.was_surprised = True
    start, end, _ = region_for(wave, address, Access.WRITE)
    if end:
        return start, end, not tracker.runtime_start <= address < tracker.runtime_end
    start, end, _ = region_for(wave, address, Access.READ)
    # Or else it is in scratch or LDS, and nothing with a history is near.
    return (start, end, False) if end else (address - (1 << 24), address + (1 << 24), False)


@helper
def begin_global(wave: Wave, state: Row, size: u32, writes: Immediate) -> None:
    """Find the lanes whose memory has a history, and take the locks of their pages."""
    order = order_at(address_of(state))
    tracker, left, lanes = tracker_at(order.tracker), wave.lanes & ~wave.dropped, u64(0)
    while left:
        start, end, has_history = _span_at(
            wave, tracker, wave.addresses[trailing_zeros(left)], writes != 0
        )
        outside = u64(0)
        if left & left - u64(1) and wave.layout != PointerLayout.DENSE:
            for lane in range(LANES):
                outside |= u64(u64(wave.addresses[lane] - start) >= u64(end - start)) << u64(lane)
        lanes, left = lanes | (left & ~outside if has_history else u64(0)), left & outside
    order.lanes, order.size = lanes, size
    arena = arena_at(tracker.arena)
    if lanes and arena.is_threaded:
        stripes = u64(0)
        for lane in range(LANES):
            first, last = wave.addresses[lane], wave.addresses[lane] + i64(size) - 1
            both = lane_bit(first >> PAGE_BITS & STRIPES - 1) | lane_bit(
                last >> PAGE_BITS & STRIPES - 1
            )
            stripes |= both if has_lane(lanes, lane) else u64(0)
        order.stripes = stripes
        while stripes:  # in ascending order, so threads cannot deadlock
            lock(arena, stripe(arena, i64(trailing_zeros(stripes))))
            stripes &= stripes - u64(1)


@helper
def end_global(state: Row) -> None:
    order = order_at(address_of(state))
    while order.stripes:
        unlock(
            stripe(arena_at(tracker_at(order.tracker).arena), i64(trailing_zeros(order.stripes)))
        )
        order.stripes &= order.stripes - u64(1)


@compiled
def _visit(
    wave: Wave, order: Any, accessor: Any, address: int, whole_line: bool, access: int, part: Part
) -> bool:
    """Check and record a dword, or a whole line. Return False if that line's dwords differ."""
    page = page_of(order, address)
    if not page:
        return True
    writes = (
        get(page, LAST_WRITES, address, whole_line),
        get(page, OTHER_WRITES, address, whole_line),
    )
    reads = get(page, LAST_READS, address, whole_line), get(page, OTHER_READS, address, whole_line)
    if writes[0] | writes[1] | reads[0] | reads[1] < 0:
        return False
    if accessor.kind < Kind.STORE:
        if writes[0]:
            check_read(wave, order, accessor, writes, access, part)
        plane, before, after = LAST_READS, reads, remembered(order, accessor, reads, access)
    else:
        plane, before, after = LAST_WRITES, writes, (access, i64(0))
        if writes[0] | reads[0]:
            after = check_write(wave, order, accessor, writes, reads, access, part)
    for n in range(2):
        if after[n] != before[n]:
            put(order, page, plane + n, address, whole_line, after[n])
    return True


@compiled
def _next_run(wave: Wave, lanes: int, size: int) -> tuple[int, int, int]:
    """Return the first of the lanes that lie side by side, and where their bytes start and end."""
    lane = i64(trailing_zeros(lanes))
    start = wave.addresses[lane]
    if wave.layout == PointerLayout.DENSE and lanes == wave.lanes and lanes >> u64(1):
        return lanes, start, start + LANES * size
    run, end = u64(0), start
    while lane < LANES and has_lane(lanes, lane) and wave.addresses[lane] == end:
        run, end, lane = run | lane_bit(lane), end + size, lane + 1
    return run, start, end


@compiled
def _recorded_lanes(wave: Wave, order: Any, accessor: Any) -> int:
    if accessor.kind & ATOMICS:
        return changed_lanes(wave, accessor.data, order.size, order.lanes)
    return order.lanes


@helper
def note_global(wave: Wave, state: Row, accessor_address: Immediate) -> None:
    """Record a load or a store before it happens, or an atomic after, and report any conflict."""
    order, accessor = order_at(address_of(state)), accessor_at(accessor_address)
    if not order.lanes:
        return
    stamp, lanes = stamp_for(order, accessor), _recorded_lanes(wave, order, accessor)
    siblings_at(order.siblings).active |= 1 << order.index
    while lanes:
        run, address, end = _next_run(wave, lanes, order.size)
        to_host, lanes = wave.pointers[trailing_zeros(run)] - address, lanes & ~run
        may_be_whole = True
        while address < end:
            whole_line = may_be_whole and address & LINE - 1 == 0 and end - address >= LINE
            length = LINE if whole_line else min(end - address, 4 - (address & 3))
            access = stamp | low_mask(min(length, 4)) << (address & 3) & BYTES
            part = run, address + to_host, length
            may_be_whole = _visit(wave, order, accessor, address, whole_line, access, part)
            address += length if may_be_whole else 0
    conclude(wave, order, accessor, stamp)


@compiled
def _acquire_all(wave: Wave, order: Any, accessor: Any) -> None:
    lanes, previous = order.lanes, 0
    while lanes:
        lane, lanes = i64(trailing_zeros(lanes)), lanes & lanes - u64(1)
        start = wave.addresses[lane]
        for address in range(start & -4, start + order.size if start != previous else 0, 4):
            page = page_of(order, address)
            if page:
                writes = (
                    get(page, LAST_WRITES, address, False),
                    get(page, OTHER_WRITES, address, False),
                )
                acquire(order, accessor, address, writes, get(page, RELEASES, address, False))
        previous = start


@compiled
def _release_all(wave: Wave, order: Any, accessor: Any, lanes: int) -> None:
    """A store replaces a dword's releases with its own. An atomic adds its own to them."""
    begin_release(order, accessor)
    own, is_store = publish(order, stamp_for(order, accessor)), accessor.kind & STORES != 0
    before, after, previous = 0, own, 0
    while lanes:
        run, address, end = _next_run(wave, lanes, order.size)
        lanes &= ~run
        address, previous = end if address == previous else address, address
        while address < end and page_of(order, address):
            whole_line = is_store and address & LINE - 1 == 0 and end - address >= LINE
            whole_line = whole_line and get(order.page, RELEASES, address, True) >= 0
            head = get(order.page, RELEASES, address, False)
            # Bytes that share a dword may be different waves' flags.
            head = 0 if is_store and end - address >= 4 and address & 3 == 0 else head
            if head != before:
                before, after = head, joined(order, head, own)
            put(order, order.page, RELEASES, address, whole_line, after)
            if not is_store:
                release_by_atomic(order, address)
            address = address + LINE if whole_line else (address | 3) + 1


@helper
def synchronise_globally(wave: Wave, state: Row, accessor_address: Immediate) -> None:
    """Acquire and release as the access does. This comes before `note_global`."""
    order, accessor = order_at(address_of(state)), accessor_at(accessor_address)
    if not order.lanes or not (accessor.scatters or has_one_address(wave, order.lanes)):
        return
    if accessor.acquires:
        _acquire_all(wave, order, accessor)
    lanes = _recorded_lanes(wave, order, accessor) if accessor.releases else u64(0)
    if lanes:
        _release_all(wave, order, accessor, lanes)
