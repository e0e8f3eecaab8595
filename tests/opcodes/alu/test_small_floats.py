"""Conversions to and from bf16 and the floats of 8, 6 and 4 bits, against ml_dtypes."""

import re

import ml_dtypes
import numpy as np
import pytest

from gcnsim.isa import build
from tests.support.machine import SOME_LANES, covering, enabled, faults, mnemonics, noise
from tests.support.small_floats import bits_in, codes_of, dtype_of, packed, unpacked, values_of
from tests.support.wave import DEFAULT_MODE, LANES, v

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FP16_OVFL = 1 << 23
FIRST, SECOND, RANDOM, SCALE, RESULT = 0, 16, 32, 33, 64
CONVERSIONS = [
    covering(name, target)
    for target in ("gfx942", "gfx950")
    for name in mnemonics("v_cvt_", targets=[target])
    if name not in mnemonics("v_cvt_")
]


class Conversion:
    """What a mnemonic says of its conversion."""

    def __init__(self, mnemonic, target):
        self.mnemonic, self.target = mnemonic, target
        *marks, self.result, self.source = mnemonic.split("_")
        self.count = 32 if re.search("pk(16|32)", mnemonic) else 2 if "pk" in marks else 1
        self.is_stochastic, self.is_scaled = "sr" in marks, "scalef32" in marks
        is_a_pair = (self.source, self.count, self.is_stochastic) == ("f32", 2, False)
        self.operands = 2 if is_a_pair or "2xpk16" in marks else 1

    def run(self, wave, codes, random=0, exponents=127, source_part=0, result_part=0):
        """`codes` has a row for each value. Gives the results' codes, and checks all other bits."""
        wave.target, wave.vgpr_grant, wave.v[:96] = self.target, 96, noise((96, LANES))
        bits, sources = bits_in(self.source), []
        for n, first in enumerate((FIRST, SECOND)[: self.operands]):
            own = codes[n :: self.operands]
            rows = packed([*[own[0] ^ 1] * len(own) * source_part, *own], bits)
            wave.v[first : first + len(rows)] = rows
            sources.append(v(first, len(rows)))
        wave.v[RANDOM], wave.v[SCALE] = random, wave.v[SCALE] & 0x807F_FFFF | exponents << 23
        sources += [v(RANDOM)] * self.is_stochastic + [v(SCALE)] * self.is_scaled
        result = v(RESULT, -(-self.count * bits_in(self.result) // 32))
        before, modifiers = wave.v.copy(), self._selecting(source_part, result_part)
        wave.run(build(self.mnemonic, result, *sources, target=self.target, **modifiers))

        old, new = (
            unpacked(each[RESULT : RESULT + result.count], bits_in(self.result))
            for each in (before, wave.v)
        )
        place = slice(result_part * self.count, (result_part + 1) * self.count)
        old[place, enabled(wave.exec)] = new[place, enabled(wave.exec)]
        before[RESULT : RESULT + result.count] = packed(old, bits_in(self.result))
        np.testing.assert_array_equal(wave.v, before)
        return new[place]

    def parts(self, format):
        """How many places in a dword op_sel can choose from."""
        is_fixed = self.mnemonic == "v_cvt_f32_bf16"
        return 1 if is_fixed else max(32 // (self.count * bits_in(format)), 1)

    def _selecting(self, source_part, result_part):
        if source_part and not self.is_scaled:
            return {"src0_sel": source_part + 4 * (self.count == 2)}
        op_sel = source_part | result_part << (2 if self.parts(self.result) == 4 else 3)
        return {"op_sel": op_sel} if op_sel else {}

    def samples(self, seed):
        """Any code of a narrow source. Of a wide one, the result's numbers, ties and neighbours."""
        rng, shape, bits = np.random.default_rng(seed), (self.count, LANES), bits_in(self.source)
        codes = rng.integers(1 << bits, size=shape, dtype=np.uint32)
        if bits <= bits_in(self.result):
            return codes
        below = rng.integers((1 << bits_in(self.result)) - 1, size=shape)
        low, high = (values_of(each, self.result, self.target) for each in (below, below + 1))
        near = low + (high - low) * rng.choice([0, 0.49, 0.5, 0.51], shape)
        return np.where(rng.random(shape) < 0.8, codes_of(near, self.source, self.target), codes)

    def exact(self, codes, exponents):
        power = exponents - 127 if bits_in(self.result) > bits_in(self.source) else 127 - exponents
        return np.ldexp(values_of(codes, self.source, self.target), power * self.is_scaled)

    def rounded(self, exact):
        codes = codes_of(exact, self.result, self.target)
        return values_of(codes, self.result, self.target)


def assert_same(got, expected):
    """NaNs are all alike, and zeros are not."""
    np.testing.assert_array_equal(got, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize(("mnemonic", "target"), CONVERSIONS)
def test_each_value_is_scaled_and_rounded_into_its_place(wave, mnemonic, target):
    conversion, wave.exec = Conversion(mnemonic, target), SOME_LANES
    for seed in range(8):
        codes, exponents = conversion.samples(seed), 127 + (np.arange(LANES) % 7 - 3) * (seed % 2)
        exact = conversion.exact(codes, exponents)
        if conversion.is_stochastic:  # which leaves a number that it can hold as it is
            codes = codes_of(conversion.rounded(conversion.exact(codes, 127)), conversion.source)
            exact = conversion.exact(codes, exponents := 127)
        parts = [seed % conversion.parts(each) for each in (conversion.source, conversion.result)]
        results = conversion.run(wave, codes, noise(LANES), np.uint32(exponents), *parts)
        # Formats of 6 bits or fewer have no NaN.
        lanes = enabled(SOME_LANES) & (~np.isnan(exact) | (bits_in(conversion.result) > 6))
        got = values_of(results, conversion.result, target)
        assert_same(got[lanes], conversion.rounded(exact)[lanes])


@pytest.mark.parametrize(("mnemonic", "target"), [c for c in CONVERSIONS if "_sr_" in c.values[0]])
def test_stochastic_rounding_goes_up_as_often_as_the_value_is_near(wave, mnemonic, target):
    conversion = Conversion(mnemonic, target)
    step = float(ml_dtypes.finfo(dtype_of(conversion.result, target)).eps)
    codes = codes_of(np.full((conversion.count, LANES), 1 + step / 4), conversion.source)
    results = conversion.run(wave, codes, np.arange(LANES) << 26)
    values = values_of(results, conversion.result, target)
    assert values[0].tolist() == [1] * 48 + [1 + step] * 16
    assert set(values.flat) == {1, 1 + step}


@pytest.mark.parametrize(
    ("target", "format", "overflow", "largest"),
    [
        ("gfx942", "fp8", np.nan, 240),
        ("gfx942", "bf8", np.nan, 57344),
        ("gfx950", "fp8", np.nan, 448),
        ("gfx950", "bf8", np.inf, 57344),
    ],
)
def test_fp16_ovfl_saturates(wave, target, format, overflow, largest):
    conversion = Conversion(f"v_cvt_pk_{format}_f32", target)
    codes = codes_of(np.tile([[1e9], [-1e9]], LANES), "f32")
    for wave.mode, size in (DEFAULT_MODE, overflow), (DEFAULT_MODE | FP16_OVFL, largest):
        assert_same(
            values_of(conversion.run(wave, codes)[:, 0], format, target), np.array([size, -size])
        )


def test_a_modifier_that_the_manual_does_not_explain_is_refused(wave):
    wave.target = "gfx950"
    with faults("illegal-instruction", "not documented"):
        wave.run(build("v_cvt_pk_f16_f32", v(0), v(1), v(2), omod=1, target=wave.target))


@pytest.mark.parametrize("mnemonic", [covering("v_dot2_f32_bf16"), covering("v_dot2c_f32_bf16")])
def test_dot_product_of_bfloats(wave, mnemonic):
    left, right, addends = np.random.default_rng(0).integers(-99, 99, (3, 2, LANES))
    wave.target = "gfx950"
    wave.v[1], wave.v[2] = (packed(codes_of(each, "bf16"), 16)[0] for each in (left, right))
    wave.v[3] = codes_of(addends[0], "f32")
    wave.run(build(mnemonic, v(3), v(1), v(2), *[v(3)] * ("2c" not in mnemonic), target="gfx950"))
    np.testing.assert_array_equal(wave.v[3].view(np.float32), (left * right).sum(0) + addends[0])
