"""Launches of two kernels that start from the same memory, as many as a comparison needs."""

import copy
from collections import Counter
from collections.abc import Sequence
from typing import Any, Unpack

from gcnsim.api.arguments import explicit_arguments
from gcnsim.api.launch import Launch
from gcnsim.api.module import Kernel
from gcnsim.compare.address_map import map_between
from gcnsim.compare.counterparts import Counterparts
from gcnsim.device.hostcall import user_services
from gcnsim.device.hostcall.recording import Call, Recording
from gcnsim.device.memory.buffers import Addresses, Buffer
from gcnsim.device.options import LaunchOptions, optional_number
from gcnsim.device.resources import MOST_SCRATCH
from gcnsim.device.run import Run
from gcnsim.engine.execute.dispatch import STEADY, Schedule
from gcnsim.engine.observer import Observer

# The second kernel is taken to hang after this many times the original's instructions, plus some.
BUDGET_FACTOR, BUDGET_MARGIN = 100, 1_000_000


class Input:
    """What all launches of one comparison have in common."""

    def __init__(self, original: Kernel, arguments: Sequence[Any], options: LaunchOptions) -> None:
        optional_number(options, "threads", 1)  # refused even where one thread is all that is used
        self.original, self.arguments = original, arguments
        self.options = options
        self.recording = Recording(user_services(options.get("services")))
        self.addresses = Addresses()

    def of_the_original(self) -> "Input":
        """Without the second kernel's extra arguments, which only metadata can tell apart."""
        own, info = copy.copy(self), self.original.info
        if info.arguments is not None:
            own.arguments = self.arguments[: len(explicit_arguments(info))]
        return own


class Side(Launch):
    def __init__(self, kernel: Kernel, given: Input, changes: LaunchOptions) -> None:
        self.calls: Counter[Call] = Counter()
        options = given.options | changes
        options["services"] = given.recording.services(self.calls)
        super().__init__(
            kernel,
            given.arguments,
            options,
            isolated=True,
            heap_from=given.original,
            addresses=given.addresses,
        )

    def heap_blocks(self) -> list[Buffer]:
        return self._heap.blocks()

    def run_alone(
        self, *observers: Observer, after: Run | None = None, schedule: Schedule = STEADY
    ) -> Run:
        """`after` is a run of the original, from which the budget is derived."""
        budget = BUDGET_FACTOR * after.instructions + BUDGET_MARGIN if after else None
        return self.run_untimed(schedule, *observers, derived_budget=budget)


class Pair:
    def __init__(self, given: Input, other: Kernel, overlaid: bool = False) -> None:
        self._given = given
        self.counterparts = Counterparts(given.original, other, overlaid, given.options)
        self._more_room: LaunchOptions = {}
        stack = optional_number(given.options, "stack", 0)
        if stack and (address_map := map_between(given.original, other)):
            # Inserted code keeps its frame below a dynamic stack.
            self._more_room["stack"] = min(stack + address_map.scratch_shift, MOST_SCRATCH)

    def first(self, **changes: Unpack[LaunchOptions]) -> Side:
        return Side(self._given.original, self._given.of_the_original(), changes)

    def second(self, **changes: Unpack[LaunchOptions]) -> Side:
        side = Side(self.counterparts.second, self._given, self._more_room | changes)
        for buffer in side.buffers:
            if buffer.writable:
                buffer.bytes[:] = self.counterparts.translated(buffer.bytes)
        return side
