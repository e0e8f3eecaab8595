"""Records for flat, global, scratch, buffer and scalar memory instructions.

Each is three steps: compute the lanes' addresses, check them, and move the data.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from gcnsim.engine.arithmetic import high_half, insert
from gcnsim.engine.emitter import Emitter, Refusal
from gcnsim.isa import FLAT_SCRATCH, M0, Instruction, Operand, Register
from gcnsim.semantics.formats import typed_format
from gcnsim.semantics.state import LANES, ROW_BYTES, Access

# Emits the first two steps, for `size` bytes that lie `extra` bytes past the address.
Locate = Callable[[int, int, Access], None]

_SIZES = {"byte": 1, "short": 2, "dword": 4}
_TRANSFER = re.compile(r"_(load|store)_([us]?)(byte|short|dword)(?:x(\d+))?(_d16)?(_hi)?$")
_FORMATTED = re.compile(r"_(load|store)_format(_d16)?(_hi)?_([xyzw]+)$")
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

    def move(self, out: Emitter, rows: int, keep_other_half: bool = False) -> None:
        bits = 8 * self.size
        if not self.is_load:
            out.emit(f"store_b{bits}", high_half(out, rows) if self.half else rows)
            return
        name = f"load_b{bits}" if bits >= 32 else f"load_{'i' if self.signed else 'u'}{bits}"
        if self.half is None:
            out.emit(name, rows)
        else:
            base = rows if keep_other_half else out.constant_row(0)
            insert(out, rows, out.compute(name), self.half, 16, base)


def _transfer(mnemonic: str) -> Transfer:
    match = _TRANSFER.search(mnemonic)
    assert match, mnemonic
    verb, sign, unit, count, d16, high = match.groups()
    half = None if not d16 else 16 if high else 0
    return Transfer(verb == "load", _SIZES[unit] * int(count or 1), sign == "s", half)


def nullified(out: Emitter, destination: Operand | None) -> bool:
    """An instruction whose destination is out of range does nothing at all."""
    if isinstance(destination, Register) and out.chip.place(destination) is None:
        out.emit("s_nop")
        return True
    return False


def _atomic(out: Emitter, mnemonic: str, locate: Locate, data: int) -> tuple[int, int]:
    """Gives the rows that hold memory's old contents, and how many they are."""
    operation = mnemonic.partition("_atomic_")[2].removesuffix("_x2")
    dwords = 2 if mnemonic.endswith("_x2") else 1
    first = data + dwords * ROW_BYTES if operation == "cmpswap" else data
    locate(0, 4 * dwords, Access.ATOMIC)
    # Memory's own adder flushes f32 denormals, whatever MODE says.
    return out.compute(
        f"atomic_{_ATOMICS[operation]}{32 * dwords}", first, data, 0, rows=dwords
    ), dwords


def move_rows(out: Emitter, destination: int, source: int, count: int) -> None:
    for offset in range(0, count * ROW_BYTES, ROW_BYTES):
        out.emit("v_mov_b32", destination + offset, source + offset)


def _vector_access(out: Emitter, instruction: Instruction, locate: Locate, by_dword: bool) -> None:
    """What flat, global, scratch and unformatted buffer instructions have in common."""
    destination, data = (*instruction.destinations, None)[0], instruction.operands.get("vdata")
    if "_atomic_" in instruction.mnemonic:
        old, dwords = _atomic(out, instruction.mnemonic, locate, out.rows(data))
        if destination is not None:
            move_rows(out, out.destination(destination), old, dwords)
        return
    transfer = _transfer(instruction.mnemonic)
    if instruction.modifiers.get("lds"):
        locate(0, transfer.size, Access.READ)
        rows = out.temporary()
        transfer.move(out, rows)
        _exchange_with_lds(out, instruction, Transfer(False, 4), rows)
        return
    rows = out.rows(data) if destination is None else out.destination(destination)
    piece = transfer._replace(size=min(transfer.size, 4)) if by_dword else transfer
    for offset in range(0, transfer.size, piece.size):
        locate(offset, piece.size, piece.access)
        # With ECC, a register is only ever written whole.
        piece.move(out, rows + offset * LANES, keep_other_half=not out.chip.sram_ecc)


def _exchange_with_lds(
    out: Emitter, instruction: Instruction, transfer: Transfer, row: int
) -> None:
    """Each lane has a dword of LDS, counted from M0."""
    out.emit("address_lds", lane_addresses(out), instruction.modifiers["offset"])
    out.emit("check_lds", 4, transfer.access)
    transfer.move(out, row)


def m0_address(out: Emitter) -> int:
    return out.compute("v_and_b32", out.rows(M0), out.constant_row(0xFFFF))


def lane_addresses(out: Emitter) -> int:
    return out.compute("v_add_u32", m0_address(out), out.table(range(0, ROW_BYTES, 4)))


def _begin(out: Emitter, instruction: Instruction) -> bool:
    """False if there is nothing more to emit."""
    if instruction.modifiers.get("tfe"):
        raise Refusal("tfe serves partially resident textures, which are not simulated")
    if nullified(out, (*instruction.destinations, None)[0]):
        return False
    if instruction.modifiers.get("glc") and "_load_" in instruction.mnemonic:
        out.emit("fence")  # such a load must not pass an earlier store
    return True


def lower_flat(out: Emitter, instruction: Instruction) -> None:
    if not _begin(out, instruction):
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
            out.emit("check_flat", out.scalar(FLAT_SCRATCH), size, access)
        else:
            out.emit("check_global", size, access)

    _vector_access(out, instruction, locate, by_dword=False)


class _Buffer:
    """The addressing of a MUBUF or MTBUF instruction."""

    def __init__(self, out: Emitter, instruction: Instruction) -> None:
        self._out, self._modifiers = out, instruction.modifiers
        operands, modifiers = instruction.operands, instruction.modifiers
        self._descriptor = out.scalar(operands["srsrc"], 4)
        self._base = out.scalar(operands["soffset"])
        self._formatted = "_format_" in instruction.mnemonic
        self.format = self._descriptor + 12
        if instruction.encoding == "MTBUF":
            self.format = out.constant(typed_format(modifiers["dfmt"], modifiers["nfmt"]))
        self._indices = self._offsets = out.constant_row(0)
        if isinstance(vaddr := operands.get("vaddr"), Register):
            rows = out.rows(vaddr)
            if instruction.writes.intersection(vaddr.dwords()):  # wide loads use it repeatedly
                rows = out.compute("copy", rows, vaddr.count * ROW_BYTES, rows=vaddr.count)
            if modifiers["idxen"]:
                self._indices, rows = rows, rows + ROW_BYTES
            if modifiers["offen"]:
                self._offsets = rows

    def locate(self, extra: int, size: int, access: Access) -> None:
        self.locate_sized(extra, self._out.constant(size), access)

    def locate_sized(self, extra: int, size: int, access: Access) -> None:
        """`size` is a scalar operand."""
        offset, indexed = self._modifiers["offset"] + extra, self._modifiers.get("idxen", 0)
        vectors = self._indices, self._offsets
        controls = offset, indexed, self._formatted, self.format
        self._out.emit("address_buffer", self._descriptor, *vectors, self._base, *controls)
        self._out.emit("check_buffer", self._descriptor, size, access)


def lower_buffer(out: Emitter, instruction: Instruction) -> None:
    if "wbinvl1" in instruction.mnemonic:
        out.emit(instruction.mnemonic)
        return
    if not _begin(out, instruction):
        return
    buffer = _Buffer(out, instruction)
    if instruction.mnemonic == "buffer_store_lds_dword":
        row = out.temporary()
        _exchange_with_lds(out, instruction, Transfer(True, 4), row)
        buffer.locate(0, 4, Access.WRITE)
        Transfer(False, 4).move(out, row)
    elif match := _FORMATTED.search(instruction.mnemonic):
        verb, d16, high, components = match.groups()
        half = None if not d16 else 16 if high else 0
        (_load_format if verb == "load" else _store_format)(
            out, instruction, buffer, len(components), half
        )
    else:  # each dword has its own range check, and its own place when swizzled
        _vector_access(out, instruction, buffer.locate, by_dword=True)


def _load_format(
    out: Emitter, instruction: Instruction, buffer: _Buffer, count: int, half: int | None
) -> None:
    buffer.locate_sized(0, out.compute("format_size", buffer.format), Access.READ)
    components = out.compute("load_format", buffer.format, count, half is not None, rows=count)
    if instruction.modifiers.get("lds"):
        _exchange_with_lds(out, instruction, Transfer(False, 4), components)
        return
    rows = out.destination(instruction.operands["vdata"])
    if half is None:
        move_rows(out, rows, components, count)
        return
    for n in range(count):
        row = rows + n // 2 * ROW_BYTES
        base = out.constant_row(0) if out.chip.sram_ecc and n % 2 == 0 else row
        insert(out, row, components + n * ROW_BYTES, half + n % 2 * 16, 16, base)


def _store_format(
    out: Emitter, instruction: Instruction, buffer: _Buffer, count: int, half: int | None
) -> None:
    components = out.rows(instruction.operands["vdata"])
    if half is not None:
        packed, components = components, out.temporary(count)
        for n in range(count):
            shift = out.constant_row(half + n % 2 * 16)
            out.emit(
                "v_lshrrev_b32", components + n * ROW_BYTES, shift, packed + n // 2 * ROW_BYTES
            )
    buffer.locate_sized(0, out.compute("format_size", buffer.format), Access.WRITE)
    out.emit("store_format", components, buffer.format, count, half is not None)


def lower_scalar(out: Emitter, instruction: Instruction) -> None:
    """All but s_load_dword* pass through lane 0 of temporary rows, to share the vector steps."""
    name, operands, data = instruction.mnemonic, instruction.operands, instruction.operands["sdata"]
    assert isinstance(data, Register)
    if not _begin(out, instruction):
        return
    base, step = out.scalar(operands["sbase"], 2), out.scalar(operands.get("soffset"))

    def address(extra: int) -> None:
        offset = instruction.modifiers["offset"] + extra
        if name.startswith("s_buffer_"):
            out.emit("address_scalar_buffer", base, step, offset)
        else:
            out.emit("address_scalar", base, step, LANES if "scratch" in name else 1, offset)

    def locate(extra: int, size: int, access: Access) -> None:
        address(extra)
        out.emit("check_scalar", size, access, "scratch" in name)

    if name.startswith("s_load_"):
        address(0)
        out.emit("load_scalars", out.destination(data), 4 * data.count)
        return
    count = data.count
    rows = (
        out.temporary(count) if "_load_" in name else out.broadcast(out.scalar(data, count), count)
    )
    if "_atomic_" in name:
        rows, count = _atomic(out, name, locate, rows)
    else:
        piece = Transfer("_load_" in name, 4)
        for n in range(count):
            locate(4 * n, 4, piece.access)
            piece.move(out, rows + n * ROW_BYTES)
    for n in range(count if instruction.destinations else 0):
        out.emit("s_mov_b32", out.destination(data) + 4 * n, rows + n * ROW_BYTES)
