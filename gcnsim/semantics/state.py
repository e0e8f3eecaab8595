"""The memory layout of a wave, shared by compiled handlers and the Python that drives them.

A wave is one block: the WAVE struct, then its VGPRs, then as many AGPRs. Each vector register is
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

# Registers and LDS start with this, not with zero, so that code which relies on either shows it.
POISON = 0xBAADF00D

STOP, NEXT = 0, 1


class Status(IntEnum):
    """What a wave is doing. From OUT_OF_BOUNDS on, the launch cannot continue."""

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
    REFUSED = 12  # the translator knows why
    HOST_FAILED = 13


class Access(IntEnum):
    READ = 0
    WRITE = 1
    ATOMIC = 2


class PointerLayout(IntEnum):
    """Where on the host each lane's access is. Only an unobserved run goes without `pointers`."""

    LISTED = 0  # at `pointers[lane]`
    DENSE = 1  # all 64 make one run of bytes from `origin`
    NEAR = 2  # at `origin + offsets[lane]`


class Request(IntEnum):
    """What a wave can ask of Python."""

    TRANSLATE = 0
    INTERRUPT = 1
    MAP_MEMORY = 2  # an address lies in no region, though it may in one that was deferred


# Bits of the MODE register.
DX10_CLAMP = 1 << 8
IEEE = 1 << 9
EXCEPTION_TRAPS = 0x7F << 12
FP16_OVERFLOW = 1 << 23
GPR_INDEXING = 1 << 27
VSKIP = 1 << 28
BRANCH_STACK_SHIFT = 29
KEEPS_INPUT_DENORMALS, KEEPS_OUTPUT_DENORMALS = 1, 2  # within each of its two denormal fields
# Code is translated once for each setting of these, so that no handler has to test them.
TRANSLATED_MODE = 0xFF | DX10_CLAMP | IEEE | EXCEPTION_TRAPS | FP16_OVERFLOW | GPR_INDEXING | VSKIP

# A span of device addresses [start, end), and what to add to one to get the host's address.
REGION = np.dtype([("start", "i8"), ("end", "i8"), ("to_host", "i8")])
JUMP = np.dtype([("pc", "i8"), ("mode", "i8"), ("record", "i8")])
JUMP_CACHE_ENTRIES = 4096

# What the waves on one host thread have in common.
CONTEXT = np.dtype(
    [
        # Points to two pointers, for readable and for writable memory. Each leads to a count and
        # then that many REGIONs in order, so that one store replaces a table under running waves.
        ("regions", "i8"),
        ("host", "i8"),  # the C function that serves a Request
        ("jumps", "i8"),  # address of the JUMP cache
        ("lds_size", "i8"),
        ("frame_size", "i8"),  # scratch bytes a lane
        ("frame_pitch", "i8"),  # host bytes from one lane's scratch to the next
        ("waves_per_group", "i8"),
        ("sgpr_count", "i8"),
        ("vgpr_count", "i8"),
    ]
)

_BOOKKEEPING = [
    ("context", "i8"),
    ("record", "i8"),  # the next one to run
    ("stopped_at", "i8"),  # the last one run
    ("status", "i8"),
    ("lds", "i8"),  # host address
    ("frame", "i8"),  # host address of the wave's scratch
    ("frame_address", "i8"),  # its device address
    ("slot", "i8"),  # which of the device's wave slots it occupies
    ("workgroup", "i8"),  # counted along x, then y, then z
    ("index", "i8"),  # within the workgroup
    ("clock", "i8"),
    ("changed_memory", "i8"),  # since the scheduler last looked
    ("quiet_turns", "i8"),  # turns in a row that changed no memory
    ("spinning", "i8"),
    ("request_pc", "i8"),
    ("reply", "i8"),
    ("fault_lane", "i8"),
    ("fault_address", "i8"),
    ("fault_base", "i8"),  # the address before the immediate was added
    ("fault_size", "i8"),
    ("fault_access", "i8"),
    ("lanes", "u8"),  # those that take part in the current memory access
    ("dropped", "u8"),  # those of them that a buffer's range check turned away
    ("highest", "i8"),  # of all lanes' LDS addresses
    ("layout", "i8"),
    ("origin", "i8"),
]
# Dead between instructions.
_WORKSPACE = [
    ("addresses", "i8", LANES),
    ("pointers", "i8", LANES),
    ("offsets", "u4", LANES),
    ("lone_record", "u1", LONGEST_RECORD),
    ("bounce", "u1", LANES * WIDEST_ACCESS),
    ("unpacked", "f8", 8 * LANES),  # the inputs of a matrix multiplication
    ("temporaries", "u4", TEMPORARY_ROWS * LANES),
]
# From here to the end of the block is what a program can see.
_REGISTERS = [
    ("exec", "u8"),
    ("scc", "u4"),
    ("m0", "u4"),
    ("mode", "u4"),
    ("trap_status", "u4"),
    ("sgprs", "u4", 122),
]
_ALIGNMENT = [("unused", "i8", -len(_BOOKKEEPING) % 8)]  # rows start on a cache line
WAVE = np.dtype([*_BOOKKEEPING, *_ALIGNMENT, *_WORKSPACE, *_REGISTERS])


def offset_of(field: str, struct: np.dtype[Any] = WAVE) -> int:
    assert struct.fields is not None
    return struct.fields[field][1]


_OFFSETS = offset_of("offsets")
BOUNCE = offset_of("bounce")
REGISTERS = offset_of("exec")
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
    return at(numba.uint32, address_of(wave) + _OFFSETS)
