"""Records which bytes of global memory a launch touches, to be held against other streams' work.

A hash table has an entry for each page and each kind of touch, with a bit for each byte. For each
line it also has the instruction that last touched new bytes there.
"""

from enum import IntEnum
from typing import Any

import numba
import numpy as np

from gcnsim.check.context import CheckContext, LaunchFacts
from gcnsim.engine.codegen.native import callable_for
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.ir import MemoryAccess
from gcnsim.engine.pinned.accesses import is_coherent
from gcnsim.engine.raw_memory import new_struct, struct_of, untouched_memory
from gcnsim.rules.explanations import Site
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import (
    at,
    compare_and_swap,
    compiled,
    fetch_add,
    struct_at,
    trailing_zeros,
)
from gcnsim.semantics.state import ALL_LANES, LANES, SHARED_APERTURE, Access, PointerLayout, Wave
from gcnsim.semantics.types import Immediate, i32, i64, u32, u64

_LINE, _LINES, _PAGE_BITS, _KIND_SHIFT = 64, 64, 12, 40
_ENTRY = _LINES * (8 + 4)  # a mask for each line, and then an instruction for each
_ENTRIES, _MOST_PROBES, _MOST_KEPT = 1 << 20, 64, 1 << 12
_TABLE = struct_of(
    "count",  # of the entries in use
    "log",  # the address of their keys
    "keys",  # the address of the hash table. A key is a page's number, with the Touch above it
    "entries",
    "runtime_start",  # the runtime's own memory is left out
    "runtime_size",
)
_table_at = struct_at(numba.from_dtype(_TABLE))


class Touch(IntEnum):
    """The ways of touching memory. An atomic that returns a value both polls and updates."""

    READ = 0
    WRITE = 1
    POLL = 2  # a read that sees what others write meanwhile
    UPDATE = 3


@compiled
def _slot(table: Any, key: int) -> int:
    """Return the index of a key's entry, or -1 if the table is full. Neighbours stay together."""
    first = key + (key >> 16) * 0x9E37_79B1
    for probe in range(_MOST_PROBES):
        index = first + probe * 0x1_0F31 & _ENTRIES - 1
        place = table.keys + 8 * index
        if not at(i64, place)[0] and compare_and_swap(place, i64(0), key):
            at(i64, table.log)[fetch_add(table.log - 8, 1)] = key
        if at(i64, place)[0] == key:
            return index
    return -1


@compiled
def _mark(table: Any, kind: int, site: int, start: int, end: int) -> None:
    if u64(start - table.runtime_start) < u64(table.runtime_size) or start >= SHARED_APERTURE:
        return
    page = index = -1
    while start < end:
        if start >> _PAGE_BITS != page:
            page = start >> _PAGE_BITS
            index = _slot(table, kind << _KIND_SHIFT | page)
        stop, line = min(end, (start | _LINE - 1) + 1), start // _LINE % _LINES
        bits = i64(ALL_LANES >> u64(_LINE - (stop - start)) << u64(start % _LINE))
        entry = table.entries + index * _ENTRY
        old = at(i64, entry)[line] if index >= 0 else bits
        while bits & ~old:
            compare_and_swap(entry + 8 * line, old, old | bits)
            at(i32, entry + 8 * _LINES)[line] = site
            old = at(i64, entry)[line]
        start = stop


@helper
def record_touch(wave: Wave, table_address: i64, kind: Immediate, site: u32, size: u32) -> None:
    table, lanes, start, end = _table_at(table_address), wave.lanes & ~wave.dropped, 0, 0
    if lanes == ALL_LANES and wave.layout == PointerLayout.DENSE:
        lanes, start, end = u64(0), wave.addresses[0], wave.addresses[0] + LANES * i64(size)
    while lanes:
        address, lanes = wave.addresses[i64(trailing_zeros(lanes))], lanes & lanes - u64(1)
        if not start <= address <= end:
            _mark(table, kind, i64(site), start, end)
            start = end = address
        end = max(end, address + i64(size))
    _mark(table, kind, i64(site), start, end)


def list_runs(table_address: int, rows: int) -> int:
    """Count the runs of touched bytes. Given `rows`, write them there, and empty the table."""
    table, count = _table_at(table_address), 0
    last_kind = last_end = last_site = -1
    for n in range(table.count):
        key = at(i64, table.log)[n]
        kind, entry = key >> _KIND_SHIFT, table.entries + _slot(table, key) * _ENTRY
        for line in range(_LINES):
            mask, site = at(u64, entry)[line], i64(at(i32, entry + 8 * _LINES)[line])
            base = (key % (1 << _KIND_SHIFT) << _PAGE_BITS) + line * _LINE
            while mask:
                first = i64(trailing_zeros(mask))
                beyond = ~mask & ALL_LANES << u64(first)
                stop = i64(trailing_zeros(beyond)) if beyond else _LINE
                mask = mask & ALL_LANES << u64(stop) if beyond else u64(0)
                is_new = kind != last_kind or base + first != last_end or site != last_site
                count += is_new
                last_kind, last_end, last_site = kind, base + stop, site
                if rows:
                    row = at(i64, rows + 32 * (count - 1))
                    row[0], row[2], row[3] = kind, last_end, site
                    row[1] = base + first if is_new else row[1]
            if rows:
                at(u64, entry)[line] = 0
    for n in range(table.count if rows else 0):  # first find all, as a probe stops at a gap
        at(i64, table.log)[n] = _slot(table, at(i64, table.log)[n])
    for n in range(table.count if rows else 0):
        at(i64, table.keys)[at(i64, table.log)[n]] = 0
    return count


class TouchTable:
    """The memory in which one launch at a time records its touches. It holds 4 GiB of them."""

    def __init__(self, left_out: range) -> None:
        self._table: Any = new_struct(
            _TABLE, runtime_start=left_out.start, runtime_size=len(left_out)
        )
        self.address = int(self._table.ctypes.data)
        self._allocate()

    def take(self, entry: int) -> np.ndarray:
        """Return the touches as rows of a Touch, a start, an end and a pc, in that order.

        `entry` is the kernel's first pc.
        """
        count = self._table["count"] = int(self._log[0])
        self._log[1 : count + 1].sort()
        lister = callable_for(list_runs)
        rows = np.zeros((lister(self.address, 0), 4), np.int64)
        lister(self.address, rows.ctypes.data)
        rows[:, 3] += entry
        self._log[0] = 0
        if count > _MOST_KEPT:  # which gives the pages back
            self._allocate()
        return rows

    def _allocate(self) -> None:
        self._log = untouched_memory(8 * (_ENTRIES + 1)).view(np.int64)  # its length comes first
        self._keys, self._entries = (untouched_memory(_ENTRIES * size) for size in (8, _ENTRY))
        self._table["log"] = self._log.ctypes.data + 8
        self._table["keys"] = self._keys.ctypes.data
        self._table["entries"] = self._entries.ctypes.data


class TouchRecording:
    """Adds the micro-ops that fill a launch's `TouchTable`."""

    def __init__(self, context: CheckContext) -> None:
        self._context, self._table = context, np.zeros(1, np.int64)
        self._firsts: dict[object, int] = {}
        context.on_begin.append(self._begin)

    def _begin(self, launch: LaunchFacts) -> None:
        self._table[0] = launch.touch_table

    def record(self, out: Emitter, site: Site, access: MemoryAccess, size: int) -> None:
        kinds = [Touch.WRITE] if access.kind is Access.WRITE else []
        kinds += [Touch.UPDATE] if access.kind is Access.ATOMIC else []
        if access.kind is not Access.WRITE and is_coherent(site.instruction):
            kinds.append(Touch.POLL)
        # One instruction stands for all of its line, or an unrolled loop would make many runs.
        line = self._context.line_at(site.pc)
        pc = self._firsts.setdefault((str(line), access.kind) if line else site.pc, site.pc)
        distance = pc - self._context.entry
        where = out.constant(distance % 2**32 if abs(distance) < 2**31 else 0)
        for kind in kinds or [Touch.READ]:
            out.emit("record_touch", self._table.ctypes.data, kind, where, size)
