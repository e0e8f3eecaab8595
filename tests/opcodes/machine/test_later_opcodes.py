"""What gfx90a, gfx942 and gfx950 add, beside arithmetic and MFMA."""

import numpy as np
import pytest

from gcnsim.isa import build
from tests.support.machine import (
    LANE,
    SHARE,
    SIZE,
    SOME_LANES,
    active,
    covering,
    descriptor,
    each_covering,
    enabled,
    faults,
    mnemonics,
    noise,
    read,
    run_with_lds,
    write,
)
from tests.support.small_floats import packed, unpacked
from tests.support.wave import v


@pytest.mark.parametrize("op_sel", range(4))
@pytest.mark.covers("v_pk_mov_b32")
def test_packed_move_takes_a_dword_of_each_source(wave, op_sel):
    wave.target, wave.v[:4] = "gfx90a", noise((4, 64))
    expected = wave.v[[op_sel & 1, 2 + (op_sel >> 1)]]
    wave.run(build("v_pk_mov_b32", v(0, 2), v(0, 2), v(2, 2), op_sel=op_sel, target=wave.target))
    np.testing.assert_array_equal(wave.v[:2], expected)


@pytest.mark.parametrize("mnemonic", each_covering(["v_bitop3_b32", "v_bitop3_b16"]))
@pytest.mark.parametrize(
    ("table", "function"),
    [
        (0x96, lambda a, b, c: a ^ b ^ c),
        (0xCA, lambda a, b, c: a & b | ~a & c),
        (0x31, lambda a, b, c: ~b & (a | ~c)),
    ],
)
def test_a_truth_table_of_three_sources(wave, mnemonic, table, function):
    wave.target, wave.v[:4] = "gfx950", noise((4, 64))
    mask = np.uint32(0xFFFF if mnemonic.endswith("16") else 0xFFFF_FFFF)
    expected = function(*wave.v[:3]) & mask | wave.v[3] & ~mask
    wave.run(f"{mnemonic} v3, v0, v1, v2 bitop3:{table}")
    np.testing.assert_array_equal(wave.v[3], expected)


@pytest.mark.parametrize(
    ("mnemonic", "width"),
    [covering("v_permlane16_swap_b32", 16), covering("v_permlane32_swap_b32", 32)],
)
def test_odd_rows_of_one_register_swap_with_even_rows_of_another(wave, mnemonic, width):
    wave.target, wave.v[:2] = "gfx950", noise((2, 64))
    expected = wave.v[:2].reshape(2, -1, 2, width).transpose(2, 1, 0, 3).reshape(2, 64).copy()
    wave.run(f"{mnemonic} v0, v1")
    np.testing.assert_array_equal(wave.v[:2], expected)


@pytest.mark.parametrize(
    "mnemonic", each_covering(mnemonics("ds_read_b64_tr", "ds_read_b96_tr", targets=["gfx950"]))
)
def test_a_transposing_read_gives_each_of_16_lanes_a_column(wave, mnemonic):
    dwords, bits = int(mnemonic[9:11]) // 32, int(mnemonic.rpartition("b")[2])
    wave.target, memory = "gfx950", noise(SIZE, np.uint8)
    wave.v[2] = places = LANE[::-1] * SHARE
    loaded = np.stack([memory[place:][: 4 * dwords].view(np.uint32) for place in places], 1)
    matrices = unpacked(loaded, bits).T.reshape(4, -1, 16)
    run_with_lds(wave, memory, f"{mnemonic} {v(4, dwords)}, v2")
    expected = packed(matrices.transpose(0, 2, 1).reshape(64, -1).T, bits)
    np.testing.assert_array_equal(wave.v[4 : 4 + dwords], expected)


_SIZES = {"byte": 1, "short": 2, "dword": 4, "dwordx3": 12, "dwordx4": 16}
INTO_LDS = mnemonics("global_load_lds", "scratch_load_lds", targets=["gfx950"])


@pytest.mark.parametrize(
    "mnemonic", [*each_covering(INTO_LDS), "buffer_load_dwordx3", "buffer_load_dwordx4"]
)
def test_a_load_into_lds_puts_lanes_4_or_16_bytes_apart(wave, mnemonic):
    kind = mnemonic.rpartition("_")[2]
    size, is_signed = _SIZES[kind if kind[0] == "d" else kind[1:]], kind[0] == "s"
    wave.target, wave.exec, wave.m0, wave.scratch_size = "gfx950", SOME_LANES, 256, SHARE
    source, lds = noise(SIZE, np.uint8, seed=1), noise(SIZE, np.uint8)
    wave.s[8:12], wave.v[2] = descriptor(wave.address_of(source), SIZE), LANE * SHARE
    lines = {
        "global": f"{mnemonic} v2, s[8:9] offset:16",
        "buffer": f"{mnemonic} v2, s[8:11], 0 offen offset:16 lds",
        "scratch": "global_load_dword v3, v2, s[8:9] offset:16\ns_waitcnt vmcnt(0)\n"
        f"scratch_store_dword off, v3, off offset:16\n{mnemonic} off, off offset:16",
    }
    expected = lds.copy()
    for lane in active(SOME_LANES):
        value = read(source, lane * SHARE + 16, size, is_signed)
        write(expected, 256 + 16 + lane * (16 if size > 4 else 4), max(size, 4), value)
    run_with_lds(wave, lds, lines[mnemonic.partition("_")[0]])
    np.testing.assert_array_equal(lds, expected)


@pytest.mark.parametrize(
    ("address", "offset"), [("v2, v3, s6", 24), ("v2, v3, off", 16), ("off, v3, s6", 12)]
)
def test_scratch_adds_a_vgpr_and_an_sgpr(wave, address, offset):
    wave.target, wave.scratch_size, wave.exec = "gfx942", SHARE, SOME_LANES
    wave.v[2], wave.s[6], wave.v[3] = 12, 8, noise(64)
    load = f"scratch_load_dword v4, off, off offset:{offset}"
    wave.run(f"scratch_store_dword {address} offset:4\n{load}")
    np.testing.assert_array_equal(wave.v[4], np.where(enabled(SOME_LANES), wave.v[3], 0))


def test_memory_reaches_agprs(wave):
    wave.target, memory, wave.v[2] = "gfx90a", noise((2, 64, 2)), 8 * LANE
    wave.set64(wave.s, 8, wave.address_of(memory))
    load, store = (
        "global_load_dwordx2 a[2:3], v2, s[8:9]",
        "global_store_dwordx2 v2, a[2:3], s[8:9]",
    )
    wave.run(f"{load}\ns_waitcnt vmcnt(0)\n{store} offset:512")
    np.testing.assert_array_equal(wave.a[2:4].T, memory[0])
    np.testing.assert_array_equal(memory[1], memory[0])


@pytest.mark.parametrize(
    ("mnemonic", "target"),
    [
        covering("buffer_wbl2", "gfx90a"),
        covering("buffer_invl2", "gfx90a"),
        covering("buffer_inv", "gfx942"),
    ],
)
def test_cache_controls_change_no_register(wave, mnemonic, target):
    wave.target, wave.v[:32] = target, noise((32, 64))
    wave.run(build(mnemonic, target=target))
    np.testing.assert_array_equal(wave.v[:32], noise((32, 64)))


def test_a_tuple_at_an_odd_register_is_refused(wave):
    wave.target = "gfx90a"
    with faults("illegal-instruction", "even"):
        wave.run(build("v_add_f64", v(1, 2), v(4, 2), v(6, 2)))


def test_only_hardware_sets_architected_flat_scratch(wave):
    wave.target, wave.scratch_size = "gfx942", SHARE
    with faults("illegal-instruction", "FLAT_SCRATCH"):
        wave.run("s_mov_b32 flat_scratch_lo, 0")


def test_the_same_bytes_are_another_opcode(wave):
    """v_madak_f32 rounds its product, and on gfx942 it has become v_fmaak_f32."""
    wave.v[1] = np.float32(1 + 2**-12).view(np.uint32)
    for wave.target, expected in ("gfx90a", 2**-11), ("gfx942", 2**-11 + 2**-24):
        wave.run(build("v_madak_f32", v(2), v(1), v(1), -1.0))
        assert wave.v[2].view(np.float32)[0] == expected
