"""A timed launch does all that a plain one does."""

import contextlib
import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

import gcnsim
import instrument
from gcnsim.cli import main
from gcnsim.device import running
from gcnsim.timing.parameters import RANGES
from tests.support.hostcalls import PROTOCOL, with_rocm
from tests.support.kernels import EXAMPLES, assembly, example, hip
from tests.support.waiting import COUNTS_FOR_EVER, WAITS, hang_of

MIXED = """
__device__ __noinline__ int pick(int *from, int n) { return from[n]; }

// Scratch, LDS, flat accesses to all three memories, a call, a barrier and an atomic.
extern "C" __global__ void mixed(int *in, int *out, int *total) {
    __shared__ int shared[192];
    int own[16], id = blockIdx.x * blockDim.x + threadIdx.x;
    for (int n = 0; n < 16; n++) own[n] = in[id] * n;
    shared[threadIdx.x] = in[id];
    __syncthreads();
    int other = blockDim.x - 1 - threadIdx.x;
    out[id] = pick(id % 3 == 0 ? own : id % 3 == 1 ? shared + other - id % 16 : in, id % 16);
    atomicAdd(total, out[id]);
}
"""
HOSTCALLS = (
    PROTOCOL
    + r"""
extern "C" __global__ void ask(u64 *replies) {
    replies[blockIdx.x] = __ockl_hostcall_preview(9, blockIdx.x, 0, 0, 0, 0, 0, 0, 0)[0];
}
extern "C" __global__ void allocate() {
    volatile int *block = (int *)malloc(4);
    *block = 7 * blockIdx.x;
    printf("%d\n", *block);
    free((int *)block);
}
"""
)
DOUBLE = {9: lambda first, *_: (2 * first, 0)}


def sgemm(kernel=None, **options):
    a, b = np.random.default_rng(0).random((2, 64, 64), np.float32)
    c = np.zeros_like(a)
    run = (kernel or example("sgemm.cl")).launch(
        a, b, c, 64, grid=(4, 4), block=(16, 16), **options
    )
    return run, c


def test_results_and_counts_are_those_of_a_plain_run():
    (plain, expected), (timed, actual) = sgemm(count=True), sgemm(timing=True)
    assert actual.tobytes() == expected.tobytes()
    assert timed.instructions == plain.instructions == timed.timing.counters["SQ_INSTS"]
    assert {pc: cost.executions for pc, cost in timed.timing.instructions.items()} == plain.counts
    assert (plain.cycles, plain.timing) == (None, None)


@pytest.mark.parametrize("check", [False, True])
def test_every_memory_works_on_more_workgroups_than_fit(check):
    ids = np.arange(40 * 192)
    given, out, total = (
        ids.astype(np.int32) + 5,
        np.zeros(len(ids), np.int32),
        np.zeros(1, np.int32),
    )
    machine = gcnsim.Machine(changes={"chip.compute_units": 2})
    run = hip(MIXED)["mixed"].launch(
        given, out, total, grid=40, block=192, timing=machine, check=check
    )
    mirrored = given.reshape(-1, 192)[:, ::-1].ravel()
    expected = np.choose(ids % 3, [given * (ids % 16), mirrored, given[ids % 16]])
    assert (out.tolist(), total[0], run.findings) == (expected.tolist(), expected.sum(), ())


def test_cycles_depend_on_neither_addresses_nor_threads_nor_the_checker():
    runs = [sgemm(timing=True, **each)[0] for each in ({}, {"threads": 2}, {"check": True})]
    assert len({(run.cycles, *run.timing.waves) for run in runs}) == 1


def test_the_checker_still_finds_a_missing_wait():
    kernel = assembly("s_load_dword s4, s[0:1], 0\nv_mov_b32 v1, s4\ns_endpgm", kernarg_size=4)
    run = kernel.launch(1, grid=1, block=64, timing=True, check=True)
    assert [finding.kind for finding in run.findings] == ["waitcnt"]


@pytest.mark.parametrize("end", ["least", "most"])
def test_no_parameter_at_the_end_of_its_range_changes_a_result(end):
    kernel, given = hip(MIXED)["mixed"], np.arange(384, dtype=np.int32)

    def outputs(timing):
        out = np.zeros(385, np.int32)
        kernel.launch(given, out[1:], out[:1], grid=3, block=128, timing=timing)
        return out.tolist()

    expected, tried = outputs(False), 0
    for name, span in RANGES.items():
        with contextlib.suppress(gcnsim.LaunchError):  # a cache that would not hold whole sets
            machine = gcnsim.Machine(changes={name: getattr(span, end)})
            assert outputs(machine) == expected, name
            tried += 1
    assert tried >= len(RANGES) - 5


def test_a_kept_translation_is_not_used_for_another_machine():
    kernel = assembly("v_sqrt_f32 v1, v0\ns_endpgm")
    machines = [gcnsim.Machine(changes={"valu.transcendental": n}) for n in (16, 48, 16)]
    first, slow, again = (kernel.launch(grid=1, block=1, timing=each).cycles for each in machines)
    assert (slow - first, again) == (32, first)


def test_caches_stay_warm_until_they_are_reset():
    kernel, a = example("vadd.cl"), np.ones(4096, np.float32)

    def timed():
        return kernel.launch(a, a, a, 4096, grid=16, block=256, timing=True)

    cold, warm = timed(), timed()
    assert timed().cycles == warm.cycles < cold.cycles
    assert warm.timing.counters["TCC_MISS"] == 0
    assert cold.timing.counters["TCC_MISS"] > a.nbytes // 64
    warm.timing.machine.reset()
    assert timed().cycles == cold.cycles


def test_every_cycle_of_every_wave_is_put_down_to_an_instruction():
    timing = sgemm(timing=True)[0].timing
    costs = timing.instructions.values()
    lifetimes = sum(wave.end - wave.start for wave in timing.waves)
    assert sum(cost.cycles for cost in costs) == timing.wave_cycles == lifetimes
    assert timing.stalls["barrier"] == sum(cost.stalls.get("barrier", 0) for cost in costs) > 0
    assert timing.flops["f32"] == 2 * 64**3


def test_the_timeline_samples_a_large_grid_from_end_to_end():
    run = assembly("s_endpgm").launch(grid=10_000, block=192, timing=True)
    waves = run.timing.waves
    assert 2048 < len(waves) <= 4096
    assert len(waves) + run.timing.waves_left_out == run.timing.counters["SQ_WAVES"] == 30_000
    assert 0.99 * run.cycles < max(wave.end for wave in waves) <= run.cycles


def test_a_fault_is_that_of_a_plain_run():
    def fault(**options):
        with pytest.raises(gcnsim.KernelFault) as caught:
            example("vadd.cl").launch(a, a, a, 64, grid=1, block=64, **options)
        return str(caught.value)

    a = np.zeros(4, np.float32)
    assert fault(timing=True) == fault()


@pytest.mark.parametrize("style", [0, 1, 2], ids=["spinning", "sleeping", "counting"])
def test_a_workgroup_may_wait_for_a_later_one(style):
    flags = np.array([0] * 20 + [1], np.int32)
    hip(WAITS)["relay"].launch(flags, style, grid=20, block=128, timing=True)
    assert flags.tolist() == list(range(21, 0, -1))


def test_older_waves_that_spin_on_the_valu_do_not_starve_the_one_they_wait_for():
    kernel = assembly("""
        s_load_dwordx2 s[4:5], s[0:1], 0
        s_waitcnt lgkmcnt(0)
        s_cmp_eq_u32 s2, 39
        s_cbranch_scc1 2f
        1: s_load_dword s6, s[4:5], 0 glc
        .rept 100
        v_sqrt_f32 v1, v0
        .endr
        s_waitcnt lgkmcnt(0)
        s_cmp_eq_u32 s6, 0
        s_cbranch_scc1 1b
        s_endpgm
        2: v_mov_b32 v1, 1
        global_store_dword v0, v1, s[4:5]
        s_endpgm""")
    flag, machine = np.zeros(1, np.int32), gcnsim.Machine(changes={"chip.compute_units": 1})
    kernel.launch(flag, grid=40, block=1, timing=machine, max_instructions=2_000_000)
    assert flag[0] == 1


def test_as_many_workgroups_as_the_machine_holds_can_meet_and_one_more_cannot():
    meet, seen = hip(WAITS)["meet"], np.zeros(7, np.int32)
    options = {"block": 1024, "timing": gcnsim.Machine(changes={"chip.compute_units": 3})}
    meet.launch(np.zeros(1, np.int32), seen, grid=6, **options)
    assert seen.tolist() == [6] * 6 + [0]
    message = hang_of(meet, np.zeros(1, np.int32), seen, grid=7, **options)
    assert "proven deadlock" in message
    assert "looping meet+" in message
    assert "waiting meet+" in message


def test_a_long_quiet_loop_is_no_deadlock():
    kernel = assembly("""
        s_mov_b32 s4, 3000000
        1: s_sub_u32 s4, s4, 1
        s_cmp_eq_u32 s4, 0
        s_cbranch_scc0 1b
        s_endpgm""")
    assert kernel.launch(grid=1, block=64, timing=True).instructions == 9_000_002


def test_the_budget_is_exact():
    needed = sgemm()[0].instructions
    assert sgemm(timing=True, max_instructions=needed)[0].instructions == needed
    with pytest.raises(gcnsim.KernelFault, match=f"budget of {needed - 1:,} instructions"):
        sgemm(timing=True, max_instructions=needed - 1)


def test_the_default_budget_runs_from_when_a_workgroup_last_finished(monkeypatch):
    monkeypatch.setattr(running, "GROUP_BUDGET", 1_000_000)
    message = hang_of(assembly(COUNTS_FOR_EVER), grid=500, block=64, timing=True)
    assert "the resident workgroups of k used up the default budget" in message
    brief = assembly(".rept 999\ns_nop 0\n.endr\ns_endpgm")
    machine = gcnsim.Machine(changes={"chip.compute_units": 1})
    assert brief.launch(grid=3000, block=64, timing=machine).instructions == 3_000_000


def test_a_hostcall_takes_its_latency_and_waits_for_the_host():
    kernel = gcnsim.load(with_rocm(HOSTCALLS))["ask"]

    def timed(grid, latency):
        replies = np.zeros(grid, np.uint64)
        machine = gcnsim.Machine(changes={"hostcall.latency": latency, "hostcall.interval": 50_000})
        run = kernel.launch(replies, grid=grid, block=1, services=DOUBLE, timing=machine)
        assert replies.tolist() == list(range(0, 2 * grid, 2))
        return run

    quick, slow, crowded = timed(1, 100_000), timed(1, 300_000), timed(5, 100_000)
    assert slow.cycles - quick.cycles == pytest.approx(200_000, abs=500)
    assert slow.timing.stalls["hostcall"] == pytest.approx(300_000, abs=4)
    assert crowded.cycles - quick.cycles == pytest.approx(4 * 50_000, rel=0.05)


def test_malloc_and_printf():
    run = gcnsim.load(with_rocm(HOSTCALLS))["allocate"].launch(grid=3, block=1, timing=True)
    assert sorted(map(int, run.stdout.split())) == [0, 7, 14]


@pytest.mark.parametrize("lockstep", [True, False])
def test_a_comparison_times_both_kernels_from_empty_caches(lockstep):
    module, a = gcnsim.load(EXAMPLES / "divergent.s"), np.ones((3, 512), np.float32)
    other = instrument.apply(module, "block-count")["divergent"] if lockstep else example("vadd.cl")
    options = {"grid": 2, "block": 256, "timing": True}
    alone = module["divergent"].launch(*a, 512, **options)
    a[2] = 0
    verdict = gcnsim.compare(module["divergent"], other, *a, 512, **options)
    assert (verdict.equivalent, verdict.lockstep) == (True, lockstep)
    assert verdict.original.cycles == alone.cycles
    assert verdict.other.cycles == other.launch(*a, 512, **options).cycles != alone.cycles


def test_the_command_reports_cycles_on_a_machine_from_a_file(tmp_path):
    def run(*options):
        arguments = ["run", str(EXAMPLES / "vadd.cl"), "-l", str(EXAMPLES / "vadd.toml"), *options]
        return CliRunner().invoke(main, arguments).stdout

    (tmp_path / "late.toml").write_text("version = 1\ndispatch.launch = 5_000_000")
    usual = json.loads(run("--timing", "--json"))
    assert usual["timing"]["counters"]["SQ_WAVES"] == len(usual["timing"]["waves"]) == 8
    assert json.loads(run("--json"))["timing"] is None
    text = run("--machine", str(tmp_path / "late.toml"))
    assert re.search(r"\n5,00\d,\d{3} cycles, 3,33\d\.\d\d microseconds on late\n", text)
