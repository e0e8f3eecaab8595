"""Undefined data in global memory, and what a shuffle takes from an inactive lane."""

import numpy as np
import pytest

import gcnsim
from tests.support.checks import lines_blamed, lines_marked
from tests.support.hostcalls import with_rocm
from tests.support.kernels import assembly, hip, listing_of, opencl

WAVE = {"grid": 1, "block": 64}
KERNELS = """
KERNEL copy(GLOBAL int *out, GLOBAL const int *in, int first) {
    int value = in[first + ID];  // copy: loaded
    out[ID] = value;  // copy: at
}

KERNEL fill(GLOBAL char *out) { out[ID] = 1; }

// One store writes both members, of which the second is undefined unless LDS was `filled`.
typedef int pair __attribute__((ext_vector_type(2)));
KERNEL padding(GLOBAL int *out, volatile GLOBAL pair *pairs, int filled) {
    SHARED volatile int table[64];
    if (filled) table[ID] = 1;
    pairs[ID] = (pair){1, table[ID]};
    int second = ((volatile GLOBAL int *)pairs)[2 * ID + 1];  // padding: loaded
    out[ID] = second;  // padding: at
}

KERNEL sum(GLOBAL int *out, int lanes, int guarded) {
    int total = ID;
    _Pragma("nounroll") for (int by = 32; by; by /= 2) {
        int above = DOWN(total, by);
        if (!guarded || ID + by < lanes) total += above;
    }
    if (ID == 0)
        *out = total;  // sum: at
}
"""
HIP = """#define KERNEL extern "C" __global__ void
#define GLOBAL
#define SHARED __shared__
#define ID threadIdx.x
#define DOWN __shfl_down
#line 1
"""
OPENCL = """#define KERNEL kernel void
#define GLOBAL global
#define SHARED local
#define ID get_local_id(0)
#define DOWN sub_group_shuffle_down
#line 1
"""


@pytest.fixture(params=["hip", "opencl"])
def module(request):
    return hip(HIP + KERNELS, "-g") if request.param == "hip" else opencl(OPENCL + KERNELS, "-g")


def copied(module, address, first=0):
    return (
        module["copy"].launch(np.zeros(64, np.int32), address, first, **WAVE, check=True).findings
    )


def test_an_allocation_is_undefined_until_the_host_writes_it(module):
    address = module.device.allocations.allocate(512).address
    (finding,) = copied(module, address)
    assert "a device allocation" in finding.message
    assert lines_blamed(finding) == lines_marked(KERNELS, "copy")
    module.device.allocations.shadows[address][8:264] = 0xFF
    assert "lanes 0-1" in copied(module, address)[0].message
    assert not copied(module, address, 2)
    assert "lane 63" in copied(module, address, 3)[0].message
    module.device.allocations.forget_shadows(module.device.allocations.all())
    assert not copied(module, address, 64)
    assert not module.device.allocations.shadows


def test_an_allocation_is_undefined_until_a_kernel_writes_it(module):
    address = module.device.allocations.allocate(256).address
    module["fill"].launch(address, grid=1, block=200)
    assert "lanes 50-63" in copied(module, address)[0].message
    module["fill"].launch(address + 200, grid=1, block=56, check=False)
    assert not copied(module, address)


@pytest.mark.parametrize("first", [0, 1, 4001])
def test_exactly_the_bytes_that_were_stored_are_defined(module, first):
    address = module.device.allocations.allocate(8192).address + first
    module["fill"].launch(address + 4, grid=1, block=248)
    assert "lanes 0, 63" in copied(module, address)[0].message
    module["copy"].launch(address, np.zeros(64, np.int32), 0, **WAVE)
    assert not copied(module, address)
    assert "lane 63" in copied(module, address, 1)[0].message


def test_undefined_data_that_is_stored_to_an_array_and_loaded_again(module):
    out, pairs = np.zeros(64, np.int32), np.zeros(128, np.int32)
    (finding,) = module["padding"].launch(out, pairs, 0, **WAVE, check=True).findings
    assert "the kernel had stored undefined data" in finding.message
    assert lines_blamed(finding) == lines_marked(KERNELS, "padding")
    assert not copied(module, pairs)  # the host may have changed it since
    assert not module["padding"].launch(out, pairs, 1, **WAVE).findings


@pytest.mark.parametrize("lanes", [40, 63])
def test_a_reduction_in_a_partial_wave_must_discard_what_it_takes_from_beyond(module, lanes):
    out = np.zeros(1, np.int32)
    module["sum"].launch(out, lanes, 1, grid=1, block=lanes)
    assert out[0] == sum(range(lanes))
    module["sum"].launch(out, 64, 0, **WAVE)
    (finding,) = module["sum"].launch(out, lanes, 0, grid=1, block=lanes, check=True).findings
    assert "an inactive lane" in finding.message
    assert "ds_bpermute_b32" in finding.message
    assert lines_blamed(finding)["at"] == lines_marked(KERNELS, "sum")["at"]


def test_rocm_s_own_reduction_may_rely_on_the_zeros_of_inactive_lanes():
    source = """extern "C" __device__ int __ockl_wfred_add_i32(int);
        extern "C" __global__ void k(int *out) { *out = __ockl_wfred_add_i32(threadIdx.x); }"""
    out = np.zeros(1, np.int32)
    gcnsim.load(with_rocm(source))["k"].launch(out, grid=1, block=40)
    assert out[0] == sum(range(40))


def blamed(lines, block=64):
    """s[4:5] is an array, s[6:7] a new allocation, and v1 four times the lane. v5 is stored."""
    start = "s_load_dwordx4 s[4:7], s[0:1], 0\nv_lshlrev_b32 v1, 2, v0\nv_lshlrev_b32 v2, 3, v0"
    end = "global_store_dword v1, v5, s[4:5] offset:1024  // at", "s_endpgm"
    body = "\ns_waitcnt 0\ns_nop 7\n".join([start, *lines, *end])
    kernel = assembly(body, "-g")
    arguments = (
        np.zeros(512, np.int32),
        np.uint64(kernel.module.device.allocations.allocate(512).address),
    )
    run = kernel.launch(*arguments, grid=1, block=block, check=["uninitialized"])
    text = listing_of(body).splitlines()
    return [
        [text[line - 1].partition("// ")[2] for line in lines_blamed(finding).values()]
        for finding in run.findings
    ]


LOAD = "global_load_dword v5, v1, s[6:7]  // source"
DESCRIPTOR = "s_mov_b64 s[8:9], s[6:7]\ns_mov_b32 s10, 512\ns_mov_b32 s11, 0x24fac"
# The kernel, and the line that mends it, which goes before its last.
LISTINGS = {
    "a load": ([LOAD], "global_store_dword v1, v0, s[6:7]"),
    "a byte": (
        [
            "global_store_byte v1, v0, s[6:7]",
            "global_load_sbyte v5, v1, s[6:7] offset:1  // source",
        ],
        "global_store_short v1, v0, s[6:7]",
    ),
    "a sum": (
        ["global_atomic_add v1, v0, s[6:7]", LOAD],
        "global_atomic_swap v1, v0, s[6:7]",
    ),
    "a scalar load": (
        ["s_load_dword s8, s[6:7], 0  // source\ns_waitcnt 0\nv_mov_b32 v5, s8"],
        "s_store_dword s4, s[6:7], 0",
    ),
    "a buffer": (
        [DESCRIPTOR, "buffer_load_dword v5, v1, s[8:11], 0 offen  // source"],
        "buffer_store_format_x v0, v1, s[8:11], 0 offen",
    ),
    "padding": (
        [
            "v_mov_b32 v6, 0\nglobal_store_dwordx2 v2, v[6:7], s[4:5]",
            "global_load_dword v5, v2, s[4:5] offset:4  // source",
        ],
        "global_store_dword v2, v0, s[4:5] offset:4",
    ),
    "a shuffle": (
        ["v_add_u32 v6, 4, v1\ns_mov_b32 exec_hi, 0", "ds_bpermute_b32 v5, v6, v0  // source"],
        "v_and_b32 v6, 0x7f, v6",
    ),
}


@pytest.mark.parametrize(("lines", "mend"), LISTINGS.values(), ids=LISTINGS)
def test_assembly(lines, mend):
    assert blamed(lines) == [["at", "source"]]
    assert not blamed([*lines[:-1], mend, lines[-1]])


@pytest.mark.parametrize(
    "line",
    [
        "ds_swizzle_b32 v5, v0 offset:swizzle(SWAP, 16)",
        "ds_permute_b32 v5, v2, v0",
        "v_mov_b32_dpp v5, v0 row_shl:1 bound_ctrl:0",
    ],
)
def test_the_zeros_that_only_machine_code_can_ask_for_are_defined(line):
    assert not blamed([line], block=9)


def test_a_scalar_load_from_an_array_whose_address_was_taken_is_defined():
    kernel = assembly("""
        s_load_dwordx2 s[4:5], s[0:1], 0
        s_waitcnt 0
        s_load_dword s6, s[4:5], 0
        s_waitcnt 0
        s_cmp_eq_u32 s6, 0
        s_cbranch_scc1 0
        s_endpgm""")
    array = np.zeros(4, np.int32)
    assert not kernel.launch(np.uint64(gcnsim.address_of(array)), **WAVE).findings
