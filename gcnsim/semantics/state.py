"""The memory layout of a wave, shared by compiled handlers and the Python that drives them.

A wave is one block: the WAVE struct, then its VGPRs, then its AGPRs. Each vector register is
a row of 64 dwords.
"""

from enum import IntEnum
from typing import TYPE_CHECKING, Any, TypeAlias

import numba
import numpy as np

from gcnsim.isa.processors import LANES as LANES
from gcnsim.semantics.primitives import address_of, at, compiled, struct_at

ROW_BYTES = 4 * LANES
ALL_LANES = np.uint64(2**LANES - 1)
TEMPORARY_ROWS = 48
LONGEST_RECORD = 256  # bytes
WIDEST_ACCESS = 16  # bytes that one lane moves at once

# Where flat addresses reach LDS and scratch. Each aperture spans 4 GiB.
SHARED_APERTURE = 1 << 48
PRIVATE_APERTURE = 2 << 48
SCRATCH_OFFSET = 1 << 16  # of a launch's scratch, where FLAT_SCRATCH is an offset

# Registers and LDS start with this, not with zero, so that code which relies on either shows it.
POISON = 0xBAADF00D

STOP, NEXT = 0, 1


class Status(IntEnum):
    """The state that a wave is in. From OUT_OF_BOUNDS on, the launch cannot continue."""

    RUNNING = 0
    SLEEPING = 1
    AT_BARRIER = 2
    ENDED = 3
    OUT_OF_BOUNDS = 4
    MISALIGNED_ATOMIC = 5
    OUTSIDE_FRAME = 6
    NEGATIVE_BASE = 7  # of a scratch access
    CROSSES_APERTURE = 8  # a flat access, between its base and its address
    OUTSIDE_LDS = 9
    BAD_FORMAT = 10
    BAD_JUMP = 11
    REFUSED = 12  # it reached a DeferredFault
    HOST_FAILED = 13


class Access(IntEnum):
    """The kind of a memory access, as compiled code numbers it."""

    READ = 0
    WRITE = 1
    ATOMIC = 2


class PointerLayout(IntEnum):
    """The ways of saying where each lane's access is on the host. Observers can use `pointers`.

    In all but the first, the lanes lie wholly in one piece of memory, and none is dropped.
    """

    LISTED = 0  # at `pointers[lane]`
    DENSE = 1  # all 64 make one run of bytes from `origin`
    NEAR = 2  # at `origin + offsets[lane]`


class Request(IntEnum):
    """The services that a wave can ask of Python."""

    TRANSLATE = 0  # reply with the record of the instruction at `request_pc`
    INTERRUPT = 1  # serve waiting hostcalls
    MAP_MEMORY = 2  # the address in `request_pc` lies in no region, unless one was deferred
    NAP = 3  # sleep, in a wait that began at the time in `request_pc`, and reply with the time
    LINK = 4  # reply with the block behind the stub whose number is in `request_pc`


class Polling(IntEnum):
    """What a wave has done since its scheduler last looked, in a launch with pinned memory."""

    READ = 1  # it has read some
    LOOKED = 2  # it has done so past the caches
    IN_VAIN = 4  # it has found the same there as the last time
    MOVED_ON = 8  # it has found something else, or has stored to global memory
    ANSWERED = 16  # in a timed launch, it has found the host's answer


# Bits of the MODE register.
DX10_CLAMP = 1 << 8
IEEE = 1 << 9
EXCEPTION_TRAPS = 0x7F << 12
FP16_OVERFLOW = 1 << 23
GPR_INDEXING = 1 << 27
VSKIP = 1 << 28
BRANCH_STACK_SHIFT = 29
KEEPS_INPUT_DENORMALS, KEEPS_OUTPUT_DENORMALS = 1, 2  # within each of its two denormal fields
KEEPS_DENORMALS = KEEPS_INPUT_DENORMALS | KEEPS_OUTPUT_DENORMALS
# Code is translated once for each setting of these, so that no handler has to test them.
TRANSLATED_MODE = 0xFF | DX10_CLAMP | IEEE | EXCEPTION_TRAPS | FP16_OVERFLOW | GPR_INDEXING | VSKIP

# A span of device addresses [start, end), and what to add to one to get the host's address.
REGION = np.dtype([("start", "i8"), ("end", "i8"), ("to_host", "i8")])
# An entry of the jump cache: the record of the instruction at `pc`, as translated for `mode`.
JUMP = np.dtype([("pc", "i8"), ("mode", "i8"), ("record", "i8")])
JUMP_CACHE_ENTRIES = 4096

# The state that the waves on one host thread share.
CONTEXT = np.dtype(
    [
        # Points to two pointers, for readable and for writable memory. Each leads to a count and
        # then that many REGIONs in order, so that one store replaces a table under running waves.
        ("regions", "i8"),
        ("host", "i8"),  # the C function that serves a Request
        ("jumps", "i8"),  # address of the JUMP cache
        ("lds_size", "i8"),  # bytes that a workgroup is allocated
        ("frame_size", "i8"),  # scratch bytes a lane
        ("frame_pitch", "i8"),  # host bytes from one lane's scratch to the next
        ("waves_per_group", "i8"),  # in a full workgroup
        ("sgpr_count", "i8"),  # that a wave is granted
        ("vgpr_count", "i8"),  # likewise
        ("gpr_alloc", "i8"),  # the hardware register that states the grant
        ("wave_slots", "i8"),  # of a SIMD
        ("dies", "i8"),
        ("is_timed", "i8"),  # whether a wave pauses for the timing model
        ("counts_heat", "i8"),  # only one thread does, or they would contend for the counters
        ("private_base", "i8"),  # the address from which FLAT_SCRATCH counts, if it is an offset
        # A cooperative launch has one host thread, which counts its barriers of the whole grid.
        ("grid_barriers", "i8"),  # that have been passed
        ("grid_arrivals", "i8"),  # waves that have come to the next
    ]
)

_BOOKKEEPING = [
    ("context", "i8"),  # address of its host thread's CONTEXT
    ("record", "i8"),  # address of the next record to run
    ("last_record", "i8"),  # address of the last that it has run; stale within a chain
    ("status", "i8"),  # a Status
    ("lds", "i8"),  # host address of the workgroup's LDS
    ("frame", "i8"),  # host address of the wave's scratch
    ("frame_address", "i8"),  # device address of the wave's scratch
    ("slot", "i8"),  # which of the device's wave slots it occupies
    ("workgroup", "i8"),  # its workgroup's number, counted along x, then y, then z
    ("index", "i8"),  # its number within the workgroup
    ("clock", "i8"),  # what s_memtime reads
    ("changed_memory", "i8"),  # whether it has done so since the scheduler last looked
    ("quiet_turns", "i8"),  # turns in a row that changed no memory
    ("spinning", "i8"),  # whether it loops without effect, until another wave changes memory
    ("grid_barrier", "i8"),  # the number, from 1, of the one at which it waits, or 0
    ("request_pc", "i8"),  # the argument of a Request
    ("reply", "i8"),  # the host's answer to a Request: a record, NEXT or STOP
    ("fault_lane", "i8"),  # the first lane that faulted
    (
        "fault_address",
        "i8",
    ),  # its address; or a jump's target, a format word, or a DeferredFault's number
    ("fault_base", "i8"),  # that address before the immediate was added
    ("fault_size", "i8"),  # bytes of the access that faulted
    ("fault_access", "i8"),  # its kind, an Access
    ("lanes", "u8"),  # mask of the lanes that take part in the current memory access
    ("dropped", "u8"),  # those of them that a buffer's range check turned away
    ("highest", "i8"),  # no lane's LDS address is above this
    ("lowest", "i8"),  # or below this, unless the layout is LISTED
    ("layout", "i8"),  # a PointerLayout
    ("origin", "i8"),  # host address from which a DENSE or NEAR access counts
    # Only a launch with pinned memory uses these.
    ("polling", "i8"),  # a bit for each Polling
    ("pinned_lanes", "u8"),  # the lanes of the current access that reach such memory
    ("fresh_lanes", "u8"),  # those of them that find something new from the host
    ("pinned_address", "i8"),  # the first one's address, in the last access that had any
]
# These hold nothing from one instruction to the next.
_WORKSPACE = [
    ("bounce", "u1", LANES * WIDEST_ACCESS),  # where each lane's dropped or partial access goes
    ("lone_record", "u1", LONGEST_RECORD),  # a copy of a record that runs without its chain
    ("temporaries", "u4", TEMPORARY_ROWS * LANES),  # rows between micro-ops, used from the last
    ("addresses", "i8", LANES),  # each lane's device address in the current access
    ("pointers", "i8", LANES),  # each lane's host address
    ("offsets", "u4", LANES),  # each lane's distance from `origin`, in a NEAR access
]
# From here to the end of the block is what a program can see.
_REGISTERS = [
    ("exec", "u8"),  # the mask of active lanes
    ("scc", "u4"),  # the scalar condition code, 0 or 1
    ("m0", "u4"),  # the M0 register
    ("mode", "u4"),  # the MODE register, whose bits are named above
    ("trap_status", "u4"),  # the TRAPSTS register
    ("sgprs", "u4", 122),  # with VCC and the other special pairs at the top of the grant
]
_ALIGNMENT = [("unused", "i8", -len(_BOOKKEEPING) % 8)]  # rows start on a cache line
# What is used most lies together, in few of the host's pages.
WAVE = np.dtype([*_WORKSPACE, *_BOOKKEEPING, *_ALIGNMENT, *_REGISTERS])


def offset_of(field: str, struct: np.dtype[Any] = WAVE) -> int:
    assert struct.fields is not None
    return struct.fields[field][1]


ADDRESSES, POINTERS, OFFSETS = map(offset_of, ("addresses", "pointers", "offsets"))
BOUNCE = offset_of("bounce")
REGISTERS = offset_of("exec")
TEMPORARIES = range(offset_of("temporaries"), ADDRESSES)
SGPRS = offset_of("sgprs")
VGPRS = WAVE.itemsize

if TYPE_CHECKING:
    Wave: TypeAlias = Any
else:
    Wave = numba.from_dtype(WAVE)

wave_at = struct_at(Wave)
context_at = struct_at(numba.from_dtype(CONTEXT))
region_at = struct_at(numba.from_dtype(REGION))
jump_at = struct_at(numba.from_dtype(JUMP))


@compiled
def offsets_of(wave: Wave) -> Any:
    return at(numba.uint32, address_of(wave) + OFFSETS)
