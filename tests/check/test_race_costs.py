"""What the check for races remembers, and how far it searches."""

import numpy as np
import pytest

from gcnsim.check.races.observer import Races
from tests.support.twins import twin

pytestmark = pytest.mark.sampled


def races_of(monkeypatch, body, *arrays, **shape):
    """The check, after a launch without findings."""
    made = []
    monkeypatch.setattr(
        Races, "enter", lambda *both, f=Races.enter: made.append(both[0]) or f(*both)
    )
    twin(".hip", body).kernel.launch(*arrays, **shape, threads=1)
    return made[0]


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


@pytest.mark.parametrize(("index", "most"), [("n", 0.25), ("n * 4099 % (groups * 256)", 2.25)])
def test_history_is_small_and_only_for_arrays_that_are_written(monkeypatch, index, most):
    body = f"int n = g * 256 + i; out[{index}] = data[n * 97 % (1 << 22)];"
    data, out = np.zeros(1 << 22, np.int32), np.zeros(1 << 18, np.int32)
    check = races_of(monkeypatch, body, data, None, out, grid=1024, block=256)
    assert check.arena.used < most * out.nbytes
