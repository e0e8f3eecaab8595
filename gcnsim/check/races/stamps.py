"""Defines the *stamp*, which is one access packed in 63 bits, and what is known of its instruction.

From the lowest bit, a stamp holds the bytes of the dword that the access touches, three flags, the
number of its instruction, the number of its wave in the grid, and that wave's time. A launch gives
the wave's number as few bits as it can. Past the last time that fits, no race is invented.
"""

from enum import IntEnum
from typing import Any

import numba

from gcnsim.engine.raw_memory import struct_of
from gcnsim.semantics.primitives import at, compiled, load, struct_at
from gcnsim.semantics.types import i64, u8

BYTES = 15
AGREED = 1 << 4  # a store of the value that a concurrent store had left
DISPUTED = 1 << 5  # a store and an atomic have met here, unordered
OVERWRITTEN = 1 << 6  # a store whose value is gone, which matters only to AGREED ones
SITE_SHIFT, WAVE_SHIFT = 7, 24
SITE_MASK = (1 << WAVE_SHIFT - SITE_SHIFT) - 1


class Kind(IntEnum):
    """What an access was in the source, as far as its machine code tells. Each is a bit."""

    SEED = 0  # of a compare-and-swap, which would notice a stale value. It is not followed
    LOAD = 1
    PEEK = 2  # it decides whether to try a swap, which would notice a stale value
    VOLATILE_LOAD = 4  # it bypasses the cache for data, and is waited for at once
    RELAXED_LOAD = 8  # the same without the wait, so it was atomic, or was written in assembly
    ATOMIC_LOAD = 16  # a poll, or a look at a flag
    STORE = 32  # plain or atomic
    DATA_STORE = 64  # certainly not atomic
    UPDATE = 128
    SWAP = 256  # an atomic that may take a lock, which a store releases
    SEEDED_SWAP = 512  # a compare-and-swap whose seed may be any load


COHERENT_LOADS = Kind.VOLATILE_LOAD | Kind.RELAXED_LOAD
LOADS = Kind.LOAD | Kind.PEEK | COHERENT_LOADS | Kind.ATOMIC_LOAD
STORES = Kind.STORE | Kind.DATA_STORE
ATOMICS = Kind.UPDATE | Kind.SWAP | Kind.SEEDED_SWAP


class Stream(IntEnum):
    """The senses in which a wave's accesses, up to some time, can be over."""

    LDS = 0  # those to LDS have finished
    LANDED = 1  # those to vector memory have finished, and so have transfers into LDS
    SCALAR = 2  # scalar ones have finished
    ISSUED = 3  # those to vector memory have issued, which orders them in the workgroup's cache
    BEFORE_SCALAR_INVALIDATION = 4  # they had landed when the scalar cache was last emptied
    PASSED_ON = 5  # they had landed, or came before a release, which LLVM takes to be as good
    WRITTEN_BACK = 6  # stores among them have left their die's L2


class View(IntEnum):
    """The cache that may answer an access, and so hide what other waves have written."""

    MEMORY = 0
    VECTOR_CACHE = 1
    SCALAR_CACHE = 2


# An instruction has one of these for each kind of memory that it may reach.
ACCESSOR = struct_of(
    "number",  # as in its stamps
    "reporter",
    "kind",  # a Kind
    "rivals",  # the kinds that it must be ordered with
    "own_rivals",  # those that it must be ordered with if they are its own wave's
    "disputes",  # the kinds that it must be ordered with if a plain load reads the outcome
    "stream",  # the Stream in which it must be over for the workgroup's other waves
    "cache",  # a View
    "stays_in_l2",  # it is a store that other dies see only after a write-back
    "is_never_flushed",  # and none follows soon
    "in_lds",
    "polls",
    "acquires",
    "releases",
    "scatters",  # whether it acquires or releases even if its lanes have several addresses
    "scatters_afar",  # the same, towards other workgroups
    "source",  # a load's first bit in taints
    "taint",  # the address of the taint of what a store writes
    "taint_bits",  # its length
    "redundant_bit",  # of a load whose value a wave may throw away
    "feeding_bits",  # of a store: those of such loads that it is made from
    "data",  # the word for the rows of a store's bytes, or of what an atomic read; 0 if formatted
)
accessor_at = struct_at(numba.from_dtype(ACCESSOR))


@compiled
def accessor_of(order: Any, stamp: int) -> Any:
    return accessor_at(at(i64, order.accessors)[stamp >> SITE_SHIFT & SITE_MASK])


@compiled
def wave_of(order: Any, stamp: int) -> int:
    return stamp >> WAVE_SHIFT & order.wave_mask


@compiled
def time_of(order: Any, stamp: int) -> int:
    return stamp >> order.time_shift


@compiled
def stamp_for(order: Any, accessor: Any) -> int:
    """Return the stamp of the wave's current access, without its bytes."""
    time = min(order.time, order.last_time) << order.time_shift
    return time | order.number << WAVE_SHIFT | accessor.number << SITE_SHIFT


@compiled
def is_same_access(first: int, second: int) -> bool:
    return (first ^ second) >> SITE_SHIFT == 0


@compiled
def may_be_unknown(order: Any, stamp: int) -> bool:
    """Say whether an access is the wave's own, and no barrier or release has told others of it."""
    return wave_of(order, stamp) == order.number and time_of(order, stamp) > order.published


@compiled
def continued(order: Any, earlier: int, access: int) -> int:
    """Return the stamp that can stand for both, or 0.

    It can if they are one access, or if the wave fills in a dword and has not synchronised since.
    """
    if is_same_access(earlier, access):
        return earlier | access
    if not earlier & ~access & BYTES or earlier & (AGREED | DISPUTED):
        return 0
    if not may_be_unknown(order, earlier):
        return 0
    theirs, ours = accessor_of(order, earlier), accessor_of(order, access)
    is_alike = theirs.kind == ours.kind and theirs.stream == ours.stream
    return access | earlier & BYTES if is_alike else 0


@compiled
def is_repetition(order: Any, first: int, second: int) -> bool:
    """Say whether two stamps differ only in their times and flags."""
    return (first ^ second) & (1 << order.time_shift) - 1 & ~(AGREED | DISPUTED) == 0


@compiled
def sibling_of(order: Any, stamp: int) -> int:
    """Return the index of a stamp's wave in this wave's workgroup, or -1 if it is in another."""
    index = wave_of(order, stamp) - order.number + order.index
    return index if 0 <= index < order.waves else -1


@compiled
def is_made_from(order: Any, store: Any, read: int, sort: int) -> bool:
    """Test one of a load's bits in the taint of a store's data."""
    bit = accessor_of(order, read).source + sort
    is_known = sort < bit < store.taint_bits
    return is_known and load(u8, store.taint + (bit >> 3)) >> (bit & 7) & 1 != 0
