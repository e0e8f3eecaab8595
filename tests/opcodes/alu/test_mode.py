"""Each field of MODE takes effect, whether the kernel's descriptor or s_setreg sets it."""

import pytest

from gcnsim.isa import build
from tests.support.wave import DEFAULT_MODE, s, v

FIELDS = {  # by the descriptor's name: first bit and width
    "float_round_mode_32": (0, 2),
    "float_round_mode_16_64": (2, 2),
    "float_denorm_mode_32": (4, 2),
    "float_denorm_mode_16_64": (6, 2),
    "dx10_clamp": (8, 1),
    "ieee_mode": (9, 1),
    "fp16_overflow": (23, 1),
}
ADD32, ADD16, MUL32, MUL16, MAX32 = (
    build(f"v_{name}", v(2), v(0), v(1))
    for name in ("add_f32", "add_f16", "mul_f32", "mul_f16", "max_f32")
)
CLAMP32 = build("v_add_f32", v(2), v(0), v(1), clamp=1)
# A field and its value; an instruction and its sources; its result by default, and then.
CASES = [
    ("float_round_mode_32", 1, ADD32, 0x3F80_0000, 1, 0x3F80_0000, 0x3F80_0001),
    ("float_round_mode_32", 2, ADD32, 0x3F80_0000, 0xBF80_0000, 0, 0x8000_0000),
    ("float_round_mode_32", 3, ADD32, 0x7F7F_FFFF, 0x7F7F_FFFF, 0x7F80_0000, 0x7F7F_FFFF),
    ("float_round_mode_16_64", 1, ADD16, 0x3C00, 1, 0x3C00, 0x3C01),
    ("float_round_mode_16_64", 2, ADD16, 0xBC00, 0x8001, 0xBC00, 0xBC01),
    ("float_round_mode_16_64", 3, ADD16, 0xBC00, 1, 0xBC00, 0xBBFF),
    ("float_denorm_mode_32", 0, ADD32, 1, 1, 2, 0),
    ("float_denorm_mode_32", 1, MUL32, 0x8080_0000, 0x3F00_0000, 0x8040_0000, 0x8000_0000),
    ("float_denorm_mode_32", 2, MUL32, 0x0040_0000, 0x4000_0000, 0x0080_0000, 0),
    ("float_denorm_mode_16_64", 0, ADD16, 1, 1, 2, 0),
    ("float_denorm_mode_16_64", 1, MUL16, 0x8400, 0x3800, 0x8200, 0x8000),
    ("float_denorm_mode_16_64", 2, MUL16, 0x0200, 0x4000, 0x0400, 0),
    ("dx10_clamp", 0, CLAMP32, 0x7FC0_0000, 0, 0, 0x7FC0_0000),
    ("ieee_mode", 0, MAX32, 0x7FA0_0000, 0x3F80_0000, 0x7FE0_0000, 0x3F80_0000),
    ("fp16_overflow", 1, MUL16, 0xFBFF, 0x4000, 0xFC00, 0xFBFF),
]
each_case = pytest.mark.parametrize(
    ("field", "value", "instruction", "a", "b", "by_default", "then"),
    CASES,
    ids=[f"{field}={value}" for field, value, *_ in CASES],
)


@each_case
def test_set_by_the_descriptor(wave, field, value, instruction, a, b, by_default, then):
    wave.v[0], wave.v[1] = a, b
    for directives, wanted in (({}, by_default), ({field: value}, then)):
        wave.mode, wave.directives = None, {"float_denorm_mode_32": 3} | directives
        wave.run(instruction)
        assert set(wave.v[2]) == {wanted}


@each_case
def test_set_and_restored_by_s_setreg(wave, field, value, instruction, a, b, by_default, then):
    first, width = FIELDS[field]
    hwreg = width - 1 << 11 | first << 6 | 1
    wave.v[0], wave.v[1], wave.s[0] = a, b, DEFAULT_MODE >> first
    wave.run(
        instruction,
        build("s_setreg_imm32_b32", hwreg, value),
        instruction.replace(vdst=v(3)),
        build("s_setreg_b32", hwreg, s(0)),
        instruction.replace(vdst=v(4)),
    )
    assert [set(row) for row in wave.v[2:5]] == [{by_default}, {then}, {by_default}]


def test_a_directed_rounding_mode_does_not_leak_into_the_host(wave):
    wave.mode, tiny = DEFAULT_MODE | 0b0101, 1e-30
    wave.run(ADD32, ADD16)
    assert 1 + tiny == 1 - tiny == 1
