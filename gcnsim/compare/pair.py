"""Launch two kernels from the same memory, as many times as a comparison needs."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

from gcnsim.api.arguments import explicit_arguments
from gcnsim.api.module import Kernel
from gcnsim.compare.counterparts import Counterparts
from gcnsim.device.hostcall.recording import Recording, ServiceCall
from gcnsim.device.hostcall.services import user_services
from gcnsim.device.memory.buffers import Buffer, RuntimeAddresses
from gcnsim.device.options import LaunchOptions, optional_number
from gcnsim.device.resources import MOST_SCRATCH
from gcnsim.device.run import Run
from gcnsim.device.running import RunningDispatch, run_launch
from gcnsim.engine.execute.dispatch import STEADY, Schedule
from gcnsim.engine.observer import Observer, WaveSpace

# The second kernel is taken to hang after this many times the original's instructions, plus some.
BUDGET_FACTOR, BUDGET_MARGIN = 100, 1_000_000


def budget_after(original: Run | None) -> int | None:
    return BUDGET_FACTOR * original.instructions + BUDGET_MARGIN if original else None


class SharedInput:
    """What all launches of one comparison have in common."""

    def __init__(self, original: Kernel, arguments: Sequence[Any], options: LaunchOptions) -> None:
        self.original, self.arguments = original, arguments
        self.options = options | LaunchOptions(threads=optional_number(options, "threads", 1) or 1)
        self.recording = Recording(user_services(options.get("services")))
        self.addresses = RuntimeAddresses()
        self.scratch_shift = 0  # bytes a lane that inserted code keeps below a dynamic stack
        # These say which pinned memory is not copied, and name any on which the original waits.
        self.shares: Callable[[Buffer], bool] = lambda _: False
        self.awaited: str | None = None

    def of_the_original(self) -> "SharedInput":
        """Leave out the second kernel's extra arguments, which only metadata can tell apart."""
        own, info = copy.copy(self), self.original.info
        own.scratch_shift = 0
        if info.arguments is not None:
            own.arguments = self.arguments[: len(explicit_arguments(info))]
        return own


class FinishedSide(NamedTuple):
    """A side that has run, with the memory and the hostcalls that it left."""

    running: RunningDispatch
    run: Run
    calls: Counter[ServiceCall]


class Side:
    """One launch of a comparison, on a fork of its kernel's device. It is run once."""

    def __init__(self, kernel: Kernel, given: SharedInput, changes: LaunchOptions) -> None:
        self.calls: Counter[ServiceCall] = Counter()
        services = LaunchOptions(services=given.recording.services(self.calls))
        self.launch = kernel.describe(given.arguments, given.options | changes | services)
        buffers = self.launch.arguments.buffers.values()
        self.device = kernel.module.device.fork(buffers, given.addresses, given.shares)
        self.memory = self.device.memory_for(buffers)
        self.space = WaveSpace(self.launch.config)

    def start(
        self, schedule: Schedule, *observers: Observer, budget: int | None = None
    ) -> RunningDispatch:
        untimed = replace(self.launch, machine=None)
        return RunningDispatch(self.device, untimed, observers, self.space, schedule, budget)

    def run_alone(
        self, *observers: Observer, after: Run | None = None, schedule: Schedule = STEADY
    ) -> FinishedSide:
        """Run it untimed. `after` is a run of the original, from which the budget is derived."""
        running = self.start(schedule, *observers, budget=budget_after(after))
        return FinishedSide(running, running.run(), self.calls)

    def run(self) -> Run:
        """Run it as `Kernel.launch` would."""
        return run_launch(self.device, self.launch)


class Pair:
    """Makes fresh sides for the original and for the second kernel."""

    def __init__(self, given: SharedInput, other: Kernel, overlaid: bool = False) -> None:
        self._given = given
        self.counterparts = Counterparts(given.original, other, overlaid, given.options)
        self.kernels = given.original, self.counterparts.second

    @property
    def needs_host(self) -> bool:
        """Whether the original's own accesses go to pinned memory that is shared."""
        return self._given.awaited is not None

    def first(self, **changes: Unpack[LaunchOptions]) -> Side:
        return Side(self._given.original, self._given.of_the_original(), changes)

    def second(self, **changes: Unpack[LaunchOptions]) -> Side:
        if stack := optional_number(self._given.options, "stack", 0):
            changes["stack"] = min(stack + self._given.scratch_shift, max(stack, MOST_SCRATCH))
        side = Side(self.counterparts.second, self._given, changes)
        for buffer in side.memory.user_buffers:
            if buffer.writable:
                buffer.bytes[:] = self.counterparts.translated(buffer.bytes)
        return side
