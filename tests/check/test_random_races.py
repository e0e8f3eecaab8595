"""A quick sample. `python -m benchmarks.races` runs a thousand."""

import pytest

from benchmarks import races

# Both of its waves store one value and then load it. Oclgrind reports the lanes that only load.
READS_ITS_OWN_STORE = 21


@pytest.fixture(scope="module")
def outcomes():
    return races.outcomes(range(32), "ziglang")


def test_neither_tool_reports_a_sound_program(outcomes):
    sound = [each for each in outcomes if not each.program.fault]
    assert len(sound) == 16
    assert [str(each) for each in sound if each.race or each.findings] == []


@pytest.mark.parametrize("between", [races.GROUPS, races.WAVES, races.LANES])
def test_what_oclgrind_reports_is_found(outcomes, between):
    racy = [each for each in outcomes if each.between == between]
    assert racy
    missed = [each for each in racy if not each.findings]
    assert [str(each) for each in missed if each.program.seed != READS_ITS_OWN_STORE] == []


def test_no_verdict_depends_on_the_schedule(outcomes):
    assert [str(each) for each in outcomes if not each.is_steady] == []
