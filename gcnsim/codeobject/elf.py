"""Reads the tables of a 64-bit little-endian ELF file.

pyelftools builds an object for each entry. That is too slow for libraries with a million symbols,
so the few fixed layouts are unpacked here.
"""

from collections.abc import Iterator
from functools import cached_property
from struct import Struct, pack_into
from typing import NamedTuple

from gcnsim.codeobject.region import FileRegion, align_up

MAGIC = b"\x7fELF"
EM_AMDGPU = 224
ET_REL = 1
PT_LOAD = 1
PF_X, PF_W = 1, 2
SHT_PROGBITS, SHT_SYMTAB, SHT_RELA, SHT_NOTE, SHT_NOBITS, SHT_REL, SHT_DYNSYM = 1, 2, 4, 7, 8, 9, 11
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR, SHF_COMPRESSED = 1, 2, 4, 0x800
SHN_UNDEF, SHN_LORESERVE, SHN_ABS, SHN_XINDEX = 0, 0xFF00, 0xFFF1, 0xFFFF
STB_LOCAL, STB_GLOBAL, STB_WEAK = 0, 1, 2
STT_OBJECT, STT_FUNC, STT_SECTION, STT_AMDGPU_HSA_KERNEL = 1, 2, 3, 10
STV_INTERNAL, STV_HIDDEN = 1, 2

_MOST_SHARING = 64  # names may overlap in a string table, up to this many times its size
_CLASS_64_LITTLE_ENDIAN = b"\x02\x01"
_HEADER = Struct("<4x2sxBB7xHH12xQQI4xH2xHH")
_SECTION = Struct("<IIQQQQIIQ8x")
_SECTIONS_OFFSET_AT, _SECTION_COUNT_AT = 40, 60  # in the ELF header
_SECTION_EXTENT_AT = 24  # of the offset and the size, in a section's entry
_PROGRAM_HEADER = Struct("<IIQQ8xQQ8x")
SYMBOL = Struct("<IBBHQQ")
NOTE = Struct("<III")


class Header(NamedTuple):
    """The fields of the ELF header that are used here."""

    format: bytes
    os_abi: int
    abi_version: int
    type: int
    machine: int
    program_headers_offset: int
    sections_offset: int
    flags: int
    program_header_count: int
    section_count: int
    section_names_index: int


class Section(NamedTuple):
    """An entry of the section table."""

    name_offset: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int


class ProgramHeader(NamedTuple):
    """An entry of the program header table, which describes a segment."""

    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int


class SymbolEntry(NamedTuple):
    """An entry of a symbol table, as it is stored."""

    name_offset: int
    info: int
    visibility: int
    section: int
    value: int
    size: int

    @property
    def type(self) -> int:
        return self.info & 0xF

    @property
    def binding(self) -> int:
        return self.info >> 4

    @property
    def is_exported(self) -> bool:
        is_hidden = self.visibility & 3 in (STV_INTERNAL, STV_HIDDEN)
        return self.binding != STB_LOCAL and not is_hidden

    @property
    def in_section(self) -> bool:
        return SHN_UNDEF < self.section < SHN_LORESERVE


class Note(NamedTuple):
    """An ELF note, whose owner and type say what its contents mean."""

    owner: bytes
    type: int
    contents: FileRegion


class StringTable:
    """A section of NUL-terminated names, indexed by offset."""

    def __init__(self, region: FileRegion) -> None:
        self._region = region
        self._text = bytes(region.view)
        self._names: dict[int, str] = {}
        self._room = _MOST_SHARING * len(region)

    def __getitem__(self, offset: int) -> str:
        if offset not in self._names:
            end = self._text.find(0, offset)
            if end < 0:
                raise self._region.error(f"corrupt: no name at offset {offset:,} of a string table")
            self._room -= end - offset
            if self._room < 0:
                raise self._region.error("corrupt: a string table's names overlap too much")
            self._names[offset] = self._text[offset:end].decode(errors="replace")
        return self._names[offset]


class Elf:
    """An ELF file, whose tables are unpacked when they are first used."""

    def __init__(self, file: FileRegion) -> None:
        if not file.startswith(MAGIC):
            raise file.error("not a code object: it does not begin as an ELF file does")
        self.file = file
        self._string_tables: dict[int, StringTable] = {}
        self.header = Header(*file.unpack(_HEADER, 0, "the ELF header"))
        if self.header.format != _CLASS_64_LITTLE_ENDIAN:
            raise file.error("not a code object: only 64-bit little-endian ELF is supported")

    @cached_property
    def sections(self) -> list[Section]:
        offset, what = self.header.sections_offset, "the section table"
        if not offset:
            raise self.file.error("ELF files stripped of their section table are not supported")
        # A count too large for the header is kept in the first section.
        first = Section(*self.file.unpack(_SECTION, offset, what))
        count = self.header.section_count or first.size
        if not count:
            raise self.file.error("corrupt: the section table is empty")
        table = self.file.part(offset, count * _SECTION.size, what)
        sections = [Section(*row) for row in table.rows(_SECTION, what)]
        # Sections that shared their bytes could make a small file any amount of work.
        if sum(each.size for each in sections[1:] if each.type != SHT_NOBITS) > len(self.file):
            raise self.file.error("truncated or corrupt: its sections hold more bytes than it has")
        return sections

    def section(self, index: int) -> Section:
        if index >= len(self.sections):
            raise self.file.error(f"corrupt: it refers to section {index} of {len(self.sections)}")
        return self.sections[index]

    def name(self, section: Section) -> str:
        index = self.header.section_names_index
        names = self.strings(self.sections[0].link if index == SHN_XINDEX else index)
        return names[section.name_offset]

    def section_named(self, name: str) -> Section | None:
        return next((each for each in self.sections if self.name(each) == name), None)

    def with_section(self, name: str, contents: bytes) -> bytes:
        """Return the file with one more section, which is not loaded."""
        header, data = self.header, bytearray(self.file.view)
        table = data[header.sections_offset :][: len(self.sections) * _SECTION.size]
        old_names = bytes(self.contents(self.section(header.section_names_index)).view)
        names = old_names + name.encode() + b"\0"
        extent = header.section_names_index * _SECTION.size + _SECTION_EXTENT_AT
        pack_into("<QQ", table, extent, len(data), len(names))
        data += names
        table += _SECTION.pack(
            len(old_names), SHT_PROGBITS, 0, 0, len(data), len(contents), 0, 0, 1
        )
        data += contents + bytes(-(len(data) + len(contents)) % 8)
        pack_into("<Q", data, _SECTIONS_OFFSET_AT, len(data))
        pack_into("<H", data, _SECTION_COUNT_AT, len(self.sections) + 1)
        return bytes(data + table)  # HIP works out a file's size from the table, so it comes last

    def contents(self, section: Section) -> FileRegion:
        if section.type == SHT_NOBITS:
            return self.file.part(0, 0, "a section")
        return self.file.part(section.offset, section.size, "a section")

    def strings(self, index: int) -> StringTable:
        if index not in self._string_tables:
            self._string_tables[index] = StringTable(self.contents(self.section(index)))
        return self._string_tables[index]

    def program_headers(self) -> list[ProgramHeader]:
        what = "the program header table"
        size = self.header.program_header_count * _PROGRAM_HEADER.size
        table = self.file.part(self.header.program_headers_offset, size, what)
        return [ProgramHeader(*row) for row in table.rows(_PROGRAM_HEADER, what)]

    def symbol(self, table: Section, index: int) -> SymbolEntry:
        return SymbolEntry(*self.contents(table).unpack(SYMBOL, index * SYMBOL.size, "a symbol"))

    def defined_symbols(self) -> Iterator[tuple[str, SymbolEntry]]:
        """Yield the named symbols that lie in a section. An exported one may come twice."""
        for table in self.sections:
            if table.type in (SHT_SYMTAB, SHT_DYNSYM):
                names = self.strings(table.link)
                for row in self.contents(table).rows(SYMBOL, "a symbol table"):
                    entry = SymbolEntry(*row)
                    if entry.in_section and entry.name_offset:
                        yield names[entry.name_offset], entry

    def notes(self) -> Iterator[Note]:
        for section in self.sections:
            if section.type == SHT_NOTE:
                yield from notes_in(self.contents(section))


def notes_in(rest: FileRegion) -> Iterator[Note]:
    while rest:
        owner_size, size, kind = rest.unpack(NOTE, 0, "a note")
        owner = bytes(rest.part(NOTE.size, owner_size, "a note's owner").view)
        start = align_up(NOTE.size + owner_size, 4)
        yield Note(owner.rstrip(b"\0"), kind, rest.part(start, size, "a note"))
        rest = rest.after(align_up(start + size, 4))
