"""The compiled step before each instruction, which calls Python only where a run may have to stop.

Time is counted in *moments*: at moment n, all waves together have begun n instructions.
"""

from enum import IntEnum
from typing import Any

import numba
import numpy as np

from gcnsim.semantics.control import stop
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.memory.bounds import region_for
from gcnsim.semantics.primitives import address_of, at, call, compiled, copy_bytes, struct_at
from gcnsim.semantics.state import NEXT, Access, Status, Wave
from gcnsim.semantics.types import Flow, Immediate, Row, i64, u8

MOST_CALLS = 8192  # more frames than a lane's scratch can hold

# Why Python is called.
DEADLINE, BREAKPOINT, GOAL, GOAL_ENDED, CHANGE, NEWS = (1 << n for n in range(6))
# What an instruction may do.
WRITES_REGISTERS, WRITES_MEMORY, ENDS = 1, 2, 4


class Space(IntEnum):
    REGISTERS = 0
    LDS = 1
    SCRATCH = 2
    GLOBAL = 3


def _struct(*names: str) -> np.dtype[Any]:
    return np.dtype([(name, "i8") for name in names])


CONTROL = _struct(
    "now",
    "deadline",
    "host",  # the C function that takes a wave and the reasons
    "waves_per_group",
    "novelties",  # the address of the checks' counter
    "novelties_seen",
    "goal_wave",  # these four are a `Goal`
    "goal_count",
    "goal_depth",
    "goal_enters",
    "spans",  # the address of the watched SPANs
    "span_count",
    "pending",  # reasons that the last instruction left for the next moment
    "pc",  # of the instruction that is about to begin, while Python is called
    "last_wave",  # an address
    "last_pc",
)
# One for each instruction.
SITE = _struct(
    "pc",
    "effects",
    "waves",  # to break for: 0, or the address of a count and then that many starts and ends
    "is_landing",
)
# Watched bytes. They are copied before each instruction that may change them, and compared after.
SPAN = _struct(
    "first_wave",
    "end_wave",
    "space",
    "offset",
    "size",
    "copy",
    "host",  # where they were copied from, or 0 if they were not
)
# One in each wave.
NOTES = np.dtype(
    [
        ("number", "i8"),
        ("count", "i8"),  # of the instructions that it has begun
        ("depth", "i8"),
        ("returns", "i8", MOST_CALLS),  # addresses, the outermost call's first
    ]
)
_SPAN_BYTES = SPAN.itemsize
_control_at, _site_at, _span_at, _notes_at = (
    struct_at(numba.from_dtype(struct)) for struct in (CONTROL, SITE, SPAN, NOTES)
)


@helper
def start_notes(wave: Wave, own: Row, shared: Immediate) -> None:
    notes = _notes_at(address_of(own))
    notes.number = wave.workgroup * _control_at(shared).waves_per_group + wave.index
    notes.count = notes.depth = 0


@helper
def note_jump(own: Row, target: i64, return_address: Immediate, body: Immediate) -> None:
    """A jump to where the innermost call returns is that return, whatever register it is by.
    The call of the kernel's `body` is none to the user.
    """
    notes = _notes_at(address_of(own))
    if notes.depth and notes.returns[notes.depth - 1] == target:
        notes.depth -= 1
    elif return_address and target != body and notes.depth < MOST_CALLS:
        notes.returns[notes.depth] = return_address
        notes.depth += 1


@compiled
def _is_among(number: int, waves: int) -> bool:
    table, found = at(i64, waves), False
    for n in range(table[0]):
        found |= table[2 * n + 1] <= number < table[2 * n + 2]
    return found


@compiled
def _is_at_goal(control: Any, notes: Any, site: Any) -> bool:
    may_land = notes.depth == control.goal_depth or control.goal_enters != 0
    is_there = notes.depth < control.goal_depth or (may_land and site.is_landing != 0)
    return is_there and notes.count >= control.goal_count


@compiled
def _host_address(wave: Wave, span: Any) -> int:
    if span.space == Space.REGISTERS:
        return address_of(wave) + span.offset
    if span.space == Space.LDS:
        return wave.lds + span.offset
    if span.space == Space.SCRATCH:
        return wave.frame + span.offset
    _, end, to_host = region_for(wave, span.offset, Access.READ)
    return span.offset + to_host if end else 0  # the heap does not exist before the first malloc


@compiled
def _copy_spans(wave: Wave, control: Any, number: int, effects: int) -> None:
    for n in range(control.span_count):
        span = _span_at(control.spans + n * _SPAN_BYTES)
        threat = WRITES_REGISTERS if span.space == Space.REGISTERS else WRITES_MEMORY
        is_at_risk = effects & threat != 0 and span.first_wave <= number < span.end_wave
        span.host = _host_address(wave, span) if is_at_risk else 0
        if span.host:
            copy_bytes(span.copy, span.host, span.size)
            control.pending |= CHANGE


@compiled
def _spans_differ(control: Any) -> bool:
    difference = 0
    for n in range(control.span_count):
        span = _span_at(control.spans + n * _SPAN_BYTES)
        old, new = at(u8, span.copy), at(u8, span.host)
        for byte in range(span.size if span.host else 0):
            difference |= i64(old[byte] ^ new[byte])
    return difference != 0


@helper
def attend(wave: Wave, own: Row, shared: Immediate, place: Immediate) -> Flow:
    notes, control, site = _notes_at(address_of(own)), _control_at(shared), _site_at(place)
    reasons, control.pending = control.pending, 0
    if reasons & CHANGE and not _spans_differ(control):
        reasons ^= CHANGE
    if control.now >= control.deadline:
        reasons |= DEADLINE
    if at(i64, control.novelties)[0] != control.novelties_seen:
        reasons |= NEWS
    if site.waves and _is_among(notes.number, site.waves):
        reasons |= BREAKPOINT
    if notes.number == control.goal_wave and _is_at_goal(control, notes, site):
        reasons |= GOAL
    if reasons:
        control.pc, control.novelties_seen = site.pc, at(i64, control.novelties)[0]
        if call(control.host, address_of(wave), reasons) != NEXT:
            return stop(wave, Status.HOST_FAILED)

    # From here on, the criteria may be those of the user's next command.
    _copy_spans(wave, control, notes.number, site.effects)
    if site.effects & ENDS and notes.number == control.goal_wave:
        control.pending |= GOAL_ENDED
    control.last_wave, control.last_pc = address_of(wave), site.pc
    control.now += 1
    notes.count += 1
    return NEXT
