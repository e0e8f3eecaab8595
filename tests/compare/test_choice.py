"""When the map is used, and when the kernels are run one after the other."""

import numpy as np
import pytest

import gcnsim
from tests.support.rewriting import rewritten

# Only lockstep sees the difference, which the shift then drops.
LISTING = """
    v_mov_b32 v3, 8
    + v_mov_b32 v3, 9
    v_lshrrev_b32 v2, 1, v3
    s_load_dwordx2 s[4:5], s[0:1], 0
    v_mov_b32 v1, 0
    s_waitcnt lgkmcnt(0)
    global_atomic_or v1, v2, s[4:5]
    s_endpgm
"""


def compare(original, other, **options):
    return gcnsim.compare(original, other, np.zeros(1, np.int32), grid=2, block=128, **options)


def test_a_map_is_used_for_its_own_original_only():
    pair, another = rewritten(LISTING), rewritten(LISTING.replace("v3, 8", "v3, 7"))
    verdict = compare(pair.original, pair.other)
    assert (verdict.divergence.kind, verdict.method) == ("register", "note")
    verdict = compare(another.original, pair.other)
    assert verdict.method != "note"
    assert (
        f"stale, since its original had another instruction at {pair.old('v3, 8'):#x}"
        in verdict.basis
    )
    assert compare(pair.other, pair.other).method == "inferred"


def _spans(note):
    return note["kernels"]["k"]["spans"]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda note: note.update(version=2), "format version 2"),
        (lambda note: note["kernels"]["k"].update(original_entry=4), "that begins at 0x4"),
        (lambda note: note["kernels"]["k"].update(spans=[]), "no spans"),
        (lambda note: note["kernels"]["k"].pop("spans"), "spans is missing"),
        (lambda note: _spans(note).append(["x", 4, 0, 0]), "spans holds ['x', 4, 0, 0]"),
        (lambda note: _spans(note).append([2**63, 4, 0, 0]), "in the second object's code"),
        (lambda note: _spans(note).append(_spans(note)[1]), "overlap"),
        (lambda note: _spans(note)[0].__setitem__(2, -8), "not in the original's code"),
    ],
)
def test_a_map_that_cannot_be_right_is_explained_and_another_inferred(edit, reason):
    pair = rewritten(LISTING, edit_note=edit)
    verdict = compare(pair.original, pair.other)
    assert (verdict.method, verdict.divergence.culprit_pc) == ("inferred", pair.new("v3, 9"))
    assert reason in verdict.remarks[0]


def test_inserted_code_that_never_ends_is_a_hang():
    pair = rewritten("s_nop 0\n+ 1: s_branch 1b\ns_endpgm")
    found = compare(pair.original, pair.other, check=False).divergence
    assert (found.kind, found.pc) == ("hang", pair.new("s_branch"))


def test_an_inserted_barrier_cannot_be_stepped():
    pair = rewritten(LISTING.replace("+ v_mov_b32 v3, 9", "+ s_barrier"))
    verdict = compare(pair.original, pair.other)
    assert (verdict.equivalent, verdict.lockstep) == (True, False)


def test_the_users_budget_holds_for_the_second_kernel_too():
    pair = rewritten("s_nop 0\n+ s_nop 1\ns_endpgm")
    verdict = compare(pair.original, pair.other, max_instructions=12)
    assert (verdict.equivalent, verdict.lockstep) == (True, True)
    assert compare(pair.original, pair.other, max_instructions=11).divergence.kind == "hang"


def test_a_fault_of_the_original_is_raised_even_after_a_difference():
    pair = rewritten(LISTING.replace("s_endpgm", "s_trap 2"))
    with pytest.raises(gcnsim.KernelFault) as fault:
        compare(pair.original, pair.other)
    assert fault.value.pc == pair.old("s_trap")
