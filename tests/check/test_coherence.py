"""Caches and queues that hide what another wave wrote. The sound sequences are those of LLVM's
AMDGPUUsage, "Memory Model GFX6-GFX9"."""

import pytest

from tests.support.twins import Twin, language, twin

# Workgroup 1 stores 64 words and raises a flag. Workgroup 0 waits for that, and copies them.
HANDOVER = """
    s_cmp_eq_u32 s2, 0
    s_cbranch_scc1 1f
    data: global_store_dword v1, v0, s[8:9]
    {release}
    flag: {raise_flag}
    s_endpgm
    1:
    poll: {poll}
    s_waitcnt 0
    {in_loop}
    v_cmp_eq_u32 vcc, 0, v4
    s_cbranch_vccnz 1b
    {acquire}
    read: {read}
    s_waitcnt 0
    global_store_dword v1, v5, s[12:13]
"""
POLL, READ = "global_load_dword v4, v2, s[10:11]", "global_load_dword v5, v1, s[8:9]"
SCALAR_READ = "s_load_dword s14, s[8:9], 8 {}\ns_waitcnt 0\nv_mov_b32 v5, s14"
SCALAR_POLL = "s_load_dword s14, s[10:11], 0 {}\ns_waitcnt 0\nv_mov_b32 v4, s14"
SOUND = {
    "release": "s_waitcnt vmcnt(0)",
    "raise_flag": "global_store_dword v2, v3, s[10:11]",
    "poll": f"{POLL} glc",
    "in_loop": "",
    "acquire": "buffer_wbinvl1_vol",
    "read": READ,
}


def handover(**changes):
    return Twin(".s", HANDOVER.format(**SOUND | changes))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"raise_flag": "global_atomic_add v2, v3, s[10:11]"},
        {"raise_flag": "s_mov_b32 s14, 1\ns_atomic_add s14, s[10:11], 0"},
        {"release": "global_load_dword v6, v1, s[12:13] offset:512\ns_waitcnt vmcnt(1)"},
        {"poll": "global_atomic_or v4, v2, v2, s[10:11] glc"},
        {"poll": POLL, "in_loop": "buffer_wbinvl1_vol", "acquire": ""},
        {"poll": SCALAR_POLL.format("glc")},
        {"poll": SCALAR_POLL.format(""), "in_loop": "s_dcache_inv"},
        {"acquire": "", "read": f"{READ} glc"},
        {"acquire": "buffer_wbinvl1"},
        {"read": SCALAR_READ.format("glc")},
        {"acquire": "s_dcache_inv\ns_waitcnt 0", "read": SCALAR_READ.format("")},
    ],
    ids=str,
)
def test_a_sound_handover(changes):
    assert not handover(**changes).blames(2, 64)


@pytest.mark.parametrize(
    ("changes", "blamed", "fix"),
    [
        ({"poll": POLL}, ("flag", "poll"), "glc on the load, or buffer_wbinvl1_vol in the loop"),
        ({"poll": SCALAR_POLL.format("")}, ("flag", "poll"), "or s_dcache_inv in the loop"),
        ({"release": ""}, ("data", "flag"), "s_waitcnt vmcnt(0) before it"),
        ({"release": "s_waitcnt lgkmcnt(0)"}, ("data", "flag"), "s_waitcnt vmcnt(0)"),
        ({"release": "s_waitcnt vmcnt(1)"}, ("data", "flag"), "s_waitcnt vmcnt(0)"),
        ({"release": "", "read": f"{READ} glc"}, ("data", "flag"), "s_waitcnt vmcnt(0)"),
        ({"acquire": ""}, ("data", "read"), "buffer_wbinvl1_vol after the acquire"),
        ({"acquire": "s_dcache_inv"}, ("data", "read"), "buffer_wbinvl1_vol after the acquire"),
        ({"read": SCALAR_READ.format("")}, ("data", "read"), "s_dcache_inv once that has landed"),
    ],
    ids=str,
)
@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 2}, {"timing": True}], ids=str)
def test_a_faulty_handover(changes, blamed, fix, options):
    kernel = handover(**changes)
    assert kernel.blames(2, 64, **options) == {("coherence", *blamed)}
    assert fix in str(kernel.run(2, 64, **options).findings[0])


def test_an_invalidation_must_follow_the_wait_for_the_acquire():
    early = handover(poll=f"{POLL} glc\nbuffer_wbinvl1_vol", acquire="")
    assert early.blames(2, 64) == {("coherence", "data", "read")}


@pytest.mark.parametrize("wait", ["", "s_waitcnt vmcnt(0)"])
def test_each_wave_must_wait_for_its_stores_before_one_of_them_raises_the_flag(wait):
    only_the_first = "v_cmp_gt_u32 vcc, 64, v0\ns_cbranch_vccnz 2f\ns_endpgm\n2:"
    kernel = handover(release=f"{wait}\ns_barrier\n{only_the_first}\ns_waitcnt vmcnt(0)")
    assert kernel.blames(2, 128) == (set() if wait else {("coherence", "data", "flag")})


def test_waves_of_one_workgroup_share_a_cache():
    text = HANDOVER.format(**SOUND | {"release": "", "poll": POLL, "acquire": ""})
    roles = "v_readfirstlane_b32 s2, v0\nv_and_b32 v1, 255, v1"
    assert not Twin(".s", roles + text).blames(1, 128)
    swapped = text.replace("data: global_store_dword v1, v0, s[8:9]", "").replace(
        "s_endpgm", "data: global_store_dword v1, v0, s[8:9]\ns_endpgm"
    )
    assert Twin(".s", roles + swapped).blames(1, 128) == {("race", "data", "read")}


@pytest.mark.parametrize(
    ("between", "cache", "sound"),
    [
        ("", "glc", False),
        ("s_waitcnt vmcnt(0)", "", False),
        ("s_dcache_inv\ns_waitcnt 0", "", False),
        ("s_waitcnt vmcnt(0)", "glc", True),
        ("s_waitcnt vmcnt(0)\ns_dcache_inv", "", True),
    ],
)
def test_a_scalar_load_of_what_the_wave_stored(between, cache, sound):
    text = (
        f"a: global_store_dword v1, v0, s[8:9]\n{between}\nb: s_load_dword s14, s[8:9], 8 {cache}"
    )
    assert Twin(".s", text).blames(1, 64) == (set() if sound else {("coherence", "a", "b")})


@pytest.mark.parametrize("wait", ["", "s_waitcnt lgkmcnt(1)", "s_waitcnt lgkmcnt(0)"])
def test_a_store_can_overtake_a_scalar_load(wait):
    text = f"a: s_load_dword s14, s[8:9], 8\n{wait}\nb: global_store_dword v1, v0, s[8:9]"
    assert Twin(".s", text).blames(1, 64) == (set() if "(0)" in wait else {("coherence", "a", "b")})


LOAD_IN_THE_WORKGROUP = {
    ".hip": "__hip_atomic_load(flags, RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP)",
    ".cl": "atomic_load_explicit((global atomic_int *)flags, RELAXED, memory_scope_work_group)",
}


@language
@pytest.mark.parametrize("sound", [False, True])
def test_a_poll_in_source_needs_the_scope_of_the_device(suffix, sound):
    load = "LOAD(flags, RELAXED)" if sound else LOAD_IN_THE_WORKGROUP[suffix]
    body = f"if (g) STORE(flags, 1, RELAXED); else while (!{load}) __builtin_amdgcn_s_sleep(1);"
    findings = twin(suffix, body).run(2, 64).findings
    assert ["can hit in L1 for ever" in str(each) for each in findings] == [True] * (not sound)


@language
@pytest.mark.parametrize("sound", [False, True])
def test_constant_memory_must_not_change(suffix, sound):
    body = """
        typedef __attribute__((address_space(4))) int Constant;
        if (g) { data[i] = i; STORE(flags, 1, RELEASE); return; }
        while (!LOAD(flags, ACQUIRE)) {}
        out[i] = SOUND ? data[i] : *(Constant *)(long)data;"""
    findings = twin(suffix, body, sound=sound).run(2, 64).findings
    assert ["the scalar cache" in str(each) for each in findings] == [True] * (not sound)


@language
@pytest.mark.parametrize("sound", [False, True])
def test_inline_assembly_must_wait_for_its_scalar_load(suffix, sound):
    body = """
        int old, low = __builtin_amdgcn_readfirstlane((long)data);
        long address = (long)__builtin_amdgcn_readfirstlane((long)data >> 32) << 32 | (unsigned)low;
        __asm volatile("s_load_dword %0, %1, 0" : "=s"(old) : "s"(address) : "memory");
        if (SOUND) __asm volatile("s_waitcnt lgkmcnt(0)" : "+s"(old) : : "memory");
        data[i] = i;
        __asm volatile("s_waitcnt lgkmcnt(0)" : "+s"(old) : : "memory");"""
    findings = twin(suffix, body, sound=sound).run(1, 64).findings
    assert ["can overtake" in str(each) for each in findings] == [True] * (not sound)
