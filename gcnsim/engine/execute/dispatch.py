"""All that the engine is told about a launch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from gcnsim.engine.execute.scheduler import LONGEST_STALL_TIMEOUT
from gcnsim.engine.regions import Regions
from gcnsim.engine.resources import Resources
from gcnsim.engine.translate.program import Program

GROUP_BUDGET = 1 << 30  # instructions that one workgroup may run, unless the launch has a budget
UNLIMITED = 1 << 62


@dataclass(frozen=True)
class Schedule:
    """The order in which a worker runs waves. Times are in instructions."""

    turn: int = 1 << 11
    stall_timeout: int = 1 << 21  # without a finished workgroup, before it suspects a wait
    window: int = 1  # workgroups that it starts with
    backwards: bool = False  # not for observers, which expect wave 0 to start first


# Switches waves so rarely that adding instructions to a kernel does not reorder its atomics.
STEADY = Schedule(turn=1 << 20, stall_timeout=LONGEST_STALL_TIMEOUT)


@dataclass
class Dispatch:
    program: Program
    entry: int
    mode: int
    user_sgprs: Mapping[int, int]  # value by register
    system_sgprs: Mapping[str, int]  # register by name
    id_dimensions: int
    size: tuple[int, ...]  # work-items in x, y and z
    block: tuple[int, ...]
    groups: tuple[int, ...]
    resources: Resources
    scratch_address: int
    regions: Regions = field(compare=False)
    # Answers waiting hostcalls, and says if there were any.
    serve_host: Callable[[], bool] = field(compare=False)
    # Adds to `regions` the memory that was left out of them until a wave should need it.
    map_memory: Callable[[], None] = field(compare=False)
    threads: int
    max_instructions: int
    group_budget: int
    schedule: Schedule
