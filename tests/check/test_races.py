"""Races in global memory and between lanes: what is one, what is not, and what a finding says."""

import numpy as np
import pytest

import gcnsim
from tests.support.kernels import hip
from tests.support.twins import Twin, language, twin

pytestmark = pytest.mark.sampled


SOUND = {
    "stores of the same value": "data[i & 7] = 5; flags[0] = 1;",
    "a load after a store of the same value": """
        data[i & 63] = i & 63; FENCE; out[g * 128 + i] = data[i & 63 ^ 1];""",
    "a flag that is set if it was not": "if (g == 0 && i < 64 && !data[i & 1]) data[i & 1] = 1;",
    "the seed of a compare-and-swap": """
        for (int seen = data[i & 3], old; (old = CAS(data + (i & 3), seen, seen + 3)) != seen;)
            seen = old;""",
    "the poll of a flag": """
        if (g == 2) STORE(flags, 1, RELAXED); else while (!LOAD(flags, RELAXED)) {}""",
    "a volatile poll": "volatile GLOBAL int *f = flags; if (g == 2) *f = 1; else while (!*f) {}",
    "a store that meets only atomics": """
        if (g == 1 && i == 0) STORE(data, 7, RELAXED); else ADD(data, 1);""",
    "an atomic store and an atomic load": """
        if (g == 1) STORE(data + i, i, RELAXED);
        else out[g * 128 + i] = LOAD(data + i, RELAXED);""",
    "an early exit": """
        if (LOAD(flags, RELAXED)) return;
        if (data[i] + i == 70) STORE(flags, 1, RELAXED);""",
    "an update in place": "data[g * 128 + i] = data[g * 128 + i] * 3 + 1;",
    "a total that all lanes load before a barrier": """
        int total = data[g]; BARRIER; data[g] = total + 1;""",
    "an element that a whole wave divides": """
        GLOBAL float *x = (GLOBAL float *)data + g * 2 + i / 64; *x = (*x + 1) / (flags[0] + 3);""",
    "a look before a compare-and-swap": "if (!data[i & 3]) CAS(data + (i & 3), 0, g + 1);",
    "a scalar load that was widened": """
        typedef int Four __attribute__((ext_vector_type(4)));
        Four v = *(GLOBAL Four *)data;
        out[g * 128 + i] = v.x + v.y + v.z;
        if (g == 1 && i == 0) data[3] = 1;""",
    "a queue": "out[ADD(flags, 1)] = i;",
}  # fmt: skip


@language
@pytest.mark.parametrize("name", SOUND)
def test_no_finding(name, suffix):
    assert not twin(suffix, SOUND[name]).run(4, 128).findings


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_float_atomic_is_one_although_it_begins_with_a_load(level):
    kernel = twin(".hip", "atomicAdd((float *)data + (i & 3), 1.0f);", level)
    assert not kernel.run(4, 128).findings
    assert kernel.arrays[0].view(np.float32)[0] == 128


def test_a_warp_aggregated_atomic_shuffles_what_only_its_leader_has_set():
    body = """
        int first;
        if (i % 64 == 0) first = atomicAdd(flags, 64);
        out[__shfl(first, 0) + i % 64] = 1;"""
    kernel = twin(".hip", body)
    assert not kernel.run(2, 128).findings
    assert kernel.arrays[1][0] == kernel.arrays[2].sum() == 256


STORE, LOAD = "global_store_dword v1, v0, s[8:9]", "global_load_dword v4, v5, s[8:9]"
ACROSS = "v_xor_b32 v5, 256, v1"  # the other wave's dword


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (STORE, LOAD),
        ("global_load_dword v4, v1, s[8:9]", "global_store_dword v5, v0, s[8:9]"),
        (STORE, "global_store_dword v5, v0, s[8:9]"),
        ("global_atomic_add v1, v3, s[8:9]", LOAD),
        ("global_store_byte v1, v0, s[8:9] offset:3", "global_load_ushort v4, v5, s[8:9] offset:2"),
        (
            "buffer_store_dword v0, v1, s[16:19], 0 offen",
            "buffer_load_dword v5, s[16:19], 0 offen lds",
        ),
    ],
)
def test_a_barrier_orders_the_waves_of_a_workgroup(first, second):
    buffer = "s_mov_b64 s[16:17], s[8:9]; s_mov_b32 s18, 512; s_mov_b32 s19, 0x20000"
    start = f"{ACROSS}; {buffer}; v_readfirstlane_b32 s20, v1; s_mov_b32 m0, s20".replace(
        "; ", "\n"
    )
    assert Twin(".s", f"{start}\na: {first}\nb: {second}").blames(1, 128) == {("race", "a", "b")}
    assert not Twin(".s", f"{start}\n{first}\ns_barrier\n{second}").blames(1, 128)


@pytest.mark.parametrize(("records", "races"), [(1024, True), (1020, False), (1012, False)])
@pytest.mark.parametrize("threads", [1, 2])
def test_only_the_dwords_of_a_wide_buffer_store_that_are_in_range_race(records, races, threads):
    text = f"""
        s_mov_b64 s[16:17], s[8:9]
        s_mov_b32 s18, {records}
        s_mov_b32 s19, 0x20000
        v_lshlrev_b32 v4, 4, v0
        s_cmp_eq_u32 s2, 0
        s_cbranch_scc1 1f
        a: buffer_store_dwordx4 v[0:3], v4, s[16:19], 0 offen
        s_endpgm
        1:
        b: global_load_dword v5, v2, s[8:9] offset:1020"""
    assert Twin(".s", text).blames(2, 64, threads=threads) == (
        {("race", "a", "b")} if races else set()
    )


@pytest.mark.parametrize("memory", ["race", "lds-race"])
def test_lanes_conflict_in_assembly(memory):
    store, load = {
        "race": ("global_store_dword v2, {}, s[8:9]", "global_load_dword v4, v2, s[8:9]"),
        "lds-race": ("ds_write_b32 v2, {}", "ds_read_b32 v4, v2"),
    }[memory]
    update = f"{store.format('v3')}\na: {load}\ns_waitcnt 0\nv_add_u32 v4, 1, v4\nb: {store}"
    assert Twin(".s", "a: " + store.format("v0")).blames(1, 64) == {(memory, "a")}
    assert Twin(".s", update.format("v4")).blames(1, 64) == {(memory, "a", "b")}
    assert not Twin(".s", update.format("v4")).blames(1, 1)
    assert not Twin(".s", update.format("v2")).blames(1, 64)


@pytest.mark.parametrize("item", [1, 65])
@pytest.mark.parametrize("options", [{}, {"timing": True}], ids=str)
def test_a_hoisted_load_races_only_in_a_wave_that_selects_it(item, options):
    text = f"""
        v_cmp_eq_u32 vcc, 0, v0
        s_and_saveexec_b64 s[14:15], vcc
        a: global_store_dword v2, v3, s[8:9]
        s_mov_b64 exec, s[14:15]
        b: global_load_dword v4, v2, s[8:9]
        v_cmp_eq_u32 vcc, {item}, v0
        s_waitcnt 0
        v_cndmask_b32 v4, 0, v4, vcc
        global_store_dword v1, v4, s[12:13]"""
    assert Twin(".s", text).blames(1, 128, **options) == (
        {("race", "a", "b")} if item > 63 else set()
    )


def test_a_race_names_both_instructions_both_waves_and_the_element():
    source = """
        extern "C" __global__ void k(float *grid, float *out) {
            if (blockIdx.x == 1 && threadIdx.x == 70) grid[23] = 1;
            if (blockIdx.x == 2) out[threadIdx.x] = grid[threadIdx.x];
        }"""
    arrays = np.zeros((16, 10), np.float32), np.zeros(128, np.float32)
    with pytest.raises(gcnsim.CheckError) as raised:
        hip(source, "-g")["k"].launch(*arrays, grid=3, block=128, threads=1)
    [race] = map(str, raised.value.findings)
    for part in ["test.hip:3", "test.hip:4", "(1,0,0) wave 1", "(2,0,0) wave 0 lane 23"]:
        assert part in race
    assert "element [2, 3] of argument 0" in race


def test_a_race_names_a_variable():
    source = '__device__ int total[4]; extern "C" __global__ void k() { total[2] = blockIdx.x; }'
    [race] = hip(source)["k"].launch(grid=2, block=1, check=True).findings
    assert "offset 8 of the variable total" in str(race)


def test_an_array_that_is_passed_twice_is_written():
    kernel = twin(".hip", "out[g * 64 + i] = data[g * 64 + i + 64];").kernel
    a, b = np.zeros((2, 512), np.int32)
    for out, races in (b, False), (a, True), (b, False), (a[100:], True), (a[256:], False):
        assert bool(kernel.launch(a, None, out, grid=2, block=64, check=True).findings) == races


def test_a_store_through_a_loaded_pointer_may_reach_any_array():
    kernel = twin(".hip", "if (g) (*(int **)flags)[i] = 1; else out[i] = data[i];").kernel
    data, out = np.zeros((2, 64), np.int32)
    table = np.array([gcnsim.address_of(data)], np.uint64).view(np.int32)
    assert kernel.launch(data, table, out, grid=2, block=64, threads=1, check=True).findings


@language
def test_a_race_that_a_skipped_barrier_causes_is_blamed_on_it(suffix):
    body = """
        data[i] = i; // store
        if (i < 128) BARRIER; // barrier
        out[i] = data[255 - i]; // load
        flags[i & 63] = i; // unrelated"""
    kernel = twin(suffix, body)
    barrier, unrelated = kernel.run(1, 256).findings
    assert (barrier.kind, kernel.name_of(unrelated.pc)) == ("barrier", "unrelated")
    assert "racing" in str(barrier)
    assert ("race", "load", "store") in kernel.blames(1, 256, ignore=["barrier"])


def test_each_byte_that_a_wave_stored_is_remembered():
    stores = "\n".join(f"global_store_byte v1, v0, s[8:9] offset:{n}" for n in range(4))
    only_the_first = "v_cmp_gt_u32 vcc, 64, v0\ns_cbranch_vccz 1f"
    text = f"{only_the_first}\n{stores}\ns_endpgm\n1: global_load_ubyte v4, v2, s[8:9]"
    assert Twin(".s", text).run(1, 128).findings
