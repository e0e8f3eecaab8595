"""Passes each access to global memory on to the history, unless its memory needs none.

With several host threads, an access holds the locks of its pages until its data has moved, so that
the history and the memory always tell of the same order.
"""

from typing import Any

from gcnsim.check.allocator.calls import call_in
from gcnsim.check.races.arena import STRIPES, arena_at, lock, stripe, unlock
from gcnsim.check.races.pages import PAGE_BITS, forget, forget_all
from gcnsim.check.races.redundant import use_loads
from gcnsim.check.races.stamps import ATOMICS, LOADS, accessor_at
from gcnsim.check.races.state import order_at, tracker_at
from gcnsim.engine.pinned.table import pinned_lanes
from gcnsim.semantics.bits import has_lane, lane_bit
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.memory.addressing import ADD_THREAD_ID, SWIZZLE, buffer_base
from gcnsim.semantics.memory.bounds import find_region, region_for
from gcnsim.semantics.primitives import address_of, at, call, compiled, trailing_zeros
from gcnsim.semantics.simd import addresses_of, lanes_where
from gcnsim.semantics.state import LANES, Access, PointerLayout, Wave, context_at
from gcnsim.semantics.types import Immediate, Row, i64, u32, u64

_GAP = 1 << 24  # bytes around scratch and the apertures, in which no other memory lies


@compiled
def _span_at(wave: Wave, tracker: Any, address: int, is_load: bool) -> tuple[int, int, bool]:
    """Return the start and end of the memory around an address, and whether it has a history."""
    if not tracker.was_surprised:
        start, end, _ = find_region(at(i64, tracker.unwritten)[0], address)
        if end and is_load:
            return start, end, False
        if end:
            tracker.was_surprised = True
    start, end, _ = region_for(wave, address, Access.WRITE)
    if end:
        return start, end, not tracker.runtime_start <= address < tracker.runtime_end
    start, end, _ = region_for(wave, address, Access.READ)
    return (start, end, False) if end else (address - _GAP, address + _GAP, False)


@compiled
def _lanes_outside(wave: Wave, lanes: int, start: int, end: int) -> int:
    """Return the lanes whose address is outside a span that holds the first one's."""
    if not lanes & lanes - u64(1) or wave.layout == PointerLayout.DENSE:
        return u64(0)
    addresses = addresses_of(wave)
    return lanes_where((addresses < start) | (addresses >= end)) & lanes


@compiled
def _stripe_bit(address: int) -> int:
    return lane_bit(address >> PAGE_BITS & STRIPES - 1)


@compiled
def _lock_pages(wave: Wave, order: Any, arena: Any) -> None:
    lanes, stripes = order.lanes, u64(0)
    for lane in range(LANES):
        first, last = wave.addresses[lane], wave.addresses[lane] + order.size - 1
        stripes |= (_stripe_bit(first) | _stripe_bit(last)) * (lanes >> u64(lane) & u64(1))
    pinned = tracker_at(order.tracker).pinned
    if pinned and pinned_lanes(wave, pinned):  # the first lock also guards `told_host`
        stripes |= u64(1)
    order.stripes = stripes
    while stripes:  # in ascending order, so that threads cannot deadlock
        lock(arena, stripe(arena, i64(trailing_zeros(stripes))))
        stripes &= stripes - u64(1)


@compiled
def _unlock_pages(order: Any) -> None:
    while order.stripes:
        arena = arena_at(tracker_at(order.tracker).arena)
        unlock(stripe(arena, i64(trailing_zeros(order.stripes))))
        order.stripes &= order.stripes - u64(1)


@compiled
def _record(wave: Wave, order: Any, accessor: Any) -> None:
    tracker = tracker_at(order.tracker)
    if accessor.acquires or accessor.releases:
        call(tracker.synchronise, address_of(wave), address_of(order))
    call(tracker.record, address_of(wave), address_of(order))


@helper
def join_dwords(wave: Wave, state: Row, descriptor: Row, size: Immediate) -> None:
    """Let the first dword of a wide buffer access stand for all, if they follow it in range."""
    lanes, order = wave.lanes & ~wave.dropped, order_at(address_of(state))
    is_raw = not descriptor[1] & SWIZZLE and not descriptor[3] & ADD_THREAD_ID
    if lanes and is_raw and wave.layout != PointerLayout.DENSE:
        first = wave.addresses[trailing_zeros(lanes)]
        start, end, _ = region_for(wave, first, Access.READ)
        end = min(end, buffer_base(descriptor) + descriptor[2]) - size + 1
        if first < end and not _lanes_outside(wave, lanes, start, end):
            order.joined_size = size


@helper
def open_global(wave: Wave, state: Row, accessor_address: Immediate, size: u32) -> None:
    """Begin an access. A load that does not acquire ends here too, and needs no `close_global`."""
    order, accessor = order_at(address_of(state)), accessor_at(accessor_address)
    if order.dwords_left:
        order.dwords_left -= 1
        return
    width, order.joined_size = order.joined_size or i64(size), 0
    order.dwords_left = (width - i64(size)) // 4
    tracker, is_load = tracker_at(order.tracker), accessor.kind & LOADS != 0
    left, lanes = wave.lanes & ~wave.dropped, u64(0)
    if left and not is_load:
        use_loads(order, accessor.feeding_bits)
    while left:
        address = wave.addresses[trailing_zeros(left)]
        start, end, has_history = _span_at(wave, tracker, address, is_load)
        outside = _lanes_outside(wave, left, start, end)
        lanes, left = lanes | (left & ~outside if has_history else u64(0)), outside
    order.lanes = lanes
    if not lanes:
        return
    order.accessor, order.size = accessor_address, width
    if arena_at(tracker.arena).is_threaded:
        _lock_pages(wave, order, arena_at(tracker.arena))
    if not accessor.kind & ATOMICS:
        _record(wave, order, accessor)
    if is_load and not accessor.acquires:
        _unlock_pages(order)


@helper
def close_global(wave: Wave, state: Row) -> None:
    """End an access. Only now can it be seen which lanes of an atomic changed memory."""
    order = order_at(address_of(state))
    if order.lanes and accessor_at(order.accessor).kind & ATOMICS:
        _record(wave, order, accessor_at(order.accessor))
    if not order.dwords_left:
        _unlock_pages(order)


@helper
def forget_blocks(state: Row, call_state: Row) -> None:
    """Erase the history of malloc's new blocks, which is that of their last owners."""
    order, malloc = order_at(address_of(state)), call_in(call_state)
    arena = arena_at(tracker_at(order.tracker).arena)
    for lane in range(LANES):
        start = malloc.addresses[lane]
        end = start + malloc.sizes[lane] if has_lane(malloc.lanes, lane) else start
        while start < end:
            page = start >> PAGE_BITS
            lock(arena, stripe(arena, page & STRIPES - 1))
            forget(order, start, min(end, page + 1 << PAGE_BITS))
            unlock(stripe(arena, page & STRIPES - 1))
            start = page + 1 << PAGE_BITS


@helper
def pass_grid_barrier(wave: Wave, state: Row) -> None:
    """Erase the history as the first wave leaves a barrier of the whole grid, which orders it."""
    tracker, passed = tracker_at(order_at(address_of(state)).tracker), context_at(wave.context)
    if tracker.grid_barriers != passed.grid_barriers:
        tracker.grid_barriers = passed.grid_barriers
        forget_all(tracker.pages)
