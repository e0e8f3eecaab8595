"""Moves between lanes: readlane and its kin, DPP, swizzles and permutes."""

import itertools

import numpy as np
import pytest

from gcnsim.isa import M0, VCC, build, encode
from tests.support.machine import LANE, MASKS, SOME_LANES, active, enabled, faults, noise
from tests.support.wave import s, v

NONE = -1  # the source of a lane that has none


@pytest.mark.covers("v_readlane_b32", "v_writelane_b32")
@pytest.mark.parametrize("select", [s(8), M0, 37])
@pytest.mark.parametrize("mask", MASKS)
def test_readlane_and_writelane_ignore_exec_and_take_the_lane_modulo_64(wave, mask, select):
    wave.exec, wave.v[4:6], wave.s[8], wave.m0 = mask, noise((2, 64)), 64 + 37, 0xFFFF_FFC0 + 37
    expected = wave.v.copy()
    expected[5, 37] = 55
    wave.run(
        build("v_readlane_b32", s(9), v(4), select), build("v_writelane_b32", v(5), 55, select)
    )
    assert wave.s[9] == expected[4, 37]
    np.testing.assert_array_equal(wave.v, expected)


def test_sgpr_survives_a_spill_to_a_lane(wave):
    wave.s[8] = 0xDEAD_BEEF
    wave.run("v_writelane_b32 v4, s8, 63", "s_nop 4", "v_readlane_b32 vcc_hi, v4, 63")
    assert wave.vcc == 0xDEAD_BEEF << 32


@pytest.mark.covers("v_readfirstlane_b32")
@pytest.mark.parametrize(
    ("mask", "lane"), [(1, 0), (0xF0, 4), (3 << 40, 40), (1 << 63, 63), (0, 0)]
)
def test_readfirstlane(wave, mask, lane):
    wave.exec, wave.v[4] = mask, noise(64)
    wave.run(build("v_readfirstlane_b32", s(8), v(4)))
    assert wave.s[8] == wave.v[4, lane]


@pytest.mark.covers("v_swap_b32")
@pytest.mark.parametrize("mask", MASKS)
def test_swap(wave, mask):
    before = noise((3, 64))
    wave.exec, wave.v[4:7] = mask, before
    wave.run(build("v_swap_b32", v(4), v(5)), build("v_swap_b32", v(6), v(6)))
    np.testing.assert_array_equal(wave.v[4:7], np.where(enabled(mask), before[[1, 0, 2]], before))


def in_groups(size, rearrange):
    return np.concatenate([rearrange(group) for group in LANE.reshape(-1, size).tolist()])


def dpp_controls():
    """Each control's name, its code, and the lane that each lane reads."""
    for n in range(1, 16):
        yield f"row_shl:{n}", 0x100 + n, in_groups(16, lambda row, n=n: row[n:] + [NONE] * n)
        yield f"row_shr:{n}", 0x110 + n, in_groups(16, lambda row, n=n: [NONE] * n + row[:-n])
        yield f"row_ror:{n}", 0x120 + n, in_groups(16, lambda row, n=n: np.roll(row, n))
    yield "wave_shl", 0x130, np.array([*LANE[1:], NONE])
    yield "wave_rol", 0x134, np.roll(LANE, -1)
    yield "wave_shr", 0x138, np.array([NONE, *LANE[:-1]])
    yield "wave_ror", 0x13C, np.roll(LANE, 1)
    yield "row_mirror", 0x140, in_groups(16, np.flip)
    yield "row_half_mirror", 0x141, in_groups(8, np.flip)
    # The rows that receive no broadcast read their own lanes, and are not out of bounds.
    yield "row_bcast:15", 0x142, np.array([*LANE[:16], *np.repeat([15, 31, 47], 16)])
    yield "row_bcast:31", 0x143, np.array([*LANE[:32], *[31] * 32])


def dpp_model(sources, data, mask, bound_ctrl, row_mask=15, bank_mask=15):
    """Each lane's operand, and whether the lane writes a result."""
    on = enabled(mask)
    fed = (sources != NONE) & on[sources]
    chosen = (row_mask >> LANE // 16 & 1) & (bank_mask >> LANE % 16 // 4 & 1) == 1
    return data[sources] * fed, on & chosen & (fed | bool(bound_ctrl))


@pytest.mark.parametrize(
    ("control", "sources"), [pytest.param(*rest, id=name) for name, *rest in dpp_controls()]
)
def test_dpp_control(wave, control, sources):
    variants = list(itertools.product((0, 1), ((15, 15), (0b1010, 15), (0b0111, 0b0110))))
    code = [
        build(
            "v_sub_u32_dpp",
            *(v(8 + n), v(4), v(5)),
            dpp_ctrl=control,
            bound_ctrl=bound_ctrl,
            row_mask=rows,
            bank_mask=banks,
        )
        for n, (bound_ctrl, (rows, banks)) in enumerate(variants)
    ]
    for mask in MASKS:
        wave.exec, wave.v[4:16] = mask, noise((12, 64))
        expected = wave.v.copy()
        for n, (bound_ctrl, masks) in enumerate(variants):
            operand, writes = dpp_model(sources, wave.v[4], mask, bound_ctrl, *masks)
            expected[8 + n, writes] = (operand - wave.v[5])[writes]
        wave.run(*code)
        np.testing.assert_array_equal(wave.v, expected)
        assert wave.exec == mask


@pytest.mark.parametrize("last", range(4))
def test_every_quad_permutation(wave, last):
    orders = [(*first, last) for first in itertools.product(range(4), repeat=3)]
    controls = [sum(pick << 2 * n for n, pick in enumerate(order)) for order in orders]
    wave.vgpr_grant = 68
    wave.run(*(build("v_mov_b32_dpp", v(4 + n), v(0), dpp_ctrl=c) for n, c in enumerate(controls)))
    np.testing.assert_array_equal(wave.v[4:68], [LANE.reshape(16, 4)[:, o].ravel() for o in orders])


def test_dpp_reduction_in_place_leaves_the_sum_in_the_last_lane(wave):
    wave.v[1] = values = noise(64) >> 8
    steps = ["row_shr:1", "row_shr:2", "row_shr:4 bank_mask:0xe", "row_shr:8 bank_mask:0xc"]
    steps += ["row_bcast:15 row_mask:0xa", "row_bcast:31 row_mask:0xc"]
    wave.run(*(f"s_nop 1\nv_add_u32_dpp v1, v1, v1 {step}" for step in steps))
    np.testing.assert_array_equal(wave.v[1], np.cumsum(values))


def test_dpp_with_sign_modifiers_an_accumulator_and_a_carry(wave):
    wave.v[1], wave.v[2] = np.float32([LANE - 32, LANE * 0 + 2]).view(np.uint32)
    wave.v[4], wave.v[5], wave.vcc = np.float32(100).view(np.uint32), 0xFFFF_FFFF, SOME_LANES
    wave.run(
        "v_mac_f32_dpp v4, -|v1|, v2 wave_shr:1",
        "v_addc_co_u32_dpp v6, vcc, v0, v5, vcc wave_ror:1",
    )
    assert wave.v[4].view(np.float32).tolist() == [100, *(100 - 2 * abs(LANE[:-1] - 32))]
    total = np.roll(LANE, 1) + 0xFFFF_FFFF + enabled(SOME_LANES)
    np.testing.assert_array_equal([wave.v[6], enabled(wave.vcc)], [total % 2**32, total >> 32])


@pytest.mark.parametrize("mnemonic", ["v_cmp_lt_u32", "v_cmpx_lt_u32"])
@pytest.mark.parametrize("bound_ctrl", [0, 1])
@pytest.mark.parametrize("mask", MASKS)
def test_a_comparison_with_dpp_gives_zero_in_lanes_that_do_not_write(
    wave, mnemonic, bound_ctrl, mask
):
    wave.exec, wave.vcc, wave.v[4:6] = mask, 2**64 - 1, noise((2, 64))
    from_below = in_groups(16, lambda row: [NONE, *row[:-1]])
    operand, writes = dpp_model(from_below, wave.v[4], mask, bound_ctrl, bank_mask=0b1011)
    controls = {"dpp_ctrl": 0x111, "bound_ctrl": bound_ctrl, "bank_mask": 0b1011}
    wave.run(build(mnemonic, VCC, v(4), v(5), **controls))
    np.testing.assert_array_equal(enabled(wave.vcc), writes & (operand < wave.v[5]))
    assert wave.exec == (wave.vcc if "cmpx" in mnemonic else mask)


def test_dpp_moves_both_halves_of_a_packed_source(wave):
    left, right, total = np.random.default_rng(0).integers(-9, 9, (3, 64, 2)).astype(np.float16)
    wave.v[4:7] = np.stack([left, right, total]).view(np.uint32)[..., 0]
    wave.run(build("v_pk_fmac_f16", v(6), v(4), v(5), dpp_ctrl=0x138))  # wave_shr:1
    total[1:] += left[:-1] * right[1:]
    np.testing.assert_array_equal(wave.v[6].view(np.float16), total.ravel())
    assert wave.exec == 2**64 - 1


@pytest.mark.parametrize("control", [0x100, 0x110, 0x120, 0x131, 0x144, 0x150, 0x1FF])
def test_reserved_dpp_control_is_refused(wave, control):
    word = int.from_bytes(encode(build("v_mov_b32_dpp", v(4), v(0), dpp_ctrl=0)), "little")
    with faults("illegal-instruction", "(?i)dpp"):
        wave.run((word | control << 40).to_bytes(8, "little"))


def listed(text):
    """The manual's examples count lanes from 1, in hexadecimal."""
    return [int(lane, 16) - 1 for lane in text.split()]


HALF = LANE[:32]
SWIZZLES = {
    "quad": (0x8000 | 0b00_11_11_01, HALF.reshape(8, 4)[:, [1, 3, 3, 0]].ravel()),
    "swap 16": (0x10 << 10 | 0x1F, np.roll(HALF, 16)),
    "reverse 8": (0x07 << 10 | 0x1F, HALF.reshape(4, 8)[:, ::-1].ravel()),
    "broadcast": (5 << 5 | 0x18, np.repeat([5, 13, 21, 29], 8)),
    "and, or, then xor": (3 << 10 | 1 << 5 | 0x1C, np.repeat(HALF[2::4], 4)),
    "rotate left": (0xC000 | 3 << 5, np.roll(HALF, -3)),
    "rotate right": (0xC400 | 1 << 5, np.roll(HALF, 1)),
    "rotate odd lanes": (0xC000 | 1 << 5 | 1, np.where(HALF % 2, (HALF + 2) % 32, HALF)),
    "fft": (
        0xE000,
        [*(first := listed("1 11 9 19 5 15 d 1d 3 13 b 1b 7 17 f 1f")), *np.add(first, 1)],
    ),
    "fft 16": (
        0xE010,
        [*(first := listed("1 9 5 d 3 b 7 f 2 a 6 e 4 c 8 10")), *np.add(first, 16)],
    ),
    "fft off": (0xE01F, HALF),
}


@pytest.mark.covers("ds_swizzle_b32")
@pytest.mark.parametrize(("pattern", "half"), SWIZZLES.values(), ids=SWIZZLES)
def test_swizzle_reads_zero_from_a_disabled_lane(wave, pattern, half):
    sources, data = np.concatenate([half, np.add(half, 32)]), noise(64)
    for mask in MASKS:
        wave.exec, wave.v[4], on = mask, data, enabled(mask)
        wave.run(build("ds_swizzle_b32", v(4), v(4), offset=pattern))
        np.testing.assert_array_equal(wave.v[4], np.where(on, (data * on)[sources], data))


@pytest.mark.covers("ds_permute_b32", "ds_bpermute_b32")
@pytest.mark.parametrize("result", [4, 5, 6], ids=["over address", "over data", "apart"])
@pytest.mark.parametrize("mask", MASKS)
def test_permutes(wave, mask, result):
    """Only bits 2 to 7 of an address count. Where lanes collide, the highest wins."""
    registers, on = noise((3, 64)), enabled(mask)
    others, data = (registers[0] + 20) // 4 % 64, registers[1]
    pushed = np.zeros(64, np.uint32)
    for lane in active(mask):
        pushed[others[lane]] = data[lane]
    for mnemonic, moved in (("ds_permute_b32", pushed), ("ds_bpermute_b32", (data * on)[others])):
        wave.exec, wave.v[4:7] = mask, registers
        wave.run(build(mnemonic, v(result), v(4), v(5), offset=20))
        np.testing.assert_array_equal(wave.v[result], np.where(on, moved, registers[result - 4]))
