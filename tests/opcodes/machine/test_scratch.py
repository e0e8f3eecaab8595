"""Scratch: its three routes agree, each wave has its own frame, and leaving that frame faults."""

import itertools

import numpy as np
import pytest

from gcnsim.isa import build
from tests.support.machine import LANE, PRIVATE_BASE, WAIT, faults, load_kernel, noise
from tests.support.wave import s, v

FRAME = 48


def reach(route, verb, data, place):
    """Instructions that load or store a dword of the lane's frame."""

    def in_order(address):
        return (data, address) if verb == "load" else (address, data)

    scratch, buffer = f"scratch_{verb}_dword", f"buffer_{verb}_dword"
    in_vgpr = build("v_mov_b32", v(2), place - 4)
    return {
        "scratch by vgpr": [in_vgpr, build(scratch, *in_order(v(2)), None, offset=4)],
        "scratch by sgpr": [
            build("s_mov_b32", s(8), place - 4),
            build(scratch, *in_order(None), s(8), offset=4),
        ],
        "buffer by vgpr": [in_vgpr, build(buffer, data, v(2), s(0, 4), 0, offen=1, offset=4)],
        "buffer by sgpr": [
            build("s_mov_b32", s(8), 64 * (place - 4)),
            build(buffer, data, None, s(0, 4), s(8), offset=4),
        ],
        "flat": [
            in_vgpr,
            build("s_mov_b64", s(8, 2), PRIVATE_BASE),
            build("v_mov_b32", v(3), s(9)),
            build(f"flat_{verb}_dword", *in_order(v(2, 2)), offset=4),
        ],
    }[route]


ROUTES = ["scratch by vgpr", "scratch by sgpr", "buffer by vgpr", "buffer by sgpr", "flat"]


@pytest.mark.parametrize(("writer", "reader"), list(itertools.product(ROUTES, ROUTES)))
def test_routes_agree(wave, writer, reader):
    wave.scratch_size, wave.v[8:10] = FRAME, noise((2, 64))
    wave.run(
        *reach(writer, "store", v(8), 4),
        *reach(writer, "store", v(9), FRAME - 4),
        WAIT,
        *reach(reader, "load", v(4), 4),
        *reach(reader, "load", v(5), FRAME - 4),
    )
    np.testing.assert_array_equal(wave.v[4:6], wave.v[8:10])


def test_buffer_reaches_bytes_and_wide_values_as_scratch_does(wave):
    wave.scratch_size, wave.v[8:12] = FRAME, noise((4, 64))
    wave.run(
        "buffer_store_dwordx4 v[8:11], off, s[0:3], 0 offset:8",
        "buffer_store_byte v0, off, s[0:3], 0 offset:14",
        "scratch_load_dwordx4 v[4:7], off, s8 offset:8",
    )
    wave.v[9] = wave.v[9] & 0xFF00_FFFF | LANE << 16
    np.testing.assert_array_equal(wave.v[4:8], wave.v[8:12])


def test_soffset_that_is_not_scaled_by_64_reaches_another_lane(wave):
    wave.scratch_size, wave.exec = FRAME, 2**63 - 1
    wave.run("buffer_store_dword v0, off, s[0:3], 4", "scratch_load_dword v4, off, s8")
    np.testing.assert_array_equal(wave.v[4, 1:63], LANE[:62])


@pytest.mark.parametrize("verb", ["load", "store"])
@pytest.mark.parametrize("route", ROUTES)
def test_overrun_is_a_violation(wave, route, verb):
    wave.scratch_size = FRAME
    with faults("aperture-violation", f"offset {FRAME} from the wave's own frame of {FRAME} bytes"):
        wave.run(*reach(route, verb, v(8), FRAME))


def test_wide_access_that_only_ends_outside_is_a_violation(wave):
    wave.scratch_size = FRAME
    with faults("aperture-violation", "writes 8 bytes.*offset 44 .*across its end"):
        wave.run(build("scratch_store_dwordx2", None, v(8, 2), s(8), offset=44))


def test_negative_offset_works_beside_a_vgpr_and_faults_beside_an_sgpr(wave):
    wave.scratch_size, wave.v[2], wave.s[8] = FRAME, 16, 16
    wave.run("scratch_store_dword v2, v0, off offset:-8", "scratch_load_dword v4, off, s9 offset:8")
    np.testing.assert_array_equal(wave.v[4], LANE)
    with faults("aperture-violation", "negative offset beside an SGPR"):
        wave.run(build("scratch_load_dword", v(4), None, s(8), offset=-8))


@pytest.mark.parametrize("verb", ["load", "store"])
@pytest.mark.parametrize("route", ["scratch by vgpr", "scratch by sgpr"])
def test_negative_base_is_a_violation_though_the_offset_makes_up_for_it(wave, route, verb):
    wave.scratch_size = FRAME
    with faults("aperture-violation", "negative base -4, which hardware takes as unsigned"):
        wave.run(*reach(route, verb, v(8), 0))


def test_negative_base_matters_only_in_an_enabled_lane(wave):
    wave.scratch_size, wave.v[2] = FRAME, np.where(LANE == 9, -8, 0)
    store = "scratch_store_dword v2, v0, off offset:8"
    with faults("aperture-violation", "(?s)negative base -8.*lane 9"):
        wave.run(store)
    wave.exec ^= 1 << 9
    wave.run(store, "scratch_load_dword v4, off, s8 offset:8")
    np.testing.assert_array_equal(wave.v[4], LANE * (LANE != 9))


def test_buffer_may_have_a_negative_vgpr_offset(wave):
    """LLVM folds a constant into MUBUF's immediate on gfx9, whatever the sign of the rest."""
    wave.scratch_size = FRAME
    wave.run(*reach("buffer by vgpr", "store", v(0), 0), "scratch_load_dword v4, off, s8")
    np.testing.assert_array_equal(wave.v[4], LANE)


def test_scratch_without_a_frame_is_a_violation(wave):
    with faults("aperture-violation", "asks for no scratch"):
        wave.run(*reach("scratch by vgpr", "load", v(4), 4))


def test_flat_scratch_that_was_overwritten_is_a_violation(wave):
    wave.scratch_size = FRAME
    with faults("aperture-violation", "is the scratch base set up"):
        wave.run("s_mov_b32 flat_scratch_hi, 0", "scratch_load_dword v4, off, s8")


def test_largest_frame_is_usable_to_its_last_dword(wave):
    wave.scratch_size = 131_056
    wave.run(
        *reach("buffer by sgpr", "store", v(0), 131_052), *reach("flat", "load", v(4), 131_052)
    )
    np.testing.assert_array_equal(wave.v[4], LANE)


def many_waves(results, wave_offset="s7", offset=0):
    """Each work-item keeps its global id in scratch until all of the grid have done the same."""
    arrivals = results[-1:]
    kernel = load_kernel(
        f"""
        s_add_u32 flat_scratch_lo, s4, {wave_offset}
        s_addc_u32 flat_scratch_hi, s5, 0
        v_lshl_add_u32 v1, s6, 7, v0
        v_mov_b32 v2, 0
        scratch_store_dword v2, v1, off offset:{offset}
        s_mov_b32 s8, RESULTS & 0xffffffff
        s_mov_b32 s9, RESULTS >> 32
        v_mov_b32 v3, 1
        global_atomic_add v2, v3, s[8:9] offset:{results.nbytes - arrivals.nbytes}
        wait: global_load_dword v3, v2, s[8:9] offset:{results.nbytes - arrivals.nbytes} glc
        s_waitcnt 0
        v_cmp_gt_u32 vcc, {len(results) - 1}, v3
        s_cbranch_vccnz wait
        scratch_load_dword v3, v2, off
        v_lshlrev_b32 v1, 2, v1
        s_waitcnt 0
        global_store_dword v1, v3, s[8:9]
        """,
        {"RESULTS": results},
        private_segment_fixed_size=FRAME,
        user_sgpr_private_segment_buffer=1,
        user_sgpr_flat_scratch_init=1,
        system_sgpr_private_segment_wavefront_offset=1,
    )
    return lambda threads=1: kernel.launch(grid=len(results) // 128, block=128, threads=threads)


@pytest.mark.parametrize("threads", [1, 2])
def test_resident_waves_have_distinct_frames(threads):
    results = np.zeros(5 * 128 + 1, np.uint32)
    many_waves(results)(threads)
    np.testing.assert_array_equal(results[:-1], np.arange(5 * 128))


def test_a_missing_wave_offset_is_called_that():
    with faults("aperture-violation", "(?s)set up without the wave's offset.*wave 1"):
        many_waves(np.zeros(129, np.uint32), wave_offset=0)()


def test_missing_wave_offset_shows_even_if_workgroups_are_single_waves_and_run_in_turn():
    kernel = load_kernel(
        """
        s_mov_b64 flat_scratch, s[4:5]
        v_mov_b32 v2, 0
        scratch_store_dword v2, v0, off
        """,
        {},
        private_segment_fixed_size=FRAME,
        user_sgpr_private_segment_buffer=1,
        user_sgpr_flat_scratch_init=1,
        system_sgpr_private_segment_wavefront_offset=1,
    )
    with faults("aperture-violation", "set up without the wave's offset"):
        kernel.launch(grid=2, block=64, threads=1)


def test_overrun_lands_in_the_next_frame():
    with faults(
        "aperture-violation", "(?s)in slot 0: it lands in the frame of wave slot 1.*wave 0"
    ):
        many_waves(np.zeros(129, np.uint32), offset=FRAME)()
