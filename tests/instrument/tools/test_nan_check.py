"""nan-check names the instruction that makes a NaN or an infinity, and none that passes one on."""

import itertools

import numpy as np
import pytest

import instrument
from tests.instrument.harness import assembled
from tests.instrument.oracle import verified
from tests.support.kernels import opencl

EXACT = "-cl-fp32-correctly-rounded-divide-sqrt"
TYPES = {"half": np.float16, "float": np.float32, "double": np.float64}


def report_of(module, *arguments):
    patched = instrument.apply(module, "nan-check")["k"]
    return verified(module["k"], patched, *arguments, grid=1, block=64)


def made(results, *sources):
    """Count the NaNs and the infinities that did not come from the sources."""
    nans = np.isnan(results) & ~np.isnan(sources).any(axis=0)
    return nans.sum(), (np.isinf(results) & np.isfinite(sources).all(axis=0)).sum()


@pytest.mark.parametrize(
    ("name", "expression"),
    [
        *itertools.product(TYPES, ["x * y", "x - y"]),
        *itertools.product(["float", "double"], ["x / y", "__builtin_elementwise_sqrt(x)"]),
    ],
)
def test_the_counts_are_numpys(name, expression):
    source = f"""
        #pragma OPENCL EXTENSION cl_khr_fp16 : enable
        kernel void k(global {name} *a, global {name} *b) {{
            int i = get_local_id(0);
            {name} x = a[i], y = b[i];
            a[i] = {expression};
        }}
    """
    is_root = "sqrt" in expression  # which first scales its argument up, in case that is tiny
    largest = 1e20 if is_root else np.finfo(TYPES[name]).max
    values = [0, 0.25, -2, largest, -largest, np.inf, -np.inf, np.nan]
    x, y = np.array([*itertools.product(values, values)], TYPES[name]).T.copy()
    with np.errstate(all="ignore"):
        expected = made(np.sqrt(x), x) if is_root else made(eval(expression), x, y)
    origins = report_of(opencl(source, "-g", EXACT), x, y).origins
    assert [(each.nans, each.infinities, each.source[-2:]) for each in origins] == [
        (*expected, ":6")
    ]


def test_the_first_is_the_cause_of_the_others():
    source = """kernel void k(global float *a, int n) {
        float x = a[get_local_id(0)], y = 0;
        for (int i = 0; i < n; i++) {
            y += x - a[64] * x;
            x *= 1e30f;
        }
        a[get_local_id(0)] = y;
    }"""
    module = opencl(source, "-g")
    assert report_of(module, np.ones(65, np.float32), 1).first is None
    report = report_of(module, np.ones(65, np.float32), 3)
    assert [(each.source[-2:], each.nans, each.infinities) for each in report.origins] == [
        (":5", 0, 64),
        (":4", 64, 0),
    ]
    assert str(report).splitlines()[0].endswith(f"was made at {report.first.source}")


@pytest.mark.parametrize(
    ("instruction", "counts"),
    [
        ("v_pk_add_f16 v2, v1, v1", (0, 64)),
        ("v_pk_add_f16 v2, v1, v1 op_sel_hi:[0,0]", None),
        ("v_add_f16 v2, v1, v1", None),
        ("v_add_f16_sdwa v2, v1, v1 dst_sel:WORD_1 src0_sel:WORD_1 src1_sel:WORD_1", (0, 64)),
        ("v_fma_f16 v2, v1, v1, v1 op_sel:[1,1,0,1]", (0, 64)),
        ("v_fma_mixhi_f16 v2, v1, v1, v1 op_sel:[1,1,0] op_sel_hi:[1,1,1]", (0, 64)),
        ("v_fma_mix_f32 v2, v1, v1, v1 op_sel:[1,1,0] op_sel_hi:[1,1,1]", None),
        ("v_mul_f32 v1, v1, v1", (0, 64)),
        ("v_mac_f32 v3, v1, v1", None),
        ("v_max_f32 v2, 0x7f800000, v1", None),
        ("v_mfma_f32_4x4x1f32 a[0:3], v1, v1, a[0:3]", (0, 256)),
        ("v_mfma_f32_4x4x1f32 a[0:3], v3, v1, a[0:3]", None),
    ],
)
def test_the_numbers_are_found_in_any_operand(instruction, counts):
    """v1 has the largest half above a 1, and so is a large float too. v3 is an infinity."""
    values = "v_mov_b32 v1, 0x7bff3c00\nv_mov_b32 v2, 0\nv_mov_b32 v3, 0x7f800000\n"
    values += "".join(f"v_accvgpr_write_b32 a{n}, 0\n" for n in range(4))
    report = report_of(assembled(f"{values}s_nop 2\n{instruction}\ns_endpgm"), 0)
    assert [(each.nans, each.infinities) for each in report.origins] == [counts] * bool(counts)
