"""The host's vector units and its conversions of halves give what NumPy gives, on any CPU."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gcnsim.semantics import host_cpu
from tests.support.kernels import assembly

EVERY_HALF = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
FUNCTIONS = {
    "rcp": lambda x: 1 / x,
    "sqrt": np.sqrt,
    "rsq": lambda x: 1 / np.sqrt(x),
    "exp": np.exp2,
    "log": np.log2,
    "sin": lambda x: np.sin(2 * np.pi * x),
    "cos": lambda x: np.cos(2 * np.pi * x),
}
ON_EACH = """
    s_load_dwordx2 s[4:5], s[0:1], 0
    v_lshl_add_u32 v0, s2, 8, v0
    v_lshlrev_b32 v0, 4, v0
    s_waitcnt lgkmcnt(0)
    global_load_dwordx3 v[2:4], v0, s[4:5]
    s_waitcnt vmcnt(0)
    {} v2, {}
    global_store_dword v0, v2, s[4:5]
    s_endpgm
"""


def applied(mnemonic, *sources):
    kind = f"u{sources[0].itemsize}"
    cells = np.zeros((len(sources[0]), 4), np.uint32)
    cells[:, : len(sources)] = np.transpose([each.view(kind) for each in sources])
    text = ON_EACH.format(mnemonic, ", ".join(["v2", "v3", "v4"][: len(sources)]))
    kernel = assembly(text, kernarg_size=8, float_denorm_mode_16_64=3)
    kernel.launch(cells, grid=len(cells) // 256, block=256, check=False)
    return cells[:, 0].astype(kind).view(sources[0].dtype)


def expected(name, values):
    with np.errstate(all="ignore"):
        wide = values.astype(float)
        if name in ("sin", "cos"):  # NumPy's pi would leave 1e-16 where the result is 0
            wide -= np.round(wide)
            return np.where(abs(y := FUNCTIONS[name](wide)) < 1e-15, 0, y).astype(values.dtype)
        return FUNCTIONS[name](wide).astype(values.dtype)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_of_every_half_is_correctly_rounded(name):
    assert_array_equal(applied(f"v_{name}_f16", EVERY_HALF), expected(name, EVERY_HALF))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_of_floats_is_correctly_rounded(name):
    rng = np.random.default_rng(0)
    lowest, highest = (-100, 100) if name in ("rsq", "log", "rcp", "sqrt") else (-12, 6)
    values = np.float32(rng.choice([-1, 1], 1 << 18) * 2 ** rng.uniform(lowest, highest, 1 << 18))
    assert_array_equal(applied(f"v_{name}_f32", values), expected(name, values))


def test_a_fused_sum_of_halves_rounds_once():
    """Each product lies halfway between two halves, so a tiny addend decides the result."""
    rng = np.random.default_rng(0)
    a = np.float16(1 + rng.integers(512, size=1 << 12) * 2.0**-9 + 2.0**-10) * np.float16(256)
    b, c = np.full_like(a, 1.5), np.float16(rng.choice([-1, 1], a.size) * 2.0**-24)
    once = (a.astype(float) * b + c).astype(np.float16)
    assert (once != (a.astype(np.float32) * b + c).astype(np.float16)).any()
    assert_array_equal(applied("v_fma_f16", a, b, c), once)


@pytest.mark.sweep
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names x86 CPUs")
@pytest.mark.parametrize("features", ["", "+avx2,+fma,+f16c"], ids=["sse2", "avx2"])
def test_a_lesser_cpu_gives_the_same(features):
    if "avx2" in features and "avx2" not in host_cpu.INSTRUCTION_SETS:
        pytest.skip("the host is the lesser")
    chosen = "every_half or rounds_once or (random_programs and gfx908-0) or 32x32x8"
    files = [
        "tests/tiers",
        *(f"tests/opcodes/machine/test_{n}.py" for n in ("matrix", "later_matrices")),
    ]
    variables = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    command = [sys.executable, "-m", "pytest", "-qp", "no:cacheprovider", "-k", chosen, *files]
    run = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
