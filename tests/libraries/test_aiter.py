"""AMD's hand-written kernels for MI300 and MI350, from the amd-aiter wheel, against NumPy."""

import struct

import numpy as np
import pytest
import scipy.special
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

import gcnsim
from tests.support import libraries
from tests.support.small_floats import values_of


def launch(target, file, values, grid):
    """Each of `values` begins 16 bytes of the arguments. Gives the kinds of finding."""
    path = libraries.from_wheel(f"aiter_meta/hsa/{target}/{file}.co")
    (kernel,) = gcnsim.load(path).kernels.values()
    by_offset = {16 * n: value for n, value in enumerate(values)}

    def argument(parameter):
        value = by_offset.get(parameter.offset, bytes(parameter.size))
        if isinstance(value, int | float):
            return struct.pack("<f" if isinstance(value, float) else "<i", value)
        return value.view(np.uint8) if isinstance(value, np.ndarray) else value

    run = kernel.launch(*map(argument, kernel.info.arguments), grid=grid, block=256, check=True)
    return {finding.kind for finding in run.findings}


@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
def test_gemm_of_bfloats(rng, target):
    m, n, k = 96, 128, 320
    a, b = (rng.standard_normal((rows, k)).astype(bfloat16) for rows in (m, n))
    d, strides = np.zeros((m, n), np.float32), [4 * n] * 4 + [2 * k] * 4
    values = d, None, a, b, 1.0, 0.0, *strides, m, n, k, 1
    assert launch(target, "bf16gemm/bf16gemm_outf32_tn_48x64_pf3", values, (2, 2)) == set()
    assert_allclose(d, a.astype(float) @ b.astype(float).T, atol=1e-4)


def test_layer_norm(rng):
    x, residual, out, total = rng.standard_normal((4, 4, 8192)).astype(bfloat16)
    weight, bias = rng.standard_normal((2, 8192)).astype(bfloat16)
    values = out, x, weight, bias, 1e-5, 4, 8192, total, residual, None, None
    # No barrier keeps a wave from storing its second row's sums while others read the first's.
    assert launch("gfx942", "layer_norm", values, 2) == {"lds-race"}
    exact = x.astype(float) + residual.astype(float)
    assert_allclose(total.astype(float), exact, rtol=2**-7)
    normal = (exact - exact.mean(1, keepdims=True)) / np.sqrt(exact.var(1, keepdims=True) + 1e-5)
    assert_allclose(out.astype(float), normal * weight.astype(float) + bias.astype(float), atol=0.1)


def test_largest_eight_of_a_softmax(rng):
    scores = rng.standard_normal((8, 128), np.float32)
    indices, weights = np.zeros((8, 8), np.int32), np.zeros((8, 8), np.float32)
    values = indices, weights, scores, 8, 128, 8, 0, 32
    # It uses what v_readlane_b32 gives at once, where the manual asks for two wait states.
    assert launch("gfx942", "topksoftmax/topksoftmax_4x128x8", values, 2) == {"hazard"}
    assert_array_equal(indices, np.argsort(-scores)[:, :8])
    assert_allclose(weights, np.take_along_axis(scipy.special.softmax(scores, 1), indices, 1), 1e-5)


def test_gemm_of_scaled_four_bit_floats(rng):
    size, k = 256, 512
    codes = rng.integers(16, size=(2, size, k), dtype=np.uint8)
    powers = rng.integers(125, 129, (2, size, k // 32), np.uint8)
    a, b = codes[..., ::2] | codes[..., 1::2] << 4
    # B and the scales are stored in the order in which lanes load them.
    b = b.reshape(-1, 16, k // 64, 2, 16).transpose(0, 2, 3, 1, 4).ravel()
    scales = (
        each.reshape(-1, 2, 16, k // 256, 2, 4).transpose(0, 3, 5, 2, 4, 1) for each in powers
    )
    d, strides = np.zeros((size, size), bfloat16), [size] * 4 + [k] * 4
    values = (
        d,
        None,
        a,
        b,
        1.0,
        0.0,
        *strides,
        size,
        size,
        k,
        *map(np.ravel, scales),
        *[k // 32] * 4,
    )
    file = "f4gemm/f4gemm_bf16_per1x32Fp4_BpreShuffle_128x256"
    assert launch("gfx950", file, values, (1, 2)) == set()
    left, right = np.ldexp(values_of(codes, "fp4"), powers.astype(int).repeat(32, -1) - 127)
    assert_allclose(d.astype(float), left @ right.T, rtol=2**-7, atol=1e-3)
