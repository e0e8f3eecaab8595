"""Holds a new access to a dword against the earlier ones, in LDS and in global memory alike.

A dword's history has two writes: the last, and the most telling of those that it did not supersede.
"""

from typing import Any

from gcnsim.check.races.diagnosis import blame, report_dispute
from gcnsim.check.races.lanes import Part, is_unchanged
from gcnsim.check.races.order import is_ordered, is_ordered_locally
from gcnsim.check.races.releases import fact_behind
from gcnsim.check.races.stamps import (
    AGREED,
    BYTES,
    COHERENT_LOADS,
    DISPUTED,
    OVERWRITTEN,
    SITE_MASK,
    SITE_SHIFT,
    STORES,
    Kind,
    Stream,
    View,
    accessor_of,
    continued,
    is_made_from,
    is_same_access,
    may_be_unknown,
    sibling_of,
    time_of,
    wave_of,
)
from gcnsim.check.races.state import FILTER_WORDS, siblings_at, tracker_at
from gcnsim.check.races.static.sources import IN_LANE
from gcnsim.semantics.bits import lane_bit
from gcnsim.semantics.primitives import compiled
from gcnsim.semantics.state import Wave
from gcnsim.semantics.types import i64

Stamps = tuple[int, int]
_FILTER_BITS = 64 * FILTER_WORDS - 5  # a prime, so that strided dwords use them all
_MEMORY = int(View.MEMORY)


@compiled
def _conflicts(order: Any, accessor: Any, earlier: int, access: int) -> bool:
    if not earlier & access & BYTES or earlier & OVERWRITTEN:
        return False
    other = accessor_of(order, earlier)
    is_own = wave_of(order, earlier) == order.number and not (accessor.polls or other.polls)
    # A wave's scalar and vector accesses to one place need ordering even if both are atomic.
    if (accessor.rivals | (accessor.own_rivals if is_own else 0)) & other.kind:
        return not is_ordered(order, earlier, accessor, accessor.cache)
    if accessor.polls and accessor.cache != View.MEMORY:
        is_in_its_cache = (other.stream == Stream.SCALAR) == (accessor.stream == Stream.SCALAR)
        if is_in_its_cache and sibling_of(order, earlier) >= 0:
            return False
        return not is_ordered(order, earlier, accessor, accessor.cache)
    if accessor.polls and other.is_never_flushed and sibling_of(order, earlier) < 0:
        return not is_ordered(order, earlier, accessor, _MEMORY)
    if accessor.kind & COHERENT_LOADS and not is_ordered(order, earlier, accessor, _MEMORY):
        # Both may be atomic. But if a release came between them, it was meant to order them.
        remote = order.clock.remote[_MEMORY]
        return other.kind & STORES != 0 and fact_behind(order, remote, earlier, True) != 0
    return False


@compiled
def rival_among(order: Any, accessor: Any, stamps: Stamps, access: int) -> int:
    """Return the first of two accesses that conflicts with the current one, or 0."""
    first, second = stamps
    if _conflicts(order, accessor, first, access):
        return first
    return second if second and _conflicts(order, accessor, second, access) else 0


@compiled
def _in_filter(pointer: int) -> tuple[int, int]:
    word, bit = divmod((pointer >> 2) % _FILTER_BITS, 64)
    return word, lane_bit(bit)


@compiled
def check_read(
    wave: Wave, order: Any, accessor: Any, writes: Stamps, access: int, part: Part
) -> None:
    last, other = writes
    if last & DISPUTED and accessor.kind == Kind.LOAD:
        tracker_at(order.tracker).is_confirmed[accessor.in_lds] = True
    rival = rival_among(order, accessor, writes, access)
    if rival and last & AGREED and not accessor.polls:
        # Several waves stored this value, and it is enough to be ordered after one of them.
        is_after_one = rival != last or not rival_among(order, accessor, (other, i64(0)), access)
        word, bit = _in_filter(part[1])
        rival = 0 if is_after_one or order.clock.agreed[word] & bit else rival
    if rival:
        blame(wave, order, accessor, rival, part)


@compiled
def _worth(order: Any, accessor: Any, earlier: int, access: int) -> int:
    """Say how likely an access is to show a race that the current one cannot: 0 for never."""
    if not earlier or earlier & OVERWRITTEN:
        return 0
    lacks = earlier & ~access & BYTES != 0
    if not lacks and accessor.kind & STORES:  # which has just been checked against it
        return 0
    is_own, is_remote = wave_of(order, earlier) == order.number, sibling_of(order, earlier) < 0
    kind = accessor_of(order, earlier).kind
    lacks |= kind < accessor.kind < Kind.STORE  # it is a load with more rivals
    if kind & STORES and not lacks:  # an atomic from further away may yet dispute it
        return i64(is_own if accessor.in_lds else not is_remote)
    if not lacks and is_ordered_locally(order, earlier, accessor, _MEMORY):
        return 0
    return 1 + i64(not is_own) + 2 * i64(is_remote) + 4 * i64(lacks)


@compiled
def remembered(order: Any, accessor: Any, stamps: Stamps, access: int) -> Stamps:
    """Return the two reads, or writes, that a dword keeps after one more."""
    last, other = stamps
    both = continued(order, last, access)
    if both:
        return both, other
    worth = _worth(order, accessor, last, access)
    if other and _worth(order, accessor, other, access) > worth:
        return access, other
    return access, last if worth else 0


@compiled
def are_all_like(writes: Stamps, access: int) -> bool:
    """Say whether the instruction of an access made all the writes, as in a histogram."""
    differing = (writes[0] ^ access) | (writes[1] ^ access if writes[1] else 0)
    return differing >> SITE_SHIFT & SITE_MASK == 0


@compiled
def with_one_more_alike(order: Any, writes: Stamps, access: int) -> Stamps:
    """Return a dword's writes after an atomic that they are all like."""
    is_own = wave_of(order, writes[0]) == order.number
    return access | writes[0] & DISPUTED, writes[1] if is_own else writes[0]


@compiled
def _load_behind(order: Any, store: Any, reads: Stamps, access: int) -> int:
    """Return the wave's own read of this place, if the store's data is made from it; else 0.

    Work-items that load before a barrier all get one value, so each makes the same of it.
    """
    for read in reads:
        is_own = read & access & BYTES != 0 and wave_of(order, read) == order.number
        is_recent = is_own and time_of(order, read) > order.barrier_time
        if is_recent and is_made_from(order, store, read, IN_LANE):
            return read
    return 0


@compiled
def _dispute(wave: Wave, order: Any, accessor: Any, writes: Stamps, access: int, part: Part) -> int:
    """Return the flag DISPUTED if a store has met an atomic here. The report is provisional."""
    if writes[0] & DISPUTED and not accessor.kind & STORES:
        return DISPUTED
    for earlier in writes:
        meets = earlier & access & BYTES != 0 and not earlier & OVERWRITTEN
        disputes = meets and accessor.disputes & accessor_of(order, earlier).kind != 0
        if disputes and not is_ordered(order, earlier, accessor, _MEMORY):
            siblings_at(order.siblings).has_dispute |= accessor.in_lds
            report_dispute(wave, order, accessor, earlier, access, part)
            return DISPUTED
    return 0


@compiled
def _rival_of_agreeing(
    order: Any, accessor: Any, writes: Stamps, reads: Stamps, access: int
) -> int:
    """A store of the value that is there must still follow the accesses to the old one."""
    last, other = writes
    if other & OVERWRITTEN and _conflicts(order, accessor, other & ~OVERWRITTEN, access):
        return other
    read, first = rival_among(order, accessor, reads, access), other if last & AGREED else last
    is_before = wave_of(order, read) == wave_of(order, first)
    return read if is_before and time_of(order, read) < time_of(order, first) else 0


@compiled
def _overwritten(wave: Wave, order: Any, accessor: Any, writes: Stamps, part: Part) -> int:
    """Return the last store of another value than the current one's, where that may yet matter."""
    last, other = writes
    if not last or not accessor_of(order, last).kind & STORES:
        return 0
    if accessor.in_lds and not may_be_unknown(order, last):
        return 0
    if is_unchanged(wave, accessor.data, order.size, part):
        return other if other & OVERWRITTEN else 0
    return last | OVERWRITTEN


@compiled
def check_write(
    wave: Wave, order: Any, accessor: Any, writes: Stamps, reads: Stamps, access: int, part: Part
) -> Stamps:
    """Check a store or an atomic, and return the dword's writes with it."""
    (last, other), is_store = writes, accessor.kind & STORES != 0
    is_again = is_same_access(last, access)
    if is_store and is_again and last & access & BYTES:
        order.overlapping |= part[0]
        order.reloaded = order.reloaded or _load_behind(order, accessor, reads, access)
    rival = rival_among(order, accessor, writes, access)
    may_agree = rival != 0 and is_store and accessor_of(order, rival).kind & STORES != 0
    may_agree = may_agree and not _load_behind(order, accessor, reads, access)
    if may_agree and is_unchanged(wave, accessor.data, order.size, part):
        rival = _rival_of_agreeing(order, accessor, writes, reads, access)
        if not rival:
            for pointer in range(part[1], part[1] + part[2], 4):
                word, bit = _in_filter(pointer)
                order.clock.agreed[word] |= bit
            first = other if is_again or last & AGREED else last
            return access | AGREED | (last if is_again else 0), first
    rival = rival or rival_among(order, accessor, reads, access)
    if rival:
        blame(wave, order, accessor, rival, part)
    access |= _dispute(wave, order, accessor, writes, access, part)
    latest, kept = remembered(order, accessor, writes, access)
    if is_store and not kept and not is_again and not last & ~access & BYTES:
        kept = _overwritten(wave, order, accessor, writes, part)
    return latest, kept
