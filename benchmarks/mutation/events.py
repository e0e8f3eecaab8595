"""Trace a launch: each instruction in the order that it ran, with the dwords that it reached."""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple
from unittest import mock

from gcnsim.check import CHECKS
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import at
from gcnsim.semantics.state import LANES, SHARED_APERTURE, Wave
from gcnsim.semantics.types import Immediate, i64
from tests.support.traces import Tracer, table_of

_MOST_ACCESSES = 1 << 17


class Place(NamedTuple):
    """A dword of memory."""

    lds_of: int | None  # a workgroup, or None for global memory
    address: int


class Event(NamedTuple):
    group: int
    wave: int  # in the workgroup
    pc: int  # from the kernel's entry
    lanes: int
    places: frozenset[Place]


@helper
def note_addresses(
    wave: Wave, table: Immediate, trace: Immediate, size: Immediate, base: Immediate
) -> None:
    """Row 0 of the table holds the number of the others, as the trace's does."""
    words = at(i64, table)
    words[0] += 1
    row = (3 + LANES) * min(words[0], _MOST_ACCESSES + 1)
    words[row], words[row + 1], words[row + 2] = at(i64, trace)[0] - 1, size, wave.lanes
    for lane in range(LANES):
        words[row + 3 + lane] = base + wave.addresses[lane]


class AccessTracer(Tracer):
    def __init__(self):
        super().__init__(0)
        self._accesses = table_of(_MOST_ACCESSES, 3 + LANES)

    def observe(self, out, instruction):
        for access in out.accesses:
            base = SHARED_APERTURE if access.space == "lds" else 0
            words = self._accesses.ctypes.data, self._address, access.size, base
            with out.before(access.move):
                out.emit("note_addresses", *words)
        super().observe(out, instruction)

    def accesses(self):
        """By row of the trace, each access as bytes: its size, its lanes and their addresses."""
        assert self._accesses[0, 0] <= _MOST_ACCESSES
        made = defaultdict(tuple)
        for words in self._accesses[1 : self._accesses[0, 0] + 1]:
            made[int(words[0])] += (words[1:].tobytes(),)
        return made


def events_of(kernel, *arguments, **options):
    """The kernel keeps its traced program, so load it for this alone."""
    tracer = AccessTracer()
    with mock.patch.dict(CHECKS, {("trace",): lambda context: tracer}, clear=True):
        kernel.launch(*arguments, **options, threads=1, check=True)
    rows, accesses, events, latest = tracer.rows().tolist(), tracer.accesses(), [], {}
    for row, (who, pc, lanes) in enumerate(rows):
        group, wave = divmod(who, 16)
        events.append(Event(group, wave, pc - rows[0][1], lanes, _places(group, accesses[row])))
        _drop_third_trip(events, len(events) - latest.get((who, pc), 0))
        latest[who, pc] = len(events)
    return events


@lru_cache  # a wave that spins makes the same access thousands of times
def _places(group, accesses):
    return frozenset(
        _place(group, start + n)
        for size, lanes, *starts in (memoryview(each).cast("Q") for each in accesses)
        for lane, start in enumerate(starts)
        if lanes >> lane & 1
        for n in range(0, size, 4)
    )


def _place(group, address):
    in_lds = address >> 32 == SHARED_APERTURE >> 32
    return Place(group, address - SHARED_APERTURE) if in_lds else Place(None, address)


def _drop_third_trip(events, n):
    """A wave that spins orders nothing more after its second trip."""
    if n > 0 and events[-n:] == events[-2 * n : -n] == events[-3 * n : -2 * n]:
        del events[-n:]
