"""The compiled loop that each host thread runs: start workgroups, and give their waves turns.

A worker normally holds one workgroup, which is kindest to the host's caches. When its waves seem
to be waiting for others, it takes more, up to its share of what the real device would hold.

A wave is *spinning* if it came back to the same instruction with the same registers and changed
no memory on the way. It cannot get further until some other wave changes memory.

It is *waiting* if it spins on pinned memory, or keeps looking there in a short loop that may count
its trips. Only the host can help it, so neither it nor the waves behind it use up any budget.
"""

from enum import IntEnum
from typing import Any

from gcnsim.engine.execute.record_loop import execute
from gcnsim.engine.execute.startup import start_group
from gcnsim.engine.execute.workers import JUST_POLLED, Activity, group_at, launch_at, worker_at
from gcnsim.engine.pinned.waiting import LONGEST_TRIP, POLLING
from gcnsim.semantics.primitives import address_of, at, compiled, copy_bytes, fetch_add
from gcnsim.semantics.state import REGISTERS, STOP, Polling, Status, Wave, wave_at
from gcnsim.semantics.types import i64, u64

# These count instructions.
SLICE = 1 << 21  # between returns to Python, which must see Ctrl-C
LONGEST_NAP = 1 << 11  # for which a wave that keeps sleeping stays on
LONGEST_PROBE = 1 << 16  # for which a wave is watched to see if it spins
LONGEST_STALL_TIMEOUT = 1 << 26
_CLAIM = 1 << 13  # in the workgroups that a worker claims at a time

_MOST_EXTRA_CLAIMED = 31  # workgroups; few, since later ones may be long


class Outcome(IntEnum):
    """The reason why a worker returned to Python."""

    PAUSED = 0
    FINISHED = 1
    STUCK = 2  # all its waves spin or wait at barriers, and it can take no more workgroups
    FAULTED = 3
    OVER_BUDGET = 4
    WAITING = 5  # none of its waves can go on until the host changes pinned memory


@compiled
def _claim(launch: Any, worker: Any) -> bool:
    """Claim workgroups if need be, and return whether the worker has one left to start.

    Short ones are claimed several at a time, or threads would contend for the counter and for
    neighbouring cache lines. It claims no more than it has room for, since they may have to meet.
    """
    if worker.next_group == worker.claimed and launch.next_group < launch.group_count:
        count = min(1 + worker.extra_claim, worker.capacity - worker.resident)
        worker.next_group = min(fetch_add(address_of(launch), count), launch.group_count)
        worker.claimed = min(worker.next_group + count, launch.group_count)
    return worker.next_group < worker.claimed


@compiled
def _fill_window(launch: Any, worker: Any) -> None:
    places = at(i64, worker.places)
    while worker.resident < worker.window and _claim(launch, worker):
        if not places[worker.resident]:
            # From the last, or a kernel that forgets its scratch offset would find it to be 0.
            place = worker.capacity - 1 - worker.resident
            places[worker.resident] = worker.arena + place * worker.group_bytes
        number = worker.next_group
        number = launch.group_count - 1 - number if launch.backwards else number
        start_group(launch, worker, group_at(places[worker.resident]), number)
        worker.resident, worker.next_group = worker.resident + 1, worker.next_group + 1


@compiled
def _retire_group(worker: Any, position: int) -> None:
    places = at(i64, worker.places)
    address = places[position]
    worker.resident -= 1
    for later in range(position, worker.resident):
        places[later] = places[later + 1]
    places[worker.resident] = address
    if worker.cursor > position:
        worker.cursor -= 1
    worker.last_change = worker.instructions
    took = group_at(address).instructions
    worker.stall_timeout = min(max(worker.stall_timeout, 2 * took), LONGEST_STALL_TIMEOUT)
    worker.extra_claim = min(_CLAIM // (took + 1), _MOST_EXTRA_CLAIMED)


@compiled
def _run(worker: Any, wave: Wave, budget: int, anchor: int) -> None:
    budget = min(budget, worker.limit - worker.instructions)
    # As on a GPU, the clock is never near zero: device malloc would take that for "just now".
    wave.clock = max(wave.clock, (1 << 32) + worker.earlier_cycles + 4 * worker.instructions)
    worker.instructions += execute(wave, budget, anchor)


@compiled
def _sleeps(wave: Wave) -> bool:
    return wave.status == Status.SLEEPING and not wave.polling & Polling.IN_VAIN


@compiled
def _repeats(launch: Any, worker: Any, wave: Wave) -> bool:
    """Run the wave for a while, and say whether it came back to the state that it is in now."""
    registers, before = at(u64, address_of(wave) + REGISTERS), at(u64, worker.snapshot)
    copy_bytes(worker.snapshot, address_of(registers), launch.register_bytes)
    start = wave.record
    growth = min(launch.turn // 32, 64)  # a probe must not undo a schedule of short turns
    end = min(worker.instructions + min(growth * wave.quiet_turns, LONGEST_PROBE), worker.limit)
    while worker.instructions < end:
        _run(worker, wave, end - worker.instructions, start)
        if wave.status == Status.SLEEPING:
            wave.status = Status.RUNNING
        if wave.changed_memory or wave.status != Status.RUNNING:
            return False
        if wave.record == start:
            same = 0
            while same < launch.register_bytes // 8 and registers[same] == before[same]:
                same += 1
            if same == launch.register_bytes // 8:
                return True
    return False


@compiled
def _looks_again(worker: Any, wave: Wave) -> bool:
    """Run a wave that has looked at pinned memory in vain, and say if it does no more than that."""
    last = min(worker.instructions + LONGEST_PROBE, worker.limit)
    goes_on = True
    while goes_on:
        wave.polling = 0
        _run(worker, wave, min(LONGEST_TRIP, last - worker.instructions), STOP)
        goes_on = wave.status == Status.RUNNING and wave.polling & Polling.LOOKED != 0
        if wave.status == Status.SLEEPING:
            wave.status, goes_on = Status.RUNNING, True
        goes_on &= not wave.polling & (Polling.IN_VAIN | Polling.MOVED_ON)
    if wave.polling & (Polling.IN_VAIN | Polling.MOVED_ON) != Polling.IN_VAIN:
        return False
    wave.changed_memory = False  # which can only have been its stack, or LDS
    return True


@compiled
def _take_turn(launch: Any, worker: Any, wave: Wave) -> int:
    if wave.polling & Polling.IN_VAIN and not wave.spinning:
        if _looks_again(worker, wave):
            return Activity.WAITING.value
        if wave.polling & Polling.MOVED_ON or wave.status != Status.RUNNING:
            wave.quiet_turns = 0
            return Activity.WORKING.value
    wave.polling = 0
    # Probing copies the registers, so it is done ever more rarely on a wave that is only busy.
    turns = wave.quiet_turns
    if wave.spinning or (turns and (turns & turns - 1 == 0 or turns % 1024 == 0)):
        wave.spinning = _repeats(launch, worker, wave)
        if wave.spinning:
            return (Activity.WAITING if wave.polling & Polling.READ else Activity.SPINNING).value
    if wave.status == Status.RUNNING:
        _run(worker, wave, launch.turn, STOP)
    # A wave that backs off may sleep thousands of times between looks, so naps grow into turns.
    end = min(worker.instructions + min(64 * turns, launch.turn, LONGEST_NAP), worker.limit)
    slept = _sleeps(wave)
    while _sleeps(wave) and worker.instructions < end:
        wave.status = Status.RUNNING
        _run(worker, wave, end - worker.instructions, STOP)
    quiet = wave.status <= Status.SLEEPING and not wave.changed_memory
    wave.quiet_turns, wave.changed_memory = turns + 1 if quiet else 0, False
    if wave.status == Status.SLEEPING:
        wave.status = Status.RUNNING
    return (Activity.SLEEPING if slept and quiet else Activity.WORKING).value


@compiled
def _excuse(launch: Any, worker: Any, activity: int, instructions: int) -> int:
    """Take a turn out of the budgets if it only waited for the host. Return what is left of it."""
    if activity == Activity.WAITING:
        launch.polled = JUST_POLLED
    if activity == Activity.WORKING or not launch.polled:
        return instructions
    worker.waited += instructions
    worker.limit += instructions
    worker.last_change += instructions
    return 0


@compiled
def _run_group(launch: Any, worker: Any, group: Any) -> None:
    """Give each of a workgroup's waves a turn."""
    running = waiting = spent = 0
    group.activity = Activity.SPINNING
    for turn in range(group.wave_count):
        index = group.wave_count - 1 - turn if launch.backwards else turn
        wave = wave_at(group.waves + index * launch.wave_bytes)
        if wave.status == Status.RUNNING:
            began = worker.instructions
            activity = _take_turn(launch, worker, wave)
            spent += _excuse(launch, worker, activity, worker.instructions - began)
            group.activity = max(group.activity, activity)
        if wave.status > Status.ENDED:
            worker.culprit = address_of(wave)
            return
        running += wave.status == Status.RUNNING
        waiting += wave.status == Status.AT_BARRIER
    if group.activity == Activity.WORKING:
        group.instructions += spent
        if launch.slept:  # other threads read this line all the time
            launch.slept = 0
    elif group.activity == Activity.SLEEPING:
        launch.slept += spent
    if not running:  # a barrier does not wait for waves that have ended
        group.activity = Activity.WORKING if waiting else Activity.DONE
        for index in range(group.wave_count):
            wave = wave_at(group.waves + index * launch.wave_bytes)
            if wave.status == Status.AT_BARRIER:
                wave.status = Status.RUNNING


@compiled
def _next_position(worker: Any) -> tuple[int, bool]:
    """Return which workgroup runs next, and whether it does so out of turn.

    The oldest that is working gets half of the time. However many are resident, it then soon
    finishes, or soon uses up its budget.
    """
    if worker.credit > 0:
        for position in range(worker.resident):
            if group_at(at(i64, worker.places)[position]).activity == Activity.WORKING:
                return position, True
        worker.credit = 0
    position = worker.cursor if worker.cursor < worker.resident else 0
    worker.cursor = position + 1
    return position, False


@compiled
def _widen(launch: Any, worker: Any) -> bool:
    worker.last_change = worker.instructions
    all_started = worker.next_group == worker.claimed and launch.next_group >= launch.group_count
    if worker.window == worker.capacity or all_started:
        return False
    worker.window = min(2 * worker.window, worker.capacity)
    return True


@compiled
def _work(launch: Any, worker: Any, until: int) -> int:
    idle = spinning = 0  # turns in a row
    last_work = worker.instructions
    while True:
        _fill_window(launch, worker)
        if not worker.resident:
            return Outcome.FINISHED.value
        slice_is_over = worker.instructions >= until and not spinning  # first finish the proof
        if slice_is_over or worker.instructions >= worker.limit or launch.pause:
            return Outcome.PAUSED.value
        position, favoured = _next_position(worker)
        group, began = group_at(at(i64, worker.places)[position]), worker.instructions
        _run_group(launch, worker, group)
        if worker.culprit:
            return Outcome.FAULTED.value
        if group.activity == Activity.SPINNING:
            idle, spinning = idle + (not favoured), spinning + (not favoured)
        else:
            worker.progressed, spinning = True, 0
            if group.activity < Activity.WORKING:
                idle += not favoured
            else:
                idle, worker.worked, last_work = 0, True, worker.instructions
            if favoured or (position and group.activity == Activity.WORKING):
                worker.credit += (began - worker.instructions) * (1 if favoured else -1)
        if group.activity == Activity.DONE:
            _retire_group(worker, position)
        elif max(group.instructions, launch.slept) > launch.group_budget:
            worker.culprit = address_of(group)
            return Outcome.OVER_BUDGET.value
        elif idle >= worker.resident and launch.polled:
            if launch.is_impatient and _widen(launch, worker):
                idle = spinning = 0
            elif worker.instructions - last_work >= POLLING:
                return Outcome.WAITING.value
        elif (
            idle >= worker.resident
            or worker.instructions - worker.last_change > worker.stall_timeout
        ):
            if _widen(launch, worker):
                idle = spinning = 0
            elif spinning >= worker.resident:
                return Outcome.STUCK.value


def work(worker_address: int, launch_address: int) -> int:
    """Run for one slice, or until another worker has, and return an `Outcome`."""
    launch, worker = launch_at(launch_address), worker_at(worker_address)
    worker.progressed = worker.worked = False
    outcome = _work(launch, worker, worker.instructions + SLICE)
    if outcome != Outcome.FINISHED and outcome != Outcome.STUCK and outcome != Outcome.WAITING:
        launch.pause = True
    return outcome
