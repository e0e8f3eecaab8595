"""Remembers the last accesses to each dword of global memory: two writes, two reads, releases."""

from typing import Any

from gcnsim.check.races.conflicts import Part, check_read, check_write, conclude, remembered
from gcnsim.check.races.lanes import changed_lanes, has_one_address
from gcnsim.check.races.order import acquire, begin_release, release_by_atomic
from gcnsim.check.races.pages import (
    LAST_READS,
    LAST_WRITES,
    LINE,
    OTHER_READS,
    OTHER_WRITES,
    RELEASES,
    get,
    page_of,
    put,
)
from gcnsim.check.races.releases import joined, publish
from gcnsim.check.races.stamps import ATOMICS, BYTES, STORES, Kind, accessor_at, stamp_for
from gcnsim.check.races.state import order_at, siblings_at
from gcnsim.semantics.bits import has_lane, lane_bit, low_mask
from gcnsim.semantics.primitives import compiled, trailing_zeros
from gcnsim.semantics.state import LANES, PointerLayout, Wave, wave_at
from gcnsim.semantics.types import i64, u64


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
    put(order, page, plane, address, whole_line, after[0])
    if after[1] != before[1]:
        put(order, page, plane + 1, address, whole_line, after[1])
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


def record_global(wave_address: int, state: int) -> int:
    """Record a load or a store before it happens, or an atomic after, and report any conflict."""
    wave, order = wave_at(wave_address), order_at(state)
    accessor = accessor_at(order.accessor)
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
    return 0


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
def _release_all(wave: Wave, order: Any, accessor: Any, lanes: int, afar: bool) -> None:
    """A store replaces a dword's releases with its own. An atomic adds its own to them."""
    begin_release(order, accessor)
    own, is_store = (
        publish(order, stamp_for(order, accessor)) if afar else 0,
        accessor.kind & STORES,
    )
    before, after, previous = 0, own, 0
    while lanes:
        run, address, end = _next_run(wave, lanes, order.size)
        lanes &= ~run
        address, previous = end if address == previous else address, address
        while address < end and page_of(order, address):
            whole_line = is_store != 0 and address & LINE - 1 == 0 and end - address >= LINE
            whole_line = whole_line and get(order.page, RELEASES, address, True) >= 0
            head = get(order.page, RELEASES, address, False)
            # Bytes that share a dword may be different waves' flags.
            head = 0 if is_store and end - address >= 4 and address & 3 == 0 else head
            if head != before:
                before, after = head, joined(order, head, own)
            if afar:
                put(order, order.page, RELEASES, address, whole_line, after)
            if not is_store or order.size < 4:
                release_by_atomic(order, address & -4)
            address = address + LINE if whole_line else (address | 3) + 1


def synchronise_globally(wave_address: int, state: int) -> int:
    """Acquire and release as the access does. This comes before `record_global`."""
    wave, order = wave_at(wave_address), order_at(state)
    accessor = accessor_at(order.accessor)
    afar = accessor.scatters_afar != 0 or has_one_address(wave, order.lanes)
    if not afar and not accessor.scatters:
        return 0
    if accessor.acquires:
        _acquire_all(wave, order, accessor)
    lanes = _recorded_lanes(wave, order, accessor) if accessor.releases else u64(0)
    if lanes:
        _release_all(wave, order, accessor, lanes, afar)
    return 0
