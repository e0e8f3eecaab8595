"""The structures in which the check for races sees a launch, a workgroup and a wave."""

from typing import Any

import numba

from gcnsim.check.races.stamps import Stream, View
from gcnsim.engine.raw_memory import CACHE_LINE, struct_of
from gcnsim.semantics.primitives import address_of, compiled, struct_at
from gcnsim.semantics.state import offset_of

WAVES = 16  # in a workgroup, at most
STREAMS, VIEWS = len(Stream), len(View)
RING = 64  # more than any wait counter's limit
SNAPSHOTS = 8
SLOTS = 256
RECENT = 64
HELD = 8
FILTER_WORDS = 4

TRACKER = struct_of(
    "arena",  # the address of the ARENA
    "accessors",  # the address of a table that leads from a number to an ACCESSOR
    "record",  # the C function `record_global`
    "synchronise",  # `synchronise_globally`, if the kernel can acquire in global memory
    "search",  # `search_releases`, likewise
    "unwritten",  # the address of the `Regions` of arrays that the kernel has no store for
    "runtime_start",  # the runtime's own memory, which the host shares, is not checked
    "runtime_end",
    "pinned",  # the address of the table of pinned memory, or 0
    "release_covers_workgroup",  # as in `CacheRules`
    "wave_bits",  # how many bits of a wave's number are its index in its workgroup
    "time_shift",  # where a stamp's time begins
    # The rest is zero as a launch begins.
    "pages",  # the root of the history of global memory
    "releasers",  # the root of the table of waves that have released
    "told_host",  # the node that leads to all releases in pinned memory
    "was_surprised",  # whether an array that counted as unwritten has been written
    ("is_confirmed", "i8", 2),  # whether a load has read a disputed value, by `in_lds`
    "has_reported",
    "grid_barriers",  # how many all workgroups have passed
    ("apart", "u1", CACHE_LINE),  # padding, since threads keep writing what follows
    "node_bytes",  # the size of the graph of releases, which also orders its nodes
    "searches",
    "steps",  # that they took
    "steps_in_vain",  # that those took which found nothing
    "search_lock",
)

# A vector clock says how much of the past a wave is ordered after.
CLOCK = struct_of(
    ("times", "i4", STREAMS * WAVES),  # for each Stream, the time of each wave of the workgroup
    ("remote", "i8", VIEWS),  # for each View, the node that leads to other workgroups' releases
    ("agreed", "u8", FILTER_WORDS),  # a Bloom filter of the dwords of AGREED stores before it
)
SNAPSHOT = struct_of("time", ("clock", CLOCK))
# Atomics release to a hash table, for the workgroup's other waves. An older generation's is free.
SLOT = struct_of("generation", "address", ("clock", CLOCK))

# A report that waits until a load is used.
HELD_REPORT = struct_of(
    "bit", "wave", "reporter", "other", ("lanes", "u8"), "address", "ours", "theirs"
)

SIBLINGS = struct_of(
    # A wave may reach the next barrier before the others leave this one, so they take turns.
    ("barriers", CLOCK, 2),
    ("last_reads", "i4", 2 * WAVES),  # the latest times in LDS, laid out as a clock's first streams
    ("last_writes", "i4", 2 * WAVES),
    # For each wave, a bit for each 64th of LDS that it may have reached since a barrier settled it.
    ("read_granules", "u8", WAVES),
    ("written_granules", "u8", WAVES),
    ("backlogs", "i8", WAVES),  # how many reads each wave has in its own: see `lds_reads`
    "has_tables",  # a mask of the waves whose tables of reads are in use
    "reads",  # the address of those backlogs and tables
    "lds_size",
    "has_dispute",  # whether any dword of LDS is DISPUTED
    "active",  # a mask of the waves that have a history in global memory
    ("invalidations", "i8", VIEWS),  # how often its waves have emptied each cache
    # The rest is kept from one workgroup to the next.
    "generation",  # how many workgroups have used this structure
    ("slots", SLOT, SLOTS),
)

ORDER = struct_of(
    "tracker",  # the address of the TRACKER
    "siblings",  # the address of the workgroup's SIBLINGS, which its history of LDS follows
    "wave_bytes",  # from this structure to the next wave's
    "accessors",  # as in the TRACKER
    "time_shift",  # likewise
    "wave_mask",  # of a wave's number
    "last_time",  # the highest that a stamp can hold
    "number",  # the wave's, in the grid
    "index",  # in its workgroup
    "waves",  # in a full workgroup
    "time",  # how many memory instructions it has begun
    ("counts", "i8", 2),  # how many of those finish in order, in Stream.LDS and Stream.LANDED
    ("over", "i8", 3),  # the time up to which it has waited for them, in the first three streams
    ("due", "i8", 3),  # the time of its oldest acquire that it has not waited for there, or 0
    "barriers",  # how many it has passed
    "barrier_time",  # its time at the last
    "published",  # its time when others could last learn from it
    ("clock", CLOCK),
    "used_loads",  # the `redundant_bit` of each load whose value it has used
    "held_count",
    # These serve the current access.
    "accessor",  # the address of its ACCESSOR
    "size",  # bytes a lane
    "joined_size",  # that of the next, if it stands for all dwords of its instruction
    "dwords_left",  # of those
    ("lanes", "u8"),  # those that reach global memory with a history
    ("stripes", "u8"),  # a mask of the locks that it holds
    "rival",  # the stamp of the first access that it conflicts with
    "rival_address",  # where
    ("racing", "u8"),  # the lanes that conflict
    ("overlapping", "u8"),  # lanes that may store where another lane does
    "reloaded",  # the stamp of a load from which such lanes made what they store
    "page_number",  # of the last page of global memory that it reached
    "page",  # the address of that page's history
    # The rest is used only by kernels that synchronise through memory.
    ("pending", CLOCK),  # what its outstanding acquires will teach it
    "write_back",  # the time of its write-back of L2 that it has not waited for, or 0
    ("writing_back", "i4", WAVES),  # the times of its workgroup's waves that this covers
    "told",  # the node that leads to all that it has passed on to other workgroups
    "told_remote",  # its `remote` as of then
    ("told_times", "i8", WAVES),  # the sum of each sibling's times as of then
    ("recent", "i8", RECENT),  # a cache of the nodes that it has acquired
    ("query", "i8", 3),  # its last search: the root, the stamp, and whether issuing is enough
    "answer",
    "snapshot_count",
    # These need no clearing.
    ("snapshots", SNAPSHOT, SNAPSHOTS),  # its clock at its last stores, any of which may be a flag
    ("held", HELD_REPORT, HELD),
    ("spare", CLOCK),
    ("issue_times", "i8", 2 * RING),  # of the last accesses that `counts` counts
)

tracker_at, clock_at, snapshot_at, slot_at, siblings_at, order_at = (
    struct_at(numba.from_dtype(each)) for each in (TRACKER, CLOCK, SNAPSHOT, SLOT, SIBLINGS, ORDER)
)
_CLOCK_BYTES, _SLOT_BYTES, _SNAPSHOT_BYTES = CLOCK.itemsize, SLOT.itemsize, SNAPSHOT.itemsize
_SLOTS, _SNAPSHOTS = offset_of("slots", SIBLINGS), offset_of("snapshots", ORDER)
_held_at, _HELD_BYTES = struct_at(numba.from_dtype(HELD_REPORT)), HELD_REPORT.itemsize
_HELD = offset_of("held", ORDER)


@compiled
def sibling_order(order: Any, index: int) -> Any:
    return order_at(address_of(order) + (index - order.index) * order.wave_bytes)


@compiled
def nth_held(order: Any, n: int) -> Any:
    return _held_at(address_of(order) + _HELD + n * _HELD_BYTES)


@compiled
def barrier_clock(order: Any) -> Any:
    return clock_at(order.siblings + (order.barriers & 1) * _CLOCK_BYTES)


@compiled
def nth_slot(order: Any, n: int) -> Any:
    return slot_at(order.siblings + _SLOTS + n * _SLOT_BYTES)


@compiled
def nth_snapshot(order: Any, n: int) -> Any:
    return snapshot_at(address_of(order) + _SNAPSHOTS + n * _SNAPSHOT_BYTES)
