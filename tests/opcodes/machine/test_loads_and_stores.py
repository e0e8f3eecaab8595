"""Unformatted loads and stores, by every route to memory."""

import numpy as np
import pytest

from gcnsim.isa import build
from tests.support.machine import (
    LANE,
    SHARE,
    SIZE,
    SOME_LANES,
    access,
    active,
    dwords,
    faults,
    noise,
    number_in,
    read,
    routed,
    write,
)
from tests.support.wave import ALL_LANES, v

# Name, name in LDS, bytes, whether signed, and the first bit of the half that a d16 form uses.
LOADS = [
    ("ubyte", "u8", 1, False, None),
    ("sbyte", "i8", 1, True, None),
    ("ushort", "u16", 2, False, None),
    ("sshort", "i16", 2, True, None),
    ("dword", "b32", 4, False, None),
    ("dwordx2", "b64", 8, False, None),
    ("dwordx3", "b96", 12, False, None),
    ("dwordx4", "b128", 16, False, None),
    ("ubyte_d16", "u8_d16", 1, False, 0),
    ("ubyte_d16_hi", "u8_d16_hi", 1, False, 16),
    ("sbyte_d16", "i8_d16", 1, True, 0),
    ("sbyte_d16_hi", "i8_d16_hi", 1, True, 16),
    ("short_d16", "u16_d16", 2, False, 0),
    ("short_d16_hi", "u16_d16_hi", 2, False, 16),
]
# Name, name in LDS, bytes, and the first bit stored.
STORES = [
    ("byte", "b8", 1, 0),
    ("byte_d16_hi", "b8_d16_hi", 1, 16),
    ("short", "b16", 2, 0),
    ("short_d16_hi", "b16_d16_hi", 2, 16),
    ("dword", "b32", 4, 0),
    ("dwordx2", "b64", 8, 0),
    ("dwordx3", "b96", 12, 0),
    ("dwordx4", "b128", 16, 0),
]


def by_mnemonic(table, verb, lds_verb):
    families = ("flat", "global", "scratch", "buffer")
    return {
        mnemonic: facts
        for name, lds_name, *facts in table
        for mnemonic in (
            *(f"{each}_{verb}_{name}" for each in families),
            f"ds_{lds_verb}_{lds_name}",
        )
    }


LOAD, STORE = by_mnemonic(LOADS, "load", "read"), by_mnemonic(STORES, "store", "write")


def scenes(route, size):
    """EXEC, and where the lanes point: aligned, unaligned, side by side, and as in a tile."""
    yield ALL_LANES, LANE * SHARE + 16
    yield SOME_LANES, LANE * SHARE + 4 + LANE % 41
    yield 0, LANE * SHARE + 16
    if route not in ("frame", "private_aperture"):
        yield ALL_LANES, LANE * size + 16
        yield ALL_LANES ^ SOME_LANES, LANE * size + 16
        column = 3072 - LANE // 8 * 300
        for tile in (column, column + LANE % 8 * size):
            yield ALL_LANES, tile
            yield SOME_LANES, tile
            for odd_one in (0, 1, 42, 63):
                yield ALL_LANES, np.where(odd_one == LANE, 3500, tile)


def check_load(wave, mnemonic, route, first=8, keeps_other_half=False):
    size, signed, half = LOAD[mnemonic]
    count, memory = -(-size // 4), noise(SIZE, np.uint8)
    for mask, places in scenes(route, size):
        wave.exec, wave.v[4:16] = mask, noise((12, 64))
        expected = wave.v.copy()
        for lane in active(mask):
            value = read(memory, places[lane], size, signed)
            if half is not None:
                other = int(expected[first, lane]) & ~(0xFFFF << half)
                value = (value & 0xFFFF) << half | other * keeps_other_half
            expected[first : first + count, lane] = dwords(value, count)
        access(wave, mnemonic, route, memory, places, result=v(first, count))
        np.testing.assert_array_equal(wave.v[4:16], expected[4:16])
        loaded = slice(first, first + count), active(mask)
        np.testing.assert_array_equal(wave.v[loaded], expected[loaded])


@pytest.mark.parametrize(("mnemonic", "route"), routed(LOAD))
def test_load(wave, mnemonic, route):
    """With ECC, which MI100 has, a d16 load clears the other half. rocBLAS relies on that."""
    check_load(wave, mnemonic, route)


@pytest.mark.parametrize(("mnemonic", "route"), routed(name for name in LOAD if "d16" in name))
def test_without_ecc_a_d16_load_keeps_the_other_half(wave, mnemonic, route):
    wave.target = "gfx900"
    check_load(wave, mnemonic, route, keeps_other_half=True)


@pytest.mark.parametrize("first", [1, 2])
@pytest.mark.parametrize(
    ("mnemonic", "route"), routed(name for name in LOAD if name.endswith(("x4", "b128")))
)
def test_load_over_its_own_address(wave, mnemonic, route, first):
    check_load(wave, mnemonic, route, first)


@pytest.mark.parametrize(("mnemonic", "route"), routed(STORE))
def test_store(wave, mnemonic, route):
    size, shift = STORE[mnemonic]
    wave.v[8:12] = noise((4, 64))
    for mask, places in scenes(route, size):
        wave.exec, memory = mask, noise(SIZE, np.uint8, seed=1)
        expected = memory.copy()
        for lane in active(mask):
            write(expected, places[lane], size, number_in(wave.v[8:12, lane]) >> shift)
        access(wave, mnemonic, route, memory, places, data=[v(8, -(-size // 4))])
        np.testing.assert_array_equal(memory, expected)


@pytest.mark.parametrize("lane", [0, 31, 32, 63])
@pytest.mark.parametrize("place", [-1, SIZE, 2**31, 2**32 + 8, 8 - 2**32, 2**63 + 8])
def test_one_stray_lane_faults_unless_it_is_off(wave, lane, place):
    """The array lies across a multiple of 4 GiB, so its own lanes differ in the high dword too."""
    memory, places = noise(SIZE, np.uint8), LANE * SHARE + 63
    addresses = (wave.address_of(memory) + places).tolist()
    assert addresses[0] >> 32 != addresses[-1] >> 32
    addresses[lane] = (wave.address_of(memory) + place) % 2**64
    wave.set64(wave.v, 2, addresses)
    with faults("memory-fault", rf"lane {lane}\b"):
        wave.run(build("global_load_ubyte", v(8), v(2, 2)))
    wave.exec ^= 1 << lane
    wave.run(build("global_load_ubyte", v(8), v(2, 2)))
    np.testing.assert_array_equal(wave.v[8], np.where(lane == LANE, 0, memory[places]))


def test_lanes_that_are_gigabytes_apart_in_one_array(wave):
    memory = np.zeros(5 << 30, np.uint8)  # of which only a few pages are ever touched
    places = LANE * (len(memory) // 64)
    wave.v[8] = LANE + 1
    wave.set64(wave.v, 2, wave.address_of(memory) + places)
    for mask in (ALL_LANES, 0xFF << 56):
        wave.exec = mask
        wave.run(build("global_store_byte", v(2, 2), v(8)))
        np.testing.assert_array_equal(memory[places[active(mask)]], wave.v[8, active(mask)])
        wave.v[8] += 64
