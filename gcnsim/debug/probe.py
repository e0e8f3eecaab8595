"""The probe before each instruction, which calls Python only where a run may have to stop.

Time is counted in *moments*: at moment n, all waves together have begun n instructions.
"""

from enum import IntEnum
from typing import Any

import numba
import numpy as np

from gcnsim.engine.raw_memory import struct_of
from gcnsim.semantics.bits import has_lane
from gcnsim.semantics.control import stop
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.memory.bounds import region_for
from gcnsim.semantics.primitives import address_of, at, call, compiled, copy_bytes, struct_at
from gcnsim.semantics.state import LANES, NEXT, Access, Status, Wave
from gcnsim.semantics.types import Flow, Immediate, Row, i64, u8, u32

MOST_CALLS = 8192  # more frames than a lane's scratch can hold

# These bits are the reasons for which Python is called.
DEADLINE, BREAKPOINT, GOAL, GOAL_ENDED, CHANGE, NEW_FINDING, READ = (1 << n for n in range(7))
# These bits are the effects that an instruction may have.
WRITES_REGISTERS, WRITES_MEMORY, ENDS = 1, 2, 4


class StorageSpace(IntEnum):
    """The kinds of storage that the debugger can read and watch."""

    REGISTERS, LDS, SCRATCH, GLOBAL = range(4)


# A replay has one CONTROL, which Python and the probe share.
CONTROL = struct_of(
    "now",  # the current moment
    "deadline",  # the moment from which Python is called, whatever else happens
    "host",  # the C function that calls Python with a wave and the reasons
    "waves_per_group",  # for numbering the waves
    "finding_count",  # the address of the checks' count of distinct findings
    "findings_seen",  # that count when Python was last called
    "goal_wave",  # `Goal.wave`, or -1 if no wave is being stepped
    "goal_count",  # `Goal.count`
    "goal_depth",  # `Goal.depth`
    "goal_enters",  # `Goal.enters`
    "spans",  # the address of the watched SPANs
    "span_count",  # how many there are
    "pending",  # reasons that the last instruction left for the next moment
    "pc",  # the instruction that is about to begin, while Python is called
    "last_wave",  # the address of the wave that began the last instruction
    "last_pc",  # that instruction
)
# Each instruction has a SITE.
SITE = struct_of(
    "pc",  # its device address
    "effects",  # WRITES_REGISTERS, WRITES_MEMORY and ENDS
    "waves",  # those to break for: 0, or the address of a count and that many (start, end) pairs
    "is_target",  # whether a step may end here
)
# A SPAN is watched bytes. They are copied before an instruction that may change them.
SPAN = struct_of(
    "first_wave",  # the first of the waves whose instructions are watched
    "end_wave",  # one past the last
    "space",  # a `StorageSpace`
    "offset",  # within that space
    "size",  # in bytes
    "on_read",  # whether it is watched for reads, and not for changes
    "copy",  # the host address of the copy
    "host",  # the host address that they were copied from or read at, or else 0
)
# Each wave has a PROGRESS.
PROGRESS = np.dtype(
    [
        ("number", "i8"),  # the wave's number in the grid
        ("count", "i8"),  # how many instructions it has begun
        ("depth", "i8"),  # how many calls it is in
        ("returns", "i8", MOST_CALLS),  # their return addresses, the outermost first
        ("pointers", "u4", (MOST_CALLS, 2)),  # s32 and s33, the stack's two pointers, at each
    ]
)
_SPAN_BYTES = SPAN.itemsize
_control_at, _site_at, _span_at, _progress_at = (
    struct_at(numba.from_dtype(struct)) for struct in (CONTROL, SITE, SPAN, PROGRESS)
)


@helper
def reset_progress(wave: Wave, own: Row, shared: Immediate) -> None:
    progress = _progress_at(address_of(own))
    progress.number = wave.workgroup * _control_at(shared).waves_per_group + wave.index
    progress.count = progress.depth = 0


@helper
def track_calls(
    own: Row, target: i64, pointers: i64, return_address: Immediate, body: Immediate
) -> None:
    """Keep the wave's call stack. Any jump to the innermost return address is that return. The call
    from a kernel's stub to its `body` is not counted.
    """
    progress = _progress_at(address_of(own))
    if progress.depth and progress.returns[progress.depth - 1] == target:
        progress.depth -= 1
    elif return_address and target != body and progress.depth < MOST_CALLS:
        progress.returns[progress.depth] = return_address
        progress.pointers[progress.depth, 0] = pointers
        progress.pointers[progress.depth, 1] = pointers >> 32
        progress.depth += 1


@compiled
def _is_among(number: int, waves: int) -> bool:
    table, found = at(i64, waves), False
    for n in range(table[0]):
        found |= table[2 * n + 1] <= number < table[2 * n + 2]
    return found


@compiled
def _is_at_goal(control: Any, progress: Any, site: Any) -> bool:
    may_stop = progress.depth == control.goal_depth or control.goal_enters != 0
    is_there = progress.depth < control.goal_depth or (may_stop and site.is_target != 0)
    return is_there and progress.count >= control.goal_count


@compiled
def _host_address(wave: Wave, span: Any) -> int:
    if span.space == StorageSpace.REGISTERS:
        return address_of(wave) + span.offset
    if span.space == StorageSpace.LDS:
        return wave.lds + span.offset
    if span.space == StorageSpace.SCRATCH:
        return wave.frame + span.offset
    _, end, to_host = region_for(wave, span.offset, Access.READ)
    return span.offset + to_host if end else 0  # the heap does not exist before the first malloc


@compiled
def _copy_spans(wave: Wave, control: Any, number: int, effects: int) -> None:
    for n in range(control.span_count):
        span = _span_at(control.spans + n * _SPAN_BYTES)
        needed = WRITES_REGISTERS if span.space == StorageSpace.REGISTERS else WRITES_MEMORY
        is_at_risk = effects & needed != 0 and span.first_wave <= number < span.end_wave
        span.host = _host_address(wave, span) if is_at_risk and not span.on_read else 0
        if span.host:
            copy_bytes(span.copy, span.host, span.size)
            control.pending |= CHANGE


@compiled
def _spans_differ(control: Any) -> bool:
    difference = 0
    for n in range(control.span_count):
        span = _span_at(control.spans + n * _SPAN_BYTES)
        old, new = at(u8, span.copy), at(u8, span.host)
        for byte in range(span.size if span.host and not span.on_read else 0):
            difference |= i64(old[byte] ^ new[byte])
    return difference != 0


@helper
def note_read(wave: Wave, own: Row, shared: Immediate, size: u32, is_scalar: Immediate) -> None:
    """Mark the watched spans that an access reads. A scalar load has only its device address."""
    control, number = _control_at(shared), _progress_at(address_of(own)).number
    for n in range(control.span_count):
        span = _span_at(control.spans + n * _SPAN_BYTES)
        if span.on_read and span.first_wave <= number < span.end_wave:
            host, is_read = _host_address(wave, span), False
            if is_scalar:
                is_global = span.space == StorageSpace.GLOBAL and not wave.dropped
                is_read = is_global and -i64(size) < wave.addresses[0] - span.offset < span.size
            for lane in range(0 if is_scalar else LANES):
                overlaps = -i64(size) < wave.pointers[lane] - host < span.size
                is_read |= overlaps and has_lane(wave.lanes, lane)
            if is_read and host:
                span.host, control.pending = host, control.pending | READ


@helper
def debug_probe(wave: Wave, own: Row, shared: Immediate, place: Immediate) -> Flow:
    progress, control, site = _progress_at(address_of(own)), _control_at(shared), _site_at(place)
    reasons, control.pending = control.pending, 0
    if reasons & CHANGE and not _spans_differ(control):
        reasons ^= CHANGE
    if control.now >= control.deadline:
        reasons |= DEADLINE
    if at(i64, control.finding_count)[0] != control.findings_seen:
        reasons |= NEW_FINDING
    if site.waves and _is_among(progress.number, site.waves):
        reasons |= BREAKPOINT
    if progress.number == control.goal_wave and _is_at_goal(control, progress, site):
        reasons |= GOAL
    if reasons:
        control.pc, control.findings_seen = site.pc, at(i64, control.finding_count)[0]
        if call(control.host, address_of(wave), reasons) != NEXT:
            return stop(wave, Status.HOST_FAILED)

    # The run may have been paused, so the criteria may now be those of the user's next command.
    _copy_spans(wave, control, progress.number, site.effects)
    if site.effects & ENDS and progress.number == control.goal_wave:
        control.pending |= GOAL_ENDED
    control.last_wave, control.last_pc = address_of(wave), site.pc
    control.now += 1
    progress.count += 1
    return NEXT
