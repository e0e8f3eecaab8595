"""Each way in which inserted code breaks a kernel is named exactly, and its cure is clean."""

import numpy as np
import pytest

import gcnsim
from tests.support.rewriting import rewritten

# s[4:5] is the buffer, and v1 the offset in it of the work-item's element.
START = """
    s_load_dwordx2 s[4:5], s[0:1], 0
    v_lshl_add_u32 v1, s2, 6, v0
    v_lshlrev_b32 v1, 2, v1
    s_waitcnt lgkmcnt(0)
"""
END = """
    global_store_dword v1, v2, s[4:5]
    s_endpgm
"""
WITH_SCRATCH = {
    "user_sgpr_flat_scratch_init": 1,
    "system_sgpr_private_segment_wavefront_offset": 1,
    "private_segment_fixed_size": 16,
}


def compare(pair, **options):
    out = np.zeros(192, np.uint32)
    verdict = gcnsim.compare(pair.original, pair.other, out, **{"grid": 3, "block": 64} | options)
    assert verdict.lockstep
    return verdict


def diagnosed(listing, fault, cure, **keywords):
    """The faulty pair and its divergence, once the listing has proved clean with `cure`."""
    assert fault in listing
    mended = compare(rewritten(listing.replace(fault, cure), **keywords))
    assert mended.equivalent, mended
    pair = rewritten(listing, **keywords)
    return pair, compare(pair).divergence


def assert_blames(pair, found, culprit, consumer):
    assert found.culprit_pc == pair.new(culprit), found
    assert (found.pc, found.original_pc) == (pair.new(consumer), pair.old(consumer)), found


def test_a_live_sgpr():
    listing = f"""{START}
        s_mov_b32 s8, 7
        + s_mov_b32 s8, 9
        + s_mov_b32 s10, 1
        s_nop 0
        v_add_u32 v2, s8, v0
    {END}"""
    pair, found = diagnosed(listing, "s8, 9", "s9, 9")
    assert (found.kind, found.register, found.lane, found.values) == (
        "register",
        "s8",
        None,
        (7, 9),
    )
    assert_blames(pair, found, "s8, 9", "v_add_u32")
    assert "v_add_u32_e32 reads s8 = 0x9, where the original has 0x7" in found.message


def test_a_live_vgpr_in_one_lane_of_one_workgroup():
    listing = f"""{START}
        v_mov_b32 v3, v0
        + s_cmp_eq_u32 s2, 2
        + s_cbranch_scc0 1f
        + v_writelane_b32 v3, 0, 41
        + v_writelane_b32 v3, 42, 42
        + 1:
        v_add_u32 v2, 1, v3
    {END}"""
    pair, found = diagnosed(listing, "v3, 0, 41", "v4, 0, 41")
    assert (found.register, found.lane, found.values) == ("v3", 41, (41, 0))
    assert_blames(pair, found, "v3, 0, 41", "v_add_u32")
    assert "workgroup (2,0,0) wave 0 lane 41" in found.message


def test_saving_under_a_narrowed_exec_loses_inactive_lanes():
    listing = f"""{START}
        v_mov_b32 v2, v0
        s_mov_b64 exec, 15
        + s_mov_b64 s[10:11], exec
        + v_mov_b32 v9, v2
        + s_mov_b64 exec, -1 // for the probe
        + v_mov_b32 v2, 99
        + s_mov_b64 exec, s[10:11] // too soon
        + v_mov_b32 v2, v9
        + s_mov_b64 exec, s[10:11]
        v_add_u32 v2, 1, v2
        s_mov_b64 exec, -1
    {END}"""
    cured = listing.replace("s_mov_b64 s[10:11], exec", "s_or_saveexec_b64 s[10:11], -1")
    assert compare(rewritten(cured.replace("s[10:11] // too soon", "-1"))).equivalent
    pair = rewritten(listing)
    found = compare(pair).divergence
    assert (found.register, found.lane, found.values) == ("v2", 4, (4, 99))
    assert_blames(pair, found, "v2, 99", "global_store")


@pytest.mark.parametrize(
    ("reader", "lane"), [("v_readlane_b32 s8, v3, 20", 20), ("v_readfirstlane_b32 s8, v3", 0)]
)
def test_a_lane_is_read_whatever_exec_is(reader, lane):
    listing = f"""{START}
        v_mov_b32 v3, v0
        + v_writelane_b32 v3, -1, {lane}
        s_mov_b64 exec, 0
        s_nop 4
        {reader}
        s_mov_b64 exec, -1
        v_mov_b32 v2, s8
    {END}"""
    pair, found = diagnosed(listing, f"-1, {lane}", "-1, 21")
    assert found.lane == lane
    assert_blames(pair, found, "v_writelane", reader)


def test_a_matrix_multiplication_reads_inactive_lanes():
    listing = f"""{START}
        v_mov_b32 v3, 1.0
        .irp n, 0, 1, 2, 3 & v_accvgpr_write_b32 a\\n, 0 & .endr
        + v_writelane_b32 v3, 0, 63
        s_mov_b64 exec, 1
        s_nop 4
        v_mfma_f32_4x4x1f32 a[0:3], v3, v3, a[0:3]
        s_nop 7
        v_accvgpr_read_b32 v2, a0
    {END}"""
    pair, found = diagnosed(listing, "v3, 0, 63", "v4, 0, 63")
    assert_blames(pair, found, "v_writelane", "v_mfma")


@pytest.mark.parametrize(
    ("register", "producer", "fault", "consumer"),
    [
        ("vcc_lo", "v_cmp_gt_u32 vcc, 9, v0", "s_mov_b64 vcc, 0", "v_cndmask_b32 v2, 0, v0, vcc"),
        ("scc", "s_cmp_eq_u32 0, 0", "s_add_u32 s9, 1, 1", "s_cselect_b32 s8, 1, 2"),
        ("m0", "s_mov_b32 m0, 1", "s_mov_b32 m0, 2", "s_movrels_b32 s8, s4"),
        ("exec_hi", "s_nop 0", "s_mov_b32 exec_hi, 0", "v_mov_b32 v2, 5"),
        ("mode", "s_nop 0", "s_setreg_imm32_b32 hwreg(1, 0, 2), 3", "v_add_f32 v2, 0.1, v0"),
        ("a2", "v_accvgpr_write_b32 a2, v0", "v_accvgpr_write_b32 a2, 0", "v_accvgpr_read v2, a2"),
    ],
)
def test_state_that_liveness_overlooks(register, producer, fault, consumer):
    listing = f"""{START}
        v_mov_b32 v2, v0
        {producer}
        + {fault}
        s_nop 4
        {consumer}
    {END}"""
    pair, found = diagnosed(listing, fault, "s_mov_b32 s9, 0")
    assert (found.kind, found.register) == ("register", register)
    assert_blames(pair, found, fault, consumer)


def test_a_block_at_the_top_of_the_grant_overwrites_vcc():
    listing = f"""{START}
        v_cmp_gt_u32 vcc, 9, v0
        + s_mov_b64 s[46:47], exec
        s_nop 4
        v_cndmask_b32 v2, 0, v0, vcc
    {END}"""
    pair, found = diagnosed(listing, "s[46:47]", "s[38:39]", grown={"next_free_sgpr": 48})
    assert (found.register, found.values) == ("vcc_lo", (0x1FF, 0xFFFF_FFFF))
    assert_blames(pair, found, "s[46:47]", "v_cndmask")


def test_what_is_dead_may_be_overwritten():
    listing = f"""{START}
        s_mov_b32 s8, 7
        v_mov_b32 v2, s8
        v_cmp_eq_u32 vcc, 0, v0
        + s_add_u32 s8, -1, -1
        + s_mov_b64 vcc, -1
        + s_mov_b32 m0, 5
        + v_mov_b32 v0, 0
        + v_mov_b32 v3, 0
        + s_setreg_imm32_b32 hwreg(1, 0, 2), 3
        + s_nop 1
        s_mov_b32 s8, 1
        v_writelane_b32 v3, s8, 3
        v_readlane_b32 s9, v3, 3
        v_add_u32 v2, s9, v2
    {END}"""
    verdict = compare(rewritten(listing))
    assert verdict.equivalent, verdict
    assert verdict.other.instructions == verdict.original.instructions + 3 * 7


def test_a_difference_is_found_though_it_never_reaches_memory():
    listing = f"""{START}
        v_mov_b32 v3, 8
        + v_mov_b32 v3, 9
        v_lshrrev_b32 v2, 1, v3
    {END}"""
    pair = rewritten(listing)
    assert_blames(pair, compare(pair).divergence, "v3, 9", "v_lshrrev")


@pytest.mark.parametrize(("offset", "register"), [(0, "v2"), (256, "v3")])
def test_lds(offset, register):
    listing = f"""{START}
        v_lshlrev_b32 v4, 2, v0
        ds_write2st64_b32 v4, v0, v0 offset1:1
        + ds_write_b32 v4, v4 offset:{offset}
        + ds_write_b32 v4, v0 offset:768
        s_waitcnt lgkmcnt(0)
        ds_read2st64_b32 v[2:3], v4 offset1:1
        s_waitcnt lgkmcnt(0)
    {END}"""
    sizes = {"group_segment_fixed_size": 512, "grown": {"group_segment_fixed_size": 1024}}
    pair, found = diagnosed(listing, f"v4 offset:{offset}", "v4 offset:512", **sizes)
    assert (found.kind, found.register, found.lane, found.values) == ("load", register, 1, (1, 4))
    assert_blames(pair, found, "ds_write_b32 v4, v4", "ds_read2")
    assert f"offset {offset + 4} of LDS" in found.message


SPILLING = f"""
    s_add_u32 flat_scratch_lo, s2, s5
    s_addc_u32 flat_scratch_hi, s3, 0
    s_mov_b32 s2, s4
    {START}
    s_mov_b32 s8, 0
    scratch_store_dword off, v0, s8 offset:12
    + scratch_store_dword off, v1, s8 offset:SLOT
    s_waitcnt vmcnt(0)
    scratch_load_dword v2, off, s8 offset:12
    s_waitcnt vmcnt(0)
    {END}
"""


def test_a_spill_into_the_kernels_own_frame():
    listing, grown = SPILLING.replace("SLOT", "0xc"), {"private_segment_fixed_size": 48}
    pair, found = diagnosed(listing, "0xc", "32", grown=grown, **WITH_SCRATCH)
    assert (found.kind, found.register, found.lane) == ("load", "v2", 1)
    assert_blames(pair, found, "0xc", "scratch_load")
    assert "offset 12 of lane 1's scratch" in found.message


def test_a_spill_past_the_frame():
    listing, grown = SPILLING.replace("SLOT", "48"), {"private_segment_fixed_size": 48}
    pair, found = diagnosed(listing, "offset:48", "offset:44", grown=grown, **WITH_SCRATCH)
    assert (found.kind, found.pc) == ("aperture-violation", pair.new("offset:48"))


def test_a_spill_offset_that_overflows_its_field():
    """4108 loses its thirteenth bit and becomes 12. The cure sets the base register anew."""
    listing, grown = SPILLING.replace("SLOT", "0xc"), {"private_segment_fixed_size": 4112}
    truncated = "scratch_store_dword off, v1, s8 offset:0xc"
    rebased = "s_add_u32 s9, s8, 4096\n+ scratch_store_dword off, v1, s9 offset:0xc"
    pair, found = diagnosed(listing, truncated, rebased, grown=grown, **WITH_SCRATCH)
    assert_blames(pair, found, "0xc", "scratch_load")


def test_a_lost_stack_pointer():
    listing = SPILLING.replace(
        "+ scratch_store_dword off, v1, s8 offset:SLOT", "+ s_add_u32 s8, s8, 16"
    )
    listing, sizes = listing.replace("s8", "s32"), WITH_SCRATCH | {"next_free_sgpr": 40}
    pair, found = diagnosed(listing, "s32, 16", "s32, 16\n+ s_sub_u32 s32, s32, 16", **sizes)
    assert (found.register, found.values) == ("s32", (0, 16))
    assert_blames(pair, found, "s32, 16", "scratch_load")


def test_larger_frames_leave_each_waves_scratch_address_as_it_was():
    sleeping = SPILLING.replace("SLOT", "32").replace("s_endpgm", "s_sleep 1\ns_endpgm")
    pair = rewritten(sleeping, grown={"private_segment_fixed_size": 4096}, **WITH_SCRATCH)
    assert compare(pair, grid=1, block=128).equivalent


def test_a_scalar_load_of_what_inserted_code_stored():
    listing = f"""{START}
        + v_mov_b32 v3, 4
        + global_store_dword v3, v3, s[4:5]
        + s_waitcnt vmcnt(0)
        s_load_dwordx2 s[8:9], s[4:5], 0
        s_endpgm
    """
    pair = rewritten(listing)
    found = compare(pair).divergence
    assert (found.kind, found.register, found.values) == ("load", "s9", (0, 4))
    assert_blames(pair, found, "global_store", "s_load_dwordx2 s[8:9]")
    assert "offset 4 of argument 0" in found.message


CALLEE = "callee: v_add_u32 v2, 3, v0\ns_setpc_b64 s[30:31]"


def test_a_long_jump_through_the_return_address():
    listing = f"""{START}
        s_call_b64 s[30:31], 2f
        {END}
        2: v_mov_b32 v2, v0
        + s_getpc_b64 s[30:31]
        + s_add_u32 s30, s30, 12
        + s_addc_u32 s31, s31, 0
        + s_setpc_b64 s[30:31] // far
        s_setpc_b64 s[30:31] // return
    """
    lines = listing.splitlines()
    cured = [
        line.replace("30", "28").replace("31", "29") if "+" in line else line for line in lines
    ]
    assert compare(rewritten("\n".join(cured))).equivalent
    pair = rewritten(listing)
    found = compare(pair).divergence
    assert (found.kind, found.register) == ("hang", "s30")
    assert_blames(pair, found, "s_add_u32", "// return")


def test_a_return_address_may_be_spilled_and_stored_but_not_computed_with():
    listing = f"""{START}
        s_call_b64 s[30:31], callee
        v_mov_b32 v2, s30
        v_mov_b32 v3, s31
        s_nop 0 // use
        v_mov_b32 v1, 0
        global_store_dwordx2 v1, v[2:3], s[4:5]
        s_endpgm
    """
    pair, found = diagnosed(
        listing.replace("s_nop 0", "s_add_u32 s8, s30, 4"), "s8, s30", "s8, 1", shared=CALLEE
    )
    assert_blames(pair, found, "s_call_b64", "// use")


def test_a_moved_getpc():
    listing = f"""{START}
        s_getpc_b64 s[8:9]
        s_add_u32 s8, s8, 4
        s_addc_u32 s9, s9, 0
        s_load_dword s10, s[8:9], 0
        s_waitcnt lgkmcnt(0)
        v_mov_b32 v2, s10
    {END}"""
    back = "7: s_sub_u32 s8, s8, 7b - old5 & s_subb_u32 s9, s9, 0"
    relocated = f"s_getpc_b64 s[8:9] => s_getpc_b64 s[8:9] & {back}"
    pair, found = diagnosed(listing, "s_getpc_b64 s[8:9]", relocated)
    assert found.register == "s8"
    assert_blames(pair, found, "s_getpc", "s_add_u32")


def test_a_prologue_that_does_not_move_the_workgroup_id_back():
    listing = f"""
        + s_mov_b32 s3, s4
        {START}
        v_mov_b32 v2, v0
    {END}"""
    grown = {"user_sgpr_flat_scratch_init": 1}
    pair, found = diagnosed(listing, "s3, s4", "s2, s4", grown=grown)
    assert (found.register, found.pc, found.culprit_pc) == ("s2", pair.new("v_lshl_add"), None)
    assert "descriptors" in found.message


def test_a_workgroup_id_read_after_its_register_was_reused():
    """The probe loads the first of its workgroup's elements."""
    listing = f"""
        + s_mov_b32 s20, s2
        {START}
        s_mov_b32 s2, 1000
        v_mov_b32 v2, s2
        + s_lshl_b32 s21, s2, 8
        + v_mov_b32 v5, s21
        + global_load_dword v6, v5, s[4:5]
        + s_waitcnt vmcnt(0)
    {END}"""
    pair, found = diagnosed(listing, "s21, s2, 8", "s21, s20, 8")
    assert (found.kind, found.pc) == ("memory-fault", pair.new("global_load"))
    assert found.original_pc is None


def test_a_stray_store_that_nothing_loads():
    listing = f"""{START}
        v_mov_b32 v2, v0
        global_store_dword v1, v2, s[4:5]
        + global_store_byte v1, v1, s[4:5] offset:1
        s_endpgm
    """
    pair, found = diagnosed(listing, "byte v1, v1, s[4:5] offset:1", "byte v1, v2, s[4:5]")
    assert (found.kind, found.index, found.values) == ("memory", (1,), (1, 0x401))
    assert found.culprit_pc == pair.new("global_store_byte")


def test_an_instruction_that_was_rewritten_wrongly():
    listing = f"""{START}
        v_add_u32 v2, 1, v0 => v_add_u32 v2, 2, v0
    {END}"""
    pair, found = diagnosed(listing, "v2, 2, v0", "v2, v0, 1")
    assert_blames(pair, found, "v_add_u32", "global_store")


LOOP = f"""{START}
    v_and_b32 v3, 7, v0
    v_mov_b32 v2, 0
    1: v_add_u32 v3, -1, v3
    2: v_add_u32 v2, 1, v2
    v_cmpx_le_i32 vcc, 0, v3
    s_nop 4
    s_cbranch_execnz 1b => s_cbranch_execnz 2b
    s_mov_b64 exec, -1
{END}"""


def test_a_back_edge_four_bytes_late_names_the_branch_and_the_hang():
    pair, found = diagnosed(LOOP, "execnz 2b", "execnz 1b")
    assert (found.kind, found.pc) == ("hang", pair.new("s_cbranch_execnz"))
    assert found.original_pc == pair.old("1: v_add_u32")
    assert "s_cbranch_execnz leads to the wrong instruction" in found.message


def test_a_branch_on_the_wrong_condition():
    pair = rewritten(LOOP.replace("execnz 2b", "execz 1b"))
    verdict = compare(pair)
    assert (verdict.divergence.kind, verdict.divergence.pc) == ("control", pair.new("s_cbranch"))
    assert verdict.other.instructions < verdict.original.instructions


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("+ s_endpgm", "wave ends"),
        ("s_nop 0 =>", "leaves out an instruction"),
        ("s_barrier => s_nop 0", "leaves out an instruction"),
    ],
)
def test_code_that_is_not_run(line, words):
    found = compare(rewritten(f"{START}\n{line}\nv_mov_b32 v2, v0{END}")).divergence
    assert found.kind == "control"
    assert words in found.message


def test_a_grant_that_shrank():
    listing = f"{START}\nv_mov_b32 v9, 5\nv_add_u32 v2, 1, v9{END}"
    found = compare(rewritten(listing, grown={"next_free_vgpr": 8})).divergence
    assert (found.register, found.values) == ("v9", (5, 0))
