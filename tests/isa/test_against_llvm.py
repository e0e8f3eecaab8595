"""Forms, text and bytes, held against LLVM."""

import re
from collections import Counter

import pytest

from gcnsim.isa import (
    M0,
    TARGETS,
    VCC,
    Constant,
    DecodeError,
    Register,
    build,
    decode,
    encode,
    forms,
)
from tests.isa.conftest import WITH_LLVM_19, is_comparable

pytestmark = pytest.mark.sampled

# What LLVM disassembles and gcnsim refuses on purpose; docs/isa.md gives the reasons.
STRICTER = re.compile(
    r"misaligned|do not exist|unused bits of (op_sel|neg|abs|offset|nv|slc|clamp)"
    r"|dst_unused: 3|which it cannot move|v_accvgpr_write_b32: src0|(src_\w+|null) is not allowed"
    r"|reserved bits|no VOP1_SDWA opcode 0 "
)
# LLVM 22 also ignores fields that an opcode has no use for, and has three sets of forms too many.
STRICTER_THAN_22 = re.compile(
    r"unused bits of|src2: a\[0:1\] is not|ttmp.* is not allowed on|no VOP2_SDWA opcode 60 "
    r"|gfx803 has no VOP1_DPP"
)


def differences(pairs):
    """LLVM 22 has its own spelling of a literal that could have been inline."""
    return [pair for pair in pairs if pair[0] != pair[1] and "lit(" not in str(pair[1])][:10]


@pytest.mark.parametrize("target", TARGETS)
def test_the_forms_are_those_that_llvm_decodes(llvm, target):
    # A v_nop with SDWA has nothing to select, and no assembler syntax.
    theirs = set(llvm.sweep(target)) - {("VOP1_SDWA", 0, "v_nop")}
    # The manual gives packed opcodes no SDWA, and those of 64 bits no DPP before gfx90a.
    theirs -= {("VOP2_SDWA", 60, "v_pk_fmac_f16")}
    if target == "gfx803":
        theirs = {each for each in theirs if each[0] != "VOP1_DPP" or "f64" not in each[2]}
    # The manual (12.18.1) does not except these from DPP, as it does the 64-bit comparisons.
    with_dpp = {
        (f"{encoding}_DPP", opcode, name)
        for encoding, opcode, name in theirs
        if (encoding == "VOPC" and not name.endswith("64"))
        or (encoding, name) == ("VOP2", "v_pk_fmac_f16")
    }
    assert Counter(forms(target)) == Counter(theirs | with_dpp)


def test_gfx908_has_2037_forms():
    assert len(list(forms("gfx908"))) == 2037


@pytest.mark.parametrize("target", TARGETS)
def test_every_form_prints_as_llvm_prints_it(llvm, samples, target):
    # LLVM wants room for four result registers even where d16 makes a gather return two.
    cases = [
        (code, ours)
        for code, ours in samples(target)
        if is_comparable(ours, target) and not re.match(r"image_ga\w+ v.25[34]", str(ours))
    ]
    texts = llvm.disassemble([code for code, _ in cases], target)
    assert not differences(zip((str(ours) for _, ours in cases), texts, strict=True))


@pytest.mark.parametrize("target", ["gfx908", "gfx90a", "gfx950", "gfx803"])
def test_flipping_any_one_bit_has_the_effect_that_it_has_in_llvm(llvm, target):
    # Comparisons differ only in their names, and a selection of 7 crashes LLVM.
    examples = [
        code
        for (_, _, mnemonic), code in llvm.sweep(target).items()
        if not re.match(r"v_cmpx?_(?!lt|class)", mnemonic)
    ]
    codes = [
        (int.from_bytes(code, "little") ^ 1 << bit).to_bytes(len(code), "little")
        for code in examples
        for bit in range(8 * len(code))
    ]
    codes = [code for code in codes if code[0] != 0xF9 or 7 not in (b & 7 for b in code[5:8])]
    pairs = []
    for code, text in zip(codes, llvm.disassemble(codes, target), strict=True):
        try:
            ours = decode(code, 0, target)
            if is_comparable(ours, target):
                pairs.append((str(ours) if ours.size == len(code) else None, text))
        except DecodeError as error:
            is_excused = target not in WITH_LLVM_19 and STRICTER_THAN_22.search(str(error))
            if text and not STRICTER.search(str(error)) and not is_excused:
                pairs.append((str(error), text))
    assert len(pairs) > 30_000
    assert not differences(pairs)


@pytest.mark.parametrize(
    ("opcode", "values"),
    [
        pytest.param(0xBF8C0000, range(0, 0x10000, 7), id="waitcnt"),
        pytest.param(0xBF900000, range(0x800), id="sendmsg"),
        pytest.param(0xB8800000, range(0, 0x10000, 13), id="hwreg"),
        pytest.param(0xB880F800, range(64), id="whole hwreg"),
        pytest.param(0xBF9D0000, range(32), id="gpr_idx"),
        pytest.param(0xD87A0000, range(0x8200), id="swizzle"),
        pytest.param(0xC4000000, range(0x2000), id="export"),
        pytest.param(0xE8000000, range(0, 1 << 26, 1 << 19), id="format"),
    ],
)
def test_symbolic_numbers_print_as_llvm_prints_them(llvm, opcode, values):
    instructions = [decode((opcode | value).to_bytes(8, "little")) for value in values]
    texts = llvm.disassemble([encode(instruction) for instruction in instructions])
    assert not differences(zip(map(str, instructions), texts, strict=True))


def text_says_it_all(instruction):
    """False where different bytes print alike, so that an assembler cannot know which we meant."""
    if re.match("s_waitcnt|s_sendmsg|ds_swizzle|v_nop|v_clrexcp", instruction.mnemonic):
        return False
    if instruction.modifiers.get("nv") or instruction.modifiers.get("compr"):
        return False
    # A literal may look inline or be cut to 16 bits, and an inline float may look literal.
    constants = [each for each in instruction.operands.values() if isinstance(each, Constant)]
    literals = [hex(constant.bits) for constant in constants if constant.literal]
    return not constants or re.findall(r"0x\w+", str(instruction)) == literals


@pytest.mark.parametrize("target", TARGETS)
def test_llvm_assembles_the_bytes_that_we_encode(llvm, samples, target):
    # Each is packed afresh from its values.
    legal = [each for _, each in samples(target) if not each.violation]
    encoded = [each.replace() for each in legal if is_comparable(each, target)]
    encoded = [instruction for instruction in encoded if text_says_it_all(instruction)]
    theirs = llvm.assemble([str(instruction) for instruction in encoded], target)
    compared = [(ours, code) for ours, code in zip(encoded, theirs, strict=True) if code]
    assert len(compared) > 0.9 * len(encoded) > 5000
    assert not differences(
        ((str(i), encode(i).hex()), (str(i), code.hex())) for i, code in compared
    )


def test_build_chooses_the_encodings_and_constants_that_llvm_chooses(llvm):
    s0, s4, v0, v1 = Register("s", 0), Register("s", 4), Register("v", 0), Register("v", 1)
    pair, quad, address = Register("s", 2, 2), Register("s", 8, 4), Register("v", 2, 2)
    cases = {
        "s_endpgm": build("s_endpgm"),
        "s_mov_b32 s0, -16": build("s_mov_b32", s0, -16),
        "s_mov_b32 s0, -17": build("s_mov_b32", s0, -17),
        "s_mov_b32 s0, 0xffffffff": build("s_mov_b32", s0, 0xFFFFFFFF),
        "s_mov_b32 s0, 0x3f800000": build("s_mov_b32", s0, 0x3F800000),
        "s_mov_b64 s[2:3], -1": build("s_mov_b64", pair, -1),
        "s_mov_b64 s[2:3], 0xffffffff": build("s_mov_b64", pair, 0xFFFFFFFF),
        "s_ashr_i64 s[2:3], -100, 1": build("s_ashr_i64", pair, -100, 1),
        "s_add_u32 s0, 100, 100": build("s_add_u32", s0, 100, 100),
        "s_movk_i32 s0, -2": build("s_movk_i32", s0, -2),
        "s_setreg_imm32_b32 0x801, 1": build("s_setreg_imm32_b32", 0x801, 1),
        "v_add_f32 v0, 0.1, v1": build("v_add_f32", v0, 0.1, v1),
        "v_add_f32 v0, v1, 0.15915494": build("v_add_f32", v0, v1, 0.15915494),
        "v_add_f32 v0, -v1, |s0| clamp": build("v_add_f32", v0, v1, s0, neg=1, abs=2, clamp=1),
        "v_add_f32_e64 v0, v1, v1": build("v_add_f32_e64", v0, v1, v1),
        "v_add_f16 v0, 1.5, v1": build("v_add_f16", v0, 1.5, v1),
        "v_add_u16 v0, -100, v1": build("v_add_u16", v0, -100, v1),
        "v_rcp_f64 v[2:3], 1.5": build("v_rcp_f64", address, 1.5),
        "v_madak_f32 v0, v1, v1, 1.0": build("v_madak_f32", v0, v1, v1, 1.0),
        "v_add_co_u32 v0, vcc, 1, v1": build("v_add_co_u32", v0, VCC, 1, v1),
        "v_add_co_u32 v0, s[2:3], 1, v1": build("v_add_co_u32", v0, pair, 1, v1),
        "v_writelane_b32 v0, s0, m0": build("v_writelane_b32", v0, s0, M0),
        "v_mov_b32 v0, v1 row_shr:1": build("v_mov_b32", v0, v1, dpp_ctrl=0x111),
        "v_mov_b32 v0, v1 dst_sel:BYTE_1": build("v_mov_b32", v0, v1, dst_sel=1),
        "v_pk_add_f16 v0, v1, 1.0": build("v_pk_add_f16", v0, v1, 1.0),
        "v_fma_mix_f32 v0, v1, v1, 1.0": build("v_fma_mix_f32", v0, v1, v1, 1.0),
        "s_load_dword s0, s[2:3], -4": build("s_load_dword", s0, pair, offset=-4),
        "s_load_dword s0, s[2:3], s4": build("s_load_dword", s0, pair, s4),
        "s_load_dword s0, s[2:3], s4 offset:8": build("s_load_dword", s0, pair, s4, offset=8),
        "global_atomic_add v[2:3], v0, off": build("global_atomic_add", address, v0, None),
        "global_atomic_add v1, v0, v0, s[2:3] glc": build(
            "global_atomic_add", v1, v0, v0, pair, glc=1
        ),
        "scratch_store_dword off, v0, s4 offset:4095": build(
            "scratch_store_dword", None, v0, s4, offset=4095
        ),
        "buffer_load_dword v0, off, s[8:11], 0": build("buffer_load_dword", v0, None, quad, 0),
        "buffer_load_dword off, s[8:11], 0 lds": build("buffer_load_dword", None, quad, 0, lds=1),
        "ds_write2_b32 v0, v1, v1 offset1:9": build("ds_write2_b32", v0, v1, v1, offset1=9),
    }
    ours = {text: encode(instruction) for text, instruction in cases.items()}
    assert ours == dict(zip(cases, llvm.assemble(list(cases)), strict=True))
