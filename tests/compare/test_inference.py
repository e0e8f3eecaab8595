"""With no map, the correspondence is worked out from the two binaries."""

from pathlib import Path

import numpy as np
import pytest

import gcnsim
import instrument
from tests.instrument.oracle import verified_without_its_note
from tests.support.kernels import EXAMPLES, built, hip, listing_of, opencl
from tests.support.launches import LAUNCHES

pytestmark = pytest.mark.sampled

# s[4:5] is the buffer, and v1 the offset in it of the work-item's element.
START = """
    s_load_dwordx2 s[4:5], s[0:1], 0
    v_lshlrev_b32 v1, 2, v0
    v_and_b32 v3, 7, v0
    v_mov_b32 v2, 1
    s_waitcnt lgkmcnt(0)
"""
END = """
    s_mov_b64 exec, -1
    global_store_dword v1, v2, s[4:5]
    s_endpgm
"""
LOOP = """
    loop: v_add_u32 v3, -1, v3
    second: v_add_u32 v2, v2, v2
    v_cmpx_le_i32 vcc, 0, v3
    s_nop 4
    edge: s_cbranch_execnz loop
"""


def kernel(body, after="", *more, **directives):
    text = listing_of(f"{START}{body}{END}.size k, . - k\n{after}", **directives)
    return gcnsim.load(built(text, ".s", "-mcpu=gfx908:xnack-", "-Wl,-z,undefs"), *more)["k"]


def compare(original, other, **options):
    return gcnsim.compare(original, other, np.zeros(64, np.uint32), grid=1, block=64, **options)


def assert_sound(original, other):
    verdict = compare(original, other)
    assert (verdict.equivalent, verdict.method) == (True, "inferred"), (str(verdict), verdict.basis)
    return verdict


def assert_blamed(original, other, label):
    verdict = compare(original, other)
    assert (verdict.equivalent, verdict.method) == (False, "inferred"), verdict.basis
    assert verdict.divergence.culprit_pc == other.code.symbols[label].address, str(verdict)
    return verdict


def to(place):
    """A branch's operand, for a place that the assembler takes only by a name."""
    return f"target\n.set target, {place}"


def long_jump(label, last="s_setpc_b64 s[20:21]"):
    return f"""
        s_getpc_b64 s[20:21]
        s_add_u32 s20, s20, {label}@rel32@lo+4
        s_addc_u32 s21, s21, {label}@rel32@hi+12
        {last}
    """


SIX = "\n".join(f"v_add_u32 v2, {n}, v2" for n in range(1, 7))
SPRINGBOARDS = {
    "short": ("s_branch trampoline", "s_branch back"),
    "long": (long_jump("trampoline"), long_jump("back")),
    "call": ("s_call_b64 s[22:23], trampoline", "s_setpc_b64 s[22:23]"),
    "long call": (
        long_jump("trampoline", "s_swappc_b64 s[22:23], s[20:21]"),
        "s_setpc_b64 s[22:23]",
    ),
}


@pytest.mark.parametrize("section", [".text", '.section .patches, "ax"'])
@pytest.mark.parametrize("way", SPRINGBOARDS)
def test_a_springboard(way, section):
    there, back = SPRINGBOARDS[way]

    def patched(victim):
        site = f"1: {there}\n.fill 6 - (. - 1b) / 4, 4, 0xbf800000\nback:"
        return kernel(
            site + LOOP, f"{section}\ntrampoline:\nfault: v_mov_b32 {victim}, 9\n{SIX}\n{back}"
        )

    original = kernel(SIX + LOOP)
    assert_sound(original, patched("v9"))
    found = assert_blamed(original, patched("v3"), "fault").divergence
    assert (found.kind, found.register, found.values) == ("register", "v3", (0, 9))
    assert found.original_pc == original.code.symbols["loop"].address
    assert (found.buffer, found.index) == ("argument 0", (0,))


@pytest.mark.parametrize("target", ["second", "loop - 12", "loop + 0x7000", "edge"])
def test_a_back_edge_that_lands_elsewhere(target):
    wrong = kernel("s_mov_b32 s9, 0" + LOOP.replace("execnz loop", f"execnz {to(target)}"))
    found = assert_blamed(kernel(LOOP), wrong, "edge").divergence
    assert "s_cbranch_execnz leads to the wrong instruction" in found.message


@pytest.mark.parametrize(
    "first", ["v_add_u32 v2, 1000, v2", "s_waitcnt vmcnt(0)", "v_add_u32 v2, 1, v2"]
)
def test_a_branch_one_dword_late_to_a_block_that_nothing_else_reaches(first):
    """It lands within an instruction, just after a wait, or just after any other."""
    body = """
        global_load_dword v4, v1, s[4:5]
        s_cmp_eq_u32 s2, 0
        edge: s_cbranch_scc1 1 + {late}
        s_endpgm
        {first}
        s_waitcnt {wait}
        v_add_u32 v2, v4, v2
    """
    wait = "lgkmcnt(0)" if "waitcnt" in first else "vmcnt(0)"
    right, wrong = (kernel(body.format(late=late, first=first, wait=wait)) for late in (0, 1))
    assert_blamed(right, wrong, "edge")


def test_a_late_branch_is_blamed_and_not_the_springboard_that_it_lands_on():
    body = LOOP.replace("v_add_u32 v2, v2, v2", "s_branch trampoline\nback:")
    trampoline = "trampoline: v_add_u32 v2, v2, v2\ns_branch back"
    assert_sound(kernel(LOOP), kernel(body, trampoline))
    assert_blamed(
        kernel(LOOP), kernel(body.replace("execnz loop", "execnz second"), trampoline), "edge"
    )


@pytest.mark.parametrize("target", ["back + 4", "back - 4", "trampoline"])
def test_a_trampoline_that_returns_to_the_wrong_place(target):
    body = LOOP.replace("v_add_u32 v3, -1, v3", "s_branch trampoline\nback:")
    trampoline = f"trampoline: v_add_u32 v3, -1, v3\nreturn: s_branch {to(target)}"
    assert_blamed(kernel(LOOP), kernel(body, trampoline), "return")


def test_a_long_jump_back_that_lands_on_its_own_springboards_last_instruction():
    def patched(target):
        back = long_jump("target", f"edge: s_setpc_b64 s[20:21]\n.set target, {target}")
        return kernel(f"{long_jump('trampoline')}back:\n{SIX}", f"trampoline:\n{SIX}\n{back}")

    original = kernel(f"{SIX}\n{SIX}")
    assert_sound(original, patched("back"))
    assert_blamed(original, patched("back - 4"), "edge")


def test_a_branch_may_be_inverted_around_a_long_jump_but_not_merely_inverted():
    far = f"s_cbranch_execz 1f\n{long_jump('loop')}\n1:"
    assert_sound(kernel(LOOP), kernel(LOOP.replace("s_cbranch_execnz loop", far)))
    assert_blamed(kernel(LOOP), kernel(LOOP.replace("execnz", "execz")), "edge")


UNTAKEN = """
    s_cmp_eq_u32 s2, 7
    edge: s_cbranch_scc0 2f
    v_add_u32 v2, 5, v2
    s_cmp_eq_u32 s2, 8
    inner: s_cbranch_scc1 1f
    v_add_u32 v2, 6, v2
    1: v_add_u32 v2, 7, v2
    2:
"""


def test_what_the_input_does_not_reach_is_held_against_the_original():
    original = kernel(UNTAKEN)
    verdict = assert_blamed(original, kernel(UNTAKEN.replace("scc1 1f", "scc1 2f")), "inner")
    assert (verdict.divergence.kind, verdict.inconclusive) == ("control", False)
    assert "not by the run" in verdict.divergence.message

    verdict = compare(original, kernel(UNTAKEN.replace("v2, 6", "v2, 9")))
    assert (verdict.divergence.kind, verdict.inconclusive) == ("code", True)
    assert verdict.divergence.original_pc == original.code.symbols["inner"].address + 4


def test_a_verdict_says_what_it_covered():
    inserted = "s_mov_b32 s9, 1\nidle: s_mov_b32 s10, 1\ns_mov_b32 s11, 1\ninner:"
    other = kernel(
        "s_mov_b32 s8, 1" + UNTAKEN.replace("inner:", inserted).replace("s_mov_b32 s9, 1", "")
    )
    verdict = assert_sound(kernel(UNTAKEN), other)
    covered = verdict.coverage
    assert (covered.original.instructions, covered.original.edges) == ((10, 15), (1, 4))
    assert (covered.other.instructions, covered.inserted.instructions) == ((11, 18), (1, 3))
    [idle] = covered.never_ran
    assert (idle.pc, idle.instructions) == (other.code.symbols["idle"].address, 2)
    assert "inferred from the two binaries" in verdict.basis
    assert f"never ran: 2 inserted at {idle.place}" in verdict.basis

    by_results = compare(kernel(UNTAKEN), other, lockstep=False)
    assert (by_results.coverage.other, by_results.coverage.inserted) == (covered.other, None)
    assert compare(kernel(LOOP), kernel(LOOP)).coverage.original.edges == (2, 2)


def test_inserted_code_that_looks_like_the_kernels_own():
    """It is no meeting place, since v2 is wrong there, and no culprit, since it undoes itself."""
    echo = "v_mov_b32 v9, v2\nv_mov_b32 v2, 0\nv_add_u32 v2, v2, v2\nv_mov_b32 v2, v9\n"
    body = LOOP.replace(
        "second: v_add_u32 v2, v2, v2", f"{echo}FAULT\nv_add_u32 v2, v2, v2\n{echo}"
    )
    assert_sound(kernel(LOOP), kernel(body.replace("FAULT", "")))
    assert_blamed(kernel(LOOP), kernel(body.replace("FAULT", "fault: v_mov_b32 v2, 3")), "fault")


@pytest.mark.parametrize(
    ("fault", "save", "restore"),
    [
        ("v_mov_b32 v2, 5", "v_mov_b32 v9, v2\nv_mov_b32 v2, 0", "v_mov_b32 v2, v9"),
        (
            "s_mov_b32 s5, 0",
            "v_writelane_b32 v9, s5, 3\ns_mov_b32 s5, 1",
            "v_readlane_b32 s5, v9, 3\ns_nop 4",
        ),
    ],
)
def test_a_trampoline_that_restores_a_spoilt_register_is_not_blamed(fault, save, restore):
    assert_blamed(kernel(""), kernel(f"fault: {fault}\n{save}\n{restore}"), "fault")


VARIABLE = """
    s_getpc_b64 s[8:9]
    s_add_u32 s8, s8, table@rel32@lo+4
    fault: s_addc_u32 s9, s9, table@rel32@hi+12
    v_mov_b32 v5, s9
    v_add_co_u32 v4, vcc, s8, v1
    v_addc_co_u32 v5, vcc, 0, v5, vcc
    global_load_dword v2, v[4:5], off
    s_waitcnt vmcnt(0)
"""
TABLE = ".data\n.type table,@object\ntable: .fill 64, 4, 11\n.size table, 256\n.fill 64, 4, 12"


def test_data_that_has_moved_since_the_code_grew():
    original, padding = kernel(VARIABLE, TABLE), ".fill 3000, 4, 0xbf800000\n"
    grown = kernel(padding + VARIABLE, TABLE)
    assert grown.code.symbols["table"].address != original.code.symbols["table"].address
    assert_sound(original, grown)
    verdict = compare(original, kernel(padding + VARIABLE.replace("lo+4", "lo+260"), TABLE))
    assert verdict.divergence.culprit_pc == grown.code.symbols["fault"].address - 8


def test_a_lane_mask_may_take_its_idle_bits_from_a_return_address():
    body = """
        s_call_b64 s[30:31], callee
        v_cmp_gt_u32 vcc, 9, v0
        s_or_b64 s[10:11], s[30:31], exec
        s_and_b64 s[12:13], s[30:31], exec
        s_or_b64 s[12:13], s[12:13], s[10:11]
        s_and_b64 exec, s[12:13], vcc
        v_mov_b32 v2, 7
    """
    callee = "callee: s_setpc_b64 s[30:31]"
    assert_sound(kernel(body, callee), kernel(f"s_mov_b32 s9, 0{body}", callee))


LIBRARY = """
    .text
    .globl twice
    .type twice,@function
    twice: v_add_u32 v2, v2, v2
    s_setpc_b64 s[30:31]
"""
CALL = """
    s_getpc_b64 s[8:9]
    s_add_u32 s8, s8, twice@gotpcrel32@lo+4
    s_addc_u32 s9, s9, twice@gotpcrel32@hi+12
    s_load_dwordx2 s[8:9], s[8:9], 0
    s_waitcnt lgkmcnt(0)
    s_swappc_b64 s[30:31], s[8:9]
"""


@pytest.mark.parametrize("own", ["", CALL], ids=["the tool's alone", "the kernel's too"])
def test_calls_into_a_library(own):
    library = built(LIBRARY, ".s", "-mcpu=gfx908:xnack-")
    probe = CALL.replace("s8", "s12").replace("s9", "s13").replace("8:9", "12:13")
    original = kernel(f"{LOOP}{own}", "", library)
    sound = kernel(f"v_mov_b32 v9, v2{probe}v_mov_b32 v2, v9{LOOP}{own}", "", library)
    assert_sound(original, sound)
    verdict = compare(original, kernel(f"{probe}{LOOP}{own}", "", library))
    assert (verdict.lockstep, verdict.divergence.register) == (True, "v2")
    assert "written twice+0x0" in verdict.divergence.message


def test_a_pointer_to_a_moved_function_that_a_probe_hides_from_the_graph():
    """The probe runs while the pointer is made. The function is empty, so the probe is like it."""
    library = built(LIBRARY, ".s", "-mcpu=gfx908:xnack-")
    probe = f"v_mov_b32 v9, v2{CALL}v_mov_b32 v2, v9"
    call = f"s_swappc_b64 s[30:31], s[20:21]\n{SIX}\n"

    def calling(inserted, between=""):
        body = f"{long_jump('empty', inserted)}{call}{between}\n{call}{inserted}"
        return kernel(body, "empty: s_setpc_b64 s[30:31]", library)

    assert_sound(calling(""), calling(probe))
    assert_blamed(calling(""), calling(probe, "fault: s_mov_b32 s20, 0"), "fault")


def test_an_edit_is_judged_by_the_results_and_blamed_in_lockstep():
    def edited(new):
        return kernel(LOOP.replace("v_add_u32 v2, v2, v2", new))

    verdict = assert_sound(kernel(LOOP), edited("v_lshlrev_b32 v2, 1, v2"))
    assert verdict.remarks == ("of the original's instructions, 1 had no copy",)
    found = assert_blamed(kernel(LOOP), edited("v_lshlrev_b32 v2, 2, v2"), "second").divergence
    assert (found.kind, found.index, found.values) == ("memory", (0,), (2, 4))


def test_an_edit_that_changes_a_register_on_purpose_is_no_false_alarm():
    body = "v_add_u32 v2, {}, v2\nv_add_u32 v2, v0, v2\nv_add_u32 v2, {}, v2" + LOOP
    verdict = compare(kernel(body.format(1, 4)), kernel(body.format(2, 3)))
    assert (verdict.equivalent, verdict.lockstep) == (True, False)
    assert "the results agree" in verdict.remarks[-1]


def test_an_edited_atomic_is_no_false_alarm():
    body = "v_mov_b32 v4, 0\nglobal_atomic_add v5, v4, v2, s[4:5] offset:512{}\ns_sleep 1" + LOOP
    kernels = (kernel(body.format(more)) for more in (" glc", " glc slc"))
    assert gcnsim.compare(*kernels, np.zeros(256, np.uint32), grid=1, block=128).equivalent


def test_an_inserted_store_of_what_was_there_already():
    other = kernel("v_mov_b32 v9, 0\nglobal_store_dword v1, v9, s[4:5] offset:256")
    verdict = gcnsim.compare(kernel(""), other, np.zeros(128, np.uint32), grid=1, block=64)
    assert (verdict.lockstep, verdict.equivalent, verdict.divergence.index) == (True, False, (64,))


def test_a_wait_that_a_rewriter_has_lost_though_this_input_does_not_need_it():
    body = "global_store_dword v1, v2, s[4:5]\ns_waitcnt vmcnt(0)\ns_barrier"
    counted = "s_mov_b32 s9, 0\ns_mov_b32 s10, 0\n" + body
    assert_sound(kernel(body), kernel(counted.replace("vmcnt(0)", "0")))
    verdict = compare(kernel(body), kernel(counted.replace("vmcnt(0)", "lgkmcnt(0)")))
    assert (verdict.divergence.kind, verdict.inconclusive) == ("code", True)
    assert compare(kernel(body), kernel(body.replace("s_waitcnt vmcnt(0)", ""))).equivalent


def test_two_compilations_are_compared_by_results_unless_lockstep_is_required():
    source = "kernel void k(global uint *c) { c[get_global_id(0)] = get_global_id(0) / 3; }"
    kernels = [opencl(source, level)["k"] for level in ("-O0", "-O2")]
    for first, second in (kernels, kernels[::-1]):
        verdict = compare(first, second)
        assert (verdict.equivalent, verdict.method) == (True, "results")
        with pytest.raises(gcnsim.LaunchError, match="required, but the second kernel is not made"):
            compare(first, second, lockstep=True)


@pytest.mark.parametrize("tool", instrument.TOOLS)
def test_each_tool_without_its_note(tool):
    path, (arguments, grid, block) = EXAMPLES / "reduce.hip", LAUNCHES["reduce.hip"]
    module = hip(path.read_text())
    pair = module["reduce"], instrument.apply(module, tool)["reduce"]
    verified_without_its_note(*pair, *arguments, grid=grid, block=block)

    # This one has a dynamic stack, which the tool moves up, and calls through pointers.
    module = hip((Path(__file__).parents[1] / "instrument/callers.hip").read_text(), "-O2")
    pair = module["calls"], instrument.apply(module, tool, ["calls"])["calls"]
    verified_without_its_note(*pair, np.arange(200, dtype=np.int32), grid=1, block=100)
