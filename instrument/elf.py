"""Edits a linked ELF file without moving any code or data that is in it.

New sections go after the end of the image, each in a segment of its own. A table that grows moves
to one last read-only segment, and the program headers move with it.
"""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from struct import Struct

from gcnsim.codeobject import elf as e
from gcnsim.codeobject.region import Region, align_up

SHT_PROGBITS, SHT_HASH, SHT_DYNAMIC, SHT_GNU_HASH = 1, 5, 6, 0x6FFFFFF6
_PT_NOTE, _PT_PHDR = 4, 6
_PF_R = 4
_PAGE = 0x1000

SYMBOL = Struct("<IBBHQQ")
_HEADER = Struct("<32sQQIHHHHHH")
_SECTION = Struct("<IIQQQQIIQQ")
_SEGMENT = Struct("<IIQQQQQQ")
_DYNAMIC = Struct("<qQ")
_NOTE = Struct("<III")
# DT_HASH, DT_STRTAB, DT_SYMTAB and DT_GNU_HASH
_ADDRESS_TAGS, _DT_STRSZ = (4, 5, 6, 0x6FFFFEF5), 10


@dataclass
class _Header:
    identity: bytes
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
class Section:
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
    header = _NOTE.pack(len(owner) + 1, len(contents), kind)
    return header + _padded(owner + b"\0") + _padded(contents)


def unpack_notes(rest: Region) -> Iterator[e.Note]:
    while rest:
        owner_size, size, kind = rest.unpack(_NOTE, 0, "a note")
        owner = bytes(rest.part(_NOTE.size, owner_size, "a note's owner").view)
        start = align_up(_NOTE.size + owner_size, 4)
        yield e.Note(owner.rstrip(b"\0"), kind, rest.part(start, size, "a note"))
        rest = rest.after(align_up(start + size, 4))


def _padded(data: bytes) -> bytes:
    return data.ljust(align_up(len(data), 4), b"\0")


class ElfEditor:
    def __init__(self, file: Region) -> None:
        self.file = file
        self._data = bytearray(file.view)
        header = self._header = _Header(*file.unpack(_HEADER, 0, "the ELF header"))
        if not 0 < header.names_index < header.section_count < e.SHN_LORESERVE - 3:
            raise file.error("a section table with extended numbering cannot be rewritten")
        sections = self._table(_SECTION, header.sections_offset, header.section_count)
        segments = self._table(_SEGMENT, header.segments_offset, header.segment_count)
        self.sections = [Section(*row) for row in sections]
        self._segments = [_Segment(*row) for row in segments]
        self._resized: dict[int, bytes] = {}  # by section
        for section in self.sections:
            if section.type != e.SHT_NOBITS:
                file.part(section.offset, section.size, "a section")

    def indices(self, *types: int) -> list[int]:
        return [index for index, section in enumerate(self.sections) if section.type in types]

    def contents(self, index: int) -> Region:
        if index in self._resized:
            return Region(memoryview(self._resized[index]), self.file.origin)
        if index >= len(self.sections):
            raise self.file.error(f"corrupt: it refers to section {index} of {len(self.sections)}")
        section = self.sections[index]
        return self.file.part(section.offset, section.size, "a section")

    def replace(self, index: int, contents: bytes) -> None:
        """Give a table new contents. Only a table may move: no instruction knows its address."""
        section = self.sections[index]
        if index not in self._resized and len(contents) == section.size:
            self._data[section.offset : section.offset + section.size] = contents
        else:
            self._resized[index] = contents

    def write(self, address: int, data: bytes) -> None:
        """Overwrite bytes that a segment loads from the file."""
        (offset,) = (
            segment.offset + address - segment.address
            for segment in self._loads()
            if 0 <= address - segment.address <= segment.file_size - len(data)
        )
        self._data[offset : offset + len(data)] = data

    def add_segment(self, name: str, flags: int, size: int, alignment: int) -> tuple[int, int]:
        """The index and address of a new section of zeros, which has `flags` and is loaded."""
        permissions = _PF_R
        permissions |= e.PF_W if flags & e.SHF_WRITE else 0
        permissions |= e.PF_X if flags & e.SHF_EXECINSTR else 0
        load = self._start_load(permissions, alignment)
        load.file_size = load.memory_size = size
        self._data += bytes(size)
        section = Section(self._name(name), SHT_PROGBITS, flags | e.SHF_ALLOC, alignment=alignment)
        section.address, section.offset, section.size = load.address, load.offset, size
        self.sections.append(section)
        return len(self.sections) - 1, load.address

    def add_notes(self, name: str, notes: bytes) -> None:
        """They are loaded, so that stripping the file keeps them."""
        self.sections.append(Section(self._name(name), e.SHT_NOTE, e.SHF_ALLOC, alignment=4))
        self._resized[len(self.sections) - 1] = notes

    def finish(self) -> bytes:
        tables = self._start_load(_PF_R, 8)
        moves = {}
        for index in self._resized:
            section = self.sections[index]
            if section.flags & e.SHF_ALLOC:
                old_address = section.address
                self._move(index)
                section.address = tables.address + section.offset - tables.offset
                moves[old_address] = section.address
        self._update_dynamic(moves)
        self._append_program_headers(tables)
        for index in self._resized:
            if not self.sections[index].flags & e.SHF_ALLOC:
                self._move(index)
        self._put_loaded_sections_first()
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

    def _start_load(self, permissions: int, alignment: int) -> _Segment:
        """An empty segment at the end of the file, on a fresh page after the end of the image."""
        last = max(self._loads(), key=lambda segment: segment.address)
        offset = self._align(alignment)
        address = align_up(last.address + last.memory_size, _PAGE) + offset % _PAGE
        load = _Segment(e.PT_LOAD, permissions, offset, address, address, 0, 0, _PAGE)
        self._segments.insert(self._segments.index(last) + 1, load)
        return load

    def _move(self, index: int) -> None:
        section, contents = self.sections[index], self._resized[index]
        self._data[section.offset : section.offset + section.size] = bytes(section.size)
        section.offset, section.size = self._align(8), len(contents)
        self._data += contents

    def _put_loaded_sections_first(self) -> None:
        """llvm-strip removes the others, and does not renumber the sections of dynamic symbols."""
        order = sorted(
            range(len(self.sections)),
            key=lambda index: index > 0 and not self.sections[index].flags & e.SHF_ALLOC,
        )
        renumbered = {old: new for new, old in enumerate(order)}
        self.sections = [self.sections[index] for index in order]
        self._header.names_index = renumbered[self._header.names_index]
        for section in self.sections:
            section.link = renumbered.get(section.link, section.link)
            if section.type in (e.SHT_RELA, e.SHT_REL):
                section.info = renumbered.get(section.info, section.info)
            elif section.type in (e.SHT_SYMTAB, e.SHT_DYNSYM):
                for offset in range(section.offset, section.offset + section.size, SYMBOL.size):
                    symbol = e.SymbolEntry(*SYMBOL.unpack_from(self._data, offset))
                    moved = symbol._replace(section=renumbered.get(symbol.section, symbol.section))
                    SYMBOL.pack_into(self._data, offset, *moved)

    def _update_dynamic(self, moves: dict[int, int]) -> None:
        for index in self.indices(SHT_DYNAMIC):
            entries = []
            for tag, value in self.contents(index).rows(_DYNAMIC, "the dynamic section"):
                if tag in _ADDRESS_TAGS:
                    value = moves.get(value, value)
                elif tag == _DT_STRSZ:
                    value = len(self.contents(self.sections[index].link))
                entries.append(_DYNAMIC.pack(tag, value))
            self.replace(index, b"".join(entries))

    def _append_program_headers(self, tables: _Segment) -> None:
        segments = [each for each in self._segments if each.type not in (_PT_NOTE, _PT_PHDR)]
        for index in self.indices(e.SHT_NOTE):
            notes = self.sections[index]
            if notes.flags & e.SHF_ALLOC:
                segments.append(_view(_PT_NOTE, notes.offset, notes.address, notes.size, 4))
        offset, size = self._align(8), (len(segments) + 1) * _SEGMENT.size
        segments.insert(
            0, _view(_PT_PHDR, offset, tables.address + offset - tables.offset, size, 8)
        )
        tables.file_size = tables.memory_size = offset + size - tables.offset
        self._data += b"".join(_SEGMENT.pack(*astuple(segment)) for segment in segments)
        self._header.segments_offset, self._header.segment_count = offset, len(segments)


def _view(kind: int, offset: int, address: int, size: int, alignment: int) -> _Segment:
    """A program header that points into a loaded segment."""
    return _Segment(kind, _PF_R, offset, address, address, size, size, alignment)
