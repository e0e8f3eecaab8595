"""Scalar loads and stores, cache operations and clocks."""

import numpy as np
import pytest

from gcnsim.isa import M0, VCC, build
from tests.support.machine import (
    SHARE,
    SIZE,
    covering,
    descriptor,
    each_covering,
    faults,
    mnemonics,
    noise,
    run_with_scratch,
)
from tests.support.wave import s

# SOFFSET, the immediate, and the byte that they reach. s12 and M0 hold 40.
OFFSETS = [(None, 24, 24), (s(12), 0, 40), (M0, 0, 40), (s(12), 24, 64)]


def count_of(mnemonic):
    return int(mnemonic.partition("dword")[2].lstrip("x") or 1)


def base_of(mnemonic):
    return s(8, 4 if "buffer" in mnemonic else 2)


@pytest.mark.parametrize(("soffset", "offset", "place"), OFFSETS)
@pytest.mark.parametrize("mnemonic", each_covering(mnemonics("s_load", "s_buffer_load")))
def test_load(wave, mnemonic, soffset, offset, place):
    memory, count, wave.s[:40] = noise(64), count_of(mnemonic), noise(40, seed=1)
    wave.s[8:12], wave.s[12], wave.m0 = descriptor(wave.address_of(memory), 256), 40, 40
    expected, wave.exec = wave.s.copy(), 0
    expected[16 : 16 + count] = memory[place // 4 :][:count]
    wave.run(build(mnemonic, s(16, count), base_of(mnemonic), soffset, offset=offset))
    np.testing.assert_array_equal(wave.s, expected)


@pytest.mark.parametrize(("soffset", "offset", "place"), OFFSETS)
@pytest.mark.parametrize("mnemonic", each_covering(mnemonics("s_store", "s_buffer_store")))
def test_store(wave, mnemonic, soffset, offset, place):
    memory, count, wave.s[:40] = noise(64), count_of(mnemonic), noise(40, seed=1)
    wave.s[8:12], wave.s[12], wave.m0 = descriptor(wave.address_of(memory), 256), 40, 40
    expected, wave.exec = memory.copy(), 0
    expected[place // 4 :][:count] = wave.s[16 : 16 + count]
    wave.run(build(mnemonic, s(16, count), base_of(mnemonic), soffset, offset=offset))
    np.testing.assert_array_equal(memory, expected)


@pytest.mark.parametrize("mnemonic", ["s_load_dwordx8", "s_buffer_load_dwordx8"])
def test_load_over_its_own_base_and_offset(wave, mnemonic):
    memory = noise(64)
    wave.s[8:12], wave.s[12] = descriptor(wave.address_of(memory), 256), 40
    wave.run(build(mnemonic, s(8, 8), base_of(mnemonic), s(12)))
    np.testing.assert_array_equal(wave.s[8:16], memory[10:18])


@pytest.mark.parametrize(("step", "offset"), [(0, -(2**20)), (0, 2**20 - 4), (0xFFFF_FFF0, 32)])
def test_immediate_is_signed_and_the_register_is_not(wave, step, offset):
    memory, wave.s[12] = noise(2), step
    wave.set64(wave.s, 8, wave.address_of(memory) - step - offset)
    wave.run(build("s_load_dwordx2", VCC, s(8, 2), s(12), offset=offset))
    assert wave.vcc == memory.view(np.uint64)[0]


@pytest.mark.parametrize("mnemonic", ["s_load_dword", "s_buffer_load_dword"])
def test_each_part_of_the_address_loses_its_two_low_bits(wave, mnemonic):
    memory = noise(64)
    wave.s[8:12], wave.s[12] = descriptor(wave.address_of(memory) + 3, 256), 7
    wave.run(build(mnemonic, s(16), base_of(mnemonic), s(12), offset=11))
    assert wave.s[16] == memory[3]


@pytest.mark.parametrize(("records", "stride", "inside"), [(0, 0, 0), (12, 0, 2), (2, 8, 3)])
def test_buffer_checks_each_dword_against_records_times_stride(wave, records, stride, inside):
    memory, wave.s[16:24] = np.arange(10, 18, dtype=np.uint32), 7
    wave.s[8:12] = descriptor(wave.address_of(memory), records, stride=stride)
    wave.run(
        build("s_buffer_load_dwordx4", s(16, 4), s(8, 4), None, offset=4),
        build("s_waitcnt", 0),
        build("s_buffer_store_dwordx4", s(20, 4), s(8, 4), None, offset=4),
    )
    assert wave.s[16:20].tolist() == [*range(11, 11 + inside), *[0] * (4 - inside)]
    assert memory.tolist() == [10, *[7] * inside, *range(11 + inside, 18)]


def test_buffer_atomic_is_all_in_or_all_out(wave):
    memory, wave.s[16:18] = np.full(4, 5, np.uint32), 1
    wave.s[8:12] = descriptor(wave.address_of(memory), 12)
    wave.run(build("s_buffer_atomic_add_x2", s(16, 2), s(8, 4), None, offset=8, glc=1))
    assert (memory.tolist(), wave.s[16:18].tolist()) == ([5] * 4, [0, 0])


def test_store_past_the_end_faults(wave):
    wave.set64(wave.s, 8, wave.address_of(noise(3)))
    with faults("memory-fault", "s_store_dwordx4 writes .* has 12 bytes"):
        wave.run(build("s_store_dwordx4", s(16, 4), s(8, 2), None))


def as_the_device_sees_it(frame):
    """Scratch interleaves the lanes dword by dword."""
    return frame.view(np.uint32).reshape(64, SHARE // 4).T.ravel()


# s[0:3] describes the wave's frame. Only s_scratch_* counts its register in units of 64 bytes.
INTO_SCRATCH = [
    *(covering(name, 8) for name in mnemonics("s_scratch")),
    *(
        (f"{family}_{verb}_dwordx4", 512)
        for family in ("s", "s_buffer")
        for verb in ("load", "store")
    ),
]


@pytest.mark.parametrize(("mnemonic", "step"), INTO_SCRATCH)
def test_scalar_access_to_scratch_is_not_swizzled(wave, mnemonic, step):
    frame, count, wave.s[16:20], wave.m0 = (
        noise(SIZE, np.uint8),
        count_of(mnemonic),
        noise(4, seed=1),
        step,
    )
    expected, registers = as_the_device_sees_it(frame), wave.s[16:20].copy()
    touched = slice((512 + 248) // 4, (512 + 248) // 4 + count)  # across the end of a row
    if "load" in mnemonic:
        registers[:count] = expected[touched]
    else:
        expected[touched] = registers[:count]
    base = s(0, 4) if "buffer" in mnemonic else s(8, 2)
    run_with_scratch(
        wave,
        frame,
        build("s_mov_b32", s(8), s(0)),
        build("s_and_b32", s(9), s(1), 0xFFFF),
        build(mnemonic, s(16, count), base, M0, offset=248),
        build("s_dcache_wb"),
    )
    np.testing.assert_array_equal(as_the_device_sees_it(frame), expected)
    np.testing.assert_array_equal(wave.s[16:20], registers)


@pytest.mark.parametrize("mnemonic", ["s_scratch_load_dwordx2", "s_load_dwordx2"])
def test_scalar_access_past_the_frame_is_a_violation(wave, mnemonic):
    wave.scratch_size = 16
    with faults("aperture-violation", "offset 16 from the wave's own frame"):
        wave.run(
            build("s_and_b32", s(1), s(1), 0xFFFF),
            build(mnemonic, s(16, 2), s(0, 2), None, offset=1020),
        )


CACHE_OPERATIONS = [
    *(build(name) for name in mnemonics("s_dcache_inv", "s_dcache_wb", "buffer_wbinvl1")),
    *(build(name, s(8, 2), None, offset=64) for name in mnemonics("s_dcache_discard")),
    *(build(name, 7, base_of(name), None) for name in mnemonics("s_atc_probe")),
]


@pytest.mark.parametrize(
    "instruction",
    [
        pytest.param(i, marks=pytest.mark.covers(i.mnemonic), id=i.mnemonic)
        for i in CACHE_OPERATIONS
    ],
)
def test_cache_operation_changes_neither_registers_nor_memory(wave, instruction):
    memory, wave.s[:40], wave.v[:32] = noise(64), noise(40), noise((32, 64))
    wave.s[8:12] = descriptor(wave.address_of(memory), 256)
    before = wave.s.copy(), wave.v.copy(), memory.copy()
    wave.run(instruction)
    np.testing.assert_equal((wave.s, wave.v, memory), before)


@pytest.mark.parametrize("mnemonic", each_covering(["s_memtime", "s_memrealtime"]))
def test_wave_that_waits_for_a_clock_gets_there(wave, mnemonic):
    wave.s[8:12] = 0xFFFF_FFFF
    wave.run(
        f"{mnemonic} s[8:9]",
        f"again: {mnemonic} s[10:11]",
        "s_waitcnt 0",
        "s_sub_u32 s12, s10, s8",
        "s_cmp_lt_u32 s12, 100",
        "s_cbranch_scc1 again",
    )
    assert 100 <= wave.get64(wave.s, 10) - wave.get64(wave.s, 8) < 1000
    assert wave.s[9] != 0xFFFF_FFFF


def test_real_time_runs_at_25_mhz_beside_a_core_at_1_5_ghz(wave):
    wave.s[12] = 2000
    wave.run(
        "again: s_memtime s[8:9]",
        "s_memrealtime s[10:11]",
        "s_sub_u32 s12, s12, 1",
        "s_cbranch_scc0 again",
    )
    assert wave.get64(wave.s, 8) / wave.get64(wave.s, 10) == pytest.approx(60, rel=0.01)
