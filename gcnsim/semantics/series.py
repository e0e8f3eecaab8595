"""Elementary functions in f64, for the f32 and f16 opcodes that are rounded from them.

They are power series with no branches, which vectorise as the C library's functions do not, and
give the same bits on every host. Each is within a few units of an f64's last place.
"""

import math
from collections.abc import Callable, Iterable

from gcnsim.semantics.floats import biased_exponent, power_of_two
from gcnsim.semantics.primitives import bits_of, compiled, fma, from_bits, round_even
from gcnsim.semantics.types import f64, i32, i64

_ROOT_HALF = 0x3FE6_A09E_667F_3BCD  # the bits of sqrt(1/2)


def _polynomial(coefficients: Iterable[float]) -> Callable[[float], float]:
    """Return a function that evaluates a polynomial. Its constant comes first."""
    highest, *others = reversed([*coefficients])
    lower = tuple(others)

    @compiled
    def evaluate(x: float) -> float:
        total = highest
        for n in range(len(lower)):
            total = fma(total, x, lower[n])
        return total

    return evaluate


_exp2 = _polynomial(math.log(2) ** n / math.factorial(n) for n in range(14))
_log2_of_ratio = _polynomial(2 / math.log(2) / (2 * n + 1) for n in range(11))
_sine_over_angle = _polynomial((-1) ** n / math.factorial(2 * n + 1) for n in range(9))
_cosine = _polynomial((-1) ** n / math.factorial(2 * n) for n in range(10))


@compiled
def exp2(x: float) -> float:
    """Return 2**x for x from -1,000 to 1,000."""
    whole = round_even(x)
    return _exp2(x - whole) * power_of_two(i64(i32(whole)))


@compiled
def log2(x: float) -> float:
    """Return the logarithm of a positive, normal number."""
    exponent = i32(
        biased_exponent(from_bits(x, i64(bits_of(x)) - _ROOT_HALF + (1023 << 52))) - 1023
    )
    near_one = x * power_of_two(-i64(exponent))
    s = (near_one - 1) / (near_one + 1)  # so that `near_one` is (1 + s) / (1 - s)
    return fma(s, _log2_of_ratio(s * s), f64(exponent))


@compiled
def sine(angle: float) -> float:
    """Return the sine of an angle within pi/4 of zero."""
    return angle * _sine_over_angle(angle * angle)


@compiled
def cosine(angle: float) -> float:
    """Return the cosine of an angle within pi/4 of zero."""
    return _cosine(angle * angle)
