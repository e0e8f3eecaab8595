"""The ways in which gfx942's matrix unit sums its products.

    aligned    a step's products are aligned to the largest, and truncated to 24 bits
    bytes      the same for 8-bit floats, whose even and odd products are aligned apart

An exponent is held as its power of two, a *unit*. That of zero is 0. Products of halves and of
bytes are exact in f32. Those of formats with f32's own range are `wide`, and need f64.
"""

from collections.abc import Callable
from typing import Any

from gcnsim.semantics.handlers import helper
from gcnsim.semantics.matrix.factors import unpack
from gcnsim.semantics.matrix.plans import MOST_ITEMS, plan_at
from gcnsim.semantics.matrix.tiles import TILES, Tile
from gcnsim.semantics.primitives import address_of, compiled, floor, load, stack_array, store
from gcnsim.semantics.simd import Vector, converted, lanes_where, larger, viewed, where
from gcnsim.semantics.state import LANES
from gcnsim.semantics.types import Immediate, Row, Type, f32, f64, i32, u32, u64

_HUGE = 2.0**63  # the product of two smaller numbers is finite
_INVALID = 0xFFC0_0000
_INFINITY = {f32: 0xFF << 23, f64: 0x7FF << 52}  # as bits
_TINY = {f32: 2.0**-100, f64: 2.0**-300}  # below any product's unit


def _units(kind: Type, count: int) -> tuple[Callable[..., Any], ...]:
    """Return functions on vectors: the unit of each number, the reciprocal of a unit, and abs."""
    numbers, bits = Vector(kind, count), Vector(u32 if kind is f32 else u64, count)
    exponents, magnitudes = _INFINITY[kind], (1 << kind.bitwidth - 1) - 1
    twice_one = exponents & exponents - 1

    @compiled
    def unit_of(x: Any) -> Any:
        return viewed(numbers, viewed(bits, x) & exponents)

    @compiled
    def reciprocal(unit: Any) -> Any:
        return viewed(numbers, twice_one - viewed(bits, unit))

    @compiled
    def magnitude_of(x: Any) -> Any:
        return viewed(numbers, viewed(bits, x) & magnitudes)

    return unit_of, reciprocal, magnitude_of


def _unit_finder(kind: Type) -> Callable[..., bool]:
    row, (unit_of, _, magnitude_of), size = Vector(kind), _units(kind, LANES), kind.bitwidth // 8

    @compiled
    def find_units(units: Any, values: Any, factor: Any) -> bool:
        """Note each value's unit. Return whether a product may not be finite."""
        is_wild, lowest = False, converted(row, factor.lowest_unit)
        for offset in range(0, factor.items * LANES * size, LANES * size):
            value = load(row, address_of(values) + offset)
            is_wild |= ~lanes_where(magnitude_of(value) < _HUGE) != 0
            unit = where(value != 0, larger(unit_of(value), lowest), 0)
            store(row, address_of(units) + offset, unit)
        return is_wild

    return find_units


def _aligner(tile: Tile, kind: Type) -> Callable[..., Any]:
    numbers, ints, doubles, pair = tile.of(kind), tile.of(i32), tile.of(f64), tile.pairs(kind)
    (_, reciprocal, _), tiny = _units(kind, numbers.count), _TINY[kind]

    @compiled
    def align(plan: Any, place: Any, values: Any, units: Any, products: range) -> Any:
        """Return the largest product's unit, and the sum of all, each cut to 2**-24 of that."""
        top, sums = converted(numbers, 0), converted(ints, 0)
        for product in products:
            a, b = pair(plan, place, units, product)
            top = larger(top, a * b)
        scale = reciprocal(larger(top, converted(numbers, tiny))) * 2.0**24
        for product in products:
            a, b = pair(plan, place, values, product)
            sums += converted(ints, a * b * scale)
        return converted(doubles, top), converted(doubles, sums)

    return align


def _accumulator(tile: Tile) -> tuple[Callable[..., Any], ...]:
    singles, doubles = tile.of(f32), tile.of(f64)
    (unit_of, reciprocal, _), tiny = _units(f64, doubles.count), _TINY[f64]

    @compiled
    def merged(first: Any, second: Any) -> Any:
        """Add two aligned sums, of which the smaller is rounded down."""
        top = larger(first[0], second[0])
        scale = reciprocal(larger(top, converted(doubles, tiny)))
        return top, floor(first[1] * first[0] * scale) + floor(second[1] * second[0] * scale)

    @compiled
    def accumulated(single: Any, top: Any, sums: Any, drops_small: bool) -> Any:
        """Add a step's sum to the accumulator. Each is first cut, by the larger of their units."""
        c, lowest = converted(doubles, single), converted(doubles, 2.0**-126)
        own = larger(unit_of(c), lowest)
        largest = larger(own, top)
        scale = reciprocal(largest) * 2.0**8
        addend = floor(c * scale * 2.0**16)
        if drops_small:
            addend = where(own * scale >= 2.0**-17, addend, 0)
        both = (addend * 2.0**8 + floor(sums * top * scale)) * (largest * 2.0**-32)
        last_place = larger(unit_of(both), lowest) * 2.0**-31
        return converted(singles, floor(both * reciprocal(last_place)) * last_place + 0.0)

    return merged, accumulated


def _define(name: str, kind: Type, groups: int, tile: Tile) -> None:
    new_factor, find_units = stack_array(kind, MOST_ITEMS * LANES), _unit_finder(kind)
    read, write, pair, singles, dwords = (
        tile.read,
        tile.write,
        tile.pairs(kind),
        tile.of(f32),
        tile.of(u32),
    )
    align, (merged, accumulated), infinity = (
        _aligner(tile, kind),
        _accumulator(tile),
        _INFINITY[f32],
    )

    @compiled
    def with_wild_products(c: Any, plan: Any, place: Any, values: Any, products: range) -> Any:
        """Add the products that are infinite or NaN."""
        total = converted(singles, 0)
        for product in products:
            a, b = pair(plan, place, values, product)
            term = converted(singles, a * b)
            total += where(viewed(dwords, term) & infinity == infinity, term, 0)
        return where(total != 0, c + total, c)

    @helper(f"mfma_{name}_{tile.height}x{tile.width}", is_mfma=True)
    def mfma(d: Row, a: Row, b: Row, of_a: Row, of_b: Row, address: Immediate) -> None:
        plan = plan_at(address)
        values, units = (new_factor(), new_factor(), of_a), (new_factor(), new_factor(), of_a)
        unpack(values[0], a, plan.a)
        unpack(values[1], b, plan.b)
        is_wild = find_units(units[0], values[0], plan.a) | find_units(units[1], values[1], plan.b)
        for number in range(plan.tile_count):
            place = plan.tiles[number]
            c = viewed(singles, read(address_of(d) + 4 * place.d))
            for part in range(plan.steps):
                first, end = part * plan.step, (part + 1) * plan.step
                step = align(plan, place, values, units, range(first, end, groups))
                if groups > 1:
                    step = merged(step, align(plan, place, values, units, range(first + 1, end, 2)))
                if is_wild:
                    c = with_wild_products(c, plan, place, values, range(first, end))
                unchanged = where(c == c, c, viewed(singles, converted(dwords, _INVALID)))
                is_finite = viewed(dwords, c) & infinity != infinity
                c = where(is_finite, accumulated(c, step[0], step[1], groups > 1), unchanged)
            write(address_of(d) + 4 * place.d, c)


for _tile in TILES:
    if _tile.height > 1 or _tile.width > 4:  # no sparse shape is narrow
        _define("aligned", f32, 1, _tile)
        _define("wide_aligned", f64, 1, _tile)
    if _tile.width > 4:
        _define("bytes", f32, 2, _tile)
