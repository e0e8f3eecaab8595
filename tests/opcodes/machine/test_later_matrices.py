"""MFMA from gfx90a on: in VGPRs, on f64 and small floats, sparse and scaled."""

import itertools

import numpy as np
import pytest

from gcnsim.isa import build
from tests.support.machine import SOME_LANES, covering, faults, mnemonics, noise
from tests.support.matrices import FORMATS, Mfma
from tests.support.small_floats import bits_in, packed
from tests.support.wave import ONE_REGISTER_FILE, a, v


def on_each_target(*prefixes):
    found = ((name, t) for t in ONE_REGISTER_FILE for name in mnemonics(*prefixes, targets=[t]))
    return [covering(name, target) for name, target in found]


def matrices(mfma):
    """Numbers that every format holds, so that no sum is rounded."""
    rng, shape = np.random.default_rng(0), (mfma.blocks, mfma.side)
    left, right = rng.choice([-4, -3, -2, -1, 0, 1, 2, 3, 4, 6], (2, *shape, mfma.depth))
    return left, right, rng.integers(-999, 999, (*shape, mfma.side))


def product(left, right, addend):
    return np.einsum("bik,bjk->bij", left, right) + addend


@pytest.mark.parametrize(("mnemonic", "target"), on_each_target("v_mfma_f", "v_mfma_i"))
def test_dense_product(wave, mnemonic, target):
    mfma, wave.exec = Mfma(mnemonic, target), SOME_LANES
    np.testing.assert_array_equal(mfma.run(wave, *matrices(mfma)), product(*matrices(mfma)))


@pytest.mark.parametrize("formats", [*itertools.product(FORMATS, repeat=2)][::2], ids="-".join)
@pytest.mark.parametrize(("mnemonic", "target"), on_each_target("v_mfma_scale"))
def test_each_32_values_of_a_row_have_a_scale(wave, mnemonic, target, formats):
    mfma, rng = Mfma(mnemonic, target, formats), np.random.default_rng(1)
    left, right, addend = matrices(mfma)
    powers = rng.integers(-2, 3, (2, 1, mfma.side, mfma.depth // 32))
    bytes_chosen, rows = rng.integers(4, size=2), noise((2, 4, 64), np.uint8)
    for n, byte in enumerate(bytes_chosen):
        rows[n, byte] = 127 + mfma.by_lane(powers[n], 8)[0]
    op_sel, op_sel_hi = (int((bytes_chosen >> bit & 1) @ [1, 2]) for bit in (0, 1))
    scales = [packed(each, 8)[0] for each in rows]
    result = mfma.run(wave, left, right, addend, scales, op_sel=op_sel, op_sel_hi=op_sel_hi)
    scaled = np.ldexp(np.array([left, right], float), powers.repeat(32, axis=-1))
    np.testing.assert_array_equal(result, product(*scaled, addend))


@pytest.mark.covers("v_mfma_ld_scale_b32")
def test_a_scale_with_no_product_after_it_is_refused(wave):
    wave.target = "gfx950"
    with faults("illegal-instruction", "v_mfma_ld_scale_b32"):
        wave.run(build("v_mfma_ld_scale_b32", v(0), v(1), target="gfx950"))


@pytest.mark.parametrize(("mnemonic", "target"), on_each_target("v_smfmac"))
def test_a_sparse_factor_has_two_of_each_four_values(wave, mnemonic, target):
    mfma, rng = Mfma(mnemonic, target), np.random.default_rng(2)
    left, right, addend = matrices(mfma)
    fours = left.reshape(1, mfma.side, -1, 4)
    indices = np.sort(rng.random(fours.shape).argsort()[..., :2])
    kept, sparse = np.take_along_axis(fours, indices, -1), np.zeros_like(fours)
    np.put_along_axis(sparse, indices, kept, -1)
    own = mfma.by_lane(indices.reshape(1, mfma.side, -1), bits_in(mfma.formats[0]))
    for abid in range(16 // len(own)):  # which chooses a set of indices from the register
        row = packed([*[*own ^ 1] * abid, *own], 2)
        result = mfma.run(wave, kept.reshape(1, mfma.side, -1), right, addend, row, abid=abid)
        np.testing.assert_array_equal(result, product(sparse.reshape(left.shape), right, addend))


@pytest.mark.parametrize("blgp", [1, 2, 4, 7])
def test_on_gfx942_blgp_negates_doubles(wave, blgp):
    mfma = Mfma("v_mfma_f64_16x16x4_f64", "gfx942")
    signed = (each * (-1) ** (blgp >> n & 1) for n, each in enumerate(matrices(mfma)))
    np.testing.assert_array_equal(mfma.run(wave, *matrices(mfma), blgp=blgp), product(*signed))


@pytest.mark.covers("v_accvgpr_mov_b32")
def test_agprs_are_a_file_apart_from_the_vgprs_before_them(wave):
    wave.target, wave.v[:32], wave.a[:32] = "gfx90a", noise((32, 64)), noise((32, 64), seed=1)
    vgprs, agprs, wave.s[3] = wave.v.copy(), wave.a.copy(), 77
    agprs[0], agprs[31] = agprs[9], 77
    wave.run("v_accvgpr_mov_b32 a0, a9\nv_accvgpr_write_b32 a31, s3")
    np.testing.assert_equal((wave.v, wave.a), (vgprs, agprs))


def test_an_inline_constant_is_every_element_of_c(wave):
    wave.target, wave.v[:4] = "gfx90a", 0
    wave.run(build("v_mfma_f64_16x16x4f64", a(0, 8), v(0, 2), v(2, 2), 2.0, target="gfx90a"))
    assert {*wave.get64(wave.a, 6).view(float)} == {2.0}


TINY = 2.0**-12  # its square is half of the last place of 1


# Worked out by hand from the rules in Xie et al., "Bit-Accurate Modeling of GPU Matrix
# Multiply-Accumulate Units". On gfx908 the first four give other sums.
@pytest.mark.parametrize(
    ("target", "name", "left", "right", "addend", "expected"),
    [
        ("gfx90a", "32x32x8f16", [1, TINY, TINY, 0], [1, TINY, TINY, 0], 0, 1),
        ("gfx90a", "32x32x8f16", [2.0**-24], [1], 0, 0),
        ("gfx90a", "32x32x4bf16", [2.0**-100], [2.0**-40], 0, 0),
        ("gfx942", "32x32x8_f16", [1, *[TINY] * 4], [1, *[TINY / 2] * 4], -1, 0),
        ("gfx942", "32x32x8_f16", [TINY, 0, 0, 0] * 2, [TINY] * 8, 1, 1 + 2 * TINY**2),
        ("gfx942", "32x32x8_f16", [2.0**-24], [1], 0, 2.0**-24),
        ("gfx942", "32x32x8_f16", [1], [1], -(2.0**-30), 1 - TINY**2),
        ("gfx942", "32x32x4_xf32", [1 + 2.0**-10 + 2.0**-11], [1], 0, 1 + 2.0**-10),
        ("gfx942", "32x32x8_bf16", [2.0**127, 2.0**127], [2, -2], 0, np.nan),
        ("gfx942", "32x32x8_f16", [np.inf], [-1], 5, -np.inf),
    ],
)
def test_each_generation_rounds_in_its_own_way(wave, target, name, left, right, addend, expected):
    result = Mfma(f"v_mfma_f32_{name}", target).dot(wave, left, right, addend)
    np.testing.assert_equal(result, expected)
