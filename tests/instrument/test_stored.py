"""Objects that the first release instrumented still compare in lockstep, and give their reports.

version1.zip has a kernel's source, its code object, and the output of each tool of that release.
"""

import zipfile
from pathlib import Path

import numpy as np
import pytest

import gcnsim
import instrument
from instrument.objects import note
from tests.instrument.oracle import verified

TOOLS = "block-count", "instruction-count", "branch-divergence", "memory-trace", "hostcall-trace"


def stored(name):
    with zipfile.ZipFile(Path(__file__).with_name("version1.zip")) as archive:
        return gcnsim.load(archive.read(f"{name}.hsaco"))


@pytest.mark.parametrize("tool", TOOLS)
def test_it_reports_and_has_the_variables_that_a_new_one_has(tool):
    original = stored("original")
    kernels = stored(tool)["k"], instrument.apply(original, tool)["k"]
    launch = np.zeros(128, np.int32), {"grid": 2, "block": 64}
    for kernel in kernels:
        verified(original["k"], kernel, launch[0], **launch[1])
    old, new = (note.read(kernel.code)["k"][0][1].variables for kernel in kernels)
    assert old.items() <= new.items()

    runs = [kernel.launch(launch[0], **launch[1], threads=1) for kernel in kernels]
    counters = [
        each.symbol for name, each in old.items() if name not in ("host_log", "memory_records")
    ]
    for symbol in counters:
        assert np.array_equal(*(run.globals[symbol] for run in runs)), symbol


def test_it_can_be_instrumented_again():
    twice = instrument.apply(stored("memory-trace"), "block-count")["k"]
    out = np.zeros(128, np.int32)
    verified(stored("original")["k"], twice, out, grid=2, block=64, tool="memory-trace")
