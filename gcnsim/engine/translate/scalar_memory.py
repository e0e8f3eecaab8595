"""Records for scalar loads, stores and atomics."""

from gcnsim.engine.emitter import Emitter
from gcnsim.engine.translate.memory import Transfer, atomic, begin
from gcnsim.isa import Instruction, Register
from gcnsim.semantics.state import LANES, ROW_BYTES, Access


def soffset_unit(instruction: Instruction) -> int:
    """The bytes that one step of the offset register stands for."""
    return LANES if "scratch" in instruction.mnemonic else 1


def lower(out: Emitter, instruction: Instruction) -> None:
    """All but s_load_dword* pass through lane 0 of temporary rows, to share the vector steps."""
    name, operands, data = instruction.mnemonic, instruction.operands, instruction.operands["sdata"]
    assert isinstance(data, Register)
    if not begin(out, instruction):
        return
    base, step = out.scalar(operands["sbase"], 2), out.scalar(operands.get("soffset"))

    def address(extra: int, size: int) -> None:
        offset = instruction.modifiers["offset"] + extra
        if name.startswith("s_buffer_"):
            out.emit("address_scalar_buffer", base, step, offset, size)
        else:
            out.emit("address_scalar", base, step, soffset_unit(instruction), offset)

    def locate(extra: int, size: int, access: Access) -> None:
        address(extra, size)
        out.emit("check_scalar", size, access, "scratch" in name)

    if name.startswith("s_load_"):
        address(0, 4 * data.count)
        out.emit("load_scalars", out.destination(data), 4 * data.count)
        return
    count = data.count
    rows = (
        out.temporary(count) if "_load_" in name else out.broadcast(out.scalar(data, count), count)
    )
    if "_atomic_" in name:
        rows, count = atomic(out, name, locate, rows)
    else:
        piece = Transfer("_load_" in name, 4)
        for n in range(count):
            locate(4 * n, 4, piece.access)
            piece.move(out, rows + n * ROW_BYTES)
    for n in range(count if instruction.destinations else 0):
        out.emit("s_mov_b32", out.destination(data) + 4 * n, rows + n * ROW_BYTES)
