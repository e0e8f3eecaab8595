"""AGPR moves and MFMA. The layouts are those of AMD's matrix instruction calculator."""

import itertools
import re

import numpy as np
import pytest

from gcnsim.isa import build
from tests.support.machine import LANE, MASKS, covering, enabled, faults, mnemonics, noise
from tests.support.wave import a, v

MFMAS = [covering(name) for name in mnemonics("v_mfma")]
ITEMS = {"f32": 1, "f16": 4, "bf16": 2, "i8": 4}  # values of A or B in a lane
# For each blgp, the groups of 16 lanes that stand in for B's four.
B_GROUPS = [(0, 1, 2, 3), (0, 1, 0, 1), (2, 3, 2, 3), (1, 2, 3, 0), *((n,) * 4 for n in range(4))]


class Shape:
    def __init__(self, mnemonic):
        side, depth, self.kind = re.fullmatch(r"v_mfma_..._(\d+)x\d+x(\d+)(\w+)", mnemonic).groups()
        self.mnemonic, self.side, self.depth = mnemonic, int(side), int(depth)
        self.items = ITEMS[self.kind]
        self.blocks = 64 * self.items // (self.side * self.depth)
        self.inputs, self.outputs = 1 + (self.kind == "f16"), self.blocks * self.side**2 // 64
        self.accumulator = np.int32 if self.kind == "i8" else np.float32

    def input_rows(self, matrix):
        """`matrix` is indexed by block, then row of A or column of B, then k."""
        by_group = matrix.reshape(self.blocks, self.side, -1, self.items).transpose(2, 0, 1, 3)
        lanes = by_group.reshape(64, self.items)
        if self.kind == "bf16":
            lanes = (lanes.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
        else:
            lanes = lanes.astype({"f32": np.float32, "f16": np.float16, "i8": np.int8}[self.kind])
        return np.ascontiguousarray(lanes).view(np.uint32).T

    def output_rows(self, matrix):
        block, i, j = np.indices(matrix.shape)
        register, lane = {
            32: (16 * block + i // 8 * 4 + i % 4, i // 4 % 2 * 32 + j),
            16: (4 * block + i % 4, i // 4 * 16 + j),
            4: (i, 4 * block + j),
        }[self.side]
        rows = np.zeros((self.outputs, 64), np.uint32)
        rows[register, lane] = matrix.astype(self.accumulator).view(np.uint32)
        return rows

    def matrices(self):
        """Whole numbers, so that no sum is rounded."""
        rng, inputs = np.random.default_rng(0), (self.blocks, self.side, self.depth)
        left, right = rng.integers(-128, 128, (2, *inputs))
        return left, right, rng.integers(-9999, 9999, (self.blocks, self.side, self.side))

    def product(self, left, right, addend):
        return self.output_rows(np.einsum("bik,bjk->bij", left, right) + addend)

    def run(self, wave, left, right, addend=None, result=0, **modifiers):
        """`left` and `right` are rows, and `addend` some AGPRs. Without one, zero is added."""
        if addend is None:
            wave.a[: self.outputs], addend = 0, a(0, self.outputs)
        wave.v[4 : 4 + self.inputs], wave.v[8 : 8 + self.inputs] = left, right
        sources = v(4, self.inputs), v(8, self.inputs), addend
        wave.run(build(self.mnemonic, a(result, self.outputs), *sources, **modifiers))
        return wave.a[result : result + self.outputs]


@pytest.mark.covers("v_accvgpr_read_b32", "v_accvgpr_write_b32")
@pytest.mark.parametrize("mask", MASKS)
def test_agpr_moves(wave, mask):
    wave.exec, wave.v[:32], wave.a[:32], on = (
        mask,
        noise((32, 64)),
        noise((32, 64), seed=1),
        enabled(mask),
    )
    vgprs, agprs = wave.v.copy(), wave.a.copy()
    wave.run(
        build("v_accvgpr_read_b32", v(4), a(31)),
        build("v_accvgpr_write_b32", a(5), v(6)),
        build("v_accvgpr_write_b32", a(6), -2),
        build("v_accvgpr_write_b32", a(7), 0.5),
    )
    vgprs[4, on], agprs[5, on] = agprs[31, on], vgprs[6, on]
    agprs[6, on], agprs[7, on] = 0xFFFF_FFFE, 0x3F00_0000
    np.testing.assert_equal((wave.v, wave.a), (vgprs, agprs))


@pytest.mark.parametrize("mnemonic", MFMAS)
def test_product_ignores_exec_wherever_c_lies(wave, mnemonic):
    shape = Shape(mnemonic)
    overlapping = [(2, 0), (0, 2)] if shape.outputs == 4 else []  # a longer C may not
    for result, addend in [(0, 0), (0, 32), *overlapping]:
        check_product(wave, shape, result, addend)


def check_product(wave, shape, result, addend):
    left, right, c = shape.matrices()
    wave.vgpr_grant, wave.exec, wave.a[:64] = 64, MASKS[1], noise((64, 64))
    wave.a[addend : addend + shape.outputs] = shape.output_rows(c)
    expected = wave.a.copy()
    expected[result : result + shape.outputs] = shape.product(left, right, c)
    shape.run(
        wave, shape.input_rows(left), shape.input_rows(right), a(addend, shape.outputs), result
    )
    np.testing.assert_array_equal(wave.a, expected)


@pytest.mark.parametrize("mnemonic", MFMAS)
def test_inputs_in_agprs_that_the_result_overwrites(wave, mnemonic):
    shape = Shape(mnemonic)
    left, right, c = shape.matrices()
    wave.vgpr_grant = 64
    wave.a[: shape.inputs], wave.a[2 : 2 + shape.inputs] = map(shape.input_rows, (left, right))
    wave.a[32 : 32 + shape.outputs] = shape.output_rows(c)
    sources = a(0, shape.inputs), a(2, shape.inputs), a(32, shape.outputs)
    wave.run(build(mnemonic, a(0, shape.outputs), *sources))
    np.testing.assert_array_equal(wave.a[: shape.outputs], shape.product(left, right, c))


def test_gpr_indexing_selects_the_vgprs_of_a_and_b(wave):
    shape = Shape("v_mfma_f32_4x4x4f16")
    left, right, c = shape.matrices()
    wave.v[10:12], wave.v[14:16] = shape.input_rows(left), shape.input_rows(right)
    wave.a[:4] = shape.output_rows(c)
    mfma = build(shape.mnemonic, a(0, 4), v(1, 2), v(5, 2), a(0, 4))
    wave.run(build("s_set_gpr_idx_on", 9, 0b1111), mfma, build("s_set_gpr_idx_off"))
    np.testing.assert_array_equal(wave.a[:4], shape.product(left, right, c))


@pytest.mark.parametrize("mnemonic", MFMAS)
def test_cbsz_and_abid_broadcast_one_block_of_a_to_its_group(wave, mnemonic):
    shape = Shape(mnemonic)
    left, right, _ = shape.matrices()
    for cbsz in range(shape.blocks.bit_length()):
        for abid in {2**cbsz // 3, 2**cbsz - 1}:
            rows = shape.run(wave, *map(shape.input_rows, (left, right)), cbsz=cbsz, abid=abid)
            chosen = np.repeat(left[abid :: 2**cbsz], 2**cbsz, axis=0)
            np.testing.assert_array_equal(rows, shape.product(chosen, right, 0))


@pytest.mark.parametrize(
    ("mnemonic", "blgp"), list(zip(mnemonics("v_mfma"), itertools.cycle(range(1, 8))))
)
def test_blgp_rearranges_the_lanes_of_b(wave, mnemonic, blgp):
    shape = Shape(mnemonic)
    left, right, _ = shape.matrices()
    by_lane = right.reshape(shape.blocks, shape.side, -1, shape.items).transpose(2, 0, 1, 3)
    moved = by_lane.reshape(4, -1)[list(B_GROUPS[blgp])].reshape(by_lane.shape)
    expected = shape.product(left, moved.transpose(1, 2, 0, 3).reshape(right.shape), 0)
    rows = shape.run(wave, *map(shape.input_rows, (left, right)), blgp=blgp)
    np.testing.assert_array_equal(rows, expected)


@pytest.mark.parametrize(
    ("mnemonic", "cbsz", "abid"),
    [("v_mfma_f32_32x32x2f32", 1, 0), ("v_mfma_f32_4x4x1f32", 5, 0), ("v_mfma_f32_4x4x1f32", 1, 2)],
)
def test_broadcast_of_a_block_that_does_not_exist_is_refused(wave, mnemonic, cbsz, abid):
    with faults("illegal-instruction", f"{mnemonic}: cbsz:{cbsz} abid:{abid}"):
        Shape(mnemonic).run(wave, LANE, LANE, cbsz=cbsz, abid=abid)


TINY = 2.0**-12  # its square is half of the last place of 1


@pytest.mark.parametrize(
    ("name", "left", "right", "addend", "expected"),
    [
        pytest.param("f32_4x4x1f32", [1 + TINY], [1 + TINY], -1, 2 * TINY + TINY**2, id="fused"),
        pytest.param("f32_16x16x4f32", [TINY] * 4, [TINY] * 4, 1, 1, id="rounds at each k"),
        pytest.param("f32_4x4x4f16", [TINY] * 4, [TINY] * 4, 1, 1 + 4 * TINY**2, id="four at once"),
        pytest.param(
            "f32_32x32x8f16", [TINY, 0, 0, 0] * 2, [TINY] * 8, 1, 1, id="rounds at each four"
        ),
        pytest.param("f32_4x4x2bf16", [TINY] * 2, [TINY] * 2, 1, 1 + 2 * TINY**2, id="two at once"),
        pytest.param("f32_32x32x4bf16", [TINY, 0] * 2, [TINY] * 4, 1, 1, id="rounds at each two"),
        pytest.param("f32_4x4x1f32", [3 * TINY], [TINY], 1, 1 + 4 * TINY**2, id="to nearest even"),
        pytest.param("f32_4x4x4f16", [2.0**-24] * 4, [1] * 4, 0, 2.0**-22, id="denormal in"),
        pytest.param(
            "f32_4x4x2bf16", [2.0**-100] * 2, [2.0**-40] * 2, 0, 2.0**-139, id="denormal out"
        ),
        pytest.param("f32_4x4x2bf16", [2.0**127] * 2, [2, 2], 0, np.inf, id="overflow"),
        pytest.param("f32_4x4x4f16", [np.inf] * 4, [0] * 4, 0, np.nan, id="invalid"),
        pytest.param("i32_4x4x4i8", [-128] * 4, [-128] * 4, 2**31 - 1, 65535 - 2**31, id="wraps"),
    ],
)
def test_arithmetic_ignores_mode(wave, name, left, right, addend, expected):
    shape = Shape(f"v_mfma_{name}")
    wave.mode = 0x30F  # toward zero, and flush everything
    wave.a[: shape.outputs] = shape.accumulator(addend).view(np.uint32)
    inputs = (np.tile(each, (shape.blocks, shape.side, 1)) for each in (left, right))
    rows = shape.run(wave, *map(shape.input_rows, inputs), a(0, shape.outputs))
    np.testing.assert_array_equal(rows.view(shape.accumulator), shape.accumulator(expected))
