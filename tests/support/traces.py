"""The instructions that each wave runs, and under which EXEC."""

from collections import defaultdict
from typing import NamedTuple
from unittest import mock

import numpy as np

from gcnsim.check import CHECKS
from gcnsim.engine.observer import Observer
from gcnsim.engine.raw_memory import untouched_memory
from gcnsim.isa import Instruction
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import at
from gcnsim.semantics.state import Wave
from gcnsim.semantics.types import Immediate, i64

_CAPACITY = 1 << 25


class Executed(NamedTuple):
    pc: int
    instruction: Instruction
    lanes: int


@helper
def append_to_trace(wave: Wave, table: Immediate, pc: Immediate) -> None:
    """Row 0 of the table holds the number of the others."""
    words = at(i64, table)
    words[0] += 1
    row = 3 * min(words[0], _CAPACITY + 1)
    words[row], words[row + 1], words[row + 2] = wave.workgroup << 4 | wave.index, pc, wave.exec


def table_of(rows, width):
    """With one row more for its length, and one for all that does not fit."""
    return untouched_memory(8 * width * (rows + 2)).view(np.uint64).reshape(-1, width)


class Tracer(Observer):
    """Its pcs count from `base`."""

    def __init__(self, base):
        self.base, self.instructions = base, {}
        self._table = table_of(_CAPACITY, 3)
        self._address = self._table.ctypes.data

    def observe(self, out, instruction):
        self.instructions[out.pc - self.base] = instruction
        with out.inserting_at(0):
            out.emit("append_to_trace", self._address, out.pc - self.base)

    def rows(self):
        """A wave, a pc and EXEC for each instruction that ran."""
        assert self._table[0, 0] <= _CAPACITY
        return self._table[1 : self._table[0, 0] + 1]


def traces(kernel, *arguments, **options):
    """A list of `Executed` for each different wave. A pc is counted from the kernel's entry.

    The kernel keeps its traced program, so load it for this alone.
    """
    tracer = Tracer(0)
    with mock.patch.dict(CHECKS, {("trace",): lambda scope: tracer}, clear=True):
        length = kernel.launch(*arguments, **options, threads=1, check=True).instructions
    rows = tracer.rows().tolist()
    assert len(rows) == length
    waves, entry = defaultdict(list), rows[0][1]
    for wave, pc, lanes in rows:
        waves[wave].append((pc, lanes))
    return [
        [Executed(pc - entry, tracer.instructions[pc], lanes) for pc, lanes in trace]
        for trace in dict.fromkeys(map(tuple, waves.values()))
    ]
