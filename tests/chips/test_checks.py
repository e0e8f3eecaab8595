"""Each processor's wait states and memory model."""

import numpy as np
import pytest

import gcnsim
from tests.support.chips import assembly_for, each_target
from tests.support.twins import PROLOGUE, Twin

pytestmark = pytest.mark.sampled

_SETUP = "\n".join([*(f"v_mov_b32 v{n}, 0" for n in range(64)), "s_mov_b64 s[4:5], 0", "s_nop 7"])
F16 = "v_mfma_f32_32x32x8f16 v[16:31], v[0:1], v[2:3], v[16:31]"
F64 = "v_mfma_f64_16x16x4f64 v[16:23], v[0:1], v[2:3], v[16:23]"
ON_ALL = "gfx803 gfx90a gfx942 gfx950"


def kinds_with(wait_states, target, first, second):
    body = "\n".join([_SETUP, first, *["s_nop 0"] * wait_states, second, "s_endpgm"])
    split = {} if target == "gfx803" else {"accum_offset": 64}
    kernel = assembly_for(target, body, next_free_vgpr=64, **split)
    launched = [each.kind for each in kernel.launch(grid=1, block=64, check=True).findings]
    assert [each.kind for each in gcnsim.lint(kernel)] == launched
    return launched


# From the tables in sections 4.5 and 7 of each manual.
@pytest.mark.parametrize(
    ("first", "second", "states"),
    [
        (F16, "v_mov_b32 v0, v31", {"gfx90a": 19, "gfx942": 11, "gfx950": 12}),
        (F16, F16, {"gfx90a": 0, "gfx942": 0, "gfx950": 0}),
        (F64, "v_mov_b32 v0, v16", {"gfx90a": 11, "gfx942": 11, "gfx950": 19}),
        ("v_mov_b32 v1, 1", F16, {"gfx90a": 2, "gfx942": 2}),
        ("v_dot4_i32_i8 v4, v0, v1, v2", "v_mov_b32 v0, v4", {"gfx90a": 3, "gfx950": 3}),
        ("v_exp_f32 v1, v0", "v_add_f32 v2, v1, v1", {"gfx90a": 0, "gfx942": 1}),
        ("v_exp_f32 v1, v0", "v_log_f32 v2, v1", {"gfx942": 0}),
        ("v_mov_b32_sdwa v1, v0 dst_sel:BYTE_1", "v_not_b32 v2, v1", {"gfx90a": 0, "gfx942": 1}),
        ("v_readfirstlane_b32 s4, v0", "v_mov_b32 v1, s4", {"gfx90a": 0, "gfx942": 2}),
        ("v_mov_b32 v1, 1", "v_readlane_b32 s4, v1, 0", {"gfx90a": 0, "gfx942": 1}),
        ("v_cmpx_eq_u32 vcc, 0, v0", "v_readlane_b32 s4, v1, 0", {"gfx90a": 0, "gfx942": 4}),
        ("v_mov_b32 v1, 1", "v_permlane32_swap_b32 v0, v1", {"gfx950": 2}),
        ("v_mov_b32 v1, 1", "v_mov_b32 v2, v1 row_mirror", dict.fromkeys(ON_ALL.split(), 2)),
    ],
)
def test_wait_states(first, second, states):
    for target, needed in states.items():
        assert kinds_with(needed, target, first, second) == [], target
        assert not needed or kinds_with(needed - 1, target, first, second) == ["hazard"], target


@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
@pytest.mark.parametrize(
    ("first", "between", "second", "kinds"),
    [
        ("v_readlane_b32 s4, v0, 0", "s_and_b32 s4, s4, 255", "v_mov_b32 v1, s4", []),  # as aiter
        ("v_readlane_b32 s4, v0, 0", "s_and_b32 s5, s4, 255", "v_mov_b32 v1, s4", ["hazard"]),
        ("v_readlane_b32 s5, v0, 0", "s_not_b32 s5, s5", "v_mov_b64 v[2:3], s[4:5]", []),
        ("v_cmp_eq_u32 vcc, 0, v0", "s_not_b64 vcc, vcc", "v_mov_b32 v1, vcc_hi", []),
        ("v_cmp_eq_u32 s[4:5], 0, v0", "s_not_b32 s4, s4", "v_mov_b64 v[2:3], s[4:5]", ["hazard"]),
    ],
)
def test_what_the_scalar_alu_rewrites_needs_no_wait_state(target, first, between, second, kinds):
    assert kinds_with(0, target, f"{first}\n{between}", second) == kinds


def flat_kernel(address, wait):
    """Two loads, of which the first is used after a wait."""
    body = f"""
        s_load_dwordx2 s[4:5], s[0:1], 0x40
        s_load_dwordx2 s[6:7], s[2:3], 0
        s_mov_b32 m0, -1
        v_lshlrev_b32 v1, 2, v0
        ds_write_b32 v1, v0
        s_waitcnt lgkmcnt(0)
        v_mov_b32 v2, {address[0]}
        v_mov_b32 v3, {address[1]}
        flat_load_dword v4, v[2:3]
        flat_load_dword v5, v[2:3]
        s_waitcnt {wait}
        v_mov_b32 v6, v4
        s_endpgm
    """
    sizes = {"kernarg_size": 8, "group_segment_fixed_size": 256}
    return assembly_for("gfx803", body, user_sgpr_queue_ptr=1, **sizes)


@pytest.mark.parametrize(
    ("address", "wait", "kinds"),
    [
        (("s6", "s7"), "vmcnt(1)", []),
        (("s6", "s7"), "vmcnt(2)", ["waitcnt"]),
        (("v1", "s4"), "vmcnt(0)", ["waitcnt"]),
        (("v1", "s4"), "vmcnt(0) lgkmcnt(0)", []),
    ],
)
def test_on_gfx803_flat_loads_are_in_order_unless_they_reach_lds(address, wait, kinds):
    run = flat_kernel(address, wait).launch(np.zeros(1, np.uint32), grid=1, block=64, check=True)
    assert [each.kind for each in run.findings] == kinds


# Workgroup 1 stores 64 words and raises a flag. Workgroup 0 waits for that, and copies them.
HANDOVER = """
    s_cmp_eq_u32 s2, 0
    s_cbranch_scc1 1f
    global_store_dword v1, v0, s[8:9] {store}
    {release}
    s_waitcnt vmcnt(0)
    global_store_dword v2, v3, s[10:11] {flag}
    s_endpgm
    1: global_load_dword v4, v2, s[10:11] {poll}
    s_waitcnt 0
    v_cmp_eq_u32 vcc, 0, v4
    s_cbranch_vccnz 1b
    {acquire}
    global_load_dword v5, v1, s[8:9] {load}
    s_waitcnt 0
    global_store_dword v1, v5, s[12:13]
    s_endpgm
"""
# From LLVM's AMDGPUUsage, "Memory Model GFX942".
SOUND = {"release": "buffer_wbl2 sc1", "acquire": "buffer_inv sc1", "flag": "sc1", "poll": "sc1"}
SOUND |= {"store": "", "load": ""}


@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
@pytest.mark.parametrize(
    ("changes", "fix"),
    [
        ({}, None),
        ({"release": "buffer_wbl2 sc0 sc1", "acquire": "buffer_inv sc0 sc1"}, None),
        ({"release": "", "store": "sc1"}, None),
        ({"acquire": "", "load": "sc1"}, None),
        ({"release": ""}, "buffer_wbl2 sc1"),
        ({"release": "buffer_wbl2 sc0"}, "buffer_wbl2 sc1"),
        ({"acquire": ""}, "buffer_inv sc1"),
        ({"acquire": "buffer_inv sc0"}, "buffer_inv sc1"),
        ({"poll": "sc0"}, "sc1"),
        ({"flag": ""}, "sc1"),
    ],
    ids=str,
)
def test_a_handover_between_dies(target, changes, fix):
    kernel = assembly_for(target, PROLOGUE + HANDOVER.format(**SOUND | changes), kernarg_size=24)
    run = kernel.launch(*np.zeros((3, 64), np.int32), grid=2, block=64, check=True)
    assert {each.kind for each in run.findings} == ({"coherence"} if fix else set())
    assert all(fix in each.message.rpartition("  fix ")[2] for each in run.findings)


LAST_BLOCK = """
    __shared__ bool is_last;
    data[g * 128 + i] = g + i;
    __syncthreads();
    if (i == 0) {
        FENCE;
        is_last = atomicAdd(flags, 1) == groups - 1;
    }
    __syncthreads();
    if (is_last) {
        __threadfence();
        for (int n = 0; n < groups; n++) out[i] += data[n * 128 + i];
    }
"""


@each_target
def test_one_threads_fence_releases_what_its_workgroup_did_before_a_barrier(target):
    twin = Twin(".hip", LAST_BLOCK, f"-mcpu={target}", "-DFENCE=__threadfence()")
    assert not twin.blames(10, 128)
    assert twin.arrays[2][:128].tolist() == [45 + 10 * i for i in range(128)]


@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
def test_between_dies_a_barrier_is_no_fence(target):
    blames = Twin(".hip", LAST_BLOCK, f"-mcpu={target}", "-DFENCE=").blames(10, 128)
    assert {kind for kind, *_ in blames} == {"coherence"}


@each_target
@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("out[0] += 1;", "race"),
        ("__shared__ int s[128]; s[i] = i; out[g * 128 + i] = s[127 - i];", "lds-race"),
        ("volatile int own[9]; out[g * 128 + i] = own[i % 9];", "uninitialized"),
    ],
)
def test_the_other_checks(target, body, kind):
    assert kind in {found for found, *_ in Twin(".hip", body, f"-mcpu={target}").blames(2, 128)}
