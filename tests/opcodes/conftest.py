"""The `wave` fixture, and the marker by which a test says which opcodes it holds to account.

    @pytest.mark.covers("v_add_f32", "v_sub_f32")
    pytest.param(..., marks=pytest.mark.covers(mnemonic))

A test fails if its `wave` never executed an opcode that it claims; an instruction that faults
counts as executed. test_coverage.py fails for an opcode that no test claims.
"""

import pytest

from tests.support.wave import Wave


@pytest.fixture
def wave():
    return Wave()


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "covers(*mnemonics): the opcodes whose results a test checks"
    )


def claims(item):
    return {mnemonic for marker in item.iter_markers("covers") for mnemonic in marker.args}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    executed = item.funcargs["wave"].executed if "wave" in item.funcargs else set()
    if idle := claims(item) - executed:
        pytest.fail(f"claims to cover {', '.join(sorted(idle))}, which its wave never executed")
    return result
