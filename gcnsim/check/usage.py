"""Finds which registers, and which of their lanes, an instruction really uses as it runs."""

from collections.abc import Iterator
from typing import NamedTuple

from gcnsim.engine.emitter import Emitter
from gcnsim.isa import EXEC, M0, Instruction, Register, Trait
from gcnsim.isa.registers import RELATIVE
from gcnsim.rules.registers import IGNORING_EXEC, INDEXED_AS
from gcnsim.semantics.alu.modifiers import displacement_by
from gcnsim.semantics.bits import lane_bit
from gcnsim.semantics.handlers import scalar
from gcnsim.semantics.state import GPR_INDEXING
from gcnsim.semantics.types import u32, u64


class Displaced(NamedTuple):
    """An operand to whose number M0 may be added."""

    register: Register
    is_write: bool
    position: int | None = None  # its bit in M0's indexing mode; None for s_movrel

    def displacement(self, out: Emitter) -> int:
        if self.position is None:
            return out.scalar(M0)
        return out.compute("gpr_index", out.scalar(M0), out.constant(self.position))


@scalar
def gpr_index(m0: u32, position: u32) -> u32:
    return displacement_by(m0, position)


def displaced_operands(out: Emitter, instruction: Instruction) -> Iterator[Displaced]:
    """Yield the operands that M0 may displace, as the instruction's micro-ops name them."""
    if not instruction.indexed and not out.mode & GPR_INDEXING:
        return
    written = [op.words[:1] for op in out.micro_ops if op.handler.name == "write_indexed"]
    for handler, words in list(out.micro_ops):
        numbers = [word for word in words[1:] if isinstance(word, int)]
        if handler.name == "read_indexed":  # a destination is read too, for its inactive lanes
            index, count, position = numbers
            is_write = position == INDEXED_AS["vdst"] or (
                position == RELATIVE and words[:1] in written
            )
            yield Displaced(Register("v", index, count), is_write, position)
        elif handler.name in ("read_relative", "write_relative"):
            yield Displaced(Register("s", *numbers), handler.name == "write_relative")


@scalar
def selected_lane(lane: u32) -> u64:
    return lane_bit(lane & 63)


@scalar
def first_lane(exec_mask: u64) -> u64:
    return exec_mask & ~(exec_mask - u64(1)) if exec_mask else lane_bit(0)


def lanes_used(out: Emitter, instruction: Instruction) -> int:
    """Return the word for the mask of lanes in which the instruction uses its registers."""
    if instruction.unit in IGNORING_EXEC:
        return out.constant(-1)
    if Trait.LANE_SELECT in instruction.traits:
        return out.compute("selected_lane", out.scalar(instruction.operands["src1"]))
    if Trait.LANE_READ in instruction.traits:
        return out.compute("first_lane", out.scalar(EXEC))
    return out.scalar(EXEC)
