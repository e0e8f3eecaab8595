"""apply, report and TOOLS, as a user calls them."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

import gcnsim
import instrument
from gcnsim.strategies.assembly import publish
from tests.instrument.harness import assembled, compare_k
from tests.instrument.oracle import verified
from tests.support.kernels import EXAMPLES, built

TWO_KERNELS = """
kernel void first(global int *out) { if (out[0] > 0) out[1] = 1; }
kernel void second(global int *out) { out[2] = 2; }
"""
LIBRARY = """
.text
.globl helper
.type helper,@function
helper: s_add_u32 s9, s2, 40
s_setpc_b64 s[30:31]
"""
CALLS_THE_LIBRARY = f"""
s_getpc_b64 s[4:5]
s_add_u32 s4, s4, helper@gotpcrel32@lo+4
s_addc_u32 s5, s5, helper@gotpcrel32@hi+12
s_load_dwordx2 s[4:5], s[4:5], 0
s_branch 0
s_waitcnt lgkmcnt(0)
s_swappc_b64 s[30:31], s[4:5]
{publish(["s9"])}
"""


def two_kernels():
    return built(TWO_KERNELS, ".cl")


def counts(kernel, run):
    return [block.count for block in instrument.report(kernel, run).blocks]


def test_a_report_of_a_saved_object(tmp_path):
    module = assembled("s_cbranch_execnz 2\ns_nop 0\ns_nop 0\ns_endpgm")
    path = tmp_path / "my kernel.hsaco"
    instrument.apply(module, "block-count").save(path)
    kernel = gcnsim.load(path)["k"]
    report = instrument.report(kernel, kernel.launch(0, grid=1200, block=64))
    entry = module["k"].info.entry
    assert (
        json.loads(json.dumps(report.to_json()))
        == report.to_json()
        == {
            "tool": "block-count",
            "kernel": "k",
            "missed_calls": 0,
            "cut_short": 0,
            "blocks": [
                {"pc": entry, "location": "k+0x0", "instructions": 1, "count": 1200},
                {"pc": entry + 4, "location": "k+0x4", "instructions": 2, "count": 0},
                {"pc": entry + 12, "location": "k+0xc", "instructions": 1, "count": 1200},
            ],
        }
    )
    lines = str(report).splitlines()
    assert lines[0] == "block-count of k: 2,400 wave-instructions"
    assert lines[-1].split() == ["+0xc", hex(entry + 12), "1", "1,200"]


def test_counters_accumulate_until_they_are_cleared():
    patched = instrument.apply(assembled("s_endpgm"), "block-count")
    kernel = patched["k"]
    assert counts(kernel, kernel.launch(0, grid=2, block=64)) == [2]
    assert counts(kernel, kernel.launch(0, grid=3, block=64)) == [5]
    patched.globals["k.block_counts"][:] = 0
    assert counts(kernel, kernel.launch(0, grid=1, block=64)) == [1]


def test_kernels_that_are_not_named_are_left_alone():
    module = gcnsim.load(two_kernels())
    patched = instrument.apply(module, "block-count", kernels=["second", "second"])
    out = np.ones(3, np.int32)
    verified(module["second"], patched["second"], out, grid=1, block=1)
    assert patched["first"].info == module["first"].info
    with pytest.raises(gcnsim.CodeObjectError, match="first is not instrumented"):
        instrument.report(patched["first"], patched["first"].launch(out, grid=1, block=1))


def test_narrowing_keeps_the_objects_that_a_kernel_needs():
    caller = assembled(CALLS_THE_LIBRARY, linker="-z,undefs").objects[0].data
    module = gcnsim.load(two_kernels(), caller, built(LIBRARY, ".s"))
    patched = instrument.apply(module, "block-count", kernels=["k"])
    assert (list(patched), len(patched.objects)) == (["k"], 2)
    verdict = compare_k(module, patched)
    assert verdict.equivalent
    report = instrument.report(patched["k"], verdict.other)
    assert str(report).endswith("2 calls went to code that is not instrumented.")
    assert len(instrument.apply(module, "block-count", kernels=["first"]).objects) == 1
    assert len(instrument.apply(module, "block-count").objects) == 3


def test_kernels_of_one_name_have_their_own_counters():
    patched = instrument.apply(gcnsim.load(two_kernels(), two_kernels()), "block-count")
    run = patched["second#2"].launch(np.ones(3, np.int32), grid=7, block=1)
    assert counts(patched["second#2"], run) == [7]
    assert counts(patched["second"], run) == [0]


def test_one_refusal_refuses_all():
    module = gcnsim.load(two_kernels(), assembled("s_setpc_b64 s[0:1]").objects[0].data)
    with pytest.raises(gcnsim.CodeObjectError, match="cannot instrument k at"):
        instrument.apply(module, "block-count")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: instrument.apply(m, "nothing"), "no tool nothing; the tools are: block-count"),
        (lambda m: instrument.apply(m, "block-count", ["third"]), "there is no kernel third"),
        (lambda m: instrument.apply(m, "block-count", []), "no kernel to instrument"),
        (lambda m: instrument.apply(m, "block-count", "first"), "a list of names"),
        (lambda m: instrument.apply(m["first"], "block-count"), "takes a module"),
        (lambda m: instrument.report(m["first"], None), "a finished run"),
        (lambda m: instrument.apply(m, object()), "a tool is a name, or an instance of a Tool"),
        (lambda m: instrument.footprints(m["first"]), "first is not instrumented"),
        (
            lambda m: instrument.report(
                instrument.apply(m, "block-count")["second"],
                m["second"].launch(np.ones(3, np.int32), grid=1, block=1),
            ),
            "the run is not of the instrumented second",
        ),
    ],
)
def test_mistakes_are_named(call, cause):
    with pytest.raises(gcnsim.CodeObjectError, match=cause):
        call(gcnsim.load(two_kernels()))


def test_instrumenting_does_not_import_numba(tmp_path):
    path = tmp_path / "two.hsaco"
    path.write_bytes(two_kernels())
    script = """if True:
        import sys, gcnsim, instrument
        for tool in instrument.TOOLS:
            instrument.apply(gcnsim.load(sys.argv[1]), tool)
        sys.exit("numba" in sys.modules)
    """
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 0


def test_a_report_is_of_its_own_run_after_later_ones_and_after_pickling():
    module = gcnsim.load(EXAMPLES / "divergent.s")
    kernel, a = instrument.apply(module, "block-count")["divergent"], np.ones(64, np.float32)
    first, second = (kernel.launch(a, a, a, 64, grid=1, block=64, timing=True) for _ in range(2))
    verdict = gcnsim.compare(module["divergent"], kernel, a, a, a, 64, grid=1, block=64)
    *copies, verdict = pickle.loads(pickle.dumps([first, second, verdict]))
    runs = [first, second, *copies, verdict.other]
    assert [instrument.report(kernel, run).blocks[0].count for run in runs] == [1, 2, 1, 2, 3]
    assert (copies[0].timing.counters, verdict.equivalent) == (first.timing.counters, True)
