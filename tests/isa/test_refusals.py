"""What does not fit is refused, with its cause."""

import pytest

from gcnsim.errors import Error
from gcnsim.isa import MODE, VCC, Constant, DecodeError, EncodeError, Register, build, decode
from gcnsim.isa.layouts import Layout, bits, prefix


def s(index, count=1):
    return Register("s", index, count)


def v(index, count=1):
    return Register("v", index, count)


@pytest.mark.parametrize(
    ("mnemonic", "operands", "modifiers", "cause"),
    [
        ("s_frobnicate", [], {}, "gfx908 has no instruction s_frobnicate"),
        ("v_add_f64_e32", [], {}, "no instruction v_add_f64_e32"),
        ("s_mov_b32", [s(0)], {}, "src0 is missing"),
        ("s_mov_b32", [s(0), 1, 2], {}, "takes 2 operands, not 3"),
        ("s_mov_b32", [s(0), "s1"], {}, "neither a register nor a number"),
        ("s_mov_b32", [v(0), 1], {}, "sdst: v0 is not allowed"),
        ("s_mov_b32", [s(0), MODE], {}, "src0: mode is not allowed"),
        ("s_mov_b32", [1, 1], {}, "sdst: a constant is not allowed"),
        ("s_mov_b32", [s(102), 1], {}, "no operand code names"),
        ("s_mov_b32", [s(-1), 1], {}, "no operand code names"),
        ("s_mov_b32", [s(0, 2), 1], {}, "sdst must have a width of 1"),
        ("s_mov_b64", [s(0), 1], {}, "sdst must have a width of 2"),
        ("s_mov_b64", [s(1, 2), 1], {}, r"s\[1:2\] is misaligned"),
        ("s_mov_b32", [s(0), 1 << 32], {}, "does not fit in 32 bits"),
        ("s_mov_b32", [s(0), -(1 << 31) - 1], {}, "does not fit in 32 bits"),
        ("s_mov_b32", [s(0), Constant(100)], {}, "not an inline constant"),
        ("s_mov_b64", [s(0, 2), 1 << 32], {}, "no 32-bit literal expands"),
        ("s_mov_b64", [s(0, 2), -17], {}, "no 32-bit literal expands"),
        ("s_ashr_i64", [s(0, 2), 1 << 31, 1], {}, "no 32-bit literal expands"),
        ("s_add_u32", [s(0), 100, 101], {}, "second literal"),
        ("s_movk_i32", [s(0), 0x10000], {}, "does not fit in 16"),
        ("s_movk_i32", [s(0), -0x8001], {}, "does not fit in 16"),
        ("s_cmpk_eq_u32", [s(0), -1], {}, "does not fit in 16"),
        ("s_nop", [1.0], {}, "not an integer"),
        ("s_load_dwordx4", [s(2, 4), s(0, 2)], {}, "misaligned"),
        ("s_load_dword", [s(0), s(1, 2)], {}, "misaligned"),
        ("s_load_dword", [s(0), s(0, 2), 16], {}, "the modifier offset"),
        ("s_load_dword", [s(0), s(0, 2)], {"offset": 1 << 20}, "outside -1048576 to 1048575"),
        ("s_buffer_load_dword", [s(0), s(0, 4)], {"offset": -4}, "cannot be negative"),
        ("v_mov_b32", [Register("a", 0), 1], {}, "a0 is not allowed"),
        ("v_mov_b32", [v(0), 1], {"glc": 1}, "no operand or modifier is called glc"),
        ("v_mov_b32", [v(0), v(1)], {"dpp_ctrl": 0x100}, "dpp_ctrl: 256 is not a valid"),
        ("v_mov_b32", [v(0), v(1)], {"src0_sel": 7}, "src0_sel: 7 is not a valid"),
        ("v_rcp_f64", [v(255, 2), 1], {}, "2 dwords from v255 do not exist"),
        ("v_rcp_f64", [v(0, 2), 0.1], {}, "no 32-bit literal expands"),
        ("v_rcp_f16", [v(0), 1e6], {}, "too large for a 16-bit float"),
        ("v_add_u16", [v(0), 0x10000, v(0)], {}, "does not fit in 16 bits"),
        ("v_fma_f32", [v(0), v(0), v(0), 100], {}, "src2: a literal is not allowed"),
        ("v_madak_f32", [v(0), 3.0, v(0), 5.0], {}, "second literal"),
        ("v_add_f32_e32", [v(0), v(0), s(0)], {}, "src1: s0 is not allowed"),
        ("v_add_f32", [v(0), s(0), s(1)], {}, "only one scalar"),
        ("v_cndmask_b32", [v(0), 100, v(0), VCC], {}, "only one scalar"),
        ("v_div_fmas_f32", [v(0), s(0), v(0), v(0)], {}, "only one scalar"),
        ("v_add_f32", [v(0), v(0), v(0)], {"neg": 4}, "neg: 4 has bits outside 0x3"),
        ("v_add_f32", [v(0), v(0), v(0)], {"clamp": 2}, "clamp: 2 does not fit"),
        ("v_cmp_eq_u32_e32", [s(0, 2), 0, v(0)], {}, "sdst can only be vcc"),
        ("buffer_load_dword", [v(0), None, s(0, 4), 0], {"offset": 4096}, "does not fit in 12"),
        ("buffer_load_dword", [v(0), v(1), s(0, 4), 0], {}, "vaddr must be off"),
        ("buffer_load_dword", [v(0), None, s(0, 4), 0], {"offen": 1}, "vaddr is missing"),
        ("flat_load_dword", [v(0), v(0, 2)], {"offset": -1}, "offset: -1 has bits outside"),
        ("scratch_load_dword", [v(0), v(0), None], {"offset": 4096}, "outside -4096 to 4095"),
        ("scratch_load_dword", [v(0), v(0), s(0)], {}, "vaddr must be off"),
        ("scratch_load_dword", [v(0), None, None], {}, "vaddr is missing"),
        ("global_load_dword", [v(0), v(0, 2), s(0, 2)], {}, "vaddr must have a width of 1"),
        ("global_atomic_add", [v(0), v(0, 2), v(0), None], {}, "vdst must be off"),
        ("ds_read2_b32", [v(0, 2), v(0)], {"offset0": 256}, "does not fit in 8"),
    ],
)
def test_build_refuses(mnemonic, operands, modifiers, cause):
    with pytest.raises(EncodeError, match=cause):
        build(mnemonic, *operands, **modifiers)


def test_replace_refuses_a_name_that_the_form_lacks():
    with pytest.raises(EncodeError, match="no operand or modifier is called src1"):
        build("s_mov_b32", s(0), 0).replace(src1=1)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("", "truncated"),
        ("000081", "truncated"),
        ("ff0080be0000", "truncated: s_mov_b32 needs 8 bytes and has 6"),
        ("000001d1", "truncated"),
        ("ffffffff", "belongs to no encoding"),
        ("0000ffbf", "gfx908 has no SOPP opcode 127"),
        ("d10080be", "operand code 209 is reserved"),
        ("000181be", r"s_mov_b64: sdst: s\[1:2\] is misaligned"),
        ("80000ac000000000", r"s\[2:5\] is misaligned"),
        ("000001d1ff000000", "a literal is not allowed"),
        ("00081fd101030200", "v_add_f16: unused bits of op_sel are set"),
        ("00006cda00000000", "ds_read_b32: reserved bits are set"),
        ("fa02007e000001ff", "dpp_ctrl: 256 is not a valid"),
    ],
)
def test_decode_refuses(code, cause):
    with pytest.raises(DecodeError, match=cause):
        decode(bytes.fromhex(code))


def test_a_negative_offset_does_not_count_from_the_end():
    with pytest.raises(DecodeError):
        decode(bytes.fromhex("000081bf"), -4)


def test_a_target_has_only_its_own_opcodes():
    with pytest.raises(EncodeError, match="gfx900 has no instruction v_fmac_f32"):
        build("v_fmac_f32", v(0), v(1), v(2), target="gfx900")
    with pytest.raises(Error, match="no opcode table for gfx1030"):
        decode(bytes(4), 0, "gfx1030")


@pytest.mark.parametrize("second", [bits(7, 9), bits(30, 31), bits(32, 33)])
def test_a_layout_whose_fields_collide_is_rejected(second):
    with pytest.raises(ValueError, match="overlap"):
        Layout("BAD", 4, prefix("1"), first=bits(0, 7), second=second)
