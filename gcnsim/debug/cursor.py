"""Where the user is: a moment, a wave and the reason for stopping there. And how that moves."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from gcnsim.debug.criteria import Goal
from gcnsim.debug.names import Names
from gcnsim.debug.probe import GOAL, GOAL_ENDED, NEWS
from gcnsim.debug.replay import Replay
from gcnsim.debug.stops import Breakpoint, Hit, Reason, Stop
from gcnsim.debug.timeline import Timeline
from gcnsim.debug.traps import Traps
from gcnsim.debug.view import View
from gcnsim.device.run import Run
from gcnsim.engine.execute.dispatch import UNLIMITED
from gcnsim.errors import Error, KernelFault


class Footstep(NamedTuple):
    """A moment in the past: one of a wave that is stepped, or one with hits."""

    moment: int
    wave: int
    hits: tuple[Hit, ...]
    pc: int
    depth: int


class Cursor:
    def __init__(self, timeline: Timeline, names: Names, points: Mapping[int, Breakpoint]) -> None:
        self.timeline, self._names, self._points = timeline, names, points
        self.wave, self.stop = 0, Stop("start")
        # How many of the functions at the pc are shown, the outermost first. A wave that reaches
        # a line which begins with an inlined call has not, to the user, entered that call yet.
        self.levels: int | None = None

    @property
    def view(self) -> View:
        replay = self.timeline.replay
        return View(replay, self._names, replay.residents().get(self.wave, self.wave))

    def begin(self) -> None:
        """From before the first moment to it."""
        self.forward(deadline=0)
        if not self.stop.hits and self.timeline.replay.outcome is None:
            self.stop, self.levels = Stop("start"), 1

    def forward(self, goal: Goal | None = None, deadline: int = UNLIMITED) -> None:
        """A step stops only for findings that are new."""
        timeline, replay, traps = self.timeline, self.timeline.replay, self._traps(goal)
        ahead = [] if goal else [moment for moment in timeline.findings if moment > replay.now]
        deadline = min([deadline, *ahead])
        origin = self.view.resident.position if goal else -1
        stop, culprit, found_at = Stop("interrupt"), None, None

        def judge(reasons: int) -> bool:
            nonlocal stop, culprit, found_at
            if reasons & NEWS and (found_at := timeline.note_findings()) is not None:
                return True
            hits = traps.changes(replay, reasons)
            if replay.current().position != origin:  # a wave that waited for its turn is there now
                hits += traps.arrivals(replay, reasons)
            if replay.now in ahead:
                stop = replace(self._finding_at(replay.now), hits=tuple(hits))
            elif hits:
                stop, culprit = _stop_for(tuple(hits)), hits[0].wave
            elif goal and reasons & (GOAL | GOAL_ENDED):
                stop, culprit = Stop("step" if reasons & GOAL_ENDED == 0 else "wave-end"), goal.wave
            return stop.reason != "interrupt" or replay.now >= deadline

        try:
            timeline.forward(replace(traps.criteria, deadline=deadline), judge)
        finally:
            self._arrive(stop, culprit)
        if replay.outcome is not None:
            found_at = timeline.note_findings()
        if found_at is not None:  # its instruction has run, and may have overwritten the evidence
            timeline.go_back(found_at)
            self._arrive(self._finding_at(found_at))

    def backward(self) -> None:
        """To the last hit or finding, or else to the start."""
        timeline = self.timeline
        earlier = [moment for moment in timeline.findings if moment < timeline.replay.now]
        moment = max(earlier, default=0)
        last = next(self.past(None), None)
        if last and last.moment >= moment and last.moment not in earlier:
            self.return_to(last)
        elif self._go_back(moment):
            self._arrive(self._finding_at(moment) if earlier else Stop("start"))

    def past(self, goal: Goal | None) -> Iterator[Footstep]:
        """The latest first: all hits, and each moment at which the selected wave met `goal`."""
        traps, present = self._traps(goal), self.timeline.replay
        wave = present.residents().get(self.wave)
        position = wave.position if goal and wave and wave.activity != "ended" else UNLIMITED

        def footsteps(replay: Replay, reasons: int) -> list[Footstep]:
            found, wave = [], replay.current()
            if hits := tuple(traps.changes(replay, reasons)):  # seen from before, as in gdb
                culprit, pc = replay.previous()
                found.append(Footstep(replay.now - 1, culprit.number, hits, pc, culprit.depth))
            if replay.now < present.now and wave.position < position:
                hits = tuple(traps.arrivals(replay, reasons))
                if hits or reasons & GOAL:
                    pc = replay.pc_of(wave)
                    found.append(Footstep(replay.now, wave.number, hits, pc, wave.depth))
            return found

        if traps.are_set or goal:
            yield from self.timeline.past(traps.criteria, footsteps)

    def return_to(self, footstep: Footstep | None) -> None:
        if footstep and self._go_back(footstep.moment):
            self._arrive(_stop_for(footstep.hits), footstep.wave)
        elif not self.timeline.is_interrupted:
            raise Error(f"wave {self.wave} has no earlier instruction to go back to")

    def _go_back(self, moment: int) -> bool:
        self.timeline.go_back(moment)
        return not self.timeline.is_interrupted

    def _arrive(self, stop: Stop, wave: int | None = None) -> None:
        replay = self.timeline.replay
        if isinstance(replay.outcome, KernelFault):
            stop = Stop("fault", findings=stop.findings, fault=replay.outcome)
        elif isinstance(replay.outcome, Run):
            stop = Stop("end", findings=stop.findings, run=replay.outcome)
        self.stop, self.wave = stop, replay.current().number if wave is None else wave
        self.levels = None
        if stop.reason == "breakpoint":
            self.levels = stop.hits[0].breakpoint._levels[self.view.pc]

    def _finding_at(self, moment: int) -> Stop:
        return Stop("finding", findings=tuple(self.timeline.findings[moment]))

    def _traps(self, goal: Goal | None) -> Traps:
        return Traps(list(self._points.values()), self._names, goal)


def _stop_for(hits: tuple[Hit, ...]) -> Stop:
    reason: Reason = "watchpoint" if hits and hits[0].breakpoint._watched else "breakpoint"
    return Stop(reason if hits else "step", hits)
