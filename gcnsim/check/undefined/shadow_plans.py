"""For each step, the step that carries the shadow through it, and the plan that this follows."""

import functools
from array import array
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from gcnsim.check.undefined.shadow import ONES, Mirrors
from gcnsim.check.undefined.shadow_flow import (
    OPERAND_ROWS,
    PLAN,
    Form,
    Grain,
    move_shadow,
    spread_shadow,
)
from gcnsim.check.undefined.shadow_trials import evaluate_shadow, multiply_shadow
from gcnsim.engine.codegen import native
from gcnsim.engine.emitter import Constants
from gcnsim.engine.ir import MicroOp
from gcnsim.engine.records import WAVE_LIMIT, operand_types, pack_record
from gcnsim.semantics.definedness import BITWISE, COPIES, Move
from gcnsim.semantics.handlers import HANDLERS, Handler, Shape
from gcnsim.semantics.state import ROW_BYTES
from gcnsim.semantics.types import FLOATS, Type, bit, dwords_of

_ALL = -1
_Cell = tuple[int, int]
_address_of = functools.cache(native.function_address)


class Operand(NamedTuple):
    offset: int
    address: int
    form: Form
    count: int  # type: ignore[assignment]
    valid: int = ONES
    grain: Grain = Grain.BIT
    is_first_source: bool = False


def _located(word: int, *rest: Any) -> Operand:
    return Operand(word, 0, *rest) if word < WAVE_LIMIT else Operand(0, word, *rest)


@functools.cache
def _layouts(handler: Handler) -> list[tuple[Form, int, int, Grain]]:
    """Those fields of each `Operand` of a function that are the same in all its steps."""
    masked = handler.shape is Shape.VECTOR
    grain = Grain.BIT if BITWISE.match(handler.name) else Grain.BYTE

    def layout(kind: Type) -> tuple[Form, int, int, Grain]:
        if kind is bit:
            return (Form.MASK, 2, 1, Grain.BIT) if masked else (Form.SCALAR, 1, 1, Grain.BIT)
        form, valid = Form.ROWS if masked else Form.SCALAR, (1 << min(kind.bitwidth, 32)) - 1
        return form, dwords_of(kind), valid, Grain.WHOLE if kind in FLOATS else grain

    return [*map(layout, operand_types(handler))]


def plain_words(step: MicroOp) -> dict[str, int]:
    """A procedure's words, by parameter. Branch targets are left out."""
    return {name: word for name, word in step.named_words.items() if isinstance(word, int)}


class Plans:
    def __init__(self, mirrors: Mirrors) -> None:
        self._mirrors, self._constants = mirrors, Constants()
        self.mirrors_address = self._table([mirrors])
        # Code repeats the same few steps many times over.
        self.of_function = functools.cache(self._of_function)
        self.of_move = functools.cache(self._of_move)
        self._zeros = self._constants.address(bytes(OPERAND_ROWS * ROW_BYTES))

    def _of_function(self, step: MicroOp) -> MicroOp:
        handler, words = step.handler, [word for word in step.words if isinstance(word, int)]
        results, masked = len(handler.results), handler.shape is Shape.VECTOR
        operands = [
            _located(word, form, count, valid, grain, valid > 1 and word == words[results])
            for word, (form, count, valid, grain) in zip(words, _layouts(handler), strict=True)
        ]
        tested, fields = operands[results:], {"masked": masked, "result_count": results}
        if handler.name in COPIES:
            first, second = (
                self._record(step, [self._mirrored(word, offset) for word in words])
                for offset in (self._mirrors.bits, self._mirrors.origins)
            )
            records = {"record": first, "second_record": second}
            return self._plan(move_shadow, operands, tested, **fields, **records)
        if masked and all(each.grain is Grain.WHOLE for each in operands if each.offset):
            return self._plan(spread_shadow, operands, tested, **fields)
        trial = [
            each.address or self._workspace(n * OPERAND_ROWS) for n, each in enumerate(operands)
        ]
        return self._plan(
            evaluate_shadow,
            operands,
            tested,
            **fields,
            record=self._record(step, trial),
            compares=handler.results == (bit,) and len(operands) == 3,
        )

    def _of_move(self, step: MicroOp, move: Move) -> MicroOp:
        words = plain_words(step)
        size = words.get("size", ROW_BYTES * words.get("count", 1))
        rows = (Form.ROWS, size // ROW_BYTES) if size >= ROW_BYTES else (Form.SCALAR, size // 4)
        operands = [_located(words[name], *rows) for name in move.rows]
        operands += [_located(words[name], Form.SCALAR, 1) for name in move.dwords]

        def on_mirror(offset: int) -> int:
            moved = {
                name: self._mirrored(words[name], offset) for name in (*move.rows, *move.dwords)
            }
            return self._record(step, list((words | moved).values()))

        return self._plan(
            move_shadow,
            operands,
            tested=operands,
            record=on_mirror(0 if move.indexed else self._mirrors.bits),
            second_record=on_mirror(self._mirrors.origins),
            indexed=move.indexed,
        )

    def of_matrix(self, step: MicroOp, rows: Sequence[int]) -> MicroOp:
        """`rows` are the sizes of D, A and B."""
        words = plain_words(step)
        operands = [
            _located(words[name], Form.ROWS, n) for name, n in zip("dab", rows, strict=True)
        ]
        inputs = {
            "a": self._workspace(2 * rows[0]),
            "b": self._workspace(2 * rows[0] + OPERAND_ROWS),
        }
        first, second = (
            self._record(step, list((words | inputs | {"d": self._workspace(start)}).values()))
            for start in (0, rows[0])
        )
        return self._plan(
            multiply_shadow,
            operands,
            tested=operands[1:],
            record=first,
            second_record=second,
        )

    def _mirrored(self, word: int, offset: int) -> int:
        return word + offset if word < WAVE_LIMIT else self._zeros

    def _workspace(self, row: int) -> int:
        return self._mirrors.workspace + row * ROW_BYTES

    def _record(self, step: MicroOp, words: list[int]) -> int:
        return self._constants.address(
            pack_record(step.handler, native.handler_address(step.handler), words)
        )

    def _cells(self, operand: Operand) -> list[_Cell]:
        if not operand.offset:
            return []
        if operand.form is Form.ROWS:
            rows = range(operand.offset, operand.offset + operand.count * ROW_BYTES, ROW_BYTES)
            return [(self._mirrors.hint_of(row), _ALL) for row in rows]
        return [(self._mirrors.bits + operand.offset, _ALL if operand.count > 1 else operand.valid)]

    def _plan(
        self,
        slow: Callable[[int, int], int],
        operands: list[Operand],
        tested: list[Operand],
        **fields: int,
    ) -> MicroOp:
        cells = [cell for operand in tested for cell in self._cells(operand)]
        fields |= {
            "mirrors": self.mirrors_address,
            "cells": self._table(cells),
            "cell_count": len(cells),
            "operands": self._table(operands),
            "operand_count": len(operands),
            "slow": _address_of(slow),
        }
        plan = self._table([[fields.get(name, 0) for name in PLAN.names or ()]])
        results = operands[: fields.get("result_count", 0)]
        guard = not fields.get("indexed") and self._guard(cells, results, fields.get("masked", 0))
        name, words = guard or ("carry_shadow", [])
        return MicroOp(HANDLERS[name], (plan, *words))

    def _guard(
        self, sources: list[_Cell], results: list[Operand], masked: int
    ) -> tuple[str, list[int]] | None:
        """The quick test that has room for these operands, if one does."""
        cells = [*sources, *(cell for operand in results for cell in self._cells(operand))]
        wide = {offset for offset, bits in cells if bits == _ALL}
        if masked:  # a mask that is a result is written in inactive lanes too
            masks = {self._mirrors.bits + each.offset for each in results if each.form is Form.MASK}
            name, groups = "guard_rows", [(wide - masks, 5), (masks, 1)]
        else:
            narrow = {offset for offset, bits in cells if bits != _ALL}
            name, groups = "guard_dwords", [(narrow, 4), (wide, 3)]
        words: list[int] = []
        for offsets, room in groups:
            if len(offsets) > room:
                return None
            words += [*offsets, *[self._zeros] * (room - len(offsets))]
        return name, words

    def _table(self, rows: Iterable[Iterable[int]]) -> int:
        return self._constants.address(array("q", chain.from_iterable(rows)).tobytes())
