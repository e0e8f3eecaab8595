"""Records for flat, global and scratch instructions, and what all memory instructions share.

Each is three steps: compute the lanes' addresses, check them, and move the data.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from gcnsim.engine.emitter import Emitter, Refusal
from gcnsim.engine.translate.arithmetic import high_half, insert
from gcnsim.isa import FLAT_SCRATCH, M0, Instruction, Operand, Register
from gcnsim.semantics.state import LANES, ROW_BYTES, Access

# Emits the first two steps, for `size` bytes that lie `extra` bytes past the address.
Locate = Callable[[int, int, Access], None]

_SIZES = {"byte": 1, "short": 2, "dword": 4}
_TRANSFER = re.compile(r"_(load|store)_([us]?)(byte|short|dword)(?:x(\d+))?")
_ATOMICS = {
    "swap": "swap_b", "cmpswap": "cmpst_b", "add": "add_u", "sub": "sub_u",
    "smin": "min_i", "umin": "min_u", "smax": "max_i", "umax": "max_u",
    "and": "and_b", "or": "or_b", "xor": "xor_b", "inc": "inc_u", "dec": "dec_u",
    "add_f32": "add_f", "pk_add_f16": "pk_add_b",
}  # fmt: skip


class Transfer(NamedTuple):
    """A load or store of `size` bytes a lane."""

    is_load: bool
    size: int
    signed: bool = False
    half: int | None = None  # the first bit of the register's half, in a d16 form

    @property
    def access(self) -> Access:
        return Access.READ if self.is_load else Access.WRITE

    def move(self, out: Emitter, rows: int) -> None:
        bits = 8 * self.size
        if not self.is_load:
            out.emit(f"store_b{bits}", high_half(out, rows) if self.half else rows)
            return
        name = f"load_b{bits}" if bits >= 32 else f"load_{'i' if self.signed else 'u'}{bits}"
        if self.half is None:
            out.emit(name, rows)
        else:
            load_half(out, rows, out.compute(name), self.half)


def half_of(mnemonic: str) -> int | None:
    """The first bit of the register half that a d16 form uses."""
    if "_d16" not in mnemonic:
        return None
    return 16 if "_d16_hi" in mnemonic else 0


def load_half(out: Emitter, row: int, value: int, start: int) -> None:
    """With ECC a load writes the whole register, and so clears the other half."""
    insert(out, row, value, start, 16, out.constant_row(0) if out.config.sram_ecc else row)


def _transfer(mnemonic: str) -> Transfer:
    match = _TRANSFER.search(mnemonic)
    assert match, mnemonic
    verb, sign, unit, count = match.groups()
    return Transfer(verb == "load", _SIZES[unit] * int(count or 1), sign == "s", half_of(mnemonic))


def nullified(out: Emitter, destination: Operand | None) -> bool:
    """An instruction whose destination is out of range does nothing at all."""
    if isinstance(destination, Register) and out.config.place(destination) is None:
        out.emit("s_nop")
        return True
    return False


def atomic(out: Emitter, mnemonic: str, locate: Locate, data: int) -> tuple[int, int]:
    """Gives the rows that hold memory's old contents, and how many they are."""
    operation = mnemonic.partition("_atomic_")[2].removesuffix("_x2")
    dwords = 2 if mnemonic.endswith("_x2") else 1
    first = data + dwords * ROW_BYTES if operation == "cmpswap" else data
    locate(0, 4 * dwords, Access.ATOMIC)
    # Memory's own adder flushes f32 denormals, whatever MODE says.
    old = out.compute(f"atomic_{_ATOMICS[operation]}{32 * dwords}", first, data, 0, rows=dwords)
    return old, dwords


def move_rows(out: Emitter, destination: int, source: int, count: int) -> None:
    for offset in range(0, count * ROW_BYTES, ROW_BYTES):
        out.emit("v_mov_b32", destination + offset, source + offset)


def vector_access(out: Emitter, instruction: Instruction, locate: Locate, by_dword: bool) -> None:
    """What flat, global, scratch and unformatted buffer instructions have in common."""
    destination, data = (*instruction.destinations, None)[0], instruction.operands.get("vdata")
    if "_atomic_" in instruction.mnemonic:
        old, dwords = atomic(out, instruction.mnemonic, locate, out.rows(data))
        if destination is not None:
            move_rows(out, out.destination(destination), old, dwords)
        return
    transfer = _transfer(instruction.mnemonic)
    if instruction.modifiers.get("lds"):
        locate(0, transfer.size, Access.READ)
        rows = out.temporary()
        transfer.move(out, rows)
        exchange_with_lds(out, instruction, Transfer(False, 4), rows)
        return
    rows = out.rows(data) if destination is None else out.destination(destination)
    piece = transfer._replace(size=min(transfer.size, 4)) if by_dword else transfer
    for offset in range(0, transfer.size, piece.size):
        locate(offset, piece.size, piece.access)
        piece.move(out, rows + offset * LANES)


def exchange_with_lds(out: Emitter, instruction: Instruction, transfer: Transfer, row: int) -> None:
    """Each lane has a dword of LDS, counted from M0."""
    out.emit("address_lds", lane_addresses(out), instruction.modifiers["offset"])
    out.emit("check_lds", 4, transfer.access)
    transfer.move(out, row)


def m0_address(out: Emitter) -> int:
    return out.compute("v_and_b32", out.rows(M0), out.constant_row(0xFFFF))


def lane_addresses(out: Emitter) -> int:
    return out.compute("v_add_u32", m0_address(out), out.table(range(0, ROW_BYTES, 4)))


def begin(out: Emitter, instruction: Instruction) -> bool:
    """False if there is nothing more to emit."""
    if instruction.modifiers.get("tfe"):
        raise Refusal("tfe serves partially resident textures, which are not simulated")
    if nullified(out, (*instruction.destinations, None)[0]):
        return False
    if instruction.modifiers.get("glc") and "_load_" in instruction.mnemonic:
        out.emit("fence")  # such a load must not pass an earlier store
    return True


def lower_flat(out: Emitter, instruction: Instruction) -> None:
    if not begin(out, instruction):
        return
    vaddr, saddr = instruction.operands.get("vaddr"), instruction.operands.get("saddr")
    offset, segment = instruction.modifiers["offset"], instruction.encoding
    if segment == "SCRATCH" and saddr is not None and offset < 0:
        reason = "on gfx9 a negative offset beside an SGPR address faults"
        raise Refusal(reason, "aperture-violation")

    def locate(_: int, size: int, access: Access) -> None:
        low, base = out.rows(vaddr), out.scalar(saddr, 2)
        if segment == "SCRATCH":
            out.emit("address_scratch", low, base, offset, out.scalar(FLAT_SCRATCH))
            out.emit("check_private", size, access)
            return
        high = low + ROW_BYTES if saddr is None else out.constant_row(0)
        out.emit("address_global", low, high, base, offset)
        if segment == "FLAT":
            out.emit("check_flat", out.scalar(FLAT_SCRATCH), offset, size, access)
        else:
            out.emit("check_global", size, access)

    vector_access(out, instruction, locate, by_dword=False)
