"""The last micro-op of a load or store moves the data, whatever memory it is in.

Dwords move in pairs where they can. Compilers make a 64-bit atomic load or store of a plain one,
so another host thread must never see half of it.
"""

from collections.abc import Callable
from typing import Any

from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import (
    address_of,
    compiled,
    copy_bytes,
    load,
    store,
    trailing_zeros,
)
from gcnsim.semantics.rows import RUN, is_in_runs, load_repeated, load_run
from gcnsim.semantics.state import ALL_LANES, LANES, ROW_BYTES, PointerLayout, Wave, offsets_of
from gcnsim.semantics.types import Row, Type, i8, i16, i64, u8, u16, u32, u64

_Move = Callable[[int, Row, int], None]


@compiled
def _each_of(lanes: int, origin: int, offsets: Any, move: _Move, row: Row) -> None:
    """Lanes that are off are jumped over, as a test of each would often be mispredicted."""
    if lanes == ALL_LANES:
        for lane in range(LANES):
            move(origin + offsets[lane], row, lane)
        return
    while lanes:
        lane = i64(trailing_zeros(lanes))
        move(origin + offsets[lane], row, lane)
        lanes &= lanes - u64(1)


@compiled
def _each_lane(wave: Wave, move: _Move, row: Row) -> None:
    if wave.layout == PointerLayout.NEAR:
        _each_of(wave.lanes, wave.origin, wave.offsets, move, row)
    else:
        _each_of(wave.lanes, 0, wave.pointers, move, row)


@compiled
def _is_in_runs(wave: Wave, step: int) -> bool:
    """Test for runs of lanes `step` apart, as in a row of an array or the rows of a tile."""
    return (
        wave.layout == PointerLayout.NEAR
        and wave.lanes == ALL_LANES
        and wave.offsets[1] == wave.offsets[0] + step
        and is_in_runs(offsets_of(wave), u32(step))
    )


def _define_load(name: str, kind: Type, count: int) -> None:
    size, last = kind.bitwidth // 8 * count, count - 1

    @compiled
    def load_lane(pointer: int, result: Row, lane: int) -> None:
        for n in range(0, last, 2):
            pair = load(u64, pointer + 4 * n)
            result[n * LANES + lane], result[(n + 1) * LANES + lane] = pair, pair >> 32
        if count % 2:
            result[last * LANES + lane] = load(kind, pointer + 4 * last)

    @helper(f"load_{name}")
    def load_lanes(wave: Wave, result: Row) -> None:
        origin = wave.origin
        if size == 4 and wave.layout == PointerLayout.DENSE:
            copy_bytes(address_of(result), origin, ROW_BYTES)
        elif count == 1 and _is_in_runs(wave, size):
            for first in range(0, LANES, RUN):
                load_run(result, first, kind, origin + wave.offsets[first])
        elif count == 1 and _is_in_runs(wave, 0):
            for first in range(0, LANES, RUN):
                load_repeated(result, first, kind, origin + wave.offsets[first])
        else:
            _each_lane(wave, load_lane, result)


def _define_store(name: str, kind: Type, count: int) -> None:
    size, last = kind.bitwidth // 8 * count, count - 1

    @compiled
    def store_lane(pointer: int, data: Row, lane: int) -> None:
        for n in range(0, last, 2):
            store(u64, pointer + 4 * n, data[(n + 1) * LANES + lane] << 32 | data[n * LANES + lane])
        if count % 2:
            store(kind, pointer + 4 * last, data[last * LANES + lane])

    @helper(f"store_{name}")
    def store_lanes(wave: Wave, data: Row) -> None:
        wave.changed_memory = True
        origin = wave.origin
        if size == 4 and wave.layout == PointerLayout.DENSE:
            copy_bytes(origin, address_of(data), ROW_BYTES)
        elif size == 4 and _is_in_runs(wave, size):
            for first in range(0, LANES, RUN):
                copy_bytes(origin + wave.offsets[first], address_of(data) + 4 * first, 4 * RUN)
        else:
            _each_lane(wave, store_lane, data)


for _name, _kind in {"u8": u8, "i8": i8, "u16": u16, "i16": i16}.items():
    _define_load(_name, _kind, 1)
for _name, _kind in {"b8": u8, "b16": u16}.items():
    _define_store(_name, _kind, 1)
for _count in (1, 2, 3, 4):
    _define_load(f"b{32 * _count}", u32, _count)
    _define_store(f"b{32 * _count}", u32, _count)
