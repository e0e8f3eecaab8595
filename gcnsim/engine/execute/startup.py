"""Starts a workgroup: its LDS, and the registers that hardware sets in each of its waves."""

from typing import Any

from gcnsim.engine.execute.workers import (
    GROUP_BYTES,
    UNUSED,
    Activity,
    group_at,
    launch_at,
    worker_at,
)
from gcnsim.isa.registers import ID_BITS
from gcnsim.semantics.primitives import address_of, at, compiled
from gcnsim.semantics.state import (
    ALL_LANES,
    LANES,
    POISON,
    REGISTERS,
    SGPRS,
    VGPRS,
    Status,
    Wave,
    wave_at,
)
from gcnsim.semantics.types import i64, u32, u64


@compiled
def _start_wave(launch: Any, wave: Wave, size: tuple[int, int, int], index: int) -> None:
    address = address_of(wave)
    # glibc's memcpy takes ten times as long on AMD's CPUs, at some distances between the two.
    registers, initial = at(u64, address + REGISTERS), at(u64, launch.initial)
    for n in range(launch.register_bytes // 8):
        registers[n] = initial[n]
    wave.record, wave.status, wave.index = launch.entry, Status.RUNNING, index
    wave.changed_memory = wave.quiet_turns = wave.spinning = wave.polling = wave.clock = 0
    wave.pinned_address = wave.grid_barrier = 0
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
        for axis in range(1, launch.id_dimensions):
            if launch.packs_ids:
                ids[lane] |= (y if axis == 1 else z) << ID_BITS * axis
            else:
                ids[axis * LANES + lane] = y if axis == 1 else z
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
def start_group(launch: Any, worker: Any, group: Any, number: int) -> None:
    rows, x = divmod(number, launch.groups[0])
    z, y = divmod(rows, launch.groups[1])
    size = (
        min(launch.block[0], launch.size[0] - x * launch.block[0]),
        min(launch.block[1], launch.size[1] - y * launch.block[1]),
        min(launch.block[2], launch.size[2] - z * launch.block[2]),
    )
    context, lds = worker.context, address_of(group) + GROUP_BYTES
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
        if launch.frame_address_sgpr != UNUSED:
            _set_sgpr(wave, launch.frame_address_sgpr, wave.frame_address)
            _set_sgpr(wave, launch.frame_address_sgpr + 1, wave.frame_address >> 32)


@compiled
def follow(launch_address: int, worker_address: int, reference: Wave) -> int:
    """Return the address of a new wave, in the place that `reference` has in its own dispatch."""
    launch, worker = launch_at(launch_address), worker_at(worker_address)
    group = group_at(worker.arena + reference.slot // launch.waves_per_group * worker.group_bytes)
    if reference.index == 0:
        start_group(launch, worker, group, reference.workgroup)
    return group.waves + reference.index * launch.wave_bytes
