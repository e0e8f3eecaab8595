"""Lowers buffer instructions, typed and untyped."""

from gcnsim.engine.emitter import Emitter
from gcnsim.engine.translate.arithmetic import insert
from gcnsim.engine.translate.memory import (
    begin,
    exchange_with_lds,
    load_half,
    memory_traits,
    move_rows,
    transfer,
    vector_access,
)
from gcnsim.isa import Instruction, Register
from gcnsim.semantics.memory.formats import typed_format
from gcnsim.semantics.state import ROW_BYTES, Access


class _Buffer:
    """The addressing of a MUBUF or MTBUF instruction."""

    def __init__(self, out: Emitter, instruction: Instruction) -> None:
        self._out, self._modifiers = out, instruction.modifiers
        operands, modifiers = instruction.operands, instruction.modifiers
        self._descriptor = out.scalar(operands["srsrc"], 4)
        self._base = out.scalar(operands["soffset"])
        self._formatted = bool(memory_traits(instruction).components)
        self.format = self._descriptor + 12
        if "dfmt" in modifiers:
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

    def translate(self, extra: int, size: int, kind: Access) -> None:
        self._address(extra, self._out.constant(size), kind)
        self._out.begin_access("buffer", kind, size)

    def translate_element(self, kind: Access) -> None:
        """Begin an access of as many bytes as the format has."""
        self._address(0, size := self._out.compute("format_size", self.format, kind), kind)
        self._out.begin_access("buffer", kind, 0, format_size=size)

    def _address(self, extra: int, size: int, kind: Access) -> None:
        """Emit the first two micro-ops of an access. `size` is a scalar operand."""
        offset, indexed = self._modifiers["offset"], self._modifiers.get("idxen", 0)
        vectors = self._indices, self._offsets
        controls = offset, extra, indexed, self._formatted, self.format, size
        self._out.emit("address_buffer", self._descriptor, *vectors, self._base, *controls)
        self._out.emit("check_buffer", self._descriptor, size, kind)


def lower(out: Emitter, instruction: Instruction) -> None:
    if not begin(out, instruction):
        return
    buffer, traits = _Buffer(out, instruction), memory_traits(instruction)
    if traits.kind == "store" and instruction.moves_through_lds:
        exchange_with_lds(out, instruction, Access.READ, row := out.temporary())
        buffer.translate(0, 4, Access.WRITE)
        transfer(out, row)
    elif traits.components:
        convert = _load_format if traits.kind == "load" else _store_format
        convert(out, instruction, buffer, traits.components, traits.half)
    else:
        vector_access(out, instruction, buffer.translate)


def _is_unpacked(instruction: Instruction) -> bool:
    """Say whether each half has a register of its own, as before GFX9."""
    traits = memory_traits(instruction)
    return traits.size == 4 * traits.components


def _load_format(
    out: Emitter, instruction: Instruction, buffer: _Buffer, count: int, half: int | None
) -> None:
    buffer.translate_element(Access.READ)
    components = out.temporary(count)
    out.move_data("load_format", components, buffer.format, count, half is not None)
    if instruction.moves_through_lds:
        exchange_with_lds(out, instruction, Access.WRITE, components)
        return
    rows = out.destination(instruction.operands["vdata"])
    if half is None or _is_unpacked(instruction):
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
    if half is not None and not _is_unpacked(instruction):
        packed, components = components, out.temporary(count)
        for n in range(count):
            shift = out.constant_row(half + n % 2 * 16)
            source = packed + n // 2 * ROW_BYTES
            out.emit("v_lshrrev_b32", components + n * ROW_BYTES, shift, source)
    buffer.translate_element(Access.WRITE)
    out.move_data("store_format", components, buffer.format, count, half is not None)
