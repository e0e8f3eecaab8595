"""Lowers scalar loads, stores and atomics."""

from gcnsim.engine.emitter import Emitter
from gcnsim.engine.translate.memory import KINDS, atomic, begin, memory_traits, transfer
from gcnsim.isa import Instruction, Register
from gcnsim.semantics.state import LANES, ROW_BYTES, Access


def soffset_unit(instruction: Instruction) -> int:
    """Return the bytes that one step of the offset register stands for."""
    return LANES if instruction.access and instruction.access.addressing == "scratch" else 1


def lower(out: Emitter, instruction: Instruction) -> None:
    """All but plain loads pass through lane 0 of temporary rows, to share the vector micro-ops."""
    traits, operands = memory_traits(instruction), instruction.operands
    data = operands["sdata"]
    assert isinstance(data, Register)
    if not begin(out, instruction):
        return
    base, soffset = out.scalar(operands["sbase"], 2), out.scalar(operands.get("soffset"))

    def address(extra: int, size: int) -> None:
        offset = instruction.modifiers["offset"] + extra
        if traits.addressing == "buffer":
            out.emit("address_scalar_buffer", base, soffset, offset, size)
        else:
            out.emit("address_scalar", base, soffset, soffset_unit(instruction), offset)

    def translate(extra: int, size: int, kind: Access) -> None:
        address(extra, size)
        out.emit("check_scalar", size, kind, traits.addressing == "scratch")
        out.begin_access("scalar", kind, size)

    is_load, count = traits.kind == "load", data.count
    if is_load and traits.addressing == "plain":
        address(0, traits.size)
        out.emit("load_scalars", out.destination(data), traits.size)
        out.begin_access("scalar", Access.READ, traits.size)
        return
    rows = out.temporary(count) if is_load else out.broadcast(out.scalar(data, count), count)
    if traits.kind == "atomic":
        rows = atomic(out, traits, translate, rows)
    else:
        for n in range(count):
            translate(4 * n, 4, KINDS[traits.kind])
            transfer(out, rows + n * ROW_BYTES)
    for n in range(traits.size // 4 if instruction.destinations else 0):
        out.emit("s_mov_b32", out.destination(data) + 4 * n, rows + n * ROW_BYTES)
