"""What only LDS has: pairs, addresses from M0, counters, direct reads, and its range rule."""

import numpy as np
import pytest

from gcnsim.isa import Register, build
from tests.support.machine import (
    LANE,
    MASKS,
    SIZE,
    active,
    covering,
    dwords,
    enabled,
    mnemonics,
    noise,
    number_in,
    read,
    run_with_lds,
    write,
)
from tests.support.wave import v

PAIRS = [covering(name) for name in mnemonics("ds_read2", "ds_write2", "ds_wrxchg2")]


@pytest.mark.parametrize("first_result", [12, 8, 2], ids=["apart", "over data", "over address"])
@pytest.mark.parametrize("offsets", [(5, 2), (3, 3)])
@pytest.mark.parametrize("mnemonic", PAIRS)
def test_pair(wave, mnemonic, offsets, first_result):
    """Equal offsets make one access, of the first operand."""
    count = int(mnemonic[-2:]) // 32
    size, step = 4 * count, 4 * count * (64 if "st64" in mnemonic else 1)
    results = [] if "write" in mnemonic else [v(first_result, 2 * count)]
    data = [] if "read" in mnemonic else [v(10, count), v(8, count)]
    instruction = build(mnemonic, *results, v(2), *data, offset0=offsets[0], offset1=offsets[1])
    places = LANE * (size if "st64" in mnemonic else 48)
    for wave.exec in MASKS:
        memory, wave.v[:16] = noise(SIZE, np.uint8), noise((16, 64))
        wave.v[2] = places
        expected, registers = memory.copy(), wave.v.copy()
        for lane in active(wave.exec):
            targets = [places[lane] + offset * step for offset in offsets]
            old = [dword for at in targets for dword in dwords(read(memory, at, size), count)]
            if results:
                registers[first_result : first_result + 2 * count, lane] = old
            for at, source in reversed(list(zip(targets, data, strict=False))):
                write(expected, at, size, number_in(wave.v[source.index :][:count, lane]))
        run_with_lds(wave, memory, instruction)
        np.testing.assert_array_equal(memory, expected)
        np.testing.assert_array_equal(wave.v[:16], registers[:16])


def test_offsets_are_unsigned_and_reach_the_end_of_lds(wave):
    wave.lds_size, wave.v[1], wave.v[2] = 65536, LANE * 4, LANE + 100
    wave.run(
        "ds_write_b32 v1, v2 offset:0xff00",
        "ds_write_b32 v1, v0 offset:0x8000",
        "ds_read2st64_b32 v[4:5], v1 offset0:255 offset1:128",
    )
    np.testing.assert_array_equal(wave.v[4:6], [LANE + 100, LANE])


def test_offset_brings_a_negative_address_into_range(wave):
    """Compilers fold a constant into the offset whatever the sign of the rest."""
    memory, wave.v[2] = noise(SIZE, np.uint8), -4 * LANE
    run_with_lds(wave, memory, build("ds_read_b32", v(4), v(2), offset=252))
    np.testing.assert_array_equal(wave.v[4], memory.view(np.uint32)[63::-1])


@pytest.mark.covers("ds_read_addtid_b32", "ds_write_addtid_b32")
@pytest.mark.parametrize("mask", MASKS)
def test_addtid_counts_dwords_from_the_low_half_of_m0(wave, mask):
    memory, on = noise(SIZE, np.uint8), enabled(mask)
    expected = memory.view(np.uint32).copy()
    wave.exec, wave.m0, wave.v[8] = mask, 0xABCD_0100, noise(64, seed=1)
    run_with_lds(
        wave,
        memory,
        build("ds_read_addtid_b32", v(4), offset=8),
        build("ds_write_addtid_b32", v(8), offset=0x400),
    )
    np.testing.assert_array_equal(wave.v[4], np.where(on, expected[0x108 // 4 + LANE], 0))
    expected[0x500 // 4 + LANE[on]] = wave.v[8][on]
    np.testing.assert_array_equal(memory.view(np.uint32), expected)


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(
    ("mnemonic", "sign"), [covering("ds_append", 1), covering("ds_consume", -1)]
)
def test_counter_moves_by_the_number_of_lanes_and_all_get_its_old_value(wave, mnemonic, sign, mask):
    memory = noise(SIZE, np.uint8)
    write(memory, 0x48, 4, 10)
    expected = memory.copy()
    write(expected, 0x48, 4, 10 + sign * mask.bit_count())
    wave.exec, wave.m0 = mask, 0x40  # compilers put the pointer there
    run_with_lds(wave, memory, build(mnemonic, v(4), offset=8))
    np.testing.assert_array_equal(memory, expected)
    np.testing.assert_array_equal(wave.v[4], 10 * enabled(mask))


@pytest.mark.parametrize(
    ("data_type", "value"), [(0, 0x84), (1, 0x8384), (2, 0x8182_8384), (4, -0x7C), (5, -0x7C7C)]
)
def test_direct_read_gives_every_lane_the_value_that_m0_describes(wave, data_type, value):
    memory = noise(SIZE, np.uint8)
    write(memory, 0x120, 4, 0x8182_8384)
    wave.exec, wave.m0 = MASKS[1], data_type << 16 | 0x120
    run_with_lds(wave, memory, build("v_add_u32", v(4), Register("lds_direct"), v(0)))
    np.testing.assert_array_equal(wave.v[4], (value + LANE) % 2**32 * enabled(wave.exec))


def test_direct_read_out_of_range_is_zero(wave):
    wave.m0, wave.v[4] = 2 << 16 | SIZE, 9
    run_with_lds(wave, noise(SIZE, np.uint8), build("v_mov_b32", v(4), Register("lds_direct")))
    assert not wave.v[4].any()


@pytest.mark.parametrize("outside", [SIZE, 65536, 0x8000_0000, 0xFFFF_FFF8])
def test_out_of_range_reads_zero_and_writes_vanish(wave, outside):
    memory, inside = noise(SIZE, np.uint8), LANE % 2 == 0
    expected = memory.view(np.uint32).copy()
    wave.v[2], wave.v[4:9] = np.where(inside, 8 * LANE, outside), 7
    run_with_lds(
        wave,
        memory,
        build("ds_write_b32", v(2), v(8)),
        build("ds_add_rtn_u32", v(6), v(2), v(8)),
        build("ds_read_b64", v(4, 2), v(2)),
    )
    expected[2 * LANE[inside]] = 14
    np.testing.assert_array_equal(memory.view(np.uint32), expected)
    np.testing.assert_array_equal(
        wave.v[4:7], [14 * inside, expected[2 * LANE + 1] * inside, 7 * inside]
    )


def test_each_of_a_pair_has_its_own_range_check(wave):
    memory, wave.v[2], wave.v[5] = noise(SIZE, np.uint8), SIZE - 4, 9
    run_with_lds(wave, memory, build("ds_read2_b32", v(4, 2), v(2), offset1=1))
    assert wave.v[4:6, 0].tolist() == [read(memory, SIZE - 4, 4), 0]


@pytest.mark.parametrize(("requested", "granted"), [(0, 0), (4, 512), (513, 1024)])
def test_range_is_the_allocation_in_units_of_512_bytes_and_m0_does_not_limit_it(
    wave, requested, granted
):
    wave.lds_size, wave.m0, wave.v[1], wave.v[2] = requested, 0, LANE * 32, 7
    wave.run(build("ds_write_b32", v(1), v(2)), build("ds_read_b32", v(4), v(1)))
    np.testing.assert_array_equal(wave.v[4], 7 * (granted > LANE * 32))
