"""How a mode such as checking watches a run: it adds steps of its own to each instruction."""

from gcnsim.engine.emitter import Emitter, WaveConfig
from gcnsim.engine.records import WAVE_LIMIT
from gcnsim.isa import Instruction
from gcnsim.semantics.state import ROW_BYTES, VGPRS


class Observer:
    def enter(self, out: Emitter) -> None:
        """Emit the steps with which a wave starts. Wave 0 of a workgroup runs them first."""

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        """Add to `out.micro_ops`, which holds the instruction's own. A step that is put after a
        branch does not run when the branch is taken, so put none there.
        """


class WaveSpace:
    """A wave's block of memory, to which observers add state of their own."""

    def __init__(self, config: WaveConfig) -> None:
        self.size = self.own_size = VGPRS + 2 * config.vgpr_count * ROW_BYTES

    def reserve(self, size: int) -> int:
        """An offset in every wave. What is there is left from an earlier wave, or else zero."""
        offset = self.size
        self.size += size + -size % ROW_BYTES
        assert self.size <= WAVE_LIMIT
        return offset
