"""The memory layout of the modelled chip. Times are core cycles on a clock that never restarts."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numba
import numpy as np

from gcnsim.engine.raw_memory import struct_of
from gcnsim.isa.processors import MOST_LDS, MOST_LGKMCNT, MOST_VMCNT
from gcnsim.semantics.primitives import compiled, struct_at
from gcnsim.semantics.state import Access
from gcnsim.timing.parameters import DEEPEST_QUEUE, MOST_LDS_BANKS, RANGES, TURN
from gcnsim.timing.results import ACCESS_COUNTS, WaveSpan

NEVER = 1 << 62
NO_WAIT = 1 << 32  # a wait for a counter that is always satisfied
LDS_WORDS = MOST_LDS // 4
INTERVALS = 64  # of a launch's timeline
_MOST_WAVES = 16  # on a SIMD


class Pipe(IntEnum):
    """A kind of execution unit. A SIMD issues to each at most once a turn."""

    VALU = 0
    MFMA = 1
    SCALAR = 2
    BRANCH = 3
    NONE = 4  # waits, barriers and the like
    VECTOR_MEMORY = 5
    LDS = 6


class Effect(IntEnum):
    """What an instruction starts, besides holding its wave and its pipe."""

    NONE = 0
    VECTOR_ACCESS = 1
    FLAT_ACCESS = 2
    LDS_ACCESS = 3
    SCALAR_ACCESS = 4
    READ_CLOCK = 5
    READ_REAL_TIME = 6
    SLEEP = 7
    SET_PRIORITY = 8
    INTERRUPT = 9
    EMPTY_L1 = 10
    EMPTY_SCALAR_CACHE = 11
    EMPTY_INSTRUCTION_CACHE = 12


class Stall(IntEnum):
    """A reason for which a wave cannot issue."""

    VECTOR_MEMORY = 0
    SCALAR_MEMORY = 1
    LDS = 2
    MEMORY_QUEUE = 3
    PIPE_BUSY = 4
    DEPENDENCY = 5
    FETCH = 6
    BARRIER = 7
    SLEEP = 8
    HOSTCALL = 9


class TimedOp(NamedTuple):
    """What the model knows of an instruction. Compiled code reads the fields before `counters`."""

    pipe: Pipe = Pipe.NONE
    cycles: int = TURN  # for which it holds its wave
    busy: int = 0  # cycles for which it holds its pipe
    effect: Effect = Effect.NONE
    vmcnt: int = NO_WAIT  # it issues once no more than this many accesses are outstanding
    lgkmcnt: int = NO_WAIT
    holds_scalars: int = 0  # cycles for which the wave's scalar instructions must then wait
    access: Access = Access.READ
    size: int = 0  # bytes a lane
    pieces: int = 1  # how many accesses of that size it makes
    coherent: bool = False  # whether it bypasses the first-level cache
    operand: int = 0  # cycles of sleep, a priority, or VGPRs that cross the LDS port
    waived: int = 0  # a set of `Waiver`s
    counters: tuple[str, ...] = ()  # those that it adds one to, without their SQ_INSTS_
    flops: tuple[str, int] | None = None  # their type, and how many a lane


def _queue(depth: int) -> np.dtype[Any]:
    """Lay out a count of the jobs ever queued, and a ring of the times when the last ones end."""
    return struct_of("count", ("times", "i8", depth))


def _wait_counter(most: int) -> np.dtype[Any]:
    """Lay out a queue of a wave's accesses, each with its end and the address of its OPERATION."""
    return struct_of("count", ("accesses", struct_of("end", "owner"), most + 1))


def field_of(parameter: str) -> str:
    return parameter.replace(".", "_")


SPEC = struct_of(*((field_of(name), "i8" if span.step else "f8") for name, span in RANGES.items()))

COMPILED_FIELDS = TimedOp._fields.index("counters")
OPERATION = struct_of(
    "pc",  # the instruction's device address
    "next_pc",  # the address after it
    "line",  # of the instruction cache, from which it is fetched
    "following",  # the address of the next OPERATION, if the wave does not pause between the two
    ("rows", "u8"),  # a mask of the first 64 VGPRs that the wave uses up to its next pause
    *TimedOp._fields[:COMPILED_FIELDS],
    ("spent", struct_of("executions", "lanes", ("stalls", "i8", len(Stall)), *ACCESS_COUNTS)),
)
SLOT = struct_of(  # a wave's place on a SIMD
    "ready",  # when its next instruction could issue, were the pipe free
    "pipe",  # that instruction's Pipe
    "operation",  # the address of that instruction's OPERATION
    "wave",  # the address of the wave
    "active",  # how many of its lanes are
    "rank",  # the lowest issues first
    "scalars_ready",  # when its vector instructions have written their scalar results
    "line",  # the line of code in its instruction buffer
    "trip",  # instructions since it looked at pinned memory in vain; NEVER or more if it moved on
    "anchor",  # the record at which it is compared with its snapshot
    "simd",  # the number of its SIMD in the compute unit
    "place",  # the number of its workgroup's PLACE
    "start",  # when it started
    "stopped",  # when it met a barrier
    ("lgkm", _wait_counter(MOST_LGKMCNT)),  # its accesses that count on lgkmcnt
    ("vm", _wait_counter(MOST_VMCNT)),  # and on vmcnt
)
SIMD = struct_of(
    "wake",  # no wave can issue before this time
    "count",  # of its waves
    "disordered",  # whether a rank has changed since `slots` was sorted
    ("free", "i8", len(Pipe)),  # when each pipe can take another instruction
    ("slots", "i8", _MOST_WAVES),  # the addresses of its waves' SLOTs, by rank
)
COMPUTE_UNIT = struct_of(
    "number",  # its index on the chip
    "die",
    "simds",  # the address of its SIMDs
    "cache_group",  # which scalar cache and instruction cache it uses
    "next_simd",  # the one that gets the next wave, if none is emptier
    "last_step",  # in which it made a vector access, and so had the host fetch its L1
    "addresser_free",  # when the addresser can take another vector access
    "return_free",  # when L1 can return another load's data
    "scalar_free",  # when the scalar cache can take another of its accesses
    "banks_free",  # when the LDS banks can
    ("ports_free", "i8", 2),  # when the LDS port of each pair of SIMDs can
    ("vector_queue", _queue(DEEPEST_QUEUE)),  # instructions that wait for the addresser
    ("requests", _queue(DEEPEST_QUEUE)),  # lines on their way to or from L2
    ("lds_queue", _queue(DEEPEST_QUEUE)),  # instructions that wait for LDS
)
# A PLACE is room for a workgroup. It counts live waves, and those at a barrier, until vacated.
PLACE = struct_of("live", "at_barrier", "vacated")
SPAN = struct_of(*WaveSpan._fields)
CACHE = struct_of(  # all the caches of one kind
    "entries",  # the address of every set's ENTRYs
    "directories",  # the address of every set's directory: see `caches`
    "sets",  # in each cache
    "row",  # how many entries a set has room for
)
ENTRY = struct_of("key", "value")  # a line and when it arrives, or a page and its physical line

PERIOD, PERIODS = 32, 1024  # a calendar books a ring of this many periods, each of 32 cycles
CALENDAR = struct_of(
    "full_from",  # the first of a run of periods that are known to be full
    "full_until",  # the period after that run
    ("periods", "i8", PERIODS),  # which period each page of the ring stands for
    ("booked", "f8", PERIODS),  # the cycles taken from it
    ("busy", "f8"),  # all cycles booked in this launch
)
CHANNEL = struct_of(
    "reads_left",  # accesses until the channel no longer counts as reading
    "writes_left",  # or as writing
    ("slice", CALENDAR),  # a slice of L2; those of one die have consecutive numbers
    ("l3", CALENDAR),  # its slice of L3
    ("bus", CALENDAR),  # its bus to HBM
)
REQUEST = struct_of(  # one line of a vector access
    "line",  # its virtual address, in lines
    "dwords",  # a mask of the dwords in its last round
    "rounds",  # the most lanes that have one dword in common
    "entry",  # the address of the ENTRY that L1 keeps it in, or 0
    "hits",  # whether it hits in L1
    "delay",  # cycles of address translation
    "physical",  # its physical address, in lines
    "l2_set",
)
MOST_REQUESTS = 512  # four dwords of scratch a lane, each across two lines

_CACHE_COUNTS = struct_of("hits", "misses", "duplicates")  # a duplicate finds its line on the way
COUNTS = struct_of(
    "waves",  # that have ended
    *("dispatch_busy", "host_busy", "l1_busy"),  # cycles, summed over such units
    "read_latency",  # cycles of L1's reads of L2
    *("lds_bytes", "l1_bytes"),  # bytes that active lanes moved
    *("l2_hits", "l2_misses", "hbm_reads", "hbm_writes", "tlb_misses"),  # lines
    *("l2_fills", "l2_write_backs"),  # lines between L2 and what lies behind it
    ("l1_requests", "i8", 3),  # lines that L1 sent on, by `Access`
    ("l2_requests", "i8", 3),  # lines that L2 served, by `Access`
    *((name, _CACHE_COUNTS) for name in ("scalar_cache", "instruction_cache")),
)
# A shader engine knows when it can start another wave, and when its waves began and ended.
ENGINE = struct_of("free", "first_start", "last_end")
PROGRESS = struct_of(  # the state that starts afresh with each launch
    "launch",  # the address of the engine's LAUNCH
    "worker",  # the address of its one WORKER
    "slots",  # the address of a SLOT for each resident wave
    "places",  # the address of a PLACE for each resident workgroup
    "snapshots",  # the address of a copy of each wave's registers, for proving a deadlock
    "spans",  # the address of the SPANs that are kept
    "sampling",  # one workgroup in this many has its spans kept
    "began",  # when the launch began
    "steps",  # how many steps the clock has made
    "horizon",  # the time up to which every compute unit has run
    "vacancies",  # the address of the numbers of places that have come free, earliest first
    "vacancy_count",
    ("next_groups", "i8", int(RANGES["chip.dies"].most)),  # the one that each die starts next
    "write_back",  # the cycles for which the dies empty their L2 after the last wave
    "start_times",  # the sum of those of all workgroups so far, counted from `began`
    "pause_after",  # the number of started workgroups at which a slice ends early
    "issued",  # instructions, by the compute unit that is running
    "activity",  # the address of those that each compute unit issued in each of the INTERVALS
    "interval_bits",  # an interval lasts two to the power of this
    "resident",  # how many workgroups are on the chip
    "halted",  # whether a fault or the budget has ended this slice
    "changed",  # whether, in this slice, a wave did something that another could notice
    "quiet_slices",  # how many slices in a row changed nothing
    "vain_looks",  # at pinned memory, since the waves were last examined
    "waiting_rounds",  # how many examinations in a row have found that all of them wait
    "host_free",  # when the host can answer another hostcall
    ("counts", COUNTS),
)
CHIP = struct_of(
    ("spec", SPEC),  # the machine's parameters
    ("now", PROGRESS),  # the current launch
    *("compute_units", "engines", "channels"),  # the address of the array of each
    "wakes",  # the address of the earliest `wake` of each compute unit
    "open_rows",  # the address of the row that is open in each bank of HBM
    "requests",  # the address of the current vector access's REQUESTs
    "placed",  # how many lines have been given a physical address
    "line_bits",  # a line of L1, which is the unit of all requests, has two to the power of this
    "sector_bits",  # 1 if a line of L2 holds two of those, and else 0
    *((name, "f8") for name in ("l3_cycles", "hbm_cycles")),  # of a line there, at the peak rate
    *((name, CACHE) for name in ("l1", "scalar_cache", "instruction_cache", "l2", "l3")),
    *((name, CACHE) for name in ("tlb", "table")),
    "stamp",  # numbers the groups of lanes whose bank conflicts have been counted
    ("bank_loads", "u1", MOST_LDS_BANKS),  # how many words the current group wants of each bank
    ("stamps", "u4", LDS_WORDS),  # the last group that wanted each word of LDS
)


def _array_of(struct: np.dtype[Any]) -> Callable[[int, int], Any]:
    view, size = struct_at(numba.from_dtype(struct)), struct.itemsize
    return compiled(lambda address, index: view(address + index * size))


chip_at, operation_at, slot_at, entry_at = (
    struct_at(numba.from_dtype(struct)) for struct in (CHIP, OPERATION, SLOT, ENTRY)
)
nth_unit, nth_simd, nth_slot, nth_place = map(_array_of, (COMPUTE_UNIT, SIMD, SLOT, PLACE))
nth_span, nth_entry, nth_channel = map(_array_of, (SPAN, ENTRY, CHANNEL))
nth_request, nth_engine = map(_array_of, (REQUEST, ENGINE))
