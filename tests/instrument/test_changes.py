"""Tools that change what a kernel does."""

import numpy as np
import pytest

import gcnsim
import instrument
from gcnsim import isa
from gcnsim.isa import Register
from instrument import Call, Code
from tests.instrument import clobbering
from tests.instrument.clobbering import Inserting
from tests.instrument.harness import SITE, assembled, at_the_site
from tests.support.kernels import EXAMPLES

LANES = np.arange(64)
PROBES = clobbering.probes(
    """
    uint same(uint x) { return x; }
    ulong wide(ulong x) { return x; }
    uint triple(uint x) { return 3 * x; }
    __attribute__((noinline)) uint deeper(uint x) { return 3 * x; }
    uint triple_by_a_call(uint x) { return deeper(x + 1) - 3; }
    """,
    ".cl",
)


def storing_v1(body, **keywords):
    """A kernel that runs `body`, and stores v1 in each of its lanes."""
    head = "s_load_dwordx2 s[2:3], s[0:1], 0\nv_lshlrev_b32 v7, 2, v0\nv_mov_b32 v1, v0"
    tail = "s_mov_b64 exec, -1\ns_waitcnt lgkmcnt(0)\nglobal_store_dword v7, v1, s[2:3]\ns_endpgm"
    return assembled(f"{head}\n{body}\n{tail}", **keywords)


def stored(module, tool):
    patched, out = instrument.apply(module, tool), np.zeros(64, np.uint32)
    patched["k"].launch(out, grid=1, block=64)
    assert not gcnsim.lint(patched)
    return out.tolist()


def replacing(mnemonic, new=None):
    def replace(kernel):
        for step in kernel.steps:
            if step.instruction.mnemonic == mnemonic:
                kernel.replace(step, new(step.instruction) if callable(new) else new)

    return Inserting(replace)


def verdict_on(module, patched):
    return gcnsim.compare(module["k"], patched["k"], np.zeros(64, np.uint32), grid=1, block=64)


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ("v_mul_u32_u24 v1, 5, v1", 5 * LANES),
        ("v_mov_b32 v9, 5\nv_mul_lo_u32 v1, v9, v1", 5 * LANES),
        (lambda old: [old.replace(src0=1000)], LANES + 1000),
        (None, LANES),
    ],
)
def test_an_instruction_is_replaced_or_removed(new, expected):
    assert stored(storing_v1("v_add_u32 v1, 5, v1"), replacing("v_add_u32", new)) == [*expected]


def test_a_replacement_reads_a_register_that_the_kernel_was_done_with():
    def insert(kernel):
        at_the_site(Code("v_mov_b32 v2, 0")).instrument(kernel)
        replacing("v_not_b32", "v_mov_b32 v1, v2").instrument(kernel)

    assert (
        stored(storing_v1(f"v_mov_b32 v2, 9\n{SITE}\nv_not_b32 v1, v1"), Inserting(insert))
        == [9] * 64
    )


def test_a_removed_branch_falls_through():
    module = storing_v1("s_cbranch_execnz 1f\nv_mov_b32 v1, 7\n1:")
    assert stored(module, replacing("s_cbranch_execnz")) == [7] * 64
    assert not verdict_on(module, instrument.apply(module, replacing("s_cbranch_execnz")))


def test_the_wait_state_of_a_removed_instruction_is_made_up_for():
    module = storing_v1("v_add_u32 v1, 1, v0\ns_not_b32 s9, 0\ns_nop 0\nv_mov_b32 v1, v1 row_shr:1")
    assert stored(module, replacing("s_not_b32")) == [n + (n % 16 == 0) for n in LANES]


@pytest.mark.parametrize("again", [None, "block-count"])
@pytest.mark.parametrize(
    ("new", "is_equivalent"),
    [("v_lshlrev_b32 v1, 1, v1", True), ("v_lshlrev_b32 v1, 2, v1", False), (None, False)],
)
def test_the_results_judge_a_replacement(new, is_equivalent, again):
    module = storing_v1("v_add_u32 v1, v1, v1")
    patched = instrument.apply(module, replacing("v_add_u32", new))
    verdict = verdict_on(module, instrument.apply(patched, again) if again else patched)
    assert (verdict.equivalent, verdict.inconclusive) == (is_equivalent, False), verdict
    assert verdict.lockstep
    assert "of the original's instructions, 1 had no copy" in verdict.remarks


def test_a_replacement_that_never_ran_is_not_called_equivalent():
    module = storing_v1("s_cbranch_execnz 1f\nv_not_b32 v1, v1\n1:")
    verdict = verdict_on(module, instrument.apply(module, replacing("v_not_b32", "s_nop 0")))
    assert verdict.inconclusive
    assert "does not reach it" in str(verdict)


@pytest.mark.parametrize(
    ("mnemonic", "complaint"), [("s_endpgm", "is a jump or a call"), ("v_add_f32", "leaves it")]
)
def test_what_cannot_be_replaced_is_refused(mnemonic, complaint):
    with pytest.raises(gcnsim.CodeObjectError, match=complaint):
        instrument.apply(gcnsim.load(EXAMPLES / "divergent.s"), replacing(mnemonic, "s_branch 9"))


@pytest.mark.parametrize("probe", ["triple", "triple_by_a_call"])
@pytest.mark.parametrize(
    ("register", "before", "after", "expected"),
    [
        (Register("v", 1), "", "", np.where(LANES < 8, 3 * LANES, LANES)),
        (
            Register("v", 0),
            "",
            "s_mov_b64 exec, -1\nv_mov_b32 v1, v0",
            np.where(LANES < 8, 3 * LANES, LANES),
        ),
        (Register("s", 9), "s_mov_b32 s9, 5", "v_mov_b32 v1, s9", np.where(LANES < 8, 15, LANES)),
        (isa.M0, "s_mov_b32 m0, 5", "v_mov_b32 v1, m0", np.where(LANES < 8, 15, LANES)),
        (
            Register("a", 2),
            "v_accvgpr_write_b32 a2, v0",
            "s_mov_b64 exec, -1\ns_nop 2\nv_accvgpr_read_b32 v1, a2",
            np.where(LANES < 8, 3 * LANES, LANES),
        ),
    ],
    ids=["v1", "v0", "s9", "m0", "a2"],
)
def test_a_result_goes_to_a_register(probe, register, before, after, expected):
    module = storing_v1(f"{before}\ns_mov_b64 exec, 0xff\n{SITE}\n{after}")
    tool = at_the_site(Call(PROBES[probe], register, result=register))
    assert stored(module, tool) == [*expected]


@pytest.mark.parametrize(
    ("snippet", "use", "expected"),
    [
        (Code("s_mov_b64 exec, 3", changes=[isa.EXEC]), "v_mov_b32 v1, 99", LANES < 2),
        (Call(PROBES["wide"], 3, result=isa.EXEC), "v_mov_b32 v1, 99", LANES < 2),
        (Code("s_mov_b64 vcc, 3", changes=[isa.VCC]), "v_cndmask_b32 v1, v1, v2, vcc", LANES < 2),
        (Call(PROBES["wide"], 3, result=isa.VCC), "v_cndmask_b32 v1, v1, v2, vcc", LANES < 2),
        (Code("s_cmp_eq_u32 0, 0", changes=[isa.SCC]), "s_cbranch_scc0 1f\nv_mov_b32 v1, v2", True),
        (Call(PROBES["same"], 1, result=isa.SCC), "s_cbranch_scc0 1f\nv_mov_b32 v1, v2", True),
        (Code("s_cmp_eq_u32 0, 0"), "s_cbranch_scc0 1f\nv_mov_b32 v1, v2", False),
    ],
)
def test_exec_vcc_and_scc_change_on_purpose(snippet, use, expected):
    module = storing_v1(f"v_mov_b32 v2, 99\ns_mov_b64 vcc, 0\ns_cmp_eq_u32 0, 1\n{SITE}\n{use}\n1:")
    assert stored(module, at_the_site(snippet)) == [*np.where(expected, 99, LANES)]


@pytest.mark.parametrize(
    ("operand", "bits"),
    [
        ("0.5", 0x3F000000),
        ("-3", 2**32 - 3),
        ("0x12345", 0x12345),
        ("src_scc", 1),
        ("src_execz", 0),
    ],
)
def test_any_operand_can_be_passed(operand, bits):
    def insert(kernel):
        (step,) = (step for step in kernel.steps if step.instruction.mnemonic == "v_or_b32")
        source = step.instruction.operands["src0"]
        kernel.insert(step.after, Call(PROBES["same"], source, result=Register("v", 1)))

    module = storing_v1(f"s_cmp_eq_u32 0, 0\nv_or_b32 v1, {operand}, v0")
    assert stored(module, Inserting(insert)) == [bits] * 64
