"""Register effects, as chapter 12 of the CDNA1 manual describes each instruction."""

import re

import pytest

from gcnsim.isa import EXEC, SCC, VCC, Constant, Register, decode

# Text, then what it reads, then what it writes.
EFFECTS = """
s_mov_b64 s[0:1], vcc                           | vcc                     | s0 s1
s_mov_b32 vcc_hi, src_shared_base               |                         | vcc_hi
s_mov_b64 s[0:1], src_scc                       | scc                     | s0 s1
s_add_u32 s0, src_vccz, src_execz               | vcc exec                | s0 scc
s_addc_u32 s0, s1, 1                            | s1 scc                  | s0 scc
s_cmov_b32 s0, s1                               | s0 s1 scc               | s0
s_cmovk_i32 s0, 1                               | s0 scc                  | s0
s_cselect_b32 s0, s1, s2                        | s1 s2 scc               | s0
s_bitset1_b64 s[0:1], s2                        | s0 s1 s2                | s0 s1
s_addk_i32 s0, 1                                | s0                      | s0 scc
s_mulk_i32 s0, 2                                | s0                      | s0
s_cmpk_eq_u32 s0, 1                             | s0                      | scc
s_and_saveexec_b64 s[0:1], vcc                  | vcc exec                | s0 s1 exec scc
s_andn2_wrexec_b64 s[0:1], s[2:3]               | s2 s3 exec              | s0 s1 exec scc
s_movrels_b32 s0, s1                            | s1 m0                   | s0
s_movreld_b32 s0, s1                            | s0 s1 m0                | s0
s_getpc_b64 s[0:1]                              |                         | s0 s1
s_swappc_b64 s[30:31], s[0:1]                   | s0 s1                   | s30 s31
s_call_b64 s[30:31], 0                          |                         | s30 s31
s_cbranch_scc0 0                                | scc                     |
s_cbranch_vccnz 0                               | vcc                     |
s_cbranch_execz 0                               | exec                    |
s_getreg_b32 s0, hwreg(HW_REG_MODE)             | mode                    | s0
s_getreg_b32 s0, hwreg(HW_REG_STATUS)           | scc vcc exec            | s0
s_getreg_b32 s0, hwreg(HW_REG_HW_ID)            |                         | s0
s_setreg_b32 hwreg(HW_REG_MODE), s0             | s0                      | mode
s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 3  | mode                    | mode
s_set_gpr_idx_on s0, gpr_idx(DST)               | s0 m0 mode              | m0 mode
s_sendmsg sendmsg(MSG_INTERRUPT)                | m0 exec                 |
s_load_dwordx2 s[0:1], s[2:3], m0               | s2 s3 m0                | s0 s1
s_store_dword s0, s[2:3], 4                     | s0 s2 s3                |
s_atomic_add s0, s[2:3], 0                      | s0 s2 s3                |
s_atomic_cmpswap s[0:1], s[2:3], 0 glc          | s0 s1 s2 s3             | s0
v_mov_b32 v0, s0                                | s0 exec                 | v0
v_mov_b32 v0, src_lds_direct                    | m0 exec                 | v0
v_add_f64 v[0:1], v[2:3], 1.0                   | v2 v3 exec mode         | v0 v1
v_cndmask_b32 v0, v1, v2, vcc                   | v1 v2 vcc exec          | v0
v_addc_co_u32 v0, vcc, v1, v2, vcc              | v1 v2 vcc exec          | v0 vcc
v_add_co_u32 v0, s[0:1], v1, v2                 | v1 v2 exec              | v0 s0 s1
v_cmp_eq_u32 vcc, v0, v1                        | v0 v1 exec              | vcc
v_cmpx_eq_u32 s[0:1], v0, v1                    | v0 v1 exec              | s0 s1 exec
v_cmpx_eq_u32 vcc, v0, v1 src0_sel:BYTE_0       | v0 v1 exec              | vcc exec
v_div_scale_f32 v0, vcc, v1, v1, v2             | v1 v2 exec mode         | v0 vcc
v_div_fmas_f32 v0, v1, v2, v3                   | v1 v2 v3 vcc exec mode  | v0
v_mac_f32 v0, v1, v2                            | v0 v1 v2 exec mode      | v0
v_fmac_f32_e64 v0, v1, v2                       | v0 v1 v2 exec mode      | v0
v_dot4c_i32_i8 v0, v1, v2                       | v0 v1 v2 exec           | v0
v_madak_f32 v0, v1, v2, 3.0                     | v1 v2 exec mode         | v0
v_madak_f16 v0, v1, v2, 3.0                     | v0 v1 v2 exec mode      | v0
v_add_u16 v0, v1, v2                            | v1 v2 exec              | v0
v_add_i16 v0, v1, v2                            | v0 v1 v2 exec           | v0
v_mad_u16 v0, v1, v1, v1                        | v0 v1 exec              | v0
v_mad_legacy_u16 v0, v1, v1, v1                 | v1 exec                 | v0
v_mad_u32_u16 v0, v1, v1, v1                    | v1 exec                 | v0
v_fma_mix_f32 v0, v1, v1, v1                    | v1 exec mode            | v0
v_fma_mixhi_f16 v0, v1, v1, v1                  | v0 v1 exec mode         | v0
v_cvt_pkaccum_u8_f32 v0, v1, 0                  | v0 v1 exec mode         | v0
v_swap_b32 v0, v1                               | v0 v1 exec              | v0 v1
v_readfirstlane_b32 s0, v0                      | v0 exec                 | s0
v_readlane_b32 s0, v0, s1                       | v0 s1                   | s0
v_writelane_b32 v0, s0, m0                      | v0 s0 m0                | v0
v_mov_b32 v0, v1 row_shr:1                      | v0 v1 exec              | v0
v_mov_b32 v0, v1 dst_sel:BYTE_1 dst_unused:UNUSED_PRESERVE | v0 v1 exec   | v0
v_mov_b32 v0, v1 dst_sel:BYTE_1 dst_unused:UNUSED_PAD      | v1 exec      | v0
v_mov_b32 v0, v1 dst_sel:DWORD dst_unused:UNUSED_PRESERVE  | v1 exec      | v0
v_accvgpr_read_b32 v0, a1                       | a1 exec                 | v0
v_accvgpr_write_b32 a0, v1                      | v1 exec                 | a0
v_mfma_i32_4x4x4i8 a[0:3], v0, a9, a[4:7]       | v0 a9 a4 a5 a6 a7 exec  | a0 a1 a2 a3
ds_read2_b32 v[0:1], v2                         | v2 exec                 | v0 v1
ds_read_u16_d16_hi v0, v1                       | v0 v1 exec              | v0
ds_add_u32 v0, v1 gds                           | v0 v1 m0 exec           |
ds_append v0                                    | m0 exec                 | v0
ds_write_addtid_b32 v0                          | v0 m0 exec              |
flat_load_dword v0, v[2:3]                      | v2 v3 flat_scratch exec | v0
scratch_store_dword off, v0, s1                 | v0 s1 flat_scratch exec |
global_load_short_d16 v0, v1, s[2:3]            | v0 v1 s2 s3 exec        | v0
global_load_dword v[2:3], off lds               | v2 v3 m0 exec           |
global_atomic_add v[2:3], v1, off               | v1 v2 v3 exec           |
global_atomic_cmpswap v0, v[2:3], v[4:5], off glc   | v2 v3 v4 v5 exec    | v0
buffer_load_dword v0, v1, s[0:3], s4 offen      | v1 s0 s1 s2 s3 s4 exec  | v0
buffer_load_dword off, s[0:3], 0 lds            | s0 s1 s2 s3 m0 exec     |
buffer_atomic_add v0, off, s[0:3], 0            | v0 s0 s1 s2 s3 exec     |
buffer_atomic_cmpswap v[0:1], off, s[0:3], 0 glc    | v0 v1 s0 s1 s2 s3 exec | v0
"""
ROWS = [[cell.strip() for cell in line.split("|")] for line in EFFECTS.strip().splitlines()]


def names(registers):
    return {str(register).removeprefix("src_") for register in registers}


def dwords(cell):
    return set(re.sub(r"\b(vcc|exec|flat_scratch)\b", r"\1_lo \1_hi", cell).split())


@pytest.fixture(scope="module")
def instructions(llvm):
    texts = [text for text, _, _ in ROWS]
    return dict(zip(texts, map(decode, llvm.assemble(texts)), strict=True))


@pytest.mark.parametrize(("text", "reads", "writes"), ROWS, ids=[row[0] for row in ROWS])
def test_reads_and_writes(instructions, text, reads, writes):
    assert names(instructions[text].reads) == dwords(reads)
    assert names(instructions[text].writes) == dwords(writes)


def test_explicit_operands_are_listed_in_printed_order(instructions):
    v0, v1, v2 = (Register("v", n) for n in range(3))
    s0 = Register("s", 0)
    expected = {
        "v_addc_co_u32 v0, vcc, v1, v2, vcc": ((v0, VCC), (v1, v2, VCC)),
        "v_mac_f32 v0, v1, v2": ((v0,), (v1, v2)),
        "v_madak_f32 v0, v1, v2, 3.0": ((v0,), (v1, v2, Constant(0x40400000, literal=True))),
        "v_swap_b32 v0, v1": ((v0, v1), (v1,)),
        "s_addk_i32 s0, 1": ((s0,), (1,)),
        "s_cmpk_eq_u32 s0, 1": ((), (s0, 1)),
        "s_setreg_b32 hwreg(HW_REG_MODE), s0": ((), (0xF801, s0)),
    }
    actual = {
        text: (instructions[text].destinations, instructions[text].sources) for text in expected
    }
    assert actual == expected


def mnemonics(samples, condition):
    return {each.mnemonic for _, each in samples("gfx908") if condition(each)}


def test_exactly_these_scalar_instructions_write_scc(samples):
    setters = re.compile(
        r"s_(add|addc|addk|sub|subb|min|max|abs|absdiff|cmp|cmpk|bitcmp.|bcnt.|bfe|not|wqm|quadmask"
        r"|n?and|x?n?or|andn.|orn.|lshl.?|lshr|ashr)_"
    )
    expected = mnemonics(samples, lambda each: setters.match(each.mnemonic))
    assert mnemonics(samples, lambda each: SCC in each.writes) == expected


def test_exactly_these_instructions_write_exec_without_naming_it(samples):
    def does(each):
        names_it = any(register.file == "exec" for register in each.destinations)
        return not names_it and each.writes >= set(EXEC.dwords())

    writers = re.compile(r"v_cmpx_|exec_b64|_fork|_join")
    assert mnemonics(samples, does) == mnemonics(
        samples, lambda each: writers.search(each.mnemonic)
    )


def test_only_relative_moves_are_indexed(samples):
    expected = {f"s_movrel{side}_b{width}" for side in "sd" for width in (32, 64)}
    assert mnemonics(samples, lambda each: each.indexed) == expected
