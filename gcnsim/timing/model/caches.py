"""Set-associative caches that evict what was least recently used. They hold no data.

A set may have 64 ways, so nothing walks them. Beside its entries it has a directory, of three rows
with a byte for each way: a mark made from its key, the next older way, and the next newer. The ways
form a ring, and one more byte names the newest.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gcnsim.engine.raw_memory import CACHE_LINE
from gcnsim.semantics.primitives import address_of, at, compiled, prefetch, trailing_zeros
from gcnsim.semantics.types import i64, u8, u64
from gcnsim.timing.model.state import nth_entry

EMPTY = 0  # no line or page has this key
_EACH_BYTE = u64(0x0101010101010101)


def new_directories(
    count: int, ways: int, allocate: Callable[[int], np.ndarray]
) -> tuple[np.ndarray, int]:
    """Return `count` directories, and their row length, which is also a set's room for entries."""
    row = ways + -ways % 8
    directories = allocate(4 * count * row).reshape(count, 4, row)
    directories[:, 1:3, :ways] = (np.arange(ways) + np.array([[1], [-1]])) % ways
    return directories, row


@compiled
def divided(value: int, divisor: int) -> tuple[int, int]:
    """Return `divmod` of numbers that are not negative, quickly for a power of two."""
    if divisor & divisor - 1 == 0:
        return value >> trailing_zeros(divisor), value & divisor - 1
    return i64(u64(value) // u64(divisor)), i64(u64(value) % u64(divisor))


@compiled
def scrambled(value: int) -> int:
    mixed = u64(value) * u64(0x9E3779B97F4A7C15)
    return i64((mixed ^ mixed >> u64(32)) * u64(0xD6E8FEB86659FD93) >> u64(33))


@compiled
def _find(cache: Any, marks: int, first: int, key: int, mark: int) -> int:
    """Return the way that holds the key, or -1. Marks are compared eight at a time."""
    for word in range(cache.row >> 3):
        differences = at(u64, marks)[word] ^ u64(mark) * _EACH_BYTE
        likely = differences - _EACH_BYTE & ~differences & _EACH_BYTE << u64(7)
        while likely:
            way = 8 * word + i64(trailing_zeros(likely) >> u64(3))
            if nth_entry(cache.entries, first + way).key == key:
                return way
            likely &= likely - u64(1)
    return -1


@compiled
def use_in_set(cache: Any, number: int, key: int) -> tuple[int, int]:
    """Use a key in a set. Return its entry's address, and the key that the entry held before."""
    row, first, mark = cache.row, number * cache.row, scrambled(key) & 0xFF
    marks = cache.directories + 4 * first
    older, newer, newest = at(u8, marks + row), at(u8, marks + 2 * row), at(u8, marks + 3 * row)
    way, head = _find(cache, marks, first, key, mark), i64(newest[0])
    oldest = i64(newer[head])
    if way < 0:
        way, at(u8, marks)[oldest] = oldest, mark
    elif way != head and way != oldest:  # take it out, and put it back between those two
        older[newer[way]], newer[older[way]] = older[way], newer[way]
        older[way], newer[way] = head, oldest
        newer[head] = older[oldest] = way
    entry, newest[0] = nth_entry(cache.entries, first + way), way
    held, entry.key = entry.key, key
    return address_of(entry), held


@compiled
def use(cache: Any, which: int, key: int) -> tuple[int, bool]:
    """Use a key in cache number `which`. Return its entry's address, and whether that was a hit."""
    entry, held = use_in_set(cache, which * cache.sets + divided(key, cache.sets)[1], key)
    return entry, held == key


@compiled
def prefetch_set(cache: Any, number: int) -> None:
    """Prefetch a set, since the host takes longer to fetch one than to search it."""
    first = number * cache.row
    for offset in range(0, 3 * cache.row + 1, CACHE_LINE):
        prefetch(cache.directories + 4 * first + offset)
    for way in range(0, cache.row, 4):
        prefetch(address_of(nth_entry(cache.entries, first + way)))


@compiled
def empty(cache: Any, which: int) -> None:
    size = cache.sets * cache.row
    for n in range(which * size, (which + 1) * size):
        nth_entry(cache.entries, n).key = EMPTY
