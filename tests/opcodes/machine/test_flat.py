"""Flat and global addressing, apertures, transfers into LDS, and the bounds of a buffer."""

import numpy as np
import pytest

from gcnsim.isa import build
from tests.support.machine import (
    LANE,
    MASKS,
    PRIVATE_BASE,
    SHARE,
    SHARED_BASE,
    SIZE,
    active,
    descriptor,
    enabled,
    faults,
    noise,
    read,
    run_with_lds,
    write,
)
from tests.support.wave import s, v

LOAD = build("global_load_dword", v(4), v(2, 2))


def aperture(wave, base):
    wave.run(build("s_mov_b64", s(8, 2), base))
    return int(wave.get64(wave.s, 8))


@pytest.mark.parametrize(
    ("mnemonic", "offset"),
    [("global_load_dword", -4096), ("global_load_dword", 4095), ("flat_load_dword", 4095)],
)
def test_offset_at_its_limits(wave, mnemonic, offset):
    memory = noise(64)
    wave.set64(wave.v, 2, wave.address_of(memory) + 4 * LANE - offset)
    wave.run(build(mnemonic, v(4), v(2, 2), offset=offset))
    np.testing.assert_array_equal(wave.v[4], memory)


def test_vgpr_beside_an_sgpr_base_is_unsigned_and_the_sum_has_64_bits(wave):
    memory = noise(64)
    wave.v[2], wave.v[3] = 0xFFFF_FF00 + 4 * LANE, 0xDEAD
    wave.set64(wave.s, 8, wave.address_of(memory) - 0xFFFF_FF00 - 128)
    wave.run(build("global_load_dword", v(4), v(2), s(8, 2), offset=128))
    np.testing.assert_array_equal(wave.v[4], memory)


def test_lanes_of_one_flat_access_reach_different_memories(wave):
    first, second, kind = np.zeros(64, np.uint32), np.zeros(64, np.uint32), LANE % 4
    bases = [wave.address_of(first), wave.address_of(second)]
    bases += [aperture(wave, SHARED_BASE), aperture(wave, PRIVATE_BASE)]
    wave.lds_size = wave.scratch_size = 256
    wave.set64(wave.v, 2, np.array(bases)[kind] + 4 * LANE)
    wave.v[1], wave.v[8] = 4 * LANE, LANE + 100
    wave.run(
        "flat_store_dword v[2:3], v8",
        "s_waitcnt 0",
        "ds_read_b32 v4, v1",
        "scratch_load_dword v5, v1, off",
        "flat_load_dword v6, v[2:3]",
    )
    np.testing.assert_array_equal(np.choose(kind, [first, second, *wave.v[4:6]]), LANE + 100)
    np.testing.assert_array_equal(wave.v[6], LANE + 100)


def test_apertures_span_4_gib_and_agree_with_the_hardware_register(wave):
    wave.run(
        "s_mov_b64 s[8:9], src_shared_base",
        "s_mov_b64 s[10:11], src_shared_limit",
        "s_mov_b64 s[12:13], src_private_base",
        "s_mov_b64 s[14:15], src_private_limit",
        "s_getreg_b32 s16, hwreg(HW_REG_SH_MEM_BASES, 16, 16)",
        "s_getreg_b32 s17, hwreg(HW_REG_SH_MEM_BASES, 0, 16)",
    )
    shared, shared_end, private, private_end = (int(wave.get64(wave.s, n)) for n in (8, 10, 12, 14))
    assert (shared, private) == (int(wave.s[16]) << 48, int(wave.s[17]) << 48)
    assert shared_end - shared == private_end - private == 2**32 - 1
    assert len({0, shared, private}) == 3


@pytest.mark.parametrize(("base", "name"), [(SHARED_BASE, "shared"), (PRIVATE_BASE, "private")])
def test_global_access_cannot_use_an_aperture(wave, base, name):
    wave.set64(wave.v, 2, np.full(64, aperture(wave, base)))
    wave.lds_size = wave.scratch_size = 16
    with faults("aperture-violation", f"in the {name} aperture"):
        wave.run(LOAD)


@pytest.mark.parametrize(("base", "name"), [(SHARED_BASE, "shared"), (PRIVATE_BASE, "private")])
@pytest.mark.parametrize(
    "access",
    ["flat_load_dword v4, v[2:3]", "flat_store_dword v[2:3], v4", "flat_atomic_add v[2:3], v4"],
)
def test_aperture_is_chosen_before_the_offset_is_added(wave, base, name, access):
    start, wave.lds_size, wave.scratch_size = aperture(wave, base), 16, 16
    wave.set64(wave.v, 2, np.full(64, start))
    wave.run(f"{access} offset:8")
    for stray, cause in [(-4, f"in the {name} .* is below"), (2**32 - 4, f"past the {name} ")]:
        wave.set64(wave.v, 2, start + stray * (LANE == 9))
        with faults("aperture-violation", f"(?s){cause}.*before it adds the offset.*lane 9"):
            wave.run(f"{access} offset:8")


def test_flat_access_past_lds_is_a_violation(wave):
    wave.set64(wave.v, 2, aperture(wave, SHARED_BASE) + 16 * LANE)
    wave.lds_size = 512
    with faults("aperture-violation", "(?s)offset 512 of the workgroup's 512 bytes.*lane 32"):
        wave.run(build("flat_load_dword", v(4), v(2, 2)))


@pytest.mark.parametrize("address", [0, 2**47, 2**63 - 1, 2**63, 2**64 - 1])
@pytest.mark.parametrize("mnemonic", ["global_load_dword", "flat_load_dword"])
def test_wild_address_faults_only_in_an_enabled_lane(wave, mnemonic, address):
    memory = noise(64)
    wave.set64(wave.v, 2, wave.address_of(memory) + 4 * LANE)
    wave.v[2:4, 9] = address % 2**32, address >> 32
    wave.exec ^= 1 << 9
    wave.run(build(mnemonic, v(4), v(2, 2)))
    np.testing.assert_array_equal(wave.v[4], memory * (LANE != 9))
    for wave.exec in (1 << 9, MASKS[0]):
        with faults("memory-fault", f"(?s)4 bytes at {address:#x}.*lane 9"):
            wave.run(build(mnemonic, v(4), v(2, 2)))


def widened_load(wave, family, count, memory, place):
    address, name = wave.address_of(memory) + place, "dword" + f"x{count}" * (count > 1)
    wave.set64(wave.s, 8, address)
    if family == "s":
        wave.run(build(f"s_load_{name}", s(16, count), s(8, 2), None))
        return wave.s[16 : 16 + count].tobytes()
    wave.set64(wave.v, 2, np.full(64, address))
    wave.run(build(f"{family}_load_{name}", v(4, count), v(2, 2)))
    return wave.v[4 : 4 + count, 0].tobytes()


@pytest.mark.parametrize("family", ["s", "global", "flat"])
@pytest.mark.parametrize(("length", "place", "count"), [(5, 4, 1), (12, 8, 2), (28, 16, 4)])
def test_read_may_be_widened_to_its_natural_alignment(wave, family, length, place, count):
    memory = noise(length, np.uint8)
    loaded = widened_load(wave, family, count, memory, place)
    assert loaded[: length - place] == memory[place:].tobytes()


@pytest.mark.parametrize("family", ["s", "global", "flat"])
@pytest.mark.parametrize(
    ("length", "place", "count"),
    [(4, 4, 1), (5, 8, 1), (16, 12, 2), (28, 20, 4), (20, 24, 2), (16, -4, 2)],
)
def test_read_that_goes_further_faults(wave, family, length, place, count):
    with faults("memory-fault", f"reads {4 * count} bytes"):
        widened_load(wave, family, count, noise(length, np.uint8), place)


def test_write_is_never_widened(wave):
    wave.set64(wave.v, 2, np.full(64, wave.address_of(np.zeros(7, np.uint8)) + 4))
    with faults("memory-fault", "writes 4 bytes.*offset 4 of .* has 7 bytes"):
        wave.run(build("global_store_dword", v(2, 2), v(8)))


def test_read_only_array_can_only_be_read(wave):
    memory = noise(64)
    memory.flags.writeable = False
    wave.set64(wave.v, 2, wave.address_of(memory) + 4 * LANE)
    wave.run(LOAD)
    np.testing.assert_array_equal(wave.v[4], memory)
    for mnemonic in ("global_store_dword", "global_atomic_add"):
        with faults("memory-fault", "read-only"):
            wave.run(build(mnemonic, v(2, 2), v(8)))


INTO_LDS = {"ubyte": 1, "sbyte": 1, "ushort": 2, "sshort": 2, "dword": 4}


@pytest.mark.parametrize("family", ["global", "buffer"])
@pytest.mark.parametrize(("name", "size"), INTO_LDS.items())
def test_load_into_lds_gives_each_lane_a_dword_from_m0_and_the_offset(wave, family, name, size):
    source, wave.m0, wave.v[2] = noise(SIZE, np.uint8, seed=1), 0xABCD_0100, (63 - LANE) * SHARE
    wave.s[8:12] = descriptor(wave.address_of(source))
    operands, modifiers = ([s(8, 2)], {}) if family == "global" else ([s(8, 4), 0], {"offen": 1})
    instruction = build(f"{family}_load_{name}", v(2), *operands, offset=8, lds=1, **modifiers)
    for wave.exec in MASKS:
        lds, registers = noise(SIZE, np.uint8), wave.v.copy()
        expected = lds.copy()
        for lane in active(wave.exec):
            value = read(source, wave.v[2, lane] + 8, size, signed=name.startswith("s"))
            write(expected, 0x108 + 4 * lane, 4, value)
        run_with_lds(wave, lds, instruction)
        np.testing.assert_array_equal(lds, expected)
        np.testing.assert_array_equal(wave.v[:24], registers[:24])


def test_scratch_load_into_lds(wave):
    wave.lds_size, wave.scratch_size, wave.m0, wave.v[1] = 512, 16, 16, 4 * LANE
    wave.run(
        build("scratch_store_dword", None, v(0), s(8), offset=4),
        build("scratch_load_dword", None, s(8), offset=4, lds=1),
        build("s_waitcnt", 0),
        build("ds_read_b32", v(4), v(1), offset=20),
    )
    np.testing.assert_array_equal(wave.v[4], LANE)


@pytest.mark.covers("buffer_store_lds_dword")
@pytest.mark.parametrize("mask", MASKS)
def test_store_from_lds(wave, mask):
    lds, target = noise(SIZE, np.uint8), np.zeros(67, np.uint32)
    wave.s[8:12] = descriptor(wave.address_of(target), stride=4, data_format=0, add_thread_id=True)
    wave.exec, wave.m0 = mask, 0x100
    run_with_lds(wave, lds, build("buffer_store_lds_dword", s(8, 4), 4, offset=8, lds=1))
    np.testing.assert_array_equal(target[3:], lds.view(np.uint32)[0x42 + LANE] * enabled(mask))
