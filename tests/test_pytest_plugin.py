"""The plugin, as a user's own test run finds it: through its entry point."""

import re
from pathlib import Path

from tests.support.kernels import EXAMPLES

HOME = str(Path.home())
USERS_TESTS = """
import sys
import pytest

def test_unrelated():
    assert "pytest_gcnsim" in sys.modules
    assert not {"gcnsim", "numpy", "numba"} & sys.modules.keys()

@pytest.fixture(scope="module")
def kernels():
    import gcnsim
    return gcnsim.load(EXAMPLES + "/divergent.s", EXAMPLES + "/missing_wait.s")

def ones(n):
    import numpy as np
    return np.ones(n, np.float32)

def test_sound(checked_launch, kernels):
    c = ones(64)
    run = checked_launch(kernels["divergent"], c, c, c, 64, grid=1, block=64)
    assert "waitcnt" in run.checked and (c == 2).all()

def test_finding(checked_launch, kernels):
    checked_launch(kernels["missing_wait"], ones(64), grid=1, block=64)

def test_fault(checked_launch, kernels):
    checked_launch(kernels["missing_wait"], ones(64), grid=1, block=128)

def test_refusal(checked_launch, kernels):
    checked_launch(kernels["divergent"], grid=1, block=64)

def test_module(checked_launch, kernels):
    checked_launch(kernels, grid=1, block=64)
"""


def test_it_fails_with_the_report_alone_and_costs_other_tests_nothing(pytester, monkeypatch):
    pytester.makepyfile(test_user=f"EXAMPLES = {str(EXAMPLES)!r}\n{USERS_TESTS}")
    monkeypatch.setenv("HOME", HOME)  # pytester moves it, and with it the compiled opcodes
    result = pytester.runpytest_subprocess("-rN")
    result.assert_outcomes(passed=2, failed=4)
    result.stdout.fnmatch_lines(
        [
            "*_ test_finding _*",
            '>*checked_launch(kernels?"missing_wait"?, ones(64), grid=1, block=64)',
            "E*Failed: waitcnt: v_add_f32 reads v1 while global_load_dword may still be loading it",
            "E*fix*s_waitcnt vmcnt(0)",
            "*_ test_fault _*",
            "E*KernelFault: memory-fault: global_load_dword reads 4 bytes *",
            "E*before that, waitcnt: *",
            "*_ test_refusal _*",
            "E*LaunchError: divergent takes 4 arguments *",
            "E*LaunchError: checked_launch takes a kernel, *",
        ]
    )
    assert set(re.findall(r"(\w+\.py):\d+", result.stdout.str())) == {"test_user.py"}
