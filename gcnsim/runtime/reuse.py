"""What a kernel keeps from one launch for the next, as setting up can cost more than running."""

import weakref
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from gcnsim.check.scope import Scope
from gcnsim.engine.dispatch import Dispatch
from gcnsim.engine.emitter import Chip
from gcnsim.engine.execution import Execution
from gcnsim.engine.program import Program
from gcnsim.engine.resources import Resources
from gcnsim.runtime.abi import Abi
from gcnsim.runtime.geometry import Geometry
from gcnsim.runtime.resources import resources_for

if TYPE_CHECKING:
    from gcnsim.runtime.module import Kernel
    from gcnsim.timing.observer import Pauses


class Kept:
    """The last of each. What has state is taken while in use, as launches may run side by side."""

    def __init__(self, kernel: "Kernel") -> None:
        info, target = kernel._info, kernel._code.target
        grants = info.descriptor.sgpr_grant, info.descriptor.vgpr_grant
        self.chip = Chip(target.processor, target.sramecc is not False, *grants)
        self.resources = lru_cache(1)(partial(resources_for, info, target))
        self.abis: dict[tuple[Geometry, Resources, int], Abi] = {}
        # By whether it is checked, and whether it is timed.
        self.programs: dict[tuple[bool, bool], tuple[Scope | None, Pauses | None, Program]] = {}
        self.executions: dict[Program, Execution] = {}

    def execution_for(self, dispatch: Dispatch) -> Execution:
        execution = self.executions.pop(dispatch.program, None)
        return execution if execution and execution.restart(dispatch) else Execution(dispatch)


_kept: "weakref.WeakKeyDictionary[Kernel, Kept]" = weakref.WeakKeyDictionary()


def kept_by(kernel: "Kernel") -> Kept:
    return _kept.get(kernel) or _kept.setdefault(kernel, Kept(kernel))
