"""Decides at once, for a stretch of pure instructions, that none of them meets undefined data.

Its guard tests the registers that the stretch reads, and marks those that it writes as defined. The
same guard vouches for the address or the condition of the instruction that ends the stretch.

Sound code often computes on undefined data, such as the fourth element of a float3. So a guard that
fails marks the registers at fault, and the version behind it follows only what depends on those.
"""

import functools
from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import cast

from gcnsim.check.undefined.shadow import define_lanes, layout_at, summary_at
from gcnsim.engine.emitter import Constants, Emitter
from gcnsim.engine.ir import MicroOp, is_pure
from gcnsim.engine.observer import Block
from gcnsim.engine.records import WAVE_LIMIT, operand_types
from gcnsim.isa import Instruction
from gcnsim.semantics.handlers import Handler, Shape, helper
from gcnsim.semantics.primitives import address_of, at, compiled, keep_branch, load, store
from gcnsim.semantics.state import GPR_INDEXING, NEXT, REGISTERS, ROW_BYTES, VGPRS, Wave
from gcnsim.semantics.types import Flow, Immediate, Row, bit, dwords_of, u32, u64

_EXEC = frozenset((REGISTERS, REGISTERS + 4))
# A guard's table has the ends of four lists, and then those: of the rows that are read and written,
# and of the scalar dwords that are read and written.
_LISTS = 4
_BLAMED = 1 << 31  # in an entry that has made the guard fail
_MOST_FAILURES = 4  # after which a version follows every instruction


@compiled
def _undefined(wave: Wave, layout: int, table: Row, rows: range, dwords: range) -> int:
    lanes, bits, shadow = u64(0), u32(0), address_of(wave) + layout_at(layout).bits
    for n in rows:
        lanes |= summary_at(wave, layout_at(layout), table[n] & ~_BLAMED)[0]
        keep_branch()  # the lists are too short for the vector loops that LLVM would make
    for n in dwords:
        bits |= load(u32, shadow + (table[n] & ~_BLAMED))
        keep_branch()
    return lanes & wave.exec | bits


@helper
def guard_defined(wave: Wave, layout: Immediate, address: Immediate, careful: Immediate) -> Flow:
    table = at(u32, address)
    if not _undefined(wave, layout, table, range(_LISTS, table[1]), range(table[1], table[3])):
        return NEXT
    if _undefined(wave, layout, table, range(_LISTS, table[0]), range(table[1], table[2])):
        for n in range(_LISTS, table[2]):
            one, none = range(n, n + 1), range(0)
            rows, dwords = (one, none) if n < table[1] else (none, one)
            is_source = n < table[0] or n >= table[1]
            if is_source and table[n] < _BLAMED and _undefined(wave, layout, table, rows, dwords):
                table[n] |= _BLAMED
        return careful
    for n in range(table[0], table[1]):
        define_lanes(wave, layout_at(layout), table[n], wave.exec)
    for n in range(table[2], table[3]):
        store(u32, address_of(wave) + layout_at(layout).bits + table[n], 0)
        keep_branch()
    return NEXT


@functools.cache
def _extents(handler: Handler) -> list[tuple[int, int, int, bool]]:
    """List a pure handler's words, sources first: number, length, step and if it is written."""
    if handler.shape is Shape.HELPER:  # a broadcast's result is a temporary
        return [(1, 4, 4, False)] if handler.parameters else []
    extents = []
    for n, kind in enumerate(operand_types(handler)):
        step = ROW_BYTES if handler.shape is Shape.VECTOR and kind is not bit else 4
        count = 2 if handler.shape is Shape.VECTOR and kind is bit else dwords_of(kind)
        extents.append((n, count * step, step, n < len(handler.results)))
    return extents[::-1]


def _places(ops: list[MicroOp]) -> tuple[set[int], set[int]]:
    """Return the rows and scalar dwords that pure micro-ops read, and those that they write."""
    reads, writes = set[int](), set[int]()
    for handler, words in ops:
        for n, length, step, is_written in _extents(handler):
            if REGISTERS <= (word := cast(int, words[n])) < WAVE_LIMIT:
                if is_written:
                    writes.update(range(word, word + length, step))
                else:
                    reads.update(filterfalse(writes.__contains__, range(word, word + length, step)))
    return reads, writes


def _steering_of(out: Emitter, instruction: Instruction) -> tuple[set[int], set[int]]:
    """Return the places from which it forms addresses or a condition, and those that it writes."""
    reads = set[int]()
    writes = {place for each in instruction.writes if (place := out.config.place(each))}
    for op in out.micro_ops:
        sizes = {}
        if parts := op.handler.address:
            sizes = dict.fromkeys(parts.rows, 1) | parts.scalars
        elif name := op.handler.condition:
            sizes = {name: dwords_of(op.handler.parameters[name])}
        for name, count in sizes.items():
            word = op.words[op.handler.word_names.index(name)]
            if isinstance(word, int) and REGISTERS <= word < WAVE_LIMIT:
                reads.update(range(word, word + 4 * count, 4))
    # A later access of the instruction would see what an earlier one has loaded.
    return reads - writes if out.accesses[1:] else reads, writes


@dataclass
class _Guard:
    out: Emitter  # of the instruction before which it stands
    tested: set[int] = field(default_factory=set)
    defined: set[int] = field(default_factory=set)


class Stretches:
    """Plans the guards of one translation."""

    def __init__(self, layout_address: int) -> None:
        self._layout_address, self._memory = layout_address, Constants()
        self._tables: dict[int, list[memoryview]] = defaultdict(list)  # by pc
        self.covered: set[Emitter] = set()  # in the current block: those that need no micro-ops
        self.vouched: dict[Emitter, set[int]] = {}  # the places that the others need not check

    def plan(self, block: Block) -> None:
        self.covered, self.vouched = set(), {}
        if (failures := block[0][0].failures_of(self)) == _MOST_FAILURES:
            return
        guards: list[_Guard] = []
        known = set[int]()  # to be defined, as far as EXEC has lanes
        suspects = set[int]()  # that may well be undefined
        is_open = has_new_lanes = False
        for out, instruction in block:
            pure = is_pure(out.micro_ops)
            reads, writes = _places(out.micro_ops) if pure else _steering_of(out, instruction)
            if failures:
                suspects |= self._blamed_at(out.pc) - known
                is_tainted, reads = not suspects.isdisjoint(reads), reads - suspects
                pure = pure and not is_tainted
                suspects = suspects | writes if is_tainted else suspects - writes
            uses_rows = max(reads | writes if pure else reads, default=0) >= VGPRS
            if not is_open or (has_new_lanes and uses_rows):
                guards.append(_Guard(out))
                has_new_lanes = False
            guards[-1].tested |= reads - known
            known |= reads
            if is_open := pure:
                self.covered.add(out)
                guards[-1].defined |= writes - known
                known |= writes
            else:
                self.vouched[out] = reads
                known -= known if instruction.indexed or out.mode & GPR_INDEXING else writes
            if not _EXEC.isdisjoint(writes):
                known, has_new_lanes = {place for place in known if place < VGPRS}, True
        for guard in guards:
            self._emit(guard)

    def _blamed_at(self, pc: int) -> set[int]:
        entries = (entry for table in self._tables[pc] for entry in table.cast("I"))
        return {entry - _BLAMED for entry in entries if entry >= _BLAMED}

    def _emit(self, guard: _Guard) -> None:
        table, ends = [], []
        for is_row in (True, False):
            for places in (guard.tested - _EXEC, guard.defined - _EXEC):
                table += [place for place in places if (place >= VGPRS) == is_row]
                ends.append(_LISTS + len(table))
        if table:
            room, address = self._memory.allocate(4 * (_LISTS + len(table)))
            room[:] = array("I", [*ends, *table]).tobytes()
            self._tables[guard.out.pc].append(room)
            guard.out.guard(self, "guard_defined", self._layout_address, address)
