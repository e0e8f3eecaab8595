"""A compute unit's scheduler.

Each cycle it turns to the next of its SIMDs, and issues at most one instruction from each wave
there, and one to each pipe. The oldest wave of the highest priority goes first.
"""

from typing import Any

from gcnsim.engine.execute.workers import worker_at
from gcnsim.isa.processors import SIMDS
from gcnsim.semantics.bits import lane_bit
from gcnsim.semantics.primitives import compiled
from gcnsim.semantics.state import LANES, SHARED_APERTURE, Polling, Status, Wave, wave_at
from gcnsim.semantics.types import u64
from gcnsim.timing.model.caches import empty
from gcnsim.timing.model.deadlock import compare_with_snapshot
from gcnsim.timing.model.lds import lds_access
from gcnsim.timing.model.polling import call_host, note_polling
from gcnsim.timing.model.queues import drained_to
from gcnsim.timing.model.scalar_memory import scalar_access
from gcnsim.timing.model.state import NEVER, Effect, Pipe, Stall, nth_simd, operation_at, slot_at
from gcnsim.timing.model.vector_memory import vector_access
from gcnsim.timing.model.waves import count_until, resume, stall, take, take_next
from gcnsim.timing.model.workgroups import PRIORITY, stop
from gcnsim.timing.parameters import TURN
from gcnsim.timing.waivers import Waiver

_STARVED = 1 << 20  # cycles after which a wave goes first, as older ones may be spinning for it
_NOMINAL_MEGAHERTZ = 1500  # the clock from which the handler of s_memrealtime counts


@compiled
def _shared_lanes(wave: Wave) -> int:
    lanes = u64(0)
    for lane in range(LANES):
        lanes |= lane_bit(lane) if wave.addresses[lane] >> 32 == SHARED_APERTURE >> 32 else u64(0)
    return lanes & wave.lanes


@compiled
def _wait_for_room(unit: Any, slot: Any, queue: Any, depth: int) -> None:
    """Stall a wave at a full queue. It holds its SIMD's port, so SIMDs enter the queue in turn."""
    stall(slot, drained_to(queue, depth - 1), Stall.MEMORY_QUEUE.value)
    nth_simd(unit.simds, slot.simd).free[slot.pipe] = slot.ready


@compiled
def _access(chip: Any, unit: Any, slot: Any, operation: Any, time: int) -> None:
    """Start an access to vector memory or LDS. A flat access may go to both."""
    wave, effect, spec = wave_at(slot.wave), operation.effect, chip.spec
    lanes = wave.lanes & ~wave.dropped if operation.size else u64(0)
    shared = _shared_lanes(wave) if effect == Effect.FLAT_ACCESS else u64(0)
    if effect != Effect.LDS_ACCESS:
        _wait_for_room(unit, slot, unit.vector_queue, spec.l1_queue)
        finish = vector_access(chip, unit, wave, operation, lanes & ~shared, time)
        count_until(slot, slot.vm, finish, Stall.VECTOR_MEMORY.value)
        lanes = shared
    if effect == Effect.LDS_ACCESS or shared:
        _wait_for_room(unit, slot, unit.lds_queue, spec.lds_queue)
        finish = lds_access(chip, unit, slot.simd // 2, wave, operation, lanes, time)
        count_until(slot, slot.lgkm, finish, Stall.LDS.value)
    elif effect == Effect.FLAT_ACCESS:  # it leaves lgkmcnt once its addresses are known
        count_until(slot, slot.lgkm, unit.addresser_free, Stall.VECTOR_MEMORY.value)


@compiled
def _start_effect(chip: Any, unit: Any, slot: Any, operation: Any, time: int) -> None:
    effect, spec, wave = operation.effect, chip.spec, wave_at(slot.wave)
    if effect <= Effect.LDS_ACCESS:
        _access(chip, unit, slot, operation, time)
    elif effect == Effect.SCALAR_ACCESS:
        finish = scalar_access(chip, unit, wave, operation, time)
        count_until(slot, slot.lgkm, finish, Stall.SCALAR_MEMORY.value)
    elif effect == Effect.READ_CLOCK or effect == Effect.READ_REAL_TIME:
        rate = 1.0 if effect == Effect.READ_CLOCK else _NOMINAL_MEGAHERTZ / spec.chip_megahertz
        wave.clock = int(time * rate)
        count_until(slot, slot.lgkm, time + spec.scalar_cache_latency, Stall.SCALAR_MEMORY.value)
    elif effect == Effect.SLEEP:
        stall(slot, time + operation.operand, Stall.SLEEP.value)
    elif effect == Effect.SET_PRIORITY:
        slot.rank = slot.start - operation.operand * PRIORITY
        nth_simd(unit.simds, slot.simd).disordered = True
    elif effect == Effect.INTERRUPT:
        call_host(chip, slot, time)
    elif effect == Effect.EMPTY_L1:
        empty(chip.l1, unit.number)
    elif effect == Effect.EMPTY_SCALAR_CACHE:
        empty(chip.scalar_cache, unit.cache_group)
    else:
        empty(chip.instruction_cache, unit.cache_group)


@compiled
def _issue(chip: Any, unit: Any, simd: Any, slot: Any, time: int) -> None:
    wave, operation = wave_at(slot.wave), operation_at(slot.operation)
    spent, free = operation.spent, simd.free
    spent.executions += 1
    spent.lanes += slot.active
    chip.now.issued += 1
    cycles, busy = operation.cycles, operation.busy
    if operation.waived & Waiver.IDLE_LANES.value and spent.lanes % LANES >= slot.active:
        cycles = busy = 0  # its lanes still fit in the wave that an earlier execution paid for
    reason = Stall.MEMORY_QUEUE if slot.pipe >= Pipe.VECTOR_MEMORY else Stall.PIPE_BUSY
    spent.stalls[reason.value] += time - slot.ready
    slot.ready = time + cycles
    slot.scalars_ready = max(slot.scalars_ready, time + operation.holds_scalars)
    free[slot.pipe] = time + busy
    if slot.pipe <= Pipe.MFMA:  # both issue through the VALU
        free[Pipe.VALU.value] = slot.ready
        free[Pipe.MFMA.value] = max(free[Pipe.MFMA.value], slot.ready)

    if operation.effect != Effect.NONE:
        if operation.size and not resume(chip, wave):  # run it as far as its addresses
            return
        _start_effect(chip, unit, slot, operation, time)
    if operation.following:
        slot.trip += 1
        take(chip, unit, slot, operation.following)
        return
    running = resume(chip, wave)
    chip.now.changed |= wave.changed_memory
    wave.changed_memory, slot.trip = False, slot.trip + 1
    if wave.polling > Polling.READ:
        note_polling(chip, slot, wave, time)
    if running:
        take_next(chip, unit, slot)
        if wave.record == slot.anchor:
            compare_with_snapshot(chip, wave)
    elif wave.status <= Status.ENDED:
        stop(chip, unit, slot)


@compiled
def _reorder(simd: Any) -> None:
    """Sort the waves by rank, and drop those that have ended."""
    for unsorted in range(1, simd.count):
        address, n = simd.slots[unsorted], unsorted
        while n and slot_at(simd.slots[n - 1]).rank > slot_at(address).rank:
            simd.slots[n], n = simd.slots[n - 1], n - 1
        simd.slots[n] = address
    while simd.count and slot_at(simd.slots[simd.count - 1]).rank == NEVER:
        simd.count -= 1
    simd.disordered = False


@compiled
def _take_turn(chip: Any, unit: Any, simd: Any) -> None:
    worker, time = worker_at(chip.now.worker), simd.wake
    simd.wake = wake = NEVER
    for n in range(simd.count):
        slot = slot_at(simd.slots[n])
        if slot.ready <= time:
            if simd.free[slot.pipe] <= time:
                _issue(chip, unit, simd, slot, time)
                chip.now.halted |= worker.instructions >= worker.limit
                if chip.now.halted:
                    return
            elif time - slot.ready > _STARVED and n:
                slot.rank, simd.disordered = slot_at(simd.slots[0]).rank - 1, True
        wake = min(wake, max(slot.ready, simd.free[slot.pipe]))
    if simd.disordered:
        _reorder(simd)
    simd.wake = min(simd.wake, wake + (time - wake) % TURN)


@compiled
def run_until(chip: Any, unit: Any, horizon: int) -> int:
    """Run a compute unit up to `horizon`, and return when it next has something to do."""
    while True:
        first = nth_simd(unit.simds, 0)
        for number in range(1, SIMDS):
            other = nth_simd(unit.simds, number)
            first = other if other.wake < first.wake else first
        if first.wake >= horizon or chip.now.halted:
            return first.wake
        _take_turn(chip, unit, first)
