"""Each verdict, on a kernel built to earn it, and against what does speed that kernel up."""

import re

import numpy as np
import pytest

import gcnsim
from gcnsim.profile import bottleneck
from tests.profile.workloads import UNITS, profiled, small_chip
from tests.support.hostcalls import PROTOCOL, with_rocm
from tests.support.kernels import assembly, example

COPY = {"name": "copy", "n": 1 << 16, "grid": 256}
ARITHMETIC = {"name": "polynomial", "n": 32, "grid": 8 * UNITS}
CHASE = {"name": "chase", "n": 50, "grid": 2 * UNITS}
CONFLICTS = {"name": "gather", "n": 8, "grid": 4 * UNITS}
SLOW_PORTS = {"lds.port": 8}
NO_CONFLICTS = CONFLICTS | {"n": 1, "changes": SLOW_PORTS}
RELAY = {"name": "relay", "n": 64, "grid": 2 * UNITS}
ONE_ADDRESS = {"name": "tally", "n": 8, "grid": 4 * UNITS}
EMPTY = {"name": "nothing", "n": 0, "grid": 1}
LARGE_LDS = {"shared": 65536}


@pytest.mark.parametrize(
    ("launch", "kind", "words"),
    [
        (COPY, "HBM", "of at most 80 GB/s"),
        (ARITHMETIC, "VALU", "vector arithmetic"),
        (CHASE, "latency", "vector memory, and with 2 waves a SIMD (limited by the grid)"),
        (CHASE | LARGE_LDS, "occupancy", "limited by LDS (65,536 bytes"),
        (CONFLICTS, "bank conflicts", "take 88% of the cycles"),  # seven cycles of eight
        (NO_CONFLICTS, "LDS", "LDS bandwidth"),
        (RELAY, "barrier", "barriers"),
        (ONE_ADDRESS, "atomics", "take turns"),
        (ARITHMETIC | {"grid": 2}, "grid", "with 2 workgroups, 24 of 32 SIMDs stay idle"),
        (ARITHMETIC | {"grid": UNITS, "block": 64}, "grid", "24 of 32 SIMDs"),
        (ARITHMETIC | LARGE_LDS | {"block": 64}, "occupancy", "1 workgroup, limited by LDS"),
        ({"name": "straggle", "n": 20, "grid": 4 * UNITS}, "imbalance", "uneven work"),
        (EMPTY, "launch", "before the first wave starts"),
        (EMPTY | {"grid": 8000}, "dispatch", "the dispatcher"),
        (
            EMPTY | {"grid": 800, "changes": {"dispatch.latency": 3000}},
            "dispatch",
            "their places are empty",
        ),
    ],
    ids=lambda value: value["name"] if isinstance(value, dict) else value,
)
def test_the_verdict(launch, kind, words):
    profile = profiled(**launch)
    assert profile.bottleneck == kind
    assert words in profile.explanation
    assert re.fullmatch(r"Bound by .*\.", profile.explanation)
    assert ". " not in profile.explanation


def test_units_that_are_level_are_both_named():
    def explained(rate):
        return profiled(**COPY, changes={"l2.interval": rate}).explanation

    assert "L2" not in explained(1)
    assert any(
        "HBM bandwidth" in text and "L2 bandwidth" in text for text in map(explained, (2.4, 2.6))
    )


CURES = {
    "HBM": {"hbm.gigabytes_a_second": 160},
    "latency": {"l1.latency": 1, "l2.latency": 1, "hbm.latency": 1},
    "LDS": {"lds.port": 1},
    "atomics": {"l2.atomic": 0.5},
}


@pytest.mark.parametrize("launch", [COPY, CHASE, NO_CONFLICTS, ONE_ADDRESS], ids=CURES)
def test_only_a_chip_that_is_better_at_the_bottleneck_is_much_faster(launch):
    def cured(changes):
        return profiled(**launch | {"changes": launch.get("changes", {}) | changes})

    before = profiled(**launch)
    speedups = {kind: before.run.cycles / cured(each).run.cycles for kind, each in CURES.items()}
    assert [kind for kind, speedup in speedups.items() if speedup > 1.25] == [before.bottleneck]


def test_equal_waves_that_end_in_turn_are_not_uneven_work():
    assert profiled(**RELAY | {"n": 32, "grid": 10 * UNITS}).bottleneck in ("barrier", "VALU")


def test_waves_that_wait_at_a_barrier_for_others_in_the_queue_of_lds_are_bound_by_lds():
    def sgemm(changes):
        a, b, c = np.ones((3, 192, 192), np.float32)
        launch = {"grid": (12, 12), "block": (16, 16), "timing": small_chip(SLOW_PORTS | changes)}
        return gcnsim.profile(example("sgemm.cl"), a, b, c, 192, **launch)

    tiled = sgemm({})
    assert tiled.bottleneck == "LDS"
    assert tiled.run.cycles > 1.25 * sgemm(CURES["LDS"]).run.cycles
    assert tiled.run.cycles < 1.05 * sgemm({"issue.barrier": 0}).run.cycles


def repeated(count, instructions):
    return f".rept {count} \n {instructions} \n .endr"


LOAD, READ, WAIT = "global_load_dword v3, v1, s[2:3]", "ds_read_b32 v3, v1", "\n s_waitcnt 0"
TO_SCALAR = "v_readfirstlane_b32 s5, v1 \n s_mov_b32 s6, s5"
# By the explanation's words: a loop, its waves a SIMD, what its chip is bad at, and the verdict.
LOOPS = {
    "matrix arithmetic": ("v_mfma_f32_32x32x2f32 a[0:15], v1, v2, a[0:15]", 4, {}, "MFMA"),
    "the scalar unit": (repeated(30, "s_add_u32 s5, s5, 1"), 4, {}, "scalar"),
    "asleep": ("s_sleep 10", 4, {}, "sleep"),
    "L1 bandwidth": (repeated(8, LOAD), 4, {}, "L1"),
    "L2 bandwidth": (repeated(2, f"{LOAD} glc"), 2, {}, "L2"),
    "room in its queue": (repeated(8, READ), 2, SLOW_PORTS, "LDS"),
    "waiting for LDS": (READ + WAIT, 1, {}, "latency"),
    "waiting for scalar memory": ("s_load_dword s5, s[2:3], 0" + WAIT, 1, {}, "latency"),
    "a full memory queue": (f"{LOAD} glc", 1, {"l1.requests": 4, "l1.queue": 1}, "memory queue"),
    "instruction fetch": ("", 1, {}, "issue"),
    "dependencies": (repeated(8, TO_SCALAR), 1, {}, "issue"),
    "one instruction after another": (repeated(30, "s_nop 0"), 1, {}, "issue"),
}


@pytest.mark.parametrize("words", LOOPS)
def test_a_loop_of_one_kind_of_instruction(words):
    body, waves, changes, kind = LOOPS[words]
    kernel = assembly(
        f"""
        s_load_dwordx2 s[2:3], s[0:1], 0
        v_lshlrev_b32 v1, 2, v0
        s_mov_b32 s4, 100
        s_waitcnt lgkmcnt(0)
        1: {body}
        s_sub_u32 s4, s4, 1
        s_cbranch_scc0 1b
        s_endpgm
        """,
        group_segment_fixed_size=1024,
    )
    data, machine = np.zeros(256, np.uint32), small_chip(changes)
    profile = gcnsim.profile(kernel, data, grid=waves * UNITS, block=256, timing=machine)
    assert profile.bottleneck == kind, str(profile)
    assert words in profile.explanation, str(profile)


ASK = "__global__ void k() { __ockl_hostcall_preview(9, 0, 0, 0, 0, 0, 0, 0, 0); }"
ANSWER = {9: lambda *_: (0, 0)}


@pytest.mark.parametrize(("interval", "words"), [(1, "hostcall latency"), (300_000, "host's rate")])
def test_hostcalls_are_bound_by_the_hosts_rate_only_if_it_is_slow(interval, words):
    kernel = gcnsim.load(with_rocm(PROTOCOL + ASK))["k"]
    machine = small_chip({"hostcall.latency": 300_000, "hostcall.interval": interval})
    profile = gcnsim.profile(kernel, grid=UNITS, block=256, services=ANSWER, timing=machine)
    assert profile.bottleneck == "host", str(profile)
    assert words in profile.explanation


def test_there_is_a_verdict_for_every_unit_and_every_way_to_wait():
    timing = profiled(**EMPTY).run.timing
    assert bottleneck._UNITS.keys() == {*timing.utilisation, "L3"}
    assert bottleneck._WAITS.keys() == {*timing.stalls, "issuing"}
