"""The register files: aliases, ranges, indexing, and hardware registers."""

import numpy as np
import pytest

from gcnsim.isa import VCC, Register, build
from tests.support.machine import LANE, MASKS, SOME_LANES, covering, enabled, load_kernel, noise
from tests.support.wave import DEFAULT_MODE, a, s, v


@pytest.mark.parametrize("grant", [16, 32, 48, 96])
@pytest.mark.parametrize(
    ("name", "below_top"), [("vcc", 2), ("xnack_mask", 4), ("flat_scratch", 6)]
)
def test_special_registers_are_the_top_of_the_sgpr_grant(wave, grant, name, below_top):
    wave.sgpr_grant, alias = grant, s(grant - below_top, 2)
    setattr(wave, name, 0x1111_2222_3333_4444)
    wave.run(build("s_mov_b64", s(0, 2), alias), build("s_mov_b64", alias, 9))
    assert (wave.get64(wave.s, 0), getattr(wave, name)) == (0x1111_2222_3333_4444, 9)


def test_in_the_largest_grant_they_lie_above_every_numbered_sgpr(wave):
    wave.sgpr_grant, wave.m0, wave.flat_scratch, wave.xnack_mask, wave.vcc = 112, 100, 1, 2, 3
    wave.run(
        build("s_mov_b64", s(100, 2), -1),
        *(build("s_movrels_b32", s(8 + n), s(2 + 2 * n)) for n in range(3)),
    )
    assert [*wave.s[8:11], wave.flat_scratch, wave.xnack_mask, wave.vcc] == [1, 2, 3] * 2


def test_a_grant_above_the_largest_reaches_no_further(wave):
    wave.sgpr_grant, wave.m0, wave.s[0], wave.v[0] = 128, 122, 7, LANE
    wave.run(build("s_movrels_b32", s(8), s(0)), build("s_movreld_b32", s(1), s(0)))
    assert (wave.s[8], wave.v[0].tolist()) == (7, LANE.tolist())


def test_implicit_uses_of_vcc_see_the_alias(wave):
    wave.run(
        "v_cmp_gt_u32 vcc, 3, v0",
        "s_mov_b32 s8, s46",
        "s_mov_b64 s[46:47], 0",
        "s_nop 4",
        "s_mov_b32 s9, src_vccz",
    )
    assert wave.s[8:10].tolist() == [7, 1]


@pytest.mark.parametrize(("value", "flag"), [(0, 1), (1 << 63, 0)])
def test_flags_as_operands(wave, value, flag):
    wave.vcc, wave.exec, wave.scc, wave.s[8:14] = value, value, flag, 9
    flags = (Register(name, 0, 2) for name in ("vccz", "execz", "scc"))
    wave.run(*(build("s_mov_b64", s(8 + 2 * n, 2), each) for n, each in enumerate(flags)))
    assert wave.s[8:14].tolist() == [flag, 0] * 3


def test_trap_temporaries_cannot_be_written(wave):
    wave.s[8] = 9
    wave.run("s_mov_b32 ttmp3, 5", "s_mov_b32 s8, ttmp3")
    assert wave.s[8] == 0


def test_sgpr_out_of_range_reads_as_s0(wave):
    wave.s[0:2] = 5, 6
    wave.run("s_mov_b32 s8, s48", "s_mov_b64 s[10:11], s[60:61]", "v_mov_b32 v1, s101")
    assert (wave.s[8], wave.s[10], wave.v[1, 0]) == (5, 5, 5)


def test_sgpr_out_of_range_is_not_written_but_scc_and_exec_are(wave):
    wave.s[:40], wave.scc = noise(40), 0
    before = wave.s.copy()
    wave.run("s_and_saveexec_b64 s[48:49], 3", "s_mov_b32 s60, 1", "s_mov_b32 m0, s60")
    assert (wave.exec, wave.scc, wave.vcc, wave.m0) == (3, 1, 0, before[0])
    np.testing.assert_array_equal(wave.s, before)


def test_vector_register_out_of_range_reads_as_the_first(wave):
    memory, wave.v[2], wave.a[0] = np.zeros(64, np.uint32), 4 * LANE, LANE + 100
    wave.set64(wave.s, 8, wave.address_of(memory))
    wave.run(
        "v_mov_b32 v4, v32", "v_accvgpr_read_b32 v5, a32", "global_store_dword v2, v255, s[8:9]"
    )
    np.testing.assert_array_equal([wave.v[4], wave.v[5], memory], [LANE, LANE + 100, LANE])


@pytest.mark.parametrize(
    "instruction",
    [
        build("v_mov_b32", v(32), 1),
        build("v_lshlrev_b64", v(31, 2), 1, v(2, 2)),
        build("v_add_co_u32", v(32), VCC, -1, v(0)),
        build("v_add_co_u32", v(4), s(48, 2), -1, v(0)),
        build("v_pk_add_u16", v(32), v(0), v(0)),
        build("v_writelane_b32", v(32), 1, 1),
        build("v_swap_b32", v(4), v(32)),
        build("v_accvgpr_write_b32", a(32), 1),
        build("v_mfma_f32_4x4x1f32", a(30, 4), v(0), v(0), a(0, 4)),
        build("ds_read_b64", v(31, 2), v(0)),
        build("ds_swizzle_b32", v(32), v(0)),
        # These would fault if they ran.
        build("global_load_dwordx4", v(29, 4), v(2, 2)),
        build("global_atomic_add", v(32), v(2, 2), v(4), glc=1),
        build("buffer_load_dwordx2", v(31, 2), None, s(8, 4), 0),
        build("s_load_dwordx8", s(44, 8), s(8, 2), None),
    ],
    ids=str,
)
def test_destination_out_of_range_nullifies_the_instruction(wave, instruction):
    wave.s[:40], wave.v[:32], wave.a[:32] = noise(40), noise((32, 64)), noise((32, 64), seed=1)
    before = wave.s.copy(), wave.v.copy(), wave.a.copy(), 0
    # The move makes the bench keep the AGPRs, which follow the VGPRs in memory.
    wave.run(instruction, build("v_accvgpr_write_b32", a(255), 0))
    np.testing.assert_equal((wave.s, wave.v, wave.a, wave.vcc), before)


RELATIVE = [covering(f"s_movrel{side}_b{bits}") for side in "sd" for bits in (32, 64)]


@pytest.mark.parametrize("index", [0, 6, 38, 0xFFFF_FFFE])
@pytest.mark.parametrize("mnemonic", RELATIVE)
def test_relative_move_adds_m0_unsigned(wave, mnemonic, index):
    count, wave.m0, wave.s[:40] = int(mnemonic[-2:]) // 32, index, noise(40)
    expected, inside = wave.s.copy(), index < 38
    if "movrels" in mnemonic:
        expected[10 : 10 + count] = wave.s[20 + index :][:count] if inside else wave.s[0]
    elif inside:
        expected[10 + index :][:count] = wave.s[20 : 20 + count]
    wave.run(build(mnemonic, s(10, count), s(20, count)))
    np.testing.assert_array_equal(wave.s, expected)


@pytest.mark.covers(*(f"s_set_gpr_idx_{name}" for name in ("on", "off", "idx", "mode")))
def test_indexing_controls_change_only_their_own_bits(wave):
    wave.m0, wave.s[8:10] = 0xAAAA_AAAA, (0x1234, 0xFF56)
    lines = [
        (build("s_set_gpr_idx_on", s(8), 0b0101), 0xAAAA_5A34, 1),
        (build("s_set_gpr_idx_idx", s(9)), 0xAAAA_5A56, 1),
        (build("s_set_gpr_idx_mode", 0b1000), 0xAAAA_8A56, 1),
        (build("s_set_gpr_idx_off"), 0xAAAA_8A56, 0),
    ]
    for instruction, m0, is_on in lines:
        wave.run(instruction)
        assert (wave.m0, wave.mode) == (m0, DEFAULT_MODE | is_on << 27)


def run_indexed(wave, index, operands, *lines):
    """`operands` has a bit for each of src0, src1, src2 and the destination."""
    wave.v[1:32], wave.s[8] = noise((31, 64)) >> 20, index
    before = wave.v.copy()
    wave.run(build("s_set_gpr_idx_on", s(8), operands), *lines, build("s_set_gpr_idx_off"))
    return before


@pytest.mark.parametrize("operands", range(16))
def test_index_applies_to_the_chosen_operands(wave, operands):
    wave.exec = SOME_LANES
    expected = run_indexed(wave, 9, operands, build("v_mad_u32_u24", v(4), v(1), v(2), v(3)))
    x, y, z, result = (1 + n + 9 * (operands >> n & 1) for n in range(4))
    on = enabled(SOME_LANES)
    expected[result, on] = (expected[x] * expected[y] + expected[z])[on]
    np.testing.assert_array_equal(wave.v, expected)


def test_index_leaves_scalars_and_memory_instructions_alone(wave):
    wave.s[9], wave.lds_size = 77, 4
    lines = "v_mov_b32 v1, s9", "ds_bpermute_b32 v2, v40, v3", "v_lshrrev_b64 v[4:5], 0, v[6:7]"
    expected = run_indexed(wave, 9, 15, *lines)
    expected[10], expected[2], expected[13:15] = 77, expected[3, LANE // 4], expected[15:17]
    np.testing.assert_array_equal(wave.v, expected)


def test_index_applies_to_lane_moves(wave):
    lines = "v_readlane_b32 s9, v1, 5", "v_readfirstlane_b32 s10, v2", "v_writelane_b32 v3, 7, 6"
    expected = run_indexed(wave, 9, 0b1001, *lines)
    expected[12, 6] = 7
    assert wave.s[9:11].tolist() == [expected[10, 5], expected[11, 0]]
    np.testing.assert_array_equal(wave.v, expected)


def test_accumulator_follows_the_destination_and_madmk_counts_its_addend_as_src2(wave):
    lines = "v_mac_f32 v1, 0, v2", "v_madmk_f32 v3, 0, 0x1234, v4"
    values = np.float32(np.arange(32)).view(np.uint32)
    wave.v[:32], wave.s[8] = values[:, None], 9
    wave.run(build("s_set_gpr_idx_on", s(8), 0b1100), *lines, build("s_set_gpr_idx_off"))
    values[12] = values[13]
    np.testing.assert_array_equal(wave.v[:32, 0], values)


def test_index_out_of_range_reads_v0_and_writes_nothing(wave):
    run_indexed(wave, 255, 0b0001, build("v_mov_b32", v(4), v(1)))
    np.testing.assert_array_equal(wave.v[4], LANE)
    expected = run_indexed(wave, 28, 0b1000, build("v_mov_b32", v(4), v(1)))
    np.testing.assert_array_equal(wave.v, expected)


def hwreg(number, start=0, size=32):
    return number | start << 6 | size - 1 << 11


MODE, STATUS, TRAPSTS, HW_ID, GPR_ALLOC, LDS_ALLOC, IB_STS = range(1, 8)


def get(wave, *field):
    wave.run(build("s_getreg_b32", s(4), hwreg(*field)))
    return int(wave.s[4])


@pytest.mark.covers("s_getreg_b32", "s_setreg_b32", "s_setreg_imm32_b32")
@pytest.mark.parametrize(("start", "size"), [(0, 1), (2, 2), (4, 6), (23, 1), (29, 3)])
def test_field_of_mode(wave, start, size):
    field, mask = hwreg(MODE, start, size), 2**size - 1
    wave.s[8] = value = 0xFFFF_FFE5
    for write in (build("s_setreg_b32", field, s(8)), build("s_setreg_imm32_b32", field, value)):
        wave.mode = DEFAULT_MODE
        wave.run(write)
        assert wave.mode == DEFAULT_MODE & ~(mask << start) | (value & mask) << start
        assert get(wave, MODE, start, size) == value & mask


def test_same_code_follows_the_mode_of_the_moment(wave):
    wave.v[1], wave.v[2] = np.float32([[1], [2**-30]]).view(np.uint32)
    wave.run(
        "again: s_setreg_b32 hwreg(HW_REG_MODE, 0, 2), s8",
        "s_nop 2",
        "v_mov_b32 v5, v4",
        "v_add_f32 v4, v1, v2",
        "s_xor_b32 s8, s8, 1",
        "s_cbranch_scc1 again",
    )
    assert wave.v[[5, 4], 0].tolist() == [0x3F80_0000, 0x3F80_0001]


def test_mode_starts_as_the_descriptor_says(wave):
    wave.mode = None
    wave.directives = {
        "float_round_mode_32": 1,
        "float_round_mode_16_64": 2,
        "float_denorm_mode_32": 3,
        "float_denorm_mode_16_64": 1,
        "dx10_clamp": 0,
        "ieee_mode": 1,
        "fp16_overflow": 1,
    }
    assert get(wave, MODE) == 1 | 2 << 2 | 3 << 4 | 1 << 6 | 1 << 9 | 1 << 23


@pytest.mark.parametrize(("name", "bit", "value"), [("scc", 0, 1), ("exec", 9, 0), ("vcc", 10, 0)])
def test_status_shows_flags_and_cannot_be_written(wave, name, bit, value):
    wave.exec, wave.vcc, wave.scc = MASKS[1], 1 << 40, 0
    before = get(wave, STATUS)
    setattr(wave, name, value)
    wave.run(
        build("s_setreg_imm32_b32", hwreg(STATUS), 0),
        build("s_getreg_b32", s(4), hwreg(STATUS)),
    )
    assert (before >> bit & 1, before >> 16 & 1, wave.s[4]) == (0, 1, before | 1 << bit)


def test_allocation_registers(wave):
    """The manual counts SGPRs in eights. AMD's trap handler counts them in sixteens."""
    wave.sgpr_grant, wave.vgpr_grant, wave.lds_size = 64, 40, 1000
    assert 4 * (get(wave, GPR_ALLOC, 8, 6) + 1) == 40
    assert 16 * (get(wave, GPR_ALLOC, 24, 4) + 1) == 64
    assert 256 * get(wave, LDS_ALLOC, 12, 9) == 1024
    assert get(wave, IB_STS) == 0


def test_trap_status_keeps_what_is_written(wave):
    wave.run(
        build("s_setreg_imm32_b32", hwreg(TRAPSTS, 12, 3), 5),
        build("s_getreg_b32", s(4), hwreg(TRAPSTS, 11, 4)),
    )
    assert wave.s[4] == 10


def test_waves_that_are_resident_together_have_distinct_hardware_ids():
    ids = np.zeros(16, np.uint32)
    kernel = load_kernel(
        """
        s_getreg_b32 s10, hwreg(HW_REG_HW_ID)
        s_barrier
        s_mov_b32 s8, IDS & 0xffffffff
        s_mov_b32 s9, IDS >> 32
        v_lshrrev_b32 v1, 6, v0
        v_lshlrev_b32 v1, 2, v1
        v_mov_b32 v2, s10
        global_store_dword v1, v2, s[8:9]
        """,
        {"IDS": ids},
    )
    kernel.launch(grid=1, block=1024)
    assert len(set(ids)) == 16
    assert len(set(ids >> 8)) == 1  # a workgroup has one compute unit
    assert np.bincount(ids >> 4 & 3).tolist() == [4] * 4  # whose SIMDs share its waves
    assert max(ids & 15) < 10  # a SIMD's wave slots
    assert max(ids >> 8 & 15) < 15  # a shader engine's compute units
