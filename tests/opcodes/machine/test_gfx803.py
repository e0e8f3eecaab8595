"""Where gfx803 differs from its successors."""

import numpy as np
import pytest

from tests.support.machine import LANE, SOME_LANES, covering, enabled, faults, noise
from tests.support.wave import DEFAULT_MODE


@pytest.fixture(autouse=True)
def _on_gfx803(wave):
    wave.target, wave.v[:16] = "gfx803", noise((16, 64))


@pytest.mark.parametrize(
    ("mnemonic", "function"),
    [
        covering("v_add_u32", lambda a, b, _: a + b),
        covering("v_sub_u32", lambda a, b, _: a - b),
        covering("v_subrev_u32", lambda a, b, _: b - a),
        covering("v_addc_u32", lambda a, b, carry: a + b + carry),
        covering("v_subb_u32", lambda a, b, carry: a - b - carry),
        covering("v_subbrev_u32", lambda a, b, carry: b - a - carry),
    ],
)
def test_every_addition_writes_a_carry(wave, mnemonic, function):
    wave.vcc = SOME_LANES
    exact = function(*wave.v[:2].astype(int), enabled(SOME_LANES))
    takes_a_carry = mnemonic in ("v_addc_u32", "v_subb_u32", "v_subbrev_u32")
    wave.run(f"{mnemonic} v2, vcc, v0, v1" + ", vcc" * takes_a_carry)
    np.testing.assert_array_equal(wave.v[2], exact % 2**32)
    np.testing.assert_array_equal(enabled(wave.vcc), exact >> 32 != 0)


def test_a_16_bit_result_clears_the_high_half(wave):
    expected = (wave.v[0] * wave.v[1] + wave.v[2]) & 0xFFFF
    wave.run("v_mad_u16 v3, v0, v1, v2")
    np.testing.assert_array_equal(wave.v[3], expected)


@pytest.mark.parametrize(
    ("mnemonic", "result", "source"),
    [
        covering("v_movrels_b32", 1, 9),
        covering("v_movreld_b32", 6, 4),
        covering("v_movrelsd_b32", 6, 9),
    ],
)
def test_m0_is_added_to_a_vgprs_number(wave, mnemonic, result, source):
    wave.m0, wave.exec, expected = 5, SOME_LANES, wave.v.copy()
    expected[result] = np.where(enabled(SOME_LANES), wave.v[source], wave.v[result])
    wave.run(f"{mnemonic} v1, v4")
    np.testing.assert_array_equal(wave.v, expected)


def test_m0_bounds_lds(wave):
    wave.lds_size, wave.v[0], wave.v[2] = 256, 4 * LANE, 7
    store = "s_mov_b32 m0, {}\ns_nop 0\nds_write_b32 v0, {}\n"
    load = "s_mov_b32 m0, {}\ns_nop 0\nds_read_b32 {}, v0\n"
    stores = store.format(-1, "v1") + store.format(64, "v2")
    wave.run(stores + load.format(-1, "v3") + load.format(128, "v4"))
    np.testing.assert_array_equal(wave.v[3], np.where(LANE < 16, 7, wave.v[1]))
    np.testing.assert_array_equal(wave.v[4], np.where(LANE < 32, wave.v[3], 0))


def test_an_accumulator_may_have_sdwa(wave):
    wave.mode, wave.v[:3] = DEFAULT_MODE & ~0xF0, 0
    wave.v[0], wave.v[1], wave.v[2] = 0x4000_0000, 0x4200, 0x3C00  # 2 in the high half, 3 and 1
    wave.run("v_mac_f16_sdwa v2, v0, v1 src0_sel:WORD_1 src1_sel:WORD_0")
    assert {*wave.v[2]} == {np.float16(7).view(np.uint16)}


def test_the_bytes_of_a_later_opcode_are_refused(wave):
    with faults("illegal-instruction", "."):
        wave.run(bytes.fromhex("008050dc00007f01"))  # global_load_dword v1, v[0:1], off
