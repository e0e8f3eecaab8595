"""What instructions cost. Expected values are from AMD's documentation, or follow from the
machine's parameters.
"""

import numpy as np
import pytest

import gcnsim
from tests.support.kernels import assembly, hip

GIVEN = gcnsim.Machine().parameters
TRIPS = 32


def timed(
    body, block=64, grid=1, stride=4, setup="", data=None, changes=None, flag=0, **directives
):
    """The second of two launches. s[4:5] and v[2:3] point at `data`, v1 is `stride` times v0, and
    SCC is `flag`.
    """
    kernel = assembly(
        f"""s_load_dwordx4 s[12:15], s[0:1], 0
        s_waitcnt lgkmcnt(0)
        s_mov_b64 s[4:5], s[12:13]
        v_mul_u32_u24 v1, s14, v0
        v_mov_b32 v2, s4
        v_mov_b32 v3, s5
        {setup}
        s_waitcnt 0
        s_cmp_eq_u32 s15, 1
        s_barrier
        {body}
        s_endpgm""",
        **directives,
    )
    data = np.zeros(1 << 16, np.uint32) if data is None else data
    options = {"grid": grid, "block": block, "timing": gcnsim.Machine(changes=changes)}
    options["ignore"] = ["uninitialized"]  # the data does not matter
    shared = 16384 if "ds_" in body else 0
    return [kernel.launch(data, stride, flag, shared=shared, **options) for _ in range(2)][1]


def cost(body, **options):
    """Cycles for each further repetition."""
    half = f".rept {TRIPS}\n{body}\n.endr"
    once, twice = (
        timed(f"s_cbranch_scc1 1f\n{half}\n1: {half}", flag=n, **options) for n in (1, 0)
    )
    return (twice.cycles - once.cycles + GIVEN["issue.taken_branch"] - 4) / TRIPS


@pytest.mark.parametrize(
    ("instruction", "cycles"),
    [
        ("v_fma_f32 v4, v4, v4, v4", 4),
        ("v_pk_fma_f16 v4, v4, v4, v4", 4),
        ("v_mul_u32_u24 v4, v4, v4", 4),
        ("v_mul_hi_u32_u24 v4, v4, v4", 4),
        ("v_mul_lo_u32 v4, v4, v4", 8),
        ("v_fma_f64 v[4:5], v[4:5], v[4:5], v[4:5]", 8),
        ("v_cvt_f64_i32 v[4:5], v4", 8),
        ("v_lshlrev_b64 v[4:5], 1, v[4:5]", 8),
        ("v_rsq_f32 v4, v4", 16),
        ("v_ldexp_f32 v4, v4, v4", 4),
        ("v_mfma_f32_4x4x1f32 a[0:3], v4, v4, a[0:3]", 8),
        ("v_mfma_f32_16x16x16f16 a[0:3], v[4:5], v[4:5], a[0:3]", 32),
        ("v_mfma_f32_32x32x2f32 a[0:15], v4, v4, a[0:15]", 64),
        ("s_add_u32 s8, s8, 1", 4),
        ("s_nop 7", 32),
        ("s_sleep 3", 3 * 64 + 32),
        ("s_cbranch_execz 0", 4),
        ("s_branch 1\ns_nop 0", GIVEN["issue.taken_branch"]),
        ("v_readfirstlane_b32 s8, v0\ns_add_u32 s8, s8, 1", GIVEN["issue.vector_to_scalar"] + 4),
    ],
)
def test_one_wave_alone(instruction, cycles):
    assert cost(instruction) == cycles


@pytest.mark.parametrize(
    ("instruction", "flops"),
    [
        ("v_add_f32 v4, v4, v4", {"f32": 1}),
        ("v_fmac_f32 v4, v4, v4", {"f32": 2}),
        ("v_madak_f32 v4, v4, v4, 2.5", {"f32": 2}),
        ("v_rcp_f64 v[4:5], v[4:5]", {"f64": 1}),
        ("v_pk_fma_f16 v4, v4, v4, v4", {"f16": 4}),
        ("v_pk_mul_f16 v4, v4, v4", {"f16": 2}),
        ("v_dot2_f32_f16 v4, v4, v4, v4", {"f16": 4}),
        ("v_fma_mixlo_f16 v4, v4, v4, v4", {"f32": 2}),
        ("v_max_f32 v4, v4, v4", {}),
        ("v_cvt_f32_f16 v4, v4", {}),
        ("v_mad_u32_u24 v4, v4, v4, v4", {}),
    ],
)
def test_flops_are_those_of_active_lanes(instruction, flops):
    counted = timed(instruction, block=10).timing.flops
    assert {kind: count / 10 for kind, count in counted.items() if count} == flops


def test_a_matrix_instruction_counts_two_flops_for_each_product():
    run = timed("v_mfma_f32_32x32x4bf16 a[0:15], v4, v4, a[0:15]")
    assert run.timing.flops["mfma bf16"] == 2 * 32 * 32 * 4


def test_waves_of_a_simd_share_each_unit_but_use_different_ones_at_once():
    vector, scalar = "v_add_f32 v4, v4, v4", "s_add_u32 s8, s8, 1"
    assert [cost(vector, block=64 * waves) for waves in (4, 8, 16)] == [4, 8, 16]
    assert cost(f"{vector}\n{scalar}", block=256) == cost(f"{vector}\n{scalar}", block=512) == 8


def test_vector_instructions_run_in_the_shadow_of_a_matrix_one():
    matrix = "v_mfma_f32_32x32x2f32 a[0:15], v4, v4, a[0:15]\n"
    assert [cost(matrix + "v_nop\n" * n) for n in (14, 15)] == [64, 68]


def test_the_oldest_wave_goes_first_unless_another_has_priority():
    work = ".rept 100\nv_nop\n.endr"
    raised = "v_cmp_lt_u32 vcc, 255, v0\ns_cbranch_vccz 1\ns_setprio 1"
    for setup, winner in (("", 0), (raised, 4)):
        waves = timed(work, block=512, setup=setup).timing.waves
        assert min(waves[0], waves[4], key=lambda wave: wave.end).wave == winner


def test_the_oldest_wave_of_a_simd_enters_a_full_memory_queue_first():
    loads = ".rept 60\nglobal_load_dwordx4 v[4:7], v1, s[4:5]\n.endr"
    waves = timed(loads, block=1024, stride=0).timing.waves
    oldest, youngest = (wave.end - wave.start for wave in (waves[0], waves[12]))
    assert oldest < youngest / 2


def test_a_barrier_holds_a_wave_until_the_slowest_arrives():
    body = "v_cmp_gt_u32 vcc, 64, v0\ns_cbranch_vccz 1\ns_sleep 100\ns_barrier"
    timing = timed(body, block=192).timing
    assert timing.stalls["barrier"] == pytest.approx(2 * 6400, rel=0.02)


def test_s_memtime_counts_core_cycles_and_s_memrealtime_25_megahertz():
    body = """s_memtime s[8:9]
        s_memrealtime s[10:11]
        .rept 50
        s_sleep 100
        .endr
        s_memtime s[12:13]
        s_memrealtime s[14:15]
        s_waitcnt lgkmcnt(0)
        s_store_dwordx4 s[8:11], s[4:5], 0 glc
        s_store_dwordx4 s[12:15], s[4:5], 16 glc"""
    times = np.zeros((2, 2), np.int64)
    timed(body, data=times, changes={"chip.megahertz": 1000})
    cycles, ticks = times[1] - times[0]
    assert cycles == 50 * 6432 + 8
    assert ticks == pytest.approx(cycles / 40, abs=1)


@pytest.mark.parametrize(
    ("instruction", "stride", "cycles", "conflicts"),
    [
        ("ds_read_b32 v4, v1", 0, 2, 0),
        ("ds_read_b32 v4, v1", 4, 2, 0),
        ("ds_read_u8 v4, v1", 1, 2, 0),
        ("ds_read_b32 v4, v1", 8, 4, 2),
        ("ds_read_b32 v4, v1", 128, 64, 62),
        ("ds_read_b32 v4, v1", 132, 2, 0),
        ("ds_read_b64 v[4:5], v1", 8, 4, 0),
        ("ds_read_b128 v[4:7], v1", 16, 8, 0),
        ("ds_read_b128 v[4:7], v1", 32, 16, 8),
        ("ds_read2_b32 v[4:5], v1 offset1:1", 8, 8, 4),
        ("ds_add_u32 v1, v4", 0, 64, 62),
        ("ds_bpermute_b32 v4, v1, v4", 4, 2, 0),
    ],
)
def test_lds_banks(instruction, stride, cycles, conflicts):
    counters = timed(instruction, stride=stride).timing.counters
    assert (counters["SQ_LDS_IDX_ACTIVE"], counters["SQ_LDS_BANK_CONFLICT"]) == (cycles, conflicts)


@pytest.mark.parametrize("lanes", [1, 2, 20])
def test_each_lane_on_one_bank_adds_a_cycle_as_on_an_mi250(lanes):
    """The figures are those of the LDS example in ROCm Compute Profiler's manual."""
    run = timed("ds_read_b32 v4, v1", block=lanes, stride=128)
    assert run.timing.counters["SQ_LDS_IDX_ACTIVE"] == lanes + 1


@pytest.mark.parametrize(
    ("instruction", "size", "cycles"),
    [
        ("ds_read_b32 v4, v1", 4, 4),
        ("ds_write_b32 v1, v4", 4, 8),
        ("ds_write_b128 v1, v[4:7]", 16, 20),
    ],
)
def test_an_lds_port_carries_addresses_and_data(instruction, size, cycles):
    assert cost(instruction, stride=size) == cycles


@pytest.mark.parametrize(
    ("width", "stride", "lines", "cycles"),
    [
        ("dword v4", 0, 1, 4),
        ("dword v4", 4, 4, 4),
        ("dword v4", 16, 16, 16),
        ("dword v4", 64, 64, 16),
        ("dword v4", 256, 64, 64),
        ("dwordx2 v[4:5]", 8, 8, 16),
        ("dwordx4 v[4:7]", 16, 16, 16),
    ],
)
def test_coalescing(width, stride, lines, cycles):
    load = f"global_load_{width}, v1, s[4:5]"
    assert timed(load, stride=stride).timing.counters["TCP_TCC_READ_REQ"] == lines
    assert cost(load, stride=stride, setup=load) == cycles


def test_scratch_is_interleaved_by_dword():
    run = timed(
        "scratch_load_dwordx4 v[4:7], off, s9",
        setup="""s_add_u32 flat_scratch_lo, s2, s7
            s_addc_u32 flat_scratch_hi, s3, 0
            s_mov_b32 s9, 0""",
        user_sgpr_flat_scratch_init=1,
        user_sgpr_count=6,
        system_sgpr_private_segment_wavefront_offset=1,
        private_segment_fixed_size=16,
    )
    assert run.timing.counters["TCP_TCC_READ_REQ"] == 64 * 16 // 64


@pytest.mark.parametrize(
    ("load", "parameters"),
    [
        ("s_load_dword s8, s[4:5], 0", ["scalar_cache.latency"]),
        ("s_dcache_inv\ns_load_dword s8, s[4:5], 0", ["scalar_cache.latency", "l2.latency"]),
        ("ds_read_b32 v4, v1", ["lds.latency"]),
        ("global_load_dword v4, v[2:3], off", ["l1.latency"]),
        ("global_load_dword v4, v[2:3], off glc", ["l1.latency", "l2.latency"]),
        ("buffer_wbinvl1_vol\nglobal_load_dword v4, v[2:3], off", ["l1.latency", "l2.latency"]),
        ("global_store_dword v[2:3], v4, off", ["l1.latency", "l2.write_latency"]),
    ],
)
def test_a_wait_takes_the_latency_of_each_level_on_the_way(load, parameters):
    overhead = cost(f"{load}\ns_waitcnt 0") - sum(GIVEN[name] for name in parameters)
    assert 4 <= overhead <= 16


def test_a_wait_for_all_but_the_last_load_does_not_wait_for_that():
    def stalled(count):
        loads = "global_load_dword v4, v[2:3], off\nglobal_load_dword v5, v[2:3], off glc"
        body = f"{loads}\ns_waitcnt vmcnt({count})\ns_sleep 20"
        return timed(body, setup=loads).cycles

    assert stalled(0) - stalled(1) == pytest.approx(GIVEN["l2.latency"], abs=8)
    assert stalled(1) - stalled(2) == pytest.approx(GIVEN["l1.latency"], abs=8)


def test_atomics_on_one_address_take_turns_across_the_chip():
    atomic = "global_atomic_add v1, v4, s[4:5]"
    assert cost(atomic, stride=0, grid=8) == pytest.approx(8 * 64 * GIVEN["l2.atomic"], rel=0.02)
    assert cost(atomic, grid=8) == pytest.approx(8 * 4 * GIVEN["l2.atomic"], rel=0.1)


def test_a_loop_that_outgrows_the_instruction_cache_waits_for_its_code():
    def fetching(kibibytes):
        changes = {"instruction_cache.size": 1024 * kibibytes}
        return timed(".rept 1024\nv_nop\n.endr", changes=changes).timing.stalls["fetch"]

    assert fetching(8) == 0
    assert fetching(2) == pytest.approx(65 * GIVEN["l2.latency"], rel=0.05)


def test_a_grant_of_112_sgprs_costs_occupancy_and_cycles_against_48():
    """Each wave follows a chain through the scalar cache's misses, and leaves L2 nearly idle."""
    chain = np.zeros(16, np.uint32)
    hop = "s_load_dword s8, s[4:5], s8 glc\ns_waitcnt lgkmcnt(0)"
    options = {"grid": 70 * 4, "block": 256, "changes": {"chip.compute_units": 4}, "data": chain}
    lean, greedy = (
        timed(f".rept 64\n{hop}\n.endr", setup="s_mov_b32 s8, 0", next_free_sgpr=count, **options)
        for count in (40, 102)
    )
    occupancies = [run.timing.occupancy for run in (lean, greedy)]
    assert [(each.waves_per_simd, each.limiter) for each in occupancies] == [
        (10, "wave slots"),
        (800 // 112, "SGPRs"),
    ]
    assert greedy.timing.achieved_occupancy < 7 < 9 < lean.timing.achieved_occupancy
    assert greedy.cycles / lean.cycles == pytest.approx(10 / 7, rel=0.05)


def test_large_frames_limit_occupancy():
    source = 'extern "C" __global__ void idle() {}'
    run = hip(source)["idle"].launch(grid=1, block=256, stack=131_056, timing=True)
    assert (run.timing.occupancy.waves_per_simd, run.timing.occupancy.limiter) == (2, "scratch")
