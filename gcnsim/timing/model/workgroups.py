"""Models the dispatch of workgroups to compute units, their barriers and their ends."""

from typing import Any

from gcnsim.engine.execute.startup import start_group
from gcnsim.engine.execute.workers import group_at, launch_at, worker_at
from gcnsim.isa.processors import SIMDS
from gcnsim.semantics.primitives import address_of, at, compiled
from gcnsim.semantics.state import Status, wave_at
from gcnsim.semantics.types import i64
from gcnsim.timing.model.state import (
    NEVER,
    Stall,
    nth_engine,
    nth_place,
    nth_simd,
    nth_slot,
    nth_span,
    nth_unit,
)
from gcnsim.timing.model.waves import resume, stall, take_next
from gcnsim.timing.parameters import TURN

# A wave's rank is its start, less this much for each level of priority.
PRIORITY = 1 << 56


@compiled
def _wake(chip: Any, unit: Any, slot: Any) -> None:
    """Run a new or released wave to its next instruction, and wake its SIMD for it."""
    if resume(chip, wave_at(slot.wave)):
        take_next(chip, unit, slot)
        simd, wakes = nth_simd(unit.simds, slot.simd), at(i64, chip.wakes)
        simd.wake = min(simd.wake, slot.ready)
        wakes[unit.number] = min(wakes[unit.number], slot.ready)


@compiled
def _assign_simd(unit: Any, slot: Any, time: int) -> None:
    """Put a wave on the emptiest SIMD, and among equals on each in turn."""
    chosen = unit.next_simd
    for step in range(1, SIMDS):
        other = (unit.next_simd + step) % SIMDS
        if nth_simd(unit.simds, other).count < nth_simd(unit.simds, chosen).count:
            chosen = other
    simd, unit.next_simd = nth_simd(unit.simds, chosen), (chosen + 1) % SIMDS
    simd.slots[simd.count], simd.count = address_of(slot), simd.count + 1
    slot.simd, slot.trip = chosen, NEVER
    slot.start = slot.ready = slot.rank = time + (chosen - time) % TURN
    slot.operation = slot.line = slot.anchor = slot.vm.count = slot.lgkm.count = 0


@compiled
def _start(chip: Any, number: int, unit: Any, earliest: int) -> None:
    """Put a die's next workgroup in a place."""
    spec, now, place = chip.spec, chip.now, nth_place(chip.now.places, number)
    launch, worker = launch_at(now.launch), worker_at(now.worker)
    at(i64, worker.places)[number] = worker.arena + number * worker.group_bytes
    group = group_at(at(i64, worker.places)[number])
    start_group(launch, worker, group, now.next_groups[unit.die])
    now.next_groups[unit.die] += spec.chip_dies
    launch.next_group += 1
    worker.resident = max(worker.resident, number + 1)
    place.live, now.resident = group.wave_count, now.resident + 1

    engine = nth_engine(chip.engines, unit.number % spec.chip_shader_engines)
    interval = max(spec.dispatch_wave, spec.dispatch_id_register * launch.id_dimensions)
    engine.free = max(engine.free, place.vacated)
    now.start_times += engine.free - now.began
    for index in range(group.wave_count):
        slot = nth_slot(now.slots, number * launch.waves_per_group + index)
        slot.wave, slot.place = group.waves + index * launch.wave_bytes, number
        _assign_simd(unit, slot, max(engine.free + spec.dispatch_latency, earliest))
        engine.free, engine.first_start = engine.free + interval, engine.first_start or slot.start
        now.counts.dispatch_busy += interval
        _wake(chip, unit, slot)


@compiled
def dispatch(chip: Any, earliest: int) -> None:
    """Fill the places that have come free. No wave starts before `earliest`.

    Workgroups are dealt to the dies in turn, however busy each is.
    """
    now, launch, vacancies = chip.now, launch_at(chip.now.launch), at(i64, chip.now.vacancies)
    if launch.next_group == launch.group_count:
        return
    count, now.vacancy_count = now.vacancy_count, 0
    for n in range(count):
        unit = nth_unit(chip.compute_units, vacancies[n] % chip.spec.chip_compute_units)
        if now.next_groups[unit.die] < launch.group_count:
            _start(chip, vacancies[n], unit, earliest)
        else:
            vacancies[now.vacancy_count] = vacancies[n]
            now.vacancy_count += 1


@compiled
def _vacate(now: Any, number: int, time: int) -> None:
    vacancies, n = at(i64, now.vacancies), now.vacancy_count
    while n and nth_place(now.places, vacancies[n - 1]).vacated > time:
        vacancies[n], n = vacancies[n - 1], n - 1
    vacancies[n], nth_place(now.places, number).vacated = number, time
    now.vacancy_count, now.resident = now.vacancy_count + 1, now.resident - 1
    worker_at(now.worker).last_change = worker_at(now.worker).instructions


@compiled
def _end(chip: Any, unit: Any, slot: Any) -> None:
    now, wave, waves = chip.now, wave_at(slot.wave), launch_at(chip.now.launch).waves_per_group
    engine = nth_engine(chip.engines, unit.number % chip.spec.chip_shader_engines)
    engine.last_end = max(engine.last_end, slot.ready)
    now.counts.waves += 1
    if wave.workgroup % now.sampling == 0:
        span = nth_span(now.spans, wave.workgroup // now.sampling * waves + wave.index)
        span.workgroup, span.wave = wave.workgroup, wave.index
        span.compute_unit, span.simd = unit.number, slot.simd
        span.start, span.end = slot.start - now.began, slot.ready - now.began
    slot.rank, nth_simd(unit.simds, slot.simd).disordered = NEVER, True


@compiled
def stop(chip: Any, unit: Any, slot: Any) -> None:
    """Handle a wave that has ended or met a barrier. A barrier does not wait for ended waves."""
    now, time = chip.now, slot.ready
    place, waves = nth_place(now.places, slot.place), launch_at(now.launch).waves_per_group
    if wave_at(slot.wave).status == Status.ENDED:
        _end(chip, unit, slot)
        place.live -= 1
    else:
        place.at_barrier += 1
    slot.stopped, slot.ready = time, NEVER
    if place.live > place.at_barrier:
        return
    now.changed = True
    if not place.live:
        _vacate(now, slot.place, time)
        return
    release = time + (chip.spec.issue_barrier if place.live > 1 else 0)
    for index in range(group_at(at(i64, worker_at(now.worker).places)[slot.place]).wave_count):
        waiting = nth_slot(now.slots, slot.place * waves + index)
        if wave_at(waiting.wave).status == Status.AT_BARRIER:
            waiting.ready = waiting.stopped
            stall(waiting, release, Stall.BARRIER.value)
            _wake(chip, unit, waiting)
    place.at_barrier = 0
