"""Where compiled checks note what they see, and how a note becomes words.

While an instruction is translated, a check registers a *question* about it. At run time a wave
answers by calling `report`, perhaps naming one other instruction. Equal answers are counted in
one entry, which keeps the circumstances of the first.

Entries lie in one hash table. Once that is full, a question falls back on two spare entries of its
own, so no number of findings can hide another instruction's, or another kind.
"""

import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numba
import numpy as np

from gcnsim.engine.emitter import Constants
from gcnsim.engine.raw_memory import struct_view, untouched_memory
from gcnsim.isa import Instruction
from gcnsim.semantics.primitives import at, compare_and_swap, compiled, fetch_add, struct_at
from gcnsim.semantics.state import Wave
from gcnsim.semantics.types import i64

ENTRIES = 1 << 14
SITE_BITS = 24
_ENTRY = np.dtype(
    [
        ("key", "i8"),
        ("count", "i8"),
        ("workgroup", "i8"),
        ("wave", "i8"),
        ("lanes", "u8"),
        ("detail", "i8"),
    ]
)
_ENTRY_BYTES = _ENTRY.itemsize
_NOVELTIES = (ENTRIES + 1) * _ENTRY_BYTES - 8  # the last entry's `detail`
# A question may serve two kinds, whose answers differ in the bit of `other` above a site's number.
_QUESTION = np.dtype([("table", "i8"), ("number", "i8"), ("spares", _ENTRY, 2)])
_SPARES = 16  # their offset
_MOST_PROBES = 64
_entry_at = struct_at(numba.from_dtype(_ENTRY))


class Site(NamedTuple):
    pc: int  # a device address
    instruction: Instruction


class Explanation(NamedTuple):
    kind: str
    summary: str
    related: tuple[str, Site] | None = None  # the other instruction, under a label: "written"
    fix: str | None = None


# Given `report`'s `other` and `detail`. None withdraws the report.
Explain = Callable[[int, int], Explanation | None]


class LogEntry(NamedTuple):
    site: Site
    explanation: Explanation
    count: int  # type: ignore[assignment]
    workgroup: int
    wave: int
    lanes: int  # a mask; 0 for the wave as a whole


@compiled
def _count(wave: Wave, table: int, address: int, key: int, lanes: int, detail: int) -> bool:
    """Count an answer in the entry at `address`, unless another answer has taken it."""
    entry = _entry_at(address)
    if entry.key == 0 and compare_and_swap(address, i64(0), key):
        entry.workgroup, entry.wave = wave.workgroup, wave.index
        entry.lanes, entry.detail = lanes, detail
        fetch_add(table + _NOVELTIES, 1)
    if entry.key != key:
        return False
    fetch_add(address + 8, 1)
    return True


@compiled
def report(wave: Wave, question: int, other: int, lanes: int, detail: int) -> None:
    """`question` is what `Log.ask` gave. `other`, of up to 32 bits, tells answers apart."""
    table, number = at(i64, question)[0], at(i64, question)[1]
    key = number << 32 | i64(other)
    for probe in range(_MOST_PROBES + 1):
        address = table + (key % 16381 * 31 + probe) % ENTRIES * _ENTRY_BYTES
        if probe == _MOST_PROBES:
            address = question + _SPARES + (key >> SITE_BITS & 1) * _ENTRY_BYTES
        if _count(wave, table, address, key, lanes, detail):
            return
    _entry_at(table + ENTRIES * _ENTRY_BYTES).count = 1


class Log:
    def __init__(self) -> None:
        self._table: Any = untouched_memory((ENTRIES + 1) * _ENTRY_BYTES).view(_ENTRY)
        self._sites: list[Site] = []
        self._numbers: dict[int, int] = {}
        self._questions: list[tuple[Site, Explain]] = []
        self._addresses: list[int] = []  # of each question
        self._address, self._handles = int(self._table.ctypes.data), Constants()

    def number_of(self, site: Site) -> int:
        """A number from 1 up, below 2**SITE_BITS, by which compiled code can remember a site."""
        if site.pc not in self._numbers:
            self._sites.append(site)
            self._numbers[site.pc] = len(self._sites)
        return self._numbers[site.pc]

    def site(self, number: int) -> Site:
        return self._sites[number - 1]

    def ask(self, site: Site, explain: Explain) -> int:
        """An `Immediate` for a handler to pass to `report`."""
        self._questions.append((site, explain))
        head = struct.pack("<2q", self._address, len(self._questions))
        self._addresses.append(self._handles.address(head.ljust(_QUESTION.itemsize, b"\0")))
        return self._addresses[-1]

    def clear(self) -> None:
        """Forget the answers, and keep the questions."""
        for entries in self._tables():
            entries[entries["key"] != 0] = 0
        self._table[ENTRIES] = 0

    @property
    def count_address(self) -> int:
        """The address of a number that grows with each answer that was not given before."""
        return self._address + _NOVELTIES

    @property
    def overflowed(self) -> bool:
        """Whether there were too many different answers to keep."""
        return bool(self._table[ENTRIES]["count"])

    def entries(self) -> Iterator[LogEntry]:
        given = (row for each in self._tables() for row in each[each["key"] != 0].tolist())
        for key, count, workgroup, wave, lanes, detail in given:
            site, explain = self._questions[(key >> 32) - 1]
            if explanation := explain(key & 0xFFFF_FFFF, detail):
                yield LogEntry(site, explanation, count, workgroup, wave, lanes)

    def _tables(self) -> list[Any]:
        """Return the arrays of entries that hold answers. A sound launch has none to search."""
        if not (taken := self._table[ENTRIES]["detail"]):
            return []
        if np.count_nonzero(self._table["key"]) == taken:
            return [self._table]
        return [self._table, *(struct_view(each, _QUESTION)["spares"] for each in self._addresses)]
