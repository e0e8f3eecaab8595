"""The memory layout of the modelled chip. Times are core cycles on a clock that never restarts."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numba
import numpy as np

from gcnsim.isa.hardware import LDS_SIZE
from gcnsim.isa.symbols import wait_counts
from gcnsim.semantics.primitives import compiled, struct_at
from gcnsim.timing.parameters import DEEPEST_QUEUE, LDS_BANKS, RANGES

NEVER = 1 << 62
NO_WAIT = 1 << 32  # a wait for a counter that is always satisfied
MOST_VMCNT, MOST_LGKMCNT = wait_counts(0xFFFF)
LDS_WORDS = LDS_SIZE // 4
_MOST_WAVES = 16  # on a SIMD


class Unit(IntEnum):
    """A SIMD issues to each at most once a turn."""

    VALU = 0
    MFMA = 1
    SCALAR = 2
    BRANCH = 3
    NONE = 4  # waits, barriers and the like
    VECTOR_MEMORY = 5
    LDS = 6


class Effect(IntEnum):
    """What an instruction sets off, besides holding its wave and its unit."""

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


def _struct(*fields: str | tuple[Any, ...]) -> np.dtype[Any]:
    """A bare name is a 64-bit integer."""
    return np.dtype([(field, "i8") if isinstance(field, str) else field for field in fields])


def _queue(depth: int) -> np.dtype[Any]:
    return _struct("count", ("times", "i8", depth))


def field_of(parameter: str) -> str:
    return parameter.replace(".", "_")


SPEC = _struct(*((field_of(name), "i8" if span.step else "f8") for name, span in RANGES.items()))

# What the model knows of an instruction, and what it has cost.
OPERATION = _struct(
    "pc",
    "next_pc",
    "unit",
    "cycles",  # for which it holds its wave
    "busy",  # and its unit
    "effect",
    "vmcnt",  # it issues once no more than this many accesses are outstanding
    "lgkmcnt",
    "holds_scalars",  # for how long the wave's scalar instructions must then wait
    "access",
    "size",  # bytes a lane
    "pieces",  # of that size
    "coherent",  # whether it passes the first-level cache by
    "operand",  # cycles of sleep, a priority, or VGPRs that cross the LDS port
    ("spent", _struct("executions", "lanes", ("stalls", "i8", len(Stall)))),
)
# A wave's place on a SIMD.
SLOT = _struct(
    "ready",  # when its next instruction could issue, were the unit free
    "unit",
    "operation",
    "wave",
    "rank",  # the lowest goes first
    "scalars_ready",
    "line",  # of code, in its instruction buffer
    "anchor",  # the record at which it is compared with its snapshot
    "simd",
    "place",
    "start",
    "stopped",  # when it met a barrier
    ("lgkm", _queue(MOST_LGKMCNT + 1)),
    ("vm", _queue(MOST_VMCNT + 1)),
)
SIMD = _struct(
    "wake",  # no wave can issue before
    "count",
    "disordered",  # whether a rank has changed since `slots` was sorted
    ("free", "i8", len(Unit)),
    ("slots", "i8", _MOST_WAVES),
)
COMPUTE_UNIT = _struct(
    "number",
    "simds",
    "neighbourhood",  # which scalar cache and instruction cache it uses
    "next_simd",
    "addresser_free",
    "return_free",
    "scalar_free",
    "banks_free",
    ("ports_free", "i8", 2),
    ("vector_queue", _queue(DEEPEST_QUEUE)),
    ("requests", _queue(DEEPEST_QUEUE)),
    ("lds_queue", _queue(DEEPEST_QUEUE)),
)
# Room for a workgroup on a compute unit.
PLACE = _struct("live", "at_barrier", "vacated")
SPAN = _struct("workgroup", "wave", "compute_unit", "simd", "start", "end")

# Describes all the caches of one kind. See `caches`.
CACHE = _struct("entries", "directories", "sets", "row")
ENTRY = _struct("key", "value")

PERIOD, PERIODS = 32, 1024
CALENDAR = _struct(
    "full_from", "full_until", ("periods", "i8", PERIODS), ("booked", "f8", PERIODS), ("busy", "f8")
)
CHANNEL = _struct("reads_left", "writes_left", ("slice", CALENDAR), ("bus", CALENDAR))

# One line of a vector access.
REQUEST = _struct(
    "line",
    "dwords",  # a mask of those in its last round
    "rounds",  # the most lanes that have one dword in common
    "entry",  # the address of the one that L1 keeps it in, if any
    "hits",
    "delay",  # in translation
    "l2_set",
    "l2_line",
)
MOST_REQUESTS = 512  # four dwords of scratch a lane, each across two lines

_CACHE_COUNTS = _struct("hits", "misses", "duplicates")
COUNTS = _struct(
    *("waves", "wave_cycles", "dispatch_busy", "host_busy"),
    *("lds_busy", "lds_conflicts", "lds_bytes", "l1_busy", "l1_bytes"),
    *("read_latency", "l2_hits", "l2_misses", "hbm_reads", "hbm_writes", "tlb_misses"),
    ("l1_requests", "i8", 3),  # by `Access`
    ("l2_requests", "i8", 3),
    ("scalar_cache", _CACHE_COUNTS),
    ("instruction_cache", _CACHE_COUNTS),
)
ENGINE = _struct("free", "first_start", "last_end")

# What starts afresh with each launch.
PROGRESS = _struct(
    "launch",
    "worker",
    "slots",
    "places",
    "snapshots",
    "spans",
    "sampling",  # every how many workgroups one has its spans kept
    "began",
    "steps",
    "horizon",  # up to which every compute unit has run
    "vacancies",  # address of the numbers of places that have come free, earliest first
    "vacancy_count",
    "resident",
    "halted",
    "changed",  # whether, in this slice, a wave did something that another could notice
    "quiet_slices",
    "host_free",
    ("counts", COUNTS),
)
CHIP = _struct(
    ("spec", SPEC),
    ("now", PROGRESS),
    "compute_units",
    "wakes",  # address of the earliest `wake` of each compute unit
    "engines",
    "channels",
    "open_rows",
    "requests",
    "placed",  # lines that have been given a physical address
    ("line_cycles", "f8"),  # for which a line holds a channel at the peak rate
    *((name, CACHE) for name in ("l1", "scalar_cache", "instruction_cache", "l2", "tlb", "table")),
    # Workspace:
    "stamp",
    ("bank_loads", "u1", LDS_BANKS),
    ("stamps", "u4", LDS_WORDS),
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
