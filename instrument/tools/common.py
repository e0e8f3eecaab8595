"""Definitions that several of the built-in tools share."""

from collections.abc import Iterator, Sequence

from gcnsim import CodeObjectError, isa
from instrument.interface import Block, Captured, Step

WORKITEM = Captured.WORKITEM_X, Captured.WORKITEM_Y, Captured.WORKITEM_Z  # for probes.h's wave_of


def checked_capacity(capacity: int) -> int:
    if not isinstance(capacity, int) or capacity < 1:
        raise CodeObjectError(f"capacity is a number of records, and cannot be {capacity!r}")
    return capacity


def writes_exec(instruction: isa.Instruction) -> bool:
    return not instruction.writes.isdisjoint(isa.EXEC.dwords())


def stretches(block: Block) -> Iterator[Sequence[Step]]:
    """Split a block into runs under one EXEC. A call ends a run, as it may change EXEC or exit."""
    start = 0
    for stop, (_, instruction, _) in enumerate(block.steps, 1):
        goes_on = instruction.flow is isa.Flow.NEXT and stop < len(block.steps)
        if writes_exec(instruction) or not goes_on:
            yield block.steps[start:stop]
            start = stop
