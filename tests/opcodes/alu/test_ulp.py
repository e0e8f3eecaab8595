"""`ulp=` moves approximate results to a neighbouring number, as NumPy's `nextafter` finds it."""

import numpy as np
import pytest

import gcnsim
from tests.support.kernels import opencl

OPCODES = [
    *(f"v_{name}_f{bits}" for name in ("rcp", "rsq", "sqrt") for bits in (16, 32, 64)),
    *(f"v_{name}_f{bits}" for name in ("exp", "log", "sin", "cos") for bits in (16, 32)),
    "v_rcp_iflag_f32",
]


def results(opcode, values, ulp):
    dtype = np.dtype(f"float{opcode[-2:]}")
    register = "v[2:3]" if dtype.itemsize == 8 else "v2"
    given = {register: np.resize(np.array(values, dtype), 64)}
    wave = gcnsim.run_assembly(f"{opcode} {register}, {register}", given, check=False, ulp=ulp)
    return np.ascontiguousarray(wave[register]).view(dtype).reshape(64, -1)[: len(values), 0]


@pytest.mark.parametrize("opcode", OPCODES)
def test_results_move_up_and_down_whatever_their_sign(opcode):
    values = [0.3, 0.7, 3.1, 5.6] + [-0.3] * opcode.startswith("v_rcp")
    nearest = results(opcode, values, 0)
    for ulp in (-1, 1):
        expected = np.nextafter(nearest, nearest.dtype.type(ulp * np.inf))
        np.testing.assert_array_equal(results(opcode, values, ulp), expected)


@pytest.mark.parametrize("opcode", OPCODES[:3])
@pytest.mark.parametrize("ulp", [-1, 1])
def test_exact_results_stay(opcode, ulp):
    found = results(opcode, [-2, 1, 0, -np.inf, np.nan], ulp)
    np.testing.assert_array_equal(found, [-0.5, 1, np.inf, 0, np.nan])


def test_it_shows_an_answer_that_hangs_on_the_last_bit():
    kernel = opencl("""kernel void k(global float *x) {
        x[0] = floor(x[0] * __builtin_amdgcn_rcpf(x[1])), x[1] = x[1] * 3; }""")["k"]
    seen = []
    for ulp in (0, -1, 0):
        kernel.launch(x := np.float32([21, 7]), grid=1, block=1, ulp=ulp)
        seen.append(x.tolist())
    assert seen == [[3, 21], [2, 21], [3, 21]]


@pytest.mark.parametrize("ulp", [2, 0.5, "up"])
def test_other_distances_are_refused(ulp):
    with pytest.raises(gcnsim.LaunchError, match="ulp must be -1, 0 or 1"):
        gcnsim.run_assembly("s_nop 0", ulp=ulp)
