"""What an assembler refuses is refused here too, though its bytes decode."""

import itertools
import random
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from gcnsim.engine.emitter import Constants, DeferredFault, Emitter, WaveConfig
from gcnsim.engine.translate.lowering import lower
from gcnsim.isa import VCC, Constant, DecodeError, EncodeError, Register, build, decode, encode
from gcnsim.isa.processors import DEFAULT_PROCESSOR, processor_named
from gcnsim.isa.slots import VGPR, Coded
from gcnsim.strategies.words import decodable_codes
from tests.isa.conftest import llvm_lacks

# An operand code of each class: SGPRs, special registers, null, inline constants, values that can
# only be read, lds_direct, a literal and a VGPR.
CLASSES = [
    0,
    4,
    102,
    106,
    107,
    108,
    124,
    125,
    126,
    127,
    129,
    235,
    239,
    240,
    251,
    253,
    254,
    255,
    256,
]
LITERAL = 0x1234 << 32
# LLVM takes these, though it refuses their near relations.
OVERSIGHTS = re.compile(
    r"global_load\w+ \w+, exec .*lds|(s_movrels_b32|s_cbranch_join) .*src_"
    r"|v_dot[48].* neg_hi:\[0,0,1\]"
)


def variants(form, word):
    """The word, and the same with each class of operand in each place, or with two alike."""
    yield word
    slots = [slot for slot in form.slots if isinstance(slot, Coded)]
    codes = [slot.field.get(word) * slot.scale ^ slot.flip for slot in slots]
    for slot in slots:
        others = [] if slot.accepts == VGPR else CLASSES
        for code in (*codes, *(code + 1 for code in codes), *others):
            stored = (code ^ slot.flip) // slot.scale % (1 << slot.field.width)
            yield word & ~slot.field.mask | slot.field.put(stored)


def is_printed_exactly(instruction):
    """Whether its text means its constants. LLVM prints some in a way that it reads as others."""
    constants = [each for each in instruction.operands.values() if isinstance(each, Constant)]
    if constants and str(instruction).startswith("v_ldexp_f16_sdwa"):
        return False  # LLVM reads its integer source as a half
    literals = [hex(each.bits) for each in constants if each.literal]
    if literals and instruction.mnemonic.endswith("16"):
        return literals == ["0x1234"] * len(literals)
    return not constants or re.findall(r"0x\w+", str(instruction)) == literals


def sweep(target, seed, rounds):
    """Instructions of every form that LLVM has, by their text."""
    rng, found = random.Random(seed), {}
    for form in processor_named(target).forms.values():
        # Comparisons differ only in their names.
        if re.match(r"v_cmpx?_(?!lt|class)", form.mnemonic):
            continue
        for code in itertools.islice(decodable_codes(form, rng, target), rounds):
            word = int.from_bytes(code[: form.layout.size], "little")
            for each in variants(form, word | LITERAL * (form.layout.size == 4)):
                with suppress(DecodeError):
                    instruction = decode(each.to_bytes(8, "little"), 0, target)
                    found[str(instruction)] = instruction
    return {
        text: each
        for text, each in found.items()
        if is_printed_exactly(each) and not llvm_lacks(each)
    }


def refused_by_ziglang(texts, target, folder):
    (source := folder / "sweep.s").write_text("".join(f"{text}\n" for text in texts))
    command = [sys.executable, "-m", "ziglang", "clang", "-target", "amdgcn-amd-amdhsa"]
    command += [f"-mcpu={target}", "-c", source, "-o", folder / "sweep.o"]
    errors = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    return {texts[int(line) - 1] for line in re.findall(r"sweep.s:(\d+):\d+: error", errors)}


def disagreements(llvm, instructions, target, folder):
    """What only LLVM (19 or 22) refuses, and what only we refuse."""
    texts = list(instructions)
    codes = llvm.assemble(texts, target)
    theirs = {text for text, code in zip(texts, codes, strict=True) if not code}
    theirs |= refused_by_ziglang(texts, target, folder)
    ours = {text for text, instruction in instructions.items() if instruction.violation}
    return sorted(theirs - ours), sorted(
        text for text in ours - theirs if not OVERSIGHTS.match(text)
    )


@pytest.fixture(scope="module")
def instructions():
    return sweep("gfx908", seed=0, rounds=1)


@pytest.mark.sweep
def test_an_instruction_is_illegal_if_and_only_if_llvm_refuses_it(llvm, instructions, tmp_path):
    assert len(instructions) > 30_000
    assert disagreements(llvm, instructions, "gfx908", tmp_path) == ([], [])


def test_an_illegal_instruction_is_neither_built_nor_run(instructions):
    illegal = [each for each in instructions.values() if each.violation][::7]
    assert len(illegal) > 500
    config = WaveConfig(
        DEFAULT_PROCESSOR, sram_ecc=False, sgpr_count=112, vgpr_count=256, agpr_count=256
    )
    for instruction in illegal:
        with pytest.raises(EncodeError) as caught:
            instruction.replace()
        assert instruction.violation in str(caught.value)
        with pytest.raises(DeferredFault):
            lower(Emitter(config, Constants(), 0, 0), instruction)


def test_a_comparison_may_have_dpp():
    """The bytes follow the manual's 13.3.9, as LLVM has no such form."""
    v0, v1 = Register("v", 0), Register("v", 1)
    compare = build("v_cmp_eq_u32", VCC, v0, v1, dpp_ctrl=0xB1)
    assert encode(compare).hex() == "fa02947d00b100ff"
    assert str(decode(encode(compare))) == (
        "v_cmp_eq_u32_dpp vcc, v0, v1 quad_perm:[1,0,3,2] row_mask:0xf bank_mask:0xf"
    )
    assert compare.writes == set(VCC.dwords())
    assert compare.reads.isdisjoint(VCC.dwords())


def test_a_dot_product_as_tensile_writes_it_is_legal(llvm):
    """LLVM 22 has dropped the syntax, which AMD's shipped kernels use."""
    (code,) = llvm.assemble(["v_dot4_i32_i8 v0, v1, v2, v0 op_sel:[0,0] op_sel_hi:[1,1]"])
    assert decode(code).violation is None
    assert decode(code).modifiers["op_sel_hi"] == 0b011
