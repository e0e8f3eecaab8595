"""Checks that find what would go wrong on hardware, even where the simulated result is right."""

from collections.abc import Callable

from gcnsim.check.barrier.skips import SkippedBarriers
from gcnsim.check.context import CheckContext
from gcnsim.check.heap.errors import heap_errors
from gcnsim.check.lds_bounds import LdsBounds
from gcnsim.check.races.observer import Races
from gcnsim.check.register_grant import RegisterGrant
from gcnsim.check.scalar_address import ScalarAddress
from gcnsim.check.scalar_cache import ScalarCache
from gcnsim.check.undefined.uninitialized import Uninitialized
from gcnsim.check.waits.waitcnt_and_hazard import WaitcntAndHazard
from gcnsim.engine.observer import Observer

# Each row has a check and the kinds of finding that it reports. Checks observe in this order.
CHECKS: dict[tuple[str, ...], Callable[[CheckContext], Observer]] = {
    ("uninitialized",): Uninitialized,  # first, as it shadows every micro-op that it finds
    ("race", "lds-race", "coherence"): Races,
    ("lds-bounds",): LdsBounds,
    ("waitcnt", "hazard"): WaitcntAndHazard,
    ("register-grant",): RegisterGrant,
    ("scalar-cache",): ScalarCache,
    ("scalar-address",): ScalarAddress,
    ("barrier",): SkippedBarriers,
    ("heap",): heap_errors,  # last, so that no check takes its arithmetic for the kernel's
}
ON_REQUEST = ("leak",)  # the kinds that a launch must name. The device lists leaks itself


def checks_for(context: CheckContext) -> list[Observer]:
    """Create the checks that look for the kinds of finding in `context.kinds`."""
    chosen = (check for kinds, check in CHECKS.items() if {*kinds} & {*context.kinds})
    return [context.log, *(check(context) for check in chosen)]
