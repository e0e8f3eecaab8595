"""Remembers the last accesses to each dword of LDS: two writes, and those in `lds_reads`."""

from typing import Any

from gcnsim.check.races.conflicts import (
    are_all_like,
    check_read,
    check_write,
    rival_among,
    with_one_more_alike,
)
from gcnsim.check.races.diagnosis import conclude
from gcnsim.check.races.lanes import changed_lanes, has_one_address
from gcnsim.check.races.lds_reads import reads_bytes, reads_of, remember_read
from gcnsim.check.races.order import acquire, begin_release, release_by_atomic
from gcnsim.check.races.stamps import (
    AGREED,
    ATOMICS,
    BYTES,
    DISPUTED,
    STORES,
    WAVE_SHIFT,
    accessor_at,
    is_repetition,
    is_same_access,
    may_be_unknown,
    stamp_for,
    time_of,
    wave_of,
)
from gcnsim.check.races.state import SIBLINGS, WAVES, order_at, siblings_at
from gcnsim.engine.raw_memory import CACHE_LINE
from gcnsim.semantics.bits import lane_bit, low_mask
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import (
    address_of,
    at,
    clear,
    compiled,
    keep_branch,
    leading_zeros,
    trailing_zeros,
)
from gcnsim.semantics.simd import Dwords, Vector, converted, lanes_where, pointers_of, viewed
from gcnsim.semantics.state import ALL_LANES, PointerLayout, Wave, context_at
from gcnsim.semantics.types import Immediate, Row, i64, u64

# After a workgroup's SIBLINGS come two tables with a stamp for each dword, and then its reads.
_LAST_WRITES, _OTHER_WRITES, _READS = 0, 1, 2
_TABLES = SIBLINGS.itemsize + -SIBLINGS.itemsize % CACHE_LINE
_Distances = Vector(u64)


def group_bytes(lds_size: int, waves: int) -> int:
    return _TABLES + (2 * lds_size * _READS + waves * reads_bytes(lds_size) if lds_size else 0)


@compiled
def _table(wave: Wave, order: Any, which: int) -> Row:
    return at(i64, order.siblings + _TABLES + 2 * context_at(wave.context).lds_size * which)


@helper
def start_lds_history(wave: Wave, state: Row) -> None:
    if wave.index == 0:
        order = order_at(address_of(state))
        siblings = siblings_at(order.siblings)
        siblings.lds_size = context_at(wave.context).lds_size
        siblings.reads = address_of(_table(wave, order, _READS))
        clear(order.siblings + _TABLES, 2 * siblings.lds_size * _READS)


@compiled
def _granules(wave: Wave, size: int) -> int:
    """Return a bit for each 64th of LDS that the current access may reach."""
    if wave.layout == PointerLayout.LISTED:
        return u64(ALL_LANES)
    shift = 58 - leading_zeros(context_at(wave.context).lds_size - 1 | 63)
    first, last = min(wave.lowest >> shift, 63), wave.highest + size - 1 >> shift
    return u64(ALL_LANES << u64(first) & ALL_LANES >> u64(63 - last))


@compiled
def _ahead(order: Any, latest: Any, reached: Any, granules: int) -> int:
    """Return a mask of the other waves that this one is not ordered after in these granules.

    `latest` has the times of their last accesses of some kind, and `reached` their granules.
    """
    waves, times = 0, order.clock.times
    for index in range(order.waves):
        if reached[index] & granules and index != order.index:
            is_ahead = latest[index] > times[index] or latest[WAVES + index] > times[WAVES + index]
            waves |= i64(is_ahead) << index
        keep_branch()  # there are too few for the vector loop that LLVM would make
    return waves


@compiled
def _begin(order: Any, accessor: Any, size: int, latest: Any, reached: Any, granules: int) -> int:
    stamp, order.size = stamp_for(order, accessor), size
    latest[accessor.stream * WAVES + order.index] = time_of(order, stamp)
    reached[order.index] |= granules
    return stamp


@compiled
def _lanes_in_lds(wave: Wave, size: int) -> int:
    limit = context_at(wave.context).lds_size - size
    return lanes_where(viewed(_Distances, pointers_of(wave) - wave.lds) <= limit) & wave.lanes


@compiled
def _reached(wave: Wave, lane: int, size: int) -> tuple[int, int]:
    """Return a lane's first dword, and a mask of its bytes from there."""
    start = wave.pointers[lane] - wave.lds
    return start >> 2, low_mask(size) << (start & 3)


@helper
def note_lds_read(wave: Wave, state: Row, accessor_address: Immediate, size: Immediate) -> None:
    """Record a read, and report it if it races with a write."""
    order, accessor = order_at(address_of(state)), accessor_at(accessor_address)
    siblings, granules = siblings_at(order.siblings), _granules(wave, size)
    stamp = _begin(order, accessor, size, siblings.last_reads, siblings.read_granules, granules)
    lanes = _lanes_in_lds(wave, size)
    remember_read(order, converted(Dwords, pointers_of(wave) - wave.lds), lanes, stamp)
    writers = _ahead(order, siblings.last_writes, siblings.written_granules, granules)
    if not writers and not siblings.has_dispute:
        return
    last, other = _table(wave, order, _LAST_WRITES), _table(wave, order, _OTHER_WRITES)
    while lanes:
        lane, lanes = i64(trailing_zeros(lanes)), lanes & lanes - u64(1)
        dword, covered = _reached(wave, lane, size)
        while covered:
            if other[dword] or not _is_settled(order, last[dword]):
                writes, part = (
                    (last[dword], other[dword]),
                    (lane_bit(lane), wave.lds + 4 * dword, i64(4)),
                )
                check_read(wave, order, accessor, writes, stamp | covered & BYTES, part)
            dword, covered = dword + 1, covered >> 4
    if order.rival:
        conclude(wave, order, accessor, stamp)


@compiled
def _is_over(order: Any, index: int, access: int) -> bool:
    """Test quickly whether an access of the wave `index` comes before this wave's next."""
    return time_of(order, access) <= min(order.clock.times[index], order.clock.times[WAVES + index])


@compiled
def _is_settled(order: Any, write: int) -> bool:
    """Test quickly for the usual write, which no rule has anything to say about."""
    index = wave_of(order, write) - order.number + order.index & WAVES - 1
    is_over = index == order.index or _is_over(order, index, write)
    return is_over and not write & (AGREED | DISPUTED)


@compiled
def _replace_writes(wave: Wave, order: Any, lanes: int, stamp: int) -> int:
    """Record a store that no other wave is near, and return the lanes that need a closer look."""
    last, other = _table(wave, order, _LAST_WRITES), _table(wave, order, _OTHER_WRITES)
    lds, dwords, wave_bits = wave.lds, order.size >> 2, order.wave_mask << WAVE_SHIFT
    # The wave's own write is kept until others have learnt of it, and its own lanes' always.
    kept_from = stamp if order.waves == 1 else min(order.published + 1 << order.time_shift, stamp)
    while lanes:
        start = wave.pointers[trailing_zeros(lanes)] - lds
        trouble = start & 3
        for dword in range(start >> 2, (start >> 2) + dwords):
            is_kept = ((last[dword] ^ stamp) & wave_bits == 0) & (last[dword] >= kept_from)
            trouble |= other[dword] | last[dword] & (AGREED | DISPUTED) | is_kept
            keep_branch()
        if trouble:
            break
        for dword in range(start >> 2, (start >> 2) + dwords):
            last[dword] = stamp | BYTES
            keep_branch()
        lanes &= lanes - u64(1)
    return lanes


@compiled
def _add_alike(wave: Wave, order: Any, lanes: int, stamp: int) -> int:
    """Record an atomic where the same one came before, and return the other lanes."""
    last, other = _table(wave, order, _LAST_WRITES), _table(wave, order, _OTHER_WRITES)
    lds, left = wave.lds, u64(0)
    while lanes:
        lane, lanes = trailing_zeros(lanes), lanes & lanes - u64(1)
        dword = wave.pointers[lane] - lds >> 2
        writes = last[dword], other[dword]
        if are_all_like(writes, stamp) | is_repetition(order, writes[0], stamp | BYTES):
            last[dword], other[dword] = with_one_more_alike(order, writes, stamp | BYTES)
        else:
            left |= lane_bit(lane)
    return left


@compiled
def _racing_read(order: Any, accessor: Any, readers: int, dword: int, access: int) -> int:
    while readers:
        index, readers = i64(trailing_zeros(readers)), readers & readers - 1
        read = reads_of(siblings_at(order.siblings), index)[dword]
        if not _is_over(order, index, read) and rival_among(
            order, accessor, (read, i64(0)), access
        ):
            return read
    return 0


@helper
def note_lds_write(wave: Wave, state: Row, accessor_address: Immediate, size: Immediate) -> None:
    """Record a store before it happens, or an atomic after, and report it if it races."""
    order, accessor = order_at(address_of(state)), accessor_at(accessor_address)
    siblings, granules = siblings_at(order.siblings), _granules(wave, size)
    stamp = _begin(order, accessor, size, siblings.last_writes, siblings.written_granules, granules)
    last, other = _table(wave, order, _LAST_WRITES), _table(wave, order, _OTHER_WRITES)
    readers = _ahead(order, siblings.last_reads, siblings.read_granules, granules)
    lanes, is_store = _lanes_in_lds(wave, size), accessor.kind & STORES != 0
    if not is_store:
        lanes = changed_lanes(wave, accessor.data, size, lanes)
        lanes = _add_alike(wave, order, lanes, stamp) if size == 4 and not readers else lanes
    elif size >= 4 and not readers:
        writers = _ahead(order, siblings.last_writes, siblings.written_granules, granules)
        lanes = lanes if writers else _replace_writes(wave, order, lanes, stamp)
    while lanes:
        lane, lanes = i64(trailing_zeros(lanes)), lanes & lanes - u64(1)
        dword, covered = _reached(wave, lane, size)
        while covered:
            access, writes = stamp | covered & BYTES, (last[dword], other[dword])
            read = _racing_read(order, accessor, readers, dword, access)
            is_whole = covered & BYTES == BYTES
            replaces = is_store and is_whole and not is_same_access(writes[0], access)
            replaces = replaces and not (order.waves > 1 and may_be_unknown(order, writes[0]))
            if not read and replaces and not writes[1] and _is_settled(order, writes[0]):
                last[dword] = access
            elif not read and not is_store and is_repetition(order, writes[0], access):
                last[dword] = access | writes[0] & DISPUTED
            else:
                reads = reads_of(siblings, order.index)[dword], read
                part = lane_bit(lane), wave.lds + 4 * dword, i64(4)
                last[dword], other[dword] = check_write(
                    wave, order, accessor, writes, reads, access, part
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
