"""Which paths lint takes. tests/support/checks.py holds each of its rules against a launch's."""

import itertools
import random

import numpy as np
import pytest

import gcnsim
from tests.support.checks import kernel_of, text_at
from tests.support.kernels import assembly

# s6 is the workgroup's number, and s[2:3] a buffer, in which v1 is each lane's offset.
LOAD, USE, WAIT = "global_load_dword v4, v1, s[2:3]", "v_mov_b32_e32 v6, v4", "s_waitcnt vmcnt(0)"
STORE = "global_store_dword v1, v0, s[2:3]"
ADDRESS = "v_readfirstlane_b32 s3, v3"
_LABELS = (f"label{n}" for n in itertools.count())


def unless(test, *lines):
    end = next(_LABELS)
    return "\n".join([test, f"s_cbranch_scc1 {end}", *lines, f"{end}:"])


def in_lanes(test, *lines, skips=True):
    end = next(_LABELS)
    narrow = test, "s_and_saveexec_b64 s[10:11], vcc", *[f"s_cbranch_execz {end}"] * skips
    return "\n".join([*narrow, *lines, f"{end}:", "s_mov_b64 exec, s[10:11]"])


def lint(*lines, **options):
    return gcnsim.lint(kernel_of(lines, **options))


def launched(lines, grid=40, block=64):
    kernel = kernel_of(lines)
    buffer = np.zeros(block, np.uint32)
    return kernel.launch(buffer, grid=grid, block=block, check=["waitcnt", "hazard"]).findings


# Each has a program, and two things to put in it: with the first it is sound, and with the second
# some wave goes wrong.
PAIRS = {
    "one condition twice": (
        [unless("s_cmp_eq_u32 s6, 0", LOAD), unless("s_cmp_{}_u32 s6, 0", USE)], "lg", "eq"
    ),
    "two ranges": (
        [unless("s_cmp_lt_u32 s6, 20", LOAD), unless("s_cmp_gt_u32 s6, {}", USE)], "19", "20"
    ),
    "arithmetic between": (
        [
            unless("s_cmp_lg_u32 s6, 33", LOAD),
            "s_lshr_b32 s8, s6, 4",
            unless("s_cmp_eq_u32 s8, {}", USE),
        ],
        "2", "1",
    ),
    "a flag": (
        [
            "s_mov_b32 s8, 0",
            unless("s_bitcmp1_b32 s6, 0", LOAD, "s_mov_b32 s8, {}"),
            unless("s_cmp_eq_u32 s8, 1", USE),
        ],
        "1", "2",
    ),
    "an argument that is loaded twice": (
        [
            "s_load_dword s8, s[2:3], 0\ns_waitcnt lgkmcnt(0)",
            unless("s_cmp_lg_u32 s8, 0", LOAD),
            "s_load_dword s9, s[2:3], 0\ns_waitcnt lgkmcnt(0)",
            unless("s_cmp_{}_u32 s9, 0", USE),
        ],
        "eq", "lg",
    ),
    "a count that goes with a condition": (
        [
            LOAD,
            unless("s_cmp_eq_u32 s6, 0", STORE),
            unless("s_cmp_{}_u32 s6, 0", "s_waitcnt vmcnt(1)", USE),
        ],
        "eq", "lg",
    ),
    "a uniform condition in VCC": (
        [
            "s_cmp_eq_u32 s6, 3\ns_cselect_b64 s[8:9], -1, 0\nv_cndmask_b32 v8, 0, 1, s[8:9]",
            unless("", LOAD),
            "v_cmp_eq_u32 vcc, {}, v8\ns_cbranch_vccnz over",
            USE,
            "over:",
        ],
        "0", "1",
    ),
    "disjoint lanes": (
        [in_lanes("v_cmp_gt_u32 vcc, 9, v0", LOAD), in_lanes("v_cmp_le_u32 vcc, {}, v0", USE)],
        "9", "8",
    ),
    "disjoint lanes, with no branch": (
        [
            in_lanes("v_cmp_gt_u32 vcc, 9, v0", LOAD, skips=False),
            in_lanes("v_cmp_le_u32 vcc, {}, v0", USE, skips=False),
        ],
        "9", "8",
    ),
    "the other side": (
        ["v_cmp_gt_u32 vcc, 9, v0\ns_mov_b64 exec, vcc", LOAD, "s_{}_b64 exec, exec", USE],
        "not", "mov",
    ),
    "a wait that is skipped only with its load's lanes": (
        [
            in_lanes("v_cmp_gt_u32 vcc, s6, v0", LOAD, skips=False),
            in_lanes("v_cmp_gt_u32 vcc, s6, {}", WAIT),
            USE,
        ],
        "v0", "3",
    ),
    "a loop that fills the counter": (
        [LOAD, "s_mov_b32 s8, {}", "again:", STORE, "s_sub_u32 s8, s8, 1",
         "s_cmp_lg_u32 s8, 0\ns_cbranch_scc1 again", USE],
        "63", "62",
    ),
    "a loop's last turn": (
        ["s_mov_b32 s8, 4", "again:", WAIT, "s_sub_u32 s8, s8, 1",
         unless("s_cmp_eq_u32 s8, {}", LOAD), "s_cmp_lg_u32 s8, 0\ns_cbranch_scc1 again", USE],
        "0", "1",
    ),
    "a wait state that is skipped": (
        [unless("s_cmp_eq_u32 s6, 1", ADDRESS), unless("s_cmp_eq_u32 s6, {}", "s_nop 4"), LOAD],
        "1", "2",
    ),
    "each call returns to its own place": (
        ["s_call_b64 s[30:31], callee", USE, LOAD, "s_call_b64 s[30:31], callee", "{}",
         "s_endpgm\ncallee: s_setpc_b64 s[30:31]"],
        "", USE,
    ),
    "a trampoline behind a long jump": (
        [LOAD, "{}\ns_getpc_b64 s[8:9]\nfrom: s_add_u32 s8, s8, far - from\ns_addc_u32 s9, s9, 0",
         "s_setpc_b64 s[8:9]\nback: s_endpgm\nfar:", USE, "s_branch back"],
        WAIT, "",
    ),
    "Tensile's long jump backwards": (
        ["s_branch start\nback:", USE, "s_endpgm\nstart:", LOAD,
         "{}\ns_getpc_b64 s[8:9]\nfrom: s_add_i32 s10, back - from, 0",
         "s_cmp_ge_i32 s10, 0\ns_cbranch_scc1 up",
         "s_abs_i32 s10, s10\ns_sub_u32 s8, s8, s10\ns_subb_u32 s9, s9, 0\ns_setpc_b64 s[8:9]",
         "up: s_add_u32 s8, s8, s10\ns_addc_u32 s9, s9, 0\ns_setpc_b64 s[8:9]"],
        WAIT, "s_nop 0",
    ),
}  # fmt: skip


@pytest.mark.parametrize(("lines", "sound", "faulty"), PAIRS.values(), ids=PAIRS)
def test_a_path_counts_only_if_a_wave_can_take_it(lines, sound, faulty):
    sound, faulty = ([each.replace("{}", part) for each in lines] for part in (sound, faulty))
    assert lint(*sound) == launched(sound) == ()
    (found,), (expected,) = lint(*faulty), launched(faulty)
    assert (found.pc, found.related_pc) == (expected.pc, expected.related_pc)
    assert found.message.splitlines()[-1] == expected.message.splitlines()[-1]


def random_program(seed):
    """Branches test bits of the workgroup's number, so that 8 workgroups take every path."""
    chance = random.Random(seed)

    def statement(depth, may_narrow):
        register, kind = chance.choice(["v4", "v5", "v7"]), chance.randrange(9 if depth else 6)
        if kind > 5:
            inner = [statement(depth - 1, may_narrow and kind < 8) for _ in range(2)]
            if kind < 8 or not may_narrow:
                return unless(f"s_bitcmp{kind % 2}_b32 s6, {chance.randrange(3)}", *inner)
            test = f"v_cmp_{chance.choice(['gt', 'le'])}_u32 vcc, 9, v0"
            return in_lanes(test, *inner, skips=chance.random() < 0.5)
        return [
            f"global_load_dword {register}, v1, s[2:3]",
            f"ds_read_b32 {register}, v1",
            f"v_mov_b32 v6, {register}",
            STORE,
            f"s_waitcnt vmcnt({chance.randrange(2)})",
            f"s_waitcnt lgkmcnt({chance.randrange(2)})",
        ][kind]

    return [statement(2, True) for _ in range(7)]


def test_on_random_programs_lint_finds_what_all_inputs_together_do():
    verdicts = []
    for lines in map(random_program, range(60)):
        # A wave's lanes are all below 9, all above, or on both sides.
        found, expected = lint(*lines), launched(lines, 8, 8) + launched(lines, 8, 128)
        assert min([f.pc for f in found], default=0) == min([f.pc for f in expected], default=0)
        verdicts.append(bool(found))
    assert 15 < sum(verdicts) < 45


def test_the_fix_is_the_strongest_that_any_path_needs():
    (finding,) = lint(LOAD, STORE, unless("s_cmp_eq_u32 s6, 7", STORE), USE)
    assert finding.message.endswith("s_waitcnt vmcnt(1)")


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ([LOAD, "s_setpc_b64 s[2:3]", USE], "indirect-jump"),
        ([LOAD, "s_swappc_b64 s[30:31], s[2:3]", USE], "indirect-call"),
        ([LOAD, "s_set_gpr_idx_on s6, gpr_idx(SRC0)", USE], "indexing"),
        ([LOAD, "s_setvskip s6, 0", USE], "indexing"),
        ([LOAD, "s_setreg_b32 hwreg(HW_REG_MODE), s6", "s_nop 1", USE], "indexing"),
        (["s_load_dword s8, s[2:3], 0", "s_movrels_b32 s9, s8"], "indexing"),
        (["global_load_dword v1, s[2:3] lds", "ds_read_b32 v4, v1"], "lds-load"),
        (["s_mov_b64 exec, 0", LOAD, USE], "unproved"),
    ],
)
def test_where_it_cannot_tell_it_is_silent_and_says_so(lines, reason):
    report = lint(*lines)
    assert (report, [*report.unfollowed]) == ([], [reason])
    assert "not followed: 1 " in str(report)


@pytest.mark.parametrize(
    "lines",
    [
        ["s_swappc_b64 s[30:31], s[2:3]", LOAD],
        [LOAD, "s_set_gpr_idx_on s6, gpr_idx(DST)"],
        [LOAD, "s_set_gpr_idx_on s6, gpr_idx(SRC0)", "s_set_gpr_idx_off"],
        [LOAD, "s_setreg_b32 hwreg(HW_REG_MODE, 0, 4), s6"],
        [
            "s_getreg_b32 s8, hwreg(HW_REG_MODE)",
            "s_setreg_b32 hwreg(HW_REG_MODE), s8",
            "s_nop 1",
            LOAD,
        ],
    ],
)
def test_doubt_reaches_no_further_than_it_must(lines):
    assert [text_at(each, "at") for each in lint(*lines, USE)] == [USE]


@pytest.mark.parametrize(
    ("address", "wait", "is_sound"),
    [
        ("v_xor_b32 v2, 256, v1", "s_waitcnt lgkmcnt(0)", True),
        ("v_xor_b32 v2, 256, v1", "s_waitcnt lgkmcnt(1)", False),
        ("v_xor_b32 v2, 128, v1", "", True),  # within the wave
        ("v_add_u32 v2, 512, v1", "", True),  # another buffer
        ("v_cmpx_gt_u32 vcc, 64, v0\nv_mov_b32 v2, 0", "", True),  # wave 0 reads its own
        ("v_mov_b32 v2, 0", "", False),
    ],
)
def test_lds_in_flight_at_a_barrier_counts_if_another_wave_touches_it(address, wait, is_sound):
    lines = "v_lshlrev_b32 v1, 2, v0", "ds_write_b32 v1, v0", wait, "s_barrier", address
    text = "\n".join([*lines, "ds_read_b32 v3, v2", "s_endpgm"])
    kernel = assembly(text, group_segment_fixed_size=1024)
    found, expected = gcnsim.lint(kernel), kernel.launch(grid=1, block=128, check=["lds-race"])
    assert (not found, not expected.findings) == (is_sound, is_sound)
    for ours, theirs in zip(found, expected.findings, strict=True):
        assert {ours.pc, ours.related_pc} == {theirs.pc, theirs.related_pc}
        assert ours.message.splitlines()[-1] == theirs.message.splitlines()[-1]
