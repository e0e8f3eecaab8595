"""Binary floating point in exact arithmetic, so that no expected value rests on the host's FPU.

An operand is a Python float, which holds any f16, f32 or f64 exactly, NaN payloads included. A
result that is yet to be rounded is a Fraction, unless it is a NaN, an infinity or a signed zero.
"""

import math
import struct
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

NEAREST, UP, DOWN, TO_ZERO = range(4)
KEEP_INPUTS, KEEP_OUTPUTS = 1, 2
DX10_CLAMP, IEEE, FP16_OVFL = 1 << 8, 1 << 9, 1 << 23


@dataclass(frozen=True)
class Format:
    width: int
    fraction: int  # bits

    @cached_property
    def bias(self):
        return 2 ** (self.width - self.fraction - 2) - 1

    @cached_property
    def sign(self):
        return 1 << self.width - 1

    @cached_property
    def infinity(self):
        return self.sign - (1 << self.fraction)

    @cached_property
    def quiet(self):
        return 1 << self.fraction - 1

    @cached_property
    def smallest_normal(self):
        return 2.0 ** (1 - self.bias)

    def rounding(self, mode):
        return mode >> (0 if self.width == 32 else 2) & 3

    def denormals(self, mode):
        return mode >> (4 if self.width == 32 else 6) & 3

    def value(self, bits):
        if bits & ~self.sign > self.infinity:
            payload = bits % (1 << self.fraction) << 52 - self.fraction
            double = bits >> self.width - 1 << 63 | F64.infinity | payload
            return struct.unpack("<d", double.to_bytes(8, "little"))[0]
        code = {16: "<e", 32: "<f", 64: "<d"}[self.width]
        return struct.unpack(code, bits.to_bytes(self.width // 8, "little"))[0]

    def exponent(self, x):
        """As it is stored: 0 for zeros and denormals."""
        if not math.isfinite(x):
            return 2 * self.bias + 1
        return max(math.frexp(x)[1] - 1 + self.bias, 0) if x else 0

    def flushed(self, x):
        return math.copysign(0, x) if abs(x) < self.smallest_normal else x

    def bits(self, x, rounding=NEAREST, saturate=False):
        """Round. Fraction(0) is a sum that cancelled, whose sign depends on the rounding."""
        if isinstance(x, float) and not (x and math.isfinite(x)):
            payload = _double_bits(x) % (1 << 52) >> 52 - self.fraction
            return is_negative(x) * self.sign | (self.infinity | payload if x else 0)
        numerator, denominator = abs(x).as_integer_ratio()
        if not numerator:
            return self.sign * (rounding == DOWN)
        binade = numerator.bit_length() - denominator.bit_length()
        binade -= numerator << max(-binade, 0) < denominator << max(binade, 0)
        binade = max(binade, 1 - self.bias)
        shift = self.fraction - binade
        divisor = denominator << max(-shift, 0)
        steps, rest = divmod(numerator << max(shift, 0), divisor)
        away = rounding == (DOWN if x < 0 else UP)
        steps += (2 * rest, steps % 2) > (divisor, 0) if rounding == NEAREST else away and rest > 0
        limit = self.infinity - (saturate or not (away or rounding == NEAREST))
        return (x < 0) * self.sign | min((binade + self.bias - 1 << self.fraction) + steps, limit)

    def rounded(self, x, rounding=NEAREST):
        return self.value(self.bits(x, rounding))


F16, F32, F64 = Format(16, 10), Format(32, 23), Format(64, 52)
FORMATS = {"f16": F16, "f32": F32, "f64": F64}


@dataclass(frozen=True)
class Near:
    """A result that the manual gives only to within an error bound."""

    value: float | Fraction


def _double_bits(x):
    return int.from_bytes(struct.pack("<d", x), "little")


def is_negative(x):
    return math.copysign(1, x) < 0


def is_signaling(x):
    return math.isnan(x) and not _double_bits(x) & F64.quiet


def multiply(a, b):
    return Fraction(a) * Fraction(b) if _is_ordinary(a) and _is_ordinary(b) else a * b


def add(a, b):
    if specials := [x for x in (a, b) if isinstance(x, float) and not math.isfinite(x)]:
        return sum(specials)
    if a == b == 0 and is_negative(a) == is_negative(b):
        return a
    return Fraction(a) + Fraction(b)


def fma(a, b, c):
    return add(multiply(a, b), c)


def scale(x, power):
    is_exact = isinstance(x, Fraction) or _is_ordinary(x)
    return Fraction(x) * Fraction(2) ** max(-4000, min(power, 4000)) if is_exact else x


def divide(a, b):
    if _is_ordinary(a) and _is_ordinary(b):
        return Fraction(a) / Fraction(b)
    if b == 0:
        return a * math.copysign(math.inf, b)
    return a / b


def _is_ordinary(x):
    return x != 0 and math.isfinite(x)
