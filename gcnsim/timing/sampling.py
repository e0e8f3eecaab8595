"""Estimates a long launch's cycles from windows of its workgroups.

Every workgroup runs once and in order, so outputs and findings are those of a full run. Those in a
window run on the model, until they start at a steady rate. Those between windows run untimed, and
are charged at the rates of the windows around them, by the instructions that they ran. A window
opens at fixed distances, and wherever the instructions of a workgroup change.
"""

import itertools
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gcnsim.engine.codegen.native import callable_for
from gcnsim.engine.execute import scheduler
from gcnsim.engine.execute.dispatch import Dispatch
from gcnsim.engine.execute.scheduler import Outcome
from gcnsim.timing.execution import TimedExecution
from gcnsim.timing.machine import Machine
from gcnsim.timing.model.state import NEVER
from gcnsim.timing.observer import IssueHooks
from gcnsim.timing.report import Tally

# A round is as many workgroups as the chip holds. A window's first only fills the chip.
_FEWEST_ROUNDS, _MOST_ROUNDS = 4, 8
_STEADY = 0.015  # by which two successive rates may differ
_SPACING = 40  # a window comes after this many times its own workgroups
_WARMING = 1 / 4  # of the grid: workgroups that take longer to fill L2 hardly use it
_DRIFT = 0.03  # by which the hit rate of L3 may yet rise
_CHANGE = 1.25  # in the instructions of a workgroup, from which a window is due
_LOOKS = 200  # for such a change, over the whole grid


class _Round(NamedTuple):
    middle: float  # the mean number of its workgroups
    start: float  # the mean time at which they started


@dataclass
class _Phase:
    """A run of consecutive workgroups: a window if it has `rounds`, and else untimed."""

    first: int
    instructions_before: int
    rounds: list[_Round] = field(default_factory=list)
    groups: int = 0
    instructions: int = 0
    end: int = 0  # of a window: when its last wave ended

    @property
    def work(self) -> float:
        return self.instructions / self.groups

    def rate_between(self, first: int, last: int) -> float:
        before, after = self.rounds[first], self.rounds[last]
        return (after.start - before.start) / (after.middle - before.middle)

    @property
    def rate(self) -> float:
        """The cycles from one workgroup's start to the next one's, over the last rounds."""
        return self.rate_between(-3, -1)

    @property
    def last_start(self) -> float:
        middle, start = self.rounds[-1]
        return start + self.rate * (self.first + self.groups - middle)

    @property
    def cycles(self) -> float:
        """What a later window would have taken, had it not begun on an empty chip."""
        middle, start = self.rounds[1]
        return self.last_start - start + self.rate * (middle - self.first)


def _rate_for(work: float, windows: list[_Phase]) -> float:
    """Interpolate between the windows around a phase, or scale them if it does not lie between."""
    works, rates = zip(*sorted((each.work, each.rate) for each in windows), strict=True)
    if works[-1] < 1.05 * works[0]:
        return work * sum(rates) / sum(works)
    return float(np.interp(work, works, rates) * work / np.clip(work, works[0], works[-1]))


def _estimate(phases: list[_Phase]) -> int:
    cycles = phases[0].last_start
    for n, phase in enumerate(phases[1:], 1):
        around = phases[n - 1 : n + 2 : 2]
        cycles += phase.cycles if phase.rounds else phase.groups * _rate_for(phase.work, around)
    last = phases[::2][-1]
    return round(cycles + last.end - last.last_start)


class SampledExecution(TimedExecution):
    """A timed execution that passes over most of its workgroups, if it has enough of them."""

    def __init__(self, dispatch: Dispatch, machine: Machine, hooks: IssueHooks) -> None:
        super().__init__(dispatch, machine, hooks, None)
        self._total, self._round = math.prod(dispatch.groups), dispatch.resources.resident_groups
        self._worker, self._phases = self._workers[0], [_Phase(0, 0)]
        self._marked = 0, 0  # the workgroups so far, and their start times or instructions
        self._warm_rounds, self._hit_rate, self._reads = 0, 0.0, np.zeros(2, np.int64)
        if self._total >= 2 * _MOST_ROUNDS * self._round:
            self._progress["pause_after"] = self._round

    def run(self) -> int:
        instructions = super().run()
        if self._phases[1:]:
            self.cycles = _estimate(self._phases)
        if not self._is_timed:  # the model has yet to end the launch
            self._launch["next_group"], self._worker["resident"] = self._total, 0
            super()._work(self._worker_addresses[0])
            self.cycles += int(self._progress["write_back"])
        return instructions

    def _tally(self) -> Tally:
        windows = self._phases[::2]
        scale = int(self._worker["instructions"]) / sum(each.instructions for each in windows)
        timed = sum(each.groups for each in windows)
        return super()._tally()._replace(timed_workgroups=timed, scale=scale)

    @property
    def _is_timed(self) -> bool:
        return len(self._phases) % 2 == 1

    @property
    def _started(self) -> int:
        return int(min(self._launch["next_group"], self._launch["group_count"]))

    def _work(self, worker: int) -> Outcome:
        if self._is_timed:
            outcome = super()._work(worker)
        else:
            outcome = Outcome(callable_for(scheduler.work)(worker, self._launch_address))
        is_held_back = self._launch["group_count"] < self._total
        if self._is_timed and self._started >= self._progress["pause_after"]:
            self._end_round()
        elif outcome is Outcome.STUCK and is_held_back:  # perhaps for want of later workgroups
            self._launch["next_group"], self._launch["group_count"] = self._started, self._total
            self._progress["quiet_slices"] = 0
            return Outcome.PAUSED
        if outcome is not Outcome.FINISHED:
            return outcome
        phase = self._phases[-1]
        phase.groups, phase.end = self._started - phase.first, self._last_end
        phase.instructions = int(self._worker["instructions"]) - phase.instructions_before
        if is_held_back:
            self._go_on()
        return Outcome.PAUSED if is_held_back else outcome

    def _end_round(self) -> None:
        """Note a window's round, and close the window if its rate has become steady."""
        now, window, (before, times_before) = self._progress, self._phases[-1], self._marked
        started, times = self._marked = self._started, int(now["start_times"])
        start = (times - times_before) / (started - before)
        window.rounds.append(_Round((before + started) / 2, start))
        is_warm = self._is_warm()
        self._warm_rounds += is_warm
        now["pause_after"] = started + self._round
        if self._warm_rounds < _FEWEST_ROUNDS or not is_warm:
            return
        rates = [window.rate_between(*pair) for pair in itertools.pairwise((-3, -2, -1))]
        if math.isclose(*rates, rel_tol=_STEADY) or self._warm_rounds >= _MOST_ROUNDS:
            self._launch["group_count"] = min(now["next_groups"].max(), self._total)
            now["pause_after"] = NEVER

    def _is_warm(self) -> bool:
        """Say whether the caches behave as they will for the rest of the launch.

        L2 writes back at its lasting rate only once it is full. L3 need not be full, unless its
        hit rate is rising as it fills. Call this once a round.
        """
        given, counts = self._machine.parameters, self._progress["counts"]
        l2, l3 = given["chip.dies"] * given["l2.size"], given["l3.size"]
        missed = given["l1.line"] * int(counts["l2_misses"])
        ahead = missed * (1 + self._round / self._started)
        is_l2_warm = ahead > l2 or missed / self._started * _WARMING * self._total < l2

        now = np.array([counts["l2_fills"], counts["hbm_reads"]])
        (asked, fetched), self._reads = now - self._reads, now
        earlier, self._hit_rate = self._hit_rate, 1 - fetched / asked if asked else 0
        room = l3 / given["l1.line"] - counts["hbm_reads"] - counts["hbm_writes"]
        rounds = min(room / max(fetched, 1), self._total / self._round)
        return bool(is_l2_warm and (self._hit_rate - earlier) * max(rounds, 0) < _DRIFT)

    def _go_on(self) -> None:
        """Start the next phase, or lengthen an untimed one. No workgroup is resident."""
        started, instructions = self._started, int(self._worker["instructions"])
        launch, worker, window = self._launch, self._worker, _FEWEST_ROUNDS * self._round
        launch["next_group"], worker["resident"] = started, 0
        if self._is_timed or self._is_window_due(started, instructions):
            self._phases.append(_Phase(started, instructions))
        worker["context"]["is_timed"] = self._is_timed
        if self._is_timed:
            launch["group_count"] = self._total
            self._progress["pause_after"] = started + self._round
            self._marked, self._warm_rounds = (started, int(self._progress["start_times"])), 0
            self._admit(started, self._began + self._last_end)
        else:
            launch["group_count"] = min(started + max(window, self._total // _LOOKS), self._total)
            self._marked = started, instructions

    def _is_window_due(self, started: int, instructions: int) -> bool:
        window, phase = self._phases[-2:]
        work = (instructions - self._marked[1]) / (started - self._marked[0])
        has_changed = not 1 / _CHANGE < work / window.work < _CHANGE
        is_far = phase.groups >= _SPACING * _FEWEST_ROUNDS * self._round
        has_room = self._total - started >= 2 * _MOST_ROUNDS * self._round
        return has_room and (has_changed or is_far)
