"""Remembers the last accesses to each dword of LDS: two writes, and each wave's last read."""

from typing import Any

from gcnsim.check.races.conflicts import check_read, check_write, rival_among
from gcnsim.check.races.diagnosis import conclude
from gcnsim.check.races.lanes import changed_lanes, has_one_address
from gcnsim.check.races.order import acquire, begin_release, clear, release_by_atomic
from gcnsim.check.races.stamps import (
    AGREED,
    ATOMICS,
    BYTES,
    DISPUTED,
    STORES,
    accessor_at,
    is_repetition,
    is_same_access,
    may_be_unknown,
    stamp_for,
    time_of,
    wave_of,
)
from gcnsim.check.races.state import SIBLINGS, WAVES, order_at, siblings_at
from gcnsim.semantics.bits import lane_bit, low_mask
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, at, compiled, trailing_zeros
from gcnsim.semantics.state import ALL_LANES, LANES, Wave, context_at
from gcnsim.semantics.types import Immediate, Row, i64, u64

# After a workgroup's SIBLINGS come tables with a stamp for each dword.
_LAST_WRITES, _OTHER_WRITES, _READS = 0, 1, 2
_TABLES = SIBLINGS.itemsize


def group_bytes(lds_size: int, waves: int) -> int:
    return _TABLES + 2 * lds_size * (_READS + waves)


@compiled
def _table(wave: Wave, order: Any, which: int) -> Row:
    return at(i64, order.siblings + _TABLES + 2 * context_at(wave.context).lds_size * which)


@helper
def start_lds_history(wave: Wave, state: Row, size: Immediate) -> None:
    if wave.index == 0:
        clear(order_at(address_of(state)).siblings + _TABLES, size - _TABLES)


@compiled
def _ahead(order: Any, latest: Any) -> int:
    """Return a mask of the other waves whose `latest` accesses this wave is not ordered after."""
    streams = 0
    for n in range(2 * WAVES):
        streams |= i64(latest[n] > order.clock.times[n]) << n
    return (streams | streams >> WAVES) & low_mask(WAVES) & ~(1 << order.index)


@compiled
def _begin(order: Any, accessor: Any, size: int, latest: Any) -> int:
    stamp, order.size = stamp_for(order, accessor), size
    latest[accessor.stream * WAVES + order.index] = time_of(order, stamp)
    return stamp


@compiled
def _lanes_in_lds(wave: Wave, size: int) -> int:
    lds, limit, inside = wave.lds, u64(context_at(wave.context).lds_size - size), u64(0)
    for lane in range(LANES):
        inside |= u64(u64(wave.pointers[lane] - lds) <= limit) << u64(lane)
    return inside & wave.lanes


@compiled
def _reached(wave: Wave, lane: int, size: int) -> tuple[int, int]:
    """Return a lane's first dword, and a mask of its bytes from there."""
    start = wave.pointers[lane] - wave.lds
    return start >> 2, low_mask(size) << (start & 3)


@helper
def note_lds_read(wave: Wave, state: Row, accessor_address: Immediate, size: Immediate) -> None:
    """Record a read, and report it if it races with a write."""
    order, accessor = order_at(address_of(state)), accessor_at(accessor_address)
    siblings, reads = siblings_at(order.siblings), _table(wave, order, _READS + wave.index)
    stamp = _begin(order, accessor, size, siblings.last_reads)
    lds, limit = wave.lds, context_at(wave.context).lds_size - size
    may_race = _ahead(order, siblings.last_writes) | siblings.has_dispute
    irregular = size & 3 | may_race | i64(wave.lanes != ALL_LANES)
    for lane in range(LANES):
        start = wave.pointers[lane] - lds
        irregular |= start & 3 | (start | limit - start) >> 63
    if not irregular:  # whole dwords, and no write to race with
        for extra in range(size >> 2):
            for lane in range(LANES):
                reads[(wave.pointers[lane] - lds >> 2) + extra] = stamp | BYTES
        return
    last, other = _table(wave, order, _LAST_WRITES), _table(wave, order, _OTHER_WRITES)
    # As in `continued`, the wave's reads since it last synchronised share their bytes.
    lanes, recent = _lanes_in_lds(wave, size), min(order.published + 1, order.last_time)
    recent <<= order.time_shift
    while lanes:
        lane, lanes = i64(trailing_zeros(lanes)), lanes & lanes - u64(1)
        dword, covered = _reached(wave, lane, size)
        while covered:
            access, read = stamp | covered & BYTES, reads[dword]
            reads[dword] = access | (read & BYTES if read >= recent else 0)
            if may_race and (other[dword] or not _is_settled(order, last[dword])):
                part = lane_bit(lane), lds + 4 * dword, i64(4)
                check_read(wave, order, accessor, (last[dword], other[dword]), access, part)
            dword, covered = dword + 1, covered >> 4
    if order.rival:
        conclude(wave, order, accessor, stamp)


@compiled
def _is_settled(order: Any, write: int) -> bool:
    """Test quickly for the usual write, which no rule has anything to say about."""
    index = wave_of(order, write) - order.number + order.index & WAVES - 1
    over = min(order.clock.times[index], order.clock.times[WAVES + index])
    is_over = index == order.index or time_of(order, write) <= over
    return is_over and not write & (AGREED | DISPUTED)


@compiled
def _racing_read(
    wave: Wave, order: Any, accessor: Any, readers: int, dword: int, access: int
) -> int:
    while readers:
        read = _table(wave, order, _READS + i64(trailing_zeros(readers)))[dword]
        if read and rival_among(order, accessor, (read, i64(0)), access):
            return read
        readers &= readers - 1
    return 0


@helper
def note_lds_write(wave: Wave, state: Row, accessor_address: Immediate, size: Immediate) -> None:
    """Record a store before it happens, or an atomic after, and report it if it races."""
    order, accessor = order_at(address_of(state)), accessor_at(accessor_address)
    siblings, reads = siblings_at(order.siblings), _table(wave, order, _READS + wave.index)
    stamp = _begin(order, accessor, size, siblings.last_writes)
    last, other = _table(wave, order, _LAST_WRITES), _table(wave, order, _OTHER_WRITES)
    readers, lanes = _ahead(order, siblings.last_reads), _lanes_in_lds(wave, size)
    is_store = accessor.kind & STORES != 0
    lanes = lanes if is_store else changed_lanes(wave, accessor.data, size, lanes)
    while lanes:
        lane, lanes = i64(trailing_zeros(lanes)), lanes & lanes - u64(1)
        dword, covered = _reached(wave, lane, size)
        while covered:
            access, writes = stamp | covered & BYTES, (last[dword], other[dword])
            read = _racing_read(wave, order, accessor, readers, dword, access)
            is_whole = covered & BYTES == BYTES
            replaces = is_store and is_whole and not is_same_access(writes[0], access)
            replaces = replaces and not (order.waves > 1 and may_be_unknown(order, writes[0]))
            if not read and replaces and not writes[1] and _is_settled(order, writes[0]):
                last[dword] = access
            elif not read and not is_store and is_repetition(order, writes[0], access):
                last[dword] = access | writes[0] & DISPUTED
            else:
                part = lane_bit(lane), wave.lds + 4 * dword, i64(4)
                last[dword], other[dword] = check_write(
                    wave, order, accessor, writes, (reads[dword], read), access, part
                )
            dword, covered = dword + 1, covered >> 4
    conclude(wave, order, accessor, stamp)


@helper
def synchronise_in_lds(
    wave: Wave, state: Row, accessor_address: Immediate, size: Immediate
) -> None:
    """Acquire and release as the access does. This comes before `note_lds_write`."""
    order, accessor = order_at(address_of(state)), accessor_at(accessor_address)
    lanes = _lanes_in_lds(wave, size)
    if not lanes or not (accessor.scatters or has_one_address(wave, lanes)):
        return
    if accessor.releases:
        begin_release(order, accessor)
    # A dword remembers two stores, and its bytes may be four waves' flags.
    releasing, pointer = lanes if accessor.releases and size < 4 else u64(0), 0
    if accessor.releases and accessor.kind & ATOMICS:
        releasing = changed_lanes(wave, accessor.data, size, lanes)
    lanes = lanes if accessor.acquires else releasing
    last, other = _table(wave, order, _LAST_WRITES), _table(wave, order, _OTHER_WRITES)
    while lanes:
        lane, lanes = i64(trailing_zeros(lanes)), lanes & lanes - u64(1)
        if wave.pointers[lane] == pointer:
            continue
        pointer = wave.pointers[lane]
        dword = pointer - wave.lds >> 2
        if accessor.acquires:
            acquire(order, accessor, pointer & -4, (last[dword], other[dword]), 0)
        if releasing & lane_bit(lane):
            release_by_atomic(order, pointer & -4)
