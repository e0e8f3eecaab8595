"""The compiled loop that each host thread runs: start workgroups, and give their waves turns.

A worker normally holds one workgroup, which is kindest to the host's caches. When its waves seem
to be waiting for others, it takes more, up to its share of what the real device would hold.

A wave is *spinning* if it came back to the same instruction with the same registers and changed
no memory on the way. It cannot get further until some other wave changes memory.
"""

from enum import IntEnum
from typing import Any

import numba
import numpy as np

from gcnsim.engine.records import HEADER
from gcnsim.semantics.primitives import (
    address_of,
    at,
    call,
    compiled,
    copy_bytes,
    fetch_add,
    struct_at,
)
from gcnsim.semantics.state import (
    ALL_LANES,
    CONTEXT,
    LANES,
    POISON,
    REGISTERS,
    SGPRS,
    STOP,
    VGPRS,
    Status,
    Wave,
    wave_at,
)
from gcnsim.semantics.types import i64, u32, u64

# In instructions:
SLICE = 1 << 21  # between returns to Python, which must see Ctrl-C
LONGEST_NAP = 1 << 11
LONGEST_PROBE = 1 << 16
LONGEST_PATIENCE = 1 << 26

UNUSED = -1  # for an SGPR that the kernel does not ask for

# What all workers share.
LAUNCH = np.dtype(
    [
        ("next_group", "i8"),
        ("pause", "i8"),  # asks every worker to return to Python
        ("slept", "i8"),  # instructions since any wave did more than sleep and wait
        ("group_count", "i8"),
        ("groups", "i8", 3),
        ("block", "i8", 3),
        ("size", "i8", 3),  # work-items; the last workgroup of a dimension may be smaller
        ("entry", "i8"),  # the first record
        ("initial", "i8"),  # address of the registers that every wave starts with
        ("register_bytes", "i8"),  # how much of them the code can change
        ("wave_bytes", "i8"),
        ("waves_per_group", "i8"),
        ("id_dimensions", "i8"),
        ("group_id_sgprs", "i8", 3),
        ("group_info_sgpr", "i8"),
        ("frame_offset_sgpr", "i8"),
        ("scratch", "i8"),  # host address
        ("scratch_address", "i8"),
        ("frame_stride", "i8"),  # device bytes a lane from one wave's frame to the next
        ("turn", "i8"),  # instructions
        ("backwards", "i8"),  # whether the last workgroup, and the last wave of each, go first
        ("group_budget", "i8"),
    ]
)
WORKER = np.dtype(
    [
        ("context", CONTEXT),
        ("places", "i8"),  # address of the GROUP addresses: first the resident ones, oldest first
        ("first_place", "i8"),  # this worker's first workgroup place on the device
        ("arena", "i8"),
        ("group_bytes", "i8"),
        ("snapshot", "i8"),
        ("capacity", "i8"),
        ("window", "i8"),  # how many workgroups it wants resident
        ("resident", "i8"),
        ("cursor", "i8"),
        ("credit", "i8"),  # instructions owed to the oldest workgroup
        ("instructions", "i8"),
        ("limit", "i8"),  # never run past this many
        ("patience", "i8"),  # how long without a finished workgroup before it suspects a wait
        ("last_change", "i8"),  # when a workgroup last finished, or the window grew
        ("progressed", "i8"),  # whether any wave did more than spin
        ("culprit", "i8"),  # a wave that faulted, or a GROUP that used up its budget
    ]
)
# Followed by the workgroup's LDS, then its waves.
GROUP = np.dtype(
    {
        "names": ["waves", "wave_count", "instructions", "activity"],
        "formats": ["i8"] * 4,
        "itemsize": 64,
    }
)
_GROUP_BYTES = GROUP.itemsize

_launch_at, _worker_at, _group_at, _header_at = (
    struct_at(numba.from_dtype(struct)) for struct in (LAUNCH, WORKER, GROUP, HEADER)
)


class Activity(IntEnum):
    SPINNING = 0
    SLEEPING = 1
    WORKING = 2
    DONE = 3


class Outcome(IntEnum):
    PAUSED = 0
    FINISHED = 1
    STUCK = 2  # all its waves spin or wait at barriers, and it can take no more
    FAULTED = 3
    OVER_BUDGET = 4


@compiled
def execute(wave: Wave, budget: int, anchor: int) -> int:
    """Run until the wave stops, reaches the record `anchor` or has run `budget` instructions."""
    following, left = wave.record, budget
    while left > 0:
        record = following
        header = _header_at(record)
        left -= header.retires
        following = call(header.handler, address_of(wave), record)
        if following == STOP:
            wave.stopped_at, following = record, record + header.size
            break
        if following == anchor:
            break
    wave.record = following
    return budget - left


@compiled
def _start_wave(launch: Any, wave: Wave, size: tuple[int, int, int], index: int) -> None:
    address = address_of(wave)
    copy_bytes(address + REGISTERS, launch.initial, launch.register_bytes)
    wave.record, wave.status, wave.index = launch.entry, Status.RUNNING, index
    wave.changed_memory = wave.quiet_turns = wave.spinning = wave.clock = 0
    first = index * LANES
    wave.exec = ALL_LANES >> u64(max(first + LANES - size[0] * size[1] * size[2], 0))
    ids = at(u32, address + VGPRS)
    if size[1] * size[2] == 1:  # the initial y and z are zero
        for lane in range(LANES):
            ids[lane] = first + lane
        return
    x, y, z = first % size[0], first // size[0] % size[1], first // (size[0] * size[1])
    for lane in range(LANES):
        ids[lane] = x
        if launch.id_dimensions > 1:
            ids[LANES + lane] = y
        if launch.id_dimensions > 2:
            ids[2 * LANES + lane] = z
        x += 1
        if x == size[0]:
            x, y = 0, y + 1
            if y == size[1]:
                y, z = 0, z + 1


@compiled
def _set_sgpr(wave: Wave, number: int, value: int) -> None:
    if number != UNUSED:
        at(u32, address_of(wave) + SGPRS)[number] = value


@compiled
def _start_group(launch: Any, worker: Any, group: Any, number: int) -> None:
    rows, x = divmod(number, launch.groups[0])
    z, y = divmod(rows, launch.groups[1])
    size = (
        min(launch.block[0], launch.size[0] - x * launch.block[0]),
        min(launch.block[1], launch.size[1] - y * launch.block[1]),
        min(launch.block[2], launch.size[2] - z * launch.block[2]),
    )
    context, lds = worker.context, address_of(group) + _GROUP_BYTES
    for dword in range(context.lds_size // 4):
        at(u32, lds)[dword] = POISON
    group.waves = lds + context.lds_size
    group.wave_count = -(-size[0] * size[1] * size[2] // LANES)
    group.instructions, group.activity = 0, Activity.WORKING
    place = worker.first_place + (address_of(group) - worker.arena) // worker.group_bytes
    for index in range(group.wave_count):
        wave = wave_at(group.waves + index * launch.wave_bytes)
        _start_wave(launch, wave, size, index)
        wave.context, wave.lds, wave.workgroup = address_of(context), lds, number
        wave.slot = place * launch.waves_per_group + index
        frame_offset = wave.slot * LANES * launch.frame_stride
        wave.frame = launch.scratch + wave.slot * LANES * context.frame_pitch
        wave.frame_address = launch.scratch_address + frame_offset
        _set_sgpr(wave, launch.group_id_sgprs[0], x)
        _set_sgpr(wave, launch.group_id_sgprs[1], y)
        _set_sgpr(wave, launch.group_id_sgprs[2], z)
        _set_sgpr(wave, launch.group_info_sgpr, i64(index == 0) << 31 | group.wave_count)
        _set_sgpr(wave, launch.frame_offset_sgpr, frame_offset)


@compiled
def follow(launch_address: int, worker_address: int, leader: Wave) -> int:
    """The address of a new wave in the place that `leader` has in its own dispatch."""
    launch, worker = _launch_at(launch_address), _worker_at(worker_address)
    group = _group_at(worker.arena + leader.slot // launch.waves_per_group * worker.group_bytes)
    if leader.index == 0:
        _start_group(launch, worker, group, leader.workgroup)
    return group.waves + leader.index * launch.wave_bytes


@compiled
def _fill_window(launch: Any, worker: Any) -> None:
    places = at(i64, worker.places)
    while worker.resident < worker.window and launch.next_group < launch.group_count:
        number = fetch_add(address_of(launch), 1)
        if number < launch.group_count:
            if not places[worker.resident]:
                places[worker.resident] = worker.arena + worker.resident * worker.group_bytes
            number = launch.group_count - 1 - number if launch.backwards else number
            _start_group(launch, worker, _group_at(places[worker.resident]), number)
            worker.resident += 1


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
    worker.patience = min(
        max(worker.patience, 2 * _group_at(address).instructions), LONGEST_PATIENCE
    )


@compiled
def _run(worker: Any, wave: Wave, budget: int, anchor: int) -> None:
    budget = min(budget, worker.limit - worker.instructions)
    # As on a GPU, the clock is never near zero: device malloc would take that for "just now".
    wave.clock = max(wave.clock, (1 << 32) + 4 * worker.instructions)
    worker.instructions += execute(wave, budget, anchor)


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
def _take_turn(launch: Any, worker: Any, wave: Wave) -> int:
    # Probing copies the registers, so it is done ever more rarely on a wave that is only busy.
    turns = wave.quiet_turns
    if wave.spinning or (turns and (turns & turns - 1 == 0 or turns % 1024 == 0)):
        wave.spinning = _repeats(launch, worker, wave)
        if wave.spinning:
            return Activity.SPINNING.value
    if wave.status == Status.RUNNING:
        _run(worker, wave, launch.turn, STOP)
    # A wave that backs off may sleep thousands of times between looks, so naps grow into turns.
    end = min(worker.instructions + min(64 * turns, launch.turn, LONGEST_NAP), worker.limit)
    slept = wave.status == Status.SLEEPING
    while wave.status == Status.SLEEPING and worker.instructions < end:
        wave.status = Status.RUNNING
        _run(worker, wave, end - worker.instructions, STOP)
    quiet = wave.status <= Status.SLEEPING and not wave.changed_memory
    wave.quiet_turns, wave.changed_memory = turns + 1 if quiet else 0, False
    if wave.status == Status.SLEEPING:
        wave.status = Status.RUNNING
    return (Activity.SLEEPING if slept and quiet else Activity.WORKING).value


@compiled
def _run_group(launch: Any, worker: Any, group: Any) -> None:
    """A turn for each of its waves."""
    running = waiting = 0
    began, group.activity = worker.instructions, Activity.SPINNING
    for turn in range(group.wave_count):
        index = group.wave_count - 1 - turn if launch.backwards else turn
        wave = wave_at(group.waves + index * launch.wave_bytes)
        if wave.status == Status.RUNNING:
            group.activity = max(group.activity, _take_turn(launch, worker, wave))
        if wave.status > Status.ENDED:
            worker.culprit = address_of(wave)
            return
        running += wave.status == Status.RUNNING
        waiting += wave.status == Status.AT_BARRIER
    if group.activity == Activity.WORKING:
        group.instructions += worker.instructions - began
        if launch.slept:  # other threads read this line all the time
            launch.slept = 0
    elif group.activity == Activity.SLEEPING:
        launch.slept += worker.instructions - began
    if not running:  # a barrier does not wait for waves that have ended
        group.activity = Activity.WORKING if waiting else Activity.DONE
        for index in range(group.wave_count):
            wave = wave_at(group.waves + index * launch.wave_bytes)
            if wave.status == Status.AT_BARRIER:
                wave.status = Status.RUNNING


@compiled
def _next_position(worker: Any) -> tuple[int, bool]:
    """Which workgroup runs next, and whether out of turn.

    The oldest that is working gets half of the time. However many are resident, it then soon
    finishes, or soon uses up its budget.
    """
    if worker.credit > 0:
        for position in range(worker.resident):
            if _group_at(at(i64, worker.places)[position]).activity == Activity.WORKING:
                return position, True
        worker.credit = 0
    position = worker.cursor if worker.cursor < worker.resident else 0
    worker.cursor = position + 1
    return position, False


@compiled
def _widen(launch: Any, worker: Any) -> bool:
    worker.last_change = worker.instructions
    if worker.window == worker.capacity or launch.next_group >= launch.group_count:
        return False
    worker.window = min(2 * worker.window, worker.capacity)
    return True


@compiled
def _work(launch: Any, worker: Any, until: int) -> int:
    idle = spinning = 0  # turns in a row
    while True:
        _fill_window(launch, worker)
        if not worker.resident:
            return Outcome.FINISHED.value
        slice_is_over = worker.instructions >= until and not spinning  # first finish the proof
        if slice_is_over or worker.instructions >= worker.limit or launch.pause:
            return Outcome.PAUSED.value
        position, favoured = _next_position(worker)
        group, began = _group_at(at(i64, worker.places)[position]), worker.instructions
        _run_group(launch, worker, group)
        if worker.culprit:
            return Outcome.FAULTED.value
        if group.activity == Activity.SPINNING:
            idle, spinning = idle + (not favoured), spinning + (not favoured)
        else:
            worker.progressed, spinning = True, 0
            idle = idle + (not favoured) if group.activity == Activity.SLEEPING else 0
            if favoured or (position and group.activity == Activity.WORKING):
                worker.credit += (began - worker.instructions) * (1 if favoured else -1)
        if group.activity == Activity.DONE:
            _retire_group(worker, position)
        elif max(group.instructions, launch.slept) > launch.group_budget:
            worker.culprit = address_of(group)
            return Outcome.OVER_BUDGET.value
        elif idle >= worker.resident or worker.instructions - worker.last_change > worker.patience:
            if _widen(launch, worker):
                idle = spinning = 0
            elif spinning >= worker.resident:
                return Outcome.STUCK.value


def work(worker_address: int, launch_address: int) -> int:
    """Run for one slice, or until another worker has, and return an `Outcome`."""
    launch, worker = _launch_at(launch_address), _worker_at(worker_address)
    worker.progressed = False
    outcome = _work(launch, worker, worker.instructions + SLICE)
    if outcome != Outcome.FINISHED and outcome != Outcome.STUCK:
        launch.pause = True
    return outcome
