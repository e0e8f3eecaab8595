"""Remembers the last accesses to each dword of global memory: two writes, two reads, releases."""

from typing import Any

from gcnsim.check.races.conflicts import (
    Stamps,
    are_all_like,
    check_read,
    check_write,
    remembered,
    with_one_more_alike,
)
from gcnsim.check.races.diagnosis import conclude
from gcnsim.check.races.lanes import Part, changed_lanes, has_one_address
from gcnsim.check.races.order import acquire, acquire_node, begin_release, release_by_atomic
from gcnsim.check.races.pages import (
    LINE,
    READS,
    RELEASES,
    STAMP_PLANES,
    WRITES,
    get,
    page_of,
    planes_of_byte,
    put,
)
from gcnsim.check.races.releases import joined, publish
from gcnsim.check.races.stamps import (
    ATOMICS,
    BYTES,
    LOADS,
    OVERWRITTEN,
    STORES,
    Kind,
    accessor_at,
    stamp_for,
    wave_of,
)
from gcnsim.check.races.state import order_at, siblings_at, tracker_at
from gcnsim.engine.pinned.table import pinned_lanes
from gcnsim.semantics.bits import has_lane, lane_bit, low_mask
from gcnsim.semantics.primitives import compiled, trailing_zeros
from gcnsim.semantics.state import LANES, PointerLayout, Wave, wave_at
from gcnsim.semantics.types import i64, u64

_SPLIT = OVERWRITTEN  # in place of a dword's last write, if each of its bytes has a history


@compiled
def _pair(page: int, plane: int, address: int, whole_line: bool) -> Stamps:
    return get(page, plane, address, whole_line), get(page, plane + 1, address, whole_line)


@compiled
def _is_uniform(page: int, address: int) -> bool:
    """Say whether all dwords of a line have one history."""
    writes, reads = _pair(page, WRITES, address, True), _pair(page, READS, address, True)
    return writes[0] | writes[1] | reads[0] | reads[1] >= 0


@compiled
def _splits(order: Any, page: int, address: int, access: int) -> bool:
    """Give each byte of a dword a history, once two waves use different ones. Say if it has."""
    last_write = get(page, WRITES, address, False)
    if last_write == _SPLIT or access & BYTES == BYTES:
        return last_write == _SPLIT
    last = last_write or get(page, READS, address, False)
    if not last or last & access & BYTES or wave_of(order, last) == order.number:
        return False
    for plane in range(STAMP_PLANES):
        stamp = get(page, plane, address, False)
        for byte in range(4):
            if stamp >> byte & 1:
                own = stamp & ~BYTES | 1 << byte
                put(order, page, planes_of_byte(byte) + plane, address, False, own)
    put(order, page, WRITES, address, False, _SPLIT)
    return True


@compiled
def _visit(
    wave: Wave, order: Any, accessor: Any, planes: int, address: int, access: int, part: Part
) -> None:
    """Check and record a byte, a dword or a whole line, whose history begins at `planes`."""
    page, whole_line = order.page, part[2] == LINE
    writes = _pair(page, planes + WRITES, address, whole_line)
    reads = _pair(page, planes + READS, address, whole_line)
    if accessor.kind & LOADS:
        if writes[0]:
            check_read(wave, order, accessor, writes, access, part)
        plane, before, after = planes + READS, reads, remembered(order, accessor, reads, access)
    else:
        plane, before, after = planes + WRITES, writes, (access, i64(0))
        if accessor.kind & ATOMICS and not reads[0] and are_all_like(writes, access):
            after = with_one_more_alike(order, writes, access)
        elif writes[0] | reads[0]:
            after = check_write(wave, order, accessor, writes, reads, access, part)
    put(order, page, plane, address, whole_line, after[0])
    if after[1] != before[1]:
        put(order, page, plane + 1, address, whole_line, after[1])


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
        while address < end and page_of(order, address):
            planes, length = 0, min(end - address, 4 - (address & 3))
            access = stamp | low_mask(length) << (address & 3)
            if (
                address & LINE - 1 == 0
                and end - address >= LINE
                and _is_uniform(order.page, address)
            ):
                length = LINE
            elif _splits(order, order.page, address, access):
                planes, length, access = planes_of_byte(address & 3), 1, stamp | 1 << (address & 3)
            _visit(wave, order, accessor, planes, address, access, (run, address + to_host, length))
            address += length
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
                writes = _pair(page, WRITES, address, False)
                writes = (i64(0), i64(0)) if writes[0] == _SPLIT else writes
                acquire(order, accessor, address, writes, get(page, RELEASES, address, False))
        previous = start


@compiled
def _release_all(wave: Wave, order: Any, accessor: Any, lanes: int, afar: bool) -> int:
    """Release, and return the node for other workgroups, if there is one.

    A store replaces a dword's releases with its own. An atomic adds its own to them.
    """
    begin_release(order, accessor)
    own = publish(order, stamp_for(order, accessor)) if afar else 0
    is_store, before, after, previous = accessor.kind & STORES != 0, 0, own, (i64(0), i64(0))
    while lanes:
        run, address, end = _next_run(wave, lanes, order.size)
        lanes &= ~run
        if (address, end) == previous:
            continue
        previous = address, end
        while address < end and page_of(order, address):
            whole_line = is_store and address & LINE - 1 == 0 and end - address >= LINE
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
    return own


@compiled
def _through_host(wave: Wave, order: Any, accessor: Any, released: int) -> None:
    """The host may have acquired any release in pinned memory, and passed it on anywhere there.

    A ticket is not taken to pass anything on, or a wave that jumps the queue would go unnoticed.
    """
    tracker = tracker_at(order.tracker)
    if not tracker.pinned or not pinned_lanes(wave, tracker.pinned):
        return
    if accessor.acquires and not (accessor.kind == Kind.UPDATE and released):
        acquire_node(order, tracker.told_host)
    tracker.told_host = joined(order, tracker.told_host, released)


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
    released = _release_all(wave, order, accessor, lanes, afar) if lanes else 0
    _through_host(wave, order, accessor, released)
    return 0
