"""The sequences that compilers emit for a division give the correctly rounded quotient."""

import itertools
import math
from fractions import Fraction
from random import Random

import numpy as np

from tests.opcodes.alu import samples
from tests.opcodes.alu.operation import Type
from tests.support.wave import DEFAULT_MODE, LANES

# Each divides v0, or v[0:1], by v2, or v[2:3]. They are what LLVM 19 and 22 make of `a / b`.
SINGLE = """
    v_div_scale_f32 v4, s[4:5], v2, v2, v0
    v_div_scale_f32 v5, vcc, v0, v2, v0
    v_rcp_f32 v6, v4
    {keep_denormals}
    v_fma_f32 v7, -v4, v6, 1.0
    v_fmac_f32 v6, v7, v6
    v_mul_f32 v7, v5, v6
    v_fma_f32 v8, -v4, v7, v5
    v_fmac_f32 v7, v8, v6
    v_fma_f32 v4, -v4, v7, v5
    {flush_denormals}
    v_div_fmas_f32 v4, v4, v6, v7
    v_div_fixup_f32 v0, v4, v2, v0
"""
DOUBLE = """
    v_div_scale_f64 v[4:5], s[4:5], v[2:3], v[2:3], v[0:1]
    v_rcp_f64 v[6:7], v[4:5]
    v_fma_f64 v[8:9], -v[4:5], v[6:7], 1.0
    v_fma_f64 v[6:7], v[6:7], v[8:9], v[6:7]
    v_div_scale_f64 v[8:9], vcc, v[0:1], v[2:3], v[0:1]
    v_fma_f64 v[10:11], -v[4:5], v[6:7], 1.0
    v_fma_f64 v[6:7], v[6:7], v[10:11], v[6:7]
    v_mul_f64 v[10:11], v[8:9], v[6:7]
    v_fma_f64 v[4:5], -v[4:5], v[10:11], v[8:9]
    v_div_fmas_f64 v[4:5], v[4:5], v[6:7], v[10:11]
    v_div_fixup_f64 v[0:1], v[4:5], v[2:3], v[0:1]
"""
HALF = """
    v_cvt_f32_f16 v4, v2
    v_cvt_f32_f16 v5, v0
    v_rcp_f32 v6, v4
    v_mul_f32 v7, v5, v6
    v_mad_f32 v8, -v4, v7, v5
    v_mac_f32 v7, v8, v6
    v_mad_f32 v4, -v4, v7, v5
    v_mul_f32 v4, v4, v6
    v_and_b32 v4, 0xff800000, v4
    v_add_f32 v4, v4, v7
    v_cvt_f16_f32 v4, v4
    v_div_fixup_f16 v0, v4, v2, v0
"""


def is_denormal_tie(a, b):
    """The f64 sequence corrects its quotient only once, so it may break an exact tie either way."""
    if not (math.isfinite(a) and 1 <= abs(b) < math.inf and abs(a) < 4):
        return False
    return (Fraction(a) / Fraction(b) * 2**1074).denominator == 2


def operands(type):
    """Numerators and denominators, as bits."""
    format, random = type.format, Random(type.width)

    def at(exponent):
        fraction = random.choice([0, 1, -1, *[random.getrandbits(64)] * 5]) % (1 << format.fraction)
        if exponent <= 0:
            return (1 << format.fraction | fraction) >> 1 - exponent
        return min(exponent, 2 * format.bias) << format.fraction | fraction

    pairs = list(itertools.product(samples.edges(type), repeat=2))
    pairs += [(samples.element(type, random), samples.element(type, random)) for _ in range(4000)]
    # Around each exponent, and each distance between exponents, at which the scaling changes.
    bias, digits = format.bias, format.fraction
    exponents = [-digits, 0, digits, bias, 2 * bias - 1]
    distances = [0, (bias + 1) * 3 // 4, bias, bias + digits // 2, bias + digits]
    for _ in range(12_000):
        first = random.choice(exponents) + random.randint(-3, 3)
        second = first + random.choice([-1, 1]) * (random.choice(distances) + random.randint(-3, 3))
        if -digits <= second <= 2 * bias:
            pairs.append((at(first), at(second))[:: random.choice([-1, 1])])
    # Quotients at, and next to, the midpoint of two denormals.
    for _ in range(2000):
        denominator = at(bias + random.randint(digits + 2, bias) if digits < bias else 2 * bias)
        odd = 2 * random.getrandbits(random.randint(0, digits)) + 1
        midpoint = format.value(denominator) * format.smallest_normal * odd / 2 ** (digits + 1)
        pairs.append((max(format.bits(midpoint) + random.randint(-1, 1), 0), denominator))
    if type.width == 64:
        pairs = [pair for pair in pairs if not is_denormal_tie(*map(format.value, pair))]
    return np.array(pairs[: len(pairs) // LANES * LANES], f"u{type.width // 8}").T


def flushed(x):
    return np.where(abs(x) < np.finfo(x.dtype).smallest_normal, np.copysign(0, x), x)


def check(wave, code, name, flush=lambda x: x):
    type = Type.named(name)
    numerators, denominators = operands(type)
    quotients = np.empty_like(numerators)
    for start in range(0, len(numerators), LANES):
        lanes = slice(start, start + LANES)
        wave.set64(wave.v, 0, numerators[lanes])
        wave.set64(wave.v, 2, denominators[lanes])
        wave.run(code)
        quotients[lanes] = wave.get64(wave.v, 0).astype(quotients.dtype)

    a, b, got = (bits.view(f"f{bits.itemsize}") for bits in (numerators, denominators, quotients))
    with np.errstate(all="ignore"):
        wanted = flush(flush(a) / flush(b))
    wrong = (quotients != wanted.view(quotients.dtype)) & ~(np.isnan(got) & np.isnan(wanted))
    examples = [
        " ".join(float(x).hex() for x in row) for row in np.c_[a, b, got, wanted][wrong][:9]
    ]
    assert not examples, "a, b, the result and a / b:\n" + "\n".join(examples)


def test_half(wave):
    check(wave, HALF, "f16")


def test_single(wave):
    check(wave, SINGLE.format(keep_denormals="", flush_denormals=""), "f32")


def test_single_in_a_kernel_that_flushes_denormals(wave):
    wave.mode = DEFAULT_MODE & ~0x30
    set_mode = "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), "
    code = SINGLE.format(keep_denormals=set_mode + "3", flush_denormals=set_mode + "0")
    check(wave, code, "f32", flushed)


def test_double(wave):
    check(wave, DOUBLE, "f64")
