"""A finding counts against the second kernel only if the original does not have it."""

import numpy as np
import pytest

import gcnsim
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
    s_endpgm
"""
WAIT, DROPPED = "s_waitcnt lgkmcnt(0)", "s_waitcnt lgkmcnt(0) => s_nop 0"


def compare(first, second, has_map, **options):
    pair = rewritten(LISTING.format(first=first, second=second), has_map=has_map)
    verdict = gcnsim.compare(pair.original, pair.other, np.zeros(1), grid=1, block=64, **options)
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


def test_the_map_tells_two_findings_of_one_kind_apart():
    pair, verdict = compare("", DROPPED, has_map=True)
    assert verdict.divergence.original_pc == pair.old("s7, s5")
    assert compare("", DROPPED, has_map=False)[1].equivalent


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
            "s_store_dword s6, s[4:5] & s_waitcnt 0 & CURE & s_dcache_inv",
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
