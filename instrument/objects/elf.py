"""Edits an ELF file without moving any code or data that is in it.

New sections go after the end of the image, each in a segment of its own. A table that grows moves
to one last read-only segment, and the program headers move with it.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass
from struct import Struct

from gcnsim.codeobject import elf as e
from gcnsim.codeobject.region import FileRegion, align_up

_SHT_NULL, SHT_STRTAB, SHT_HASH, SHT_DYNAMIC, SHT_GNU_HASH = 0, 3, 5, 6, 0x6FFFFFF6
_ET_DYN = 3
_PT_DYNAMIC, _PT_NOTE, _PT_PHDR = 2, 4, 6
_PF_R = 4
_PAGE = 0x1000

_HEADER = Struct("<16sH14sQQIHHHHHH")
_SECTION = Struct("<IIQQQQIIQQ")
_SEGMENT = Struct("<IIQQQQQQ")
_DYNAMIC = Struct("<qQ")
RELOCATION = Struct("<QIIq")
R_AMDGPU_ABS64, R_AMDGPU_RELATIVE64 = 3, 13
_DT_STRTAB, _DT_RELA, _DT_RELASZ, _DT_RELAENT, _DT_STRSZ, _DT_SYMENT = 5, 7, 8, 9, 10, 11
_TABLE_TAGS = {4: SHT_HASH, 6: e.SHT_DYNSYM, 0x6FFFFEF5: SHT_GNU_HASH}  # each gives an address


@dataclass
class _Header:
    identity: bytes
    type: int
    machine_and_entry: bytes
    segments_offset: int
    sections_offset: int
    flags: int
    size: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    names_index: int


@dataclass
class SectionHeader:
    """An editable entry of the section table."""

    name_offset: int
    type: int
    flags: int
    address: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 1
    entry_size: int = 0


@dataclass
class _Segment:
    type: int
    flags: int
    offset: int
    address: int
    physical_address: int
    file_size: int
    memory_size: int
    alignment: int


def pack_note(owner: bytes, kind: int, contents: bytes) -> bytes:
    header = e.NOTE.pack(len(owner) + 1, len(contents), kind)
    return header + _padded(owner + b"\0") + _padded(contents)


def _padded(data: bytes) -> bytes:
    return data.ljust(align_up(len(data), 4), b"\0")


class ElfEditor:
    """A copy of an ELF file, to which sections are added and whose tables are replaced."""

    def __init__(self, file: FileRegion) -> None:
        self.file = file
        self._data = bytearray(file.view)
        header = self._header = _Header(*file.unpack(_HEADER, 0, "the ELF header"))
        if not 0 < header.names_index < header.section_count < e.SHN_LORESERVE - 64:
            raise file.error("a section table with extended numbering cannot be rewritten")
        sections = self._table(_SECTION, header.sections_offset, header.section_count)
        segments = self._table(_SEGMENT, header.segments_offset, header.segment_count)
        self.sections = [SectionHeader(*row) for row in sections]
        self._segments = [_Segment(*row) for row in segments]
        self._resized: dict[int, bytes] = {}  # by section
        self._dropped: set[int] = set()
        for section in self.sections:
            if section.type != e.SHT_NOBITS:
                file.part(section.offset, section.size, "a section")

    def indices(self, *types: int) -> list[int]:
        return [index for index, section in enumerate(self.sections) if section.type in types]

    def contents(self, index: int) -> FileRegion:
        if index in self._resized:
            return FileRegion(memoryview(self._resized[index]), self.file.origin)
        if index >= len(self.sections):
            raise self.file.error(f"corrupt: it refers to section {index} of {len(self.sections)}")
        section = self.sections[index]
        data = self._data[section.offset : section.offset + section.size]
        return FileRegion(memoryview(data), self.file.origin)

    def replace(self, index: int, contents: bytes) -> None:
        """Give a table new contents. Only a table may move: no instruction knows its address."""
        section = self.sections[index]
        if index not in self._resized and len(contents) == section.size:
            self._data[section.offset : section.offset + section.size] = contents
        else:
            self._resized[index] = contents

    def drop(self, index: int) -> None:
        """Leave a section out of the file's section table."""
        self.sections[index].type = _SHT_NULL
        self._dropped.add(index)

    def make_shared(self, addresses: Mapping[int, int]) -> None:
        """Make an unlinked file a shared one, with a segment for each section in `addresses`."""
        self._header.type, self._header.segment_size = _ET_DYN, _SEGMENT.size
        self._segments = []
        for index, address in addresses.items():
            section = self.sections[index]
            section.address = address
            stored = 0 if section.type == e.SHT_NOBITS else section.size
            alignment = math.gcd(address - section.offset, _PAGE)
            extent = section.offset, address, address, stored, section.size, alignment
            if section.size:
                self._segments.append(_Segment(e.PT_LOAD, _permissions(section.flags), *extent))
        # LLVM keeps the names of sections and of symbols in one table, until they are linked.
        self.sections[self._header.names_index].name_offset = self._name(".shstrtab")

    def write(self, address: int, data: bytes) -> None:
        """Overwrite bytes that a segment loads from the file."""
        (offset,) = (
            segment.offset + address - segment.address
            for segment in self._loads()
            if 0 <= address - segment.address <= segment.file_size - len(data)
        )
        self._data[offset : offset + len(data)] = data

    @property
    def next_page(self) -> int:
        """The address of the first page after the end of the image."""
        return align_up(max(load.address + load.memory_size for load in self._loads()), _PAGE)

    def add_segment(self, name: str, flags: int, address: int, size: int, data: bytes) -> int:
        """Add a loaded section, and return its index. What `data` does not fill is zero."""
        self._data += bytes((address - len(self._data)) % _PAGE if data else 0)
        # Nothing is read from the file for zeros, but offset and address must still agree.
        offset = len(self._data) if data else address % _PAGE
        stored = size if data else 0
        self._add_load(
            _Segment(e.PT_LOAD, _permissions(flags), offset, address, address, stored, size, _PAGE)
        )
        self._data += data.ljust(stored, b"\0")
        kind, alignment = e.SHT_PROGBITS if data else e.SHT_NOBITS, min(address & -address, 256)
        section = SectionHeader(self._name(name), kind, flags | e.SHF_ALLOC, address, offset, size)
        section.alignment = alignment
        self.sections.append(section)
        return len(self.sections) - 1

    def add_table(self, name: str, section: SectionHeader, contents: bytes) -> int:
        """Add a section that gets its place when the file is finished, and return its index."""
        section.name_offset = self._name(name)
        self.sections.append(section)
        self._resized[len(self.sections) - 1] = contents
        return len(self.sections) - 1

    def add_dynamic(self, names: int) -> None:
        """Add a dynamic section for the symbol and hash tables. `names` is their string table."""
        tags = {**dict.fromkeys(_TABLE_TAGS, 0), _DT_STRTAB: 0, _DT_STRSZ: 0}
        entries = _dynamic_entries(tags | {_DT_SYMENT: e.SYMBOL.size}) + bytes(_DYNAMIC.size)
        table = SectionHeader(0, SHT_DYNAMIC, e.SHF_ALLOC, link=names, alignment=8)
        table.entry_size = _DYNAMIC.size
        self.add_table(".dynamic", table, entries)

    def add_notes(self, name: str, notes: bytes) -> None:
        """Add a section of notes. It is loaded, so that stripping the file keeps it."""
        self.add_table(name, SectionHeader(0, e.SHT_NOTE, e.SHF_ALLOC, alignment=4), notes)

    def dynamic_relocations(self) -> int | None:
        """Return the section whose relocations the loader applies, if there is one."""
        tables = self.indices(e.SHT_RELA)
        return next((index for index in tables if self.sections[index].flags & e.SHF_ALLOC), None)

    def add_relocations(self, entries: bytes) -> None:
        if (index := self.dynamic_relocations()) is not None:
            self.replace(index, bytes(self.contents(index).view) + entries)
            return
        (symbols,), (dynamic,) = self.indices(e.SHT_DYNSYM), self.indices(SHT_DYNAMIC)
        table = SectionHeader(0, e.SHT_RELA, e.SHF_ALLOC, link=symbols, alignment=8)
        table.entry_size = RELOCATION.size
        self.add_table(".rela.dyn", table, entries)
        added = _dynamic_entries({_DT_RELA: 0, _DT_RELASZ: 0, _DT_RELAENT: RELOCATION.size})
        self.replace(dynamic, added + bytes(self.contents(dynamic).view))
        self.sections[dynamic].flags &= ~e.SHF_WRITE

    def index_of(self, name: str) -> int | None:
        names = e.StringTable(self.contents(self._header.names_index))
        return next((n for n, s in enumerate(self.sections) if names[s.name_offset] == name), None)

    def finish(self) -> bytes:
        offset = self._align(8)
        address = self.next_page + offset % _PAGE
        self._add_load(tables := _Segment(e.PT_LOAD, _PF_R, offset, address, address, 0, 0, _PAGE))
        for index in [*self._resized]:
            section = self.sections[index]
            if section.flags & e.SHF_ALLOC:
                self._move(index)
                section.address = tables.address + section.offset - tables.offset
        self._update_dynamic()
        self._append_program_headers(tables)
        for index in [*self._resized]:
            self._move(index)
        self._sort_sections()
        # HIP works out a file's size from this table, so it comes last.
        header = self._header
        header.sections_offset, header.section_count = self._align(8), len(self.sections)
        self._data += b"".join(_SECTION.pack(*astuple(section)) for section in self.sections)
        _HEADER.pack_into(self._data, 0, *astuple(header))
        return bytes(self._data)

    def _table(self, row: Struct, offset: int, count: int) -> Iterator[tuple[int, ...]]:
        return self.file.part(offset, count * row.size, "a header table").rows(row, "a table")

    def _loads(self) -> list[_Segment]:
        return [segment for segment in self._segments if segment.type == e.PT_LOAD]

    def _name(self, name: str) -> int:
        names = bytes(self.contents(self._header.names_index).view)
        self.replace(self._header.names_index, names + name.encode() + b"\0")
        return len(names)

    def _align(self, alignment: int) -> int:
        self._data += bytes(-len(self._data) % alignment)
        return len(self._data)

    def _add_load(self, load: _Segment) -> None:
        last = max(self._loads(), key=lambda segment: segment.address)
        self._segments.insert(self._segments.index(last) + 1, load)

    def _move(self, index: int) -> None:
        section, contents = self.sections[index], self._resized.pop(index)
        self._data[section.offset : section.offset + section.size] = bytes(section.size)
        section.offset, section.size = self._align(8), len(contents)
        self._data += contents

    def _rank(self, index: int) -> tuple[bool, bool]:
        """Return a section's sort key.

        Loaded sections come first, as llvm-strip drops the rest and renumbers no dynamic symbol.
        ROCm's loader reads only the last section of notes, and v2 states its version in a note.
        """
        section = self.sections[index]
        notes = e.notes_in(self.contents(index)) if section.type == e.SHT_NOTE else ()
        return not section.flags & e.SHF_ALLOC, any(note.owner == b"AMD" for note in notes)

    def _sort_sections(self) -> None:
        kept = (index for index in range(1, len(self.sections)) if index not in self._dropped)
        order = [0, *sorted(kept, key=self._rank)]
        renumbered = {old: new for new, old in enumerate(order)}
        self.sections = [self.sections[index] for index in order]
        self._header.names_index = renumbered[self._header.names_index]
        for section in self.sections:
            section.link = renumbered.get(section.link, section.link)
            if section.type in (e.SHT_RELA, e.SHT_REL):
                section.info = renumbered.get(section.info, section.info)
            elif section.type in (e.SHT_SYMTAB, e.SHT_DYNSYM):
                for offset in range(section.offset, section.offset + section.size, e.SYMBOL.size):
                    symbol = e.SymbolEntry(*e.SYMBOL.unpack_from(self._data, offset))
                    moved = symbol._replace(section=renumbered.get(symbol.section, symbol.section))
                    e.SYMBOL.pack_into(self._data, offset, *moved)

    def _update_dynamic(self) -> None:
        known = {
            tag: self.sections[index].address
            for tag, kind in _TABLE_TAGS.items()
            for index in self.indices(kind)
        }
        if (table := self.dynamic_relocations()) is not None:
            known |= {_DT_RELA: self.sections[table].address, _DT_RELASZ: self.sections[table].size}
        for index in self.indices(SHT_DYNAMIC):
            names = self.sections[index].link
            known |= {
                _DT_STRSZ: len(self.contents(names)),
                _DT_STRTAB: self.sections[names].address,
            }
            rows = self.contents(index).rows(_DYNAMIC, "the dynamic section")
            entries = (_DYNAMIC.pack(tag, known.get(tag, value)) for tag, value in rows)
            self.replace(index, b"".join(entries))

    def _append_program_headers(self, tables: _Segment) -> None:
        views = {e.SHT_NOTE: _PT_NOTE, SHT_DYNAMIC: _PT_DYNAMIC}
        segments = [each for each in self._segments if each.type not in (*views.values(), _PT_PHDR)]
        for each in self.sections:
            if each.type in views and each.flags & e.SHF_ALLOC:
                kind = views[each.type]
                segments.append(_view(kind, each.offset, each.address, each.size, each.alignment))
        offset, size = self._align(8), (len(segments) + 1) * _SEGMENT.size
        address = tables.address + offset - tables.offset
        segments.insert(0, _view(_PT_PHDR, offset, address, size, 8))
        tables.file_size = tables.memory_size = offset + size - tables.offset
        self._data += b"".join(_SEGMENT.pack(*astuple(segment)) for segment in segments)
        self._header.segments_offset, self._header.segment_count = offset, len(segments)


def _permissions(section_flags: int) -> int:
    writable = e.PF_W if section_flags & e.SHF_WRITE else 0
    return _PF_R | writable | (e.PF_X if section_flags & e.SHF_EXECINSTR else 0)


def _dynamic_entries(tags: Mapping[int, int]) -> bytes:
    return b"".join(_DYNAMIC.pack(*tag) for tag in tags.items())


def _view(kind: int, offset: int, address: int, size: int, alignment: int) -> _Segment:
    """Make a program header that points into a loaded segment."""
    return _Segment(kind, _PF_R, offset, address, address, size, size, alignment)
