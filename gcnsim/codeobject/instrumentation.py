"""Reads the map from new code to old in the note that an instrumented object carries.

docs/formats.md specifies the format. Files that have been written must open for ever.
"""

import contextlib
import math
import reprlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, takewhile
from operator import itemgetter
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

from gcnsim.codeobject.codeobject import CodeObject
from gcnsim.codeobject.descriptor import Descriptor
from gcnsim.codeobject.kernels import KernelInfo
from gcnsim.codeobject.record import Record
from gcnsim.codeobject.symbols import Symbol
from gcnsim.errors import CodeObjectError

OWNER, TYPE = b"gcnsim", 0x494E5354
VERSION = 1
ANY_KERNEL = ""
_NEW_CODE = ".text.gcnsim", ".text.probes"  # the sections that `instrument` adds
HOST_LOG = "host_log"  # ends the name of the variable in which the host logs a kernel's calls
HOST_LOG_WORDS = 7  # the words that each such call passes
CUT_SHORT = "cut_short"  # ends the name of the variable that counts a kernel's unfinished launches


class Span(NamedTuple):
    """A stretch of new code, and the original that it replaces. If inserted, `old_size` is 0."""

    address: int
    size: int
    old_address: int
    old_size: int

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def is_one_for_one(self) -> bool:
        """Whether the span has the original's instructions, at the same offsets."""
        return self.size == self.old_size

    @property
    def is_removal(self) -> bool:
        """Whether a tool has taken the original's instruction out on purpose."""
        return not self.size and bool(self.old_size)

    def old_address_of(self, address: int) -> int:
        return self.old_address + address - self.address


def span_holding(spans: Sequence[Span], address: int) -> Span | None:
    """Return the one of the sorted `spans` that holds an address, if any does."""
    index = bisect_right(spans, address, key=itemgetter(0))
    return spans[index - 1] if index and address < spans[index - 1].end else None


class NoteRecord(Record):
    """A map in the instrumentation note."""

    subject = "instrumentation note"

    def rows(self, key: str, width: int) -> list[Any]:
        """Return a table of integers that has `width` columns."""
        table = self.get(key, list)
        for row in table:
            if not isinstance(row, list) or [type(value) for value in row] != [int] * width:
                raise self.file.error(f"corrupt {self.subject}: {key} holds {reprlib.repr(row)}")
        return [tuple(row) for row in table]

    def kernels(self) -> dict[str, Self]:
        """Return a document's records by kernel. A bare record stands under `ANY_KERNEL`."""
        if "kernels" not in self.entries:
            return {ANY_KERNEL: self}
        kernels = self.child("kernels")
        return {name: kernels.child(name) for name in kernels.entries}


@dataclass(frozen=True)
class KernelMap:
    """How one tool's version of a kernel corresponds to the kernel that it was given."""

    original_entry: int
    spans: list[Span]
    scratch_shift: int  # how far the kernel's own scratch has moved up, in bytes a lane


_Records = dict[str, list[tuple[str, NoteRecord]]]
_RECORDS: WeakKeyDictionary[CodeObject, _Records] = WeakKeyDictionary()


def kernel_records(code: CodeObject) -> _Records:
    """Return for each kernel the tools that instrumented it and their notes, oldest first.

    The tool is "" if another rewriter wrote the note.
    """
    if code not in _RECORDS:
        records: _Records = {}
        for note in code.elf.notes():
            if (note.owner, note.type) == (OWNER, TYPE):
                what = NoteRecord.subject
                document = NoteRecord.unpack(note.contents, what, VERSION, strict_map_key=False)
                for name, record in document.kernels().items():
                    records.setdefault(name, []).append((document.get("tool", str, ""), record))
        _RECORDS[code] = records
    return _RECORDS[code]


def original_descriptor(code: CodeObject, kernel: KernelInfo) -> Descriptor:
    """Return a kernel's descriptor from before any tool. Without a sound note, it is its own."""
    with contextlib.suppress(CodeObjectError):
        for _, record in kernel_records(code).get(kernel.name, [])[:1]:
            if len(data := record.get("original_descriptor", bytes)) == len(kernel.descriptor.data):
                return Descriptor(data, kernel.descriptor.target)
    return kernel.descriptor


def reserved_variables(code: CodeObject, kernel: str, name: str) -> Iterator[Symbol]:
    """List the variable of that name which each of a kernel's tools has. A second's ends in .2."""
    stem = f"{kernel}.{name}"
    names = chain([stem], (f"{stem}.{n}" for n in count(2)))
    return map(code.symbols.__getitem__, takewhile(code.symbols.__contains__, names))


def kernel_map(kernel: NoteRecord) -> KernelMap:
    spans = [Span(*row) for row in kernel.rows("spans", 4)]
    if (shift := kernel.get("scratch_shift", int, 0)) >> 32:
        raise kernel.file.error(f"corrupt {kernel.subject}: no scratch moves by {shift:,}")
    return KernelMap(kernel.get("original_entry", int), spans, shift)


class Copies:
    """Maps an object's copied instructions to their originals. A damaged note maps none."""

    def __init__(self, code: CodeObject) -> None:
        try:
            records = [each for found in kernel_records(code).values() for _, each in found]
            spans = [span for record in records for span in kernel_map(record).spans]
        except CodeObjectError:
            spans = []
        # A copy lies wholly after its original, so following copies of copies comes to an end.
        self._spans = sorted(
            s for s in spans if s.is_one_for_one and s.old_address + s.size <= s.address
        )
        oldest = min((span.old_address for span in spans), default=-1)
        ends = [each.end for each in code.segments if each.address <= oldest < each.end]
        # The original's code may have several segments, but another rewriter names no sections.
        added = [each.address for each in code.code_sections if spans and each.name in _NEW_CODE]
        self._new_code = min([*(added or ends), *(s.address for s in spans)], default=math.inf)

    def __bool__(self) -> bool:
        return bool(self._spans)

    def original_of(self, address: int) -> int:
        while span := span_holding(self._spans, address):
            address = span.old_address_of(address)
        return address

    def is_inserted(self, address: int) -> bool:
        """Say whether an instruction is a tool's. All new code lies after the original's."""
        return self.original_of(address) >= self._new_code


class Origins:
    """Maps all instrumented code, inserted or not, to the original that has its inlined calls."""

    def __init__(self, code: CodeObject) -> None:
        records = (record for found in kernel_records(code).values() for _, record in found)
        spans = {span for record in records for span in kernel_map(record).spans}
        # New code lies after the old, so following spans in either direction terminates.
        self._spans = sorted(s for s in spans if s.old_address + max(s.old_size, 1) <= s.address)

    def of(self, address: int) -> int:
        """Return the original address. Inserted code maps to the instruction that it precedes."""
        while span := span_holding(self._spans, address):
            address = span.old_address_of(address) if span.is_one_for_one else span.old_address
        return address

    def with_copies(self, address: int) -> Iterator[int]:
        """Yield an instruction's address, and that of each instrumented copy of it."""
        yield address
        for span in self._spans:
            offset = address - span.old_address
            if 0 <= offset < span.old_size and (span.is_one_for_one or not offset):
                yield from self.with_copies(span.address + offset)
