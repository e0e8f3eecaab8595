"""Checks that watch a run for what would go wrong on hardware, though it goes right here."""

from collections.abc import Callable

from gcnsim.check.lds import LdsRaces
from gcnsim.check.lds_bounds import LdsBounds
from gcnsim.check.register_grant import RegisterGrant
from gcnsim.check.scalar_address import ScalarAddress
from gcnsim.check.scalar_cache import ScalarCache
from gcnsim.check.scope import Scope
from gcnsim.check.uninitialized import Uninitialized
from gcnsim.check.waitcnt_and_hazard import WaitcntAndHazard
from gcnsim.engine.observer import Observer

# By the kinds of finding that each gives. They see an instruction in this order.
CHECKS: dict[tuple[str, ...], Callable[[Scope], Observer]] = {
    ("uninitialized",): Uninitialized,  # first, as it shadows every step that it finds
    ("lds-race",): LdsRaces,
    ("lds-bounds",): LdsBounds,
    ("waitcnt", "hazard"): WaitcntAndHazard,
    ("register-grant",): RegisterGrant,
    ("scalar-cache",): ScalarCache,
    ("scalar-address",): ScalarAddress,
}


def checks_for(scope: Scope) -> list[Observer]:
    """Create each check that gives one of the kinds that the scope wants."""
    return [check(scope) for kinds, check in CHECKS.items() if {*kinds} & {*scope.kinds}]
