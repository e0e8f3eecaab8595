"""Registers and memory in any type."""

import struct

import numpy as np
import pytest

import gcnsim
from tests.support.kernels import assembly

CODE = """
    s_load_dwordx2 s[4:5], s[0:1], 0
    s_mov_b32 s6, -7
    s_mov_b32 m0, 9
    v_cvt_f32_u32 v1, v0
    v_cvt_f64_u32 v[2:3], v0
    v_mov_b32 v4, 0xc0003c00
    v_accvgpr_write_b32 a1, v0
    v_lshlrev_b32 v5, 2, v0
    ds_write_b32 v5, v1
    v_cmp_gt_u32 vcc, 4, v0
    s_waitcnt 0
    s_endpgm
"""
DATA = np.arange(12, dtype=np.int16).reshape(3, 4) - 2
LANES = list(range(64))


@pytest.fixture(scope="module")
def debugger():
    kernel = assembly(CODE, group_segment_fixed_size=256)
    with gcnsim.debug(kernel, DATA, 2.5, grid=1, block=64) as debugger:
        debugger.step(11)
        yield debugger


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("$s6", 2**32 - 7),
        ("s6.i32", -7),
        ("$s6.i8", [-7, -1, -1, -1]),
        ("$m0", 9),
        ("$vcc", 15),
        ("$exec_hi", 2**32 - 1),
        ("$wave", 0),
        ("$v0", LANES),
        ("$a1", LANES),
        ("$v1[3]", struct.unpack("I", struct.pack("f", 3))[0]),
        ("$v1.f32", LANES),
        ("$v1[3].f32", 3),
        ("$v[2:3].f64", LANES),
        ("$v[2:3].f64[63]", 63),
        ("$v[0:2][5]", [5, 0x40A00000, 0]),
        ("$v4.f16[0]", [1, -2]),
        ("$v4.f16[0][1]", -2),
        ("$v4.bf16[9]", [2**-7, -2]),
        ("arg0", DATA.ravel().tolist()),
        ("arg0[5]@2", [3, 4]),
        ("*arg0@2", [-2, -1]),
        ("arg0.u8[0]", 254),
        ("arg1 * 2", 5),
        ("arg1.u16", [0, 0x4020]),
        ("&arg0[3] - $s[4:5]", 6),
        ("mem[$s[4:5] + 2].i16@3", [-1, 0, 1]),
        ("(*$s[4:5]).i16", -2),
        ("lds[8].f32", 2),
        ("lds[8].f32@3", [2, 3, 4]),
        (f"mem[{1 << 48} + 12].f32", 3),
        ("$v0 * 2 + 1", [2 * lane + 1 for lane in LANES]),
        ("$v0 - 1", list(range(-1, 63))),
        ("$exec - $v0 * (1 << 58)", [2**64 - 1 - (lane << 58) for lane in LANES]),
        ("$s6.i32 / 2", -3),
        ("$s6.i32 % 2", -1),
        ("1.0 / 4", 0.25),
        ("~$vcc", 2**64 - 16),
        ("~$exec == 0", True),
        ("~$s6.i32", 6),
        ("$exec == -1", True),
        ("-7 != $s6", False),
        ("$v0 + 0 == -1", [False] * 64),
        ("$vcc >> 1 & 3", 3),
        ("$m0 == 9 && !($vcc != 15 || 0)", True),
        ("$v0 > 0 && $v0 < 2", [lane == 1 for lane in LANES]),
    ],
)
def test_value(debugger, expression, expected):
    assert np.asarray(debugger.evaluate(expression)).tolist() == expected


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("$v16", "beyond the wave's grant, which ends with v15"),
        ("$v1[64]", "there is no lane 64"),
        ("$v1.f64", "4 bytes are not a whole number of f64"),
        ("$v1.float", "there is no type float"),
        ("($v0 + 1).f32", "only a register, memory or an argument"),
        ("$vcc_mid", r"there is no register vcc_mid"),
        ("arg0[12]", "there is no element 12"),
        ("arg0[-1]", "there is no element -1"),
        ("arg0[0]@13", "no buffer holds 26 bytes"),
        ("arg0[0]@0", "at least 1"),
        ("arg0[$v0]", "in lane 12, .* has no element 12"),
        ("$s4@2", "needs a place in memory"),
        ("lds[512]", "outside the workgroup's LDS"),
        ("lds[-4]", "outside the workgroup's LDS"),
        ("i", "local variables need a build with -g"),
        ("1 / 0", "by zero"),
        ("1 << 99999999999", "a shift is by at most"),
        ("1.5 & 1", "unsupported operand"),
        ("2 // 3", "cannot read"),
        ("open('x')", "cannot read"),
        ("'text'", "cannot read"),
        ("é", "cannot read"),
        ("", "cannot read"),
        pytest.param("(" * 999, "cannot read", id="deep"),
    ],
)
def test_error(debugger, expression, message):
    with pytest.raises(gcnsim.Error, match=message):
        debugger.evaluate(expression)


def test_a_wave_is_a_copy(divergent):
    before = divergent.wave
    divergent.step(4)
    assert (before["s6"], divergent.wave["s6"]) == (0xBAADF00D, 500)
