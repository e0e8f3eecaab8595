"""A quick sample. `python -m benchmarks.mutation` runs them all."""

import pytest

from benchmarks import mutation


@pytest.fixture(scope="module")
def outcomes():
    subjects = [
        *mutation.examples("ziglang", "-O2"),
        mutation.cross_lane("ziglang", "-O2"),
        *mutation.random_subjects("ziglang", "-O2", [0]),
    ]
    return [each for subject in subjects for each in mutation.outcomes(subject, most=24)]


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
