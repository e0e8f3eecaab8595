"""Accounts for waves that wait on pinned memory, and notices when all of them do."""

from typing import Any

from gcnsim.engine.execute.workers import JUST_POLLED, launch_at, worker_at
from gcnsim.engine.pinned.waiting import LONGEST_TRIP
from gcnsim.semantics.primitives import compiled
from gcnsim.semantics.state import Polling, Status, Wave, wave_at
from gcnsim.timing.model.state import NEVER, Stall, nth_slot
from gcnsim.timing.model.waves import stall


@compiled
def call_host(chip: Any, slot: Any, time: int) -> None:
    spec, now = chip.spec, chip.now
    start = max(time, now.host_free)
    now.host_free = start + spec.hostcall_interval
    now.counts.host_busy += spec.hostcall_interval
    stall(slot, start + spec.hostcall_latency, Stall.HOSTCALL.value)


@compiled
def note_polling(chip: Any, slot: Any, wave: Wave, time: int) -> None:
    """Charge the wave for an answer, or excuse a trip of its waiting loop from the budgets."""
    now, worker = chip.now, worker_at(chip.now.worker)
    if wave.polling & Polling.ANSWERED:
        call_host(chip, slot, time)
    if wave.polling & (Polling.ANSWERED | Polling.MOVED_ON):
        slot.trip = NEVER
    elif wave.polling & Polling.IN_VAIN or slot.trip <= LONGEST_TRIP:
        if slot.trip <= LONGEST_TRIP:
            worker.waited, worker.limit = worker.waited + slot.trip, worker.limit + slot.trip
            worker.last_change += slot.trip
            now.vain_looks += 1
            launch_at(now.launch).polled = JUST_POLLED
        slot.trip = 0
    wave.polling &= Polling.READ


@compiled
def any_has_read(chip: Any, forgets: bool) -> bool:
    """Say whether a running wave has read pinned memory since this last forgot."""
    now, found = chip.now, False
    for number in range(worker_at(now.worker).resident * launch_at(now.launch).waves_per_group):
        address = nth_slot(now.slots, number).wave
        if address:
            wave = wave_at(address)
            found |= wave.polling != 0 and wave.status == Status.RUNNING
            wave.polling *= not forgets
    return found


@compiled
def all_are_waiting(chip: Any) -> bool:
    now = chip.now
    for number in range(worker_at(now.worker).resident * launch_at(now.launch).waves_per_group):
        slot = nth_slot(now.slots, number)
        if slot.wave and slot.trip > LONGEST_TRIP:
            wave = wave_at(slot.wave)
            if wave.status == Status.RUNNING and not wave.spinning:
                return False
    return True
