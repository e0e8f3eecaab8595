"""A finding counts against the second kernel only if the original does not have it."""

import cProfile
import pstats

import numpy as np
import pytest

import gcnsim
from tests.support.kernels import assembly, opencl
from tests.support.results import by_results, outcome
from tests.support.rewriting import rewritten

# The simulator finishes a load at once, so all of these compute the same.
LISTING = """
    s_load_dword s4, s[0:1], 0
    {first}
    + s_nop 0
    s_add_u32 s6, s4, 1
    s_load_dword s5, s[0:1], 4
    {second}
    s_add_u32 s7, s5, 1
    s_load_dwordx2 s[8:9], s[0:1], 0
    v_mov_b32 v1, 0
    v_mov_b32 v2, 1
    s_waitcnt lgkmcnt(0)
    global_store_dword v1, v2, s[8:9]
    s_endpgm
"""
WAIT, DROPPED = "s_waitcnt lgkmcnt(0)", "s_waitcnt lgkmcnt(0) => s_nop 0"
ADDED, VMCNT = f"s_nop 0 => {WAIT}", "s_waitcnt vmcnt(0)"
# Workgroups race, though in the simulator's usual order they lose no update.
RACY = """
kernel void k(global int *a, volatile global int *b, int n) {
    int i = get_local_id(0);
    #pragma unroll UNROLL
    for (int j = 0; j < n; j++)
        a[64 * j + i] += 1;
#ifdef MORE
    b[i] += 1, b[i] -= 1;
#endif
}
"""


def compare(first, second, has_map, **options):
    pair = rewritten(LISTING.format(first=first, second=second), has_map=has_map)
    how = gcnsim.compare if has_map else by_results
    verdict = how(pair.original, pair.other, np.zeros(1), grid=1, block=64, **options)
    assert verdict.lockstep == has_map
    return pair, verdict


@pytest.mark.parametrize("has_map", [True, False])
def test_a_new_finding_is_a_divergence_unless_the_checker_is_off(has_map):
    pair, verdict = compare(WAIT, DROPPED, has_map)
    assert not verdict.equivalent
    assert (verdict.divergence.kind, verdict.divergence.pc) == ("waitcnt", pair.new("s7, s5"))
    assert compare(WAIT, DROPPED, has_map, check=False)[1].equivalent


@pytest.mark.parametrize("has_map", [True, False])
def test_a_finding_that_both_have_is_not(has_map):
    _, verdict = compare("", WAIT, has_map)
    assert verdict.equivalent, verdict
    assert [each.kind for each in (*verdict.original.findings, *verdict.other.findings)] == [
        "waitcnt",
        "waitcnt",
    ]


@pytest.mark.parametrize("has_map", [True, False])
@pytest.mark.parametrize(
    ("first", "second", "new"),
    [("", DROPPED, "s7, s5"), (DROPPED, "", "s6, s4"), (ADDED, DROPPED, "s7, s5")],
)
def test_an_old_finding_hides_no_new_one_of_its_kind(has_map, first, second, new):
    pair, verdict = compare(first, second, has_map)
    assert (outcome(verdict), verdict.divergence.pc) == ("waitcnt", pair.new(new))
    assert verdict.divergence.original_pc == (pair.old(new) if has_map else None)


def loading(*waits):
    """Like loads and uses, each with or without the wait between them."""
    uses = (
        f"global_load_dword v1, v0, s[0:1]\n{each}\nv_mov_b32 v2, v1\n{VMCNT}\n" for each in waits
    )
    return f"s_load_dwordx2 s[0:1], s[0:1], 0\nv_lshlrev_b32 v0, 2, v0\n{WAIT}\n{''.join(uses)}"


@pytest.mark.parametrize("new", [0, 1])
def test_of_two_like_instructions_the_one_with_the_new_finding_is_named(new):
    waits = [VMCNT if n == new else "" for n in range(2)]
    original, other = (assembly(f"{loading(*each)}s_endpgm") for each in (waits, ["", ""]))
    verdict = by_results(original, other, np.ones(64, np.int32))
    assert (len(verdict.original.findings), len(verdict.other.findings)) == (1, 2)
    assert (outcome(verdict), verdict.divergence.pc) == ("waitcnt", verdict.other.findings[new].pc)


@pytest.mark.parametrize("has_map", [True, False])
def test_matching_takes_linear_time(has_map):
    def steps(count):
        pair = rewritten(f"{loading(*[''] * count)}s_endpgm", has_map=has_map)
        profile = cProfile.Profile()
        how = gcnsim.compare if has_map else by_results
        verdict = profile.runcall(how, pair.original, pair.other, np.ones(64), grid=1, block=64)
        assert len(verdict.other.findings) == count
        assert outcome(verdict) == ("equivalent" if has_map else "inconclusive no-effect")
        places = pstats.Stats(profile).stats.items()
        return sum(calls for (path, *_), (calls, *_) in places if "compare/results" in path)

    assert steps(200) < 11 * steps(20)


def racy(*options):
    return opencl(RACY, *options)["k"]


@pytest.mark.parametrize("lines", [["-g"], []])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_unrolling_a_race_makes_no_new_one(lines, level):
    rolled, unrolled = racy(level, "-DUNROLL=1", *lines), racy("-DUNROLL=4", *lines)
    verdict = by_results(rolled, unrolled, *np.zeros((2, 256), np.int32), 4, grid=2)
    assert len(verdict.other.findings) > len(verdict.original.findings) > 0
    assert verdict.equivalent, verdict


@pytest.mark.parametrize(("lines", "expected"), [(["-g"], "race"), ([], "inconclusive race")])
def test_a_race_on_another_line_is_new(lines, expected):
    original, other = racy("-O0", "-DUNROLL=1", *lines), racy("-DUNROLL=1", "-DMORE", *lines)
    verdict = by_results(original, other, *np.zeros((2, 256), np.int32), 4, grid=2)
    assert outcome(verdict) == expected
    assert "argument 1 (b)" in verdict.divergence.message


def test_a_spill_slot_that_all_waves_share_is_a_new_race():
    store = f"s_load_dwordx2 s[4:5], s[0:1], 0\n{WAIT}\nglobal_store_dword v1, v0, s[4:5]\ns_endpgm"
    spill = f"""
        s_getpc_b64 s[8:9]
        s_add_u32 s8, s8, .Lslot@rel32@lo+4
        s_addc_u32 s9, s9, .Lslot@rel32@hi+12
        v_and_b32 v2, 255, v1
        global_store_dword v2, v0, s[8:9]
        {VMCNT}
        global_load_dword v0, v2, s[8:9] glc
        {VMCNT}
    """
    original, other = (
        assembly(f"v_lshlrev_b32 v1, 2, v0\n{each}{store}\n.bss\n.Lslot: .zero 256")
        for each in ("", spill)
    )
    out = np.zeros(256, np.uint32)
    assert "race" in str(by_results(original, other, out, block=256))
    assert not gcnsim.compare(original, other, out, grid=1, block=256, timing=True)
    other.launch(out, grid=1, block=256, timing=True, check=False)
    assert (out != np.arange(256)).any()  # so the race is real


@pytest.mark.parametrize(
    ("kind", "inserted", "cure"),
    [
        ("waitcnt", "global_load_dword v1, v2, s[4:5] & CURE & v_mov_b32 v9, v1", "s_waitcnt 0"),
        (
            "hazard",
            "v_readfirstlane_b32 s4, v3 & CURE & global_load_dword v9, v2, s[4:5]",
            "s_nop 4",
        ),
        (
            "scalar-cache",
            "s_load_dword s6, s[4:5] & s_waitcnt 0 & s_store_dword s6, s[4:5] & s_waitcnt 0 & CURE"
            " & s_dcache_inv",
            "s_dcache_wb & s_waitcnt 0",
        ),
    ],
)
def test_what_only_the_checker_can_see_in_a_trampoline(kind, inserted, cure):
    def verdict(between):
        pair = rewritten(f"""
            s_load_dwordx2 s[4:5], s[0:1], 0
            s_mov_b32 s6, 0
            v_mov_b32 v2, 0
            s_waitcnt lgkmcnt(0)
            v_mov_b32 v3, s4
            + {inserted.replace("CURE", between)}
            s_endpgm
        """)
        return gcnsim.compare(pair.original, pair.other, np.zeros(1), grid=1, block=64)

    assert verdict("").divergence.kind == kind
    assert verdict(cure).equivalent, verdict(cure)
