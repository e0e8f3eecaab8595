import pytest

from tests.support.checks import checked, text_at

# v1 is each lane's offset in the buffer at s[2:3], and v[2:3] its whole address.
LOAD, OTHER_LOAD = "global_load_dword v4, v1, s[2:3]", "global_load_dword v5, v1, s[2:3]"
READ, OTHER_READ = "ds_read_b32 v4, v1", "ds_read_b32 v5, v1"
FLAT, OTHER_FLAT = "flat_load_dword v4, v[2:3]", "flat_load_dword v5, v[2:3]"
SCALAR, OTHER_SCALAR = "s_load_dword s8, s[2:3], 0", "s_load_dword s9, s[2:3], 0"
STORE = "global_store_dword v1, v0, s[2:3]"
USE, SCALAR_USE = "v_mov_b32_e32 v6, v4", "s_mov_b32 s10, s8"
INTO_LDS = "global_load_dword v1, s[2:3] lds"

# The load, what follows it, the instruction at fault, and the weakest wait that mends it.
CASES = {
    "a trampoline saves a register in flight": (
        LOAD, [], "global_store_dword v1, v4, s[2:3]", "vmcnt(0)"
    ),
    "a later load": (LOAD, [OTHER_LOAD], USE, "vmcnt(1)"),
    "a later store": (LOAD, [STORE, STORE], USE, "vmcnt(2)"),
    "a later load with no lanes": (
        LOAD, ["s_mov_b64 exec, 0", OTHER_LOAD, "s_mov_b64 exec, -1"], USE, "vmcnt(1)"
    ),
    "the high bits of vmcnt": (LOAD, [STORE] * 40, USE, "vmcnt(40)"),
    "vmcnt one short of full": (LOAD, [STORE] * 62, USE, "vmcnt(62)"),
    "lgkmcnt one short of full": (READ, [OTHER_READ] * 14, USE, "lgkmcnt(14)"),
    "the other counter": (LOAD, [OTHER_READ, "s_waitcnt lgkmcnt(0)"], USE, "vmcnt(0)"),
    "the last dword": (
        "global_load_dwordx3 v[6:8], v1, s[2:3]", [], "v_mov_b32_e32 v9, v8", "vmcnt(0)"
    ),
    "an address": (LOAD, [], "ds_write_b32 v4, v0", "vmcnt(0)"),
    "an accumulator": (LOAD, [], "v_fmac_f32_e32 v4, v0, v0", "vmcnt(0)"),
    "LDS is in order": (READ, [OTHER_READ, "ds_write_b32 v1, v0"], USE, "lgkmcnt(2)"),
    "a permutation": ("ds_bpermute_b32 v4, v1, v0", [OTHER_READ], USE, "lgkmcnt(1)"),
    "a scalar load may overtake LDS": (READ, [SCALAR], USE, "lgkmcnt(0)"),
    "but cannot delay it": (READ, [SCALAR, OTHER_READ], USE, "lgkmcnt(1)"),
    "scalar loads are out of order": (SCALAR, [OTHER_SCALAR], SCALAR_USE, "lgkmcnt(0)"),
    "even past a full counter": (SCALAR, [OTHER_READ] * 20, SCALAR_USE, "lgkmcnt(0)"),
    "the clock": ("s_memtime s[8:9]", [], SCALAR_USE, "lgkmcnt(0)"),
    "an implicit VCC": ("s_load_dwordx2 vcc, s[2:3], 0", [], "s_cbranch_vccz 0", "lgkmcnt(0)"),
    "flat is on both counters": (FLAT, [], USE, "vmcnt(0) lgkmcnt(0)"),
    "flat after vmcnt alone": (FLAT, ["s_waitcnt vmcnt(0)"], USE, "lgkmcnt(0)"),
    "flat after lgkmcnt alone": (FLAT, ["s_waitcnt lgkmcnt(0)"], USE, "vmcnt(0)"),
    "flat may overtake flat": (FLAT, [OTHER_FLAT], USE, "vmcnt(0) lgkmcnt(0)"),
    "flat may overtake global": (LOAD, [OTHER_FLAT], USE, "vmcnt(0)"),
    "flat may overtake LDS": (READ, [OTHER_FLAT], USE, "lgkmcnt(0)"),
    "a returning atomic": ("global_atomic_add v4, v1, v0, s[2:3] glc", [], USE, "vmcnt(0)"),
    "a returning LDS atomic": ("ds_add_rtn_u32 v4, v1, v0", [], USE, "lgkmcnt(0)"),
    "a returning scalar atomic": ("s_atomic_add s8, s[2:3], 0x0 glc", [], SCALAR_USE, "lgkmcnt(0)"),
    "overwritten by the VALU": (LOAD, [], "v_mov_b32_e32 v4, 0", "vmcnt(0)"),
    "overwritten by the SALU": (SCALAR, [], "s_mov_b32 s8, 0", "lgkmcnt(0)"),
    "overwritten by LDS": (LOAD, [], READ, "vmcnt(0)"),
    "overwritten by memory": (READ, [], LOAD, "lgkmcnt(0)"),
    "overwritten by flat": (LOAD, [], FLAT, "vmcnt(0)"),
    "overwritten by a scalar load": (SCALAR, [], "s_load_dword s8, s[2:3], 0x4", "lgkmcnt(0)"),
    "overwritten with no lanes active": (
        SCALAR, ["s_mov_b64 exec, 0"], "v_cmp_eq_u32_e64 s[8:9], v0, v0", "lgkmcnt(0)"
    ),
    "with ECC a half is loaded as a whole": (
        "global_load_short_d16 v4, v1, s[2:3]", [], "ds_read_u16_d16_hi v4, v1", "vmcnt(0)"
    ),
    "an inactive lane by number": (
        LOAD, ["s_mov_b64 exec, 0"], "v_readlane_b32 s8, v4, 9", "vmcnt(0)"
    ),
    "lane 0 when none is active": (
        LOAD, ["s_mov_b64 exec, 0"], "v_readfirstlane_b32 s8, v4", "vmcnt(0)"
    ),
    "MFMA ignores EXEC": (
        LOAD, ["s_mov_b64 exec, 0"], "v_mfma_f32_4x4x1f32 a[0:3], v4, v0, a[0:3]", "vmcnt(0)"
    ),
    "an indexed VGPR": (
        LOAD, ["s_set_gpr_idx_on 4, gpr_idx(SRC0)"], "v_mov_b32_e32 v6, v0", "vmcnt(0)"
    ),
    "an indexed SGPR": (
        SCALAR, ["s_mov_b32 m0, 6", "s_nop 0"], "s_movrels_b32 s10, s2", "lgkmcnt(0)"
    ),
    "a load into LDS": (INTO_LDS, [STORE], READ, "vmcnt(1)"),
    "its second address": (INTO_LDS, [], "ds_read2st64_b32 v[4:5], v1 offset0:2", "vmcnt(0)"),
    "LDS overwritten": (INTO_LDS, [], "ds_write_b32 v1, v0", "vmcnt(0)"),
}  # fmt: skip


def findings(*lines, **options):
    return checked(lines, "waitcnt", **options)


def weaker(counts):
    """Each wait that is one step short of `counts`."""
    for count in counts.split():
        name, value = count.rstrip(")").split("(")
        yield counts.replace(count, f"{name}({int(value) + 1})")


@pytest.mark.parametrize(("load", "between", "user", "counts"), CASES.values(), ids=CASES)
def test_a_missing_wait_is_named_and_the_fix_is_the_weakest_that_works(load, between, user, counts):
    (finding,) = findings(load, *between, user)
    assert text_at(finding, "at") == user
    assert text_at(finding, "loaded").startswith(load)
    assert finding.message.endswith(f"s_waitcnt {counts}")

    assert findings(load, *between, f"s_waitcnt {counts}", user) == []
    for wait in weaker(counts):
        assert len(findings(load, *between, f"s_waitcnt {wait}", user)) == 1


CORRECT = {
    "a register is loaded twice in order": [LOAD, LOAD, "s_waitcnt vmcnt(0)", USE],
    "and twice from LDS": [READ, READ, "s_waitcnt lgkmcnt(0)", USE],
    "global follows the memory half of flat": [FLAT, "s_waitcnt lgkmcnt(0)", LOAD],
    "a full vmcnt forces the oldest": [LOAD, *[STORE] * 63, USE],
    "a full lgkmcnt forces the oldest": [READ, *[OTHER_READ] * 15, USE],
    "more loads than are ever outstanding": [LOAD, *[OTHER_LOAD] * 200, USE],
    "two halves in order": [
        "global_load_short_d16 v4, v1, s[2:3]", "global_load_short_d16_hi v4, v1, s[2:3]"
    ],
    "two halves from LDS": ["ds_read_u16_d16 v4, v1", "ds_read_u16_d16_hi v4, v1"],
    "an atomic that returns nothing": ["global_atomic_add v1, v4, s[2:3]", USE],
    "a store's data is overwritten": [STORE, "v_mov_b32 v0, 0"],
    "a load's address is overwritten": [LOAD, "v_mov_b32 v1, 0"],
    "a load with no lanes": ["s_mov_b64 exec, 0", LOAD, "s_mov_b64 exec, -1", USE],
    "a use with no lanes": [LOAD, SCALAR, "s_mov_b64 exec, 0", "v_add_u32 v4, s8, v4"],
    "the other side of a branch": ["s_mov_b64 exec, 15", LOAD, "s_not_b64 exec, exec", READ],
    "another lane by number": ["s_mov_b64 exec, 15", LOAD, "v_writelane_b32 v4, 0, 4"],
    "an index leads elsewhere": [LOAD, "s_set_gpr_idx_on 1, gpr_idx(SRC0)", USE],
    "a skipped load": ["s_setvskip 1, 0", LOAD, "s_setvskip 0, 0", USE],
    "a use that is branched over": [LOAD, "s_cbranch_execnz 1", USE],
    "other bytes of LDS": [INTO_LDS, "ds_read_b32 v4, v1 offset:256"],
}  # fmt: skip


@pytest.mark.parametrize("lines", CORRECT.values(), ids=CORRECT)
def test_correct_code_is_clean(lines):
    assert findings(*lines) == []


def test_without_ecc_each_half_has_its_own_load():
    low, options = "global_load_short_d16 v4, v1, s[2:3]", {"target": "gfx908:sramecc-"}
    assert findings(low, "ds_read_u16_d16_hi v4, v1", **options) == []
    assert len(findings(low, "ds_read_u16_d16 v4, v1", **options)) == 1


def test_a_skipped_access_does_not_count():
    skipped = "s_setvskip 1, 0", STORE, "s_setvskip 0, 0"
    assert len(findings(LOAD, *skipped, "s_waitcnt vmcnt(1)", USE)) == 1


def test_only_the_lanes_of_the_unfinished_load_are_named():
    both_sides = "s_mov_b64 exec, 15", LOAD, "s_mov_b64 exec, 48", LOAD, "s_mov_b64 exec, -1"
    (finding,) = findings(*both_sides, "s_waitcnt vmcnt(1)", USE)
    assert "lanes 4-5" in finding.message


def test_a_load_is_followed_into_a_callee_and_back():
    def call(before, inside, after):
        callee = "callee:", inside, "s_setpc_b64 s[30:31]"
        return findings(before, "s_call_b64 s[30:31], callee", after, "s_endpgm", *callee)

    assert [text_at(each, "at") for each in call(LOAD, USE, "s_nop 0")] == [USE]
    assert [text_at(each, "at") for each in call("s_nop 0", LOAD, USE)] == [USE]
    assert call(LOAD, "s_waitcnt vmcnt(0)", USE) == []


def test_one_mistake_is_one_finding_counted_for_every_wave_and_iteration():
    loop = "s_mov_b32 s8, 5", "again:", USE, "v_mov_b32 v7, v4", LOAD
    back = "s_sub_u32 s8, s8, 1", "s_cmp_eq_u32 s8, 0", "s_cbranch_scc0 again"
    (finding,) = findings(*loop, *back, grid=7, block=128, threads=2)
    assert finding.count == 7 * 2 * 4  # the first of five iterations has no load before it


def test_a_wave_does_not_inherit_the_loads_of_the_one_before():
    assert findings(USE, LOAD, grid=3, threads=1) == []
