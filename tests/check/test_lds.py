import numpy as np
import pytest

import gcnsim
from gcnsim.check.races.observer import Races
from tests.support.kernels import EXAMPLES, assembly, built, hip

WAIT = "s_waitcnt lgkmcnt(0)"
BARRIER = f"{WAIT}\ns_barrier"


def findings_of(kind, *lines, block=128, lds=1024, **options):
    """v1 is a dword of the work-item's own, and v2 that of its counterpart in the other wave."""
    start = "v_lshlrev_b32 v1, 2, v0", "v_xor_b32 v2, 256, v1", "v_mov_b32 v3, 0"
    kernel = assembly("\n".join([*start, *lines, "s_endpgm"]), group_segment_fixed_size=lds)
    run = kernel.launch(grid=3, block=block, check=True, **options)
    labels = {symbol.address: name for name, symbol in kernel.code.symbols.items()}
    return [
        (f, {labels.get(f.pc), labels.get(f.related_pc)}) for f in run.findings if f.kind == kind
    ]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("ds_write_b32 v1, v0", "ds_read_b32 v4, v2"),
        ("ds_read_b32 v4, v1", "ds_write_b32 v2, v0"),
        ("ds_write_b32 v1, v0", "ds_write_b32 v2, v0"),
        ("ds_write_b32 v1, v0", "ds_add_u32 v2, v0"),
        ("ds_add_u32 v1, v0", "ds_read_b32 v4, v2"),
        ("ds_write_b8 v1, v0 offset:3", "ds_read_u16 v4, v2 offset:2"),
        ("ds_write_b32 v1, v0", "ds_read2_b32 v[4:5], v2 offset0:128 offset1:0"),
    ],
)
@pytest.mark.parametrize("between", ["", WAIT, "s_barrier"], ids=["nothing", "wait", "barrier"])
def test_a_race_needs_a_wait_and_a_barrier(first, second, between):
    found = findings_of("lds-race", f"a: {first}", between, f"b: {second}")
    assert found
    assert all(places == {"a", "b"} for _, places in found)
    assert not findings_of("lds-race", first, BARRIER, second)


@pytest.mark.parametrize(("outstanding", "races"), [(1, False), (2, True)])
def test_an_instruction_with_two_addresses_counts_once_on_lgkmcnt(outstanding, races):
    stores = "ds_write_b32 v1, v0", "ds_write2st64_b32 v1, v0, v0 offset0:2 offset1:4"
    after = f"s_waitcnt lgkmcnt({outstanding})", "s_barrier", "ds_read_b32 v4, v2"
    assert bool(findings_of("lds-race", *stores, *after, lds=2048)) == races


@pytest.mark.parametrize(
    "lines",
    [
        ["ds_write_b32 v1, v0", "v_xor_b32 v2, 4, v1", "ds_read_b32 v4, v2"],
        ["ds_read_b32 v4, v1", "ds_read_b32 v5, v2"],
        ["ds_add_u32 v3, v0", "ds_max_u32 v3, v0"],
        ["ds_write_b8 v1, v0", "ds_write_b8 v2, v0 offset:1", "ds_read_u8 v4, v1"],
        ["ds_write_b32 v3, v3", "ds_read_b32 v4, v3"],
        [
            "ds_write_b32 v1, v0",
            "ds_nop",
            "s_waitcnt lgkmcnt(1)",
            "s_barrier",
            "ds_read_b32 v4, v2",
        ],
        [
            "ds_write_b32 v1, v0",
            "v_cmp_gt_u32 vcc, 64, v0",
            "s_cbranch_vccz 1f",
            BARRIER,
            "ds_read_b32 v4, v2",
            "1:",
        ],
    ],
    ids=[
        "one wave",
        "reads",
        "atomics",
        "other bytes",
        "the same value",
        "a counted wait",
        "a wave that ended",
    ],
)
def test_no_race(lines):
    assert not findings_of("lds-race", *lines)


def test_a_race_is_counted_once_a_wave_and_names_the_other():
    lines = "v_lshrrev_b32 v4, 6, v0", "ds_write_b32 v3, v4"
    ((finding, _),) = findings_of("lds-race", *lines, block=256, threads=1)
    assert finding.count == 3 * 3
    assert "writes LDS at offset 0, which wave 0 wrote" in str(finding)


TRANSFERS = {
    "buffer": "buffer_load_dword v1, s[8:11], 0 offen lds",
    "global": "global_load_dword v1, s[8:9] lds",
    "scratch": "scratch_load_dword v3, off lds",
    "store": "buffer_store_lds_dword s[8:11], 0 lds",
}
INTO_LDS, READ, WRITE = TRANSFERS["buffer"], "ds_read_b32 v4, v2", "ds_write_b32 v2, v0"


def races_of(*lines):
    """s[8:11] is a buffer, and M0 the wave's part of LDS. v2 lies in the other wave's part."""
    text = f"""
        s_add_u32 flat_scratch_lo, s2, s5
        s_addc_u32 flat_scratch_hi, s3, 0
        s_load_dwordx2 s[8:9], s[0:1], 0
        s_mov_b32 s10, 512
        s_mov_b32 s11, 0x20000
        v_lshlrev_b32 v1, 2, v0
        v_xor_b32 v2, 256, v1
        v_mov_b32 v3, 0
        v_readfirstlane_b32 s12, v1
        s_mov_b32 m0, s12
        {WAIT}
    """
    kernel = assembly(
        "\n".join([text, *lines, "s_endpgm"]),
        kernarg_size=8,
        group_segment_fixed_size=1024,
        private_segment_fixed_size=16,
        user_sgpr_flat_scratch_init=1,
        system_sgpr_private_segment_wavefront_offset=1,
    )
    run = kernel.launch(np.arange(128, dtype=np.uint32), grid=2, block=128, check=True)
    return [finding for finding in run.findings if finding.kind == "lds-race"]


@pytest.mark.parametrize("name", TRANSFERS)
def test_a_transfer_between_memory_and_lds_counts_on_vmcnt_alone(name):
    transfer, use = TRANSFERS[name], WRITE if name == "store" else READ
    assert not races_of(transfer, "s_waitcnt vmcnt(0)", "s_barrier", use)
    assert races_of(transfer, "s_waitcnt vmcnt(0)", use)
    [race] = races_of(transfer, BARRIER, use)
    assert f"{transfer.split()[0]} counts on vmcnt, not on lgkmcnt" in str(race)


@pytest.mark.parametrize(
    ("later", "count"),
    [
        (["global_load_dword v5, v1, s[8:9]", "global_store_dword v1, v0, s[8:9]"], 2),
        ([INTO_LDS.replace("lds", "offset:512 lds")], 1),
        (["ds_nop", "s_load_dword s13, s[0:1], 0"], 0),
    ],
)
def test_a_counted_wait_publishes_a_load_into_lds(later, count):
    assert not races_of(INTO_LDS, *later, f"s_waitcnt vmcnt({count})", "s_barrier", READ)
    assert races_of(INTO_LDS, *later, f"s_waitcnt vmcnt({count + 1})", "s_barrier", READ)


def test_a_load_into_lds_does_not_count_on_lgkmcnt():
    before = "ds_write_b32 v1, v0 offset:512", INTO_LDS
    assert races_of(*before, "s_waitcnt lgkmcnt(1)", "s_barrier", f"{READ} offset:512")
    assert not races_of(*before, BARRIER, f"{READ} offset:512")


def test_a_load_into_lds_must_wait_for_the_readers_of_what_it_replaces():
    assert races_of(READ, "s_waitcnt vmcnt(0)", "s_barrier", INTO_LDS)
    assert not races_of(READ, BARRIER, INTO_LDS)


@pytest.mark.parametrize("wait", ["vmcnt(0)", "lgkmcnt(0)"])
def test_an_atomic_publishes_only_the_loads_into_lds_that_were_waited_for(wait):
    meet = """
        v_mov_b32 v5, 1
        ds_add_u32 v3, v5 offset:512
        1: ds_add_rtn_u32 v6, v3, v3 offset:512
        s_waitcnt lgkmcnt(0)
        v_cmp_gt_u32 vcc, 128, v6
        s_cbranch_vccnz 1b
    """
    start = "ds_write_b32 v3, v3 offset:512", BARRIER, INTO_LDS
    assert bool(races_of(*start, f"s_waitcnt {wait}", meet, READ)) == (wait != "vmcnt(0)")


@pytest.mark.parametrize("which", [0, 1])
def test_sgemm_needs_both_its_barriers(which):
    parts = (EXAMPLES / "sgemm.cl").read_text().split("barrier(CLK_LOCAL_MEM_FENCE);")
    barriers = ["barrier(CLK_LOCAL_MEM_FENCE);"] * 2
    barriers[which] = ""
    kernel = gcnsim.load(built(parts[0] + barriers[0] + parts[1] + barriers[1] + parts[2], ".cl"))[
        "sgemm"
    ]
    a = np.zeros((32, 32), np.float32)
    run = kernel.launch(a, a, a.copy(), 32, grid=(2, 2), block=(16, 16), check=True)
    assert "lds-race" in {finding.kind for finding in run.findings}


SYNCHRONISED = """
#define SCOPE __HIP_MEMORY_SCOPE_WORKGROUP
extern "C" __global__ void locked(int *out) {
    __shared__ int lock, total;
    if (threadIdx.x == 0) lock = total = 0;
    __syncthreads();
    if (threadIdx.x % 64 == 0) {
        while (SOUND && atomicCAS(&lock, 0, 1)) {}
        __threadfence_block();
        total += threadIdx.x + 1;
        __hip_atomic_store(&lock, 0, __ATOMIC_RELEASE, SCOPE);
    }
    __syncthreads();
    *out = total;
}
extern "C" __global__ void swapped(int *out) {
    __shared__ int product;
    if (threadIdx.x == 0) product = 1;
    __syncthreads();
    int seen = product;
    if (!SOUND) atomicAdd(&product, seen);
    for (int old; SOUND && (old = atomicCAS(&product, seen, seen * 3)) != seen;) seen = old;
    __syncthreads();
    *out = product;
}
extern "C" __global__ void flagged(int *out) {
    __shared__ int ready, data[64];
    if (threadIdx.x == 0) ready = 0;
    __syncthreads();
    if (threadIdx.x >= 192) {
        data[threadIdx.x % 64] = threadIdx.x;
        __hip_atomic_store(&ready, 1, __ATOMIC_RELEASE, SCOPE);
    } else {
        while (SOUND && !__hip_atomic_load(&ready, __ATOMIC_ACQUIRE, SCOPE)) {}
        *out = data[63];
    }
}"""


@pytest.mark.parametrize("name", ["locked", "swapped", "flagged"])
@pytest.mark.parametrize("sound", [0, 1])
def test_locks_and_flags_order_waves(name, sound):
    kernel = hip(SYNCHRONISED, f"-DSOUND={sound}")[name]
    run = kernel.launch(np.zeros(1, np.int32), grid=2, block=256, check=True)
    assert any(finding.kind == "lds-race" for finding in run.findings) != sound


@pytest.mark.parametrize(
    ("access", "lanes"),
    [
        ("ds_write_b32 v1, v0", "lanes 50-63"),
        ("ds_read_b32 v4, v1", "lanes 50-63"),
        ("ds_add_u32 v1, v0 offset:4", "lanes 49-63"),
        ("ds_write_b64 v1, v[0:1]", "lanes 49-63"),
    ],
)
def test_bounds_are_what_was_asked_for_and_not_the_granule(access, lanes):
    ((finding, places),) = findings_of("lds-bounds", f"a: {access}", block=64, lds=200)
    assert ("a" in places, finding.count) == (True, 3)
    assert lanes in str(finding)
    assert not findings_of("lds-bounds", access, block=64, lds=200, shared=60)


def test_a_negative_address_is_shown_as_one():
    ((finding, _),) = findings_of(
        "lds-bounds", "v_add_u32 v1, -4, v1", "ds_read_b32 v4, v1", block=64
    )
    assert "at offset -4 of LDS" in str(finding)


@pytest.mark.parametrize(
    ("address", "access", "reported"),
    [
        (0xF00000, "ds_write_b64 v1, v[0:1] offset:4096", False),
        (0xF08000, "ds_write_b32 v1, v0", False),
        ("1.0", "ds_write_b32 v1, v0 offset:20224", False),
        ("1.0", "ds_read_b32 v4, v1", True),
        (0xF00000, "ds_read_b32 v4, v1", True),
        (0xE00000, "ds_write_b32 v1, v0", True),
        (0x1000000, "ds_write_b32 v1, v0", True),
    ],
)
def test_tensile_may_mask_a_store_with_its_address_out_of_range(address, access, reported):
    assert bool(findings_of("lds-bounds", f"v_mov_b32 v1, {address}", access)) == reported


def test_a_read_may_be_widened_to_its_alignment():
    assert not findings_of("lds-bounds", "ds_read_b128 v[4:7], v3", block=64, lds=12)


def test_one_translation_checks_grids_of_any_size(monkeypatch):
    code = "v_mov_b32 v1, 0\nds_write_b32 v1, v0\nds_write_b32 v5, v0\ns_endpgm"
    kernel = assembly(code, group_segment_fixed_size=1024)

    def counts(grid):
        run = kernel.launch(grid=grid, block=128, check=["lds-race", "uninitialized"], threads=2)
        return {finding.kind: finding.count / grid for finding in run.findings}

    alone = counts(1)
    monkeypatch.delattr(Races, "__init__")
    assert len(alone) == 2
    assert counts(500) == counts(3) == alone
