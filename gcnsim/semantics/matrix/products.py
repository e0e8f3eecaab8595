"""The ways in which matrix units sum their products. Each takes them in steps along k.

    fused      f32 and f64: one fused multiply-add after another
    integer    with no rounding, and wrapping on overflow
    exact      gfx908: a step is summed with the accumulator in f64, and then rounded
    pairwise   gfx90a: a tree of f32 additions, each of which flushes denormals

gfx942's two ways are in `aligned`. All but the first two follow "Bit-Accurate Modeling of GPU
Matrix Multiply-Accumulate Units" (Xie et al.).
"""

from collections.abc import Callable
from typing import Any

from gcnsim.semantics.handlers import helper
from gcnsim.semantics.matrix.factors import apply_scales, unpack
from gcnsim.semantics.matrix.plans import MOST_ITEMS, plan_at
from gcnsim.semantics.matrix.tiles import TILES, Tile
from gcnsim.semantics.primitives import address_of, compiled, fma, stack_array
from gcnsim.semantics.simd import converted, viewed, where
from gcnsim.semantics.state import LANES, ROW_BYTES
from gcnsim.semantics.types import Immediate, Row, Type, f32, f64, i32, u32, u64

# This updates the tile of D at an address. It takes that, the plan, the tile's entry there, and the
# factors: the unpacked A and B, and a sparse A's indices.
Update = Callable[[int, Any, Any, Any], None]


def _fused(tile: Tile) -> Update:
    read, write, pair, singles = tile.read, tile.write, tile.pairs(f32), tile.of(f32)

    def update(d: int, plan: Any, place: Any, factors: Any) -> None:
        total = viewed(singles, read(d))
        for product in range(plan.products):
            a, b = pair(plan, place, factors, product)
            total = fma(a, b, total)
        write(d, total)

    return update


def _double(tile: Tile) -> Update:
    read, write, pair = tile.read, tile.write, tile.pairs(f64)
    doubles, wide, dwords = tile.of(f64), tile.of(u64), tile.of(u32)

    def update(d: int, plan: Any, place: Any, factors: Any) -> None:
        bits = converted(wide, read(d + ROW_BYTES)) << 32 | converted(wide, read(d))
        total = viewed(doubles, bits ^ u64(plan.negates_c) << u64(63))
        for product in range(plan.products):
            a, b = pair(plan, place, factors, product)
            total = fma(a, b, total)
        write(d, converted(dwords, viewed(wide, total)))
        write(d + ROW_BYTES, converted(dwords, viewed(wide, total) >> 32))

    return update


def _summing(tile: Tile, kind: Type) -> Callable[..., Any]:
    """Return a function that sums a step's products, each of which is exact in the type `kind`."""
    pair = tile.pairs(kind)

    @compiled
    def step_sum(plan: Any, place: Any, factors: Any, first: int) -> Any:
        a, b = pair(plan, place, factors, first)
        sums = a * b
        for product in range(first + 1, first + plan.step):
            a, b = pair(plan, place, factors, product)
            sums = fma(a, b, sums)
        return sums

    return step_sum


def _integer(tile: Tile) -> Update:
    read, write, ints = tile.read, tile.write, tile.of(i32)
    step_sum = _summing(tile, f32)  # which stays below 2**24

    def update(d: int, plan: Any, place: Any, factors: Any) -> None:
        total = viewed(ints, read(d))
        for part in range(plan.steps):
            total += converted(ints, step_sum(plan, place, factors, part * plan.step))
        write(d, total)

    return update


def _exact(tile: Tile) -> Update:
    read, write, singles, doubles = tile.read, tile.write, tile.of(f32), tile.of(f64)
    step_sum = _summing(tile, f64)

    def update(d: int, plan: Any, place: Any, factors: Any) -> None:
        total = viewed(singles, read(d))
        for part in range(plan.steps):
            sums = step_sum(plan, place, factors, part * plan.step)
            total = converted(singles, sums + converted(doubles, total))
        write(d, total)

    return update


def _pairwise(tile: Tile) -> Update:
    read, write, pair = tile.read, tile.write, tile.pairs(f32)
    singles, dwords = tile.of(f32), tile.of(u32)

    @compiled
    def flushed(x: Any) -> Any:
        bits = viewed(dwords, x)
        return viewed(singles, where(bits & 0x7F80_0000 != 0, bits, bits & 1 << 31))

    @compiled
    def two_products(plan: Any, place: Any, factors: Any, first: int) -> Any:
        (a, b), (c, d) = pair(plan, place, factors, first), pair(plan, place, factors, first + 1)
        return flushed(flushed(a * b) + flushed(c * d))

    def update(d: int, plan: Any, place: Any, factors: Any) -> None:
        total = viewed(singles, read(d))
        for part in range(plan.steps):
            sums = two_products(plan, place, factors, part * plan.step)
            if plan.step > 2:
                sums = flushed(sums + two_products(plan, place, factors, part * plan.step + 2))
            total = flushed(where(viewed(dwords, total) & 0x7F80_0000 != 0, total, 0) + sums)
        write(d, total)

    return update


def _define(name: str, kind: Type, tile: Tile, update: Update) -> None:
    new_factor, update_tile = stack_array(kind, MOST_ITEMS * LANES), compiled(update)

    @helper(f"mfma_{name}_{tile.height}x{tile.width}", is_mfma=True)
    def mfma(d: Row, a: Row, b: Row, of_a: Row, of_b: Row, address: Immediate) -> None:
        """`d` starts as C. `of_a` and `of_b` are scales, or the first is a sparse A's indices."""
        plan, left, right = plan_at(address), new_factor(), new_factor()
        unpack(left, a, plan.a)
        unpack(right, b, plan.b)
        apply_scales(left, of_a, plan.a, plan.side)
        apply_scales(right, of_b, plan.b, plan.side)
        for number in range(plan.tile_count):
            place = plan.tiles[number]
            update_tile(address_of(d) + 4 * place.d, plan, place, (left, right, of_a))


for _tile in TILES:
    _define("integer", f32, _tile, _integer(_tile))
    if _tile.height == 1:
        _define("double", f64, _tile, _double(_tile))
    else:
        _define("fused", f32, _tile, _fused(_tile))
        _define("exact", f64, _tile, _exact(_tile))
        _define("pairwise", f32, _tile, _pairwise(_tile))
