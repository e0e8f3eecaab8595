"""Modifiers that the manual leaves open: followed where compilers rely on them, else refused."""

import numpy as np
import pytest

import gcnsim
from gcnsim.isa import build
from tests.support.wave import DEFAULT_MODE, v

TWO, THREE = (v(0), v(1), v(2)), (v(0), v(1), v(2), v(3))


def test_a_dot_product_negates_its_addend_as_llvm_asks(wave):
    wave.v[1], wave.v[2] = np.float16([[2, 3], [4, 5]]).view(np.uint32)
    wave.v[3] = np.float32(100).view(np.uint32)
    wave.run(build("v_dot2_f32_f16", *THREE, neg_lo=0b100, neg_hi=0b100))
    assert set(wave.v[0].view(np.float32)) == {2 * 4 + 3 * 5 - 100}


@pytest.mark.parametrize(
    "instruction",
    [
        build("v_pk_add_u16", *TWO, neg_lo=1),
        build("v_pk_mad_i16", *THREE, neg_hi=4),
        build("v_dot2_i32_i16", *THREE, neg_lo=2),
        build("v_dot2_f32_f16", *THREE, neg_hi=4),
        build("v_dot2c_f32_f16", *TWO, neg=1),
        build("v_pk_fmac_f16_dpp", *TWO, abs=2),
    ],
    ids=str,
)
def test_what_hardware_would_do_is_not_guessed(wave, instruction):
    with pytest.raises(
        gcnsim.KernelFault, match=f"{instruction.mnemonic}.*not documented"
    ) as caught:
        wave.run(instruction)
    assert caught.value.kind == "illegal-instruction"


@pytest.mark.parametrize("mnemonic", ["v_add_f32", "v_pack_b32_f16", "v_dot2c_f32_f16"])
def test_floats_are_refused_while_their_exceptions_would_trap(wave, mnemonic):
    wave.mode = DEFAULT_MODE | 1 << 12
    wave.run(build("v_add_u32", *TWO))
    with pytest.raises(gcnsim.KernelFault, match="exception traps"):
        wave.run(build(mnemonic, *TWO))
