"""Work out where a second code object keeps each part of the original's data."""

import itertools
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gcnsim.codeobject import CodeObject, Symbol, elf
from gcnsim.device.loader import variables

_PADDING = ".relro_padding"
_OFFSET_TABLES = (".got", ".got.plt")  # which are writable, and hold no results


class Piece(NamedTuple):
    """Some of the original's data, which the second object has `delta` bytes further on."""

    start: int
    end: int
    delta: int
    name: str


class _DataSection(NamedTuple):
    start: int
    end: int
    holds_results: bool
    variables: list[Symbol]
    labels: list[Symbol]


class DataMap:
    """Matches data by the names of variables, and what has no name by its place in its section.

    Addresses count from each object's load address.
    """

    def __init__(self, old: CodeObject, new: CodeObject) -> None:
        self._old, self._new = old, new
        theirs = {symbol.name: symbol for symbol in variables(new)}
        self._twins = {
            symbol: twin
            for symbol in variables(old)
            if (twin := theirs.get(symbol.name)) and twin.size == symbol.size
        }
        self._matched = {*self._twins}, {*self._twins.values()}
        self.variables = sorted(
            Piece(*_extent(s), twin.address - s.address, f"the variable {s.name}")
            for s, twin in self._twins.items()
        )
        # Writable data without a symbol: what has a place in the second object, and what has none.
        self.anonymous: list[Piece] = []
        self.unplaced: list[Piece] = []
        self.their_anonymous: list[tuple[int, int]] = []
        self.pieces = list(self.variables)  # all the data that pointers can be followed into

        ours, others = _sections(old), _sections(new)
        for name in ours | others:
            self._match(name, ours.get(name), others.get(name))
        self.pieces = [*_disjoint(self.pieces)]

    def moved(self, address: int) -> int | None:
        """Return where the second object has an address of data, or one just past some."""
        index = bisect_right(self.pieces, address, key=lambda piece: piece.start)
        if index and address <= (piece := self.pieces[index - 1]).end:
            return address + piece.delta
        return None

    def _match(self, name: str, old: _DataSection | None, new: _DataSection | None) -> None:
        # A variable that only one side names is that side's own, unless the other is stripped.
        is_stripped = _is_stripped(self._old, old) or _is_stripped(self._new, new)
        ours, theirs = (
            _gaps(section, (s for s in section.variables if s in matched or not is_stripped))
            if section and section.holds_results
            else []
            for section, matched in zip((old, new), self._matched, strict=True)
        )
        self.their_anonymous += theirs
        if not old:
            return
        anchors = self._anchors(old, new) if new else [(old.start, 0)]
        if new:
            unmatched = _gaps(old, (s for s in old.variables if s in self._twins))
            self.pieces += _cut(unmatched, anchors, name)
        has_room = new and new.end - new.start >= old.end - old.start
        for piece in _cut(ours, anchors, name):
            start, end = piece.start + piece.delta, piece.end + piece.delta
            index = bisect_right(theirs, start, key=lambda gap: gap[0])
            fits = has_room and index and end <= theirs[index - 1][1]
            (self.anonymous if fits else self.unplaced).append(
                piece._replace(name=f"the data at {name}+{piece.start - old.start:#x}")
            )

    def _anchors(self, old: _DataSection, new: _DataSection) -> list[tuple[int, int]]:
        """List the addresses in a section that a name ties to the second's, each with its delta."""
        theirs = {symbol.name: symbol.address for symbol in (*new.labels, *new.variables)}
        anchors = sorted(
            (symbol.address, theirs[symbol.name] - symbol.address)
            for symbol in (*old.labels, *old.variables)
            if symbol.name in theirs
        )
        return anchors or [(old.start, new.start - old.start)]


def _sections(code: CodeObject) -> dict[str, _DataSection]:
    """Return an object's sections of data by name. A segment that has no section counts as one."""
    found: list[tuple[str, int, int]] = []
    starts = []
    for index, section in enumerate(code.elf.sections):
        if section.flags & elf.SHF_ALLOC and section.size:
            starts.append(start := code.layout.section_addresses.get(index, section.address))
            is_data = section.type in (elf.SHT_PROGBITS, elf.SHT_NOBITS)
            if is_data and not section.flags & elf.SHF_EXECINSTR:
                found.append((code.elf.name(section), start, start + section.size))
    writable = [segment for segment in code.segments if segment.writable]
    found += [
        ("a segment", each.address, each.end)
        for each in writable
        if not any(each.address <= start < each.end for start in starts)
    ]
    named = sorted(variables(code), key=_extent)
    labels = sorted((s for s in code.symbols.values() if not s.size), key=_extent)
    sections: dict[str, _DataSection] = {}
    for name, start, end in (each for each in found if each[0] != _PADDING):
        is_writable = any(each.address <= start and end <= each.end for each in writable)
        within = (_within(symbols, start, end) for symbols in (named, labels))
        unique = f"{name} at {start:#x}" if name in sections else name
        sections[unique] = _DataSection(
            start, end, is_writable and name not in _OFFSET_TABLES, *within
        )
    return sections


def _within(symbols: list[Symbol], start: int, end: int) -> list[Symbol]:
    first, last = (bisect_right(symbols, at - 1, key=lambda s: s.address) for at in (start, end))
    return symbols[first:last]


def _is_stripped(code: CodeObject, section: _DataSection | None) -> bool:
    has_table = any(each.type == elf.SHT_SYMTAB for each in code.elf.sections)
    return section is not None and not (has_table and section.variables)


def _extent(symbol: Symbol) -> tuple[int, int]:
    return symbol.address, symbol.address + symbol.size


def _gaps(section: _DataSection, symbols: Iterable[Symbol]) -> list[tuple[int, int]]:
    """Return the parts of a section that the symbols, which are in order, do not cover."""
    gaps, at = [], section.start
    for start, end in (*map(_extent, symbols), (section.end, section.end)):
        if at < start:
            gaps.append((at, start))
        at = max(at, end)
    return gaps


def _cut(
    ranges: Iterable[tuple[int, int]], anchors: Sequence[tuple[int, int]], name: str
) -> Iterator[Piece]:
    """Cut ranges at the anchors. A piece moves with the anchor before it, or else the first."""
    addresses = [address for address, _ in anchors]
    for low, high in ranges:
        inside = addresses[bisect_right(addresses, low) : bisect_right(addresses, high - 1)]
        for start, end in itertools.pairwise(sorted({low, *inside, high})):
            yield Piece(start, end, anchors[max(bisect_right(addresses, start) - 1, 0)][1], name)


def _disjoint(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Put pieces in order, and trim those that overlap, as a variable and its alias do."""
    at = 0
    for piece in sorted(pieces):
        if piece.end > at:
            yield piece._replace(start=max(piece.start, at))
            at = piece.end
