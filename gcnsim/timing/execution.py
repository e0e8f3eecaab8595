"""Runs one dispatch on a modelled chip."""

import math

import numpy as np

from gcnsim.engine.codegen.native import callable_for
from gcnsim.engine.execute.dispatch import Dispatch
from gcnsim.engine.execute.execution import Execution
from gcnsim.engine.execute.halts import Cause, Halt
from gcnsim.engine.execute.scheduler import Outcome
from gcnsim.engine.pinned.table import PinnedTable
from gcnsim.engine.raw_memory import busy_memory, first_line, new_struct
from gcnsim.timing.chip import ChipState, array_of
from gcnsim.timing.machine import Machine
from gcnsim.timing.model import clock
from gcnsim.timing.model.state import INTERVALS, NEVER, PLACE, PROGRESS, SLOT, SPAN
from gcnsim.timing.observer import IssueHooks
from gcnsim.timing.report import Tally, timing_of
from gcnsim.timing.results import Timing, UnitActivity

MOST_SPANS = 4096


class TimedExecution(Execution):
    """An execution in which the model, not the scheduler, decides which wave runs next.

    The dispatch has one thread, and `hooks` is the last observer of its program. It takes the
    machine's caches, and a launch that fails does not give them back.
    """

    _loop = staticmethod(clock.advance)

    def __init__(
        self, dispatch: Dispatch, machine: Machine, hooks: IssueHooks, pinned: PinnedTable | None
    ) -> None:
        super().__init__(dispatch)
        self._pinned, self._last_seen = pinned, list[np.ndarray]()
        self._machine, self._hooks, self.cycles = machine, hooks, 0
        self._state = state = machine.take_caches(ChipState)
        hooks.clear()
        self._began = state.begin()
        state.chip["now"] = self._new_progress()
        self._progress = state.chip["now"]
        self._workers[0]["context"]["is_timed"] = True
        self._admit(0, self._began + int(machine.parameters["dispatch.launch"]))

    def run(self) -> int:
        super().run()
        self.cycles = self._last_end
        self._state.clock = self._began + self.cycles
        return int(self._workers[0]["instructions"])  # those that waited took time too

    def timing(self, code: range) -> Timing:
        """Report on the finished run. `code` is where the kernel's own object is loaded."""
        timing = timing_of(self._machine, self._state, self._hooks, self._tally(), code)
        self._machine.give_back(self._state)
        return timing

    def _tally(self) -> Tally:
        groups, interval = math.prod(self.dispatch.groups), 1 << self._progress["interval_bits"]
        issued = self._activity[: -(-self._last_end // interval)]
        return Tally(
            cycles=self.cycles,
            spans=self._spans[self._spans["end"] > 0],
            activity=UnitActivity(int(interval), issued.T.tolist()),
            occupancy=self.dispatch.resources.occupancy,
            workgroups=groups,
            timed_workgroups=groups,
            scale=1,
        )

    @property
    def _last_end(self) -> int:
        last = self._state.engines["last_end"].max() + self._progress["write_back"]
        return int(last) - self._began

    def _admit(self, first: int, time: int) -> None:
        """Let workgroups from `first` on start on an empty chip, from `time` on."""
        now, dies = self._progress, int(self._machine.parameters["chip.dies"])
        now["next_groups"][:dies] = first + (np.arange(dies) - first) % dies
        self._places["vacated"], now["vacancy_count"] = time, len(self._places)
        self._vacancies[:] = np.arange(len(self._places))

    @property
    def _resident(self) -> int:
        return int(self._progress["resident"])

    def _work(self, worker: int) -> Outcome:
        return Outcome(callable_for(self._loop)(self._state.chip.ctypes.data, 0))

    def _await_host(self, is_proven: bool) -> bool:
        """Let no simulated time pass while it is proven that only the host can end the wait."""
        assert self._pinned
        memory, seen = self._pinned.contents(), self._last_seen
        while is_proven and len(seen) == len(memory) and all(map(np.array_equal, memory, seen)):
            if not self._wait.nap():
                return False
        # The waves must look once more, since the host may have answered after their last look.
        self._last_seen = [each.copy() for each in memory] if is_proven else []
        return self._wait.nap()

    def _over_budget(self, _: np.ndarray) -> Halt:
        return Halt(Cause.CHIP_BUDGET, self.live_waves())

    def _allocate_arena(self, size: int) -> int:
        self._memory.append(block := busy_memory(size))
        return first_line(block)

    def _new_progress(self) -> np.ndarray:
        dispatch = self.dispatch
        groups, waves = dispatch.resources.resident_groups, dispatch.resources.waves_per_group
        self._spans = array_of(SPAN, MOST_SPANS)
        self._places, self._vacancies = array_of(PLACE, groups), np.zeros(groups, np.int64)
        units = min(groups, int(self._machine.parameters["chip.compute_units"]))
        self._activity = np.zeros((INTERVALS, units), np.int64)
        return new_struct(
            PROGRESS,
            launch=self._launch_address,
            worker=self._worker_addresses[0],
            slots=self._allocate_arena(groups * waves * SLOT.itemsize),
            places=self._places.ctypes.data,
            snapshots=self._allocate(groups * waves * self._wave_bytes),
            spans=self._spans.ctypes.data,
            sampling=-(-math.prod(dispatch.groups) // (MOST_SPANS // waves)),
            began=self._began,
            vacancies=self._vacancies.ctypes.data,
            pause_after=NEVER,
            activity=self._activity.ctypes.data,
            interval_bits=clock.STEP.bit_length() - 1,
        )
