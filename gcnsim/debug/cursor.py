"""Move the debugger's position forwards and backwards, and decide where it stops."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from gcnsim.debug.criteria import Goal
from gcnsim.debug.hits import HitDetector
from gcnsim.debug.names import Names
from gcnsim.debug.probe import GOAL, GOAL_ENDED, NEW_FINDING
from gcnsim.debug.replay import Replay
from gcnsim.debug.stops import Breakpoint, Hit, Reason, Stop
from gcnsim.debug.timeline import Timeline
from gcnsim.debug.view import Focus, WaveView
from gcnsim.device.run import Run
from gcnsim.engine.execute.dispatch import UNLIMITED
from gcnsim.errors import Error, KernelFault


class PastStop(NamedTuple):
    """An earlier moment at which a backward movement could stop."""

    moment: int
    wave: int
    hits: tuple[Hit, ...]
    pc: int
    depth: int


class Cursor:
    """The debugger's position: a moment, the selected wave, and the reason for stopping there."""

    def __init__(self, timeline: Timeline, names: Names, points: Mapping[int, Breakpoint]) -> None:
        self.timeline, self._names, self._points = timeline, names, points
        self.wave, self.stop = 0, Stop("start")
        # `levels` is how many of the nested inlined functions at the pc are shown, or None for all.
        # A line may begin with an inlined call, which the user has not stepped into yet.
        self.levels: int | None = None
        self.frame = 0
        self.lane: int | None = None

    @property
    def view(self) -> WaveView:
        replay = self.timeline.replay
        wave = replay.residents().get(self.wave, self.wave)
        return WaveView(replay, self._names, wave, Focus(self.levels, self.frame, self.lane))

    def shown_file(self) -> str | None:
        """Return the source file of the chosen frame, if the wave is resident and it has one."""
        if self.wave not in self.timeline.replay.residents():
            return None
        pc, _, level = self.view.frames[self.frame]
        line = self._names.code.scopes(pc)[level].line
        return line and line[0]

    def begin(self) -> None:
        """Run a new replay up to its first instruction."""
        self.forward(deadline=0)
        if not self.stop.hits and self.timeline.replay.outcome is None:
            self.stop, self.levels = Stop("start"), 1

    def forward(self, goal: Goal | None = None, deadline: int = UNLIMITED) -> None:
        """Run until something stops it. A step, which has a `goal`, passes known findings."""
        timeline, replay = self.timeline, self.timeline.replay
        detector = HitDetector(self._points, self._names, goal)
        ahead = [] if goal else [moment for moment in timeline.findings if moment > replay.now]
        deadline = min([deadline, *ahead])
        origin = self.view.resident.position if goal else -1
        stop, cause, found_at = Stop("interrupt"), None, None

        def should_pause(reasons: int) -> bool:
            nonlocal stop, cause, found_at
            if reasons & NEW_FINDING and (found_at := timeline.record_findings()) is not None:
                return True
            hits = detector.changes(replay, reasons)
            if replay.current().position != origin:  # a step skips the breakpoint that it starts at
                hits += detector.arrivals(replay, reasons)
            if replay.now in ahead:
                stop = replace(self._finding_at(replay.now), hits=tuple(hits))
            elif hits:
                stop, cause = _stop_for(tuple(hits)), hits[0].wave
            elif goal and reasons & (GOAL | GOAL_ENDED):
                stop, cause = Stop("step" if reasons & GOAL_ENDED == 0 else "wave-end"), goal.wave
            return stop.reason != "interrupt" or replay.now >= deadline

        try:
            timeline.forward(replace(detector.criteria, deadline=deadline), should_pause)
        finally:
            self._arrive(stop, cause)
        if replay.outcome is not None:
            found_at = timeline.record_findings()
        if found_at is not None:  # its instruction has run, and may have overwritten the evidence
            timeline.go_back(found_at)
            self._arrive(self._finding_at(found_at))

    def backward(self) -> None:
        """Go back to the last hit or finding, or else to the start."""
        timeline = self.timeline
        earlier = [moment for moment in timeline.findings if moment < timeline.replay.now]
        moment = max(earlier, default=0)
        last = next(self.past(None), None)
        if last and last.moment >= moment and last.moment not in earlier:
            self.return_to(last)
        elif timeline.go_back(moment):
            self._arrive(self._finding_at(moment) if earlier else Stop("start"))

    def past(self, goal: Goal | None) -> Iterator[PastStop]:
        """Yield all hits, and the moments at which the selected wave met `goal`, latest first."""
        detector, present = HitDetector(self._points, self._names, goal), self.timeline.replay
        wave = present.residents().get(self.wave)
        position = wave.position if goal and wave and wave.activity != "ended" else UNLIMITED

        def past_stops(replay: Replay, reasons: int) -> list[PastStop]:
            found, wave = [], replay.current()
            if hits := tuple(detector.changes(replay, reasons)):  # stop before the write, as in gdb
                cause, pc = replay.previous()
                found.append(PastStop(replay.now - 1, cause.number, hits, pc, cause.depth))
            if replay.now < present.now and wave.position < position:
                hits = tuple(detector.arrivals(replay, reasons))
                if hits or reasons & GOAL:
                    pc = replay.pc_of(wave)
                    found.append(PastStop(replay.now, wave.number, hits, pc, wave.depth))
            return found

        if detector.are_set or goal:
            yield from self.timeline.past(detector.criteria, past_stops)

    def return_to(self, past_stop: PastStop | None) -> None:
        if past_stop and self.timeline.go_back(past_stop.moment):
            self._arrive(_stop_for(past_stop.hits), past_stop.wave)
        elif not self.timeline.is_interrupted:
            raise Error(f"wave {self.wave} has no earlier instruction to go back to")

    def _arrive(self, stop: Stop, wave: int | None = None) -> None:
        replay = self.timeline.replay
        if isinstance(replay.outcome, KernelFault):
            stop = Stop("fault", findings=stop.findings, fault=replay.outcome)
        elif isinstance(replay.outcome, Run):
            stop = Stop("end", findings=stop.findings, run=replay.outcome)
        self.stop, self.wave = stop, replay.current().number if wave is None else wave
        self.levels, self.frame = None, 0
        if stop.reason == "breakpoint":
            self.levels = stop.hits[0].breakpoint.levels[self.view.pc]

    def _finding_at(self, moment: int) -> Stop:
        return Stop("finding", findings=tuple(self.timeline.findings[moment]))


def _stop_for(hits: tuple[Hit, ...]) -> Stop:
    reason: Reason = "watchpoint" if hits and hits[0].breakpoint.watched else "breakpoint"
    return Stop(reason if hits else "step", hits)
