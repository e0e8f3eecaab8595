"""Counts the executions of each instruction."""

import numpy as np

from gcnsim.device.loader import Image
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.observer import Observer
from gcnsim.isa import Instruction


class InstructionCounter(Observer):
    """The observer behind `count=True`."""

    def __init__(self) -> None:
        self._counters: dict[int, np.ndarray] = {}

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        with out.inserting_at(0):
            out.emit("tally", self._counters.setdefault(out.pc, np.zeros((), np.int64)).ctypes.data)

    def counts_in(self, image: Image) -> dict[int, int]:
        """Return the image's counts by pc, as a disassembler prints it."""
        return {
            pc - image.base: int(count)
            for pc, count in sorted(self._counters.items())
            if count and 0 <= pc - image.base < image.memory.size
        }
