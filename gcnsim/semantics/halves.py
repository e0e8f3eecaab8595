"""Converts between halves and f32, in which handlers compute on them.

An f32 holds a sum, a product, a quotient or a square root of halves so well that rounding it again
gives the correctly rounded half. Any other result must go through `rounded_to_odd`.
"""

import math
from typing import Any

from llvmlite import ir
from numba import types

from gcnsim.semantics.floats import biased_exponent, is_finite, is_nan, power_of_two
from gcnsim.semantics.host_cpu import CONVERTS_HALVES
from gcnsim.semantics.primitives import (
    bits_of,
    code,
    compiled,
    copysign,
    from_bits,
    intrinsic,
    like,
    width,
)
from gcnsim.semantics.types import f32, f64, i64, u16, u32, u64

LARGEST_F16 = 65504.0
SMALLEST_NORMAL_F16 = 2.0**-14
_BEYOND_F32 = (1 << 29) - 1  # the bits of an f64's fraction that an f32 lacks


@intrinsic
def _widened_by_cpu(_: Any, half: Any) -> Any:
    return types.float32(u16), code(lambda b, to, half: b.fpext(b.bitcast(half, ir.HalfType()), to))


@intrinsic
def _narrowed_by_cpu(_: Any, x: Any) -> Any:
    return types.uint16(f32), code(lambda b, to, x: b.bitcast(b.fptrunc(x, ir.HalfType()), to))


# On a CPU without such instructions, LLVM would call a runtime library that may not be there.


@compiled
def _widened_in_software(half: int) -> float:
    shifted = u32((half & 0x7FFF) << 13)
    if shifted >= 0x7C00 << 13:
        value = from_bits(f32(0), shifted | (0x7FC0_0000 if half & 0x3FF else 0x7F80_0000))
    elif shifted >= 0x0400 << 13:
        value = from_bits(f32(0), shifted + (127 - 15 << 23))
    else:
        value = abs(from_bits(f32(0), shifted | 127 - 14 << 23) - f32(SMALLEST_NORMAL_F16))
    return from_bits(value, bits_of(value) | (half & 0x8000) << 16)


@compiled
def _narrowed_in_software(single: float) -> int:
    # Adding a number whose last place is the half's last place makes the FPU do the rounding.
    x = f64(single)
    shifter = copysign(power_of_two(min(max(biased_exponent(x) - 1023, -14), 16) + 42), x)
    # Likewise, at the top of f64's range it overflows just as a half does in this mode.
    magnitude = abs((x + shifter - shifter) * 2.0**1008 * 2.0**-1008)
    if is_nan(x):
        bits = i64(bits_of(x) >> 42) & 0x3FF | 0x7E00
    elif magnitude < SMALLEST_NORMAL_F16:
        bits = i64(bits_of(magnitude + SMALLEST_NORMAL_F16) >> 42) & 0x3FF
    else:
        bits = min(i64(bits_of(magnitude) >> 42) - ((1023 - 15) << 10), 0x7C00)
    return u16(bits | i64(bits_of(x) >> 48) & 0x8000)


_widened = _widened_by_cpu if CONVERTS_HALVES else _widened_in_software
_narrowed = _narrowed_by_cpu if CONVERTS_HALVES else _narrowed_in_software


@compiled
def rounded_to_odd(x: float) -> float:
    """Cut an f64 to an f32 whose last bit says if any were lost, so that it rounds as `x` does."""
    bits = i64(bits_of(f64(x)))
    return f32(from_bits(0.0, (bits | (bits & _BEYOND_F32) + _BEYOND_F32) & ~_BEYOND_F32))


@compiled
def from_half(half: int) -> float:
    """Return the f32 that has a half's value. A NaN becomes quiet."""
    return f32(_widened(u16(half)))


@compiled
def to_half(x: float) -> int:
    """Round to a half in the thread's rounding mode, and return its bits. A NaN becomes quiet."""
    return u16(_narrowed(f32(x) if width(x) == 32 else rounded_to_odd(x)))


@compiled
def from_half_exactly(half: int) -> float:
    """Convert as `from_half` does, but let a NaN go on signalling."""
    is_signalling = u32((half & 0x7FFF) - 0x7C01) < 0x1FF
    return from_bits(f32(0), bits_of(from_half(half)) ^ u32(is_signalling) << 22)


@compiled
def to_half_exactly(x: float) -> int:
    """Convert as `to_half` does, but let a NaN go on signalling."""
    is_signalling = u32((bits_of(x) & 0x7FFF_FFFF) - 0x7F80_2000) < 0x3F_E000
    return u16(to_half(x) ^ u32(is_signalling) << 9)


@compiled
def kept_finite(x: float) -> float:
    """Limit a number to the range of halves, so that only a true infinity gives one."""
    largest = like(x, LARGEST_F16)
    return copysign(largest, x) if largest < abs(x) < like(x, math.inf) else x


@compiled
def to_half_toward_zero(x: float) -> int:
    if not is_finite(x):
        return to_half(x)
    last_place = power_of_two(min(max(biased_exponent(f64(x)) - 1023, -14), 16) - 10)
    cut = f64(u64(min(abs(f64(x)), 2.0**16) / last_place)) * last_place
    return to_half(kept_finite(copysign(cut, f64(x))))


@compiled
def flushed_f16(x: float) -> float:
    return copysign(like(x, 0), x) if abs(x) < like(x, SMALLEST_NORMAL_F16) else x
