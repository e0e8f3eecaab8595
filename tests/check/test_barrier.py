"""Barriers that part of a workgroup skips. A source marks the lines that a finding must name."""

import functools
import re

import numpy as np
import pytest

import gcnsim
import instrument
from tests.instrument.oracle import verified_without_its_note
from tests.support.checks import checked, text_at
from tests.support.kernels import built

pytestmark = pytest.mark.sampled

# `t` is in LDS, `d` in global memory, and `i` is the work-item's id among 256.
FAULTY = {
    "condition": """
        t[i] = i;
        if (i < n)
            BARRIER; // at
        d[i] = i; // then""",
    "alternate_lanes": """
        if (i & 1)
            BARRIER; // at
        d[i] = i; // then""",
    "one_wave_by_a_scalar_branch": """
        if (__builtin_amdgcn_readfirstlane(i) != 64)
            BARRIER; // at
        d[i] = i; // then""",
    "trips_of_lanes": """
        int sum = 0;
        for (int k = i; k < n + 256; k += 256) {
            BARRIER; // at
            sum += d[k + 512];
        }
        d[i] = sum; // then""",
    "trips_of_waves": """
        int sum = 0, wave = __builtin_amdgcn_readfirstlane(i) / 64;
        for (int k = 0; k <= wave; k++) {
            BARRIER; // at
            sum += d[k + 512];
        }
        d[i] = sum; // then""",
    "broadcasts_between_waves": """
        for (int k = i / 8; k < n; k += 16) {
            BARRIER; // at
            t[i] = k;
            BARRIER;
            d[i + 256] += t[(i & ~7) ^ 64];
        }
        d[i] = i; // then""",
    "inside_a_loop": """
        for (int k = 0; k < n; k += 32) {
            if (i < 128)
                BARRIER; // at
            d[i + 8 * k] = k; // then
        }""",
    "before_a_common_barrier": """
        if (i < 128)
            BARRIER; // at
        d[i] = i; // then
        BARRIER;""",
    "beside_a_common_barrier": """
        for (int k = 0; k < n; k += 32) {
            if (i < 128)
                BARRIER; // at
            d[i + 8 * k] = k; // then
            BARRIER;
        }""",
    "one_wave_ahead_of_a_loop": """
        if (i >= 64)
            BARRIER; // at
        for (int k = 0; k < n; k += 32) {
            d[i + 8 * k] = k; // then
            BARRIER;
        }""",
    "with_a_result": """
        int value = 0;
        if (i < n) {
            t[i] = d[i];
            BARRIER; // at
            value = t[i ^ 1];
        }
        d[i] = value; // then""",
    "after_others_returned": """
        if (i >= 200) return;
        BARRIER;
        if (i < n)
            BARRIER; // at
        d[i] = i; // then""",
    "in_a_function": """
        if (i < n)
            synchronise(); // called
        d[i] = i; // then""",
}
SOUND = {
    "uniform": "t[i] = i; if (n > 7) BARRIER; d[i] = i;",
    "returned": "if (i >= n) return; t[i] = i; BARRIER; d[i] = t[i ^ 1];",
    "own_work_first": """
        if (i >= n) { d[i + 256] = 0; d[i + 512] = n; return; }
        t[i] = i; BARRIER; d[i] = t[i ^ 1];""",
    "own_work_last": """
        if (i < n) { t[i] = i; BARRIER; d[i] = t[i ^ 1]; return; }
        for (int k = 0; k < n; k += 32) d[i + 8 * k] = k;""",
    "merged_stores": """
        if (i >= n) {
            d[i] = 0;
            return;
        }
        t[i] = i;
        BARRIER;
        d[i] = t[i ^ 1];""",
    "merged_stores_after_own_work": """
        if (i < n) { t[i] = i; BARRIER; d[i] = t[i ^ 1]; return; }
        d[i] = t[i];""",
    "merged_calls": """
        if (i >= n) { put(d, i + 256); return; }
        t[i] = i; BARRIER; put(d, t[i]);""",
    "equal_stores": """
        if (i >= n) {
            d[i] = 1;
            return;
        }
        BARRIER;
        d[i] = 1;""",
    "merged_stores_around_a_loop": """
        if (i >= n) { d[i] = 0; return; }
        int sum = 0;
        for (int k = 0; k < n; k += 32) { t[i] = k; BARRIER; sum += t[i ^ 1]; BARRIER; }
        d[i] = sum;""",
    "merged_stores_of_a_loop": """
        for (int k = 0; k < n; k += 32) {
            if (k > i) { d[i] = k; return; }
            BARRIER;
        }
        d[i] = -1;""",
    "all_return_from_a_loop": """
        for (int k = 0; k < n; k++) {
            if (k == i / 8) { d[i] = k; return; }
            BARRIER;
        }""",
    "waves_return_from_a_loop": """
        for (int k = 0; k < n; k++) {
            if (k == __builtin_amdgcn_readfirstlane(i) / 64) { d[i] = k; return; }
            BARRIER;
        }""",
    "waves_return_after_a_barrier": """
        int wave = __builtin_amdgcn_readfirstlane(i) / 64;
        for (int k = 0; k < n; k++) {
            BARRIER;
            if (k == wave) { d[i] = 0; return; }
        }
        t[i] = i; BARRIER; d[i + 256] = t[i ^ 1];""",
    "work_before_returning": """
        for (int tile = 0; ; tile++) {
            for (int k = 0; k < n; k += 32) BARRIER;
            d[i + 256 * tile] = i;
            if (tile >= i / 50) return;
        }""",
    "reduction": """
        t[i] = i; BARRIER;
        for (int s = 128; s; s /= 2) { if (i >= s) return; t[i] += t[i + s]; BARRIER; }
        d[0] = t[0];""",
    "one_function_on_both_ways": """
        if (i >= n) { put(d, i); return; }
        BARRIER; put(d, i + 256); BARRIER;""",
    "broadcasts_within_waves": """
        for (int k = i / 8; k < n; k += 16) {
            BARRIER; t[i] = k; BARRIER; d[i + 256] += t[i & ~7];
        }
        d[i] = i;""",
    "roles": """
        if (i < 64) for (int k = 0; k < n; k += 32) { t[i] = k; BARRIER; BARRIER; }
        else for (int k = 0; k < n; k += 32) { BARRIER; d[i] += t[i & 63]; synchronise(); }
        d[i + 256] = i;""",
    "ping_pong": """
        if (i >= 128) BARRIER;
        for (int k = 0; k < n; k += 32) { t[i] = k; BARRIER; d[i] += t[i]; BARRIER; }
        if (i < 128) BARRIER;
        d[i + 256] = i;""",
    "ping_pong_left_open": """
        if (i >= 128) BARRIER;
        for (int k = 0; k < n; k += 32) { t[i] = k; BARRIER; d[i] += t[i]; BARRIER; }
        d[i + 256] = i;""",
    "ping_pong_unrolled": """
        if (i >= 128) BARRIER;
        for (int k = 0; k < 2; k++) { t[i] = k; BARRIER; d[i] += t[i]; BARRIER; }
        d[i + 256] = i;""",
}
LANGUAGES = {
    ".cl": """
        #define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
        #define FUNCTION __attribute__((noinline))
        #define GLOBAL global
        #define KERNEL(name) kernel void name(global int *d, int n) { \\
            local int t[256]; int i = get_local_id(0);""",
    ".hip": """
        #include <hip/hip_runtime.h>
        #define BARRIER __syncthreads()
        #define FUNCTION __device__ __attribute__((noinline))
        #define GLOBAL
        #define KERNEL(name) extern "C" __global__ void name(int *d, int n) { \\
            __shared__ int t[256]; int i = threadIdx.x;""",
}
FUNCTIONS = """
    FUNCTION void synchronise() { BARRIER; }
    FUNCTION void put(GLOBAL int *d, int i) { d[i] = i; }
"""
BUILDS = [(".cl", "-O2"), (".hip", "-O2"), (".hip", "-O0")]


def source(suffix):
    kernels = (f"KERNEL({name})\n{body}\n}}" for name, body in (FAULTY | SOUND).items())
    return "\n".join([LANGUAGES[suffix], FUNCTIONS, *kernels])


@functools.cache
def module(suffix=".cl", level="-O2", debug="-g"):
    return gcnsim.load(built(source(suffix), suffix, level, debug))


def findings(kernel, n=100, grid=2, block=256, **options):
    d = np.zeros(2048, np.int32)
    return kernel.launch(
        d, np.int32(n), grid=grid, block=block, check=["barrier"], **options
    ).findings


def marked_lines(suffix, name):
    text = source(suffix)
    first = text[: text.index(f"KERNEL({name})")].count("\n") + 2
    rows = enumerate(FAULTY[name].split("\n"), first)
    return {row.split("// ")[1]: number for number, row in rows if "// " in row}


def named_lines(finding):
    rows = re.findall(r"^  (\w+) .* test\.\w+:(\d+) ", finding.message, re.MULTILINE)
    return {label: int(number) for label, number in rows}


@pytest.mark.parametrize("name", FAULTY)
@pytest.mark.parametrize(("suffix", "level"), BUILDS)
def test_a_skipped_barrier_is_blamed(suffix, level, name):
    [finding] = findings(module(suffix, level)[name])
    expected = marked_lines(suffix, name)
    if level == "-O0" and "at" in expected:  # __syncthreads is not inlined
        expected["called"] = expected.pop("at")
    assert expected.items() <= named_lines(finding).items()


@pytest.mark.parametrize("name", FAULTY)
@pytest.mark.parametrize("level", ["-O2", "-O0"])
def test_only_a_store_that_may_be_merged_needs_source_lines(level, name):
    is_like_merged_stores = (level, name) == ("-O2", "with_a_result")
    assert len(findings(module(".hip", level, "-g0")[name])) == (not is_like_merged_stores)


@pytest.mark.parametrize("name", SOUND)
@pytest.mark.parametrize(("suffix", "level"), BUILDS)
def test_sound_barriers_pass(suffix, level, name):
    for n, block in (100, 256), (128, 256), (100, 200):
        assert not findings(module(suffix, level)[name], n, block=block)


@pytest.mark.parametrize("suffix", LANGUAGES)
def test_lanes_that_go_on_to_test_a_condition_have_not_returned(suffix):
    text = f"""{LANGUAGES[suffix]}
        KERNEL(reduce)
            t[i] = d[i];
            BARRIER;
            for (int s = FIRST; s; s /= 2)
                if (i < s) {{ t[i] += t[i + s]; BARRIER; }}
            if (i == 0) d[0] = t[0];
        }}"""
    line = text[: text.index("if (i < s)")].count("\n") + 1
    for first in "n", "128":
        kernel = gcnsim.load(built(text, suffix, "-g", f"-DFIRST={first}"))["reduce"]
        assert {named_lines(each)["at"] for each in findings(kernel, 128)} == {line}


def test_the_finding_names_who_skipped_and_what_they_did():
    [finding] = findings(module()["condition"], grid=1)
    assert "skips s_barrier, and goes on to global_store_dword" in finding.message
    assert "wave 1 lanes 36-63, and 2 more times" in finding.message
    [finding] = findings(module()["trips_of_waves"], grid=1)
    assert "runs s_barrier fewer times" in finding.message
    assert "wave 0, and 2 more times" in finding.message


@pytest.mark.parametrize(("n", "block"), [(256, 256), (0, 256), (100, 100)])
def test_a_condition_on_which_all_agree_is_sound(n, block):
    assert not findings(module()["condition"], n, block=block)


@pytest.mark.parametrize("name", FAULTY | SOUND)
def test_the_schedule_does_not_matter(name):
    def verdict(**options):
        found = findings(module()[name], grid=5, **options)
        return [(each.pc, each.related_pc, each.count) for each in found]

    assert verdict(threads=1) == verdict(threads=3) == verdict(timing=True)


STORE = "global_store_dword v[2:3], v0, off"
NARROW, WIDEN = (
    "v_cmp_gt_u32 vcc, 100, v0\ns_and_saveexec_b64 s[8:9], vcc",
    "s_mov_b64 exec, s[8:9]",
)
FIRST_WAVE = "v_readfirstlane_b32 s10, v0\ns_cmp_eq_u32 s10, 0"
# As Tensile writes it, with a target that cannot be proved.
FAR_JUMP = """
    s_getpc_b64 s[12:13]
    s_mov_b32 s14, 16
    s_add_u32 s12, s12, s14
    s_addc_u32 s13, s13, 0
    s_setpc_b64 s[12:13]"""


def in_assembly(*lines):
    return checked(["s_mov_b32 s11, 0", *lines], "barrier", grid=2, block=256)


@pytest.mark.parametrize(
    "lines",
    [
        [NARROW, "s_cbranch_execz 1f", "s_barrier", "1:", WIDEN],
        [FIRST_WAVE, "s_cbranch_scc1 1f", "s_barrier", "1:"],
        [FAR_JUMP, FIRST_WAVE, "s_cbranch_scc1 1f", "s_barrier", "1:"],
        [
            "v_readfirstlane_b32 s10, v0",
            "1: s_barrier",
            "s_sub_u32 s10, s10, 64",
            "s_cbranch_scc0 1b",
        ],
        [
            FIRST_WAVE,
            "s_cselect_b32 s10, 49, 50",
            "1: s_cmp_eq_u32 s11, 49",
            "s_cbranch_scc0 2f",
            "s_barrier",
            "2: s_add_u32 s11, s11, 1",
            "s_cmp_lt_u32 s11, s10",
            "s_cbranch_scc1 1b",
        ],
    ],
    ids=["lanes", "a wave", "after a far jump", "trips", "after many guards"],
)
def test_assembly_that_skips_may_only_end(lines):
    [finding] = in_assembly(*lines, STORE)
    assert (text_at(finding, "at"), text_at(finding, "then")) == ("s_barrier", STORE)
    assert not in_assembly(*lines)


def test_a_function_may_start_with_its_loop():
    call = "v_readfirstlane_b32 s10, v0", "s_call_b64 s[30:31], 1f"
    loop = "1: s_barrier", "s_sub_u32 s10, s10, 64", "s_cbranch_scc0 1b", "s_setpc_b64 s[30:31]"
    [finding] = in_assembly(*call, STORE, "s_endpgm", *loop)
    assert text_at(finding, "called").startswith("s_call_b64")
    assert not in_assembly(*call, "s_endpgm", *loop)


def test_a_wave_that_runs_the_barriers_of_both_branches_is_one_ahead():
    def branches(narrow):
        other_lanes = "s_andn2_b64 exec, s[8:9], exec"
        barrier = "s_cbranch_execz 1f\ns_barrier\n1:"
        return in_assembly(narrow, barrier, other_lanes, barrier)

    [finding] = branches(NARROW)
    assert "goes on to another barrier" in finding.message
    assert "wave 1 lanes 36-63" in finding.message
    assert not branches(NARROW.replace("100", "128"))


@pytest.mark.parametrize(
    "lines",
    [
        [NARROW, "s_barrier", WIDEN],
        [NARROW, "s_cbranch_execz 1f", STORE, "1: s_barrier", WIDEN],
        [
            NARROW,
            "s_cbranch_execz 1f",
            "s_mov_b64 s[12:13], exec",
            "s_mov_b64 exec, 1",
            "s_barrier",
            "s_mov_b64 exec, s[12:13]",
        ],
    ],
    ids=["no branch", "after the join", "after an early return"],
)
def test_a_barrier_ignores_exec(lines):
    loop = "s_add_u32 s11, s11, 1", "s_cmp_lt_u32 s11, 3", "s_cbranch_scc1 0b"
    assert not in_assembly("0:", *lines, STORE, *loop, "1:")


def test_in_lockstep_what_another_rewriter_inserts_is_no_work():
    """The counts are added to memory at the exit, by waves that have returned too."""
    arguments = np.zeros(2048, np.int32), np.int32(100)
    patched = instrument.apply(module(), "block-count", ["returned"])["returned"]
    verified_without_its_note(module()["returned"], patched, *arguments, grid=1, block=256)


@pytest.mark.parametrize("tool", ["block-count", "memory-trace", "branch-divergence"])
def test_what_a_tool_inserts_changes_nothing(tool):
    patched = instrument.apply(module(), tool)
    for name in SOUND:
        assert not findings(patched[name], grid=1), name
    for name in FAULTY:
        [finding] = findings(patched[name], grid=1)
        assert marked_lines(".cl", name).items() <= named_lines(finding).items()
