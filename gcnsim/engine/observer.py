"""Defines how checks, timing and the debugger watch a run: by adding micro-ops to it."""

from gcnsim.engine.emitter import Emitter, WaveConfig
from gcnsim.engine.records import WAVE_LIMIT
from gcnsim.isa import Instruction
from gcnsim.semantics.state import ROW_BYTES, VGPRS


class Observer:
    """A watcher of a run, which adds its own micro-ops as each instruction is translated."""

    allows_fast_paths = False  # which skip an access's first two micro-ops

    def enter(self, out: Emitter) -> None:
        """Emit the micro-ops with which a wave starts. Wave 0 of a workgroup runs them first."""

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        """Add to the instruction's micro-ops. Put none after a branch, which would skip them."""


class WaveSpace:
    """A wave's block of memory, to which observers add state of their own."""

    def __init__(self, config: WaveConfig) -> None:
        self.size = self.own_size = VGPRS + (config.vgpr_count + config.agpr_count) * ROW_BYTES

    def reserve(self, size: int) -> int:
        """Reserve bytes in every wave, and return their offset. They are not cleared on reuse."""
        offset = self.size
        self.size += size + -size % ROW_BYTES
        assert self.size <= WAVE_LIMIT
        return offset
