"""The compiled loop of a timed launch.

Compute units affect each other only through L2 and the dispatcher, which are both far away. So
each runs on its own for a short step, which keeps its waves in the host's caches. Steps in which
no wave could issue are skipped.
"""

from typing import Any

from gcnsim.engine.execute.scheduler import SLICE, Outcome
from gcnsim.engine.execute.workers import JUST_POLLED, launch_at, worker_at
from gcnsim.engine.pinned.waiting import POLLING
from gcnsim.semantics.primitives import at, compiled
from gcnsim.semantics.types import i64
from gcnsim.timing.model.deadlock import is_deadlocked
from gcnsim.timing.model.issue import run_until
from gcnsim.timing.model.memory import write_back_all
from gcnsim.timing.model.polling import all_are_waiting, any_has_read
from gcnsim.timing.model.prefetching import prefetch_after
from gcnsim.timing.model.state import INTERVALS, NEVER, chip_at, nth_unit
from gcnsim.timing.model.workgroups import dispatch

STEP = 128  # cycles; a dispatch latency that is shorter may be stretched to this
_STRIDE = 1031  # a prime above any number of compute units
_LOOKS_A_ROUND = 2  # for each resident wave, in vain, between two examinations of them all
_ROUNDS_FOR_A_PROOF = 8


@compiled
def _interval_at(chip: Any, units: int, time: int) -> int:
    """Return a time's interval of the timeline. When those run out, neighbours are merged."""
    now, activity = chip.now, at(i64, chip.now.activity)
    while time - now.began >> now.interval_bits >= INTERVALS:
        now.interval_bits += 1
        for n in range(INTERVALS * units):
            source = n + n // units * units
            is_kept = source < INTERVALS * units
            activity[n] = activity[source] + activity[source + units] if is_kept else 0
    return time - now.began >> now.interval_bits


@compiled
def _step(chip: Any, units: int) -> None:
    wakes, earliest = at(i64, chip.wakes), NEVER
    for number in range(units):
        earliest = min(earliest, wakes[number])
    chip.now.horizon = horizon = earliest + STEP
    activity = at(i64, chip.now.activity + 8 * units * _interval_at(chip, units, earliest))
    # Whichever runs first has the first pick of shared units, so that is another one each time.
    chip.now.steps += 1
    first = chip.now.steps * _STRIDE % units
    for turn in range(first, first + units):
        number = turn if turn < units else turn - units
        if wakes[number] < horizon:
            prefetch_after(chip, number, units)
            wakes[number] = run_until(chip, nth_unit(chip.compute_units, number), horizon)
            activity[number], chip.now.issued = activity[number] + chip.now.issued, 0


@compiled
def _is_stuck(chip: Any) -> bool:
    """Examine the waves. If they spin on pinned memory, the host can yet free them."""
    now, is_stuck = chip.now, is_deadlocked(chip)
    if is_stuck and any_has_read(chip, False):
        launch_at(now.launch).polled = JUST_POLLED
    elif is_stuck or not all_are_waiting(chip):
        worker_at(now.worker).worked, now.waiting_rounds = True, 0
    else:
        now.waiting_rounds += 1
    now.vain_looks = 0
    return is_stuck


def advance(chip_address: int, _: int) -> int:
    """Run for one slice, and return an `Outcome`."""
    chip = chip_at(chip_address)
    now, worker, launch = chip.now, worker_at(chip.now.worker), launch_at(chip.now.launch)
    began, now.halted, worker.worked = worker.instructions, False, False
    any_has_read(chip, True)
    while not now.halted and worker.instructions < began + SLICE:
        dispatch(chip, now.horizon)
        if not now.resident:
            break
        if launch.next_group >= now.pause_after:
            return Outcome.PAUSED.value
        _step(chip, min(worker.capacity, chip.spec.chip_compute_units))
        if now.vain_looks >= _LOOKS_A_ROUND * now.resident * launch.waves_per_group > 0:
            if not now.halted and _is_stuck(chip):
                return Outcome.STUCK.value
            if now.waiting_rounds > _ROUNDS_FOR_A_PROOF and worker.instructions > began + POLLING:
                return Outcome.WAITING.value
    if worker.culprit:
        return Outcome.FAULTED.value
    if not now.resident and launch.next_group == launch.group_count:
        is_last = launch.group_count == launch.groups[0] * launch.groups[1] * launch.groups[2]
        if is_last and chip.spec.chip_dies > 1:
            now.write_back = write_back_all(chip, now.horizon)
        return Outcome.FINISHED.value
    if _is_stuck(chip):
        return Outcome.STUCK.value
    if worker.instructions - worker.last_change > launch.group_budget:
        return Outcome.OVER_BUDGET.value
    return Outcome.PAUSED.value
