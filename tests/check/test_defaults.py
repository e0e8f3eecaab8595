"""A launch is checked unless it is told otherwise, and ignores only the findings that it names."""

import functools
import pickle
import re

import numpy as np
import pytest

import gcnsim
import instrument
from gcnsim.check import log
from tests.support.kernels import EXAMPLES, assembly, built, example, hip

SHAPE = {"grid": 1, "block": 64}
# examples/missing_wait.s, whose addition is on line 11, with a hazard on line 14.
SOURCE = (
    (EXAMPLES / "missing_wait.s")
    .read_text()
    .replace("s_endpgm", "v_readfirstlane_b32 s0, v0\nv_readlane_b32 s1, v0, s0\ns_endpgm")
)


def faulty(*options):
    return gcnsim.load(built(SOURCE, ".s", *options))["missing_wait"]


def launch(kernel=None, **options):
    return (kernel or faulty("-g")).launch(np.ones(64, np.float32), **SHAPE, **options)


def kinds(findings):
    return [finding.kind for finding in findings]


@pytest.mark.parametrize("timing", [False, True])
def test_findings_raise_once_the_kernel_has_ended(timing):
    x = np.ones(64, np.float32)
    with pytest.raises(gcnsim.CheckError, match="missing_wait has 2 findings\nwaitcnt: ") as raised:
        faulty().launch(x, **SHAPE, timing=timing)
    assert (x == 2).all()
    error = pickle.loads(pickle.dumps(raised.value))
    assert kinds(error.findings) == kinds(error.run.findings) == ["waitcnt", "hazard"]
    assert (error.run.instructions, bool(error.run.cycles)) == (9, timing)


def test_one_kernel_is_checked_as_each_launch_asks():
    kernel, both = faulty(), ["waitcnt", "hazard"]
    for check, found in [
        (True, both),
        (["hazard"], ["hazard"]),
        (False, []),
        ("waitcnt", both[:1]),
    ]:
        assert kinds(launch(kernel, check=check).findings) == found
    assert launch(kernel, check=False).checked == ()
    run = launch(kernel, check=["lds-race"])
    assert (run.checked, run.findings) == (("lds-race",), ())


@pytest.mark.parametrize(
    ("place", "covers"),
    [
        ("", True),
        ("@test.s:11", True),
        ("@some/folder/test.s:11", True),
        ("@test.s:10", False),  # the load
        ("@test.s:1", False),
        ("@other.s:11", False),
        ("@{pc:#x}", True),
        ("@{pc}", True),
        ("@{pc}0", False),
        ("@missing_wait", True),
        ("@missing", False),
        ("@missing_wait+0x18", True),
        ("@missing_wait+24", True),
        ("@missing_wait+0x10", False),
    ],
)
def test_a_finding_is_ignored_by_kind_and_place(place, covers):
    waitcnt, hazard = launch(check=True).findings
    run = launch(check=True, ignore=["waitcnt" + place.format(pc=waitcnt.pc)])
    assert (run.findings, run.ignored) == (
        ((hazard,), (waitcnt,)) if covers else ((waitcnt, hazard), ())
    )


def test_only_what_is_not_ignored_raises():
    assert kinds(launch(ignore=["hazard", "waitcnt"]).ignored) == ["waitcnt", "hazard"]
    with pytest.raises(gcnsim.CheckError, match="1 finding ignored: 1 hazard") as raised:
        launch(ignore="hazard")
    assert kinds(raised.value.findings) == ["waitcnt"]


@pytest.mark.parametrize("place", ["test.hip:3", "test.hip:4", "ns::racy<int>", "racy"])
def test_a_race_is_ignored_at_either_of_its_lines_or_by_a_demangled_name(place):
    source = """namespace ns { template <class T> __global__ void racy(T *out) {
        __shared__ T tile[128];
        tile[threadIdx.x] = threadIdx.x;
        out[threadIdx.x] = tile[threadIdx.x ^ 64];
    } template __global__ void racy(int *); }"""
    kernel, out = hip(source, "-g")["racy"], np.zeros(128, np.int32)
    run = kernel.launch(out, grid=1, block=128, ignore=["uninitialized", f"lds-race@{place}"])
    assert "lds-race" in kinds(run.ignored)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"check": ["waitcount"]}, "no kind of finding called waitcount; did you mean waitcnt"),
        ({"check": "false"}, "no kind of finding called false; the kinds are"),
        ({"check": 2}, "check takes True, False or kinds, not 2"),
        ({"ignore": ["hazards@f"]}, "did you mean hazard"),
        ({"ignore": ["hazards"], "check": False}, "did you mean hazard"),
        ({"ignore": ["hazard@"]}, "a line, a pc or a function must follow"),
        ({"ignore": True}, "ignore takes kinds"),
        ({"ignore": ["hazard@test.s:14"]}, "build it with -g"),
    ],
    ids=range(8),
)
def test_refused(options, message):
    with pytest.raises(gcnsim.LaunchError, match=message):
        launch(faulty(), **options)


def test_a_fault_keeps_ignored_findings_apart():
    with pytest.raises(gcnsim.KernelFault) as raised:
        launch(ignore=["waitcnt"], max_instructions=8)
    assert (kinds(raised.value.findings), kinds(raised.value.ignored)) == (["hazard"], ["waitcnt"])


def test_a_place_in_the_original_covers_its_instrumented_copy():
    kernel, x = faulty(), np.ones(64, np.float32)
    ignore = [f"{each.kind}@{each.pc}" for each in launch(kernel, check=True).findings]
    patched = instrument.apply(kernel.module, "block-count")["missing_wait"]
    verdict = gcnsim.compare(kernel, patched, x, **SHAPE, ignore=ignore)
    assert verdict.equivalent
    assert kinds(verdict.other.ignored) == ["waitcnt", "hazard"]


def test_profiles_raise_and_checking_changes_no_cycle():
    x = np.ones(64, np.float32)
    sound = assembly("s_endpgm")
    with pytest.raises(gcnsim.CheckError):
        gcnsim.profile(faulty(), x, **SHAPE)
    with pytest.raises(gcnsim.CheckError, match="the second kernel has 2 findings"):
        gcnsim.profile_pair(sound, faulty(), x, **SHAPE)
    kernel = example("vadd.cl")
    pair = functools.partial(gcnsim.profile_pair, kernel, kernel, x, x, x, 64, **SHAPE)
    assert pair().other.run.cycles == pair(check=False).other.run.cycles


def test_the_debugger_stops_at_findings_that_are_not_ignored():
    for options, first in [({}, ["waitcnt"]), ({"ignore": "waitcnt"}, ["hazard"])]:
        with gcnsim.debug(faulty(), np.ones(64, np.float32), **SHAPE, **options) as debugger:
            assert kinds(debugger.resume().findings) == first


def test_snippets_and_traces_are_checked():
    text = "v_readfirstlane_b32 s0, v0\nv_readlane_b32 s1, v0, s0"
    assert kinds(gcnsim.run_assembly(text).findings) == ["hazard"]
    assert kinds(gcnsim.run_assembly(text, ignore=["hazard@assembly:2"]).ignored) == ["hazard"]
    assert not gcnsim.run_assembly(text, check=False).findings
    list(trace := gcnsim.trace(faulty(), np.ones(64, np.float32), **SHAPE))
    assert kinds(trace.run.findings) == ["waitcnt", "hazard"]


@pytest.mark.sweep
def test_a_flood_of_findings_hides_none():
    count = log.ENTRIES + 100
    kernel = assembly(f"""
        .rept {count}
        v_readfirstlane_b32 s2, v0
        v_readlane_b32 s3, v0, s2
        .endr
        s_load_dword s4, s[0:1], 0
        v_readfirstlane_b32 s2, v0
        v_writelane_b32 v0, 0, s2
        v_readfirstlane_b32 s2, v0
        s_load_dword s2, s[0:1], 0
        v_readlane_b32 s3, v0, s2  // which has a finding of both kinds
        s_cbranch_vccz 0
        s_endpgm""")
    for _ in range(2):
        with pytest.raises(gcnsim.CheckError) as raised:
            kernel.launch(0, **SHAPE)
        found = raised.value.findings
        assert sorted(kinds(found)) == ["hazard"] * (count + 2) + ["uninitialized", "waitcnt"]
        assert {each.count for each in found} == {1}
    shown = re.findall(r"^([\w-]+): ", str(raised.value), re.MULTILINE)
    assert shown == ["hazard"] * 10 + ["uninitialized", "waitcnt"]
