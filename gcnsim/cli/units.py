"""List every handler and function that a launch may have to compile."""

import importlib
import pkgutil

import gcnsim
from gcnsim.check.races import global_history, releases
from gcnsim.check.undefined import shadow_flow, shadow_trials
from gcnsim.check.waits import waitcnt_and_hazard
from gcnsim.engine.codegen.native import CompilationUnit, function_unit, handler_unit
from gcnsim.engine.execute import scheduler
from gcnsim.semantics import HANDLERS
from gcnsim.semantics.memory import host_atomics
from gcnsim.timing.model import clock

_FUNCTIONS = (
    scheduler.work,
    clock.advance,
    host_atomics.exchange,
    waitcnt_and_hazard.examine_suspect,
    global_history.record_global,
    global_history.synchronise_globally,
    releases.search_releases,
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
    handlers += [handler.saturating() for handler in handlers if handler.may_saturate]
    return [*map(function_unit, _FUNCTIONS), *map(handler_unit, handlers)]
