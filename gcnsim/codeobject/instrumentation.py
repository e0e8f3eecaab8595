"""The note that an instrumented object carries, as far as it maps new code to old.

docs/formats.md specifies the format. Files that have been written must open for ever.
"""

import reprlib
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import msgpack

from gcnsim.codeobject.codeobject import CodeObject
from gcnsim.codeobject.record import Record
from gcnsim.codeobject.region import FileRegion
from gcnsim.errors import CodeObjectError

OWNER, TYPE = b"gcnsim", 0x494E5354
VERSION = 1
HOST_LOG = "host_log"  # the name, after its kernel's, of a variable that the host fills in
HOST_LOG_WORDS = 7  # that a call to it passes


class Span(NamedTuple):
    """New code, and the original code whose work it does. Inserted code has an `old_size` of 0."""

    address: int
    size: int
    old_address: int
    old_size: int

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def is_one_for_one(self) -> bool:
        """Whether it has the same instructions at the same offsets."""
        return self.size == self.old_size

    def old_address_of(self, address: int) -> int:
        return self.old_address + address - self.address


def span_holding(spans: Sequence[Span], address: int) -> Span | None:
    """`spans` are sorted."""
    index = bisect_right(spans, address, key=itemgetter(0))
    return spans[index - 1] if index and address < spans[index - 1].end else None


class NoteRecord(Record):
    def child(self, key: str) -> "NoteRecord":
        return NoteRecord(self.get(key, dict), self._file)

    def rows(self, key: str, width: int) -> list[Any]:
        """A table of integers."""
        table = self.get(key, list)
        for row in table:
            if not isinstance(row, list) or [type(value) for value in row] != [int] * width:
                raise self._file.error(
                    f"corrupt instrumentation note: {key} holds {reprlib.repr(row)}"
                )
        return [tuple(row) for row in table]


@dataclass(frozen=True)
class KernelMap:
    original_entry: int
    spans: list[Span]
    scratch_shift: int
    """By how many bytes a lane the kernel's own scratch has moved up."""


def kernel_records(code: CodeObject) -> dict[str, list[tuple[str, NoteRecord]]]:
    """By kernel, each tool that it was instrumented with and what that noted, oldest first."""
    records: dict[str, list[tuple[str, NoteRecord]]] = {}
    for note in code.elf.notes():
        if (note.owner, note.type) == (OWNER, TYPE):
            document = _unpack(note.contents)
            tool, kernels = document.get("tool", str), document.child("kernels")
            for name in kernels.entries:
                records.setdefault(name, []).append((tool, kernels.child(name)))
    return records


def kernel_map(kernel: NoteRecord) -> KernelMap:
    spans = [Span(*row) for row in kernel.rows("spans", 4)]
    if (shift := kernel.get("scratch_shift", int, 0)) >> 32:
        raise kernel._file.error(f"corrupt instrumentation note: no scratch moves by {shift:,}")
    return KernelMap(kernel.get("original_entry", int), spans, shift)


class Copies:
    """The original instructions of which an object has copies. A damaged note knows of none."""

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

    def __bool__(self) -> bool:
        return bool(self._spans)

    def original_of(self, address: int) -> int:
        while span := span_holding(self._spans, address):
            address = span.old_address_of(address)
        return address


def _unpack(contents: FileRegion) -> NoteRecord:
    try:
        document = NoteRecord(msgpack.unpackb(contents.view, strict_map_key=False), contents)
    except (TypeError, ValueError, msgpack.UnpackException) as error:
        raise contents.error(f"corrupt instrumentation note: {error}") from None
    if (version := document.get("version", int)) != VERSION:
        raise contents.error(
            f"its instrumentation note has format version {version}, and this release reads only"
            f" version {VERSION}"
        )
    return document
