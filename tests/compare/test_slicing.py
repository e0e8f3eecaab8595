"""Without lockstep, a wrong store is followed back to where the two kernels' values part."""

import functools
from unittest import mock

import numpy as np
import pytest

from gcnsim.compare.results.slicing import culprit, search, slices
from tests.support.kernels import hip, opencl
from tests.support.miscompiles import miscompiles, random_subject
from tests.support.results import by_results, outcome

pytestmark = pytest.mark.sampled

SOURCE = """\
__attribute__((noinline)) uint scramble(uint x) {
    return x * 2654435761u >> 7;
}
kernel void k(global const uint *in, global uint *out, uint n) {
    local uint tile[128];
    uint item = get_local_id(0), id = get_group_id(0) * 128 + item;
    uint x = in[id];
    tile[item] = x ^ in[id + 1];
    barrier(CLK_LOCAL_MEM_FENCE);
    uint y = scramble(tile[127 - item]);
    for (uint i = 0; i < n; i++)
        y = (y >> 3) + in[i] * x;
    if (x > 0x80000000)
        y ^= in[y & 63];
    out[id] = y + x;
}
"""


@functools.cache
def compared(old, new, *options, grid=2):
    """Compare the source with an -O2 build of an edited one, as if that were miscompiled."""
    assert old in SOURCE
    sources = (SOURCE, "-O0"), (SOURCE.replace(old, new), "-O2")
    kernels = (opencl(*each, *options)["k"] for each in sources)
    data = np.random.default_rng(0).integers(2**32, size=128 * grid + 1, dtype=np.uint32)
    if grid > 2:
        data[:-129] = 0  # so that only the last workgroup goes wrong
    return by_results(*kernels, data, np.zeros_like(data), 5, grid=grid, block=128)


def line_with(text):
    return f"test.cl:{SOURCE[: SOURCE.index(text)].count(chr(10)) + 1}"


@pytest.mark.parametrize(
    ("old", "new", "opcode"),
    [
        pytest.param("x ^ in", "x | in", "v_or_b32", id="in another wave, through LDS"),
        pytest.param(">> 7", ">> 6", "v_lshrrev_b32", id="in a function"),
        pytest.param("y >> 3", "y >> 2", "v_lshrrev_b32", id="on every trip of a loop"),
        pytest.param("127 - item", "127 - item ^ 1", "v_", id="in an address"),
        pytest.param("x > 0x80000000", "x > 0x40000000", "v_cmp_", id="in a condition"),
    ],
)
def test_the_culprit_is_on_the_edited_line(old, new, opcode):
    verdict = compared(old, new, "-g")
    found = verdict.divergence
    assert (outcome(verdict), found.culprit_line) == ("memory", line_with(old))
    assert (
        f"(pc {found.culprit_pc:#x})  {line_with(old)}  {opcode}" in found.message.split("\n")[-1]
    )


def test_without_lines_the_instruction_is_named():
    found = compared("x ^ in", "x | in").divergence
    assert found.culprit_line is None
    assert f"(pc {found.culprit_pc:#x})  v_or_b32" in found.message.split("\n")[-1]


def test_a_seeded_instruction_of_a_random_program_is_named():
    assert [each.score for each in miscompiles(random_subject(2), 0, 1)] == ["instruction"]


def test_a_late_workgroup_of_a_large_grid_is_traced_alone():
    verdict = compared("x ^ in", "x | in", "-g", grid=1000)
    assert verdict.original.instructions > slices.MOST_STEPS
    assert verdict.divergence.culprit_line == line_with("x ^ in")
    assert "workgroup (999,0,0)" in verdict.divergence.message.split("parts")[1]


def test_two_faults_that_no_one_repair_mends_have_no_culprit():
    source = """kernel void k(global uint *a, global uint *b) {
        uint i = get_local_id(0);
        a[i] %s= 0x1234567;
        b[i] %s= 0x7654321;
    }"""
    first, second = (opencl(source % (op, op), "-g")["k"] for op in "^|")
    verdict = by_results(first, second, *np.arange(128, dtype=np.uint32).reshape(2, 64))
    assert (outcome(verdict), verdict.divergence.culprit_pc) == ("memory", None)
    assert "parts" not in verdict.divergence.message


def test_a_load_of_what_a_wrong_store_left_is_where_values_part_but_no_culprit():
    source = """kernel void k(global uint *a) {
        local uint tile[64];
        uint i = get_local_id(0), x = a[i], y = a[i + 64];
        tile[i] = %s;
        barrier(CLK_LOCAL_MEM_FENCE);
        a[i] = tile[63 - i];
        a[i + 64] = x * y;
    }"""
    first, second = (opencl(source % name, "-g")["k"] for name in "xy")
    data = np.random.default_rng(0).integers(2**32, size=128, dtype=np.uint32)
    found = by_results(first, second, data).divergence
    assert found.culprit_pc is None
    assert "test.cl:6  ds_read_b32" in found.message.split("parts")[1]


@pytest.mark.parametrize(
    ("module", "limit"),
    [(slices, "MOST_STEPS"), (search, "_MOST_TRIALS"), (culprit, "_MOST_BYTES")],
)
def test_a_search_that_meets_its_limit_leaves_the_verdict_as_it_was(monkeypatch, module, limit):
    whole = compared("x ^ in", "x | in", "-g").divergence
    monkeypatch.setattr(module, limit, 0)
    cut = compared.__wrapped__("x ^ in", "x | in", "-g").divergence
    assert (cut.culprit_pc, cut.message) == (None, whole.message.partition("\n  parts")[0])


def test_nothing_is_traced_for_equivalent_kernels_or_for_a_race(monkeypatch):
    monkeypatch.setattr(culprit, "Search", mock.Mock(side_effect=AssertionError))
    assert compared("x ^ in", "x ^ in", "-g")
    source = "kernel void k(global uint *a) { *a = get_group_id(0) + %d; }"
    first, second = (opencl(source % n)["k"] for n in (1, 2))
    verdict = by_results(first, second, np.zeros(1, np.uint32), grid=2, check=False)
    assert outcome(verdict) == "inconclusive memory"


def test_a_kernel_that_prints_does_so_once(capfd):
    source = """#include <hip/hip_runtime.h>
    extern "C" __global__ void k(int *a) { printf("once\\n"); a[0] ^= %d; }"""
    first, second = (hip(source % n)["k"] for n in (1, 2))
    verdict = by_results(first, second, np.zeros(1, np.int32), block=1)
    assert "  parts" in verdict.divergence.message
    assert (verdict.other.stdout, capfd.readouterr().out) == ("once\n", "")
