"""For each step, the step that carries the shadow through it, and the plan that this follows."""

import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gcnsim.check.shadow import Mirrors
from gcnsim.check.shadow_flow import OPERAND_ROWS, PLAN, Form, Grain, move_shadow, spread_shadow
from gcnsim.check.shadow_trials import evaluate_shadow, multiply_shadow
from gcnsim.engine import native
from gcnsim.engine.emitter import Constants, Step
from gcnsim.engine.records import WAVE_LIMIT, operand_types, pack_record
from gcnsim.semantics.definedness import BITWISE, COPIES, Move
from gcnsim.semantics.handlers import HANDLERS, Shape
from gcnsim.semantics.state import ROW_BYTES
from gcnsim.semantics.types import FLOATS, Type, bit

_ALL = 2**64 - 1


class Operand(NamedTuple):
    offset: int
    address: int
    form: Form
    count: int  # type: ignore[assignment]
    valid: int = 0xFFFF_FFFF
    grain: Grain = Grain.BIT
    is_first_source: bool = False


def _located(word: int, *rest: Any) -> Operand:
    return Operand(word, 0, *rest) if word < WAVE_LIMIT else Operand(0, word, *rest)


def named_words(step: Step) -> dict[str, int]:
    """A procedure's words, by parameter. Branch targets are left out."""
    names = (name for name in step.handler.parameters if name != "wave")
    return {name: w for name, w in zip(names, step.words, strict=True) if isinstance(w, int)}


class Plans:
    def __init__(self, mirrors: Mirrors) -> None:
        self._mirrors, self._constants = mirrors, Constants()
        self.mirrors_address = self._table([mirrors])
        # Code repeats the same few steps many times over.
        self.of_function = functools.cache(self._of_function)
        self.of_move = functools.cache(self._of_move)
        self._zeros = self._constants.address(bytes(OPERAND_ROWS * ROW_BYTES))

    def _of_function(self, step: Step) -> Step:
        handler, words = step.handler, [word for word in step.words if isinstance(word, int)]
        results, masked = len(handler.results), handler.shape is Shape.VECTOR
        grain = Grain.BIT if BITWISE.match(handler.name) else Grain.BYTE

        def operand(word: int, kind: Type) -> Operand:
            if kind is bit:
                return _located(word, *((Form.MASK, 2) if masked else (Form.SCALAR, 1)), 1)
            form, count = Form.ROWS if masked else Form.SCALAR, -(-kind.bitwidth // 32)
            valid = (1 << min(kind.bitwidth, 32)) - 1
            coarseness = Grain.WHOLE if kind in FLOATS else grain
            return _located(word, form, count, valid, coarseness, word == words[results])

        operands = list(map(operand, words, operand_types(handler)))
        tested, fields = operands[results:], {"masked": masked, "result_count": results}
        if handler.name in COPIES:
            first, second = (
                self._record(step, [self._mirrored(word, offset) for word in words])
                for offset in (self._mirrors.bits, self._mirrors.origins)
            )
            records = {"record": first, "second_record": second}
            return self._plan(move_shadow, operands, tested, **fields, **records)
        kinds = (
            kind for each, kind in zip(operands, operand_types(handler), strict=True) if each.offset
        )
        if masked and all(kind in FLOATS for kind in kinds):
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

    def _of_move(self, step: Step, move: Move) -> Step:
        words = named_words(step)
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

    def of_matrix(self, step: Step, rows: Sequence[int]) -> Step:
        """`rows` are the sizes of D, A and B."""
        words = named_words(step)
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

    def _record(self, step: Step, words: list[int]) -> int:
        return self._constants.address(
            pack_record(step.handler, native.handler_address(step.handler), words)
        )

    def _cells(self, operand: Operand) -> list[tuple[int, int]]:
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
    ) -> Step:
        cells = [cell for operand in tested if operand.offset for cell in self._cells(operand)]
        fields |= {
            "mirrors": self.mirrors_address,
            "cells": self._table(cells),
            "cell_count": len(cells),
            "operands": self._table(operands),
            "operand_count": len(operands),
            "slow": native.function_address(slow),
        }
        values = [fields.get(name, 0) for name in PLAN.names or ()]
        plan = self._table([values])
        watched = [
            each for each in {*tested, *operands[: fields.get("result_count", 0)]} if each.offset
        ]
        guard = None if fields.get("indexed") else self._guard(watched, operands, fields)
        name, words = guard or ("carry_shadow", [])
        return Step(HANDLERS[name], (plan, *words))

    def _guard(
        self, watched: list[Operand], operands: list[Operand], fields: dict[str, int]
    ) -> tuple[str, list[int]] | None:
        """The quick test that has room for these operands, if one does."""
        wide = {offset for each in watched for offset, bits in self._cells(each) if bits == _ALL}
        narrow = {offset for each in watched for offset, bits in self._cells(each) if bits != _ALL}
        name, groups = "guard_dwords", [(narrow, 4), (wide, 3)]
        if fields.get("masked"):  # a mask that is a result is written in inactive lanes too
            results = operands[: fields["result_count"]]
            masks = {self._mirrors.bits + each.offset for each in results if each.form is Form.MASK}
            name, groups = "guard_rows", [(wide - masks, 5), (masks, 1)]
        if any(len(cells) > room for cells, room in groups):
            return None
        return name, [
            word for cells, room in groups for word in [*cells, *[self._zeros] * room][:room]
        ]

    def _table(self, rows: Sequence[Sequence[int]]) -> int:
        values = [value & _ALL for row in rows for value in row]
        return self._constants.address(struct.pack(f"<{len(values)}Q", *values))
