"""The log in which compiled checks count their reports, and from which findings are explained.

While it observes an instruction, a check registers a *reporter*: the instruction's site, and a
function that explains a report in words. At run time a wave passes that to `report`. Equal reports
are counted in one entry, which keeps the wave and the lanes of the first.

The entries lie in one hash table. Once that is full, each reporter falls back on two spare entries
of its own, so that a flood of findings cannot hide another instruction or another kind.
"""

import struct
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import numba
import numpy as np

from gcnsim.engine.emitter import Constants
from gcnsim.engine.observer import Block, Observer
from gcnsim.engine.raw_memory import struct_of, struct_view, untouched_memory
from gcnsim.rules.explanations import Explanation, Site
from gcnsim.semantics.primitives import at, compare_and_swap, compiled, fetch_add, struct_at
from gcnsim.semantics.state import Access, Wave, offset_of
from gcnsim.semantics.types import i64

ENTRIES = 1 << 14
SITE_BITS = 24
_ENTRY = struct_of(
    "key",  # the reporter's number, above 32 bits of `other`; 0 if the entry is free
    "count",  # of reports
    "order",  # how many entries were taken before it
    "workgroup",  # of the first report
    "wave",  # its index in that workgroup
    ("lanes", "u8"),  # its lanes
    ("details", "i8", 4),  # whatever else its explanation needs
)
_ENTRY_BYTES = _ENTRY.itemsize
# In one more entry after the table, `key` counts the entries, and `count` marks an overflow.
_ENTRY_COUNT = ENTRIES * _ENTRY_BYTES
_REPORTER = struct_of(
    "table",  # the address of the hash table
    "number",  # from 1 up
    ("spares", _ENTRY, 2),  # one for each kind that it serves, chosen by bit SITE_BITS of `other`
)
_SPARES = offset_of("spares", _REPORTER)
_MOST_PROBES = 64
_Details = tuple[int, int, int, int]
_entry_at = struct_at(numba.from_dtype(_ENTRY))
VERBS = {Access.READ: "reads", Access.WRITE: "writes", Access.ATOMIC: "updates"}


# An explainer takes a report's `other`, and then its details: one from `report`, and four from
# `report_in_detail`. It returns None to withdraw the report.
Explain = Callable[..., Explanation | None]


class LogEntry(NamedTuple):
    """The equal reports of one reporter, with the wave that made the first."""

    site: Site
    explanation: Explanation
    count: int  # type: ignore[assignment]
    workgroup: int
    wave: int
    lanes: int  # a mask; 0 for the wave as a whole
    block: int  # the number of the translated block, since an instruction may lie in several
    order: int  # in which the entries had their first reports


class _Reporter(NamedTuple):
    site: Site
    explain: Explain
    details: int  # how many it takes
    block: int
    role: Hashable  # equal in its counterparts in the instruction's other translations


@compiled
def _count(wave: Wave, table: int, address: int, key: int, lanes: int, details: _Details) -> bool:
    """Count a report in the entry at `address`, unless a different report has taken it."""
    entry = _entry_at(address)
    if entry.key == 0 and compare_and_swap(address, i64(0), key):
        entry.workgroup, entry.wave = wave.workgroup, wave.index
        entry.lanes = lanes
        entry.details[0], entry.details[1], entry.details[2], entry.details[3] = details
        entry.order = fetch_add(table + _ENTRY_COUNT, 1)
    if entry.key != key:
        return False
    fetch_add(address + 8, 1)
    return True


@compiled
def report(wave: Wave, reporter: int, other: int, lanes: int, detail: int) -> None:
    """Log a report. `other`, of up to 32 bits, tells reports apart, and `detail` does not."""
    report_in_detail(wave, reporter, other, lanes, (i64(detail), i64(0), i64(0), i64(0)))


@compiled
def report_in_detail(wave: Wave, reporter: int, other: int, lanes: int, details: _Details) -> None:
    table, number = at(i64, reporter)[0], at(i64, reporter)[1]
    key = number << 32 | i64(other)
    for probe in range(_MOST_PROBES + 1):
        address = table + (key % 16381 * 31 + probe) % ENTRIES * _ENTRY_BYTES
        if probe == _MOST_PROBES:
            address = reporter + _SPARES + (key >> SITE_BITS & 1) * _ENTRY_BYTES
        if _count(wave, table, address, key, lanes, details):
            return
    _entry_at(table + ENTRIES * _ENTRY_BYTES).count = 1


class Log(Observer):
    """The reports of one launch, and the sites and reporters of its translation."""

    def __init__(self) -> None:
        self._table: Any = untouched_memory((ENTRIES + 1) * _ENTRY_BYTES).view(_ENTRY)
        self._sites: list[Site] = []
        self._numbers: dict[int, int] = {}
        self._reporters: list[_Reporter] = []
        self._blocks = 0
        self._in_block = Counter[Hashable]()
        self._addresses: list[int] = []  # of each reporter
        self._address, self._handles = int(self._table.ctypes.data), Constants()

    def plan(self, block: Block) -> None:
        self._blocks += 1
        self._in_block.clear()

    def number_of(self, site: Site) -> int:
        """Return a number from 1 up, below 2**SITE_BITS, by which compiled code names a site."""
        if site.pc not in self._numbers:
            self._sites.append(site)
            self._numbers[site.pc] = len(self._sites)
        return self._numbers[site.pc]

    def site(self, number: int) -> Site:
        return self._sites[number - 1]

    def reporter(self, site: Site, explain: Explain, details: int = 1) -> int:
        """Register a reporter, and return the `Immediate` that a handler passes to `report`."""
        check = site.pc, getattr(explain, "func", explain)
        self._in_block[check] += 1
        role = check, self._in_block[check]
        self._reporters.append(_Reporter(site, explain, details, self._blocks, role))
        head = struct.pack("<2q", self._address, len(self._reporters))
        self._addresses.append(self._handles.address(head.ljust(_REPORTER.itemsize, b"\0")))
        return self._addresses[-1]

    def clear(self) -> None:
        """Forget the reports, and keep the reporters."""
        for entries in self._tables():
            entries[entries["key"] != 0] = 0
        self._table[ENTRIES] = 0

    @property
    def count_address(self) -> int:
        """The address of the number of entries, which the debugger watches for new findings."""
        return self._address + _ENTRY_COUNT

    @property
    def overflowed(self) -> bool:
        """Whether there were too many different reports to keep."""
        return bool(self._table[ENTRIES]["count"])

    def entries(self) -> Iterator[LogEntry]:
        given = (row for each in self._tables() for row in each[each["key"] != 0].tolist())
        # Details are those of the first report, whichever translation made it.
        firsts: dict[Hashable, list[int]] = {}
        for key, count, order, workgroup, wave, lanes, details in sorted(given, key=itemgetter(2)):
            site, explain, used, block, role = self._reporters[(key >> 32) - 1]
            other = key & 0xFFFF_FFFF
            first = firsts.setdefault((role, other), details[:used].tolist())
            if explanation := explain(other, *first):
                yield LogEntry(site, explanation, count, workgroup, wave, lanes, block, order)

    def _tables(self) -> list[Any]:
        """Return the arrays that hold entries. A launch without reports has none to search."""
        if not (taken := self._table[ENTRIES]["key"]):
            return []
        table = self._table[:ENTRIES]
        if np.count_nonzero(table["key"]) == taken:
            return [table]
        return [table, *(struct_view(each, _REPORTER)["spares"] for each in self._addresses)]
