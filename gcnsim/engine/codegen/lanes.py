"""Emit the loop that applies a vector handler to a wave's lanes, and EXEC to its results.

It is written as IR because the vectoriser needs exactly this shape. Lanes go in groups of eight:
a group's operands are copied to private vectors, which alias nothing, a loop with no branches runs
over those, and EXEC is applied afterwards. Testing EXEC lane by lane is about eight times slower.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from llvmlite import ir

from gcnsim.engine.codegen.builder import I8, I32, I64, Builder, Value
from gcnsim.engine.codegen.machine_code import UNROLL_LAST
from gcnsim.semantics.state import LANES, REGISTERS, ROW_BYTES
from gcnsim.semantics.types import Type, bit, dwords_of, f16

_GROUP = 8
_DWORDS = ir.VectorType(I32, _GROUP)
_UNROLLED = [["llvm.loop.disable_nonforced"], [UNROLL_LAST]]
# A width is not asked for: LLVM would then complain on stderr of each loop that stays scalar.
_VECTORISED_THEN_UNROLLED: list[list[object]] = [
    ["llvm.loop.unroll.disable"],
    ["llvm.loop.vectorize.followup_vectorized", ["llvm.loop.isvectorized", I32(1)]],
]
# In this order of lanes, one x86 shuffle joins the halves of four 64-bit values, or splits them.
_WIDE_ORDER = 0, 1, 4, 5, 2, 3, 6, 7


class LaneLoop:
    """Emit one handler's lane loop. If any operand has 64 bits, a group widens them all to that."""

    def __init__(self, b: Builder) -> None:
        self._b, count = b, len(b.handler.results)
        self._results, self._sources = b.operands[:count], b.operands[count:]
        self._is_wide = any(dwords_of(kind) == 2 for kind, _ in b.operands)
        self._is_cheap = not self._is_wide and all(kind is not f16 for kind, _ in b.operands)
        self._element = I64 if self._is_wide else I32
        self._vector = ir.VectorType(self._element, _GROUP)
        self._exec = b.add(b.wave, I64(REGISTERS))
        self._mask = self._private(I64(0))  # the result, if one is a mask

    def build(self) -> None:
        b = self._b
        exec_mask = b.read(I64, self._exec)
        with b.if_else(b.icmp_signed("==", exec_mask, I64(-1))) as (whole, partial):
            with whole, self._each_group() as first:
                self._run_group(first, blend=False)
            with partial, self._groups_in(exec_mask) as first:
                self._run_group(first, blend=True)
        for kind, address in self._results:
            if kind is bit:
                b.write(b.and_(b.load(self._mask), exec_mask), address)
        b.continue_to_next()

    def _run_group(self, first: Value, blend: bool) -> None:
        b = self._b
        inputs = [self._private(self._read(*source, first)) for source in self._sources]
        outputs = [self._private(self._vector(ir.Undefined)) for _ in self._results]
        with self._counting(_GROUP, 1, _VECTORISED_THEN_UNROLLED) as lane:
            arguments = [
                b.from_bits(kind, b.load(self._lane_of(vector, lane)))
                for (kind, _), vector in zip(self._sources, inputs, strict=True)
            ]
            values = zip(b.handler.results, b.call_handler(arguments), outputs, strict=True)
            for kind, value, vector in values:
                bits = b.to_bits(kind, value, self._element)
                b.store(b.neg(bits) if kind is bit else bits, self._lane_of(vector, lane))
        enabled = self._spread(self._exec, first)
        for (kind, address), vector in zip(self._results, outputs, strict=True):
            if kind is bit:
                bits = b.shl(self._packed(b.load(vector)), first)
                b.store(b.or_(b.load(self._mask), bits), self._mask)
                continue
            rows = self._split(b.load(vector))
            for place, row in zip(self._places(kind, address, first), rows, strict=False):
                b.write(self._blended(row, place, enabled) if blend else row, place)

    def _read(self, kind: Type, address: Value, first: Value) -> Value:
        b = self._b
        if kind is bit:
            return self._joined(*[b.sext(self._spread(address, first), _DWORDS)] * 2)
        return self._joined(*(b.read(_DWORDS, at) for at in self._places(kind, address, first)))

    def _blended(self, row: Value, place: Value, enabled: Value) -> Value:
        b = self._b
        # Adding a zero that LLVM cannot see keeps it from masked stores, slow on AMD's CPUs.
        old = b.read(_DWORDS, b.add(place, b.and_(b.wave, I64(1))))
        return b.select(enabled, row, old)

    def _places(self, kind: Type, address: Value, first: Value) -> list[Value]:
        b = self._b
        start = b.add(address, b.mul(first, I64(4)))
        return [b.add(start, I64(n * ROW_BYTES)) for n in range(dwords_of(kind))]

    def _spread(self, mask: Value, first: Value) -> Value:
        """Expand a group's bits of the mask at an address into a vector of booleans."""
        b = self._b
        byte = b.read(ir.VectorType(I8, 1), b.add(mask, b.udiv(first, I64(_GROUP))), align=1)
        copies = b.bitcast(self._shuffled([0] * 4 * _GROUP, byte), _DWORDS)
        return self._is_negative(b.shl(copies, _DWORDS([*reversed(range(_GROUP))])))

    def _packed(self, vector: Value) -> Value:
        b = self._b
        if self._is_wide:
            vector = self._shuffled(_WIDE_ORDER, b.sext(self._is_negative(vector), _DWORDS))
        return b.zext(b.bitcast(self._is_negative(vector), I8), I64)

    def _is_negative(self, vector: Value) -> Value:
        return self._b.icmp_signed("<", vector, vector.type(None))

    def _joined(self, low: Value, high: Value | None = None) -> Value:
        if not self._is_wide:
            return low
        order = [lane + half for lane in _WIDE_ORDER for half in (0, _GROUP)]
        return self._b.bitcast(self._shuffled(order, low, high), self._vector)

    def _split(self, vector: Value) -> list[Value]:
        if not self._is_wide:
            return [vector]
        dwords = self._b.bitcast(vector, ir.VectorType(I32, 2 * _GROUP))
        return [self._shuffled([2 * n + half for n in _WIDE_ORDER], dwords) for half in (0, 1)]

    def _shuffled(self, order: Sequence[int], first: Value, second: Value | None = None) -> Value:
        indices = ir.VectorType(I32, len(order))(order)
        return self._b.shuffle_vector(first, second or first.type(None), indices)

    def _private(self, value: Value) -> Value:
        b = self._b
        with b.goto_entry_block():
            place = b.alloca(value.type)
        b.store(value, place)
        return place

    def _lane_of(self, vector: Value, lane: Value) -> Value:
        return self._b.gep(self._b.bitcast(vector, self._element.as_pointer()), [lane])

    @contextmanager
    def _counting(self, end: int, step: int, hints: Sequence[Sequence[object]]) -> Iterator[Value]:
        b, counter = self._b, self._private(I64(0))
        body, after = b.append_basic_block(), b.append_basic_block()
        b.branch(body)
        b.position_at_end(body)
        yield (index := b.load(counter))
        b.store(following := b.add(index, I64(step)), counter)
        latch = b.cbranch(b.icmp_unsigned("<", following, I64(end)), body, after)
        loop = ir.MDValue(b.module, [], name=str(len(b.module.metadata)))
        loop.operands = loop, *map(b.module.add_metadata, hints)  # LLVM wants it to list itself
        latch.set_metadata("llvm.loop", loop)
        b.position_at_end(after)

    def _each_group(self) -> AbstractContextManager[Value]:
        return self._counting(LANES, _GROUP, _UNROLLED if self._is_cheap else [])

    @contextmanager
    def _groups_in(self, mask: Value) -> Iterator[Value]:
        """Loop over at least the groups that have a lane in the mask, yielding each first lane."""
        if self._is_cheap:  # then a group costs less than the branch that would skip it
            with self._each_group() as first:
                yield first
            return
        b, left = self._b, self._private(mask)
        test, body, after = (b.append_basic_block() for _ in range(3))
        b.branch(test)
        b.position_at_end(test)
        b.cbranch(b.icmp_unsigned("!=", lanes := b.load(left), I64(0)), body, after)
        b.position_at_end(body)
        yield (first := b.and_(b.cttz(lanes, ir.IntType(1)(1)), I64(-_GROUP)))
        b.store(b.and_(lanes, b.shl(I64(-1 << _GROUP), first)), left)
        b.branch(test)
        b.position_at_end(after)
