"""Edits a linked code object without moving anything that its code refers to."""

import struct
from dataclasses import astuple, dataclass

import msgpack

PAGE = 0x1000
PT_LOAD, PT_NOTE, PT_PHDR = 1, 4, 6
PROGBITS, SYMTAB, RELA, NOTE, DYNSYM = 1, 2, 4, 7, 11
READ, READ_WRITE, READ_EXECUTE = 4, 6, 5  # a segment's flags
_SECTION_FLAGS = {READ: 2, READ_WRITE: 3, READ_EXECUTE: 6}
_FUNC, _GLOBAL, _ABS64, _METADATA = 2, 0x10, 3, 32


def align(value, to):
    return value + -value % to


@dataclass
class Segment:
    FORMAT = struct.Struct("<IIQQQQQQ")
    type: int
    flags: int
    offset: int
    address: int
    physical: int
    stored: int
    size: int
    alignment: int = PAGE


@dataclass
class Section:
    FORMAT = struct.Struct("<IIQQQQIIQQ")
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int = 0
    info: int = 0
    alignment: int = 8
    entry_size: int = 0


@dataclass
class Symbol:
    FORMAT = struct.Struct("<IBBHQQ")
    name: int
    info: int
    other: int = 0
    section: int = 0
    address: int = 0
    size: int = 0


def _packed(*rows):
    return b"".join(row.FORMAT.pack(*astuple(row)) for row in rows)


def _rows(kind, data):
    return [kind(*row) for row in kind.FORMAT.iter_unpack(data)]


class Binary:
    """An ELF file. New contents go at its end, and `finish` writes new tables after them."""

    def __init__(self, data):
        self.data = bytearray(data)
        segments, sections = struct.unpack_from("<QQ", data, 32)
        segment_count, section_count, names = struct.unpack_from("<H2xHH", data, 56)
        self.segments = _rows(Segment, data[segments:][: segment_count * Segment.FORMAT.size])
        self.sections = _rows(Section, data[sections:][: section_count * Section.FORMAT.size])
        self._names = self.sections[names]
        self._tables = []  # read-only sections that wait for an address, with their contents
        self.text = self.section(".text")
        self._note = next((each for each in self.sections if each.type == NOTE), None)
        self.metadata = self._note and self._read_metadata()

    def contents(self, section):
        return bytes(self.data[section.offset : section.offset + section.size])

    def section(self, name):
        return next(each for each in self.sections if self._string(self._names, each.name) == name)

    def read(self, address, size):
        offset = self._offset(address)
        return bytes(self.data[offset : offset + size])

    def write(self, address, data):
        offset = self._offset(address)
        self.data[offset : offset + len(data)] = data

    def symbols(self):
        """Yield each symbol with its name and its offset in the file. Some come twice."""
        for table in self.sections:
            if table.type in (SYMTAB, DYNSYM):
                for n, symbol in enumerate(_rows(Symbol, self.contents(table))):
                    name = self._string(self.sections[table.link], symbol.name)
                    yield name, symbol, table.offset + n * Symbol.FORMAT.size

    def function_sizes(self):
        return {s.address: s.size for _, s, _ in self.symbols() if s.info & 0xF == _FUNC}

    def move_function(self, old, new, size):
        holder = next(
            n for n, each in enumerate(self.sections) if 0 <= new - each.address < each.size
        )
        for _, symbol, offset in self.symbols():
            if symbol.address == old and symbol.info & 0xF == _FUNC:
                symbol.section, symbol.address, symbol.size = holder, new, size
                self.data[offset : offset + Symbol.FORMAT.size] = _packed(symbol)

    @property
    def end(self):
        """The first page that no segment uses."""
        return align(max(each.address + each.size for each in self.segments), PAGE)

    @property
    def text_can_grow(self):
        later = [each for each in self.sections if each.address > self.text.address]
        names = {self._string(self._names, each.name) for each in later}
        return names <= {".dynamic", ".relro_padding"}

    def extend_text(self, code):
        """Append to .text. Only the dynamic table may lie behind it, and that moves up."""
        text, segment = self.text, self._segment(self.text.address)
        for each in (*self.segments, *self.sections):
            if each.address >= text.address + text.size:
                each.address += align(len(code), PAGE)
        segment.offset = text.offset = self._append(self.contents(text) + code, text.address)
        segment.stored = segment.size = text.size = text.size + len(code)

    def add_segment(self, address, flags, contents, section=None):
        offset, size = self._append(contents, address), len(contents)
        self.segments.append(Segment(PT_LOAD, flags, offset, address, address, size, size))
        if section:
            self._add_section(section, PROGBITS, flags, address, offset, size)

    def import_symbol(self, name, slot):
        """Have the loader write the address of another object's symbol to `slot`."""
        symbols = self.section(".dynsym")
        strings, index = self.sections[symbols.link], symbols.size // Symbol.FORMAT.size
        relocations = self._add_section(".rela.tool", RELA, READ, 0, 0, 0)
        relocations.link, relocations.entry_size = self.sections.index(symbols), 24
        self._tables += [
            (symbols, self.contents(symbols) + _packed(Symbol(strings.size, _GLOBAL))),
            (strings, self.contents(strings) + name.encode() + b"\0"),
            (relocations, struct.pack("<QIIq", slot, _ABS64, index, 0)),
        ]

    def finish(self):
        """Return the file, with a last segment for the program headers and the tables that grew."""
        if self.metadata:
            packed = msgpack.packb(self.metadata)
            note = struct.pack("<III8s", 7, len(packed), _METADATA, b"AMDGPU") + packed
            self._tables.append((self._note, note + bytes(-len(note) % 4)))
        address, headers = self.end, (len(self.segments) + 1) * Segment.FORMAT.size
        size = headers + sum(align(len(contents), 8) for _, contents in self._tables)
        self.add_segment(address, READ, bytes(size))
        start = self.segments[-1].offset
        places, used = {PT_PHDR: (0, headers)}, headers
        for section, contents in self._tables:
            section.address, section.offset = address + used, start + used
            section.size = len(contents)
            self.write(section.address, contents)
            if section is self._note:
                places[PT_NOTE] = used, section.size
            used += align(section.size, 8)
        for each in self.segments:
            if each.type in places:
                at, each.size = places[each.type]
                each.address, each.offset, each.stored = address + at, start + at, each.size
            each.physical = each.address
        self.write(address, _packed(*self.segments))
        struct.pack_into("<QQ", self.data, 32, start, self._append(_packed(*self.sections), 0))
        struct.pack_into("<H", self.data, 56, len(self.segments))
        struct.pack_into("<H", self.data, 60, len(self.sections))
        return bytes(self.data)

    def _add_section(self, name, kind, flags, *place):
        names = self._names
        self.sections.append(Section(names.size, kind, _SECTION_FLAGS[flags], *place))
        contents = self.contents(names) + name.encode() + b"\0"
        names.offset, names.size = self._append(contents, 0), len(contents)
        return self.sections[-1]

    def _append(self, contents, address):
        """Add bytes to the file, where a loader can map them to `address`. Return their offset."""
        self.data += bytes((address - len(self.data)) % PAGE) + contents
        return len(self.data) - len(contents)

    def _read_metadata(self):
        note = self.contents(self._note)
        (size,) = struct.unpack_from("<I", note, 4)
        return msgpack.unpackb(note[20 : 20 + size])

    def _string(self, table, offset):
        start = table.offset + offset
        return self.data[start : self.data.index(0, start)].decode()

    def _segment(self, address):
        loaded = (each for each in self.segments if each.type == PT_LOAD)
        return next(each for each in loaded if 0 <= address - each.address < each.size)

    def _offset(self, address):
        segment = self._segment(address)
        return segment.offset + address - segment.address
