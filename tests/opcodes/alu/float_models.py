"""What the manual says that the vector unit does with floats, and the sources that correct it."""

import math
from fractions import Fraction
from functools import partial, reduce

from tests.opcodes.alu import ieee
from tests.opcodes.alu.ieee import F16, F32, F64, FORMATS, Near, add, fma, multiply, scale
from tests.opcodes.alu.operation import define, each, saturated

NAN, INF = math.nan, math.inf


def mad(format, a, b, c, mode, multiply=multiply):
    """Not fused: compilers use it for a multiplication and an addition that both flush."""
    return add(format.flushed(format.rounded(multiply(a, b), format.rounding(mode))), c)


def legacy_multiply(a, b):
    return 0.0 if a == 0 or b == 0 else multiply(a, b)


def extreme(pick, a, b, mode):
    if mode & ieee.IEEE and (ieee.is_signaling(a) or ieee.is_signaling(b)):
        return NAN
    numbers = [x for x in (a, b) if not math.isnan(x)]
    return pick(numbers, key=lambda x: (x, not ieee.is_negative(x)), default=NAN)


def extreme_of_three(pick, a, b, c, mode):
    return extreme(pick, extreme(pick, a, b, mode), c, mode)


def extreme_or_nan(pick, *numbers):
    return NAN if any(map(math.isnan, numbers)) else extreme_of_three(pick, *numbers, 0)


def median(a, b, c, mode):
    if any(map(math.isnan, (a, b, c))):
        return extreme_of_three(min, a, b, c, mode)
    rest = [a, b, c]
    rest.remove(max(rest))
    return extreme(max, *rest, mode)


def whole(direction):
    return lambda x: math.copysign(direction(x), x) if math.isfinite(x) else x


def fract(format, x):
    """CDNA3's manual adds that the result stays below 1."""
    part = add(x, -whole(math.floor)(x))
    return min(part, format.value(format.bits(1.0) - 1)) if math.isfinite(x) else NAN


def to_integer(kind, width, direction, x):
    if math.isnan(x):
        return 0
    return saturated(direction(Fraction(max(-(2**40), min(x, 2**40)))), kind, width)


def normalized(kind, x):
    largest = 2**15 - 1 if kind == "i" else 2**16 - 1
    return 0 if math.isnan(x) else round(Fraction(max(-(kind == "i"), min(x, 1))) * largest)


def insert_byte(x, place, old):
    """Rounds to nearest even, as Mesa relies on for packing unorm values."""
    shift = place % 4 * 8
    return old & ~(0xFF << shift) | to_integer("u", 8, round, x) << shift


def exp2(x):
    return Near(2 ** min(x, 999)) if math.isfinite(x) else 2**x


def log2(x):
    return Near(math.log2(x)) if x > 0 else -INF if x == 0 else NAN


def sqrt(x):
    return Near(math.sqrt(x)) if x >= 0 else NAN


def rsq(x):
    return Near(ieee.divide(1.0, math.sqrt(x))) if x >= 0 else NAN


def sine(x, quarters=0):
    """Of `x` whole turns and some quarters, folded exactly into the first quadrant."""
    if not math.isfinite(x):
        return NAN
    if x == quarters == 0:
        return x
    turns = (Fraction(x) + Fraction(quarters, 4)) % 1
    angle = min(turns % Fraction(1, 2), -turns % Fraction(1, 2))
    return Near(math.sin(2 * math.pi * angle) * (1 if turns <= 0.5 else -1))


def cube(x, y, z):
    """The face, s, t and twice the major axis."""
    if abs(z) >= abs(x) and abs(z) >= abs(y):
        return 4.0 + (z < 0), -x if z < 0 else x, -y, multiply(2.0, z)
    if abs(y) >= abs(x):
        return 2.0 + (y < 0), x, -z if y < 0 else z, multiply(2.0, y)
    return 0.0 + (x < 0), z if x < 0 else -z, -y, multiply(2.0, x)


# The manual's v_div_scale and v_div_fmas cannot divide. These rules are those that AMD's rocjitsu
# measured on later chips; test_division.py shows that they can.
DIVISION_SCALE = {F32: 64, F64: 128}


def division_scale(format, x, denominator, numerator):
    step, far = DIVISION_SCALE[format], {F32: 96, F64: 768}[format]
    below, above = format.exponent(denominator), format.exponent(numerator)
    is_denominator = format.bits(x) == format.bits(denominator)
    if above - below >= far:
        power, is_scaled = step * is_denominator, True
    elif below == 0:
        power, is_scaled = step, False
    elif below - above >= far:
        is_huge = below >= 2 * format.bias - 1
        power, is_scaled = -step * is_denominator if is_huge else step * (not is_denominator), True
    elif below >= 2 * format.bias - 1:
        power, is_scaled = -step, False
    else:
        power, is_scaled = step * (above <= format.fraction + 1), False
    return scale(x, power) if denominator and numerator else NAN, is_scaled


def division_fma(format, a, b, c, is_scaled):
    direction = 1 if format.exponent(c) > format.bias else -1
    return scale(fma(a, b, c), is_scaled * direction * DIVISION_SCALE[format])


def division_fixup(format, quotient, denominator, numerator):
    exact = ieee.divide(numerator, denominator)
    if isinstance(exact, float):
        return exact
    sign = 1 if exact > 0 else -1
    distance = format.exponent(numerator) - format.exponent(denominator)
    if format is not F16 and distance < -(format.bias + format.fraction):
        return Fraction(sign, 2**2000)
    return math.copysign(quotient, sign) if math.isfinite(quotient) else Fraction(sign * 2**2000)


def two_over_pi(bits):
    """By Machin's formula."""
    one = 1 << bits + 64

    def arctangent_of_reciprocal(n):
        return sum((-1) ** k * (one // ((2 * k + 1) * n ** (2 * k + 1))) for k in range(bits // 4))

    return (2 * one << bits) // (
        16 * arctangent_of_reciprocal(5) - 4 * arctangent_of_reciprocal(239)
    )


TWO_OVER_PI = two_over_pi(1201)


def trig_preop(x, segment):
    shift = segment % 32 * 53 + max(F64.exponent(x) - 1077, 0)
    digits = (TWO_OVER_PI << shift + 53 >> 1201) % 2**53
    return scale(float(digits), -53 - shift + 128 * (F64.exponent(x) >= 1968))


def dot2(a, b, c):
    """The order and the precision of the additions are not documented."""
    return Near(reduce(add, map(multiply, a, b), c))


def classify(format, x, classes):
    if math.isnan(x):
        return classes >> (not ieee.is_signaling(x)) & 1
    size = sum((x != 0, abs(x) >= format.smallest_normal, math.isinf(x)))
    return classes >> (5 - size if ieee.is_negative(x) else 6 + size) & 1


# The orderings for which each holds: less, equal, greater and unordered.
RELATIONS = {
    **{"f": "", "lt": "<", "eq": "=", "le": "<=", "gt": ">", "lg": "<>", "ge": ">=", "o": "<=>"},
    **{"u": "?", "nge": "<?", "nlg": "=?", "ngt": "<=?", "nle": ">?", "neq": "<>?", "nlt": ">=?"},
    "tru": "<=>?",
}


def compare(orderings, a, b):
    return ("<" if a < b else "=" if a == b else ">" if a > b else "?") in orderings


for t, format in FORMATS.items():
    define(f"add_{t}", "T = T T", add)
    define(f"mul_{t}", "T = T T", multiply)
    define(f"fma_{t}", "T = T T T", fma, keeps_other_half=format is F16)
    define(f"min_{t}", "T = T T mode", partial(extreme, min))
    define(f"max_{t}", "T = T T mode", partial(extreme, max))
    define(f"floor_{t}", "T = T", whole(math.floor))
    define(f"ceil_{t}", "T = T", whole(math.ceil))
    define(f"trunc_{t}", "T = T", whole(math.trunc))
    define(f"rndne_{t}", "T = T", whole(round))
    define(f"fract_{t}", "T = T", partial(fract, format))
    exponent = "i16" if format is F16 else "i32"
    define(f"ldexp_{t}", f"T = T {exponent}", scale)
    # The manual passes any NaN on, but LLVM takes the result to be quiet.
    define(f"frexp_mant_{t}", "T = T", lambda x: math.frexp(x)[0])
    define(f"frexp_exp_{exponent}_{t}", f"{exponent} = T", lambda x: math.frexp(x)[1])
    define(f"rcp_{t}", "T = T", lambda x: Near(ieee.divide(1.0, x)), flushes=format is F32)
    define(f"sqrt_{t}", "T = T", sqrt, flushes=format is F32)
    define(f"rsq_{t}", "T = T", rsq, flushes=format is F32)
    fixup = partial(division_fixup, format)
    define(f"div_fixup_{t}", "T = T T T", fixup, keeps_other_half=format is F16, raw=(0,))
    define(f"cmp_class_{t} cmpx_class_{t}", "mask = T b32", partial(classify, format), raw=(0,))
    for name, orderings in RELATIONS.items():
        define(f"cmp_{name}_{t} cmpx_{name}_{t}", "mask = T T", partial(compare, orderings))

for t, format in (("f16", F16), ("f32", F32)):
    # LLVM and Mesa agree that gfx9 keeps the other half, even where CDNA3's manual clears it.
    define_wide = partial(define, keeps_other_half=format is F16)
    define(f"sub_{t}", "T = T T", lambda a, b: add(a, -b))
    define(f"subrev_{t}", "T = T T", lambda a, b: add(b, -a))
    define_wide(
        f"mad_{t} madak_{t} madmk_{t}", "T = T T T mode", partial(mad, format), flushes=True
    )
    define_wide(f"mac_{t}", "T = T T old mode", partial(mad, format), flushes=True)
    define_wide(f"min3_{t}", "T = T T T mode", partial(extreme_of_three, min))
    define_wide(f"max3_{t}", "T = T T T mode", partial(extreme_of_three, max))
    define_wide(f"med3_{t}", "T = T T T mode", median)
    define(f"exp_{t}", "T = T", exp2, flushes=format is F32)
    define(f"log_{t}", "T = T", log2, flushes=format is F32)
    define(f"sin_{t}", "T = T", sine)
    define(f"cos_{t}", "T = T", partial(sine, quarters=1))

for t, format in (("f32", F32), ("f64", F64)):
    define(f"div_scale_{t}", "T mask = T T T", partial(division_scale, format))
    define(f"div_fmas_{t}", "T = T T T vcc", partial(division_fma, format), raw=(0, 1, 2))

define("fmac_f32 fmac_f64", "T = T T old", fma)
define("fmaak_f32 fmamk_f32", "T = T T T", fma)
for name, pick in ("minimum", min), ("maximum", max):
    define(f"{name}3_f32", "T = T T T", partial(extreme_or_nan, pick))
    define(f"pk_{name}3_f16", "2T = 2T 2T 2T", each(partial(extreme_or_nan, pick)))
define("fma_legacy_f16", "T = T T T", fma)
define("mad_legacy_f16", "T = T T T mode", partial(mad, F16), flushes=True)
define("div_fixup_legacy_f16", "T = T T T", partial(division_fixup, F16), raw=(0,))
define("mul_legacy_f32", "T = T T", legacy_multiply)
define(
    "mad_legacy_f32", "T = T T T mode", partial(mad, F32, multiply=legacy_multiply), flushes=True
)
define("exp_legacy_f32", "T = T", exp2, flushes=True)
define("log_legacy_f32", "T = T", log2, flushes=True)
define("rcp_iflag_f32", "T = T", lambda x: Near(ieee.divide(1.0, x)), flushes=True)
define("trig_preop_f64", "T = T u32", trig_preop, rounding=ieee.TO_ZERO)
for n, name in enumerate(("cubeid", "cubesc", "cubetc", "cubema")):
    define(f"{name}_f32", "T = T T T", lambda x, y, z, n=n: cube(x, y, z)[n], copies_nans=True)

define("pk_add_f16 pk_add_f32", "2T = 2T 2T", each(add))
define("pk_mul_f16 pk_mul_f32", "2T = 2T 2T", each(multiply))
define("pk_fma_f16 pk_fma_f32", "2T = 2T 2T 2T", each(fma))
define("pk_fmac_f16", "2T = 2T 2T old", each(fma))
define("pk_min_f16", "2T = 2T 2T mode", lambda a, b, m: each(partial(extreme, min, mode=m))(a, b))
define("pk_max_f16", "2T = 2T 2T mode", lambda a, b, m: each(partial(extreme, max, mode=m))(a, b))
# LLVM: the f32 addend and result are always flushed. CDNA3's manual: MODE does not apply.
dot_traits = {"flushes": True, "raw": (0, 1)}
define("dot2_f32_f16", "f32 = 2T 2T f32", dot2, **dot_traits)
define("dot2c_f32_f16", "f32 = 2T 2T old", dot2, **dot_traits)


def mixed_mad(a, b, c, mode):
    return mad(F32, *map(F32.flushed, (a, b, c)), mode)


def through_f32(function):
    """LLVM takes these for an f32 operation and then a conversion, with a rounding in each."""

    def twice_rounded(a, b, c, mode):
        x = F32.rounded(function(a, b, c, mode), F32.rounding(mode))
        keeps = function is not mixed_mad and F32.denormals(mode) == 3
        return x if keeps else F32.flushed(x)

    return twice_rounded


for name, function in (("mad", mixed_mad), ("fma", lambda a, b, c, mode: fma(a, b, c))):
    define(f"{name}_mix_f32", "T = T T T mode", function, flushes=name == "mad")
    define(
        f"{name}_mixlo_f16 {name}_mixhi_f16",
        "T = f32 f32 f32 mode",
        through_f32(function),
        keeps_other_half=True,
    )

define("cvt_f16_f32", "f16 = T", lambda x: x)
define("cvt_f32_f16 cvt_f32_f64", "f32 = T", lambda x: x)
define("cvt_f64_f32", "f64 = T", lambda x: x)
define("cvt_pkrtz_f16_f32", "2f16 = T T", lambda a, b: [a, b], rounding=ieee.TO_ZERO)
define("pack_b32_f16", "2T = T T", lambda a, b: [a, b], copies_nans=True)
define("cvt_f16_u16 cvt_f16_i16", "f16 = T", float)
define("cvt_f32_u32 cvt_f32_i32", "f32 = T", float)
define("cvt_f64_u32 cvt_f64_i32", "f64 = T", float)
define("cvt_off_f32_i4", "f32 = T", lambda n: n / 16)
for n in range(4):
    define(f"cvt_f32_ubyte{n}", "f32 = 4u8", lambda data, n=n: float(data[n]))
for k in "iu":
    define(f"cvt_{k}16_f16", f"{k}16 = T", partial(to_integer, k, 16, math.trunc))
    define(f"cvt_{k}32_f32 cvt_{k}32_f64", f"{k}32 = T", partial(to_integer, k, 32, math.trunc))
    define(f"cvt_norm_{k}16_f16", f"{k}16 = T", partial(normalized, k))
    define(
        f"cvt_pknorm_{k}16_f16 cvt_pknorm_{k}16_f32",
        f"2{k}16 = T T",
        lambda a, b, k=k: [normalized(k, a), normalized(k, b)],
    )
define("cvt_flr_i32_f32", "i32 = T", partial(to_integer, "i", 32, math.floor))
define("cvt_rpi_i32_f32", "i32 = T", partial(to_integer, "i", 32, lambda x: (2 * x + 1) // 2))
define("cvt_pk_u8_f32", "b32 = T u32 b32", insert_byte)
define("cvt_pkaccum_u8_f32", "b32 = T u32 old", insert_byte)
