"""The `wave` fixture, and the marker by which a test says which opcodes it holds to account.

    @pytest.mark.covers("v_add_f32", "v_sub_f32")
    pytest.param(..., marks=pytest.mark.covers(mnemonic))

A test fails if its `wave` never executed an opcode that it claims; an instruction that faults
counts as executed. test_coverage.py fails for an opcode that no test claims.
"""

import json
from pathlib import Path

import pytest

from tests.support.wave import Wave

EXCUSES = ("skip", "xfail")  # a test with one of these vouches for nothing


@pytest.fixture
def wave():
    return Wave()


def pytest_addoption(parser):
    parser.addini("opcode_claims", "a file in which to list the opcodes that tests claim")


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "covers(*mnemonics): the opcodes whose results a test checks"
    )


def claims(item):
    return {mnemonic for marker in item.iter_markers("covers") for mnemonic in marker.args}


def pytest_collection_finish(session):
    if path := session.config.getini("opcode_claims"):
        running = (item for item in session.items if not any(map(item.get_closest_marker, EXCUSES)))
        Path(path).write_text(json.dumps(sorted(set().union(*map(claims, running)))))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    executed = item.funcargs["wave"].executed if "wave" in item.funcargs else set()
    if idle := claims(item) - executed:
        pytest.fail(f"claims to cover {', '.join(sorted(idle))}, which its wave never executed")
    return result
