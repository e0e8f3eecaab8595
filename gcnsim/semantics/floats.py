"""Floating-point building blocks that several opcode families share."""

import math

from gcnsim.semantics.primitives import bits_of, compiled, copysign, from_bits, like, width
from gcnsim.semantics.types import f32, f64, i64, u16


@compiled
def fraction_bits(x: float) -> int:
    return 23 if width(x) == 32 else 52


@compiled
def exponent_bias(x: float) -> int:
    return 127 if width(x) == 32 else 1023


@compiled
def biased_exponent(x: float) -> int:
    return i64(bits_of(x) >> fraction_bits(x)) & (2 * exponent_bias(x) + 1)


@compiled
def is_nan(x: float) -> bool:
    return x != x


@compiled
def is_finite(x: float) -> bool:
    return abs(x) < like(x, math.inf)


@compiled
def is_signalling(x: float) -> bool:
    return is_nan(x) & (bits_of(x) >> (fraction_bits(x) - 1) & 1 == 0)


@compiled
def quieted(nan: float) -> float:
    return from_bits(nan, bits_of(nan) | 1 << (fraction_bits(nan) - 1))


@compiled
def invalid(model: float) -> float:
    """Return the NaN that hardware gives for an invalid operation, which is negative and quiet."""
    return from_bits(model, -1 << (fraction_bits(model) - 1))


@compiled
def flushed(x: float) -> float:
    return copysign(like(x, 0), x) if biased_exponent(x) == 0 else x


@compiled
def power_of_two(exponent: int) -> float:
    """Return 2**exponent as an f64, for exponents from -1022 to 1023."""
    return from_bits(0.0, (exponent + 1023) << 52)


@compiled
def minimum(a: float, b: float, ieee: int) -> float:
    """A quiet NaN loses to a number, and -0 is below +0."""
    if ieee and (is_signalling(a) or is_signalling(b)):
        return quieted(a if is_signalling(a) else b)
    if a == b:
        return from_bits(a, bits_of(a) | bits_of(b))
    return b if is_nan(a) or b < a else a


@compiled
def maximum(a: float, b: float, ieee: int) -> float:
    return -minimum(-a, -b, ieee)


@compiled
def to_integer(x: float, lowest: float, highest: float) -> int:
    """Truncate, saturating at the limits. NaN gives 0."""
    return i64(0.0 if is_nan(x) else min(max(f64(x), lowest), highest))


@compiled
def from_bfloat16(bits: int) -> float:
    return from_bits(f32(0), bits << 16)


@compiled
def to_bfloat16(x: float) -> int:
    """Round an f64 to the nearest bf16, and return its bits."""
    shifter = copysign(power_of_two(min(max(biased_exponent(x) - 1023, -126), 128) + 45), x)
    rounded = x if is_nan(x) else copysign(x + shifter - shifter, x)
    return u16(bits_of(f32(rounded)) >> 16)
