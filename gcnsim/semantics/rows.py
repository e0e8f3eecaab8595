"""Intrinsics on whole rows, for operations whose loops LLVM vectorises poorly."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from gcnsim.semantics.primitives import code, intrinsic
from gcnsim.semantics.state import LANES
from gcnsim.semantics.types import Row, i64, u32

RUN = 8  # lanes
_DWORDS = ir.VectorType(ir.IntType(32), LANES)


def _read(b: Any, row: Any) -> Any:
    return b.load(b.bitcast(row, _DWORDS.as_pointer()), align=4)


def _write(b: Any, dwords: Any, row: Any) -> None:
    b.store(dwords, b.bitcast(row, _DWORDS.as_pointer()), align=4)


def _spread(b: Any, value: Any) -> Any:
    first = b.insert_element(_DWORDS(None), value, value.type(0))
    return b.shuffle_vector(first, first, _DWORDS(None))


@intrinsic
def add(_: Any, result: Any, row: Any, value: Any) -> Any:
    def emit(b: Any, _: Any, result: Any, row: Any, value: Any) -> None:
        _write(b, b.add(_read(b, row), _spread(b, value)), result)

    return types.void(Row, Row, u32), code(emit)


@intrinsic
def lanes_above(_: Any, row: Any, limit: Any) -> Any:
    def emit(b: Any, mask: Any, row: Any, limit: Any) -> Any:
        return b.bitcast(b.icmp_unsigned(">", _read(b, row), _spread(b, limit)), mask)

    return types.uint64(Row, u32), code(emit)


@intrinsic
def is_in_runs(_: Any, row: Any, step: Any) -> Any:
    """Test whether, within each run of RUN lanes, every lane is `step` above the one before."""

    def emit(b: Any, _: Any, row: Any, step: Any) -> Any:
        dwords, within = _read(b, row), [lane % RUN for lane in range(LANES)]
        firsts = b.shuffle_vector(dwords, dwords, _DWORDS([n - n % RUN for n in range(LANES)]))
        gaps = b.xor(b.sub(dwords, b.mul(_spread(b, step), _DWORDS(within))), firsts)
        bits = ir.IntType(32 * LANES)
        return b.icmp_unsigned("==", b.bitcast(gaps, bits), bits(0))

    return types.boolean(Row, u32), code(emit)


def _run_loader(count: int) -> Callable[..., None]:
    def emit(kind: Any, b: Any, _: Any, row: Any, first: Any, __: Any, address: Any) -> None:
        run = ir.VectorType(_DWORDS.element, RUN)
        narrow = ir.VectorType(ir.IntType(kind.instance_type.bitwidth), count)
        values = b.load(b.inttoptr(address, narrow.as_pointer()), align=1)
        values = b.shuffle_vector(values, values, run([n % count for n in range(RUN)]))
        widen = b.sext if kind.instance_type.signed else b.zext
        b.store(widen(values, run), b.bitcast(b.gep(row, [first]), run.as_pointer()), align=4)

    return intrinsic(
        lambda _, row, first, kind, address: (
            types.void(Row, i64, kind, i64),
            code(functools.partial(emit, kind)),
        )
    )


# Each fills a run of a row with integers from memory: consecutive ones, or copies of one.
load_run, load_repeated = _run_loader(RUN), _run_loader(1)
