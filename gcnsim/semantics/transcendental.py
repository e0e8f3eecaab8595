"""Reciprocals, roots, exponentials and sines, and the helpers for exact division.

Hardware approximates the first group to within about 1 ULP, by tables that are not published.
These are rounded from f64, so the last bit may differ.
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
    quieted,
)
from gcnsim.semantics.handlers import vector
from gcnsim.semantics.primitives import (
    compiled,
    copysign,
    cos,
    exp2,
    fma,
    ldexp,
    like,
    log2,
    round_even,
    sin,
    sqrt,
    width,
)
from gcnsim.semantics.types import Float, bit, f16, f32, f64, i64, u32, u64


@compiled
def _sqrt(a: float) -> float:
    return invalid(a) if a < 0 else sqrt(a)


@compiled
def _log2(a: float) -> float:
    return invalid(a) if a < 0 else log2(a)


@vector("v_rcp_f16", "v_rcp_f64")
def v_rcp(a: Float) -> Float:
    return 1 / a


@vector("v_sqrt_f16", "v_sqrt_f64")
def v_sqrt(a: Float) -> Float:
    return _sqrt(a)


@vector("v_rsq_f16", "v_rsq_f64")
def v_rsq(a: Float) -> Float:
    return 1 / _sqrt(a)


@vector
def v_exp_f16(a: f16) -> f16:
    return exp2(a)


@vector
def v_log_f16(a: f16) -> f16:
    return _log2(a)


# The f32 forms flush denormals in every mode.


@vector("v_rcp_f32", "v_rcp_iflag_f32")
def v_rcp_f32(a: f32) -> f32:
    return flushed(f32(1) / flushed(a))


@vector
def v_sqrt_f32(a: f32) -> f32:
    return _sqrt(flushed(a))


@vector
def v_rsq_f32(a: f32) -> f32:
    return 1 / _sqrt(f64(flushed(a)))


@vector("v_exp_f32", "v_exp_legacy_f32")
def v_exp_f32(a: f32) -> f32:
    return flushed(f32(exp2(f64(a))))


@vector("v_log_f32", "v_log_legacy_f32")
def v_log_f32(a: f32) -> f32:
    return _log2(f64(flushed(a)))


@compiled
def _sine_of_turns(turns: float, extra_quarters: int) -> float:
    """Reduced by quarter turns, so that their multiples give exactly 0 and 1."""
    if not is_finite(turns):
        return turns if is_nan(turns) else invalid(turns)
    fraction = turns - round_even(turns)
    quarters = round_even(4 * fraction)
    angle = (fraction - quarters / 4) * math.tau
    quadrant = i64(quarters) + extra_quarters
    value = cos(angle) if quadrant & 1 else sin(angle)
    if value == 0:
        return 0.0
    return -value if quadrant & 2 else value


@vector("v_sin_f16", "v_sin_f32")
def v_sin(turns: Float) -> Float:
    return f64(turns) if turns == 0 else _sine_of_turns(f64(turns), 0)


@vector("v_cos_f16", "v_cos_f32")
def v_cos(turns: Float) -> Float:
    return _sine_of_turns(f64(turns), 1)


def _two_over_pi(places: int) -> int:
    """The first binary places of 2/pi, by Machin's formula."""
    one = 1 << places + 64

    def arccot(x: int) -> int:
        return sum((-1) ** n * (one // x ** (2 * n + 1) // (2 * n + 1)) for n in range(places // 4))

    return (2 * one << places) // (16 * arccot(5) - 4 * arccot(239))


_PLACES = 1201
_TABLE = _two_over_pi(_PLACES) << 21 * 64 - _PLACES
_TWO_OVER_PI = tuple(np.uint64(_TABLE >> 64 * word & 2**64 - 1) for word in reversed(range(21)))


@vector
def v_trig_preop_f64(a: f64, segment: u32) -> f64:
    """53 bits of 2/pi, from where they start to matter to the fraction of `a * 2/pi`."""
    shift = (segment & 31) * 53 + max(biased_exponent(a) - 1077, 0)
    word, start = min(shift >> 6, len(_TWO_OVER_PI) - 2), u64(shift & 63)
    window = _TWO_OVER_PI[word] << start | _TWO_OVER_PI[word + 1] >> u64(1) >> u64(63) - start
    scale = -53 - shift + (128 if biased_exponent(a) >= 1968 else 0)
    lost = min(max(-1074 - scale, 0), 53)  # a denormal result is rounded toward zero
    return ldexp(f64(window >> u64(11 + lost - 1) >> u64(1)), scale + lost)


# Division. The manual's pseudocode is unsound in three places, which are noted; as written here,
# the compiler's instruction sequence gives the correctly rounded quotient of any two numbers.


@compiled
def _rescale(x: float) -> float:
    return like(x, 2.0**64 if width(x) == 32 else 2.0**128)


@vector("v_div_scale_f32", "v_div_scale_f64")
def v_div_scale(a: Float, denominator: Float, numerator: Float) -> tuple[Float, bit]:
    """Move `a`, one of the other two, away from the range's ends; flag a changed quotient."""
    single = width(a) == 32
    up, down = a * _rescale(a), a / _rescale(a)
    tiny_reciprocal = is_finite(denominator) and biased_exponent(like(a, 1) / denominator) == 0
    tiny_quotient = is_finite(denominator) and biased_exponent(numerator / denominator) == 0
    if numerator == 0 or denominator == 0:
        return invalid(a), False
    if biased_exponent(numerator) - biased_exponent(denominator) >= (96 if single else 768):
        return up if a == denominator else a, True
    if biased_exponent(denominator) == 0:
        return up, False
    if tiny_reciprocal and tiny_quotient:
        return down if a == denominator else a, True  # the manual scales up, which overflows
    if tiny_reciprocal:
        return down, False
    if tiny_quotient:
        return up if a == numerator else a, True
    return up if biased_exponent(numerator) <= (23 if single else 53) else a, False


# The manual has one fixed factor. It has to undo v_div_scale's, which shrinks only large quotients.


@vector
def v_div_fmas_f32(a: f32, b: f32, quotient: f32, vcc: bit) -> f32:
    if not vcc:
        return f64(fma(a, b, quotient))
    return (f64(a) * f64(b) + quotient) * (2.0**64 if abs(quotient) >= 2 else 2.0**-64)


@vector
def v_div_fmas_f64(a: f64, b: f64, quotient: f64, vcc: bit) -> f64:
    result = fma(a, b, quotient)
    if not vcc:
        return result
    if abs(quotient) >= 2:
        return result * 2.0**128
    # Scaling to a denormal rounds again. Break a tie by what the first rounding dropped.
    half_step, dropped = 2.0 ** (128 - 1075), fma(a, b, quotient - result)
    if dropped != 0 and abs(result * 2.0**-128 * 2.0**128 - result) == half_step:
        result += copysign(half_step, dropped)
    return result * 2.0**-128


@vector("v_div_fixup_f16", "v_div_fixup_legacy_f16", "v_div_fixup_f32", "v_div_fixup_f64")
def v_div_fixup(quotient: Float, denominator: Float, numerator: Float) -> Float:
    sign = copysign(like(quotient, 1), numerator) * copysign(like(quotient, 1), denominator)
    zero, infinity = copysign(like(sign, 0), sign), copysign(like(sign, math.inf), sign)
    if is_nan(numerator) or is_nan(denominator):
        return quieted(numerator if is_nan(numerator) else denominator)
    if numerator == denominator == 0 or not (is_finite(numerator) or is_finite(denominator)):
        return invalid(quotient)
    if denominator == 0 or not is_finite(numerator):
        return infinity
    if numerator == 0 or not is_finite(denominator):
        return zero
    underflow = -exponent_bias(sign) - fraction_bits(sign)
    if biased_exponent(numerator) - biased_exponent(denominator) < underflow:
        return zero
    # The manual tests the denominator's exponent here, but it is the quotient that overflowed.
    return copysign(quotient, sign) if is_finite(quotient) else infinity
