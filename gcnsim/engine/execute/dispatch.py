"""Defines `Dispatch`, which is all that the engine is told about a launch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from gcnsim.engine.execute.scheduler import LONGEST_STALL_TIMEOUT
from gcnsim.engine.peers import ALONE, Peers
from gcnsim.engine.regions import Regions
from gcnsim.engine.resources import Resources
from gcnsim.engine.translate.program import Program

GROUP_BUDGET = 1 << 30  # instructions that one workgroup may run, unless the launch has a budget
UNLIMITED = 1 << 62


@dataclass(frozen=True)
class Schedule:
    """The order in which a worker runs waves. Times are in instructions."""

    turn: int = 1 << 11  # that a wave runs before the next one does
    stall_timeout: int = 1 << 21  # without a finished workgroup, before more become resident
    window: int = 1  # workgroups that a worker starts with
    backwards: bool = False  # last wave first; observers expect wave 0 to start first


# This switches waves so rarely that adding instructions to a kernel does not reorder its atomics.
STEADY = Schedule(turn=1 << 20, stall_timeout=LONGEST_STALL_TIMEOUT)


@dataclass
class Dispatch:
    """A launch as the engine sees it: a program, a grid, initial registers, memory and limits."""

    program: Program
    entry: int  # the kernel's first pc
    mode: int  # the initial MODE register
    user_sgprs: Mapping[int, int]  # value by register
    system_sgprs: Mapping[str, int]  # register by name
    flat_scratch_sgpr: int | None  # the pair that starts with the address of the wave's scratch
    id_dimensions: int  # how many work-item ids the kernel asks for
    size: tuple[int, ...]  # work-items in x, y and z
    block: tuple[int, ...]
    groups: tuple[int, ...]
    resources: Resources
    scratch_address: int
    private_base: int  # from which FLAT_SCRATCH counts, where that is an offset
    regions: Regions = field(compare=False)
    # This answers waiting hostcalls, and returns whether there were any.
    serve_host: Callable[[], bool] = field(compare=False)
    # This adds to `regions` the memory at an address, if that was left out until it is needed.
    map_memory: Callable[[int], None] = field(compare=False)
    threads: int
    max_instructions: int  # for the whole launch
    group_budget: int  # for each workgroup
    schedule: Schedule
    host_timeout: float  # seconds for which all waves may wait on pinned memory
    only_group: int | None = None  # the one workgroup to run, if not all
    peers: Peers = field(default=ALONE, compare=False)
