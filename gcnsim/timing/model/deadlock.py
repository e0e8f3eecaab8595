"""Proves a deadlock, without running a wave any differently.

After a slice in which no wave did anything that another could notice, each is copied. One that
comes back to the same instruction with the same registers is spinning, until something changes.
"""

from typing import Any

from gcnsim.engine.execute.workers import launch_at, worker_at
from gcnsim.semantics.primitives import address_of, at, compiled, copy_bytes
from gcnsim.semantics.state import REGISTERS, Status, Wave, wave_at
from gcnsim.semantics.types import u64
from gcnsim.timing.model.state import nth_slot


@compiled
def _snapshot(chip: Any, wave: Wave) -> int:
    return chip.now.snapshots + wave.slot * launch_at(chip.now.launch).wave_bytes


@compiled
def compare_with_snapshot(chip: Any, wave: Wave) -> None:
    registers, before = at(u64, address_of(wave) + REGISTERS), at(u64, _snapshot(chip, wave))
    for n in range(launch_at(chip.now.launch).register_bytes // 8):
        if registers[n] != before[n]:
            return
    wave.spinning = True


@compiled
def is_deadlocked(chip: Any) -> bool:
    """Say whether every running wave is spinning. Call it after each slice."""
    now, launch = chip.now, launch_at(chip.now.launch)
    was_watching = now.quiet_slices > 0
    now.quiet_slices, now.changed = 0 if now.changed else now.quiet_slices + 1, False
    if not was_watching and not now.quiet_slices:
        return False
    stuck = now.quiet_slices > 1
    for number in range(worker_at(now.worker).resident * launch.waves_per_group):
        slot = nth_slot(now.slots, number)
        if not slot.wave:  # in a workgroup at the edge of the grid
            continue
        wave = wave_at(slot.wave)
        if not now.quiet_slices:
            slot.anchor = wave.spinning = 0
        elif wave.status == Status.RUNNING and not wave.spinning:
            stuck = False
            # Copy ever more rarely, so that a loop of any length comes round between two copies.
            if now.quiet_slices & now.quiet_slices - 1 == 0:
                slot.anchor = wave.record
                copy_bytes(_snapshot(chip, wave), slot.wave + REGISTERS, launch.register_bytes)
    now.changed = stuck  # the host may yet answer a call, and then the proof starts anew
    return stuck
