"""The instructions that each wave runs, and under which EXEC."""

from collections import defaultdict
from typing import NamedTuple
from unittest import mock

import numpy as np

from gcnsim.check import CHECKS
from gcnsim.engine.observer import Observer
from gcnsim.isa import Instruction
from gcnsim.semantics.handlers import procedure
from gcnsim.semantics.primitives import at
from gcnsim.semantics.state import Wave
from gcnsim.semantics.types import Immediate, i64

_CAPACITY = 1 << 22


class Executed(NamedTuple):
    pc: int
    instruction: Instruction
    lanes: int


@procedure
def append_to_trace(wave: Wave, table: Immediate, pc: Immediate) -> None:
    """Row 0 of the table holds the number of the others."""
    words = at(i64, table)
    words[0] += 1
    row = 3 * min(words[0], _CAPACITY)
    words[row], words[row + 1], words[row + 2] = wave.workgroup << 4 | wave.index, pc, wave.exec


class _Tracer(Observer):
    def __init__(self):
        self.table = np.zeros((_CAPACITY + 1, 3), np.uint64)
        self.instructions = {}

    def observe(self, out, instruction):
        self.instructions[out.pc] = instruction
        with out.inserting_at(0):
            out.emit("append_to_trace", self.table.ctypes.data, out.pc)


def traces(kernel, *arguments, **options):
    """A list of `Executed` for each different wave. A pc is counted from the kernel's entry.

    The kernel keeps its traced program, so load it for this alone.
    """
    tracer = _Tracer()
    with mock.patch.dict(CHECKS, {("trace",): lambda scope: tracer}, clear=True):
        length = kernel.launch(*arguments, **options, threads=1, check=True).instructions
    assert length == tracer.table[0, 0] <= _CAPACITY
    waves, entry = defaultdict(list), int(tracer.table[1, 1])
    for wave, pc, lanes in tracer.table[1 : length + 1].tolist():
        waves[wave].append((pc, lanes))
    return [
        [Executed(pc - entry, tracer.instructions[pc], lanes) for pc, lanes in trace]
        for trace in dict.fromkeys(map(tuple, waves.values()))
    ]
