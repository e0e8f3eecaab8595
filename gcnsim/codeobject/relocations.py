"""Applies relocations, which fill in the addresses that depend on where things are loaded."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from struct import Struct
from typing import Literal, NamedTuple

import numpy as np

from gcnsim.codeobject import elf as e
from gcnsim.codeobject.layout import ImageLayout, Segment
from gcnsim.codeobject.region import FileRegion, align_up

Resolver = Callable[[str], int | None]

_ROWS = {e.SHT_RELA: Struct("<QIIq"), e.SHT_REL: Struct("<QII")}
_POINTER_SIZE = 8


class _Kind(NamedTuple):
    """A relocation type. Its value is `start + addend`, less its own address if `relative`."""

    number: int
    size: int
    start: Literal["symbol", "slot", "base"] = "symbol"
    relative: bool = False
    part: Literal["whole", "low", "high", "branch"] = "whole"


_KINDS = {
    "R_AMDGPU_ABS32_LO": _Kind(1, 4, part="low"),
    "R_AMDGPU_ABS32_HI": _Kind(2, 4, part="high"),
    "R_AMDGPU_ABS64": _Kind(3, 8),
    "R_AMDGPU_REL32": _Kind(4, 4, relative=True),
    "R_AMDGPU_REL64": _Kind(5, 8, relative=True),
    "R_AMDGPU_ABS32": _Kind(6, 4),
    "R_AMDGPU_GOTPCREL": _Kind(7, 4, "slot", relative=True),
    "R_AMDGPU_GOTPCREL32_LO": _Kind(8, 4, "slot", relative=True, part="low"),
    "R_AMDGPU_GOTPCREL32_HI": _Kind(9, 4, "slot", relative=True, part="high"),
    "R_AMDGPU_REL32_LO": _Kind(10, 4, relative=True, part="low"),
    "R_AMDGPU_REL32_HI": _Kind(11, 4, relative=True, part="high"),
    "R_AMDGPU_RELATIVE64": _Kind(13, 8, "base"),
    "R_AMDGPU_REL16": _Kind(14, 2, relative=True, part="branch"),
}
_KIND_NAMES = {kind.number: name for name, kind in _KINDS.items()}
_R_AMDGPU_NONE = 0


@dataclass(frozen=True)
class Relocation:
    """A field of the image that is filled in when the code object is loaded."""

    address: int
    kind: str  # such as "R_AMDGPU_ABS64"
    symbol: str  # empty if there is none
    addend: int
    symbol_address: int | None = None  # where the symbol is defined in this code object
    weak: bool = False

    @property
    def is_static(self) -> bool:
        """Whether its value depends neither on the load address nor on another object."""
        kind, is_defined = _KINDS[self.kind], self.symbol_address is not None
        if kind.relative:
            return is_defined or kind.start == "slot"
        return kind.start == "symbol" and not is_defined and not self.symbol


class Linker:
    """Applies the relocations of a code object's loaded contents.

    Unlinked code finds outside symbols through a global offset table that does not exist yet.
    One is laid out after the last section, with a relocation for each slot as a linker would make.
    """

    def __init__(self, elf: e.Elf, layout: ImageLayout) -> None:
        self._file, self._layout = elf.file, layout
        self._stored = list(layout.segments)
        self.relocations = list(_loaded_relocations(elf, layout))
        self._slots: dict[tuple[str, int | None], int] = {}
        self._add_offset_table(align_up(layout.end, _POINTER_SIZE))

    @cached_property
    def segments(self) -> list[Segment]:
        """The segments. An unlinked object's have the static relocations applied."""
        if self._layout.linked:
            return self._stored
        contents = {each.address: memoryview(bytearray(each.data)) for each in self._stored}
        for relocation in (each for each in self.relocations if each.is_static):
            field = self._field(relocation, 0, lambda _: None)
            start = self._layout.segment_at(relocation.address, len(field), "a relocation").address
            contents[start][relocation.address - start :][: len(field)] = field
        return [replace(each, data=contents[each.address].toreadonly()) for each in self._stored]

    def image(self, base: int, resolve: Resolver) -> memoryview:
        size = max((segment.end for segment in self.segments), default=0)
        image = np.zeros(size, np.uint8).data  # whose zeros cost nothing until they are used
        for segment in self.segments:
            image[segment.address : segment.address + len(segment.data)] = segment.data
        for relocation in self.relocations:
            field = self._field(relocation, base, resolve)
            image[relocation.address : relocation.address + len(field)] = field
        return image

    def _field(self, relocation: Relocation, base: int, resolve: Resolver) -> bytes:
        kind = _KINDS[relocation.kind]
        value = base + relocation.addend
        if kind.start == "symbol":
            value = self._symbol_value(relocation, base, resolve) + relocation.addend
        elif kind.start == "slot":
            value += self._slots[relocation.symbol, relocation.symbol_address]
        if kind.relative:
            value -= base + relocation.address

        bits = 8 * kind.size
        if kind.part == "high":
            value >>= 32
        elif kind.part == "branch":
            value = (value - 4) // 4
        fits = -(1 << bits - 1) <= value < 1 << bits - kind.relative
        if not fits and bits < 64 and kind.part in ("whole", "branch"):
            raise self._file.error(
                f"{relocation.symbol} is out of range of the {relocation.kind}"
                f" at {relocation.address:#x}"
            )
        return (value % (1 << bits)).to_bytes(kind.size, "little")

    def _symbol_value(self, relocation: Relocation, base: int, resolve: Resolver) -> int:
        if relocation.symbol_address is not None:
            return base + relocation.symbol_address
        address = resolve(relocation.symbol) if relocation.symbol else 0
        if address is None and not relocation.weak:
            raise self._file.error(
                f"undefined symbol {relocation.symbol}; load the object that defines it too,"
                " or give an array for it with symbols= or --symbol"
            )
        return address or 0

    def _add_offset_table(self, start: int) -> None:
        for use in tuple(self.relocations):
            key = use.symbol, use.symbol_address
            if _KINDS[use.kind].start == "slot" and key not in self._slots:
                slot = self._slots[key] = start + _POINTER_SIZE * len(self._slots)
                self.relocations.append(
                    Relocation(slot, "R_AMDGPU_ABS64", use.symbol, 0, use.symbol_address, use.weak)
                )
        if self._slots:
            size = _POINTER_SIZE * len(self._slots)
            self._stored.append(Segment(start, size, memoryview(bytes(size)), False, False))


def relocate_debug_section(
    elf: e.Elf, layout: ImageLayout, index: int, contents: FileRegion
) -> bytearray:
    """Return an unlinked object's debug section, with its addresses and offsets filled in."""
    data = bytearray(contents.view)
    for table in elf.sections:
        if table.type in _ROWS and table.info == index:
            for entry in _entries(elf, table):
                size = _KINDS[entry.kind].size
                field = contents.part(entry.offset, size, "a debug relocation")
                address = layout.address_of(entry.symbol)
                value = (entry.symbol.value if address is None else address) + entry.addend(field)
                value %= 1 << 8 * size
                data[entry.offset : entry.offset + size] = value.to_bytes(size, "little")
    return data


class _RelocationRow(NamedTuple):
    offset: int
    kind: str
    symbol: e.SymbolEntry
    explicit_addend: int | None

    def addend(self, field: FileRegion) -> int:
        if self.explicit_addend is None:
            return int.from_bytes(field.view, "little", signed=True)
        return self.explicit_addend


def _entries(elf: e.Elf, table: e.Section) -> Iterator[_RelocationRow]:
    rows = elf.contents(table).rows(_ROWS[table.type], "a relocation table")
    for offset, number, symbol_index, *addend in rows:
        if number == _R_AMDGPU_NONE:
            continue
        if number not in _KIND_NAMES:
            raise elf.file.error(f"relocation type {number} at {offset:#x} is not supported")
        symbol = elf.symbol(elf.section(table.link), symbol_index)
        yield _RelocationRow(offset, _KIND_NAMES[number], symbol, addend[0] if addend else None)


def _loaded_relocations(elf: e.Elf, layout: ImageLayout) -> Iterator[Relocation]:
    for table in elf.sections:
        if table.type not in _ROWS:
            continue
        # In a linked object, a table that is not itself loaded has been applied already.
        if not (table if layout.linked else elf.section(table.info)).flags & e.SHF_ALLOC:
            continue
        start = layout.section_addresses.get(table.info, 0)
        names = elf.strings(elf.section(table.link).link)
        for entry in _entries(elf, table):
            address, symbol = start + entry.offset, entry.symbol
            addend = entry.addend(layout.read(address, _KINDS[entry.kind].size, "a relocation"))
            if symbol.section == e.SHN_ABS and _KINDS[entry.kind].start == "symbol":
                yield Relocation(address, entry.kind, "", addend + symbol.value)
                continue
            if symbol.type == e.STT_SECTION:
                name = elf.name(elf.section(symbol.section))
            else:
                name = names[symbol.name_offset]
            weak = symbol.binding == e.STB_WEAK
            yield Relocation(address, entry.kind, name, addend, layout.address_of(symbol), weak)
