"""Turn an assignment such as `$v1.f32[3] = 0.5` into the bytes that it writes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gcnsim.debug.criteria import ByteSpan
from gcnsim.debug.expressions import Expression
from gcnsim.debug.probe import StorageSpace
from gcnsim.debug.replay import Write
from gcnsim.debug.source.objects import Cell, SourceObject, dtype_of
from gcnsim.debug.storage import Storage, Value
from gcnsim.debug.view import WaveView
from gcnsim.errors import Error
from gcnsim.semantics.state import offset_of


def writes_for(target: str, value: str, view: WaveView) -> list[Write]:
    """A variable is set in the active lanes and a register in all, unless one lane is chosen."""
    term, given = Expression(target).term(view), Expression(value).value(view)
    if isinstance(term, Value) or view.as_launched[:1] == [target.strip()]:
        raise _has_no_place(target)
    dtype = term.dtype if isinstance(term, Storage) else dtype_of(term.type)
    if dtype is None or dtype.kind not in "iuf" or (isinstance(term, SourceObject) and term.bits):
        raise Error(f"only numbers can be set; give {target.strip()} a type, as in .u16")
    writes = []
    for lane, cell in _cells(term, view):
        if given.by_lane and lane is None:
            raise Error(f"{value.strip()} has a value for each lane, and the target has only one")
        spans = [part for part in cell if isinstance(part, ByteSpan)]
        if len(spans) < len(cell) or (given.by_lane and not given.known >> (lane or 0) & 1):
            raise _has_no_place(target)
        data = _encoded(given.data[lane] if given.by_lane else given.data, dtype, spans)
        for span in spans:
            writes.append(Write(span, data[: span.size]))
            data = data[span.size :]
    for write in writes:
        _require_allowed(write)
    return writes


def _has_no_place(target: str) -> Error:
    return Error(f"{target.strip()} is in no register and no memory here, so it cannot be set")


def _cells(term: Storage | SourceObject, view: WaveView) -> Iterator[tuple[int | None, Cell]]:
    chosen = view.lanes[0] if len(view.lanes) == 1 else None
    if isinstance(term, Storage):
        if term.space is not StorageSpace.REGISTERS:
            view.read(term)  # this raises if it is out of bounds
        for lane in view.lanes if term.by_lane else [chosen]:
            yield lane, (replace(term, lane=lane) if term.by_lane else term).spans()
    elif term.by_lane:
        yield from ((n, cell) for n, cell in enumerate(term.cells) if view.active >> n & 1)
    else:
        yield chosen, term.cells[0]


def _encoded(numbers: Any, dtype: np.dtype[Any], spans: list[ByteSpan]) -> bytes:
    """Encode one number for all elements, or one for each."""
    count, values = sum(span.size for span in spans) // dtype.itemsize, np.ravel(numbers).tolist()
    if len(values) not in (1, count):
        raise Error(f"{len(values):,} values cannot be stored in {count:,}")
    bits = 8 * dtype.itemsize
    for each in values if dtype.kind != "f" else ():
        if not isinstance(each, int):
            raise Error(f"{each} is no whole number; give the target a type, as in .f32")
        if not -(1 << bits - 1) <= each < 1 << bits:
            raise Error(f"{each} does not fit in {bits} bits")
    if dtype.kind != "f":
        values, dtype = [each % (1 << bits) for each in values], np.dtype(f"u{dtype.itemsize}")
    with np.errstate(over="ignore"):
        return np.broadcast_to(np.array(values, dtype), count).tobytes()


def _require_allowed(write: Write) -> None:
    if write.span.space is not StorageSpace.REGISTERS:
        return
    if write.span.offset == offset_of("mode"):
        raise Error("$mode cannot be set, since the code has been translated for its value")
    if write.span.offset == offset_of("scc") and int.from_bytes(write.data, "little") > 1:
        raise Error("$scc is 0 or 1")
