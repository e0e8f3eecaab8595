"""Records for MUBUF and MTBUF instructions."""

import re

from gcnsim.engine.emitter import Emitter
from gcnsim.engine.translate.arithmetic import insert
from gcnsim.engine.translate.memory import (
    Transfer,
    begin,
    exchange_with_lds,
    half_of,
    load_half,
    move_rows,
    vector_access,
)
from gcnsim.isa import Instruction, Register
from gcnsim.semantics.memory.formats import typed_format
from gcnsim.semantics.state import ROW_BYTES, Access

_FORMATTED = re.compile(r"_(load|store)_format(?:_d16)?(?:_hi)?_([xyzw]+)$")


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
        self._locate(extra, self._out.constant(size), access)

    def locate_element(self, access: Access) -> None:
        """As many bytes as the format has."""
        self._locate(0, self._out.compute("format_size", self.format, access), access)

    def _locate(self, extra: int, size: int, access: Access) -> None:
        """`size` is a scalar operand."""
        offset, indexed = self._modifiers["offset"], self._modifiers.get("idxen", 0)
        vectors = self._indices, self._offsets
        controls = offset, extra, indexed, self._formatted, self.format, size
        self._out.emit("address_buffer", self._descriptor, *vectors, self._base, *controls)
        self._out.emit("check_buffer", self._descriptor, size, access)


def lower(out: Emitter, instruction: Instruction) -> None:
    if "wbinvl1" in instruction.mnemonic:
        out.emit(instruction.mnemonic)
        return
    if not begin(out, instruction):
        return
    buffer = _Buffer(out, instruction)
    if instruction.mnemonic == "buffer_store_lds_dword":
        row = out.temporary()
        exchange_with_lds(out, instruction, Transfer(True, 4), row)
        buffer.locate(0, 4, Access.WRITE)
        Transfer(False, 4).move(out, row)
    elif match := _FORMATTED.search(instruction.mnemonic):
        verb, components = match.groups()
        convert = _load_format if verb == "load" else _store_format
        convert(out, instruction, buffer, len(components), half_of(instruction.mnemonic))
    else:  # each dword has its own range check, and its own place when swizzled
        vector_access(out, instruction, buffer.locate, by_dword=True)


def _load_format(
    out: Emitter, instruction: Instruction, buffer: _Buffer, count: int, half: int | None
) -> None:
    buffer.locate_element(Access.READ)
    components = out.compute("load_format", buffer.format, count, half is not None, rows=count)
    if instruction.modifiers.get("lds"):
        exchange_with_lds(out, instruction, Transfer(False, 4), components)
        return
    rows = out.destination(instruction.operands["vdata"])
    if half is None:
        move_rows(out, rows, components, count)
        return
    for n in range(count):
        row, value = rows + n // 2 * ROW_BYTES, components + n * ROW_BYTES
        if n % 2:
            insert(out, row, value, 16, 16, row)
        else:
            load_half(out, row, value, half)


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
    buffer.locate_element(Access.WRITE)
    out.emit("store_format", components, buffer.format, count, half is not None)
