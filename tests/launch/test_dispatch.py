"""The state in which a wave starts, as LLVM's AMDGPUUsage describes it."""

import numpy as np
import pytest

import gcnsim
from tests.support import oracles
from tests.support.kernels import assembly, example, opencl

IDS = """
kernel void ids(global uint *out) {
    size_t x = get_global_id(0) - get_global_offset(0), y = get_global_id(1) - get_global_offset(1);
    size_t z = get_global_id(2) - get_global_offset(2);
    out += ((z * get_global_size(1) + y) * get_global_size(0) + x) * 22;
    for (int d = 0; d < 3; d++) {
        *out++ = get_global_id(d); *out++ = get_local_id(d); *out++ = get_group_id(d);
        *out++ = get_local_size(d); *out++ = get_num_groups(d); *out++ = get_global_size(d);
        *out++ = get_enqueued_local_size(d);
    }
    *out = get_work_dim();
}
"""


def expected_ids(size, block, offset):
    z, y, x = np.indices(size[::-1])
    columns = []
    for i, n, b, o in zip((x, y, z), size, block, offset, strict=True):
        columns += [i + o, i % b, i // b, np.minimum(b, n - i // b * b), -(-n // b), n, b]
    return np.stack(np.broadcast_arrays(*columns, 3), axis=-1)


@pytest.mark.parametrize("version", [4, 5, 6])
@pytest.mark.parametrize(
    ("size", "block"),
    [((12, 10, 6), (6, 5, 3)), ((13, 7, 5), (8, 4, 3)), ((200, 1, 2), (70, 1, 1))],
)
def test_ids_and_sizes(version, size, block):
    out = np.zeros((*size[::-1], 22), np.uint32)
    kernel = opencl(IDS, f"-mcode-object-version={version}")["ids"]
    kernel.launch(out, global_size=size, block=block, global_offset=(100, 20, 3))
    assert np.array_equal(out, expected_ids(size, block, (100, 20, 3)))


def test_ids_through_rocms_own_library(tmp_path):
    (tmp_path / "ids.cl").write_text(IDS)
    kernel = gcnsim.load(tmp_path / "ids.cl", compiler=oracles.program("clang-19"))["ids"]
    out = np.zeros((6, 10, 12, 22), np.uint32)
    kernel.launch(out, grid=(2, 2, 2), block=(6, 5, 3))
    assert np.array_equal(out, expected_ids((12, 10, 6), (6, 5, 3), (0, 0, 0)))


def test_user_and_system_sgprs():
    stores = "\n".join(f"s_store_dword s{n}, s[20:21], {4 * n}" for n in range(20))
    kernel = assembly(
        f"""
        s_load_dwordx2 s[20:21], s[8:9], 0
        s_load_dwordx8 s[24:31], s[4:5], 0
        s_mul_i32 s22, s17, 3
        s_add_u32 s22, s22, s16
        s_lshl2_add_u32 s22, s22, s15
        s_mul_i32 s22, s22, 112  // the offset of this workgroup's row
        s_waitcnt lgkmcnt(0)
        s_add_u32 s20, s20, s22
        s_addc_u32 s21, s21, 0
        {stores}
        s_store_dwordx4 s[24:27], s[20:21], 80
        s_store_dwordx4 s[28:31], s[20:21], 96
        s_dcache_wb
        s_endpgm""",
        user_sgpr_private_segment_buffer=1,
        user_sgpr_dispatch_ptr=1,
        user_sgpr_queue_ptr=1,
        user_sgpr_dispatch_id=1,
        user_sgpr_flat_scratch_init=1,
        user_sgpr_private_segment_size=1,
        system_sgpr_workgroup_id_y=1,
        system_sgpr_workgroup_id_z=1,
        system_sgpr_workgroup_info=1,
        system_sgpr_private_segment_wavefront_offset=1,
        private_segment_fixed_size=32,
        group_segment_fixed_size=100,
    )
    rows = np.zeros((24, 28), np.uint32)
    kernel.launch(rows, grid=(4, 3, 2), block=(5, 6, 2), shared=28, threads=1)
    s = rows[-1]
    assert [s[0], s[1] & 0xFFFF] == [s[12], s[13]]  # both are the scratch base
    assert s[14] == 32
    assert s[15:19].tolist() == [
        3,
        2,
        1,
        1 << 31 | 1,
    ]  # the last workgroup; its first and only wave
    packet = s[20:]
    assert packet.view(np.uint16)[1:5].tolist() == [3, 5, 6, 2]
    assert packet[3:].tolist() == [20, 18, 4, 32, 128]


def test_a_partial_wave_starts_with_only_its_own_lanes():
    kernel = assembly("""
        s_load_dwordx2 s[4:5], s[0:1], 0
        v_lshlrev_b32 v0, 2, v0
        s_bcnt1_i32_b64 s6, exec
        v_mov_b32 v1, s6
        s_waitcnt lgkmcnt(0)
        global_store_dword v0, v1, s[4:5]
        s_endpgm""")
    out = np.zeros(128, np.uint32)
    kernel.launch(out, grid=1, block=70)
    assert out.tolist() == [64] * 64 + [6] * 6 + [0] * 58


def test_local_arguments_get_separate_lds_after_the_static():
    kernel = opencl("""
        kernel void k(global int *out, local char *a, local int4 *b) {
            local int fixed[3];
            int i = get_local_id(0);
            fixed[i] = 100 + i; a[i] = 10 + i; b[i] = 1000 * i;
            barrier(CLK_LOCAL_MEM_FENCE);
            out[i] = fixed[2 - i] + a[2 - i] + b[2 - i].w + (size_t)b % 16;
        }""")["k"]
    out = np.zeros(3, np.int32)
    kernel.launch(out, 3, 48, grid=1, block=3)
    assert out.tolist() == [2114, 1112, 110]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"block": 64}, "either grid"),
        ({"grid": 1, "global_size": 64, "block": 64}, "either grid"),
        ({"grid": 1}, "give block"),
        ({"grid": 0, "block": 64}, "grid must be at least 1, not 0"),
        ({"grid": 1.5, "block": 64}, "whole number, not 1.5"),
        ({"grid": (1, 1, 1, 1), "block": 64}, "one to three"),
        ({"grid": 1, "block": 512}, "at most 256 work-items, not 512"),
        ({"grid": 2**30, "block": 64}, "along an axis"),
        ({"grid": (2**20, 2**20), "block": 64}, "4,294,967,296 workgroups"),
        ({"grid": 1, "block": 64, "shared": 65537}, "65,537 bytes of LDS"),
        ({"grid": 1, "block": 64, "stack": 131_057}, "the limit is 131,056"),
        ({"grid": 1, "block": 64, "threads": 0}, "threads must be at least 1"),
        ({"grid": 1, "blocks": 64}, "no keyword blocks"),
        ({"grid": 1, "block": 64, "timing": "mi100.toml"}, "or a gcnsim.Machine"),
    ],
)
def test_refused_launches(options, message):
    a = np.zeros(64, np.float32)
    with pytest.raises(gcnsim.LaunchError, match=message):
        example("vadd.cl").launch(a, a, a, 64, **options)


def test_the_largest_scratch_frame_is_accepted_on_a_large_grid():
    kernel = assembly("s_endpgm", private_segment_fixed_size=131_056)
    assert kernel.launch(grid=1000, block=256).instructions == 4000


def test_a_workgroup_that_no_compute_unit_holds_is_refused():
    with pytest.raises(gcnsim.LaunchError, match="too many VGPRs"):
        assembly("s_endpgm", next_free_vgpr=256).launch(grid=1, block=512)


def test_a_required_block_is_the_default_and_the_only_choice():
    kernel = opencl("""
        __attribute__((reqd_work_group_size(32, 4, 1)))
        kernel void k(global int *count) { atomic_inc(count); }""")["k"]
    count = np.zeros(1, np.int32)
    kernel.launch(count, grid=2)
    assert count[0] == 256
    with pytest.raises(gcnsim.LaunchError, match=r"requires a block of \(32, 4, 1\)"):
        kernel.launch(count, grid=2, block=128)
