"""Emit a loop over a wave's lanes, a group at a time, and what both tiers do within it.

A body computes all lanes of its group, and EXEC is applied to the results afterwards. Testing EXEC
lane by lane is about eight times slower.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import llvmlite.binding as llvm
from llvmlite import ir

from gcnsim.engine.codegen.bodies import bits_type, body_name, is_wide, results_type
from gcnsim.engine.codegen.builder import I1, I32, I64, RecordBuilder, Value
from gcnsim.semantics.handlers import Handler
from gcnsim.semantics.host_cpu import GROUP, HAS_AVX512
from gcnsim.semantics.state import LANES
from gcnsim.semantics.types import bit, dwords_of, u32

Bodies = Callable[[Handler], bytes]  # gives the bitcode of a handler's body
DWORDS, FLAGS = ir.VectorType(I32, GROUP), ir.VectorType(I1, GROUP)
_BITS = ir.IntType(GROUP)
# A wide body takes half of a group. In these orders, one x86 shuffle joins the low and high dwords
# of such a half, or splits them.
_JOINS = [
    [lane + row for lane in range(GROUP) if lane >> 1 & 1 == half for row in (0, GROUP)]
    for half in (0, 1)
]
_SPLITS = [[[*_JOINS[0], *_JOINS[1]].index(n + row) for n in range(GROUP)] for row in (0, GROUP)]


def call_body(b: RecordBuilder, bodies: Bodies, handler: Handler, *sources: Value) -> list[Value]:
    returned = results_type(handler)
    results = b.call_library(
        body_name(handler), lambda: llvm.parse_bitcode(bodies(handler)), returned, *sources
    )
    return [b.extract_value(results, n) for n in range(len(handler.results))]


def each_group(b: RecordBuilder, unrolled: bool = False) -> AbstractContextManager[Value]:
    """Loop over all groups, yielding each one's first lane."""
    return b.counting(LANES, GROUP, [[f"llvm.loop.unroll.{'full' if unrolled else 'disable'}"]])


@contextmanager
def groups_in(b: RecordBuilder, mask: Value) -> Iterator[Value]:
    """Loop over the groups that have a lane in the mask. Its end is often mispredicted."""
    left = b.variable(mask)
    test, body, after = (b.append_basic_block() for _ in range(3))
    b.branch(test)
    b.position_at_end(test)
    b.cbranch(b.icmp_unsigned("!=", lanes := b.load(left), I64(0)), body, after)
    b.position_at_end(body)
    yield (first := b.and_(b.cttz(lanes, I1(1)), I64(-GROUP)))
    b.store(b.and_(lanes, b.shl(I64(-1 << GROUP), first)), left)
    b.branch(test)
    b.position_at_end(after)


class LaneGroup:
    """The lanes from `first` on. An operand is a list: its one or two rows, or its flags."""

    def __init__(self, b: RecordBuilder, bodies: Bodies, first: Value) -> None:
        self._b, self._bodies, self._first = b, bodies, first
        self._offset = b.mul(first, I64(4))

    def read(self, row: Value) -> Value:
        return self._b.read(DWORDS, self._b.add(row, self._offset))

    def write(self, value: Value, row: Value, enabled: Value | None = None) -> None:
        b = self._b
        place = b.add(row, self._offset)
        if enabled:
            # Adding a zero that LLVM cannot see keeps it from masked stores, slow on AMD's CPUs.
            value = b.select(enabled, value, b.read(DWORDS, b.add(place, b.and_(b.wave, I64(1)))))
        b.write(value, place)

    def flags_of(self, mask: Value) -> Value:
        """Expand the group's bits of a mask."""
        b = self._b
        bits = b.lshr(mask, self._first)
        if HAS_AVX512:
            return b.bitcast(b.trunc(bits, _BITS), FLAGS)
        copies = b.shuffled([0] * GROUP, b.bitcast(bits, ir.VectorType(I32, 2)))
        return self._is_negative(b.shl(copies, DWORDS([31 - lane for lane in range(GROUP)])))

    def add_to_mask(self, flags: Value, variable: Value) -> None:
        b = self._b
        bits = b.shl(b.zext(b.bitcast(flags, _BITS), I64), self._first)
        b.store(b.or_(b.load(variable), bits), variable)

    def apply(self, handler: Handler, sources: Sequence[list[Value]]) -> list[list[Value]]:
        b = self._b
        operands = [[b.sext(e[0], DWORDS)] if e[0].type == FLAGS else e for e in sources]
        if is_wide(handler):
            results = self._apply_to_halves(handler, operands)
        else:
            values = call_body(b, self._bodies, handler, *(rows[0] for rows in operands))
            results = [[value] for value in values]
        return [
            [self._is_negative(rows[0])] if kind is bit else rows[: dwords_of(kind)]
            for kind, rows in zip(handler.results, results, strict=True)
        ]

    def _apply_to_halves(self, handler: Handler, operands: list[list[Value]]) -> list[list[Value]]:
        b, wide, halves = self._b, bits_type(handler, u32), []
        for order in _JOINS:
            joined = (b.bitcast(b.shuffled(order, *rows), wide) for rows in operands)
            values = call_body(b, self._bodies, handler, *joined)
            halves.append([b.bitcast(value, DWORDS) for value in values])
        pairs = zip(*halves, strict=True)
        return [[b.shuffled(order, *pair) for order in _SPLITS] for pair in pairs]

    def _is_negative(self, vector: Value) -> Value:
        return self._b.icmp_signed("<", vector, DWORDS(None))
