"""Branches, calls, the branch stack, barriers, traps, and instructions that do nothing."""

import numpy as np
import pytest

from gcnsim.isa import build
from tests.support.machine import (
    LANE,
    SOME_LANES,
    covering,
    each_covering,
    enabled,
    faults,
    load_kernel,
    mnemonics,
    noise,
)
from tests.support.wave import ALL_LANES, s, v

MARK = build("s_mov_b32", s(8), 1)
HIGH_BIT = 1 << 63

# A branch, the register that it tests, values for which it is taken, and values for which not.
BRANCHES = [
    ("s_branch", "scc", [0, 1], []),
    ("s_cbranch_scc0", "scc", [0], [1]),
    ("s_cbranch_scc1", "scc", [1], [0]),
    ("s_cbranch_vccz", "vcc", [0], [1, HIGH_BIT]),
    ("s_cbranch_vccnz", "vcc", [1, HIGH_BIT], [0]),
    ("s_cbranch_execz", "exec", [0], [1, HIGH_BIT]),
    ("s_cbranch_execnz", "exec", [1, HIGH_BIT], [0]),
    *((name, "scc", [], [0, 1]) for name in mnemonics("s_cbranch_cdbg")),
]


@pytest.mark.parametrize(
    ("mnemonic", "register", "taken", "not_taken"), [covering(*row) for row in BRANCHES]
)
def test_branch_counts_dwords_from_the_next_instruction(wave, mnemonic, register, taken, not_taken):
    for value in (*taken, *not_taken):
        wave.s[8:10] = 0
        setattr(wave, register, value)
        wave.run(build(mnemonic, 1), MARK, build("s_mov_b32", s(9), 1))
        assert wave.s[8:10].tolist() == [value in not_taken, 1]


def test_vccz_tests_all_of_vcc_whatever_exec_is(wave):
    wave.exec, wave.vcc = 1, 2
    wave.run(build("s_cbranch_vccz", 1), MARK)
    assert wave.s[8] == 1


def test_divergent_loop_branches_backwards(wave):
    wave.run(
        build("v_add_u32", v(1), 1, v(1)),
        "v_cmpx_le_u32 vcc, v1, v0",
        build("s_cbranch_execnz", -3),
    )
    np.testing.assert_array_equal(wave.v[1], LANE + 1)


def test_branch_into_a_literal_runs_it_as_an_instruction(wave):
    wave.run("s_branch 1", "s_mov_b32 s9, 0xbe880081")  # s_mov_b32 s8, 1
    assert wave.s[8:10].tolist() == [1, 0]


@pytest.mark.covers("s_getpc_b64", "s_setpc_b64", "s_call_b64")
def test_call_and_return(wave):
    wave.run(
        "s_getpc_b64 s[10:11]",
        "s_call_b64 s[12:13], function",
        "s_mul_i32 s8, s8, 3",
        "s_branch end",
        "function: s_add_u32 s8, s8, 5",
        "s_setpc_b64 s[12:13]",
        "end:",
    )
    here, link = (int(wave.get64(wave.s, n)) for n in (10, 12))
    assert (wave.s[8], link - here, here % 256) == (15, 4, (wave.start + 4) % 256)


@pytest.mark.covers("s_swappc_b64")
def test_swappc_may_link_over_its_target(wave):
    wave.run(
        "s_getpc_b64 s[10:11]",
        "s_add_u32 s12, s10, 16",
        "s_addc_u32 s13, s11, 0",
        "s_swappc_b64 s[12:13], s[12:13]",
        MARK,
        "s_mov_b32 s9, 1",
    )
    assert wave.s[8:10].tolist() == [0, 1]
    assert wave.get64(wave.s, 12) - wave.get64(wave.s, 10) == 12


def test_jump_to_what_is_not_code_faults(wave):
    for target in (0, wave.address_of(noise(4)), 2**64 - 4):
        wave.set64(wave.s, 8, target)
        with faults("memory-fault", f"s_setpc_b64 .* {target:#x}, which is not code"):
            wave.run(build("s_setpc_b64", s(8, 2)))
    with faults("memory-fault", "s_branch .* which is not code"):
        wave.run(build("s_branch", 0x7FFF))
    with faults("memory-fault", "misaligned"):
        wave.run("s_getpc_b64 s[8:9]", "s_or_b32 s8, s8, 2", "s_setpc_b64 s[8:9]")


FORKS = {
    "s_cbranch_i_fork": "s_cbranch_i_fork s[30:31], passed",
    "s_cbranch_g_fork": """
        s_getpc_b64 s[32:33]
        here: s_add_u32 s32, s32, passed - here
        s_addc_u32 s33, s33, 0
        s_cbranch_g_fork s[30:31], s[32:33]
    """,
}


@pytest.mark.covers("s_cbranch_join")
@pytest.mark.parametrize(
    ("mask", "order"),
    [(0xFF, 0x1), (0xF00, 0x2), (0x01, 0x12), (0xFE, 0x21), (0x0F, 0x12)],
    ids=["all pass", "all fail", "few pass", "few fail", "tie"],
)
@pytest.mark.parametrize("mnemonic", each_covering(FORKS))
def test_fork_runs_the_side_with_fewer_lanes_first(wave, mnemonic, mask, order):
    wave.exec, mode = 0xFF, wave.mode
    wave.set64(wave.s, 30, mask)
    wave.run(
        FORKS[mnemonic],
        "v_add_u32 v1, 2, v1",
        "s_lshl4_add_u32 s29, s29, 2",
        "s_branch join",
        "passed: v_add_u32 v1, 1, v1",
        "s_lshl4_add_u32 s29, s29, 1",
        "join: s_cbranch_join s28",
    )
    np.testing.assert_array_equal(wave.v[1], np.where(enabled(mask), 1, 2) * enabled(0xFF))
    assert (wave.s[29], wave.mode) == (order, mode)


def test_forks_nest_on_a_stack_in_the_first_sgprs(wave):
    wave.set64(wave.s, 30, 0xFFFF)
    wave.set64(wave.s, 32, SOME_LANES)
    wave.run(
        "s_cbranch_i_fork s[30:31], outer",
        "v_add_u32 v1, 100, v1",
        "s_branch join",
        "outer: s_getreg_b32 s29, hwreg(HW_REG_MODE, 29, 3)",
        "s_cbranch_i_fork s[32:33], inner",
        "v_add_u32 v1, 10, v1",
        "inner: v_add_u32 v1, 1, v1",
        "s_cbranch_join s29",
        "join: s_cbranch_join s28",
    )
    np.testing.assert_array_equal(
        wave.v[1], np.where(LANE < 16, 11 - 10 * enabled(SOME_LANES), 100)
    )
    assert (wave.s[29], wave.get64(wave.s, 0)) == (1, ALL_LANES ^ 0xFFFF)


@pytest.mark.covers("s_endpgm")
def test_nothing_runs_after_endpgm(wave):
    memory = np.zeros(2, np.uint32)
    wave.set64(wave.s, 10, wave.address_of(memory))
    wave.v[1], wave.v[2] = 0, 7
    stores = [build("global_store_dword", v(1), v(2), s(10, 2), offset=n) for n in (0, 4)]
    wave.run(stores[0], build("s_endpgm"), stores[1])
    assert (wave.finished, memory.tolist()) == (False, [7, 0])


def test_barrier_waits_for_all_waves_that_have_not_ended():
    results = np.zeros(192, np.uint32)
    kernel = load_kernel(
        """
        v_cmp_le_u32 vcc, 192, v0
        s_cbranch_vccz stay
        s_endpgm
        stay: v_lshlrev_b32 v1, 2, v0
        ds_write_b32 v1, v0
        s_waitcnt 0
        s_barrier
        v_sub_u32 v2, 4 * 191, v1
        ds_read_b32 v2, v2
        s_mov_b32 s8, RESULTS & 0xffffffff
        s_mov_b32 s9, RESULTS >> 32
        s_waitcnt 0
        global_store_dword v1, v2, s[8:9]
        """,
        {"RESULTS": results},
        group_segment_fixed_size=1024,
    )
    kernel.launch(grid=1, block=256)
    np.testing.assert_array_equal(results, np.arange(192)[::-1])


def state_of(wave):
    return wave.s.copy(), wave.v.copy(), wave.exec, wave.vcc, wave.scc, wave.m0, wave.mode


IDLE = [
    *(("s_nop", 15), ("s_waitcnt", 0), ("s_sleep", 127), ("s_setprio", 3), ("s_barrier",)),
    *(("s_wakeup",), ("s_icache_inv",), ("s_incperflevel", 1), ("s_decperflevel", 1)),
    *(("s_ttracedata",), ("s_sethalt", 0), ("s_setkill", 0), ("s_trap", 3), ("s_sendmsg", 1)),
    *(("v_nop",), ("v_clrexcp",), ("ds_nop",)),
]


@pytest.mark.parametrize(("mnemonic", "operands"), [covering(name, rest) for name, *rest in IDLE])
def test_lone_wave_goes_on_unchanged(wave, mnemonic, operands):
    wave.s[:40], wave.v[:32], wave.exec, wave.vcc, wave.scc = noise(40), noise((32, 64)), 5, 6, 1
    before = state_of(wave)
    wave.run(build(mnemonic, *operands))
    assert wave.finished
    np.testing.assert_equal(state_of(wave), before)


@pytest.mark.parametrize(
    ("mnemonic", "operand", "kind", "message"),
    [
        covering("s_trap", 2, "trap", "aborted"),
        covering("s_trap", 0x107, "trap", "trap 7"),
        covering("s_setkill", 1, "trap", "killed"),
        covering("s_sethalt", 1, "hang", "halted"),
        covering("s_sendmsghalt", 1, "hang", "halted"),
    ],
)
def test_wave_stops_at_the_instruction(wave, mnemonic, operand, kind, message):
    with faults(kind, f"{mnemonic}: .*{message}") as raised:
        wave.run(MARK, build(mnemonic, operand))
    assert raised.value.pc == wave.start + 4


@pytest.mark.covers("s_setvskip")
@pytest.mark.parametrize(("bit", "skips"), [(3, True), (2, False), (35, True)])
def test_vskip_skips_vector_instructions_only(wave, bit, skips):
    memory, wave.s[9], wave.lds_size, wave.v[4:8] = np.zeros(1, np.uint32), bit, 4, 9
    wave.set64(wave.s, 10, wave.address_of(memory))
    wave.run(
        "ds_write_b32 v1, v1",
        "s_setvskip 8, s9",
        "s_getreg_b32 s12, hwreg(HW_REG_MODE, 28, 1)",
        "v_mov_b32 v4, 0",
        "ds_read_b32 v5, v1",
        "v_cmp_eq_u32 vcc, v0, v0",
        "global_store_dword v1, v6, s[10:11]",
        "s_setvskip 0, 0",
        "v_mov_b32 v7, 0",
    )
    assert wave.v[4:8, 0].tolist() == [9 * skips, 9 * skips, 9, 0]
    assert (wave.s[12], wave.vcc == 0, memory[0] == 0) == (skips,) * 3
