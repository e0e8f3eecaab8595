"""Checks that watch a run for what would go wrong on hardware, though it goes right here."""

from collections.abc import Callable

from gcnsim.check.context import CheckContext
from gcnsim.check.lds.bounds import LdsBounds
from gcnsim.check.lds.races import LdsRaces
from gcnsim.check.register_grant import RegisterGrant
from gcnsim.check.scalar_address import ScalarAddress
from gcnsim.check.scalar_cache import ScalarCache
from gcnsim.check.undefined.uninitialized import Uninitialized
from gcnsim.check.waits.waitcnt_and_hazard import WaitcntAndHazard
from gcnsim.engine.observer import Observer

# By the kinds of finding that each gives. They see an instruction in this order.
CHECKS: dict[tuple[str, ...], Callable[[CheckContext], Observer]] = {
    ("uninitialized",): Uninitialized,  # first, as it shadows every step that it finds
    ("lds-race",): LdsRaces,
    ("lds-bounds",): LdsBounds,
    ("waitcnt", "hazard"): WaitcntAndHazard,
    ("register-grant",): RegisterGrant,
    ("scalar-cache",): ScalarCache,
    ("scalar-address",): ScalarAddress,
}


def checks_for(context: CheckContext) -> list[Observer]:
    """Create each check that gives one of the kinds that the scope wants."""
    return [check(context) for kinds, check in CHECKS.items() if {*kinds} & {*context.kinds}]
