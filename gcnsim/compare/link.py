"""The compiled micro-ops by which a wave of the original keeps its candidate beside it.

The candidate is the same wave of the second kernel. No scheduler runs it: it *parks* before the
counterpart of each original instruction, and goes on when the original has looked at it there. It
lags by an instruction, except after one that other waves could notice. After the first difference
these micro-ops do nothing, so the candidate stays as it was and the original runs to its end.

Copies of pure instructions turn equal operands into equal results. So the two meet only once for a
stretch of those and the instruction after it, unless they differ there in anything that it reads.
"""

from enum import IntEnum
from typing import Any

import numba
import numpy as np

from gcnsim.engine.execute.record_loop import execute
from gcnsim.engine.execute.startup import follow
from gcnsim.engine.pinned.waiting import POLLING
from gcnsim.engine.raw_memory import struct_of
from gcnsim.semantics.control import nap
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import (
    address_of,
    at,
    clear,
    compiled,
    copy_bytes,
    load,
    store,
    struct_at,
    trailing_zeros,
)
from gcnsim.semantics.simd import Dwords, converted, dwords_of_row, lanes_where
from gcnsim.semantics.state import NEXT, POISON, STOP, Polling, Status, Wave, wave_at
from gcnsim.semantics.types import Flow, Immediate, Row, i64, u32, u64

STALL_TIMEOUT = 1 << 22  # inserted instructions in a row
SCALAR = -1  # in place of a lane


class Diverged(IntEnum):
    """Why the two no longer run together."""

    NONE = 0
    REGISTER = 1
    LOAD = 2
    CONTROL = 3
    FAULT = 4
    STALLED = 5  # inserted code waits for other waves, or never ends


class Purpose(IntEnum):
    """What an instruction does with its operands, which decides whether addresses may differ."""

    COMPUTES = 0
    MOVES = 1
    # Where some lanes of a mask do not matter, compilers take them from any pair of registers.
    MASKS = 2


# What the two sides share. "Ours" is the original's, and "theirs" the candidate's.
LINK = struct_of(
    *("launch", "worker"),  # the second kernel's LAUNCH and WORKER
    *("notes", "notes_size"),  # where a candidate has its NOTES, and how much to clear there
    *("instructions", "limit"),  # how many the candidates have run, and may run
    "has_pinned",  # whether they can reach pinned memory
    "host_timeout",  # microseconds for which one may wait there
    *("kernarg", "kernarg_end", "packet", "packet_end"),  # memory that may rightly differ
    *("returns", "return_count"),  # pairs of code addresses: ours, and theirs
    *(
        "moves",
        "move_count",
    ),  # data that lies elsewhere in theirs: a start, size and delta, u32 each
    "is_stale",  # whether a lane mask has just been made from a code address
    *("diverged", "candidate", "pc"),  # why they diverged, in which wave, and at which of our pcs
    *("register", "lane", "ours", "theirs"),  # where a value differed, and the two values
)
NOTES = struct_of(
    "parked_at",  # the original's pc, or 0 while the candidate is not parked
    "parked_pc",  # its own
    "copies",  # how many instructions from there it could run with no meeting between them
    "passes",  # how many more meetings it may pass
    "met",  # its pc at the last meeting that it has had or passed, or 0
    "probe",  # where the outermost inserted call that is under way returns to, or 0
    "branch",  # the pc of the last branch since, or 0
)
# The registers to compare at one instruction are a header, and then that many OPERANDs.
OPERANDS = np.dtype([("scalars", "i4"), ("vectors", "i4"), ("use", "i8")])
# A register's offset in each wave, the bits to compare, and its number in `Operands.registers`.
OPERAND = np.dtype([("ours", "i4"), ("theirs", "i4"), ("mask", "u4"), ("register", "i4")])
_HEADER_BYTES, _OPERAND_BYTES = OPERANDS.itemsize, OPERAND.itemsize

_link_at, _notes_at, _operands_at, _operand_at = (
    struct_at(numba.from_dtype(struct)) for struct in (LINK, NOTES, OPERANDS, OPERAND)
)


@compiled
def _diverge(link: Any, diverged: int, candidate: int, pc: int) -> None:
    link.diverged, link.candidate, link.pc = diverged, candidate, pc


@compiled
def _await_host(link: Any, candidate: Wave, began: int, pc: int) -> int:
    """Sleep, or give the candidate up. Return when its wait began, which is 0 at first."""
    now = nap(candidate, began)
    if now == STOP or (began and now - began >= link.host_timeout):
        _diverge(link, Diverged.FAULT.value, address_of(candidate), pc)
    return began or now


@compiled
def _run_with_host(link: Any, candidate: Wave, pc: int, left: int) -> int:
    """Run a candidate that can reach pinned memory, and return the instructions that it has left.

    All other waves stand still while it waits for the host, and that uses up no instructions.
    """
    began = trip = since_nap = 0
    is_waiting, must_go_on = False, True
    while must_go_on and left > 0 and not link.diverged:
        candidate.status, candidate.polling = Status.RUNNING, 0
        most = min(left, POLLING)
        executed = execute(candidate, most, STOP)
        link.instructions, left = link.instructions + executed, left - executed
        trip, since_nap = trip + executed, since_nap + executed
        is_cut_short = candidate.status == Status.RUNNING and executed == most
        must_go_on = is_cut_short or candidate.status == Status.SLEEPING
        if candidate.polling & Polling.MOVED_ON:
            is_waiting, began, since_nap = False, 0, 0
        # A loop that reads without glc makes no looks, and shows only by its length.
        if candidate.polling & (Polling.READ if trip >= POLLING else Polling.IN_VAIN).value:
            excused = trip if is_waiting else 0
            link.instructions, left = link.instructions - excused, left + excused
            is_waiting, trip = True, 0
            if since_nap >= POLLING and must_go_on:
                candidate.status, since_nap = Status.RUNNING, 0
                began = _await_host(link, candidate, began, pc)
    if candidate.status == Status.SLEEPING:
        candidate.status = Status.RUNNING
    return left


@compiled
def _advance(link: Any, candidate: Wave, pc: int) -> None:
    """Run the candidate until it parks, pauses, ends or meets a barrier."""
    left = min(STALL_TIMEOUT, link.limit - link.instructions)
    candidate.status = Status.SLEEPING
    if link.has_pinned:
        left = _run_with_host(link, candidate, pc, left)
    while candidate.status == Status.SLEEPING:
        candidate.status = Status.RUNNING
        executed = execute(candidate, left, STOP)
        link.instructions += executed
        left -= executed
    if candidate.status > Status.ENDED:
        _diverge(link, Diverged.FAULT.value, address_of(candidate), pc)
    elif candidate.status == Status.RUNNING and not left:
        _diverge(link, Diverged.STALLED.value, address_of(candidate), pc)


@compiled
def is_in_probe(link: int, candidate: Wave) -> bool:
    return _notes_at(address_of(candidate) + _link_at(link).notes).probe != 0


@compiled
def _may_be_moved(link: Any, ours: int, theirs: int) -> bool:
    """Say whether two values may differ: return addresses and undefined values do."""
    halves = at(u32, link.returns)
    for pair in range(link.return_count):
        for half in (4 * pair, 4 * pair + 1):
            if halves[half] == ours and halves[half + 2] == theirs:
                return True
    return ours == POISON


@compiled
def _points_at_moved_data(link: Any, ours: int, theirs: int) -> bool:
    moves = at(u32, link.moves)
    for move in range(0, 3 * link.move_count, 3):
        if u32(ours - moves[move]) <= moves[move + 1] and u32(theirs - ours) == moves[move + 2]:
            return True
    return False


@compiled
def _differs(link: Any, header: Any, operand: Any, lane: int, ours: int, theirs: int) -> bool:
    if not (ours ^ theirs) & operand.mask or _points_at_moved_data(link, ours, theirs):
        return False
    if header.use != Purpose.COMPUTES and _may_be_moved(link, ours, theirs):
        link.is_stale |= header.use == Purpose.MASKS
        return False
    link.register, link.lane, link.ours, link.theirs = operand.register, lane, ours, theirs
    return True


@compiled
def _agree(link: Any, wave: int, candidate: int, operands: int, lanes: int) -> bool:
    header = _operands_at(operands)
    for index in range(header.scalars + header.vectors):
        operand = _operand_at(operands + _HEADER_BYTES + index * _OPERAND_BYTES)
        ours, theirs = at(u32, wave + operand.ours), at(u32, candidate + operand.theirs)
        if index < header.scalars:
            if _differs(link, header, operand, SCALAR, ours[0], theirs[0]):
                return False
            continue
        different = lanes_where(dwords_of_row(ours) != dwords_of_row(theirs)) & lanes
        while different:
            lane, different = i64(trailing_zeros(different)), different & different - u64(1)
            if _differs(link, header, operand, lane, ours[lane], theirs[lane]):
                return False
    return True


@compiled
def _are_identical(wave: int, candidate: int, operands: int, lanes: int) -> bool:
    header, first = _operands_at(operands), operands + _HEADER_BYTES
    bits, different = u32(0), converted(Dwords, 0)
    for index in range(header.scalars + header.vectors):
        operand = _operand_at(first + index * _OPERAND_BYTES)
        ours, theirs = wave + operand.ours, candidate + operand.theirs
        if index < header.scalars:
            bits |= (load(u32, ours) ^ load(u32, theirs)) & operand.mask
        else:
            different |= load(Dwords, ours) ^ load(Dwords, theirs)
    return not bits and not lanes_where(different != 0) & lanes


@compiled
def _await_parking(link: Any, candidate: int, pc: int) -> Any:
    other, notes = wave_at(candidate), _notes_at(candidate + link.notes)
    while not link.diverged and not notes.parked_at and other.status == Status.RUNNING:
        _advance(link, other, pc)
    return notes


@compiled
def _release(notes: Any, passes: int) -> None:
    notes.parked_at, notes.met, notes.branch, notes.passes = 0, notes.parked_pc, 0, passes


# Micro-ops of the original. `shared` is the LINK's address, and `candidate` that of the other wave.


@helper
def start_candidate(wave: Wave, shared: Immediate, result: Row) -> None:
    link = _link_at(shared)
    if link.diverged:
        return
    candidate = follow(link.launch, link.worker, wave)
    store(i64, address_of(result), candidate)
    wave_at(candidate).clock = wave.clock
    clear(candidate + link.notes, link.notes_size)


@helper
def meet_candidate(
    wave: Wave, shared: Immediate, candidate: i64, pc: Immediate, reads: Immediate, lanes: u64
) -> None:
    link = _link_at(shared)
    other, notes = wave_at(candidate), _await_parking(link, candidate, pc)
    if link.diverged:
        return
    if other.status == Status.AT_BARRIER:
        _diverge(link, Diverged.STALLED.value, candidate, pc)
    elif notes.parked_at != pc:
        _diverge(link, Diverged.CONTROL.value, candidate, pc)
    elif not _agree(link, address_of(wave), candidate, reads, lanes):
        _diverge(link, Diverged.REGISTER.value, candidate, pc)
    else:
        _release(notes, 0)


@helper
def guard_stretch(
    wave: Wave,
    shared: Immediate,
    candidate: i64,
    pc: Immediate,
    reads: Immediate,
    count: Immediate,
    careful: Immediate,
) -> Flow:
    """Meet the candidate once for `count` instructions, or leave it to the careful version."""
    link = _link_at(shared)
    notes = _await_parking(link, candidate, pc)
    if link.diverged:
        return NEXT
    is_beside = notes.parked_at == pc and notes.copies >= count
    if not is_beside or not _are_identical(address_of(wave), candidate, reads, wave.exec):
        return careful
    _release(notes, count - 1)
    return NEXT


@helper
def bring_candidate(shared: Immediate, candidate: i64, pc: Immediate, status: Immediate) -> None:
    """Run the candidate through the instruction, which is to leave it with `status`."""
    link, other = _link_at(shared), wave_at(candidate)
    if not link.diverged:
        _advance(link, other, pc)
    if link.diverged:
        return
    if other.status != status:
        _diverge(link, Diverged.CONTROL.value, candidate, pc)
    elif status == Status.AT_BARRIER:  # the original does the waiting
        other.status = Status.RUNNING


@helper
def compare_loaded(
    wave: Wave, shared: Immediate, candidate: i64, pc: Immediate, writes: Immediate
) -> None:
    link = _link_at(shared)
    if link.diverged or _notes_at(candidate + link.notes).parked_at:  # a replacement has run on
        return
    # Such a load is often widened over what differs: added arguments, and the size of scratch.
    address = wave.addresses[0]
    if link.kernarg <= address < link.kernarg_end or link.packet <= address < link.packet_end:
        return
    if not _agree(link, address_of(wave), candidate, writes, wave.exec):
        _diverge(link, Diverged.LOAD.value, candidate, pc)


@helper
def share_stale_mask(
    wave: Wave, shared: Immediate, candidate: i64, pc: Immediate, writes: Immediate
) -> None:
    """Give the candidate the original's mask, if each has made its own from a code address."""
    link, header = _link_at(shared), _operands_at(writes)
    if link.is_stale and not link.diverged:
        link.is_stale = False
        _advance(link, wave_at(candidate), pc)
        for index in range(header.scalars):
            operand = _operand_at(writes + _HEADER_BYTES + index * _OPERAND_BYTES)
            copy_bytes(candidate + operand.theirs, address_of(wave) + operand.ours, 4)


@helper
def give_candidate(shared: Immediate, candidate: i64, place: Immediate, value: Row) -> None:
    if not _link_at(shared).diverged:
        copy_bytes(candidate + place, address_of(value), 4)


@helper
def take_from_candidate(
    shared: Immediate, candidate: i64, place: Immediate, result: Row, size: Immediate
) -> None:
    if not _link_at(shared).diverged:
        copy_bytes(address_of(result), candidate + place, size)


# Micro-ops of the candidate.


@helper
def park(notes: Row, pc: Immediate, own_pc: Immediate, copies: Immediate) -> Flow:
    """Stop the candidate before the original's instruction at `pc`. A `pc` of 0 only pauses."""
    own = _notes_at(address_of(notes))
    if own.probe:  # which has called one of the kernel's own functions
        return NEXT
    if own.passes:
        own.passes, own.met, own.branch = own.passes - 1, own_pc, 0
        return NEXT
    own.parked_at, own.parked_pc, own.copies = pc, own_pc, copies
    return STOP


@helper
def guard_passes(notes: Row, count: Immediate, last_pc: Immediate, careful: Immediate) -> Flow:
    """Pass the next `count` meetings at once, if the candidate may. It has just left one."""
    own = _notes_at(address_of(notes))
    if own.probe:
        return NEXT
    if own.passes < count:
        own.passes += 1  # for the meeting with which the careful version begins
        return careful
    own.passes, own.met = own.passes - count, last_pc
    return NEXT


@helper
def replace_probe(notes: Row, old: Immediate, new: Immediate) -> None:
    own = _notes_at(address_of(notes))
    if own.probe == old:
        own.probe = new
