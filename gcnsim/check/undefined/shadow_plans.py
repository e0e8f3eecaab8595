"""Plans how each micro-op's shadow state is carried, and makes the micro-op that carries it."""

import functools
from array import array
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

from gcnsim.check.undefined import shadow_flow
from gcnsim.check.undefined.shadow import FACTOR_ROWS, ShadowLayout
from gcnsim.check.undefined.shadow_flow import OPERAND_ROWS, PLAN, Grain, Packing, PlanOperand
from gcnsim.check.undefined.shadow_trials import evaluate_shadow, multiply_shadow
from gcnsim.engine.codegen import native
from gcnsim.engine.emitter import Constants
from gcnsim.engine.ir import MicroOp
from gcnsim.engine.records import WAVE_LIMIT, operand_types, pack_record
from gcnsim.semantics.handlers import HANDLERS, Handler, Move, Shape
from gcnsim.semantics.state import ROW_BYTES
from gcnsim.semantics.types import FLOATS, Type, bit, dwords_of

_ALL = -1
_Cell = tuple[int, int]
_address_of = functools.cache(native.function_address)


def _operand(word: int, *rest: Any) -> PlanOperand:
    return PlanOperand(word, 0, *rest) if word < WAVE_LIMIT else PlanOperand(0, word, *rest)


@functools.cache
def _operand_kinds(handler: Handler) -> list[tuple[Packing, int, int, Grain]]:
    """Return the fields of each operand that depend on the handler alone."""
    masked = handler.shape is Shape.VECTOR
    grain = Grain.BIT if handler.bitwise else Grain.BYTE

    def fields(kind: Type) -> tuple[Packing, int, int, Grain]:
        if kind is bit:
            return (Packing.MASK, 2, 1, Grain.BIT) if masked else (Packing.SCALAR, 1, 1, Grain.BIT)
        packing = Packing.ROWS if masked else Packing.SCALAR
        valid = (1 << min(kind.bitwidth, 32)) - 1
        return packing, dwords_of(kind), valid, Grain.WHOLE if kind in FLOATS else grain

    return [*map(fields, operand_types(handler))]


def plain_words(op: MicroOp) -> dict[str, int]:
    """Return a helper's words by parameter, without its branch targets."""
    return {name: word for name, word in op.named_words.items() if isinstance(word, int)}


class Plans:
    """Makes, and keeps in memory, the plans of one translation."""

    def __init__(self, layout: ShadowLayout) -> None:
        self._layout, self._constants = layout, Constants()
        self.layout_address = self._table([layout])
        # Code repeats the same few micro-ops many times over.
        self.of_function = functools.cache(self._of_function)
        self.of_move = functools.cache(self._of_move)
        self._zeros = self._constants.address(bytes(FACTOR_ROWS * ROW_BYTES))

    def _of_function(self, op: MicroOp) -> MicroOp:
        handler, words = op.handler, [word for word in op.words if isinstance(word, int)]
        results, masked = len(handler.results), handler.shape is Shape.VECTOR
        operands = [
            _operand(word, packing, count, valid, grain, valid > 1 and word == words[results])
            for word, (packing, count, valid, grain) in zip(
                words, _operand_kinds(handler), strict=True
            )
        ]
        tested, fields = operands[results:], {"masked": masked, "result_count": results}
        if handler.copies:
            first, second = (
                self._record(op, [self._in_shadow(word, offset) for word in words])
                for offset in (self._layout.bits, self._layout.origins)
            )
            records = {"record": first, "second_record": second}
            return self._plan(shadow_flow.move_shadow, operands, tested, **fields, **records)
        if masked and all(each.grain is Grain.WHOLE for each in operands if each.offset):
            return self._plan(shadow_flow.spread_shadow, operands, tested, **fields)
        trial = [
            each.address or self._workspace(n * OPERAND_ROWS) for n, each in enumerate(operands)
        ]
        return self._plan(
            evaluate_shadow,
            operands,
            tested,
            **fields,
            record=self._record(op, trial),
            compares=handler.results == (bit,) and len(operands) == 3,
        )

    def _of_move(self, op: MicroOp, move: Move) -> MicroOp:
        words = plain_words(op)
        size = words.get("size", ROW_BYTES * words.get("count", 1))
        rows = (
            (Packing.ROWS, size // ROW_BYTES) if size >= ROW_BYTES else (Packing.SCALAR, size // 4)
        )
        operands = [_operand(words[name], *rows) for name in move.rows]
        operands += [_operand(words[name], Packing.SCALAR, 1) for name in move.dwords]

        def on_shadow(offset: int) -> int:
            moved = {
                name: self._in_shadow(words[name], offset) for name in (*move.rows, *move.dwords)
            }
            return self._record(op, list((words | moved).values()))

        return self._plan(
            shadow_flow.move_shadow,
            operands,
            tested=operands,
            record=on_shadow(0 if move.indexed else self._layout.bits),
            second_record=on_shadow(self._layout.origins),
            indexed=move.indexed,
        )

    def of_matrix(self, op: MicroOp, rows: Sequence[int]) -> MicroOp:
        """Plan an MFMA. `rows` are the sizes of D, A and B."""
        words = plain_words(op)
        operands = [
            _operand(words[name], Packing.ROWS, n) for name, n in zip("dab", rows, strict=True)
        ]
        inputs = {
            "a": self._workspace(2 * rows[0]),
            "b": self._workspace(2 * rows[0] + rows[1]),
        }
        first, second = (
            self._record(op, list((words | inputs | {"d": self._workspace(start)}).values()))
            for start in (0, rows[0])
        )
        return self._plan(
            multiply_shadow, operands, tested=operands[1:], record=first, second_record=second
        )

    def _in_shadow(self, word: int, offset: int) -> int:
        return word + offset if word < WAVE_LIMIT else self._zeros

    def _workspace(self, row: int) -> int:
        return self._layout.workspace + row * ROW_BYTES

    def _record(self, op: MicroOp, words: list[int]) -> int:
        return self._constants.address(
            pack_record(op.handler, native.handler_address(op.handler), words)
        )

    def _cells(self, operand: PlanOperand) -> list[_Cell]:
        if not operand.offset:
            return []
        if operand.packing is Packing.ROWS:
            rows = range(operand.offset, operand.offset + operand.count * ROW_BYTES, ROW_BYTES)
            return [(self._layout.summary_of(row), _ALL) for row in rows]
        return [(self._layout.bits + operand.offset, _ALL if operand.count > 1 else operand.valid)]

    def _plan(
        self,
        slow: Callable[[int, int], int],
        operands: list[PlanOperand],
        tested: list[PlanOperand],
        **fields: int,
    ) -> MicroOp:
        cells = [cell for operand in tested for cell in self._cells(operand)]
        fields |= {
            "layout": self.layout_address,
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
        self, sources: list[_Cell], results: list[PlanOperand], masked: int
    ) -> tuple[str, list[int]] | None:
        """Return the guard that has room for these operands, with its words, if there is one."""
        cells = [*sources, *(cell for operand in results for cell in self._cells(operand))]
        wide = {offset for offset, bits in cells if bits == _ALL}
        if masked:  # a mask that is a result is written in inactive lanes too
            masks = {
                self._layout.bits + each.offset for each in results if each.packing is Packing.MASK
            }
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
