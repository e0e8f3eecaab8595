"""Stores a number for each dword of global memory, in several planes, sparsely.

A page has a directory for each plane in use, with an entry for each line. That is the number of all
the line's dwords, as after an access in which the lanes lie side by side. Or it is the negated
address of a block with a number for each.
"""

from typing import Any

from gcnsim.check.races.arena import FAN_OUT, allocate, arena_at, entry_for
from gcnsim.check.races.state import TRACKER, tracker_at
from gcnsim.semantics.primitives import at, compiled
from gcnsim.semantics.state import offset_of
from gcnsim.semantics.types import i64

# A history has two planes of writes and two of reads. Those of single bytes follow the releases.
WRITES, READS, STAMP_PLANES = 0, 2, 4
RELEASES = STAMP_PLANES
PLANES = RELEASES + 1 + 4 * STAMP_PLANES
PAGE_BITS, LINE = 12, 64
MIXED = -1
_LINES, _DWORDS = (1 << PAGE_BITS) // LINE, LINE // 4
_PAGES = offset_of("pages", TRACKER)


@compiled
def planes_of_byte(byte: int) -> int:
    return RELEASES + 1 + byte * STAMP_PLANES


@compiled
def page_of(order: Any, address: int) -> int:
    """Return the address of a page's directories, or 0 if the host has no memory for them."""
    if address >> PAGE_BITS != order.page_number:
        arena, order.page_number = arena_at(tracker_at(order.tracker).arena), address >> PAGE_BITS
        order.page = entry_for(arena, order.tracker + _PAGES, order.page_number, 8 * PLANES)
    return order.page


@compiled
def get(page: int, plane: int, address: int, whole_line: bool) -> int:
    """Return the number of a dword, or that of a whole line, which may be MIXED."""
    directory = at(i64, page)[plane]
    entry = at(i64, directory)[address // LINE & _LINES - 1] if directory else 0
    if entry >= 0:
        return entry
    return MIXED if whole_line else at(i64, -entry)[address >> 2 & _DWORDS - 1]


@compiled
def put(order: Any, page: int, plane: int, address: int, whole_line: bool, number: int) -> None:
    arena = arena_at(tracker_at(order.tracker).arena)
    directory = at(i64, page)[plane] = at(i64, page)[plane] or allocate(arena, 8 * _LINES)
    if not directory:
        return
    entries, line = at(i64, directory), address // LINE & _LINES - 1
    if whole_line:
        entries[line] = number
        return
    if entries[line] >= 0:
        block = allocate(arena, 8 * _DWORDS)
        if not block:
            return
        for dword in range(_DWORDS):
            at(i64, block)[dword] = entries[line]
        entries[line] = -block
    at(i64, -entries[line])[address >> 2 & _DWORDS - 1] = number


@compiled
def forget(order: Any, start: int, end: int) -> None:
    """Clear the numbers of the dwords from `start` up to `end`, which lie in one page."""
    page = page_of(order, start)
    for plane in range(PLANES if page else 0):
        for address in range(start, end if at(i64, page)[plane] else 0, 4):
            if get(page, plane, address, False):
                put(order, page, plane, address, False, 0)


@compiled
def _forget_page(page: int) -> None:
    for plane in range(PLANES if page else 0):
        directory = at(i64, page)[plane]
        for line in range(_LINES if directory else 0):
            entry = at(i64, directory)[line]
            at(i64, directory)[line] = min(entry, 0)
            for dword in range(_DWORDS if entry < 0 else 0):
                at(i64, -entry)[dword] = 0


@compiled
def forget_all(root: int) -> None:
    """Clear every number in the table of pages, and keep its memory for the next ones."""
    for first in range(FAN_OUT if root else 0):
        upper = at(i64, root)[first]
        for second in range(FAN_OUT if upper else 0):
            middle = at(i64, upper)[second]
            for third in range(FAN_OUT if middle else 0):
                lower = at(i64, middle)[third]
                for fourth in range(FAN_OUT if lower else 0):
                    _forget_page(at(i64, lower)[fourth])
