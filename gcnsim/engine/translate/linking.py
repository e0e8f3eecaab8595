"""Packs a block's micro-ops into a chain of records, and connects the blocks of a program.

A branch to a block that has not been translated leads to a *stub*, which asks for it. The branch is
then patched, so that no other wave meets the stub.
"""

import ctypes
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

from gcnsim.engine.codegen import native
from gcnsim.engine.emitter import Constants
from gcnsim.engine.ir import Ahead, Label, MicroOp
from gcnsim.engine.records import HEADER, WORD_BYTES, header_words, pack_record, record_size
from gcnsim.semantics import HANDLERS

_Target = tuple[Label, int]  # with the mode


class OpGroup(NamedTuple):
    """The micro-ops of an instruction, if it `retires`, or else some that lie between two."""

    pc: int
    ops: list[MicroOp]
    retires: bool = False


def patch(address: int, word: int) -> None:
    """Change a word of a record in one store, since other threads may be running it."""
    ctypes.c_int64.from_address(address).value = word


class RecordLinker:
    """The records of one program."""

    def __init__(self, is_code: Callable[[int], bool]) -> None:
        self.blocks: dict[_Target, int] = {}  # the first record of each
        self.stubs: list[_Target] = []  # by number
        self.pcs: dict[int, int] = {}  # by record
        self._is_code, self._memory = is_code, Constants()
        self._stub_records: dict[_Target, int] = {}
        self._waiting: dict[_Target, list[int]] = defaultdict(list)  # the words to patch

    def link(self, groups: Sequence[OpGroup], mode: int) -> list[int]:
        """Make a chain, and return the address of each of its records."""
        ops = [op for group in groups for op in group.ops]
        codes = [*native.handler_addresses([op.handler for op in ops]), 0]
        sizes = [record_size(op.handler) for op in ops]
        room, start = self._memory.allocate(sum(sizes))
        *records, end = accumulate(sizes, initial=start)
        words, n, left = list[int](), 0, sum(group.retires for group in groups)
        for pc, own_ops, retires in groups:
            last = n + len(own_ops) - 1
            for handler, operands in own_ops:
                record, ends = records[n], retires and n == last
                words += header_words(codes[n], codes[n + 1], sizes[n], ends, left, end - record)
                if handler.is_terminator:
                    operands = self._resolved(operands, records, n, pc, mode)
                words += operands  # type: ignore[arg-type]
                self.pcs[record], n = pc, n + 1
            left -= retires
        room[:] = memoryview(array("q", words)).cast("B")
        return records

    def publish(self, label: Label, mode: int, record: int) -> None:
        self.blocks[label, mode] = record
        for word in self._waiting.pop((label, mode), ()):
            patch(word, record)

    def _resolved(
        self, words: Sequence[object], records: list[int], n: int, pc: int, mode: int
    ) -> tuple[int, ...]:
        def resolve(index: int, word: object) -> int:
            if isinstance(word, Ahead):
                return records[n + word.records]
            if isinstance(word, Label):
                place = records[n] + HEADER.itemsize + index * WORD_BYTES
                return self.blocks.get((word, mode)) or self._stub_for((word, mode), place, pc)
            assert isinstance(word, int)
            return word

        return tuple(map(resolve, range(len(words)), words))

    def _stub_for(self, target: _Target, word: int, branch: int) -> int:
        pc = target[0].pc
        if not self._is_code(pc):  # each such branch has its own, so that the fault names it
            return self._lone_record("leave_code", pc, branch)
        if target not in self._stub_records:
            self.stubs.append(target)
            self._stub_records[target] = self._lone_record("translate", len(self.stubs) - 1, pc)
        self._waiting[target].append(word)
        return self._stub_records[target]

    def _lone_record(self, name: str, word: int, pc: int) -> int:
        packed = pack_record(HANDLERS[name], native.handler_address(HANDLERS[name]), [word])
        room, record = self._memory.allocate(len(packed))
        room[:], self.pcs[record] = packed, pc
        return record
