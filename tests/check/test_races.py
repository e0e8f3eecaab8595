"""Races in global memory, and between lanes. Each faulty kernel has a sound twin."""

import numpy as np
import pytest

import gcnsim
import instrument
from gcnsim.check.races.observer import Races
from gcnsim.device.running import RunningDispatch
from gcnsim.engine.execute.dispatch import Schedule
from tests.support.kernels import hip
from tests.support.twins import Twin

pytestmark = pytest.mark.sampled

WORDS = {
    ".hip": {
        "BARRIER": "__syncthreads()",
        "LOCAL": "__shared__",
        "GLOBAL": "",
        "FENCE": "__threadfence()",
        "ADD": "atomicAdd",
        "CAS": "atomicCAS",
        "LOAD(p, order)": "__hip_atomic_load(p, order, __HIP_MEMORY_SCOPE_AGENT)",
        "STORE(p, x, order)": "__hip_atomic_store(p, x, order, __HIP_MEMORY_SCOPE_AGENT)",
    },
    ".cl": {
        "BARRIER": "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
        "LOCAL": "local",
        "GLOBAL": "global",
        "FENCE": '__builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent")',
        "ADD": "atomic_add",
        "CAS": "atomic_cmpxchg",
        "LOAD(p, order)": "atomic_load_explicit((global atomic_int *)(p), order)",
        "STORE(p, x, order)": "atomic_store_explicit((global atomic_int *)(p), x, order)",
    },
}
language = pytest.mark.parametrize("suffix", WORDS)


def twin(suffix, body, *options, sound=True):
    orders = {order: f"__ATOMIC_{order}" for order in ("RELAXED", "ACQUIRE", "RELEASE")}
    macros = {**WORDS[suffix], **orders, "SOUND": int(sound)}
    return Twin(suffix, "".join(f"#define {k} {v}\n" for k, v in macros.items()) + body, *options)


# name: workgroups, work-items, the kinds of finding in the faulty twin, and the body
TWINS = {
    "a counter": (64, 64, {"race"}, """
        if (i == 0) { if (SOUND) ADD(data, 1); else data[0] += 1; }"""),
    "waves of a workgroup": (1, 256, {"race"}, """
        data[i] = i;
        if (SOUND) BARRIER;
        out[i] = data[255 - i];"""),
    "a read, and then another wave's write": (1, 128, {"race"}, """
        int x = i < 64 ? data[i + 64] : 0;
        if (SOUND) BARRIER;
        data[i] = x + i;"""),
    "a barrier does not order workgroups": (2, 64, {"race"}, """
        data[g * 64 + i] = i;
        BARRIER;
        out[g * 64 + i] = data[(SOUND ? g : 1 - g) * 64 + 63 - i];"""),
    "only the last workgroup writes": (40, 64, {"race"}, """
        out[g * 64 + i] = data[g * 64 + i * 37 % 64];
        if (g == groups - 1 && i == 0) (SOUND ? flags : data)[70] = 1;"""),
    "bytes of one dword": (4, 64, {"race"}, """
        ((GLOBAL char *)data)[i * 4 + (SOUND ? g : g & 2)] = g + 1;"""),
    "a plain load and an atomic": (3, 64, {"race"}, """
        if (g) ADD(data + i, 1); else out[i] = data[SOUND ? i + 64 : i];"""),
    "a store and an atomic, whose outcome is loaded": (1, 128, {"race"}, """
        if (i == 100) data[0] = 5;
        if (SOUND) BARRIER;
        ADD(data + (i & 1), 1);
        BARRIER;
        out[i] = data[i & 1];"""),
    "a flag that is cleared, and then set by all": (1, 128, {"race"}, """
        if (i == 0) data[0] = 0;
        if (SOUND) BARRIER;
        if (flags[i] + i & 1) data[0] = 1;"""),
    "the same in LDS": (1, 128, {"lds-race"}, """
        LOCAL int any;
        if (i == 0) any = 0;
        if (SOUND) BARRIER;
        if (flags[i] + i & 1) any = 1;
        BARRIER;
        out[i] = any;"""),
    "a read before stores of the same value": (1, 128, {"race"}, """
        if (i < 64) out[i] = data[i & 1];
        if (SOUND) BARRIER;
        data[i & 1] = 1;"""),
    "a read of what only others have stored": (3, 64, {"race"}, """
        data[SOUND || g < 2 ? 0 : 1] = data[2 + flags[i]] = 1;
        out[g * 64 + i] = data[flags[i + 64]];"""),
    "a sum that the slowest wave reads": (1, 128, {"race"}, """
        if (i == 0) data[0] = 0;
        BARRIER;
        for (int n = 0; n < (i < 64 ? 3 : 1) + flags[0]; n++) ADD(data + (i & 1), 1);
        if (SOUND) BARRIER;
        if (i < 2) out[i] = data[i];"""),
    "volatile data": (1, 128, {"race"}, """
        volatile GLOBAL int *v = data;
        v[i] = i;
        if (SOUND) BARRIER;
        out[i] = v[127 - i];"""),
    "a volatile reduction in the last wave": (1, 128, {"lds-race"}, """
        LOCAL int sums[128];
        sums[i] = 0;
        BARRIER;
        sums[i] = i;
        if (SOUND) BARRIER;
        volatile __typeof__(*sums) *v = sums;
        if (i < 64) { v[i] += v[i + 64]; v[i] += v[i + 32]; out[i] = v[0]; }"""),
    "a counter that is cleared late": (1, 128, {"lds-race"}, """
        LOCAL int count;
        if (i == 0) count = 0;
        if (SOUND) BARRIER;
        int place = ADD(&count, 1);
        if (place < 100 && place >= 0) out[place] = i;"""),
    "lanes store different values": (1, 64, {"race"}, """
        data[i / 2] = SOUND ? i / 2 : i;"""),
    "lanes lose updates": (1, 64, {"race"}, """
        if (SOUND) ADD(data + (i & 3), 1); else data[i & 3] += 1;"""),
    "all lanes lose updates": (1, 64, {"race"}, """
        if (!SOUND || i == 0) data[0] += 1;"""),
    "lanes store different values to LDS": (1, 64, {"lds-race"}, """
        LOCAL int tile[64];
        tile[i / 2] = SOUND ? i / 2 : i;
        BARRIER;
        out[i] = tile[i & 31];"""),
    "lanes lose updates in LDS": (1, 64, {"lds-race"}, """
        LOCAL int bins[64];
        bins[i] = 0;
        BARRIER;
        if (SOUND) ADD(bins + (data[i] + i & 3), 1); else bins[data[i] + i & 3] += 1;
        BARRIER;
        out[i] = bins[i];"""),
    "an atomic on another address does not order LDS": (1, 128, {"lds-race"}, """
        LOCAL int tile[64], counts[2];
        if (i < 2) counts[i] = 0;
        BARRIER;
        if (i < 64) { tile[i] = i; FENCE; ADD(counts, 1); }
        else {
            while (ADD(counts + !SOUND, 0) < 64 * SOUND - flags[0]) {}
            FENCE;
            out[i] = tile[i - 64];
        }"""),
    "a ticket does not order LDS": (1, 256, {"lds-race"}, """
        volatile LOCAL int tile[256];
        tile[i] = i;
        int ticket = ADD(flags, 1);
        if (SOUND) BARRIER;
        out[i] = ticket + tile[i >= 64 ? i - 64 : i];"""),
    "a flag without a release": (2, 64, {"coherence"}, """
        if (g) { data[i] = i; STORE(flags, 1, SOUND ? RELEASE : RELAXED); }
        else { while (!LOAD(flags, ACQUIRE)) {} out[i] = data[i]; }"""),
    "a flag without an acquire": (2, 64, {"coherence"}, """
        if (g) { data[i] = i; STORE(flags, 1, RELEASE); }
        else { while (!LOAD(flags, SOUND ? ACQUIRE : RELAXED)) {} out[i] = data[i]; }"""),
    "another workgroup's flag": (3, 64, {"race"}, """
        if (g) { data[g * 64 + i] = i; STORE(flags + g, 1, RELEASE); }
        else { while (!LOAD(flags + 1, ACQUIRE)) {} out[i] = data[128 - 64 * SOUND + i]; }"""),
    "data after its flag": (2, 64, {"race"}, """
        if (g) { data[i] = i; STORE(flags, 1, RELEASE); FENCE; data[i + 64 * SOUND] = 7; }
        else { while (!LOAD(flags, ACQUIRE)) {} out[i] = data[i]; }"""),
    "a lock": (8, 128, {"race"}, """
        if (i % 64 == 0) {
            while (CAS(flags + (SOUND ? 0 : g & 1), 0, 1)) {}
            FENCE;
            data[i / 128] += 1;
            STORE(flags + (SOUND ? 0 : g & 1), 0, RELEASE);
        }"""),
    "the last workgroup reduces": (20, 128, {"coherence"}, """
        LOCAL int is_last;
        if (i == 0) { data[g] = g; if (SOUND) FENCE; is_last = ADD(flags, 1) == groups - 1; }
        BARRIER;
        if (is_last && i < groups) out[i] = ((volatile GLOBAL int *)data)[i];
        if (is_last && i == 0) flags[0] = 0;"""),
    "a chained scan": (30, 128, {"coherence"}, """
        if (g && i == 0) while (!LOAD(flags + g - 1, SOUND ? ACQUIRE : RELAXED)) {}
        BARRIER;
        data[g * 128 + i] = g ? data[g * 64 - 64 + i] + data[127 - i] : 1;
        BARRIER;
        if (i == 0) STORE(flags + g, 1, RELEASE);"""),
}  # fmt: skip


@language
@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize("sound", [False, True], ids=["faulty", "sound"])
def test_twins(name, sound, suffix):
    grid, block, kinds, body = TWINS[name]
    findings = twin(suffix, body, sound=sound).run(grid, block).findings
    assert {each.kind for each in findings} == (set() if sound else kinds), findings


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize("sound", [False, True], ids=["faulty", "sound"])
def test_the_verdict_is_the_same_in_any_schedule(name, sound):
    grid, block, kinds, body = TWINS[name]
    kernel, shape = twin(".hip", body, sound=sound), {"grid": grid, "block": block}
    runs = [kernel.run(**shape, threads=threads) for threads in (1, 4)]
    runs.append(kernel.run(**shape, timing=True))
    for turn in (1, 7):
        arrays = [np.zeros_like(each) for each in kernel.arrays]
        launch = kernel.kernel.describe(arrays, shape | {"threads": 1, "check": True})
        schedule = Schedule(turn=turn, window=grid)
        runs.append(RunningDispatch(kernel.kernel.module.device, launch, schedule=schedule).run())
    assert [{each.kind for each in run.findings} for run in runs] == [set() if sound else kinds] * 5


@pytest.mark.parametrize("name", TWINS)
def test_sound_code_has_no_finding_unoptimised(name):
    grid, block, _, body = TWINS[name]
    assert not twin(".hip", body, "-O0").run(grid, block).findings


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


@pytest.mark.parametrize(
    "body",
    [
        """if (g && i == 0) while (!LOAD(flags + g - 1, ACQUIRE)) {}
        BARRIER;
        if (g) out[g] = data[0] + i / 128; else data[i] = 1;
        BARRIER;
        if (i == 0) STORE(flags + g, 1, RELEASE);""",
        """LOCAL int is_last;
        if (i == 0) { data[g] = g; FENCE; is_last = ADD(flags, 1) == groups - 1; FENCE; }
        BARRIER;
        for (int n = groups - 1 - i; is_last && n >= 0; n -= 64) out[n] = data[n];""",
    ],
    ids=["all read what the first wrote", "the last reads what all wrote"],
)
def test_the_order_between_workgroups_is_searched_in_linear_time(monkeypatch, body):
    check = races_of(monkeypatch, body, *np.zeros((3, 4096), np.int32), grid=4000, block=64)
    assert 0 < check.steps_searched < 20 * 4000


@pytest.mark.parametrize("tool", instrument.TOOLS)
@pytest.mark.parametrize("name", ["a counter", "a lock", "waves of a workgroup"])
@pytest.mark.parametrize("sound", [False, True], ids=["faulty", "sound"])
def test_a_tool_neither_adds_a_race_nor_hides_one(tool, name, sound):
    grid, block, kinds, body = TWINS[name]
    original = twin(".hip", body, sound=sound).kernel
    patched = instrument.apply(original.module, tool)["k"]
    verdict = gcnsim.compare(
        original, patched, *np.zeros((3, 256), np.int32), grid=grid, block=block
    )
    assert verdict.equivalent, verdict
    assert {each.kind for each in verdict.other.findings} == (set() if sound else kinds)


def test_each_byte_that_a_wave_stored_is_remembered():
    stores = "\n".join(f"global_store_byte v1, v0, s[8:9] offset:{n}" for n in range(4))
    only_the_first = "v_cmp_gt_u32 vcc, 64, v0\ns_cbranch_vccz 1f"
    text = f"{only_the_first}\n{stores}\ns_endpgm\n1: global_load_ubyte v4, v2, s[8:9]"
    assert Twin(".s", text).run(1, 128).findings


def races_of(monkeypatch, body, *arrays, **shape):
    """The check, after a launch without findings."""
    made = []
    monkeypatch.setattr(
        Races, "enter", lambda *both, f=Races.enter: made.append(both[0]) or f(*both)
    )
    twin(".hip", body).kernel.launch(*arrays, **shape, threads=1)
    return made[0]


@pytest.mark.parametrize(("index", "most"), [("n", 0.25), ("n * 4099 % (groups * 256)", 2.25)])
def test_history_is_small_and_only_for_arrays_that_are_written(monkeypatch, index, most):
    body = f"int n = g * 256 + i; out[{index}] = data[n * 97 % (1 << 22)];"
    data, out = np.zeros(1 << 22, np.int32), np.zeros(1 << 18, np.int32)
    check = races_of(monkeypatch, body, data, None, out, grid=1024, block=256)
    assert check.arena.used < most * out.nbytes
