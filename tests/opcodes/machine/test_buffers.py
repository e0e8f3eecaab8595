"""Buffer addressing and range checks."""

import itertools

import numpy as np
import pytest

from gcnsim.isa import M0, build
from tests.support.machine import (
    LANE,
    MASKS,
    SIZE,
    descriptor,
    enabled,
    faults,
    noise,
    run_with_lds,
)
from tests.support.wave import s, v

RESOURCE = s(8, 4)


def vaddr(idxen, offen):
    return v(2, idxen + offen) if idxen or offen else None


def swizzled(index, offset, stride, index_stride):
    (group, place), (element, byte) = divmod(index, index_stride), divmod(offset, 4)
    return (group * stride + element * 4) * index_stride + place * 4 + byte


@pytest.mark.parametrize("index_stride", [None, 8, 16, 32, 64])
@pytest.mark.parametrize(
    ("idxen", "offen", "add_thread_id"), list(itertools.product((0, 1), repeat=3))
)
def test_address(wave, idxen, offen, add_thread_id, index_stride):
    """Each dword of the buffer holds its own offset. SOFFSET is never swizzled."""
    memory, stride = np.arange(0, 1 << 16, 4, dtype=np.uint32), 48
    wave.s[8:12] = descriptor(
        wave.address_of(memory),
        stride=stride,
        swizzle=index_stride is not None,
        index_stride=index_stride or 8,
        add_thread_id=add_thread_id,
        data_format=0 if add_thread_id else 4,
    )
    indices, offsets, wave.m0 = LANE * 7 % 100, LANE % 5 * 4, 1000
    wave.v[2], wave.v[3] = indices if idxen else offsets, offsets
    modifiers = {"idxen": idxen, "offen": offen, "offset": 12}
    wave.run(build("buffer_load_dwordx4", v(2, 4), vaddr(idxen, offen), RESOURCE, M0, **modifiers))
    index = indices * idxen + LANE * add_thread_id
    offset = offsets * offen + 12 + 4 * np.arange(4)[:, None]
    place = (
        swizzled(index, offset, stride, index_stride) if index_stride else index * stride + offset
    )
    np.testing.assert_array_equal(wave.v[2:6], 1000 + place)


def test_with_thread_ids_the_data_format_extends_the_stride_and_nothing_is_out_of_range(wave):
    memory = np.arange(64 * (2 << 14 | 4) // 4, dtype=np.uint32) * 4
    wave.s[8:12] = descriptor(
        wave.address_of(memory), 0, stride=4, data_format=2, add_thread_id=True
    )
    wave.run(build("buffer_load_dword", v(4), None, RESOURCE, 0))
    np.testing.assert_array_equal(wave.v[4], LANE * (2 << 14 | 4))


def test_formatted_access_keeps_the_short_stride(wave):
    memory = noise(64)
    wave.s[8:12] = descriptor(wave.address_of(memory), stride=4, add_thread_id=True)
    wave.run(build("buffer_load_format_x", v(4), None, RESOURCE, 0))
    np.testing.assert_array_equal(wave.v[4], memory)


def test_vgpr_offset_and_immediate_wrap_at_32_bits(wave):
    memory, wave.v[2] = noise(64), -4 * LANE
    wave.s[8:12] = descriptor(wave.address_of(memory), 256)
    wave.run(build("buffer_load_dword", v(4), v(2), RESOURCE, 0, offen=1, offset=252))
    np.testing.assert_array_equal(wave.v[4], memory[::-1])


@pytest.mark.parametrize("start", [-1, -4, -8, -12])
@pytest.mark.parametrize(("offset", "soffset"), [(0, 0), (8, 0), (0, 16), (8, 16)])
@pytest.mark.parametrize("count", [2, 3, 4])
def test_wide_access_that_starts_out_of_range_does_not_wrap(wave, count, offset, soffset, start):
    """Tensile masks the lanes of its edge tiles with the offset -1."""
    memory, wave.v[4:12] = noise(300), 7
    wave.v[2] = np.where(LANE % 2, start - offset, 16 * LANE)
    wave.s[8:12], expected = descriptor(wave.address_of(memory), memory.nbytes), memory.copy()
    address, modifiers = (v(2), RESOURCE, soffset), {"offen": 1, "offset": offset}
    wave.run(
        build(f"buffer_load_dwordx{count}", v(4, count), *address, **modifiers),
        build(f"buffer_store_dwordx{count}", v(8, count), *address, **modifiers),
    )
    places = (offset + soffset) // 4 + 4 * LANE + np.arange(count)[:, None]
    np.testing.assert_array_equal(wave.v[4 : 4 + count], np.where(LANE % 2, 0, expected[places]))
    expected[places[:, ::2]] = 7
    np.testing.assert_array_equal(memory, expected)


@pytest.mark.parametrize("start", [-1, -2, -4, -8])
@pytest.mark.parametrize(
    ("operation", "count"),
    [
        ("store_short_d16_hi", 1),
        ("store_dword", 1),
        ("store_format_xyzw", 4),
        ("store_format_d16_xyzw", 2),
        ("atomic_add", 1),
        ("atomic_swap_x2", 2),
    ],
)
def test_nothing_is_written_at_a_negative_offset(wave, operation, count, start):
    memory, wave.v[2], wave.v[4:8] = np.zeros(16, np.uint32), start % 2**32, 0x3C003C00
    wave.s[8:12] = descriptor(wave.address_of(memory), memory.nbytes, data_format=14)
    wave.run(build(f"buffer_{operation}", v(4, count), v(2), RESOURCE, 8, offen=1))
    assert not memory.any()


def test_wide_scalar_access_that_starts_out_of_range_does_not_wrap(wave):
    memory, wave.s[12], wave.s[16:24] = noise(8), 2**32 - 4, 7
    wave.s[8:12], expected = descriptor(wave.address_of(memory), memory.nbytes), memory.copy()
    wave.run(
        build("s_buffer_load_dwordx4", s(16, 4), RESOURCE, s(12)),
        build("s_buffer_store_dwordx4", s(20, 4), RESOURCE, s(12)),
    )
    assert not wave.s[16:20].any()
    np.testing.assert_array_equal(memory, expected)


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("records", [0, 4, 200, 202, 1024])
@pytest.mark.parametrize("soffset", [0, 24])
def test_raw_buffer_checks_each_dword(wave, soffset, records, mask):
    """A dword must end within the buffer, counting SOFFSET.

    The manual checks only the start, and omits SOFFSET. AMD's own emulator, held against a later
    chip of this family, does as here, and rocBLAS guards its edge tiles through SOFFSET.
    """
    memory, wave.exec, wave.v[2], wave.v[4:12] = noise(300), mask, 16 * LANE, 7
    wave.s[8:12], wave.s[12] = descriptor(wave.address_of(memory), records), soffset
    expected = memory.copy()
    wave.run(
        build("buffer_load_dwordx4", v(4, 4), v(2), RESOURCE, s(12), offen=1, offset=4),
        build("buffer_store_dwordx4", v(8, 4), v(2), RESOURCE, s(12), offen=1, offset=4),
    )
    places = soffset + 4 + 16 * LANE + 4 * np.arange(4)[:, None]
    inside, on = places + 4 <= records, enabled(mask)
    np.testing.assert_array_equal(wave.v[4:8], np.where(on, expected[places // 4] * inside, 7))
    expected[places[inside & on] // 4] = 7
    np.testing.assert_array_equal(memory, expected)


def test_narrow_access_is_checked_by_its_own_size(wave):
    memory, wave.v[2] = np.full(11, 1, np.uint8), LANE
    wave.s[8:12] = descriptor(wave.address_of(memory), 11)
    wave.run(
        build("buffer_load_ubyte", v(4), v(2), RESOURCE, 0, offen=1),
        build("buffer_load_ushort", v(5), v(2), RESOURCE, 0, offen=1),
    )
    np.testing.assert_array_equal(wave.v[4:6], [LANE < 11, 0x101 * (LANE < 10)])


def test_atomic_and_formatted_access_are_all_in_or_all_out(wave):
    memory, wave.v[2], wave.v[4:10] = np.full(128, 5, np.uint32), 8 * LANE, 1
    wave.s[8:12] = descriptor(wave.address_of(memory), 20, data_format=11)
    wave.run(
        build("buffer_load_format_xy", v(4, 2), v(2), RESOURCE, 0, offen=1),
        build("buffer_atomic_add_x2", v(8, 2), v(2), RESOURCE, 0, offen=1, glc=1),
    )
    np.testing.assert_array_equal(wave.v[[4, 5, 8, 9]], [5 * (LANE < 2)] * 4)
    assert memory.tolist() == [6] * 4 + [5] * 124


def test_structured_buffer_checks_the_index_alone(wave):
    memory, wave.v[2] = noise(64), np.where(LANE < 60, LANE, -1)
    wave.s[8:12] = descriptor(wave.address_of(memory), 10, stride=8)
    wave.run(build("buffer_load_dword", v(4), v(2), RESOURCE, 16, idxen=1, offset=12))
    np.testing.assert_array_equal(wave.v[4], [*memory[7:27:2], *[0] * 54])


def test_offset_that_triton_gives_a_masked_lane_is_dropped(wave):
    memory, wave.v[2], wave.v[4] = noise(32), np.where(LANE < 32, 4 * LANE, 0x8000_0000), 7
    wave.s[8:12] = [*descriptor(wave.address_of(memory), 0x7FFF_FFFE)[:3], 0x27000]
    wave.run(build("buffer_load_dword", v(4), v(2), RESOURCE, 0, offen=1))
    np.testing.assert_array_equal(wave.v[4], [*memory, *[0] * 32])


@pytest.mark.parametrize("mnemonic", ["buffer_load_dword", "buffer_load_format_x"])
def test_descriptor_without_a_data_format_is_unbound(wave, mnemonic):
    for words in ([0] * 4, descriptor(wave.address_of(noise(64)), data_format=0)):
        wave.s[8:12], wave.v[4] = words, 7
        wave.run(build(mnemonic, v(4), None, RESOURCE, 0))
        assert not wave.v[4].any()


def test_out_of_range_load_into_lds_writes_zero(wave):
    source, lds, wave.v[2] = noise(10), noise(SIZE, np.uint8, seed=1), 4 * LANE
    wave.s[8:12] = descriptor(wave.address_of(source), 40)
    run_with_lds(wave, lds, build("buffer_load_dword", v(2), RESOURCE, 0, offen=1, lds=1))
    np.testing.assert_array_equal(lds.view(np.uint32)[:64], [*source, *[0] * 54])


def test_descriptor_that_claims_too_much_does_not_hide_an_overrun(wave):
    wave.s[8:12], wave.v[2] = descriptor(wave.address_of(noise(10)), 44), 4 * LANE
    with faults("memory-fault", "(?s)offset 40 of .* has 40 bytes.*lane 10"):
        wave.run(build("buffer_load_dword", v(4), v(2), RESOURCE, 0, offen=1))
