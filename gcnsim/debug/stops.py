"""What the user asks a debugger to stop for, and what it says when it has."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from gcnsim.debug.criteria import ALL_WAVES, Criteria, Goal, Watch
from gcnsim.debug.expressions import parsed
from gcnsim.debug.probe import BREAKPOINT, CHANGE
from gcnsim.debug.replay import Replay
from gcnsim.debug.storage import Storage
from gcnsim.debug.view import Names, View
from gcnsim.errors import Error, KernelFault
from gcnsim.runtime.run import Finding, Run
from gcnsim.semantics.state import LANES

Reason = Literal[
    "start", "step", "breakpoint", "watchpoint", "finding", "fault", "wave-end", "end", "interrupt"
]


@dataclass(eq=False)
class Breakpoint:
    """Or a watchpoint."""

    number: int
    what: str
    """The location or the expression, as it was given."""
    wave: int | None
    condition: str | None
    enabled: bool = True
    _waves: range = field(default=ALL_WAVES, repr=False)  # that can hit it
    _levels: Mapping[int, int | None] = field(default_factory=dict, repr=False)  # by pc
    _watched: Storage | None = field(default=None, repr=False)

    def _holds_in(self, view: View) -> bool:
        """A condition with a value for each lane holds if it does in any that is active."""
        if self.condition is None:
            return True
        try:
            data, by_lane = parsed(self.condition).value(view)
        except Error as error:
            raise Error(f"in the condition of breakpoint {self.number}: {error}") from None
        active = [bool(int(view.resident.state["exec"]) >> lane & 1) for lane in range(LANES)]
        return bool(np.any(data[active] if by_lane else data))


@dataclass(frozen=True)
class Hit:
    breakpoint: Breakpoint
    wave: int
    pc: int
    """For a watchpoint, that of the instruction which changed the value."""
    old: Any = None
    new: Any = None


@dataclass(frozen=True)
class Stop:
    reason: Reason
    hits: tuple[Hit, ...] = ()
    findings: tuple[Finding, ...] = ()
    """Those that first show at the instruction which is about to run."""
    fault: KernelFault | None = None
    run: Run | None = None
    """At the end."""


class Traps:
    """What one command can hit. In a step, breakpoints count only for the wave that is stepped."""

    def __init__(self, points: list[Breakpoint], names: Names, goal: Goal | None) -> None:
        self._names, self._goal = names, goal
        enabled = [point for point in points if point.enabled]
        self._watched = [(point, point._watched) for point in enabled if point._watched]
        self._breaks: dict[int, list[Breakpoint]] = {}
        for point in enabled:
            for pc in point._levels if not goal or goal.wave in point._waves else ():
                self._breaks.setdefault(pc, []).append(point)

    @property
    def are_set(self) -> bool:
        return bool(self._watched or self._breaks)

    @property
    def criteria(self) -> Criteria:
        watches = [Watch(point._waves, storage.spans()) for point, storage in self._watched]
        return Criteria(self._waves_at, watches, self._goal or Criteria.goal)

    def changes(self, replay: Replay, reasons: int) -> list[Hit]:
        """What the last instruction did."""
        hits = []
        for index, data in replay.probes.changes().items() if reasons & CHANGE else ():
            (point, storage), (wave, pc) = self._watched[index], replay.previous()
            if point._holds_in(View(replay, self._names, wave)):
                pc = replay.launch.places.relative(pc)
                hits.append(Hit(point, wave.number, pc, *map(storage.decode, data)))
        return hits

    def arrivals(self, replay: Replay, reasons: int) -> list[Hit]:
        """Those at the next instruction."""
        if not reasons & BREAKPOINT:
            return []
        view = View(replay, self._names, replay.current())
        number, pc = view.resident.number, view.pc
        return [
            Hit(point, number, replay.launch.places.relative(pc))
            for point in self._breaks[pc]
            if number in point._waves and point._holds_in(view)
        ]

    def _waves_at(self, pc: int) -> list[range]:
        if self._goal and pc in self._breaks:
            return [range(self._goal.wave, self._goal.wave + 1)]
        return [point._waves for point in self._breaks.get(pc, ())]
