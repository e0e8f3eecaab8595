"""Asks the host for what the next compute units will need, while the current one runs.

A chip's waves do not fit in the host's caches, so each step would start every compute unit cold.
Each stage here reads only what the stage before it has asked for.
"""

from typing import Any

from gcnsim.engine.raw_memory import CACHE_LINE
from gcnsim.isa.processors import SIMDS
from gcnsim.semantics.primitives import address_of, at, compiled, prefetch, trailing_zeros
from gcnsim.semantics.state import REGISTERS, ROW_BYTES, VGPRS, offset_of
from gcnsim.semantics.types import i64, u64
from gcnsim.timing.model.state import SIMD, SLOT, nth_simd, nth_unit, operation_at, slot_at

_STATE = offset_of("context")
_VM_QUEUE, _SIMDS_BYTES = offset_of("vm", SLOT), SIMDS * SIMD.itemsize


@compiled
def _lines(address: int, size: int) -> None:
    for line in range((size + CACHE_LINE - 1) // CACHE_LINE):
        prefetch(address + line * CACHE_LINE)


@compiled
def _latest_of(queue: Any) -> None:
    prefetch(address_of(queue) + 8 + 8 * (queue.count - 1 & len(queue.times) - 1))


@compiled
def _last_access_in(counter: Any) -> None:
    prefetch(address_of(counter.accesses[counter.count - 1 & len(counter.accesses) - 1]))


@compiled
def _unit(chip: Any, number: int) -> None:
    unit = nth_unit(chip.compute_units, number)
    _lines(address_of(unit), 2 * CACHE_LINE)
    _lines(nth_unit(chip.compute_units, 0).simds + number * _SIMDS_BYTES, _SIMDS_BYTES)
    prefetch(address_of(unit.requests))
    prefetch(address_of(unit.lds_queue))


@compiled
def _slots(unit: Any) -> None:
    _latest_of(unit.vector_queue)
    _latest_of(unit.requests)
    _latest_of(unit.lds_queue)
    for index in range(SIMDS):
        simd = nth_simd(unit.simds, index)
        for n in range(simd.count):
            _lines(simd.slots[n], 2 * CACHE_LINE)
            prefetch(simd.slots[n] + _VM_QUEUE)


@compiled
def _waves(unit: Any, horizon: int) -> None:
    """Ask for the oldest waves that are ready, which are the likeliest to issue."""
    for index in range(SIMDS):
        simd = nth_simd(unit.simds, index)
        for n in range(simd.count):
            slot = slot_at(simd.slots[n])
            if max(slot.ready, simd.free[slot.pipe]) < horizon and slot.operation:
                _last_access_in(slot.vm)
                _last_access_in(slot.lgkm)
                _lines(slot.wave + _STATE, REGISTERS - _STATE + 2 * CACHE_LINE)
                rows = operation_at(slot.operation).rows
                while rows:
                    _lines(slot.wave + VGPRS + ROW_BYTES * i64(trailing_zeros(rows)), ROW_BYTES)
                    rows &= rows - u64(1)


@compiled
def prefetch_after(chip: Any, number: int, units: int) -> None:
    wakes, horizon = at(i64, chip.wakes), chip.now.horizon
    first, second, third = (number + 1) % units, (number + 2) % units, (number + 3) % units
    if wakes[third] < horizon:
        _unit(chip, third)
    if wakes[second] < horizon:
        _slots(nth_unit(chip.compute_units, second))
    if wakes[first] < horizon:
        _waves(nth_unit(chip.compute_units, first), horizon)
