"""Generate the second tier: one C function that does the work of a strip of records.

Its vector micro-ops share one loop over the lanes, and pass values in the host's registers. Scalar
ones run before that loop if it needs their results, and otherwise after it.

Which NaN an operation gives depends on the order in which LLVM happens to put its operands. So if
any float result is a NaN, the function undoes what it has written, and the first tier runs instead.
"""

import functools
import struct
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir

from gcnsim.engine.codegen.builder import I32, I64, RecordBuilder, Value
from gcnsim.engine.codegen.lanes import DWORDS, Bodies, LaneGroup, call_body, each_group, groups_in
from gcnsim.engine.records import operand_types
from gcnsim.semantics.handlers import Handler, Shape
from gcnsim.semantics.host_cpu import GROUP
from gcnsim.semantics.state import LANES, REGISTERS, ROW_BYTES, TEMPORARIES
from gcnsim.semantics.types import FLOATS, Type, bit, dwords_of, f16, f32

Place = int | bytes  # an offset in the wave, or a constant
_Lazy = Callable[[], Value]  # emits a scalar when it is first called
_SKIPS_IDLE_GROUPS = 12  # vector micro-ops, from which that repays a mispredicted branch


class FusedOp(NamedTuple):
    """A micro-op, with nothing in it that differs from one process to the next."""

    handler: Handler
    places: tuple[Place, ...]


class Strip(NamedTuple):
    """Micro-ops that can share a lane loop, and where their records end."""

    ops: tuple[FusedOp, ...]
    last_offset: int  # from the first record to the last
    last_size: int


class _Mask:
    """The bits that a vector micro-op gives: a group's within the loop, and all of them after."""

    def __init__(self, variable: Value) -> None:
        self.variable, self.flags, self.is_read_as_scalar = variable, None, False


class _LaneStep(NamedTuple):
    """A vector micro-op or a broadcast. A number among its operands is a row's offset."""

    handler: Handler
    results: Sequence[int | _Mask]
    sources: Sequence[Place | _Mask | Value]


def strip_module(name: str, strip: Strip, bodies: Bodies) -> llvm.ModuleRef:
    b = RecordBuilder(name)
    scalars = _Scalars(b, bodies)
    steps = [step for op in strip.ops if (step := scalars.take(op))]
    results = scalars.results()
    if steps:
        _LaneLoop(b, bodies, steps, scalars.exec_mask).build()
    for offset, value in [(offset, lazy()) for offset, lazy in results.items()]:
        b.write(value, b.in_wave(offset))
    b.go_on(b.add(b.record, I64(strip.last_offset)), strip.last_size)
    return b.linked()


class _Scalars:
    """Follows each scalar dword through a strip, and emits its value when that is needed."""

    def __init__(self, b: RecordBuilder, bodies: Bodies) -> None:
        self._b, self._bodies = b, bodies
        self._written: dict[int, _Lazy] = {}
        self._masks: dict[int, _Mask] = {}  # by each dword that still holds one
        self.exec_mask: Value = None  # as the vector micro-ops find it

    def take(self, op: FusedOp) -> _LaneStep | None:
        """Follow a micro-op, and return what it leaves for the lane loop to do."""
        handler, count = op.handler, len(op.handler.results)
        operands = [*zip(operand_types(handler), op.places, strict=True)]
        if handler.shape is Shape.SCALAR:
            sources = [self._read(place, dwords_of(kind)) for kind, place in operands[count:]]
            call = functools.partial(call_body, self._b, self._bodies, handler)
            values = functools.cache(lambda: call(*(source() for source in sources)))
            for n, (kind, place) in enumerate(operands[:count]):
                self._write(place, dwords_of(kind), lambda n=n: values()[n])  # type: ignore[misc]
            return None
        if not operands:  # a wait or a fence
            call_body(self._b, self._bodies, handler)
            return None
        if handler.shape is Shape.HELPER:
            row, scalar = op.places
            value = self._b.bitcast(self._read(scalar, 1)(), ir.VectorType(I32, 1))
            return _LaneStep(handler, [int(row)], [self._b.shuffled([0] * GROUP, value)])
        self.exec_mask = self.exec_mask or self._read(REGISTERS, 2)()
        inputs = [
            self._mask_at(place) if kind is bit else place for kind, place in operands[count:]
        ]
        outputs = [self._new_mask(at) if kind is bit else int(at) for kind, at in operands[:count]]
        return _LaneStep(handler, outputs, inputs)

    def results(self) -> dict[int, _Lazy]:
        return {at: self._read(at, 1) for at in self._written if at not in TEMPORARIES}

    def _mask_at(self, place: Place) -> _Mask | Value:
        mask = self._masks.get(place) if isinstance(place, int) else None
        return mask or self._read(place, 2)()

    def _new_mask(self, place: Place) -> _Mask:
        b, mask = self._b, _Mask(self._b.variable(I64(0)))
        self._write(
            place, 2, functools.cache(lambda: b.and_(b.load(mask.variable), self.exec_mask))
        )
        self._masks[int(place)] = self._masks[int(place) + 4] = mask
        return mask

    def _read(self, place: Place, dwords: int) -> _Lazy:
        b, kind = self._b, ir.IntType(32 * dwords)
        if isinstance(place, bytes):
            return lambda: kind(int.from_bytes(place[: 4 * dwords], "little"))
        offsets = range(place, place + 4 * dwords, 4)
        for mask in filter(None, map(self._masks.get, offsets)):
            mask.is_read_as_scalar = True
        if self._written.keys().isdisjoint(offsets):
            return lambda: b.read(kind, b.in_wave(place))
        if dwords == 1:
            return self._written[place]
        low, high = (self._read(each, 1) for each in offsets)
        return lambda: b.or_(b.zext(low(), I64), b.shl(b.zext(high(), I64), I64(32)))

    def _write(self, place: Place, dwords: int, value: _Lazy) -> None:
        def dword(n: int) -> Value:
            return self._b.trunc(self._b.lshr(value(), value().type(32 * n)), I32)

        for n in range(dwords):
            self._masks.pop(offset := int(place) + 4 * n, None)
            self._written[offset] = functools.cache(functools.partial(dword, n))


class _LaneLoop:
    """Emits the loop of a strip's vector micro-ops."""

    def __init__(
        self, b: RecordBuilder, bodies: Bodies, steps: list[_LaneStep], exec_mask: Value
    ) -> None:
        self._b, self._bodies, self._steps, self._exec = b, bodies, steps, exec_mask
        self._rows: dict[int, Value] = {}  # the group's dwords, by offset
        self._inputs: dict[int, Value] = {}  # those that were read from the wave
        self._untested: dict[int, tuple[Type, Value]] = {}  # float results, by their top row's id
        self._has_floats = any(kind in FLOATS for step in steps for kind in step.handler.results)
        self._backups: dict[int, Value] = {}  # the address of a copy of each input that changes
        self._last_writers = {row: step for step in steps for row in _rows_written(step)}

    def build(self) -> None:
        b = self._b
        nans = b.variable(I64(0))
        with self._groups() as first:
            self._group = group = LaneGroup(b, self._bodies, first)
            self._enabled = group.flags_of(self._exec)
            for step in self._steps:
                self._run(step)
            if tests := [self._is_nan(*each) for each in self._untested.values()]:
                group.add_to_mask(functools.reduce(b.or_, tests), nans)
        if not tests:
            return
        has_nan = b.icmp_unsigned("!=", b.and_(b.load(nans), self._exec), I64(0))
        with b.if_then(has_nan, likely=False):
            with self._groups() as first:
                group = LaneGroup(b, self._bodies, first)
                for row, backup in self._backups.items():
                    group.write(group.read(backup), b.in_wave(row))
            b.jump(b.function_in(b.record, "alone"), b.record)

    def _groups(self) -> AbstractContextManager[Value]:
        count = sum(step.handler.shape is Shape.VECTOR for step in self._steps)
        return (
            groups_in(self._b, self._exec) if count >= _SKIPS_IDLE_GROUPS else each_group(self._b)
        )

    def _run(self, step: _LaneStep) -> None:
        handler = step.handler
        if handler.shape is Shape.HELPER:
            self._rows.update(zip(_rows_written(step), step.sources, strict=True))
            return
        kinds = handler.parameters.values()
        sources = [self._source(*each) for each in zip(kinds, step.sources, strict=True)]
        for kind, rows in zip(kinds, sources, strict=True):
            if handler.passes_nans and self._untested.get(id(rows[-1]), (None,))[0] is kind:
                del self._untested[id(rows[-1])]
        results = self._group.apply(handler, sources)
        for kind, place, values in zip(handler.results, step.results, results, strict=True):
            if isinstance(place, _Mask):
                place.flags = values[0]
                if place.is_read_as_scalar:
                    self._group.add_to_mask(values[0], place.variable)
                continue
            if kind in FLOATS:
                self._untested[id(values[-1])] = kind, values[-1]
            for n, value in enumerate(values):
                self._set_row(step, place + n * ROW_BYTES, value)

    def _source(self, kind: Type, source: Place | _Mask | Value) -> list[Value]:
        if kind is bit:
            return [source.flags if isinstance(source, _Mask) else self._group.flags_of(source)]
        offsets = range(0, dwords_of(kind) * ROW_BYTES, ROW_BYTES)
        if isinstance(source, bytes):
            return [self._constant(source[offset : offset + ROW_BYTES]) for offset in offsets]
        assert isinstance(source, int)
        for row in (source + offset for offset in offsets if source + offset not in self._rows):
            self._rows[row] = self._inputs[row] = self._group.read(self._b.in_wave(row))
        return [self._rows[source + offset] for offset in offsets]

    def _constant(self, row: bytes) -> Value:
        b, dwords = self._b, struct.unpack(f"<{LANES}I", row)
        if len({*dwords}) == 1:
            return DWORDS(dwords[0])
        kind = ir.ArrayType(I32, LANES)
        table = ir.GlobalVariable(b.module, kind, b.module.get_unique_name("table"))
        table.initializer, table.global_constant = kind(dwords), True
        return self._group.read(b.ptrtoint(table, I64))

    def _set_row(self, step: _LaneStep, row: int, value: Value) -> None:
        b, self._rows[row] = self._b, value
        if row in TEMPORARIES:
            return
        if self._has_floats and row in self._inputs and row not in self._backups:
            with b.goto_entry_block():
                self._backups[row] = b.ptrtoint(b.alloca(DWORDS, LANES // GROUP), I64)
            self._group.write(self._inputs[row], self._backups[row])
        if self._last_writers[row] is step:
            self._group.write(value, b.in_wave(row), self._enabled)

    def _is_nan(self, kind: Type, row: Value) -> Value:
        """Test a result by its top row. An infinite f64 counts too, which only costs time."""
        b = self._b
        if kind is f32:
            number = b.bitcast(row, ir.VectorType(ir.FloatType(), GROUP))
            return b.fcmp_unordered("uno", number, number)
        magnitude, lowest = (0x7FFF, 0x7C01) if kind is f16 else (0x7FFF_FFFF, 0x7FF0_0000)
        return b.icmp_signed(">=", b.and_(row, DWORDS(magnitude)), DWORDS(lowest))


def _rows_written(step: _LaneStep) -> list[int]:
    kinds = step.handler.results or [f32]
    return [
        place + n * ROW_BYTES
        for kind, place in zip(kinds, step.results, strict=True)
        if isinstance(place, int)
        for n in range(dwords_of(kind))
    ]
