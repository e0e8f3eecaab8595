"""Keeps the happens-before order: a vector clock for each wave, which others learn from.

A wave's time counts its memory instructions. Its waits say up to which time those are over, and a
barrier or a release passes on only that much. What an acquire teaches counts once it is waited for,
and for loads that a cache may answer, once that cache has been invalidated.
"""

from typing import Any

from gcnsim.check.races.releases import fact_behind, joined
from gcnsim.check.races.stamps import (
    STORES,
    WAVE_SHIFT,
    Stream,
    View,
    accessor_of,
    sibling_of,
    time_of,
)
from gcnsim.check.races.state import (
    CLOCK,
    FILTER_WORDS,
    ORDER,
    RECENT,
    RING,
    SIBLINGS,
    SLOTS,
    SNAPSHOTS,
    STREAMS,
    VIEWS,
    WAVES,
    barrier_clock,
    nth_slot,
    nth_snapshot,
    order_at,
    sibling_order,
    siblings_at,
    tracker_at,
)
from gcnsim.rules.waits import LGKM_LIMIT, VM_LIMIT
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, at, clear, compiled, copy_bytes
from gcnsim.semantics.state import Wave, offset_of
from gcnsim.semantics.types import Immediate, Row, i32, i64, u64

UNCOUNTED = -1  # stands for a stream, where an access finishes in no fixed order
_MIXER, _MOST_PROBES = 0x2545_F491_4F6C_DD1D, 4
_LATEST = (1 << 31) - 1
_CLOCK_BYTES = CLOCK.itemsize
_COMMON_BYTES, _SYNCHRONISING_BYTES = offset_of("pending", ORDER), offset_of("snapshots", ORDER)
_GROUP_BYTES = offset_of("generation", SIBLINGS)
_LDS, _LANDED, _SCALAR, _ISSUED, _BEFORE_INVALIDATION, _PASSED_ON, _WRITTEN_BACK = map(int, Stream)
_MEMORY = int(View.MEMORY)


@helper
def start_order(
    wave: Wave,
    state: Row,
    tracker_address: Immediate,
    groups: u64,
    group_bytes: Immediate,
    waves: Immediate,
    wave_bytes: Immediate,
    synchronises: Immediate,
) -> None:
    """Reset a new wave's order. A workgroup's first wave also resets what they all share."""
    clear(address_of(state), _SYNCHRONISING_BYTES if synchronises else _COMMON_BYTES)
    order, tracker = order_at(address_of(state)), tracker_at(tracker_address)
    order.tracker, order.accessors = tracker_address, tracker.accessors
    order.siblings = i64(groups) + wave.slot // waves * group_bytes
    order.index, order.waves, order.wave_bytes = wave.index, waves, wave_bytes
    order.number = wave.workgroup << tracker.wave_bits | wave.index
    order.time_shift, order.wave_mask = (
        tracker.time_shift,
        (1 << tracker.time_shift - WAVE_SHIFT) - 1,
    )
    order.last_time = min((1 << 63 - tracker.time_shift) - 1, _LATEST)
    if wave.index == 0:
        clear(order.siblings, _GROUP_BYTES)
        siblings_at(order.siblings).generation += 1


@compiled
def _learn(order: Any, clock: Any, other: Any) -> None:
    times, others = at(i32, address_of(clock)), at(i32, address_of(other))
    for n in range(STREAMS * WAVES):
        times[n] = max(times[n], others[n])
    ours, theirs = clock.remote[_MEMORY], other.remote[_MEMORY]
    for view in range(VIEWS if theirs else 0):
        # Views that agree share one node, and so share what searches from it have found.
        if view and clock.remote[view] == ours and other.remote[view] == theirs:
            clock.remote[view] = clock.remote[_MEMORY]
        else:
            clock.remote[view] = joined(order, clock.remote[view], other.remote[view])
    for word in range(FILTER_WORDS):
        clock.agreed[word] |= other.agreed[word]


@helper
def count_operation(state: Row, stream: Immediate) -> None:
    order = order_at(address_of(state))
    order.time += 1
    if stream != UNCOUNTED:
        order.issue_times[stream * RING + (order.counts[stream] & RING - 1)] = order.time
        order.counts[stream] += 1


@compiled
def _wait(order: Any, stream: int, outstanding: int) -> None:
    oldest = order.counts[stream] - outstanding
    if not outstanding:
        order.over[stream] = order.time
    elif oldest >= 0:
        before = order.issue_times[stream * RING + (oldest & RING - 1)] - 1
        order.over[stream] = max(order.over[stream], before)


@helper
def await_operations(state: Row, vmcnt: Immediate, lgkmcnt: Immediate) -> None:
    order = order_at(address_of(state))
    _wait(order, _LANDED, vmcnt)
    _wait(order, _LDS, lgkmcnt)
    if not lgkmcnt:
        order.over[_SCALAR] = order.time


@helper
def finish_acquires(state: Row) -> None:
    """After a wait, learn what the wave has acquired or written back, if the wait covers that."""
    order = order_at(address_of(state))
    if 0 < order.write_back <= order.over[_LANDED]:
        order.write_back, times = 0, order.clock.times
        for index in range(WAVES):
            entry = _WRITTEN_BACK * WAVES + index
            times[entry] = max(times[entry], order.writing_back[index])
    is_due = False
    for stream in (_LDS, _LANDED, _SCALAR):
        is_due |= 0 < order.due[stream] <= order.over[stream]
    if is_due:
        _learn(order, order.clock, order.pending)
        for n in range(3):
            order.due[n] = order.pending.remote[n] = 0


@compiled
def note_own_times(order: Any) -> None:
    """Bring the wave's own entries in its clock up to date, before others learn from it."""
    order.published = order.time
    _wait(order, _LANDED, VM_LIMIT)  # an access stalls while its counter is full
    _wait(order, _LDS, LGKM_LIMIT)
    for stream in (_LDS, _LANDED, _SCALAR):
        order.clock.times[stream * WAVES + order.index] = min(order.over[stream], _LATEST)
    order.clock.times[_ISSUED * WAVES + order.index] = min(order.time, _LATEST)
    order.clock.times[_PASSED_ON * WAVES + order.index] = min(order.over[_LANDED], _LATEST)


@helper
def arrive(state: Row, ending: Immediate) -> None:
    """Publish the wave's clock at a barrier, or at its end, which waits for everything."""
    order = order_at(address_of(state))
    for stream in range(3 if ending else 0):
        order.over[stream] = order.time
    note_own_times(order)
    _learn(order, barrier_clock(order), order.clock)


@helper
def depart(state: Row) -> None:
    """Take, after a barrier, the clock to which all waves added theirs as they arrived."""
    order = order_at(address_of(state))
    copy_bytes(address_of(order.clock), address_of(barrier_clock(order)), _CLOCK_BYTES)
    order.barriers, order.barrier_time = order.barriers + 1, order.time


@helper
def invalidate_view(state: Row, view: Immediate) -> None:
    """Let loads through a cache that was just emptied see all that the wave is ordered after."""
    order = order_at(address_of(state))
    order.clock.remote[view] = order.clock.remote[_MEMORY]
    if view == View.SCALAR_CACHE:
        note_own_times(order)
        times = order.clock.times
        for index in range(WAVES):
            times[_BEFORE_INVALIDATION * WAVES + index] = times[_LANDED * WAVES + index]


@helper
def write_back_l2(state: Row) -> None:
    """Begin to pass on all the workgroup's stores that the wave is ordered after."""
    order = order_at(address_of(state))
    order.write_back = order.time
    for index in range(WAVES):
        order.writing_back[index] = order.clock.times[_ISSUED * WAVES + index]
    order.writing_back[order.index] = min(order.time, _LATEST)


@compiled
def is_ordered_locally(order: Any, earlier: int, accessor: Any, view: int) -> bool:
    """Say whether the workgroup's own clocks put an access before the wave's current one."""
    index, time = sibling_of(order, earlier), time_of(order, earlier)
    if index < 0:
        return False
    stream = accessor_of(order, earlier).stream
    crosses_caches = (stream == _SCALAR) != (accessor.stream == _SCALAR)
    if crosses_caches and stream != _SCALAR:
        stream = _BEFORE_INVALIDATION if view == View.SCALAR_CACHE else _LANDED
    if index == order.index and stream != _BEFORE_INVALIDATION:
        return not crosses_caches or time <= order.over[stream]
    return time <= order.clock.times[stream * WAVES + index]


@compiled
def is_ordered(order: Any, earlier: int, accessor: Any, view: int) -> bool:
    """Say whether an access happens before the wave's current one, as seen through a cache."""
    if is_ordered_locally(order, earlier, accessor, view):
        return True
    return not accessor.in_lds and fact_behind(order, order.clock.remote[view], earlier, False) != 0


@compiled
def _slot_for(order: Any, pointer: int) -> Any:
    """Return an address's slot. In a full table it shares one, which can only hide a race."""
    first, generation = (pointer >> 2) * _MIXER >> 40, siblings_at(order.siblings).generation
    for probe in range(_MOST_PROBES):
        slot = nth_slot(order, first + probe & SLOTS - 1)
        if slot.generation != generation:
            clear(address_of(slot.clock), _CLOCK_BYTES)
            slot.generation, slot.address = generation, pointer
        if slot.address == pointer:
            return slot
    return nth_slot(order, first & SLOTS - 1)


@compiled
def begin_release(order: Any, accessor: Any) -> None:
    """Prepare the wave's clock for a release. One in LDS follows all that the wave did there."""
    note_own_times(order)
    order.clock.times[_PASSED_ON * WAVES + order.index] = min(order.time, _LATEST)
    times, covers = order.clock.times, tracker_at(order.tracker).release_covers_workgroup
    for index in range(WAVES if covers and not accessor.in_lds else 0):
        if index != order.index:
            entry = _PASSED_ON * WAVES + index
            times[entry] = max(times[entry], times[_ISSUED * WAVES + index])
    if accessor.in_lds and accessor.stream == _LDS:
        order.clock.times[_LDS * WAVES + order.index] = min(order.time, _LATEST)
    if accessor.kind & STORES:
        snapshot = nth_snapshot(order, order.snapshot_count % SNAPSHOTS)
        snapshot.time, order.snapshot_count = order.time, order.snapshot_count + 1
        copy_bytes(address_of(snapshot.clock), address_of(order.clock), _CLOCK_BYTES)


@compiled
def release_by_atomic(order: Any, pointer: int) -> None:
    _learn(order, _slot_for(order, pointer).clock, order.clock)


@compiled
def _acquire_from_store(order: Any, store: int) -> None:
    """Learn the clock that a sibling had at a store, or else the oldest that it has kept since."""
    index, time = sibling_of(order, store), time_of(order, store)
    if index < 0 or index == order.index or not accessor_of(order, store).kind & STORES:
        return
    writer = sibling_order(order, index)
    for n in range(max(writer.snapshot_count - SNAPSHOTS, 0), writer.snapshot_count):
        snapshot = nth_snapshot(writer, n % SNAPSHOTS)
        if snapshot.time >= time:
            copy_bytes(address_of(order.spare), address_of(snapshot.clock), _CLOCK_BYTES)
            for entry in range(index, STREAMS * WAVES, WAVES):
                order.spare.times[entry] = min(order.spare.times[entry], time)
            _learn(order, order.pending, order.spare)
            return


@compiled
def acquire(order: Any, accessor: Any, pointer: int, writes: tuple[int, int], head: int) -> None:
    """Acquire from a dword, given its last `writes` and the `head` of its releases to everyone."""
    stream = _LANDED if accessor.stream == _ISSUED else accessor.stream
    order.due[stream] = order.due[stream] or order.time
    _learn(order, order.pending, _slot_for(order, pointer).clock)
    for write in writes:
        if write:
            _acquire_from_store(order, write)
    acquire_node(order, head)


@compiled
def acquire_node(order: Any, head: int) -> None:
    """Add the releases behind a node to what the wave's current acquire will teach it."""
    if head and order.recent[head >> 5 & RECENT - 1] != head:
        order.recent[head >> 5 & RECENT - 1] = head
        order.pending.remote[_MEMORY] = joined(order, order.pending.remote[_MEMORY], head)
