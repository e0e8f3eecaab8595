import pytest

import gcnsim
from gcnsim.isa import VCC, Register, build, encode
from tests.support.checks import checked, text_at
from tests.support.kernels import assembly

DPP = "v_mov_b32_dpp v5, v4 row_shr:1 row_mask:0xf bank_mask:0xf"
WRITE_V4, WRITE_M0 = "v_mov_b32_e32 v4, 0", "s_mov_b32 m0, 0"
COMPARE, COMPARE_X = "v_cmp_eq_u32_e32 vcc, v0, v0", "v_cmpx_eq_u32_e32 vcc, v0, v0"
SET_ROUNDING = "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 0"
SET_VSKIP = "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 28, 1), 0"
GET_MODE = "s_getreg_b32 s8, hwreg(HW_REG_MODE)"
ADDRESS, LOAD = "v_readfirstlane_b32 s3, v3", "global_load_dword v4, v1, s[2:3]"
WIDE_STORE = "global_store_dwordx3 v1, v[4:6], s[2:3]"
AGPR_READ, AGPR_WRITE = "v_accvgpr_read_b32 v4, a3", "v_accvgpr_write_b32 a3, v4"
MFMA = "v_mfma_f32_4x4x1f32 a[0:3], v4, v0, a[0:3]"
MFMA_OF_A3 = "v_mfma_f32_4x4x1f32 a[20:23], v0, a3, a[20:23]"
# s[12:15] describes the buffer.
SETUP = "s_mov_b64 s[12:13], s[2:3]", "s_mov_b32 s14, 4096", "s_mov_b32 s15, 0x77fac"

# The first instruction, the second, and the wait states that the manual puts between.
RULES = [
    (SET_ROUNDING, GET_MODE, 2),
    (SET_ROUNDING, SET_VSKIP, 2),
    ("s_setvskip 0, 0", GET_MODE, 2),
    (SET_VSKIP, WRITE_V4, 2),
    (SET_VSKIP, LOAD, 2),
    (COMPARE, "v_mov_b32_e32 v4, src_vccz", 5),
    (COMPARE_X, "v_mov_b32_e32 v4, src_execz", 5),
    ("v_readfirstlane_b32 s8, v0", "v_readlane_b32 s9, v0, s8", 4),
    (COMPARE, "v_writelane_b32 v4, 0, vcc_hi", 4),
    ("v_div_scale_f32 v4, vcc, v0, v0, v0", "v_div_fmas_f32 v5, v0, v0, v0", 4),
    ("v_add_co_u32_e32 v4, vcc, v0, v0", "v_div_fmas_f64 v[6:7], v[0:1], v[0:1], v[0:1]", 4),
    (WIDE_STORE, "v_mov_b32_e32 v6, 0", 1),
    ("flat_store_dwordx4 v[2:3], v[4:7]", WRITE_V4, 1),
    ("buffer_store_dwordx4 v[4:7], off, s[12:15], 0", WRITE_V4, 1),
    ("buffer_store_format_xyz v[4:6], off, s[12:15], 0", WRITE_V4, 1),
    ("buffer_atomic_cmpswap_x2 v[4:7], off, s[12:15], 0", WRITE_V4, 1),
    (ADDRESS, LOAD, 5),
    ("v_readfirstlane_b32 s13, v3", "buffer_load_dword v4, off, s[12:15], 0", 5),
    ("v_cmp_ne_u32_e64 s[8:9], v0, v0", "buffer_store_dword v0, off, s[12:15], s9", 5),
    (WRITE_M0, "s_sendmsg sendmsg(MSG_INTERRUPT)", 1),
    (WRITE_M0, "s_ttracedata", 1),
    (WRITE_M0, "ds_read_addtid_b32 v4", 1),
    (WRITE_M0, "ds_write_addtid_b32 v0", 1),
    (WRITE_M0, "buffer_store_lds_dword s[12:15], 0 lds", 1),
    (WRITE_M0, "global_load_dword v1, s[2:3] lds", 1),
    (WRITE_M0, "v_mov_b32_e32 v4, src_lds_direct", 1),
    (WRITE_M0, "s_movrels_b32 s8, s2", 1),
    (WRITE_M0, "s_movreld_b32 s8, s2", 1),
    (WRITE_V4, DPP, 2),
    (COMPARE_X, DPP, 5),
    (COMPARE, "v_mov_b32_e32 v4, s46", 1),
    ("v_readfirstlane_b32 s47, v0", "v_mov_b32_e32 v4, vcc_hi", 1),
    (WRITE_V4, MFMA, 2),
    (WRITE_V4, AGPR_WRITE, 2),
    (AGPR_READ, MFMA, 2),
    (AGPR_READ, "v_accvgpr_write_b32 a9, v4", 2),
    (COMPARE_X, MFMA, 4),
    (COMPARE_X, AGPR_WRITE, 4),
    (AGPR_WRITE, MFMA, 1),
    (AGPR_WRITE, MFMA_OF_A3, 3),
    (AGPR_WRITE, AGPR_READ, 3),
    (MFMA, "v_mfma_f32_4x4x1f32 a[8:11], v0, v0, a[2:5]", 2),
    (MFMA, MFMA_OF_A3, 4),
    (MFMA, AGPR_READ, 4),
    (MFMA, AGPR_WRITE, 1),
    ("v_mfma_f32_16x16x4f32 a[0:3], v0, v0, a[4:7]", AGPR_READ, 10),
    ("v_mfma_f32_16x16x4f32 a[0:3], v0, v0, a[4:7]", AGPR_WRITE, 7),
    ("v_mfma_f32_16x16x4f32 a[4:7], v0, v0, a[0:3]", AGPR_WRITE, 5),
    ("v_mfma_f32_32x32x2f32 a[0:15], v0, v0, a[16:31]", AGPR_READ, 18),
    ("v_mfma_f32_32x32x2f32 a[0:15], v0, v0, a[16:31]", AGPR_WRITE, 15),
    ("v_mfma_f32_32x32x2f32 a[16:31], v0, v0, a[0:15]", AGPR_WRITE, 13),
]


def findings(*lines, **options):
    return checked([*SETUP, *lines], "hazard", directives={"next_free_sgpr": 40}, **options)


def pause(wait_states):
    return [f"s_nop {min(left, 16) - 1}" for left in range(wait_states, 0, -16)]


@pytest.mark.parametrize(("first", "second", "wait_states"), RULES)
def test_each_rule_at_its_limit(first, second, wait_states):
    assert findings(first, *pause(wait_states), second) == []

    (finding,) = findings(first, *pause(wait_states - 1), second)
    assert text_at(finding, "at") == second
    assert text_at(finding, "(?:written|read)") == first
    assert f" {wait_states - 1} wait state" in finding.message
    assert f"it needs {wait_states}\n" in finding.message


ADJACENT = {
    "another hardware register": (SET_ROUNDING, "s_getreg_b32 s8, hwreg(HW_REG_HW_ID)"),
    "other bits of MODE": (SET_ROUNDING, WRITE_V4),
    "a scalar instruction ignores VSKIP": (SET_VSKIP, "s_mov_b32 s8, 0"),
    "the SALU writes an address": ("s_mov_b32 s3, s3", LOAD),
    "a scalar load reads what the VALU wrote": (ADDRESS, "s_load_dword s8, s[2:3], 0"),
    "memory under a new EXEC": (COMPARE_X, LOAD),
    "the value of v_writelane": ("v_readfirstlane_b32 s8, v0", "v_writelane_b32 v4, s8, 0"),
    "the SALU writes VCC": ("s_mov_b64 vcc, 0", "v_div_fmas_f32 v5, v0, v0, v0"),
    "VCC by one name": (COMPARE, "v_mov_b32 v4, vcc_lo"),
    "VCC's other name as a mask": (COMPARE, "v_cndmask_b32_e64 v4, 0, 1, s[46:47]"),
    "a store of two dwords": ("global_store_dwordx2 v1, v[4:5], s[2:3]", WRITE_V4),
    "a store with an SGPR offset": ("buffer_store_dwordx4 v[4:7], off, s[12:15], m0", WRITE_V4),
    "a load over a store's data": (WIDE_STORE, LOAD),
    "plain LDS does not use M0": (WRITE_M0, "ds_read_b32 v4, v1"),
    "DPP reads another VGPR": ("v_mov_b32 v6, 0", DPP),
    "DPP's other source": (WRITE_V4, "v_add_u32_dpp v5, v0, v4 row_shr:1"),
    "DPP keeps lanes of its result": (WRITE_V4, "v_mov_b32_dpp v4, v0 row_shr:1"),
    "DPP accumulates": (WRITE_V4, "v_mac_f32_dpp v4, v0, v0 row_shr:1"),
    "the SALU writes EXEC": ("s_mov_b64 exec, -1", DPP),
    "the same accumulator": (MFMA, MFMA),
    "another MFMA of as many passes": (MFMA, "v_mfma_f32_4x4x4f16 a[0:3], v[0:1], v[0:1], a[0:3]"),
    "LDS reads what came from an AGPR": (AGPR_READ, "ds_write_b32 v1, v4"),
    "memory reads what came from an AGPR": (AGPR_READ, "global_store_dword v1, v4, s[2:3]"),
    "memory reads across an AGPR move": (
        WRITE_V4,
        "v_accvgpr_write_b32 a0, 0",
        "ds_write_b32 v1, v4",
    ),
    "other AGPRs": (MFMA, "v_accvgpr_read_b32 v5, a4"),
    "the shortest MFMA has read C": ("v_mfma_f32_4x4x1f32 a[4:7], v0, v0, a[0:3]", AGPR_WRITE),
    "the VALU reads what came from an AGPR": (AGPR_READ, "v_mov_b32 v5, v4"),
    "memory reads what the VALU wrote": (WRITE_V4, "ds_write_b32 v1, v4"),
}


@pytest.mark.parametrize("pair", ADJACENT.values(), ids=ADJACENT)
def test_what_hardware_resolves_needs_no_wait_state(pair):
    assert findings(*pair) == []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("v_mfma_f32_16x16x4f32 a[0:3], v0, v0, a[0:3]", MFMA),
        (MFMA, "v_mfma_f32_16x16x4f32 a[4:7], v0, v0, a[0:3]"),
        (
            "v_mfma_f32_32x32x2f32 a[0:15], v0, v0, a[0:15]",
            "v_mfma_f32_16x16x1f32 a[0:15], v0, v0, a[0:15]",
        ),
    ],
)
def test_an_accumulator_is_forwarded_only_between_mfmas_of_as_many_passes(first, second):
    assert findings(first, "s_nop 1", second) == []
    (finding,) = findings(first, "s_nop 0", second)
    assert "it needs 2, because the two take different numbers of passes" in finding.message


def test_an_mfma_need_not_wait_for_an_exec_that_the_scalar_unit_has_replaced():
    """MIOpen's convolutions mask each load so, between their MFMAs."""
    assert findings(COMPARE_X, LOAD.replace("v4", "v5"), "s_mov_b64 exec, -1", MFMA) == []
    assert len(findings(COMPARE_X, "s_mov_b32 exec_lo, -1", MFMA)) == 1
    assert len(findings("s_mov_b64 exec, -1", COMPARE_X, MFMA)) == 1


def test_a_comparison_with_dpp_waits_for_the_operand_that_crosses_lanes():
    def compare(crossing, other):
        registers = VCC, Register("v", crossing), Register("v", other)
        return f".quad {int.from_bytes(encode(build('v_cmp_eq_u32_dpp', *registers)), 'little')}"

    assert len(findings(WRITE_V4, compare(4, 0))) == 1
    assert findings(WRITE_V4, compare(0, 4)) == []


@pytest.mark.parametrize(("count", "counted"), [(16, "one"), (17, "2"), (0xFFF0, "one")])
def test_an_s_nop_that_asks_for_too_much_is_named(count, counted):
    mfma, nop = "v_mfma_f32_32x32x2f32 a[0:15], v0, v0, a[16:31]", f"s_nop {count}"
    (finding,) = findings(mfma, nop, "v_nop", AGPR_READ)
    assert f"it needs 18, and {nop} counts as {counted}\n" in finding.message
    (finding,) = findings(nop, mfma, AGPR_READ)
    assert "counts as" not in finding.message


def indexed(operands, *lines):
    return f"s_set_gpr_idx_on 3, gpr_idx({operands})", *lines, "s_set_gpr_idx_off"


def test_a_write_under_gpr_indexing_marks_the_register_that_m0_selects():
    (finding,) = findings(*indexed("DST", "v_mov_b32 v1, 0"), DPP)
    assert "after v_mov_b32 wrote v4 (v1 indexed by 3); it needs 2" in finding.message
    assert findings(*indexed("DST", WRITE_V4), DPP) == []
    assert len(findings(*indexed("SRC0", WRITE_V4), DPP)) == 1
    # The index that counts is the one at the time of the write.
    assert findings(*indexed("DST", WRITE_V4, "s_set_gpr_idx_idx 0", DPP)) == []


@pytest.mark.parametrize(
    ("operand", "reader"),
    [
        ("SRC0", "v_mov_b32_dpp v9, v{} row_shr:1"),
        ("SRC0", "v_accvgpr_write_b32 a0, v{}"),
        ("SRC1", "v_mfma_f32_4x4x1f32 a[0:3], v0, v{}, a[0:3]"),
    ],
)
def test_a_read_under_gpr_indexing_waits_for_the_register_that_m0_selects(operand, reader):
    (finding,) = findings(*indexed(operand, WRITE_V4, reader.format(1)))
    assert "reads v4 (v1 indexed by 3) 0 wait states" in finding.message
    assert findings(*indexed(operand, WRITE_V4, reader.format(4))) == []


def test_a_write_under_gpr_indexing_may_not_overtake_a_store():
    assert len(findings(*indexed("DST", WIDE_STORE, "v_mov_b32 v1, 0"))) == 1
    assert findings(*indexed("DST", WIDE_STORE, WRITE_V4)) == []


@pytest.mark.parametrize(
    ("half", "reader"),
    [
        ("s_mov_b32 vcc_lo, 1", "s_cbranch_vccz 0"),
        ("v_readlane_b32 vcc_hi, v0, 1", "s_cbranch_vccnz 0"),
        ("s_load_dword vcc_lo, s[2:3], 0x0", "s_mov_b32 s8, src_vccz"),
        ("s_mov_b32 vcc_hi, 1", "v_mov_b32_e32 v4, src_vccz"),
    ],
)
def test_vccz_is_stale_from_a_write_of_half_of_vcc_to_one_of_all(half, reader):
    start = "s_mov_b64 vcc, 0", half, "s_waitcnt lgkmcnt(0)", *pause(40)
    (finding,) = findings(*start, reader, reader)
    assert (text_at(finding, "at"), text_at(finding, "written")) == (reader, half)
    assert finding.message.endswith("s_mov_b64 vcc, vcc")
    for whole in ("s_mov_b64 vcc, vcc", COMPARE):
        assert findings(*start, whole, "s_nop 4", reader) == []


def test_only_vccz_goes_stale_and_only_by_halves():
    assert findings("s_mov_b32 vcc_lo, 1", "s_mov_b32 vcc_hi, 1", "s_mov_b64 s[8:9], vcc") == []
    assert findings("s_load_dword s8, s[2:3], 0", COMPARE, "s_cbranch_vccz 0") == []
    assert not gcnsim.run_assembly("s_cbranch_vccz 0", {"vcc": 5}, check=True).findings


def test_a_trampoline_uses_an_address_too_soon_after_readfirstlane():
    (finding,) = findings(ADDRESS, "s_nop 3", LOAD, grid=4, block=128)
    summary, *_, fix = finding.message.splitlines()
    assert summary == (
        "global_load_dword reads s[2:3] 4 wait states"
        " after v_readfirstlane_b32 wrote s3; it needs 5"
    )
    assert fix.endswith("one more wait state between them: s_nop 4 in place of s_nop 3")
    assert (finding.pc - finding.related_pc, finding.count) == (8, 8)
    assert findings(ADDRESS, "s_nop 4", LOAD) == []


def test_every_instruction_is_a_wait_state():
    others = "s_waitcnt vmcnt(0)", "v_nop", "s_branch 0", "s_mov_b32 s8, 0", "s_barrier"
    assert findings(ADDRESS, *others, LOAD) == []
    assert len(findings(ADDRESS, *others[1:], LOAD)) == 1


def test_only_the_waves_that_take_the_short_path_are_counted():
    choose = "s_cmp_lt_u32 s6, 3", ADDRESS, "s_cbranch_scc1 1", "s_nop 3"  # s6 is the workgroup
    (finding,) = findings(*choose, LOAD, grid=10)
    assert finding.count == 3


def test_a_back_edge_and_a_return_are_followed():
    loop = "s_mov_b32 s8, 2", "again:", LOAD, "s_sub_u32 s8, s8, 1", ADDRESS, "s_cbranch_scc0 again"
    assert [each.count for each in findings(*loop)] == [2]

    callee = "s_endpgm", "callee:", ADDRESS, "s_setpc_b64 s[30:31]"
    assert len(findings("s_call_b64 s[30:31], callee", "s_nop 2", LOAD, *callee)) == 1
    assert findings("s_call_b64 s[30:31], callee", "s_nop 3", LOAD, *callee) == []


def test_one_short_pause_is_one_finding():
    reads = [f"v_accvgpr_read_b32 v{8 + n}, a{n}" for n in range(16)]
    (finding,) = findings("v_mfma_f32_32x32x2f32 a[0:15], v0, v0, a[16:31]", *reads)
    assert finding.message.endswith("18 more wait states between them: s_nop 15 and s_nop 1")


def test_a_wave_does_not_inherit_the_history_of_the_one_before():
    kernel = assembly(f"{DPP}\ns_cbranch_vccz 0\n{COMPARE_X}\ns_mov_b32 vcc_lo, 0\ns_endpgm")
    run = kernel.launch(grid=3, block=64, threads=1, check=True)
    assert [each for each in run.findings if each.kind == "hazard"] == []


OVERWRITES_V1 = "global_load_dword v1, v[2:3], off"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (LOAD, OVERWRITES_V1),
        ("global_load_dword v1, v1, s[2:3]", "flat_load_dword v5, v[2:3]"),
        ("s_load_dword s8, s[0:1], 0x0", "s_load_dwordx2 s[0:1], s[0:1], 0x0"),
    ],
)
def test_with_xnack_a_clause_keeps_its_sources(first, second):
    (finding,) = findings(first, second, target="gfx908:xnack+")
    assert (text_at(finding, "at"), text_at(finding, "with")) == (second, first)
    assert findings(first, "s_nop 0", second, target="gfx908:xnack+") == []
    assert findings(first, second, target="gfx908:xnack-") == []
    assert findings(first, second, target="gfx908") == []


def test_an_access_of_another_type_ends_a_clause():
    scalar = "s_load_dword s8, s[0:1], 0"
    assert findings(LOAD, scalar, OVERWRITES_V1, target="gfx908:xnack+") == []


WIDE_MFMA = "v_mfma_f32_16x16x4f32 a[{0}:{0}+3], v0, v1, a[{0}:{0}+3]".format  # takes 8 passes


@pytest.mark.parametrize(
    ("lines", "is_sound"),
    [
        ([WRITE_M0, "buffer_load_dword off, s[12:15], 0 lds"], True),
        ([WRITE_V4, WIDE_MFMA(8), MFMA], True),
        ([WRITE_V4, "s_nop 0", MFMA], False),
        ([WRITE_V4, WIDE_MFMA(8), "v_accvgpr_write_b32 a20, v4"], False),
        ([WIDE_MFMA(0), WIDE_MFMA(4), WIDE_MFMA(4), AGPR_READ], True),
        ([WIDE_MFMA(0), WIDE_MFMA(4), "s_nop 1", AGPR_READ], True),
        ([WIDE_MFMA(0), WIDE_MFMA(4), "s_nop 0", AGPR_READ], False),
    ],
    ids=range(7),
)
def test_what_tensile_s_gemms_leave_unpadded(lines, is_sound):
    """An MFMA issues only once the passes of the one before it are over."""
    assert bool(checked([*SETUP, *lines], "hazard")) != is_sound
