"""The micro-ops that hand a wave back to the model: before each instruction, and at its access."""

import bisect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcnsim.engine.emitter import Emitter
from gcnsim.engine.ir import is_pure
from gcnsim.engine.observer import Block, Observer
from gcnsim.engine.raw_memory import struct_view
from gcnsim.engine.translate.lowering import is_skipped
from gcnsim.isa import EXEC, Instruction, Unit
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.state import NEXT, STOP, Wave, context_at
from gcnsim.semantics.types import Flow, Immediate
from gcnsim.timing.model.state import COMPILED_FIELDS, OPERATION, TimedOp
from gcnsim.timing.operations import operation_of, waiving
from gcnsim.timing.parameters import LINE
from gcnsim.timing.waivers import Waiver, Waivers

_PREFETCHED = 8  # instructions ahead, whose rows an operation names
_BLOCK = 256  # operations that are allocated together


@helper
def pause(wave: Wave, operation: Immediate) -> Flow:
    """Stop the wave. The model finds `operation` in this micro-op's record."""
    return STOP if context_at(wave.context).is_timed else NEXT


@dataclass
class IssueHooks(Observer):
    """Pauses a wave for the model, and keeps what each instruction has cost.

    It must be the last observer, so that no other's micro-op precedes an instruction's pause.

    No other wave can tell when a pure instruction runs. So the model issues those without the wave,
    which runs them all with the next one that is not. That spares the host many cache misses.

    Launches whose hooks are equal can use one translation in turn.
    """

    parameters: Mapping[str, float]
    waivers: Waivers

    def __post_init__(self) -> None:
        self._operations: list[TimedOp] = []
        self._blocks: list[np.ndarray] = []
        self._removed: list[int] = []  # the dwords of code that are waived
        self._unseen: list[Any] = []  # the OPERATIONs since the last pause, if none needs another

    def survey(self, code: Mapping[int, Instruction]) -> None:
        for pc in self.waivers.keys() & code.keys():
            if self.waivers[pc] & Waiver.INSTRUCTION:
                self._removed += range(pc, pc + code[pc].size, 4)
        self._removed.sort()

    def plan(self, block: Block) -> None:
        self._unseen = []

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        # A transfer between memory and LDS is timed by its access to memory.
        own = [each for each in out.accesses if each.space != "lds" or instruction.unit is Unit.LDS]
        operation = TimedOp()
        if not is_skipped(instruction, out.mode):
            operation = operation_of(instruction, bool(own), out.config.processor, self.parameters)
        if waived := self.waivers.get(out.pc):
            operation = waiving(operation, instruction, waived)
        assert bool(operation.size) == bool(own)  # by which the model expects a second pause
        if own:
            with out.after(own[0].translation):
                out.emit("pause", 0)
        address = self._store(out.pc, instruction.size, operation)
        is_unseen = is_pure(out.micro_ops) and instruction.writes.isdisjoint(EXEC.dwords())
        if self._unseen and not out.guards:
            self._unseen[-1]["following"] = address
        else:
            self._unseen = []
            with out.inserting_at(0):
                out.emit("pause", address)
        self._unseen.append(struct_view(address, OPERATION))
        used = instruction.reads | instruction.writes
        rows = sum(1 << each.index for each in used if each.file == "v" and each.index < 64)
        for earlier in self._unseen[-_PREFETCHED:]:
            earlier["rows"] |= np.uint64(rows)
        if not is_unseen:
            self._unseen = []

    def clear(self) -> None:
        for block in self._blocks:
            block["spent"] = 0

    def costs(self) -> Iterator[tuple[int, TimedOp, Any]]:
        """Yield the pc, the description and the costs of each instruction that ran."""
        table = np.concatenate([np.zeros(0, OPERATION), *self._blocks])
        for number in np.flatnonzero(table["spent"]["executions"]):
            yield int(table["pc"][number]), self._operations[number], table["spent"][number]

    def _store(self, pc: int, size: int, operation: TimedOp) -> int:
        if not (index := len(self._operations) % _BLOCK):
            self._blocks.append(np.zeros(_BLOCK, OPERATION))
        self._operations.append(operation)
        line = (pc - 4 * bisect.bisect_left(self._removed, pc)) // LINE
        self._blocks[-1][index] = pc, pc + size, line, 0, 0, *operation[:COMPILED_FIELDS], 0
        return int(self._blocks[-1].ctypes.data) + index * OPERATION.itemsize
