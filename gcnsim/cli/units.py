"""List every handler and function that a launch may have to compile."""

import importlib
import pkgutil

import numba

import gcnsim
from gcnsim.check.undefined import shadow_flow, shadow_trials
from gcnsim.check.waits import waitcnt_and_hazard
from gcnsim.engine.codegen.native import CompilationUnit, function_unit, handler_unit
from gcnsim.engine.execute import scheduler
from gcnsim.semantics import HANDLERS, Handler, Shape
from gcnsim.semantics.memory import host_atomics
from gcnsim.semantics.types import f16
from gcnsim.timing.model import clock

_FUNCTIONS = (
    scheduler.work,
    clock.advance,
    host_atomics.exchange,
    waitcnt_and_hazard.examine_suspect,
    shadow_flow.move_shadow,
    shadow_flow.spread_shadow,
    shadow_trials.evaluate_shadow,
    shadow_trials.multiply_shadow,
)


def all_units() -> list[CompilationUnit]:
    for module in pkgutil.walk_packages(gcnsim.__path__, "gcnsim."):
        if module.name != "gcnsim.__main__":
            importlib.import_module(module.name)  # this registers its handlers
    handlers = [*HANDLERS.values()]
    handlers += [handler.saturating() for handler in handlers if _may_saturate(handler)]
    return [*map(function_unit, _FUNCTIONS), *map(handler_unit, handlers)]


def _may_saturate(handler: Handler) -> bool:
    """Tell whether it has a saturating variant: for halves under MODE, or integers under clamp."""
    if handler.shape is not Shape.VECTOR or not handler.results:
        return False
    is_integer = isinstance(handler.results[0], numba.types.Integer)
    return handler.results[0] is f16 or (is_integer and handler.name.startswith("v_"))
