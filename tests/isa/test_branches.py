"""A branch goes to pc + 4 + 4 * simm16, in both directions."""

import subprocess
import sys

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given, settings
from hypothesis import strategies as st

from gcnsim.isa import EncodeError, Flow, Register, build, decode, encode, forms
from gcnsim.strategies import instructions
from tests.support import oracles

PAIR = Register("s", 4, 2)
BRANCHES = {
    **{
        form.mnemonic: build(form.mnemonic, 0)
        for form in forms()
        if form.encoding == "SOPP" and "branch" in form.mnemonic
    },
    "s_call_b64 s[4:5],": build("s_call_b64", PAIR, 0),
    "s_cbranch_i_fork s[4:5],": build("s_cbranch_i_fork", PAIR, 0),
}
FURTHEST_BACK, FURTHEST_ON = -131068, 131072

branches = instructions("s_*branch*", "s_call_b64").filter(lambda each: "simm16" in each.operands)
addresses = st.integers(1 << 16, 1 << 46).map(lambda dwords: 4 * dwords)
displacements = st.integers(FURTHEST_BACK // 4, FURTHEST_ON // 4).map(lambda dwords: 4 * dwords)


@given(branches, addresses, displacements)
def test_a_branch_lands_on_its_target(branch, pc, displacement):
    moved = decode(encode(branch.retarget(pc, pc + displacement)))
    assert moved.branch_target(pc) == pc + displacement
    assert moved.replace(simm16=0) == branch.replace(simm16=0)


def test_every_displacement_has_the_bytes_of_the_manual():
    pc = 1 << 20
    for simm16 in range(-0x8000, 0x8000):
        target = pc + 4 + 4 * simm16
        moved = BRANCHES["s_branch"].retarget(pc, target)
        assert encode(moved) == simm16.to_bytes(2, "little", signed=True) + b"\x82\xbf"
        assert moved.branch_target(pc) == target


@given(branches, addresses, st.integers(1, 1 << 32))
def test_the_ends_of_the_range_are_exact(branch, pc, excess):
    for end, outwards in ((FURTHEST_BACK, -4), (FURTHEST_ON, 4)):
        assert branch.retarget(pc, pc + end).branch_target(pc) == pc + end
        for dwords in (1, excess):
            with pytest.raises(EncodeError, match="out of range"):
                branch.retarget(pc, pc + end + outwards * dwords)


@given(branches, addresses, displacements, st.integers(1, 3))
def test_a_misaligned_target_is_refused(branch, pc, displacement, excess):
    with pytest.raises(EncodeError, match="misaligned"):
        branch.retarget(pc, pc + displacement + excess)


@settings(max_examples=5)
@given(st.lists(st.tuples(st.sampled_from(list(BRANCHES)), displacements), min_size=10))
def test_llvm_resolves_labels_across_padding_to_the_same_bytes(tmp_path_factory, drawn):
    oracles.package("ziglang")
    ends = [("s_branch", displacement) for displacement in (FURTHEST_BACK, 0, 4, FURTHEST_ON)]
    lines, expected, start = [], {}, 0
    for n, (text, displacement) in enumerate(drawn + ends):
        if displacement > 0:
            pc, size = start, displacement
            lines += [f"{text} label{n}", f".space {displacement - 4}", f"label{n}:"]
        else:
            pc, size = start - displacement, 4 - displacement
            lines += [f"label{n}:", f".space {-displacement}", f"{text} label{n}"]
        expected[pc] = encode(BRANCHES[text].retarget(pc, pc + displacement))
        start += size

    folder = tmp_path_factory.mktemp("labels")
    (folder / "labels.s").write_text("\n".join(lines))
    clang = [sys.executable, "-m", "ziglang", "clang", "-target", "amdgcn-amd-amdhsa"]
    subprocess.run([*clang, "-mcpu=gfx908", "-c", "labels.s"], cwd=folder, check=True)
    with (folder / "labels.o").open("rb") as file:
        code = ELFFile(file).get_section_by_name(".text").data()
    assert {pc: code[pc : pc + 4] for pc in expected} == expected


def test_other_instructions_have_no_target():
    assert build("s_nop", 3).branch_target(0) is None
    with pytest.raises(EncodeError, match="s_setpc_b64 has no branch target"):
        build("s_setpc_b64", PAIR).retarget(0, 4)


def test_only_these_instructions_change_the_flow(samples):
    flows = {each.mnemonic: each.flow for _, each in samples("gfx908") if each.flow != Flow.NEXT}
    conditions = (
        "scc0 scc1 vccz vccnz execz execnz cdbgsys cdbguser cdbgsys_or_user cdbgsys_and_user"
    )
    irregular = "s_cbranch_g_fork s_cbranch_i_fork s_cbranch_join s_rfe_b64 s_rfe_restore_b64"
    assert flows == {
        "s_branch": Flow.JUMP,
        "s_call_b64": Flow.CALL,
        "s_setpc_b64": Flow.INDIRECT_JUMP,
        "s_swappc_b64": Flow.INDIRECT_CALL,
        "s_trap": Flow.TRAP,
        **{f"s_cbranch_{condition}": Flow.BRANCH for condition in conditions.split()},
        **{f"s_endpgm{kind}": Flow.END for kind in ("", "_saved", "_ordered_ps_done")},
        **dict.fromkeys(irregular.split(), Flow.IRREGULAR),
    }
