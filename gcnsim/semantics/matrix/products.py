"""The ways in which matrix units sum their products. Each takes them in steps along k.

    fused      f32 and f64: one fused multiply-add after another
    integer    with no rounding, and wrapping on overflow
    exact      gfx908: a step is summed with the accumulator in f64, and then rounded
    pairwise   gfx90a: a tree of f32 additions, each of which flushes denormals
    aligned    gfx942: a step's products are aligned to the largest, and truncated to 24 bits
    bytes      the same for 8-bit floats, whose even and odd products are aligned apart

The last four follow "Bit-Accurate Modeling of GPU Matrix Multiply-Accumulate Units" (Xie et al.).
"""

from collections.abc import Callable
from typing import Any

from gcnsim.semantics.floats import (
    biased_exponent,
    flushed,
    invalid,
    is_finite,
    is_nan,
    power_of_two,
)
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.matrix.factors import apply_scales, double_at, place_in_b, unpack
from gcnsim.semantics.matrix.plans import MOST_ITEMS, plan_at
from gcnsim.semantics.primitives import (
    address_of,
    at,
    bits_of,
    compiled,
    floor,
    fma,
    from_bits,
    stack_array,
)
from gcnsim.semantics.state import LANES
from gcnsim.semantics.types import Immediate, Row, Type, f32, f64, i32, i64, u32, u64

RUN_LENGTHS = 4, 16
_LONGEST_STEP = 32
_NO_EXPONENT = -1000  # that of zero
_HUGE = 2.0**63  # the product of two smaller numbers is finite
_new_places = stack_array(i64, 2 * _LONGEST_STEP)
_new_ints, _new_singles, _new_doubles = (stack_array(kind, LANES) for kind in (i32, f32, f64))


@compiled
def _single(bits: int) -> float:
    return from_bits(f32(0), bits)


# Each of these adds one step to a run of D. The first `count` pairs in `places` say where its
# value of A and its first value of B are.


@compiled
def _fused(d: Row, left: Any, right: Any, places: Any, count: int, length: int) -> None:
    for product in range(count):
        a, b = left[places[2 * product]], places[2 * product + 1]
        for n in range(length):
            d[n] = bits_of(fma(a, right[b + n], _single(d[n])))


@compiled
def _double(d: Row, left: Any, right: Any, places: Any, count: int, length: int) -> None:
    for product in range(count):
        a, b = left[places[2 * product]], places[2 * product + 1]
        for n in range(length):
            total = bits_of(fma(a, right[b + n], double_at(d, n)))
            d[n], d[LANES + n] = total, total >> u64(32)


@compiled
def _sum_into(sums: Any, left: Any, right: Any, places: Any, count: int, length: int) -> None:
    for n in range(length):
        sums[n] = -0.0
    for product in range(count):
        a, b = left[places[2 * product]], places[2 * product + 1]
        for n in range(length):
            sums[n] += a * right[b + n]


@compiled
def _integer(d: Row, left: Any, right: Any, places: Any, count: int, length: int) -> None:
    sums = _new_singles()  # which stay below 2**24
    _sum_into(sums, left, right, places, count, length)
    for n in range(length):
        d[n] += u32(i32(sums[n]))


@compiled
def _exact(d: Row, left: Any, right: Any, places: Any, count: int, length: int) -> None:
    sums = _new_doubles()
    _sum_into(sums, left, right, places, count, length)
    for n in range(length):
        d[n] = bits_of(f32(sums[n] + _single(d[n])))


@compiled
def _pair(left: Any, right: Any, places: Any, first: int, n: int) -> float:
    low = flushed(left[places[first]] * right[places[first + 1] + n])
    return flushed(low + flushed(left[places[first + 2]] * right[places[first + 3] + n]))


@compiled
def _pairwise(d: Row, left: Any, right: Any, places: Any, count: int, length: int) -> None:
    sums = _new_singles()
    for n in range(length):
        sums[n] = _pair(left, right, places, 0, n)
    for n in range(length if count > 2 else 0):
        sums[n] = flushed(sums[n] + _pair(left, right, places, 4, n))
    for n in range(length):
        old = _single(d[n]) if d[n] & 0x7F80_0000 else f32(0)
        d[n] = bits_of(flushed(old + sums[n]))


def _define(name: str, kind: Type, step: Callable[..., None], length: int) -> None:
    new_factor = stack_array(kind, MOST_ITEMS * LANES)

    @helper(f"mfma_{name}_{length}", is_mfma=True)
    def mfma(d: Row, a: Row, b: Row, of_a: Row, of_b: Row, address: Immediate) -> None:
        """`d` starts as C. `of_a` and `of_b` are scales, or the first is a sparse A's indices."""
        plan, left, right, places = plan_at(address), new_factor(), new_factor(), _new_places()
        unpack(left, a, plan.a)
        unpack(right, b, plan.b)
        apply_scales(left, of_a, plan.a, plan.side)
        apply_scales(right, of_b, plan.b, plan.side)
        for number in range(plan.run_count):
            run = plan.runs[number]
            elements = at(u32, address_of(d) + 4 * run.d)
            for n in range(length if plan.negates_c else 0):
                elements[LANES + n] ^= 1 << 31
            for part in range(plan.products // plan.step):
                _find_step(places, plan, run, part * plan.step, of_a)
                step(elements, left, right, places, plan.step, length)


@compiled
def _find_step(places: Any, plan: Any, run: Any, first: int, indices: Row) -> None:
    for n in range(plan.step):
        places[2 * n] = plan.a.places[first + n] + run.a
        places[2 * n + 1] = place_in_b(plan, indices, first + n, run.a) + run.b


@compiled
def _split(values: Any, exponents: Any, factor: Any) -> bool:
    """Leave each value's significand in its place. Return whether a product may not be finite."""
    is_wild, lowest = False, factor.lowest_exponent
    for place in range(factor.items * LANES):
        value = values[place]
        is_wild |= not abs(value) < f32(_HUGE)
        exponent = max(i32(biased_exponent(value) - 127), lowest)
        exponents[place] = exponent if value else i32(_NO_EXPONENT)
        values[place] = f64(value) * power_of_two(-exponent)
    return is_wild


@compiled
def _align(sums: Any, tops: Any, factors: Any, places: Any, products: range, length: int) -> None:
    """Sum some products in units of 2**-24 of the largest, each truncated toward zero."""
    left, right, left_exponents, right_exponents = factors
    for n in range(length):
        sums[n], tops[n] = 0, _NO_EXPONENT
    for product in products:
        a, b = left_exponents[places[2 * product]], places[2 * product + 1]
        for n in range(length):
            tops[n] = max(tops[n], i32(a + right_exponents[b + n]))
    for product in products:
        a, b = places[2 * product], places[2 * product + 1]
        value, exponent = left[a], i32(left_exponents[a] + 127 + 24)
        for n in range(length):
            unit = _single(max(i32(exponent + right_exponents[b + n] - tops[n]), i32(0)) << 23)
            sums[n] += i32(value * right[b + n] * unit)


@compiled
def _rounded_down(x: float, exponent: int) -> float:
    return floor(x * power_of_two(-exponent)) * power_of_two(exponent)


@compiled
def _accumulated(c: float, total: int, top: int, drops_small: bool) -> float:
    """Add a step's sum to the accumulator. Each is first cut, by the larger of their exponents."""
    own = max(biased_exponent(c) - 127, -126)
    largest = max(own, i64(top))
    addend = 0.0 if drops_small and own < largest - 25 else _rounded_down(f64(c), largest - 24)
    both = addend + _rounded_down(total * power_of_two(max(top, -500) - 24), largest - 32)
    rounded = f32(_rounded_down(both, max(biased_exponent(both) - 1023, -126) - 31) + 0.0)
    return rounded if is_finite(c) else invalid(c) if is_nan(c) else c


@compiled
def _wild_sum(factors: Any, places: Any, count: int, n: int) -> float:
    """Sum the products that are infinite or NaN."""
    left, right, left_exponents, right_exponents = factors
    total = f32(0)
    for product in range(count):
        a, b = places[2 * product], places[2 * product + 1] + n
        exponent = max(left_exponents[a] + right_exponents[b], -500)
        term = f32(f64(left[a]) * f64(right[b]) * power_of_two(exponent))
        total += f32(0) if is_finite(term) else term
    return total


def _define_aligned(name: str, groups: int, length: int) -> None:
    new_values, new_exponents = (stack_array(kind, MOST_ITEMS * LANES) for kind in (f32, i32))

    @helper(f"mfma_{name}_{length}", is_mfma=True)
    def mfma(d: Row, a: Row, b: Row, of_a: Row, of_b: Row, address: Immediate) -> None:
        plan, places = plan_at(address), _new_places()
        factors = new_values(), new_values(), new_exponents(), new_exponents()
        sums, tops, odd_sums, odd_tops = _new_ints(), _new_ints(), _new_ints(), _new_ints()
        unpack(factors[0], a, plan.a)
        unpack(factors[1], b, plan.b)
        is_wild = _split(factors[0], factors[2], plan.a) | _split(factors[1], factors[3], plan.b)
        for number in range(plan.run_count):
            run = plan.runs[number]
            elements = at(u32, address_of(d) + 4 * run.d)
            for part in range(plan.products // plan.step):
                _find_step(places, plan, run, part * plan.step, of_a)
                _align(sums, tops, factors, places, range(0, plan.step, groups), length)
                if groups > 1:
                    _align(odd_sums, odd_tops, factors, places, range(1, plan.step, 2), length)
                    _merge(sums, tops, odd_sums, odd_tops, length)
                for n in range(length if is_wild else 0):
                    wild = _wild_sum(factors, places, plan.step, n)
                    if wild != 0:
                        elements[n] = bits_of(_single(elements[n]) + wild)
                for n in range(length):
                    total = _accumulated(_single(elements[n]), sums[n], tops[n], groups > 1)
                    elements[n] = bits_of(total)


@compiled
def _merge(sums: Any, tops: Any, other_sums: Any, other_tops: Any, length: int) -> None:
    """Add two aligned sums, of which the smaller is rounded down."""
    for n in range(length):
        top = max(tops[n], other_tops[n])
        first, second = i32(min(top - tops[n], 31)), i32(min(top - other_tops[n], 31))
        sums[n], tops[n] = (sums[n] >> first) + (other_sums[n] >> second), top


for _length in RUN_LENGTHS:
    _define("fused", f32, _fused, _length)
    _define("double", f64, _double, _length)
    _define("integer", f32, _integer, _length)
    _define("exact", f64, _exact, _length)
    _define("pairwise", f32, _pairwise, _length)
    _define_aligned("aligned", 1, _length)
_define_aligned("bytes", 2, max(RUN_LENGTHS))
