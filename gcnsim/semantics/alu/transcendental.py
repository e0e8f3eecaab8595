"""Reciprocals, roots, exponentials and sines, and the helpers for exact division.

Hardware approximates the first group to within about 1 ULP, by tables that are not published.
These are rounded from f64, so the last bit may differ. A launch's `ulp` nudges them.
"""

import math

import numpy as np

from gcnsim.semantics.floats import (
    biased_exponent,
    exponent_bias,
    flushed,
    fraction_bits,
    invalid,
    is_finite,
    is_nan,
    power_of_two,
    quieted,
)
from gcnsim.semantics.halves import LARGEST_F16, rounded_to_odd
from gcnsim.semantics.handlers import vector
from gcnsim.semantics.primitives import (
    bits_of,
    compiled,
    copysign,
    fma,
    from_bits,
    ldexp,
    like,
    round_even,
    sqrt,
    width,
)
from gcnsim.semantics.series import cosine, exp2, log2, sine
from gcnsim.semantics.types import Float, bit, f16, f32, f64, i32, i64, u16, u32, u64


@compiled
def _sqrt(a: float) -> float:
    return invalid(a) if a < 0 else sqrt(a)


@compiled
def _log2(a: float) -> float:
    special = invalid(a) if a < 0 else -math.inf if a == 0 else a + a
    return log2(a) if 0 < a < math.inf else special


@compiled
def _exp2(a: float) -> float:
    return a + a if is_nan(a) else exp2(min(max(a, -200.0), 200.0))


@vector("v_rcp_f16", "v_rcp_f64", approximate=True)
def v_rcp(a: Float) -> Float:
    return like(a, 1) / a


@vector("v_sqrt_f16", "v_sqrt_f64", approximate=True)
def v_sqrt(a: Float) -> Float:
    return _sqrt(a)


@vector("v_rsq_f16", "v_rsq_f64", approximate=True)
def v_rsq(a: Float) -> Float:
    return like(a, 1) / _sqrt(a)


@vector(approximate=True)
def v_exp_f16(a: f16) -> f16:
    power = rounded_to_odd(_exp2(16.0 if a > 16 else f64(a)))
    return a if a == math.inf else power  # FP16_OVFL tells overflow from infinity


@vector(approximate=True)
def v_log_f16(a: f16) -> f16:
    return rounded_to_odd(_log2(f64(a)))


# The f32 forms flush denormals in every mode.


@vector("v_rcp_f32", "v_rcp_iflag_f32", approximate=True)
def v_rcp_f32(a: f32) -> f32:
    return flushed(f32(1) / flushed(a))


@vector(approximate=True)
def v_sqrt_f32(a: f32) -> f32:
    return _sqrt(flushed(a))


@vector(approximate=True)
def v_rsq_f32(a: f32) -> f32:
    """One step from an estimate in f32 is quicker than a root and a quotient in f64."""
    rough = f32(1) / _sqrt(flushed(a))
    error = fma(-f64(a), f64(rough) * f64(rough), 1.0)
    refined = f32(fma(f64(rough) * error, fma(error, 0.375, 0.5), f64(rough)))
    return refined if 0 < rough < math.inf else rough


@vector("v_exp_f32", "v_exp_legacy_f32", approximate=True)
def v_exp_f32(a: f32) -> f32:
    return flushed(f32(_exp2(f64(a))))


@vector("v_log_f32", "v_log_legacy_f32", approximate=True)
def v_log_f32(a: f32) -> f32:
    return _log2(f64(flushed(a)))


@compiled
def _sine_of_turns(turns: float, extra_quarters: int) -> float:
    """Reduce the angle by quarter turns, so that their multiples give exactly 0 and 1."""
    if not is_finite(turns):
        return quieted(turns) if is_nan(turns) else invalid(turns)
    fraction = turns - round_even(turns)
    quarters = round_even(4 * fraction)
    angle = (fraction - quarters / 4) * math.tau
    quadrant = i32(quarters) + extra_quarters
    value = cosine(angle) if quadrant & 1 else sine(angle)
    if value == 0:
        return 0.0
    return -value if quadrant & 2 else value


@vector(approximate=True)
def v_sin_f32(turns: f32) -> f32:
    return f64(turns) if turns == 0 else _sine_of_turns(f64(turns), 0)


@vector(approximate=True)
def v_cos_f32(turns: f32) -> f32:
    return _sine_of_turns(f64(turns), 1)


@vector(approximate=True)
def v_sin_f16(turns: f16) -> f16:
    return turns if turns == 0 else rounded_to_odd(_sine_of_turns(f64(turns), 0))


@vector(approximate=True)
def v_cos_f16(turns: f16) -> f16:
    return rounded_to_odd(_sine_of_turns(f64(turns), 1))


@compiled
def _nudged(bits: int, places: int, width: int, fraction_width: int) -> int:
    """Move a float's bits up by `places`. Zeros, powers of two and infinities are exact results."""
    magnitude_mask, fraction_mask = (1 << width - 1) - 1, (1 << fraction_width) - 1
    infinity = magnitude_mask - fraction_mask
    moved = bits - places if bits >> width - 1 & 1 else bits + places
    stays_finite = max(bits & magnitude_mask, moved & magnitude_mask) < infinity
    return moved if stays_finite and bits & fraction_mask else bits


@vector
def nudge_f16(bits: u16, places: i32) -> u16:
    return _nudged(i64(bits), i64(places), 16, 10)


@vector
def nudge_f32(bits: u32, places: i32) -> u32:
    return _nudged(i64(bits), i64(places), 32, 23)


@vector
def nudge_f64(bits: i64, places: i32) -> i64:
    return _nudged(bits, i64(places), 64, 52)


def _two_over_pi(places: int) -> int:
    """Compute the first binary places of 2/pi, by Machin's formula."""
    one = 1 << places + 64

    def arccot(x: int) -> int:
        return sum((-1) ** n * (one // x ** (2 * n + 1) // (2 * n + 1)) for n in range(places // 4))

    return (2 * one << places) // (16 * arccot(5) - 4 * arccot(239))


_PLACES = 1201
_TABLE = _two_over_pi(_PLACES) << 21 * 64 - _PLACES
_TWO_OVER_PI = tuple(np.uint64(_TABLE >> 64 * word & 2**64 - 1) for word in reversed(range(21)))


@vector(always_nearest=True)
def v_trig_preop_f64(a: f64, segment: u32) -> f64:
    """Return 53 bits of 2/pi, from where they start to matter to the fraction of `a * 2/pi`."""
    shift = (segment & 31) * 53 + max(biased_exponent(a) - 1077, 0)
    word, start = min(shift >> 6, len(_TWO_OVER_PI) - 2), u64(shift & 63)
    window = _TWO_OVER_PI[word] << start | _TWO_OVER_PI[word + 1] >> u64(1) >> u64(63) - start
    scale = -53 - shift + (128 if biased_exponent(a) >= 1968 else 0)
    lost = min(max(-1074 - scale, 0), 53)  # a denormal result is rounded toward zero
    return ldexp(f64(window >> u64(11 + lost - 1) >> u64(1)), scale + lost)


# Division. The manual's pseudocode for v_div_scale and v_div_fmas does not round correctly. These
# rules are the ones that AMD's rocjitsu emulator measured on RDNA chips. With them the compiler's
# instruction sequence does, but for an exact tie between two f64 denormals.


@compiled
def _scale_step(x: float) -> int:
    return 64 if width(x) == 32 else 128


@vector("v_div_scale_f32", "v_div_scale_f64")
def v_div_scale(a: Float, denominator: Float, numerator: Float) -> tuple[Float, bit]:
    """Move `a`, one of the other two, away from the range's ends; flag a changed quotient."""
    step, far = _scale_step(a), 96 if width(a) == 32 else 768
    above, below = biased_exponent(numerator), biased_exponent(denominator)
    is_denominator = bits_of(a) == bits_of(denominator)
    quotient_is_huge, quotient_is_tiny = above - below >= far, below - above >= far
    if quotient_is_huge:
        power = step if is_denominator else 0
    elif below >= 2 * exponent_bias(a) - 1:  # the reciprocal may be a denormal
        power = -step if is_denominator or not quotient_is_tiny else 0
    elif quotient_is_tiny:
        power = 0 if is_denominator else step
    else:
        power = step if below == 0 or above <= fraction_bits(a) + 1 else 0
    scaled = invalid(a) if numerator == 0 or denominator == 0 else a * like(a, power_of_two(power))
    return scaled, quotient_is_huge or quotient_is_tiny


@vector("v_div_fmas_f32", "v_div_fmas_f64", keeps_denormals=True)
def v_div_fmas(a: Float, b: Float, quotient: Float, vcc: bit) -> Float:
    """Undo v_div_scale, which shrank a large quotient or enlarged a small one, in one rounding."""
    result = fma(a, b, quotient)
    up, down = like(a, power_of_two(_scale_step(a))), like(a, power_of_two(-_scale_step(a)))
    if not vcc:
        return result
    if abs(quotient) >= 2:
        return result * up
    if biased_exponent(result) >= 2 * exponent_bias(a) and is_finite(b):
        return fma(a * down, b, quotient)  # which is so small that it only steers the rounding
    # Scaling to a denormal rounds again. Break a tie by what the first rounding dropped.
    half_step, dropped = from_bits(a, 1) * up / like(a, 2), fma(a, b, quotient - result)
    if dropped != 0 and abs(result * down * up - result) == half_step:
        result = from_bits(a, i64(bits_of(result)) + (1 if (dropped < 0) == (result < 0) else -1))
    return result * down


@compiled
def _fixed_up(quotient: float, denominator: float, numerator: float, largest: float) -> float:
    sign = copysign(like(quotient, 1), numerator) * copysign(like(quotient, 1), denominator)
    if is_nan(numerator) or is_nan(denominator):
        return quieted(numerator if is_nan(numerator) else denominator)
    if numerator == denominator == 0 or not (is_finite(numerator) or is_finite(denominator)):
        return invalid(quotient)
    if denominator == 0 or not is_finite(numerator):
        return copysign(like(sign, math.inf), sign)
    if numerator == 0 or not is_finite(denominator):
        return copysign(like(sign, 0), sign)
    # Underflow and overflow are left to the FPU, so that they follow the rounding mode.
    underflow = -exponent_bias(sign) - fraction_bits(sign)
    if biased_exponent(numerator) - biased_exponent(denominator) < underflow:
        return copysign(from_bits(sign, 1), sign) / like(sign, 4)
    # The manual tests the denominator's exponent here, but it is the quotient that overflowed.
    if not is_finite(quotient):
        return copysign(largest, sign) * like(sign, 2)
    return copysign(quotient, sign)


@vector("v_div_fixup_f16", "v_div_fixup_legacy_f16")
def v_div_fixup_f16(quotient: f16, denominator: f16, numerator: f16) -> f16:
    return _fixed_up(f64(quotient), f64(denominator), f64(numerator), LARGEST_F16)


@vector("v_div_fixup_f32", "v_div_fixup_f64")
def v_div_fixup(quotient: Float, denominator: Float, numerator: Float) -> Float:
    largest = from_bits(quotient, bits_of(like(quotient, math.inf)) - 1)
    return _fixed_up(quotient, denominator, numerator, largest)
