"""A profile names a textbook fault and its line, and predicts what the kernel's twin gains."""

import functools
from pathlib import Path

import numpy as np
import pytest

import gcnsim
from tests.profile.workloads import small_chip

SOURCE = Path(__file__).with_name("textbook.hip")
PAIRS = {  # the kind of cause, words of its sentence, `n` and the grid
    "unpadded_tile": ("bank conflicts", "bank conflicts", 1024, 1024),
    "row_a_thread": ("bank conflicts", "bank conflicts", 128, 480),
    "row_sums": ("uncoalesced", "not coalesced", 32, 480),
    "one_field": ("uncoalesced", "8 times the cache lines", 0, 2048),
    "column_stores": ("uncoalesced", "not coalesced", 1024, 4096),
    "direct_transpose": ("uncoalesced", "not coalesced", 2048, 4096),
    "indexed_array": ("scratch", "private array", 1, 480),
    "spilling": ("scratch", "spills", 16, 480),
    "large_tile": ("occupancy", "limited by LDS", 32, 1200),
    "many_registers": ("occupancy", "limited by VGPRs", 32, 1200),
    "one_counter": ("atomics", "contend", 4, 480),
    "shared_counter": ("atomics", "atomics in LDS", 64, 480),
    "odd_and_even": ("idle lanes", "divergence", 32, 960),
    "double_literal": ("double precision", "doubles and back", 512, 480),
}


@functools.cache
def module(faulty, target="gfx908", debug="-g"):
    return gcnsim.load(SOURCE, options=[f"-DFAULTY={int(faulty)}", debug], target=target)


def profiled(name, faulty, target="gfx908", debug="-g", **options):
    *_, n, grid = PAIRS[name]
    arrays, kernel = np.zeros((2, 1 << 22), np.float32), module(faulty, target, debug)[name]
    options.setdefault("timing", gcnsim.Machine("mi100" if target == "gfx908" else "mi300x"))
    return gcnsim.profile(kernel, *arrays, n, grid=grid, block=256, check=False, **options)


def marked(name):
    lines = enumerate(SOURCE.read_text().splitlines(), 1)
    return {f"textbook.hip:{n}" for n, line in lines if line.endswith(f"// {name}")}


@pytest.mark.sampled
@pytest.mark.parametrize("name", PAIRS)
def test_the_fault_is_named_with_its_line_and_its_gain_and_the_twin_has_none(name):
    kind, words, *_ = PAIRS[name]
    faulty, fixed = profiled(name, True), profiled(name, False)
    assert [cause.kind for cause in faulty.causes] == [kind], faulty.explanation
    [cause] = faulty.causes
    assert words in faulty.explanation
    assert cause.places[0] in marked(name)
    assert cause.places[0] in faulty.explanation
    assert not fixed.causes, fixed.explanation
    assert cause.speedup == pytest.approx(faulty.cycles / fixed.cycles, rel=0.25)
    saved = faulty.cycles - cause.cycles
    assert saved == pytest.approx(faulty.cycles - fixed.cycles, rel=0.25)


def test_without_lines_a_cause_names_its_instructions():
    [cause] = profiled("unpadded_tile", True, debug="-g0").causes
    assert all(place.startswith("unpadded_tile+0x") for place in cause.places)


def test_the_rates_of_a_line_are_those_of_its_addresses():
    [line] = marked("unpadded_tile")
    cost = profiled("unpadded_tile", True).lines[line]
    assert cost.conflict_share == 31 / 32  # 32 lanes want one bank
    [line] = marked("one_field")
    cost = profiled("one_field", True).lines[line]
    assert (cost.overfetch, cost.l1_hit_rate, cost.l2_hit_rate) == (8, 0, 0)
    costs = profiled("odd_and_even", True).lines
    assert {costs[line].idle_share for line in marked("odd_and_even")} == {0.5}


def test_all_time_lies_under_a_line_of_the_users_own_file():
    a, b, c = np.ones((3, 128, 128), np.float32)
    kernel = gcnsim.load("examples/sgemm.cl", options=["-g"])["sgemm"]
    tiled = gcnsim.profile(kernel, a, b, c, 128, grid=(8, 8), block=(16, 16))
    for profile, file in (tiled, "sgemm.cl:"), (profiled("one_counter", True), "textbook.hip:"):
        assert sum(profile.source_lines.values()) == profile.timing.wave_cycles
        assert all(line.startswith(file) for line in profile.lines)


TWO_FAULTS = """
__global__ void k(const float *from, float *to, int reads) {
    __shared__ float rows[256 * 16];
    int id = blockIdx.x * 256 + threadIdx.x;
    rows[threadIdx.x] = id;
    __syncthreads();
    float sum = 0;
    for (int k = 0; k < 16; k++) {
        float far = from[(id * 16 + k) % 65536];
        for (int n = 0; n < reads; n++) sum += ((volatile float *)rows)[16 * threadIdx.x + k];
        sum += far;
    }
    to[id] = sum;
}
"""


def test_faults_that_hide_each_other_are_both_named(tmp_path):
    (tmp_path / "two.hip").write_text(
        TWO_FAULTS.replace(
            "(volatile float *)", "(volatile __attribute__((address_space(3))) float *)"
        )
    )
    kernel, arrays = gcnsim.load(tmp_path / "two.hip")["k"], np.zeros((2, 1 << 16), np.float32)
    launch = {"grid": 32, "block": 256, "check": False}
    profile = gcnsim.profile(
        kernel, *arrays, 12, **launch, timing=small_chip({"l2.interval": 0.1, "l2.size": 1 << 21})
    )
    assert {cause.kind for cause in profile.causes} == {"bank conflicts", "uncoalesced"}, (
        profile.explanation
    )
    assert "Fixing all" in profile.explanation


def test_the_other_runs_leave_no_trace_and_start_from_the_same_caches():
    kernel = module(True)["one_counter"]

    def twice(second):
        arrays, machine = np.zeros((2, 4096), np.float32), gcnsim.Machine()
        launch = {"grid": 64, "block": 256, "timing": machine}
        kernel.launch(*arrays, 4, **launch)
        result = second(kernel, *arrays, 4, **launch)
        return result, arrays.tobytes(), kernel.launch(*arrays, 4, **launch).cycles

    profile, *after = twice(gcnsim.profile)
    run, *expected = twice(type(kernel).launch)
    assert profile.causes
    assert (profile.cycles, after) == (run.cycles, expected)


def test_a_rerun_that_waives_nothing_takes_as_long_as_the_launch():
    from gcnsim.profile.rerun import Rerun

    kernel, arrays = module(False)["row_sums"], np.zeros((2, 1 << 18), np.float32)
    options = {"grid": 32, "block": 256, "timing": gcnsim.Machine()}
    cycles = []
    for _ in ("cold", "warm"):
        rerun = Rerun(kernel.describe([*arrays, 32], options), kernel.module.device)
        cycles.append(kernel.launch(*arrays, 32, **options).cycles)
        assert rerun.cycles_without([]) == cycles[-1]
    assert cycles[1] < 0.9 * cycles[0]
