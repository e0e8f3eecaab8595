"""Defines how checks, timing and the debugger watch a run: by adding micro-ops to it."""

from collections.abc import Callable, Iterator, Mapping

from gcnsim.engine.emitter import Emitter, WaveConfig
from gcnsim.engine.ir import is_pure
from gcnsim.engine.records import WAVE_LIMIT
from gcnsim.isa import Instruction
from gcnsim.semantics.state import ROW_BYTES, VGPRS

Block = list[tuple[Emitter, Instruction]]


def stretches_in(block: Block, goes_on: Callable[[Emitter, Instruction], bool]) -> Iterator[Block]:
    """Cut a block after each instruction that is not pure, or that `goes_on` refuses.

    It is also cut before each guard so far, at which a wave may leave for another version.
    """
    stretch = Block()
    for out, instruction in block:
        if out.guards and stretch:
            yield stretch
            stretch = []
        stretch.append((out, instruction))
        if not is_pure(out.micro_ops) or not goes_on(out, instruction):
            yield stretch
            stretch = []
    if stretch:
        yield stretch


class Observer:
    """A watcher of a run, which adds its own micro-ops as each instruction is translated.

    One that seldom has anything to do may leave its micro-ops out, behind a *guard* that tests for
    many instructions at once. If that fails, the wave goes to a *careful* version of the rest of
    the block, which has them. So an instruction may be translated, and observed, more than once.
    """

    def survey(self, code: Mapping[int, Instruction]) -> None:
        """See what direct branches reach from a new entry point, before any of it is observed."""

    def plan(self, block: Block) -> None:
        """See a block as it was lowered, before any of it is observed, and add guards to it."""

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
