"""A quick sample. `python -m benchmarks.mutation` runs them all."""

import pytest

from benchmarks.mutation import memory_model, synchronisation, waits
from benchmarks.mutation.synchronisation import MATTERS, REDUNDANT


@pytest.fixture(scope="module")
def subjects():
    return [
        *waits.examples("ziglang", "-O2"),
        waits.cross_lane("ziglang", "-O2"),
        *waits.random_subjects("ziglang", "-O2", [0]),
    ]


@pytest.fixture(scope="module")
def outcomes(subjects):
    return [each for subject in subjects for each in waits.outcomes(subject, most=24)]


@pytest.mark.sweep
def test_lint_finds_whatever_a_launch_does_of_waits_and_wait_states(subjects):
    found = []

    def both(subject, code):
        kinds = {each.kind for each in waits.launched(subject, code)} & {"waitcnt", "hazard"}
        assert kinds <= {each.kind for each in waits.linted(subject, code)}
        return kinds

    for subject in subjects:
        found += [caught for _, caught in waits.outcomes(subject, 12, both)]
    assert sum(found) > 40


@pytest.mark.parametrize("change", ["deleted", "weakened"])
@pytest.mark.parametrize("mnemonic", ["s_waitcnt", "s_nop"])
def test_a_wait_that_was_needed_is_missed_at_most_once_in_twenty(outcomes, mnemonic, change):
    caught = [
        found
        for mutant, found in outcomes
        if (mutant.original.mnemonic, mutant.change) == (mnemonic, change) and not mutant.redundant
    ]
    assert len(caught) >= 5
    assert sum(caught) >= 0.95 * len(caught)


def test_a_redundant_wait_can_go_without_a_finding(outcomes):
    assert {found for mutant, found in outcomes if mutant.redundant} == {False}


@pytest.fixture(scope="module")
def synchronised():
    samples = {
        ("HIP", "atomics", "ziglang"): ["spin_lock", "last_block", "relay"],
        ("OpenCL", "fences", "ziglang"): ["handover", "swap_lock"],
    }
    return [
        (mutant, found)
        for build, names in samples.items()
        for mutant, found in synchronisation.outcomes(build, names=names)
        if not mutant.guards_register
    ]


@pytest.mark.parametrize(
    "change",
    [
        "`s_waitcnt` deleted",
        "`s_barrier` deleted",
        "`glc` cleared",
        "invalidation deleted",
        "fence deleted from the source",
    ],
)
def test_synchronisation_that_was_needed_is_missed_at_most_once_in_twenty(synchronised, change):
    needed = [
        each for each in synchronised if (each[0].change, each[0].verdict) == (change, MATTERS)
    ]
    missed = [str(mutant) for mutant, found in needed if not found]
    assert len(needed) >= 2
    assert len(missed) <= 0.05 * len(needed), missed


def test_redundant_synchronisation_can_go_without_a_finding(synchronised):
    redundant = [(mutant, found) for mutant, found in synchronised if mutant.verdict == REDUNDANT]
    assert len(redundant) >= 5
    assert [str(mutant) for mutant, found in redundant if found] == []


def test_the_judge_of_mutants_knows_what_each_half_of_a_lock_is_for(synchronised):
    flaws = {each.place: each.lenient for each, _ in synchronised if "spin_lock.h" in each.place}
    assert flaws == {
        "spin_lock.h:6, ACQUIRE to RELAXED": {memory_model.STALE},
        "spin_lock.h:9, RELEASE to RELAXED": {memory_model.UNORDERED},
    }
