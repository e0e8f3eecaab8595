"""The steps that hand a wave back to the model: before each instruction, and at its addresses."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcnsim.engine.emitter import Emitter
from gcnsim.engine.observer import Observer
from gcnsim.engine.translate.lowering import is_skipped
from gcnsim.isa import Instruction
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.memory import bounds
from gcnsim.semantics.state import STOP
from gcnsim.semantics.types import Flow, Immediate
from gcnsim.timing.model.state import OPERATION
from gcnsim.timing.operations import Operation, operation_of

_BLOCK = 256  # operations that are allocated together
_STATIC_FIELDS = Operation._fields.index("counters")


@helper
def pause(operation: Immediate) -> Flow:
    """The model finds `operation` in the record."""
    return STOP


@dataclass
class IssueHooks(Observer):
    """It must come last, so that no other observer's step precedes an instruction's pause.

    Launches whose `IssueHooks` are equal can use the same program, in turn.
    """

    parameters: Mapping[str, float]

    def __post_init__(self) -> None:
        self._operations: list[Operation] = []
        self._blocks: list[np.ndarray] = []

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        locator = _locator(out, instruction)
        operation = (
            Operation()
            if is_skipped(instruction, out.mode)
            else operation_of(instruction, locator is not None, self.parameters)
        )
        assert bool(operation.size) == (locator is not None)  # by which the model expects a pause
        if locator is not None:
            with out.inserting_at(locator + 1):
                out.emit("pause", 0)
        with out.inserting_at(0):
            out.emit("pause", self._store(out.pc, instruction.size, operation))

    def clear(self) -> None:
        for block in self._blocks:
            block["spent"] = 0

    def costs(self) -> Iterator[tuple[int, Operation, Any]]:
        """For each that ran: its pc, what it is, and what it spent."""
        table = np.concatenate([np.zeros(0, OPERATION), *self._blocks])
        for number in np.flatnonzero(table["spent"]["executions"]):
            yield int(table["pc"][number]), self._operations[number], table["spent"][number]

    def _store(self, pc: int, size: int, operation: Operation) -> int:
        if not (index := len(self._operations) % _BLOCK):
            self._blocks.append(np.zeros(_BLOCK, OPERATION))
        self._operations.append(operation)
        self._blocks[-1][index] = pc, pc + size, *operation[:_STATIC_FIELDS], 0
        return int(self._blocks[-1].ctypes.data) + index * OPERATION.itemsize


def _locator(out: Emitter, instruction: Instruction) -> int | None:
    """The first step after which `wave.addresses` are those of the instruction's own memory."""
    for index, (handler, _) in enumerate(out.micro_ops):
        is_aside = handler.name == "check_lds" and instruction.encoding != "DS"
        if handler.function.__module__ == bounds.__name__ and not is_aside:
            return index
    return None
