"""Gathers the conflicts of one access, works out their cause, and reports them."""

from enum import IntEnum
from typing import Any

from gcnsim.check.log import report_in_detail
from gcnsim.check.races.lanes import Part, has_one_address, lanes_at, lost_lanes
from gcnsim.check.races.order import is_ordered
from gcnsim.check.races.redundant import hold
from gcnsim.check.races.releases import fact_behind, is_full, node_at
from gcnsim.check.races.stamps import (
    SITE_MASK,
    SITE_SHIFT,
    Stream,
    View,
    is_made_from,
    sibling_of,
)
from gcnsim.check.races.state import tracker_at
from gcnsim.check.races.static.sources import UNSCALED
from gcnsim.semantics.primitives import compiled, trailing_zeros
from gcnsim.semantics.state import Wave
from gcnsim.semantics.types import i64, u64

CAUSE_SHIFT = 25  # in a report's `other`, above the number of the rival's instruction
_MEMORY = int(View.MEMORY)


class Conflict(IntEnum):
    """What is wrong between two accesses."""

    UNORDERED = 0
    DISPUTE = 1  # a store and an atomic are unordered, which matters if a load reads the outcome
    STALE = 2  # they are ordered, but a cache may hide the first
    NOT_LANDED = 3  # a release did not wait for the first
    NOT_AWAITED = 4  # the second did not wait for an acquire
    LANES_DIFFER = 5  # they are lanes of one store
    LOST_UPDATE = 6  # likewise, and the lanes had loaded the place
    TOO_MANY_RELEASES = 7  # it is not known


@compiled
def _address_of(wave: Wave, accessor: Any, lanes: int, pointer: int) -> int:
    """Convert a host address that the lanes reach to an offset in LDS, or to a device address."""
    lane = trailing_zeros(lanes) & u64(63)
    return pointer - (wave.lds if accessor.in_lds else wave.pointers[lane] - wave.addresses[lane])


@compiled
def blame(wave: Wave, order: Any, accessor: Any, rival: int, part: Part) -> None:
    if not order.rival:
        order.rival, order.rival_address = rival, _address_of(wave, accessor, part[0], part[1])
    order.racing |= lanes_at(wave, order.size, part)


@compiled
def _report(wave: Wave, order: Any, accessor: Any, conflict: int, lanes: int, details: Any) -> None:
    """The details are an address, and the stamps of the access, of its rival and of a release."""
    other = i64(conflict) << CAUSE_SHIFT | details[2] >> SITE_SHIFT & SITE_MASK
    lanes = u64(0) if accessor.stream == Stream.SCALAR else lanes
    if not hold(wave, order, accessor.reporter, other, lanes, details):
        report_in_detail(wave, accessor.reporter, other, lanes, details)


@compiled
def report_dispute(
    wave: Wave, order: Any, accessor: Any, rival: int, access: int, part: Part
) -> None:
    details = _address_of(wave, accessor, part[0], part[1]), access, rival, i64(0)
    _report(
        wave, order, accessor, Conflict.DISPUTE.value, lanes_at(wave, order.size, part), details
    )


@compiled
def _diagnose(order: Any, accessor: Any, rival: int) -> tuple[int, int]:
    """Return the Conflict with a rival, and the stamp of any release that is at fault."""
    if is_ordered(order, rival, accessor, _MEMORY):
        tracker_at(order.tracker).has_reported = True
        return Conflict.STALE.value, 0
    if accessor.in_lds or sibling_of(order, rival) >= 0 or not tracker_at(order.tracker).search:
        return Conflict.UNORDERED.value, 0
    tracker_at(order.tracker).has_reported = True
    if is_full(order):
        return Conflict.TOO_MANY_RELEASES.value, 0
    acquired, pending = order.clock.remote[_MEMORY], order.pending.remote[_MEMORY]
    if fact_behind(order, pending, rival, False):
        return Conflict.NOT_AWAITED.value, 0
    fact = fact_behind(order, acquired, rival, True)
    return (Conflict.NOT_LANDED.value, node_at(fact).release) if fact else (0, 0)


@compiled
def _report_lost_lanes(wave: Wave, order: Any, accessor: Any, stamp: int) -> None:
    load = order.reloaded
    # rocSPARSE lets a whole wave divide one element, and means that to happen once.
    if load and not is_made_from(order, accessor, load, UNSCALED):
        load = 0 if has_one_address(wave, wave.lanes) else load
    lanes = lost_lanes(wave, accessor.data, order.size, order.overlapping, load != 0)
    if lanes:
        conflict = Conflict.LOST_UPDATE.value if load else Conflict.LANES_DIFFER.value
        address = _address_of(wave, accessor, lanes, wave.pointers[trailing_zeros(lanes)])
        _report(wave, order, accessor, conflict, lanes, (address, stamp, load or stamp, 0))


@compiled
def conclude(wave: Wave, order: Any, accessor: Any, stamp: int) -> None:
    """Report what the dwords of one access have shown."""
    if order.rival:
        conflict, release = _diagnose(order, accessor, order.rival)
        details = order.rival_address, stamp, order.rival, release
        _report(wave, order, accessor, conflict, order.racing, details)
    if order.overlapping:
        _report_lost_lanes(wave, order, accessor, stamp)
    order.rival = order.racing = order.overlapping = order.reloaded = 0
