"""The float formats of 16 bits or fewer, and the micro-ops that convert to and from them."""

import math
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from gcnsim.semantics.floats import biased_exponent, is_nan, power_of_two
from gcnsim.semantics.handlers import vector
from gcnsim.semantics.primitives import bits_of, compiled, copysign, floor, round_even
from gcnsim.semantics.types import f64, i64, u32


class Specials(Enum):
    """Which codes of a format are no numbers."""

    IEEE = auto()  # the highest exponent has the infinities and the NaNs
    NAN = auto()  # the highest code of each sign is a NaN
    NEGATIVE_ZERO = auto()  # that code is the one NaN
    NONE = auto()


class SmallFloat(NamedTuple):
    """A format with a sign, an exponent and a fraction. All have denormals."""

    exponent_bits: int
    fraction_bits: int
    bias: int
    specials: Specials

    @property
    def sign(self) -> int:
        return 1 << self.exponent_bits + self.fraction_bits

    @property
    def largest(self) -> int:
        """The code of the largest number."""
        reserved = {Specials.IEEE: 1 << self.fraction_bits, Specials.NAN: 1}
        return self.sign - 1 - reserved.get(self.specials, 0)


FORMATS = {
    "f16": SmallFloat(5, 10, 15, Specials.IEEE),
    "bf16": SmallFloat(8, 7, 127, Specials.IEEE),
    "fp8": SmallFloat(4, 3, 7, Specials.NAN),
    "bf8": SmallFloat(5, 2, 15, Specials.IEEE),
    "fp8_fnuz": SmallFloat(4, 3, 8, Specials.NEGATIVE_ZERO),
    "bf8_fnuz": SmallFloat(5, 2, 16, Specials.NEGATIVE_ZERO),
    "fp6": SmallFloat(2, 3, 1, Specials.NONE),
    "bf6": SmallFloat(3, 2, 3, Specials.NONE),
    "fp4": SmallFloat(2, 1, 1, Specials.NONE),
}


@cache
def values_of(name: str) -> list[float]:
    """List the value of each code of a format."""
    format = FORMATS[name]
    bits, positive = format.fraction_bits, []
    for code in range(format.largest + 1):
        exponent = max(code >> bits, 1)
        positive.append(math.ldexp(code - (exponent - 1 << bits), exponent - format.bias - bits))
    positive += [math.inf] * (format.specials is Specials.IEEE)
    positive += [math.nan] * (format.sign - len(positive))
    values = [*positive, *(-each for each in positive)]
    if format.specials is Specials.NEGATIVE_ZERO:
        values[format.sign] = -math.nan
    return values


@compiled
def scale_of(exponent: int) -> float:
    """Return the factor that an E8M0 scale stands for."""
    return math.nan if exponent == 255 else power_of_two(i64(exponent) - 127)


@vector
def multiply_by_scale(a: f64, scale: u32) -> f64:
    return a * scale_of(scale >> 23 & 0xFF)


@vector
def divide_by_scale(a: f64, scale: u32) -> f64:
    return a / scale_of(scale >> 23 & 0xFF)


def _define(name: str, format: SmallFloat) -> None:
    bits, bias, sign, largest = format.fraction_bits, format.bias, format.sign, format.largest
    has_infinity = format.specials is Specials.IEEE
    has_signed_zero = format.specials is not Specials.NEGATIVE_ZERO
    overflow = largest if format.specials is Specials.NONE else largest + 1
    nan = overflow + (1 << bits - 1) * has_infinity

    @vector(f"from_{name}")
    def widen(code: u32) -> f64:
        magnitude, exponent = i64(code & sign - 1), max(i64(code & sign - 1) >> bits, 1)
        value = (magnitude - (exponent - 1 << bits)) * power_of_two(exponent - bias - bits)
        if magnitude > largest or (code & 2 * sign - 1 == sign and not has_signed_zero):
            value = math.inf if has_infinity and magnitude == overflow else math.nan
        return copysign(value, -1.0 if code & sign else 1.0)

    @vector(f"to_{name}")
    def narrow(a: f64, random: u32, is_stochastic: u32, saturates: u32) -> u32:
        """Round to nearest even, or else add the top bits of `random` and truncate."""
        exponent = min(max(biased_exponent(a) - 1023, 1 - bias), 256)
        units = min(abs(a) * power_of_two(bits - exponent), 2.0**20)
        noise = (random >> 9 + bits) * power_of_two(bits - 23)
        rounded = floor(units + noise) if is_stochastic else round_even(units)
        code = i64(rounded) + (exponent + bias - 1 << bits)
        if is_nan(a) or code > largest:
            code = nan if is_nan(a) else largest if saturates else overflow
        is_negative = bits_of(a) >> 63 != 0 and (has_signed_zero or code != 0)
        return code | (sign if is_negative else 0)


for _name, _format in FORMATS.items():
    _define(_name, _format)
