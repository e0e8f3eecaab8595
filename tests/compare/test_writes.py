"""A comparison that could not have seen a mistake does not say "equivalent"."""

import numpy as np
import pytest

from tests.support.kernels import assembly, opencl
from tests.support.results import by_results, outcome

SOURCE = """
#define KERNEL(name) kernel void name(global float *a, global float *b, global float *c, int n)
#define I get_global_id(0)
global int flag;
KERNEL(add) { if (I < n) c[I] = a[I] + b[I]; }
KERNEL(multiply) { if (I < n) c[I] = a[I] * b[I]; }
KERNEL(nothing) {}
KERNEL(add_most) { if (I < n - 1) c[I] = a[I] + b[I]; }
KERNEL(add_and_clear) { if (I < n) c[I] = a[I] + b[I]; if (I == 0) flag = 0; }
KERNEL(add_if_changed) { if (I < n && c[I] != a[I] + b[I]) c[I] = a[I] + b[I]; }
KERNEL(print) { if (I == 0) printf("%d", n); }
"""
PROLOGUE = """
    s_load_dwordx4 s[4:7], s[0:1], 0
    v_lshlrev_b32 v1, 4, v0
    v_mov_b32 v2, 0
    v_add_u32 v3, 1, v0
    s_waitcnt lgkmcnt(0)
"""


def compare(first, second, *arguments):
    module = opencl(SOURCE)
    return by_results(module[first], module[second], *arguments)


def listing(body):
    return assembly(f"{PROLOGUE}{body}\ns_endpgm")


@pytest.fixture
def filled():
    """The output holds the results already, as after an earlier launch."""
    a, b = np.random.default_rng(0).random((2, 64), np.float32)
    return a, b, a + b, 64


def test_storing_nothing_differs_from_storing_what_was_there(filled):
    verdict = compare("add", "nothing", *filled)
    assert (outcome(verdict), verdict.divergence.buffer) == ("memory", "argument 2 (c)")
    assert "only the original stores" in str(verdict)
    assert "second  stores nothing there" in str(verdict)
    assert "only the second kernel stores" in str(compare("nothing", "add", *filled))
    assert (filled[2] == filled[0] + filled[1]).all()


def test_one_missing_store_of_a_zero_is_found():
    a, c = np.arange(64, dtype=np.float32)[::-1].copy(), np.zeros(64, np.float32)
    assert compare("add", "add_most", a, a, c, 64).divergence.index == (63,)
    assert compare("add_and_clear", "add", a, a, c, 64).divergence.buffer == "the variable flag"


def test_a_store_that_is_skipped_only_when_it_would_change_nothing_is_no_difference(filled):
    filled[2][::2] = 0
    assert compare("add", "add_if_changed", *filled).equivalent


@pytest.mark.parametrize(("fill", "n"), [(0, 64), (3, 0)])
def test_an_original_without_effect_is_inconclusive(fill, n):
    verdict = compare("add", "multiply", *np.full((3, 64), fill, np.float32), n)
    assert outcome(verdict) == "inconclusive no-effect"
    assert "fix" in verdict.divergence.message


def test_output_is_an_effect_and_so_is_one_of_the_second_kernel(filled):
    assert compare("print", "print", *filled).equivalent
    assert outcome(compare("nothing", "multiply", *filled)) == "memory"


@pytest.mark.parametrize("use", ["", "global_load_dword v3, v4, s[6:7]\ns_waitcnt vmcnt(0)"])
def test_a_dropped_store_of_the_value_just_loaded_is_no_difference(use):
    """So it is even if the value is an index, and the original faults once it is changed."""
    load = "global_load_dword v4, v1, s[4:5]\ns_waitcnt vmcnt(0)"
    result = f"{use}\nv_add_u32 v3, 1, v3\nglobal_store_dword v1, v3, s[6:7] offset:4"
    original = listing(f"{load}\nglobal_store_dword v1, v4, s[4:5]\n{result}")
    assert by_results(original, listing(f"{load}\n{result}"), *np.zeros((2, 256), np.int32))

    also_zero = listing(f"{load}\n{result}\nglobal_store_dword v1, v2, s[6:7] offset:8")
    assert outcome(by_results(original, also_zero, *np.zeros((2, 256), np.int32))) == "memory"


@pytest.mark.parametrize(
    ("dtype", "offset", "expected"),
    [
        (np.dtype([("tag", "i4"), ("value", "i8")], align=True), 4, "equivalent"),
        (np.dtype([("tag", "i4"), ("count", "i4"), ("value", "i8")]), 4, "memory"),
        (np.dtype(("i4", 4)), 4, "inconclusive memory"),
        (np.dtype(("i4", 4)), 8, "memory"),
    ],
)
def test_padding_that_only_one_stores_is_no_difference(dtype, offset, expected):
    tag = "global_store_dword v1, v3, s[4:5]"
    padded = listing(f"{tag}\nglobal_store_dword v1, v2, s[4:5] offset:{offset}")
    assert outcome(by_results(padded, listing(tag), np.zeros(64, dtype), None)) == expected


@pytest.mark.parametrize(("vector", "expected"), [("int3", "equivalent"), ("int4", "memory")])
def test_the_fourth_place_of_a_vector_of_three_is_padding(vector, expected):
    module = opencl(f"""
        kernel void four(global {vector} *v) {{ vstore4((int4)(1, 2, 3, 0), 0, (global int *)v); }}
        kernel void three(global {vector} *v) {{ vstore3((int3)(1, 2, 3), 0, (global int *)v); }}
    """)
    verdict = by_results(module["four"], module["three"], np.zeros(4, np.int32), block=1)
    assert outcome(verdict) == expected
