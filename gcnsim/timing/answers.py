"""Keeps a host thread's real speed out of simulated time.

When a wave that has written to pinned memory comes to look there, the simulation stands still
until the host has changed what it looks at. The model then charges the wave for one hostcall.
Not every such look is for the host, so each instruction learns whether its own are.
"""

from typing import Any

import numba
import numpy as np

from gcnsim.engine.emitter import Emitter
from gcnsim.engine.observer import Observer, WaveSpace
from gcnsim.engine.pinned.accesses import is_coherent, may_be_pinned
from gcnsim.engine.pinned.table import PinnedTable, host_has_changed, pinned_lanes
from gcnsim.engine.raw_memory import struct_of
from gcnsim.isa import Instruction
from gcnsim.semantics.bits import has_lane
from gcnsim.semantics.control import nap
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import address_of, compiled, struct_at, trailing_zeros
from gcnsim.semantics.state import LANES, NEXT, STOP, Access, Polling, Wave
from gcnsim.semantics.types import Flow, Immediate, Row, i64, u32

# Microseconds for which the simulation stands still, at a first look and at a likely poll.
_GLANCE, _GRACE = 50_000, 500_000
_MOST_LAPSES = 2  # of a host that has answered at an instruction before

_CALLER = struct_of(
    "has_written",  # whether it has written to pinned memory since it was last answered
    "looked_at",  # the address of its last look since then
    "is_due",  # whether a change that the current look finds is an answer
)
_POLL = struct_of(
    "was_tried",  # whether the simulation has ever stood still for this instruction
    "was_answered",
    "lapses",  # how often it has stood still for all of _GRACE
)
_caller_at, _poll_at = (struct_at(numba.from_dtype(each)) for each in (_CALLER, _POLL))


@compiled
def _patience(poll: Any, repeats: bool) -> int:
    if poll.was_answered or repeats:
        return _GRACE if poll.lapses < (_MOST_LAPSES if poll.was_answered else 1) else 0
    return 0 if poll.was_tried else _GLANCE


@compiled
def _is_answered(wave: Wave, table: int, lanes: int, size: int) -> bool:
    for lane in range(LANES):
        if has_lane(lanes, lane) and host_has_changed(table, wave.addresses[lane], size, False):
            return True
    return False


@helper
def start_caller(state: Row) -> None:
    caller = _caller_at(address_of(state))
    caller.has_written = caller.looked_at = 0


@helper
def await_answer(wave: Wave, table: Immediate, state: Row, site: Immediate, size: u32) -> Flow:
    caller, poll, lanes = _caller_at(address_of(state)), _poll_at(site), pinned_lanes(wave, table)
    if not lanes:
        return NEXT
    address = wave.addresses[trailing_zeros(lanes)]
    repeats, caller.looked_at = address == caller.looked_at, address
    caller.is_due = repeats or caller.has_written != 0
    patience, began, now = _patience(poll, repeats) if caller.is_due else 0, 0, 0
    poll.was_tried |= caller.is_due
    while patience and not _is_answered(wave, table, lanes, i64(size)):
        if now - began >= patience:
            poll.lapses += patience == _GRACE
            break
        now = nap(wave, began)
        if now == STOP:
            return STOP
        began = began or now
    return NEXT


@helper
def note_call(wave: Wave, state: Row, site: Immediate, writes: Immediate) -> None:
    """Follow a write, or a look, which has a `site`. An atomic may be both."""
    caller = _caller_at(address_of(state))
    if site and wave.fresh_lanes and caller.is_due:
        wave.polling |= Polling.ANSWERED
        _poll_at(site).was_answered, caller.has_written, caller.looked_at = True, False, 0
    elif writes and wave.pinned_lanes:
        caller.has_written = True
        caller.looked_at = caller.looked_at if site and wave.polling & Polling.IN_VAIN else 0


class HostAnswers(Observer):
    """Waits for a host thread's answers. It comes just before `PinnedAccesses`."""

    def __init__(self, table: PinnedTable, space: WaveSpace) -> None:
        self._table, self._state = table.address, space.reserve(_CALLER.itemsize)
        self._polls: list[np.ndarray] = []

    def begin(self) -> None:
        """Prepare for a launch, in which a host that was slow in the last one has a new chance."""
        for poll in self._polls:
            poll["lapses"] *= not poll["was_answered"]

    def enter(self, out: Emitter) -> None:
        out.emit("start_caller", self._state)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        for number, access in enumerate(filter(may_be_pinned, out.accesses)):
            site = 0
            if access.kind is not Access.WRITE and is_coherent(instruction) and not number:
                self._polls.append(np.zeros((), _POLL))
                site = self._polls[-1].ctypes.data
                with out.before(access.move):
                    out.emit("await_answer", self._table, self._state, site, out.size_of(access))
            with out.after(access.move):
                out.emit("note_call", self._state, site, access.kind is not Access.READ)
