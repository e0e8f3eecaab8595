"""A sampled launch gives the outputs of a full one, and its cycles within 3%."""

import functools

import numpy as np
import pytest

import gcnsim
from tests.profile.workloads import small_chip
from tests.support.kernels import opencl

SOURCE = """
#define KERNEL(name) kernel void name(global float *to, global const float *from, int n)
float steps(float x, int count) {
    for (int k = 0; k < count; k++) x = fma(x, 0.5f, 1);
    return x;
}
KERNEL(copy) { to[get_global_id(0)] = from[get_global_id(0)] + 1; }
KERNEL(triangle) { to[get_global_id(0)] = steps(1, 8 + 24 * get_group_id(0) / n); }
KERNEL(halves) { to[get_global_id(0)] = steps(1, get_group_id(0) < n / 2 ? 4 : 24); }
KERNEL(stray) { to[get_global_id(0) * (get_group_id(0) == n - 9 ? 2 : 1)] = 1; }
KERNEL(pairs) {  // each even workgroup waits for the next one
    volatile global int *flags = (volatile global int *)to;
    int group = get_group_id(0);
    if (group % 2) flags[group - 1] = 1;
    else while (!flags[group]) {}
}
"""
GROUPS = 60_001
TWO_DIES = {"chip.compute_units": 8, "chip.dies": 2, "chip.shader_engines": 2, "l2.size": 1 << 18}
TWO_DIES |= {"l2.slices": 2, "l3.size": 1 << 22, "hbm.gigabytes_a_second": 120}


@functools.cache
def module(target):
    return opencl(SOURCE, f"-mcpu={target}")


def launched(name, target="gfx908", groups=GROUPS, block=256, **options):
    to, source = np.zeros((2, groups * block), np.float32)
    machine = small_chip() if target == "gfx908" else gcnsim.Machine("mi300x", TWO_DIES)
    options = {"grid": groups, "block": block, "timing": machine, "check": False} | options
    return module(target)[name].launch(to, source, groups, **options), to


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("name", "target"),
    [("copy", "gfx908"), ("copy", "gfx942"), ("triangle", "gfx908"), ("halves", "gfx942")],
)
def test_the_estimate_is_close_and_the_outputs_are_whole(name, target):
    (full, expected), (run, found) = (launched(name, target, sample=each) for each in (False, True))
    assert (full.timing.sampled, run.timing.sampled) == (False, True)
    assert run.timing.timed_workgroups < GROUPS / 8
    assert run.cycles == pytest.approx(full.cycles, rel=0.03)
    assert run.instructions == full.instructions
    assert run.timing.counters["SQ_WAVES"] == 4 * GROUPS
    assert run.timing.counters["SQ_INSTS"] == pytest.approx(run.instructions, rel=0.001)
    np.testing.assert_array_equal(found, expected)


def test_a_short_launch_is_timed_whole():
    full, run = (launched("copy", groups=500, sample=each)[0] for each in (False, True))
    assert (run.cycles, run.timing.sampled) == (full.cycles, False)


def test_a_fault_in_an_untimed_workgroup_is_raised():
    with pytest.raises(gcnsim.KernelFault, match=f"workgroup \\({GROUPS - 9},"):
        launched("stray", sample=True)


def test_a_checked_launch_can_be_sampled():
    run, _ = launched("copy", groups=20_000, sample=True, check=True)
    assert (run.timing.sampled, run.findings) == (True, ())


@pytest.mark.parametrize("units", [5, 7, 9])
def test_a_workgroup_may_wait_for_one_beyond_the_end_of_a_window(units):
    machine = small_chip({"chip.compute_units": units})
    _, flags = launched("pairs", groups=20_400, block=64, timing=machine, sample=True, shared=20000)
    assert flags.view(np.int32)[:20_400:2].all()


def test_a_profile_says_that_it_was_sampled():
    arrays, kernel = np.zeros((2, 20_000 * 256), np.float32), module("gfx908")["copy"]
    launch = {"grid": 20_000, "block": 256, "timing": small_chip(), "check": False}
    profile = gcnsim.profile(kernel, *arrays, 0, **launch, sample=True)
    assert "estimated from a sample of" in str(profile).splitlines()[0]
    assert profile.bottleneck == "HBM"


def test_only_a_timed_launch_is_sampled():
    with pytest.raises(gcnsim.LaunchError, match="only a timed launch"):
        launched("copy", groups=1, timing=False, sample=True)
