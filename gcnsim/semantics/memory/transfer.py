"""The last micro-op of a load or store moves the data, whatever memory it is in.

Memory holds a lane's dwords side by side, and registers hold them in different rows. Whole vectors
are rearranged between the two. Lanes that are not dense in memory pass through a staging buffer in
which they are.

A lane's bytes move in one piece. Compilers make a 64-bit atomic load or store of a plain one, so
another host thread must never see half of it.
"""

from collections.abc import Callable
from typing import Any

from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import (
    address_of,
    compiled,
    copy_bytes,
    keep_branch,
    load,
    stack_array,
    store,
    trailing_zeros,
)
from gcnsim.semantics.simd import (
    Vector,
    converted,
    dwords_of_row,
    flags_of,
    lane_numbers,
    lanes_where,
    shuffle,
    where,
)
from gcnsim.semantics.state import (
    ALL_LANES,
    LANES,
    ROW_BYTES,
    WIDEST_ACCESS,
    PointerLayout,
    Wave,
    offsets_of,
)
from gcnsim.semantics.types import Row, Type, i8, i16, i64, u8, u16, u32, u64

_RUN = 8  # lanes
_Move = Callable[[int, int, int], None]  # takes a lane's pointer, the staging buffer and the lane
_new_staging = stack_array(u8, LANES * WIDEST_ACCESS)
_firsts_of_runs = shuffle(lane - lane % _RUN for lane in range(LANES))


@compiled
def _each_of(lanes: int, origin: int, offsets: Any, move: _Move, staging: int) -> None:
    """Lanes that are off are jumped over, as a test of each would often be mispredicted."""
    if lanes == ALL_LANES:
        for first in range(0, LANES, _RUN):
            for lane in range(first, first + _RUN):
                move(origin + offsets[lane], staging, lane)
                keep_branch()  # or LLVM would use gathers, which take twice as long on AMD's CPUs
        return
    while lanes:
        lane = i64(trailing_zeros(lanes))
        move(origin + offsets[lane], staging, lane)
        lanes &= lanes - u64(1)


@compiled
def _each_lane(wave: Wave, move: _Move, staging: int) -> None:
    if wave.layout == PointerLayout.NEAR:
        _each_of(wave.lanes, wave.origin, wave.offsets, move, staging)
    else:
        _each_of(wave.lanes, 0, wave.pointers, move, staging)


@compiled
def _is_in_runs(wave: Wave, step: int) -> bool:
    """Test for runs of lanes `step` apart, as in the rows of a tile. A step of 0 is a broadcast."""
    if wave.layout != PointerLayout.NEAR or wave.lanes != ALL_LANES:
        return False
    if wave.offsets[1] != wave.offsets[0] + step:
        return False
    offsets = dwords_of_row(offsets_of(wave))
    expected = _firsts_of_runs(offsets, offsets) + (lane_numbers() & _RUN - 1) * step
    return not lanes_where(offsets != expected)


def _define_load(name: str, kind: Type, count: int) -> None:
    size = kind.bitwidth // 8 * count
    whole, one, run = Vector(kind, LANES * count), Vector(kind, count), Vector(kind, _RUN)
    rows, run_of_rows = Vector(u32, LANES * count), Vector(u32, _RUN)
    by_row = shuffle(lane * count + n for n in range(count) for lane in range(LANES))
    for_each_row = shuffle([*range(LANES)] * count)

    @compiled
    def load_lane(pointer: int, row: int, lane: int) -> None:
        store(u32, row + 4 * lane, load(kind, pointer))

    @compiled
    def stage(pointer: int, staging: int, lane: int) -> None:
        store(one, staging + lane * size, load(one, pointer))

    @compiled
    def in_rows(address: int) -> Any:
        values = load(whole, address)
        return converted(rows, by_row(values, values))

    @helper(f"load_{name}")
    def load_lanes(wave: Wave, result: Row) -> None:
        origin, registers = wave.origin, address_of(result)
        if wave.layout == PointerLayout.DENSE:
            store(rows, registers, in_rows(origin))
        elif count == 1 and _is_in_runs(wave, size):
            for first in range(0, LANES, _RUN):
                values = load(run, origin + wave.offsets[first])
                store(run_of_rows, registers + 4 * first, converted(run_of_rows, values))
        elif _is_in_runs(wave, 0):
            for first in range(0, LANES, _RUN):
                for n in range(count):
                    value = converted(run_of_rows, load(kind, origin + wave.offsets[first] + 4 * n))
                    store(run_of_rows, registers + n * ROW_BYTES + 4 * first, value)
        elif count == 1:
            _each_lane(wave, load_lane, registers)
        else:
            staging, active = address_of(_new_staging()), flags_of(wave.lanes)
            _each_lane(wave, stage, staging)
            loaded = where(for_each_row(active, active), in_rows(staging), load(rows, registers))
            store(rows, registers, loaded)


def _define_store(name: str, kind: Type, count: int) -> None:
    size = kind.bitwidth // 8 * count
    whole, one, rows = Vector(kind, LANES * count), Vector(kind, count), Vector(u32, LANES * count)
    by_lane = shuffle(n * LANES + lane for lane in range(LANES) for n in range(count))

    @compiled
    def unstage(pointer: int, staging: int, lane: int) -> None:
        store(one, pointer, load(one, staging + lane * size))

    @helper(f"store_{name}")
    def store_lanes(wave: Wave, data: Row) -> None:
        wave.changed_memory = True
        origin, is_dense = wave.origin, wave.layout == PointerLayout.DENSE
        staging = origin if is_dense else address_of(_new_staging())
        values = load(rows, address_of(data))
        store(whole, staging, converted(whole, by_lane(values, values)))
        if _is_in_runs(wave, size):
            for first in range(0, LANES, _RUN):
                copy_bytes(origin + wave.offsets[first], staging + size * first, size * _RUN)
        elif not is_dense:
            _each_lane(wave, unstage, staging)


for _name, _kind in {"u8": u8, "i8": i8, "u16": u16, "i16": i16}.items():
    _define_load(_name, _kind, 1)
for _name, _kind in {"b8": u8, "b16": u16}.items():
    _define_store(_name, _kind, 1)
for _count in (1, 2, 3, 4):
    _define_load(f"b{32 * _count}", u32, _count)
    _define_store(f"b{32 * _count}", u32, _count)
