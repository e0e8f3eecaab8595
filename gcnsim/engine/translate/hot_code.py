"""Finds the code that is worth the second tier, and puts that in the place of the first.

A *stretch* of pure instructions starts with a record that adds to its *heat*. Between slices, a
hot one is cut into *strips*, each of which becomes one function. The records stay as they are, for
a wave whose turn ends among them.
"""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, cast

import numpy as np

from gcnsim.engine.codegen import native
from gcnsim.engine.codegen.fusion import FusedOp, Place, Strip
from gcnsim.engine.emitter import Constants
from gcnsim.engine.ir import MicroOp, is_pure
from gcnsim.engine.records import HEADER, WAVE_LIMIT, operand_types, record_size
from gcnsim.engine.translate.linking import OpGroup, RecordLinker, patch
from gcnsim.semantics import HANDLERS, Shape
from gcnsim.semantics.state import REGISTERS, ROW_BYTES, offset_of
from gcnsim.semantics.types import Type, bit, dwords_of

# The heat at which a stretch's strips are taken from the cache, and else compiled. By the latter it
# has run for a fifth of the time that compiling takes, which later processes are spared.
WORTH_LOADING, WORTH_COMPILING = 1 << 19, 1 << 23
_OVERHEAD = 16  # micro-ops that take as long to compile as an empty function
_COUNTERS = 1 << 9  # that are allocated together
_DONE = -1 << 62  # in a counter
_THEN = offset_of("then", HEADER)


class _Stretch(NamedTuple):
    instructions: list[list[MicroOp]]
    before: int  # the record that is chained to its counter's, or 0
    counter: int  # that record


class _StripSite(NamedTuple):
    unit: native.CompilationUnit
    before: int  # as in a stretch
    first: int  # its first record


# By the names of a stretch's strips. Each comparison translates afresh, and their heat adds up.
_heat: Counter[tuple[str, ...]] = Counter()


class HotCode:
    """The stretches of one program."""

    def __init__(self, constants: Constants) -> None:
        self._constants, self._lock = constants, threading.Lock()
        self._stretches: list[_Stretch] = []
        self._counters: list[np.ndarray] = []
        self._sites: dict[int, list[_StripSite]] = {}  # by stretch
        self.strips = 0  # how many have been put in place

    def link(self, groups: Sequence[OpGroup], linker: RecordLinker, mode: int) -> int:
        """Link a block with a counter before each stretch, and return its first record."""
        counted, position = list[OpGroup](), 0
        found: list[tuple[list[list[MicroOp]], int]] = []
        for is_stretch, members in groupby(groups, lambda each: is_pure(each.ops)):
            run = [*members]
            instructions = [each.ops for each in run]
            if is_stretch and (len(run) > 1 or instructions[0][-1].handler.shape is Shape.VECTOR):
                counter = self._counter(len(self._stretches) + len(found))
                size = sum(map(len, instructions))
                heat = MicroOp(HANDLERS["heat"], (counter, 256 * size // (_OVERHEAD + size)))
                run.insert(0, OpGroup(run[0].pc, [heat]))
                found.append((instructions, position))
            counted += run
            position += sum(len(each.ops) for each in run)
        records = linker.link(counted, mode)
        self._stretches += [_Stretch(each, n and records[n - 1], records[n]) for each, n in found]
        return records[0]

    def promote(self) -> None:
        """Move the stretches that have become hot to the second tier."""
        with self._lock:
            ready = [
                site
                for block, counters in enumerate(self._counters)
                for index in np.flatnonzero(counters >= WORTH_LOADING).tolist()
                for site in self._harvest(_COUNTERS * block + index, counters[index:])
            ]
            for code, site in zip(native.addresses_of([s.unit for s in ready]), ready, strict=True):
                patch(site.first, code)
                if site.before:
                    patch(site.before + _THEN, code)
            self.strips += len(ready)

    def _harvest(self, number: int, counter: np.ndarray) -> list[_StripSite]:
        """Take a stretch's heat from its counter, and return its strips if their time has come."""
        if number not in self._sites:
            self._sites[number] = [*self._strips_of(self._stretches[number])]
        sites = self._sites[number]
        names = tuple(site.unit.name for site in sites)
        is_cached = all(native.is_at_hand(site.unit) for site in sites)
        _heat[names] += int(counter[0])
        is_due = is_cached or _heat[names] >= WORTH_COMPILING
        counter[0] = _DONE if is_due else 0
        return sites if is_due else []

    def _counter(self, number: int) -> int:
        block, index = divmod(number, _COUNTERS)
        if block == len(self._counters):
            self._counters.append(counters := np.zeros(_COUNTERS, np.int64))
            self._first_counter = int(counters.ctypes.data)
        return self._first_counter + 8 * index

    def _strips_of(self, stretch: _Stretch) -> Iterator[_StripSite]:
        """Yield a stretch's strips. The first also takes the place of its counter's record."""
        before, first = stretch.before, stretch.counter
        end = first + record_size(HANDLERS["heat"])
        for ops in _cut(stretch.instructions):
            end += sum(record_size(op.handler) for op in ops)
            last = end - record_size(ops[-1].handler)
            fused = [FusedOp(op.handler, (*self._places(op),)) for op in ops]
            if all(b"" not in op.places for op in fused):
                strip = Strip((*fused,), last - first, end - last)
                yield _StripSite(native.strip_unit(strip), before, first)
            before, first = last, end

    def _places(self, op: MicroOp) -> Iterator[Place]:
        """Yield each operand. Host memory that is not a constant gives no bytes."""
        for kind, word in _operands(op):
            is_rows = op.handler.shape is Shape.VECTOR
            size = 8 if is_rows and kind is bit else dwords_of(kind) * (ROW_BYTES if is_rows else 4)
            yield word if word < WAVE_LIMIT else self._constants.read(word, size)


def _operands(op: MicroOp) -> list[tuple[Type, int]]:
    return [*zip(operand_types(op.handler), cast(Sequence[int], op.words), strict=True)]


def _cut(instructions: list[list[MicroOp]]) -> Iterator[list[MicroOp]]:
    """Cut a stretch between instructions, wherever one lane loop cannot serve both sides."""
    strip, schedule = list[MicroOp](), _Schedule()
    for ops in instructions:
        if not all(map(schedule.admits, ops)):
            yield strip
            strip, schedule = [], _Schedule()
            assert all(map(schedule.admits, ops))
        strip += ops
    yield strip


class _Schedule:
    """Follows which scalars are *late*: known only once the lane loop has ended."""

    def __init__(self) -> None:
        self._late: set[int] = set()  # dwords
        self._masks: set[int] = set()  # late pairs that the loop itself has, a group at a time
        self._has_loop = self._is_closed = False

    def admits(self, op: MicroOp) -> bool:
        """Add a micro-op, or return False if it cannot join those so far."""
        count, operands = len(op.handler.results), _operands(op)
        if op.handler.shape is Shape.HELPER:  # a broadcast, or it has no operands
            return not operands or operands[1][1] not in self._late
        if op.handler.shape is Shape.SCALAR:
            read = (at + 4 * n for kind, at in operands[count:] for n in range(dwords_of(kind)))
            is_late = not self._late.isdisjoint(read)
            for kind, at in operands[:count]:
                self._write(at, dwords_of(kind), is_late)
            return True
        masks = (at for kind, at in operands[count:] if kind is bit and at not in self._masks)
        if self._is_closed or any({at, at + 4} & self._late for at in masks):
            return False
        self._has_loop = True
        for at in (at for kind, at in operands[:count] if kind is bit):
            self._write(at, 2, True)
            self._masks.add(at)
        return True

    def _write(self, place: int, dwords: int, is_late: bool) -> None:
        for dword in range(place, place + 4 * dwords, 4):
            (self._late.add if is_late else self._late.discard)(dword)
            self._masks -= {dword, dword - 4}
            self._is_closed |= self._has_loop and dword in (REGISTERS, REGISTERS + 4)
