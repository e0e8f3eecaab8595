"""Runs a wave up to its next instruction, and works out when that could issue."""

from typing import Any

from gcnsim.engine.execute.record_loop import execute
from gcnsim.engine.execute.workers import worker_at
from gcnsim.engine.records import HEADER
from gcnsim.semantics.primitives import address_of, at, compiled, popcount
from gcnsim.semantics.state import STOP, Status, Wave, wave_at
from gcnsim.semantics.types import i64
from gcnsim.timing.model.scalar_memory import fetch
from gcnsim.timing.model.state import NEVER, Pipe, Stall, operation_at
from gcnsim.timing.parameters import TURN

_HEADER_BYTES = HEADER.itemsize
_REASONS = 16  # the `end` of an access in a wait counter holds a time and a reason


@compiled
def resume(chip: Any, wave: Wave) -> bool:
    """Run a wave to its next `pause`. Return False if it ends, faults or meets a barrier first."""
    worker = worker_at(chip.now.worker)
    wave.status = Status.SLEEPING
    while wave.status == Status.SLEEPING:  # a sleep is only a stall
        wave.status = Status.RUNNING
        worker.instructions += execute(wave, NEVER, STOP)
    if wave.status > Status.ENDED and not worker.culprit:
        worker.culprit, chip.now.halted = address_of(wave), True
    return wave.status == Status.RUNNING


@compiled
def _hold(slot: Any, until: int, reason: int, culprit: int) -> None:
    if until > slot.ready:
        cycles = until - slot.ready + TURN - 1 & -TURN
        operation_at(culprit).spent.stalls[reason] += cycles
        slot.ready += cycles


@compiled
def stall(slot: Any, until: int, reason: int) -> None:
    """Hold a wave until its first turn from `until` on, and blame its current instruction."""
    _hold(slot, until, reason, slot.operation)


@compiled
def count_until(slot: Any, counter: Any, finish: int, reason: int) -> None:
    """Add the wave's current instruction to a counter, which it leaves after all earlier ones."""
    last = len(counter.accesses) - 1
    before, new = counter.accesses[counter.count - 1 & last], counter.accesses[counter.count & last]
    new.end, new.owner = finish * _REASONS + reason, slot.operation
    if counter.count and before.end > new.end:
        new.end, new.owner = before.end, before.owner
    counter.count += 1


@compiled
def _wait_for(slot: Any, counter: Any, outstanding: int) -> None:
    """Hold a wave until only so many accesses are left, and blame the last that it waits for."""
    if counter.count > outstanding:
        access = counter.accesses[counter.count - 1 - outstanding & len(counter.accesses) - 1]
        _hold(slot, access.end // _REASONS, access.end % _REASONS, access.owner)


@compiled
def take_next(chip: Any, unit: Any, slot: Any) -> None:
    """Make the instruction before which the wave has paused its current one."""
    wave = wave_at(slot.wave)
    slot.active = popcount(wave.exec)
    take(chip, unit, slot, at(i64, wave.last_record + _HEADER_BYTES)[0])


@compiled
def take(chip: Any, unit: Any, slot: Any, address: int) -> None:
    """Make the OPERATION at an address the wave's current one."""
    operation = operation_at(address)
    if slot.operation and operation_at(slot.operation).next_pc != operation.pc:
        stall(slot, slot.ready - TURN + chip.spec.issue_taken_branch, Stall.FETCH.value)
    slot.operation, slot.pipe = address, operation.pipe
    if operation.line != slot.line:
        slot.line = operation.line
        stall(slot, fetch(chip, unit, slot.line, slot.ready), Stall.FETCH.value)
    if operation.pipe == Pipe.SCALAR or operation.pipe == Pipe.BRANCH:
        stall(slot, slot.scalars_ready, Stall.DEPENDENCY.value)
    if operation.pipe >= Pipe.SCALAR:
        _wait_for(slot, slot.vm, operation.vmcnt)
        _wait_for(slot, slot.lgkm, operation.lgkmcnt)
