"""Vector floating-point arithmetic.

The engine flushes denormals and sets the rounding mode around these, as MODE asks. They flush for
themselves only where the opcode does so in every mode.
"""

from gcnsim.semantics.bits import clamped
from gcnsim.semantics.floats import (
    biased_exponent,
    flushed,
    is_finite,
    is_nan,
    maximum,
    minimum,
    power_of_two,
    quieted,
)
from gcnsim.semantics.halves import flushed_f16, from_half, rounded_to_odd, to_half
from gcnsim.semantics.handlers import vector
from gcnsim.semantics.primitives import (
    bits_of,
    ceil,
    compiled,
    floor,
    fma,
    from_bits,
    ldexp,
    like,
    round_even,
    trunc,
)
from gcnsim.semantics.types import Float, f16, f32, f64, i16, i32, u32


def _sized(name: str) -> list[str]:
    return [f"{name}_f16", f"{name}_f32", f"{name}_f64"]


@vector(*_sized("v_add"), passes_nans=True)
def v_add(a: Float, b: Float) -> Float:
    return a + b


@vector("v_sub_f16", "v_sub_f32", passes_nans=True)
def v_sub(a: Float, b: Float) -> Float:
    return a - b


@vector("v_subrev_f16", "v_subrev_f32", passes_nans=True)
def v_subrev(a: Float, b: Float) -> Float:
    return b - a


@vector(*_sized("v_mul"), passes_nans=True)
def v_mul(a: Float, b: Float) -> Float:
    return a * b


@compiled
def _legacy_product(a: float, b: float) -> float:
    """Zero times anything, even infinity or NaN, is zero."""
    return f32(0) if a == 0 or b == 0 else a * b


@vector
def v_mul_legacy_f32(a: f32, b: f32) -> f32:
    return _legacy_product(a, b)


@vector(
    *("v_fma_f32", "v_fma_f64", "v_fmac_f32", "v_fmac_f64", "v_fmamk_f32", "v_fmaak_f32"),
    passes_nans=True,
)
def v_fma(a: Float, b: Float, c: Float) -> Float:
    return fma(a, b, c)


@vector("v_fma_f16", "v_fma_legacy_f16", passes_nans=True)
def v_fma_f16(a: f16, b: f16, c: f16) -> f16:
    return rounded_to_odd(f64(a * b) + f64(c))  # the product is exact


# The unfused multiply-adds round twice, and never see or make a denormal.


@vector("v_mad_f32", "v_madmk_f32", "v_madak_f32", "v_mac_f32", passes_nans=True)
def v_mad_f32(a: f32, b: f32, c: f32) -> f32:
    return flushed(flushed(flushed(a) * flushed(b)) + flushed(c))


@vector
def v_mad_legacy_f32(a: f32, b: f32, c: f32) -> f32:
    return flushed(flushed(_legacy_product(flushed(a), flushed(b))) + flushed(c))


@vector(
    "v_mad_f16", "v_mad_legacy_f16", "v_madmk_f16", "v_madak_f16", "v_mac_f16", passes_nans=True
)
def v_mad_f16(a: f16, b: f16, c: f16) -> f16:
    product = from_half(to_half(flushed_f16(a) * flushed_f16(b)))
    return flushed_f16(flushed_f16(product) + flushed_f16(c))


@vector(*_sized("v_min"))
def v_min(a: Float, b: Float, ieee: u32) -> Float:
    return minimum(a, b, ieee)


@vector(*_sized("v_max"))
def v_max(a: Float, b: Float, ieee: u32) -> Float:
    return maximum(a, b, ieee)


@vector("v_min3_f16", "v_min3_f32")
def v_min3(a: Float, b: Float, c: Float, ieee: u32) -> Float:
    return minimum(minimum(a, b, ieee), c, ieee)


@vector("v_max3_f16", "v_max3_f32")
def v_max3(a: Float, b: Float, c: Float, ieee: u32) -> Float:
    return maximum(maximum(a, b, ieee), c, ieee)


@compiled
def _first_nan_or(a: float, b: float, c: float, number: float) -> float:
    nan = a if is_nan(a) else b if is_nan(b) else c
    return quieted(nan) if is_nan(nan) else number


@vector("v_minimum3_f16", "v_minimum3_f32")
def v_minimum3(a: Float, b: Float, c: Float) -> Float:
    return _first_nan_or(a, b, c, minimum(minimum(a, b, 0), c, 0))


@vector("v_maximum3_f16", "v_maximum3_f32")
def v_maximum3(a: Float, b: Float, c: Float) -> Float:
    return _first_nan_or(a, b, c, maximum(maximum(a, b, 0), c, 0))


@vector("v_med3_f16", "v_med3_f32")
def v_med3(a: Float, b: Float, c: Float, ieee: u32) -> Float:
    if is_nan(a) or is_nan(b) or is_nan(c):
        return minimum(minimum(a, b, ieee), c, ieee)
    largest = max(a, b, c)
    if largest == a:
        return maximum(b, c, 0)
    return maximum(a, c if largest == b else b, 0)


@vector(*_sized("v_trunc"))
def v_trunc(a: Float) -> Float:
    return trunc(a)


@vector(*_sized("v_floor"))
def v_floor(a: Float) -> Float:
    return floor(a)


@vector(*_sized("v_ceil"))
def v_ceil(a: Float) -> Float:
    return ceil(a)


@vector(*_sized("v_rndne"))
def v_rndne(a: Float) -> Float:
    return round_even(a)


@compiled
def _fraction(a: float, limit: float) -> float:
    """A tiny negative number would otherwise round up to 1."""
    return limit if a - floor(a) > limit else a - floor(a)


@vector("v_fract_f32", "v_fract_f64")
def v_fract(a: Float) -> Float:
    return _fraction(a, from_bits(a, bits_of(like(a, 1)) - 1))


@vector
def v_fract_f16(a: f16) -> f16:
    return _fraction(a, f32(1 - 2.0**-11))


@vector
def v_ldexp_f16(a: f16, exponent: i16) -> f16:
    return a * power_of_two(clamped(exponent, -64, 64))


@vector
def v_ldexp_f32(a: f32, exponent: i32) -> f32:
    return f64(a) * power_of_two(clamped(exponent, -512, 512))


@vector
def v_ldexp_f64(a: f64, exponent: i32) -> f64:
    return ldexp(a, exponent)


@compiled
def _frexp(a: float) -> tuple[float, int]:
    x = f64(a)
    if x == 0 or not is_finite(x):
        return quieted(x) if is_nan(x) else x, 0
    boost = 64 if biased_exponent(x) == 0 else 0
    x *= power_of_two(boost)
    return from_bits(x, bits_of(x) & ~(0x7FF << 52) | 1022 << 52), biased_exponent(x) - 1022 - boost


@vector(*_sized("v_frexp_mant"))
def v_frexp_mant(a: Float) -> Float:
    return _frexp(a)[0]


@vector("v_frexp_exp_i32_f32", "v_frexp_exp_i32_f64")
def v_frexp_exp(a: Float) -> i32:
    return _frexp(a)[1]


@vector
def v_frexp_exp_i16_f16(a: f16) -> i16:
    return _frexp(a)[1]


@compiled
def _cube(x: float, y: float, z: float) -> tuple[float, float, float, float]:
    """Return the face of a cube map that a direction meets, S and T on it, and the major axis."""
    if abs(z) >= abs(x) and abs(z) >= abs(y):
        return (5.0, -x, -y, z) if z < 0 else (4.0, x, -y, z)
    if abs(y) >= abs(x):
        return (3.0, x, -z, y) if y < 0 else (2.0, x, z, y)
    return (1.0, z, -y, x) if x < 0 else (0.0, -z, -y, x)


@vector
def v_cubeid_f32(x: f32, y: f32, z: f32) -> f32:
    return _cube(x, y, z)[0]


@vector
def v_cubesc_f32(x: f32, y: f32, z: f32) -> f32:
    return _cube(x, y, z)[1]


@vector
def v_cubetc_f32(x: f32, y: f32, z: f32) -> f32:
    return _cube(x, y, z)[2]


@vector
def v_cubema_f32(x: f32, y: f32, z: f32) -> f32:
    return 2 * _cube(x, y, z)[3]
