import pytest

from tests.support.checks import checked, text_at

STORE = "s_store_dwordx2 s[0:1], s[2:3], 0x40"
WRITE_BACK, INVALIDATE = "s_dcache_wb", "s_dcache_inv"
FIRST_WAVE_ONLY = "v_readfirstlane_b32 s8, v0", "s_cmp_eq_u32 s8, 0", "s_cbranch_scc0 past"
OTHER_WAVES_ONLY = "v_readfirstlane_b32 s8, v0", "s_cmp_eq_u32 s8, 0", "s_cbranch_scc1 end"


def findings(*lines, **options):
    return checked(lines, "scalar-cache", **options)


def culprits(*lines, **options):
    return [(text_at(each, "at"), each.count) for each in findings(*lines, **options)]


def test_a_callee_drops_the_sgprs_that_a_trampoline_saved():
    def trampoline(*after_saving):
        call = "s_call_b64 s[30:31], callee", "s_load_dwordx2 s[0:1], s[2:3], 0x40", "s_endpgm"
        callee = "callee:", INVALIDATE, "s_setpc_b64 s[30:31]"
        return findings(STORE, "s_waitcnt lgkmcnt(0)", *after_saving, *call, *callee, grid=5)

    (finding,) = trampoline()
    assert (text_at(finding, "at"), text_at(finding, "stored")) == (INVALIDATE, STORE)
    assert finding.count == 5
    assert trampoline(WRITE_BACK, "s_waitcnt lgkmcnt(0)") == []


def test_a_store_that_is_never_written_back_is_counted_for_each_wave():
    assert culprits(STORE, grid=3, block=192, threads=2) == [("s_endpgm", 9)]
    assert culprits(STORE, WRITE_BACK, grid=3, block=192, threads=2) == []
    assert culprits(WRITE_BACK, STORE) == [("s_endpgm", 1)]


@pytest.mark.parametrize(
    "lines",
    [
        [f"{STORE} glc", INVALIDATE],
        [STORE, f"{STORE} glc", INVALIDATE],
        ["s_atomic_add s6, s[2:3], 0", INVALIDATE],
        ["s_load_dword s8, s[2:3], 0", INVALIDATE],
        [STORE, "s_dcache_wb_vol", INVALIDATE],
        [STORE, "s_dcache_discard s[2:3], 0", "s_dcache_discard_x2 s[2:3], 0x80", WRITE_BACK],
        [
            "s_mov_b64 s[8:9], s[2:3]",
            "s_mov_b64 s[10:11], 0",
            "s_buffer_store_dword s0, s[8:11], 0",
        ],
    ],
    ids=["through", "replaced", "atomic", "load", "volatile", "other lines", "out of range"],
)
def test_what_leaves_nothing_dirty(lines):
    assert findings(*lines) == []


@pytest.mark.parametrize(
    "loser",
    ["s_dcache_inv_vol", "s_dcache_discard s[2:3], 0x7c", "s_dcache_discard_x2 s[2:3], 0x0"],
)
def test_other_ways_to_lose_a_store(loser):
    assert culprits(STORE, loser, WRITE_BACK) == [(loser, 1)]


def test_another_wave_of_the_workgroup_can_write_back_or_invalidate():
    def then(action):
        first = *FIRST_WAVE_ONLY, STORE, "s_waitcnt lgkmcnt(0)", "past:", "s_barrier"
        return culprits(*first, *OTHER_WAVES_ONLY, action, "end:", grid=4, block=128)

    assert then(WRITE_BACK) == []
    assert then(INVALIDATE) == [(INVALIDATE, 4)]
    assert then("s_nop 0") == [("s_endpgm", 4)]


def test_another_workgroup_may_have_another_cache():
    first_group = "s_cmp_eq_u32 s6, 0", "s_cbranch_scc0 others", STORE, "s_endpgm"
    assert culprits(*first_group, "others:", WRITE_BACK, grid=2, threads=1) == [("s_endpgm", 1)]


def test_no_instruction_is_forgotten_among_many_dwords():
    loop = "again:", "s_store_dword s0, s[2:3], m0", "s_add_u32 m0, m0, 4"
    many = *loop, "s_cmp_lt_u32 m0, 2000", "s_cbranch_scc1 again"
    last = "s_store_dword s0, s[2:3], 0x800"
    found = findings(STORE.replace("0x40", "0x900"), *many, last)
    assert [each.count for each in found] == [1, 1, 1]


def test_a_discard_is_not_missed_among_many_dwords():
    loop = "again:", "s_store_dword s0, s[2:3], m0", "s_add_u32 m0, m0, 4"
    many = *loop, "s_cmp_lt_u32 m0, 2000", "s_cbranch_scc1 again"
    discard = "s_dcache_discard s[2:3], 0x400"
    assert culprits(*many, discard, WRITE_BACK) == [(discard, 1)]
    assert culprits(*many, WRITE_BACK, discard) == []
