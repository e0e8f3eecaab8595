"""A few hundred of the cases that `python -m tests.hostile` runs by the thousand."""

import ctypes
import random
import signal
from collections import Counter
from functools import partial

import pytest

from gcnsim import isa
from gcnsim.engine.regions import Regions
from tests.hostile import objects, programs, requests
from tests.hostile.__main__ import failures
from tests.hostile.fences import Buffers
from tests.hostile.outcomes import Trial


def test_damaged_objects():
    tally = Trial().run_all(objects.case, range(500))
    assert min(tally["load: refused"], tally["launch: done"]) > 100
    assert all(tally[f"{use}: done"] for use in ("info", "disasm", "lint", "instrument", "compare"))


@pytest.mark.parametrize(
    ("mode", "count", "finished"),
    [("plain", 200, 26), ("checked", 40, 6), ("timed", 40, 6), ("lockstep", 48, 2)],
)
def test_random_programs(mode, count, finished):
    tally = Trial().run_all(partial(programs.case, modes={mode: 1}), range(count))
    assert tally[f"{mode}: done"] >= finished


def test_kernels_that_scribble_on_the_hosts_buffers():
    tally = Trial().run_all(requests.case, range(200))
    assert min(tally["printed"], tally["launch: trap"]) > 10


@pytest.mark.parametrize("target", isa.TARGETS)
def test_random_bytes_disassemble_to_themselves(target):
    code = random.Random(target).randbytes(20_001)
    listing = list(isa.disassemble(code, 0, target))
    assert b"".join(isa.encode(each) if each else raw for _, each, raw in listing) == code
    decoded = [each for _, each, _ in listing if each]
    assert len(decoded) > 1000
    for each in decoded:
        assert str(each).startswith(each.mnemonic)
        assert all(register.count == 1 for register in each.reads | each.writes)


def test_a_stray_write_is_noticed():
    buffers = Buffers()
    first = buffers.writable[0]
    with pytest.raises(AssertionError, match="guard byte"), buffers.guarded():
        ctypes.memset(first.ctypes.data + first.size, 0, 1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_random_programs_expose_an_engine_that_lets_anything_be_written(monkeypatch):
    replace = Regions.replace

    def carelessly(self, regions):
        replace(self, [region._replace(writable=True) for region in regions])

    monkeypatch.setattr(Regions, "replace", carelessly)
    first = next(failures(partial(programs.case, modes={"plain": 1}), range(2000), 120, Counter()))
    assert "crash" in first or "read-only array was written" in first


def failing(trial, seed):
    last = trial.buffers.writable[1]
    if seed == 1:
        ctypes.string_at(last.ctypes.data + last.size, 1)
    while seed == 2:
        pass
    if seed == 3:
        raise KeyError("oops")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_long_run_survives_and_names_each_kind_of_failure():
    tally = Counter()
    crash, hang, exception = failures(failing, range(5), 0.5, tally)
    assert crash == f"seed 1: crash, with status {-signal.SIGSEGV}"
    assert hang.startswith("seed 2: hang")
    assert exception.startswith("seed 3: KeyError('oops') at test_random.py")
    assert tally["cases"] == 2
