import numpy as np
import pytest

import gcnsim
from tests.support.checks import checked, text_at
from tests.support.kernels import assembly

USE_VCC, USE_FLAT_SCRATCH = "v_cmp_eq_u32_e32 vcc, v0, v0", "s_mov_b32 flat_scratch_lo, 0"


def findings(*lines, **options):
    """In a grant of 48 SGPRs and 32 VGPRs."""
    return checked(lines, "register-grant", **options)


@pytest.mark.parametrize(
    ("template", "last", "words"),
    [
        ("v_mov_b32_e32 v{}, 0", 31, "writes v32, beyond the grant of 32 VGPRs"),
        ("v_mov_b32_e32 v4, v{}", 31, "reads v32, beyond the grant of 32 VGPRs"),
        ("v_accvgpr_write_b32 a{}, 0", 31, "writes a32, beyond the grant of 32 AGPRs"),
        ("ds_read_b64 v[{0}:{0}+1], v1", 30, "writes v[31:32], beyond"),
        ("s_mov_b32 s{}, 0", 47, "writes s48, beyond the grant of 48 SGPRs"),
        ("v_mov_b32_e32 v4, s{}", 47, "reads s48, beyond"),
        ("s_set_gpr_idx_on {}, gpr_idx(DST)\nv_mov_b32 v4, 0", 27, "writes v32 (v4 indexed by 28)"),
        ("s_set_gpr_idx_on {}, gpr_idx(SRC1)\nv_or_b32 v9, v8, v4", 27, "reads v32 (v4 indexed"),
        ("s_mov_b32 m0, {}\ns_nop 0\ns_movrels_b32 s8, s2", 45, "reads s48 (s2 indexed by 46)"),
        ("s_mov_b32 m0, {}\ns_nop 0\ns_movreld_b64 s[2:3], 0", 44, "writes s[47:48]"),
    ],
)
def test_the_last_register_of_the_grant_and_the_next(template, last, words):
    assert findings(template.format(last)) == []
    (finding,) = findings(template.format(last + 1), grid=3, block=128)
    assert words in finding.message
    assert finding.count == 6


@pytest.mark.parametrize(
    ("user", "target", "lowest"),
    [
        ("s_nop 0", "gfx908", 48),
        (USE_VCC, "gfx908", 46),
        ("s_cbranch_vccz 0", "gfx908:xnack-", 46),
        ("s_mov_b32 s8, xnack_mask_lo", "gfx908", 44),
        ("s_nop 0", "gfx908:xnack+", 44),
        (USE_FLAT_SCRATCH, "gfx908:xnack-", 42),
        ("s_mov_b64 exec, 0\nscratch_load_dword v4, v1, off", "gfx908", 42),
        ("flat_load_dword v4, v[2:3]", "gfx908", 48),
    ],
)
def test_special_registers_are_reserved_by_use(user, target, lowest):
    writes = [f"s_mov_b32 s{n}, 0" for n in range(40, 48)]
    found = findings(*writes, user, target=target)
    assert [text_at(each, "at") for each in found] == writes[lowest - 40 :]


def test_a_special_is_reserved_by_code_that_is_reached_later_through_a_pointer():
    def call(inside):
        address = "s_getpc_b64 s[8:9]", "s_add_u32 s8, s8, 16", "s_addc_u32 s9, s9, 0"
        jump = "s_setpc_b64 s[8:9]", "s_endpgm"
        return findings("s_mov_b32 s46, 0", *address, *jump, inside)

    assert [text_at(each, "used") for each in call(USE_VCC)] == [USE_VCC]
    assert call("s_nop 0") == []


def test_an_index_can_reach_a_special_register():
    def indexed(m0):
        return findings(USE_VCC, f"s_mov_b32 m0, {m0}", "s_nop 0", "s_movreld_b32 s8, 0")

    assert indexed(37) == []
    assert "overlaps VCC" in indexed(38)[0].message


def test_an_index_that_runs_on_past_the_grant_is_one_finding():
    loop = "again:", "s_add_u32 m0, m0, 1", "s_cmp_lt_u32 m0, 60", "s_movrels_b32 s8, s2"
    assert [each.count for each in findings(*loop, "s_cbranch_scc1 again")] == [len(range(46, 61))]


def test_the_largest_grant_has_its_specials_above_all_numbered_sgprs():
    lines = USE_FLAT_SCRATCH, USE_VCC, "s_mov_b32 s101, 0"
    assert findings(*lines, directives={"next_free_sgpr": 102}) == []


def test_code_that_never_runs_is_not_reported():
    assert findings("s_cbranch_execnz 1", "v_mov_b32 v40, 0") == []


def test_a_callees_own_callee_was_not_counted():
    def nested(vgprs):
        outer = "outer:", "v_mov_b32 v31, 0", "s_call_b64 s[28:29], inner", "s_setpc_b64 s[30:31]"
        inner = "inner:", "v_mov_b32_e32 v35, 0", "s_setpc_b64 s[28:29]"
        lines = "s_call_b64 s[30:31], outer", "s_endpgm", *outer, *inner
        return findings(*lines, directives={"next_free_vgpr": vgprs})

    (finding,) = nested(32)
    assert text_at(finding, "at") == "v_mov_b32_e32 v35, 0"
    assert finding.message.endswith(".amdhsa_next_free_vgpr 36")
    assert nested(36) == []


def with_trampoline_block_at(first):
    """The trampoline keeps EXEC and a scratch address in its block, in the middle of an add."""
    saved_exec, scratch_address = f"s[{first}:{first + 1}]", f"s{first + 2}"
    body = f"""
        s_add_u32 flat_scratch_lo, s2, s5
        s_addc_u32 flat_scratch_hi, s3, 0
        s_load_dwordx2 s[2:3], s[0:1], 0
        v_lshlrev_b32 v1, 2, v0
        s_waitcnt lgkmcnt(0)
        v_mov_b32 v3, s3
        v_add_co_u32 v2, vcc, s2, v1

        s_or_saveexec_b64 {saved_exec}, -1
        s_movk_i32 {scratch_address}, 0x10
        s_nop 4
        scratch_store_dword off, v1, {scratch_address}
        s_mov_b64 exec, {saved_exec}

        v_addc_co_u32 v3, vcc, 0, v3, vcc
        global_store_dword v[2:3], v0, off
        s_endpgm
    """
    scratch = {"user_sgpr_flat_scratch_init": 1, "private_segment_fixed_size": 32}
    offset = {"system_sgpr_private_segment_wavefront_offset": 1}
    return assembly(body, kernarg_size=8, next_free_sgpr=42, **scratch, **offset)


def test_the_trampoline_block_at_top_minus_4_is_named_before_the_fault_that_it_causes():
    with pytest.raises(gcnsim.KernelFault) as fault:
        with_trampoline_block_at(44).launch(np.zeros(64, np.uint32), grid=1, block=64, check=True)
    first, second, *_ = (each for each in fault.value.findings if each.kind == "register-grant")
    assert "s_or_saveexec_b64 writes s[44:45], which overlaps XNACK_MASK" in first.message
    assert "s_movk_i32 writes s46, which overlaps VCC" in second.message
    assert first.pc < second.pc < fault.value.pc


def test_the_trampoline_block_at_top_minus_10_is_clean():
    numbers = np.zeros(64, np.uint32)
    assert not with_trampoline_block_at(38).launch(numbers, grid=1, block=64, check=True).findings
    assert numbers.tolist() == list(range(64))
