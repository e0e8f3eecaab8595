"""Adds and moves symbols, and updates the hash tables and relocations to match."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from struct import Struct
from typing import NamedTuple

from gcnsim.codeobject import elf as e
from gcnsim.codeobject.descriptor_layouts import KERNEL_CODE_SIZE
from instrument.objects.elf import RELOCATION, SHT_GNU_HASH, SHT_HASH, ElfEditor, SectionHeader

_RELOCATIONS = {e.SHT_RELA: RELOCATION, e.SHT_REL: Struct("<QII")}
_GNU_HASH_HEADER = Struct("<IIII")
_SHT_GNU_VERSYM = 0x6FFFFFFF
_STV_PROTECTED = 3
_BLOOM_SHIFT = 26


class SymbolPlace(NamedTuple):
    """The section and the bytes that a symbol names."""

    section: int
    address: int
    size: int


class _Symbol(NamedTuple):
    name: bytes
    entry: e.SymbolEntry


class SymbolEditor:
    """Collects changes to an object's symbols. `taken` are the names that it already has."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._variables: dict[str, SymbolPlace] = {}
        self._functions: dict[str, SymbolPlace] = {}
        self._kernels: dict[str, tuple[SymbolPlace, str]] = {}

    def add_variable(self, name: str, place: SymbolPlace) -> str:
        """Export a variable, and return its name, which gets a number if it is taken."""
        self._variables[name := self._unused(name)] = place
        return name

    def add_function(self, name: str, place: SymbolPlace) -> None:
        self._functions[self._unused(name)] = place

    def move_kernel(self, name: str, place: SymbolPlace) -> None:
        """Point a kernel's symbol at its new code, and call the old code "name.original"."""
        self._kernels[name] = place, self._unused(f"{name}.original")

    def store(self, elf: ElfEditor) -> None:
        if elf.indices(_SHT_GNU_VERSYM):
            raise elf.file.error("versioned symbols cannot be rewritten")
        for index in elf.indices(e.SHT_SYMTAB, e.SHT_DYNSYM):
            table = _Table(elf, index)
            moved = {old: table.move(name, place) for name, (place, old) in self._kernels.items()}
            hidden = [part for name, old in moved.items() if old for part in _parts(name, old)]
            hidden += [(name, e.STT_FUNC, place) for name, place in self._functions.items()]
            for name, kind, place in hidden if elf.sections[index].type == e.SHT_SYMTAB else ():
                table.add(name, kind, e.STV_HIDDEN, place)
            for name, place in self._variables.items():
                table.add(name, e.STT_OBJECT, _STV_PROTECTED, place)
            table.store()

    def _unused(self, name: str) -> str:
        numbered = (f"{name}.{number}" for number in count(2))
        unused = next(each for each in chain([name], numbered) if each not in self._taken)
        self._taken.add(unused)
        return unused


def add_hash_tables(elf: ElfEditor, symbols: int, first_defined: int) -> None:
    """Add both kinds of hash table for a new table of dynamic symbols."""
    for name, kind, contents in (
        (".gnu.hash", SHT_GNU_HASH, _GNU_HASH_HEADER.pack(0, first_defined, 0, 0)),
        (".hash", SHT_HASH, b""),
    ):
        header = SectionHeader(0, kind, e.SHF_ALLOC, link=symbols, alignment=8)
        header.entry_size = 4 if kind == SHT_HASH else 0
        elf.add_table(name, header, contents)
    _Table(elf, symbols).store()


def _parts(name: str, kernel: e.SymbolEntry) -> Iterator[tuple[str, int, SymbolPlace]]:
    """Name what a kernel's symbol covered. In v2 that begins with a header, which is not code."""
    skipped = KERNEL_CODE_SIZE if kernel.type == e.STT_AMDGPU_HSA_KERNEL else 0
    if skipped:
        yield f"{name}.header", e.STT_OBJECT, SymbolPlace(kernel.section, kernel.value, skipped)
    code = SymbolPlace(kernel.section, kernel.value + skipped, max(kernel.size - skipped, 0))
    yield name, e.STT_FUNC, code


class _Table:
    def __init__(self, elf: ElfEditor, index: int) -> None:
        self._elf, self._index = elf, index
        self._names = bytearray(elf.contents(elf.sections[index].link).view)
        rows = elf.contents(index).rows(e.SYMBOL, "a symbol table")
        self._symbols = [self._named(e.SymbolEntry(*row)) for row in rows]
        self._defined = {
            name: number for number, (name, entry) in enumerate(self._symbols) if entry.in_section
        }

    def add(self, name: str, kind: int, visibility: int, place: SymbolPlace) -> None:
        entry = e.SymbolEntry(len(self._names), e.STB_GLOBAL << 4 | kind, visibility, *place)
        self._names += name.encode() + b"\0"
        self._symbols.append(self._named(entry))

    def move(self, name: str, place: SymbolPlace) -> e.SymbolEntry | None:
        """Move a symbol, and return its old entry, or None if this table does not define it."""
        number = self._defined.get(name.encode())
        if number is None:
            return None
        old = self._symbols[number].entry
        new = old._replace(section=place.section, value=place.address, size=place.size)
        self._symbols[number] = self._named(new)
        return old

    def store(self) -> None:
        elf = self._elf
        for index in self._users(SHT_GNU_HASH):
            _, first, _, _ = elf.contents(index).unpack(_GNU_HASH_HEADER, 0, "the GNU hash table")
            buckets = len(self._symbols[first:]) // 4 + 1
            self._sort_by_bucket(first, buckets)
            hashes = [_gnu_hash(name) for name, _ in self._symbols[first:]]
            elf.replace(index, _gnu_hash_table(hashes, first, buckets))
        for index in self._users(SHT_HASH):
            elf.replace(index, _sysv_hash_table([name for name, _ in self._symbols]))
        elf.replace(self._index, b"".join(e.SYMBOL.pack(*entry) for _, entry in self._symbols))
        elf.replace(elf.sections[self._index].link, bytes(self._names))

    def _named(self, entry: e.SymbolEntry) -> _Symbol:
        end = self._names.find(0, entry.name_offset)
        return _Symbol(bytes(self._names[entry.name_offset : end]), entry)

    def _users(self, *types: int) -> list[int]:
        sections = self._elf.sections
        return [index for index in self._elf.indices(*types) if sections[index].link == self._index]

    def _sort_by_bucket(self, first: int, buckets: int) -> None:
        """Sort the symbols from `first` on as a GNU hash table needs, and renumber relocations."""
        order = list(range(len(self._symbols)))
        order[first:] = sorted(
            order[first:], key=lambda number: _gnu_hash(self._symbols[number].name) % buckets
        )
        self._symbols = [self._symbols[number] for number in order]
        renumbered = {old: new for new, old in enumerate(order)}
        for index in self._users(*_RELOCATIONS):
            row = _RELOCATIONS[self._elf.sections[index].type]
            entries = [
                row.pack(offset, kind, renumbered.get(symbol, symbol), *addend)
                for offset, kind, symbol, *addend in self._elf.contents(index).rows(row, "a table")
            ]
            self._elf.replace(index, b"".join(entries))


def _gnu_hash(name: bytes) -> int:
    value = 5381
    for byte in name:
        value = (value * 33 + byte) & 0xFFFFFFFF
    return value


def _gnu_hash_table(hashes: Sequence[int], first: int, bucket_count: int) -> bytes:
    bloom = [0] * (1 << (len(hashes) // 8).bit_length())
    buckets = [0] * bucket_count
    links: list[int] = []
    for number, value in enumerate(hashes, first):
        bloom[value // 64 % len(bloom)] |= 1 << value % 64 | 1 << (value >> _BLOOM_SHIFT) % 64
        if buckets[value % bucket_count]:
            links[-1] &= ~1  # the low bit marks a bucket's last symbol
        else:
            buckets[value % bucket_count] = number
        links.append(value | 1)
    header = _GNU_HASH_HEADER.pack(bucket_count, first, len(bloom), _BLOOM_SHIFT)
    return header + struct.pack(f"<{len(bloom)}Q", *bloom) + _words([*buckets, *links])


def _sysv_hash(name: bytes) -> int:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ value >> 24 & 0xF0) & 0x0FFFFFFF
    return value


def _sysv_hash_table(names: Sequence[bytes]) -> bytes:
    size = len(names)
    buckets, links = [0] * size, [0] * size
    for number, name in enumerate(names[1:], 1):
        bucket = _sysv_hash(name) % size
        links[number], buckets[bucket] = buckets[bucket], number
    return _words([size, size, *buckets, *links])


def _words(values: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(values)}I", *values)
