"""Memory that compiled code takes as a launch goes on, and the locks of its host threads."""

import ctypes
import weakref
from typing import Any

import numba

from gcnsim.engine.raw_memory import CACHE_LINE, new_struct, struct_of
from gcnsim.semantics.primitives import (
    acquire_release_fence,
    address_of,
    at,
    call,
    compare_and_swap,
    compiled,
    struct_at,
)
from gcnsim.semantics.types import i64

STRIPES = 64  # locks over global memory
_SMALLEST_SLAB, _LARGEST_SLAB = 1 << 16, 1 << 26
_LEVELS, _LEVEL_BITS = 4, 9  # of a table
FAN_OUT = 1 << _LEVEL_BITS
_SPINS = 1 << 10  # before a thread lets the holder of a lock run

_LIBC = ctypes.CDLL(None)
_LIBC.free.argtypes, _LIBC.free.restype = [ctypes.c_void_p], None

ARENA = struct_of(
    "calloc",  # the C function
    "sched_yield",  # likewise
    "is_threaded",  # whether locks are needed
    # The rest is zero as a launch begins.
    "slab",  # the address of the latest, whose first word leads to the one before
    "next",  # its first free byte
    "end",
    "used",  # bytes in all
    "is_exhausted",
    "lock",
    ("stripes", "i8", STRIPES * CACHE_LINE // 8),  # each lock has a cache line
)
_LOCK, _STRIPES = (ARENA.fields[name][1] for name in ("lock", "stripes"))  # type: ignore[index]
arena_at = struct_at(numba.from_dtype(ARENA))


@compiled
def lock(arena: Any, address: int) -> None:
    spins = 0
    while arena.is_threaded and not compare_and_swap(address, i64(0), 1):
        spins += 1
        if spins % _SPINS == 0:
            call(arena.sched_yield, 0, 0)


@compiled
def unlock(address: int) -> None:
    acquire_release_fence()
    at(i64, address)[0] = 0


@compiled
def stripe(arena: Any, number: int) -> int:
    return address_of(arena) + _STRIPES + number * CACHE_LINE


@compiled
def allocate(arena: Any, size: int) -> int:
    """Return the address of `size` zeroed bytes, or 0 if the host has no more memory."""
    lock(arena, address_of(arena) + _LOCK)
    if arena.next + size > arena.end and not arena.is_exhausted:
        length = min(max(arena.used, _SMALLEST_SLAB), _LARGEST_SLAB)
        slab = call(arena.calloc, length, 1)
        arena.is_exhausted = slab == 0
        if slab:
            at(i64, slab)[0], arena.slab = arena.slab, slab
            arena.next, arena.end = slab + CACHE_LINE & -CACHE_LINE, slab + length
    address = 0 if arena.is_exhausted else arena.next
    arena.next, arena.used = arena.next + size, arena.used + size
    unlock(address_of(arena) + _LOCK)
    return address


@compiled
def entry_for(arena: Any, root: int, key: int, size: int) -> int:
    """Return the `size` bytes that a sparse table keeps for a key of 36 bits, or 0 as above."""
    place = root
    for level in range(_LEVELS, -1, -1):
        if not at(i64, place)[0]:
            compare_and_swap(place, i64(0), allocate(arena, 8 << _LEVEL_BITS if level else size))
        place = at(i64, place)[0]
        if not place or not level:
            break
        place += 8 * (key >> (level - 1) * _LEVEL_BITS & (1 << _LEVEL_BITS) - 1)
    return place


def _free(state: Any) -> None:
    slab = int(state["slab"])
    while slab:
        latest, slab = slab, ctypes.c_int64.from_address(slab).value
        _LIBC.free(latest)
    state["slab"] = state["next"] = state["end"] = 0


class Arena:
    """Owns what compiled code has allocated."""

    def __init__(self) -> None:
        functions = {
            name: ctypes.cast(getattr(_LIBC, name), ctypes.c_void_p).value
            for name in ("calloc", "sched_yield")
        }
        self.state: Any = new_struct(ARENA, **functions)
        self.address = int(self.state.ctypes.data)
        weakref.finalize(self, _free, self.state).atexit = False  # a replay may still be running

    @property
    def used(self) -> int:
        """The bytes that the last launch took."""
        return int(self.state["used"])

    def begin(self, threads: int) -> None:
        _free(self.state)
        self.state["is_threaded"] = threads > 1
        self.state["used"] = self.state["is_exhausted"] = 0

    def finish(self) -> None:
        _free(self.state)
        if self.state["is_exhausted"]:
            raise MemoryError("the host has too little memory for the check for races")
