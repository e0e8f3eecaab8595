"""fault-inject flips the one bit that it is told to."""

import runpy

import numpy as np
import pytest
from click.testing import CliRunner

import gcnsim
import instrument
from instrument.tools import FaultInject
from tests.instrument.test_changes import LANES, storing_v1
from tests.support.kernels import EXAMPLES

BODY = """
    s_mov_b32 s9, 1
1:  v_add_u32 v1, 0x1000, v1
    s_sub_u32 s9, s9, 1
    s_cbranch_scc0 1b
    s_movk_i32 s10, 0
    s_cmp_eq_u32 0, 1
    s_addc_u32 s10, s10, 0
    s_and_b64 exec, exec, -1
    v_xor_b32 v1, s10, v1
    v_or_b32 v1, 0x100, v1
"""
RIGHT = LANES + 0x2100


def flipping(mnemonic, **choice):
    module = storing_v1(BODY)
    counting = instrument.apply(module, "fault-inject")["k"]
    run = counting.launch(out := np.zeros(64, np.uint32), grid=1, block=64)
    assert np.array_equal(out, RIGHT)
    sites = instrument.report(counting, run).sites
    (pc,) = (site.pc for site in sites if site.instruction.startswith(mnemonic))
    patched = instrument.apply(module, FaultInject(pc, **choice))["k"]
    report = instrument.report(patched, patched.launch(out, grid=1, block=64))
    return (out ^ RIGHT).tolist(), report.flipped


@pytest.mark.parametrize(
    ("mnemonic", "choice", "difference"),
    [
        ("v_add_u32", {"instance": 5, "bit": 31}, (LANES == 5) << 31),
        ("v_add_u32", {"instance": 64 + 9, "bit": 7}, (LANES == 9) << 7),
        ("v_add_u32", {"instance": 128}, 0 * LANES),
        ("s_movk_i32", {"bit": 20}, 0 * LANES + 2**20),
        ("s_cmp_eq_u32", {}, 0 * LANES + 1),
        ("s_and_b64", {"bit": 40}, (LANES == 40) * 0x100),
    ],
)
def test_one_bit_is_flipped(mnemonic, choice, difference):
    assert flipping(mnemonic, **choice) == (difference.tolist(), difference.any())


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"pc": 4}, "no result to flip at pc 0x4"),
        ({"bit": 3}, "need a pc"),
        ({"pc": "x"}, "not 'x'"),
    ],
)
def test_a_choice_that_names_nothing_is_refused(options, complaint):
    with pytest.raises(gcnsim.CodeObjectError, match=complaint):
        instrument.apply(storing_v1(BODY), FaultInject(**options))


def test_a_bit_that_the_result_lacks_is_refused():
    with pytest.raises(gcnsim.CodeObjectError, match="has no bit 1"):
        flipping("s_cmp_eq_u32", bit=1)


@pytest.mark.sweep
def test_the_example_sorts_every_injection(tmp_path):
    main = runpy.run_path(str(EXAMPLES / "fault_injection.py"))["main"]
    result = CliRunner().invoke(main, ["--count", "40", "-o", str(tmp_path / "out.jsonl")])
    counts = {
        name: int(n) for n, name in (row.split(None, 1) for row in result.output.splitlines())
    }
    assert sum(counts.values()) == 40
    assert min(counts["masked"], counts["wrong output"], counts["fault"]) > 0
