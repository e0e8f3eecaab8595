import sys

import numpy as np
import pytest

import gcnsim
from gcnsim.device import running
from tests.support.kernels import assembly, example, hip
from tests.support.terminal import on_a_terminal, pressing_ctrl_c
from tests.support.waiting import COUNTS_FOR_EVER, WAITS, hang_of

pytestmark = pytest.mark.sampled


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("style", [0, 1, 2], ids=["spinning", "sleeping", "counting"])
def test_a_workgroup_may_wait_for_a_later_one(style, threads):
    flags = np.array([0] * 20 + [1], np.int32)
    hip(WAITS)["relay"].launch(flags, style, grid=20, block=128, threads=threads)
    assert flags.tolist() == list(range(21, 0, -1))


@pytest.mark.parametrize("threads", [1, 3])
def test_as_many_workgroups_as_an_mi100_holds_can_meet_and_one_more_cannot(threads):
    """120 compute units of 40 wave slots hold two workgroups of 16 waves each."""
    meet, seen = hip(WAITS)["meet"], np.zeros(241, np.int32)
    meet.launch(np.zeros(1, np.int32), seen, grid=240, block=1024, threads=threads)
    assert seen.tolist() == [240] * 240 + [0]
    message = hang_of(meet, np.zeros(1, np.int32), seen, grid=241, block=1024, threads=threads)
    assert "proven deadlock" in message
    assert "looping meet+" in message
    assert "and 3597 more waves" in message
    assert "waiting meet+" in message
    assert "s_barrier" in message


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_short_workgroups_before_them_do_not_keep_a_full_device_from_meeting(threads):
    arrived = np.zeros(1, np.int32)
    hip(WAITS)["meet_late"].launch(arrived, 240, grid=1003, block=1024, threads=threads)
    assert arrived[0] == 240


def test_one_thread_gives_the_same_order_every_time_and_a_lock_excludes():
    def order(threads):
        out = np.zeros(25, np.int32)
        hip(WAITS)["lock"].launch(np.zeros(1, np.int32), out, grid=6, block=256, threads=threads)
        assert sorted(out[1:]) == list(range(0, 1536, 64))
        return out.tolist()

    assert order(1) == order(1)
    order(2)


def test_a_barrier_does_not_wait_for_waves_that_ended():
    kernel = assembly("v_cmp_gt_u32 vcc, 64, v0\ns_cbranch_vccz 1\ns_barrier\ns_endpgm")
    assert kernel.launch(grid=1, block=256).instructions == 4 + 3 * 3


def test_a_loop_that_changes_nothing_is_a_proven_deadlock():
    message = hang_of(assembly("1: s_xor_b32 s4, s4, 1\ns_branch 1b"), grid=10_000, block=64)
    assert "proven deadlock" in message


def test_a_long_quiet_loop_is_no_deadlock():
    kernel = assembly("""
        v_mov_b32 v9, 0
        1: v_add_u32 v9, 1, v9
        v_cmp_gt_u32 vcc, 100000, v9
        s_cbranch_vccnz 1b
        s_endpgm""")
    assert kernel.launch(grid=1, block=64).instructions == 300_002


@pytest.mark.parametrize("threads", [1, 2])
def test_the_budget_is_exact(threads):
    a, kernel = np.zeros(512, np.float32), example("divergent.s")
    options = {"grid": 8, "block": 64, "threads": threads}
    needed = kernel.launch(a, a, a, 512, **options).instructions
    kernel.launch(a, a, a, 512, **options, max_instructions=needed)
    message = hang_of(kernel, a, a, a, 512, **options, max_instructions=needed - 1)
    assert f"budget of {needed - 1} instructions" in message


@pytest.mark.parametrize("grid", [1, 5000])
def test_the_default_budget_is_for_each_workgroup(monkeypatch, grid):
    monkeypatch.setattr(running, "GROUP_BUDGET", 20_000_000)
    assert "default budget" in hang_of(assembly(COUNTS_FOR_EVER), grid=grid, block=64)


def test_many_short_workgroups_never_meet_the_default_budget(monkeypatch):
    monkeypatch.setattr(running, "GROUP_BUDGET", 100)
    assert assembly("s_nop 0\ns_endpgm").launch(grid=1000, block=64).instructions == 2000


@pytest.mark.parametrize("timing", [False, True])
def test_ctrl_c_ends_a_run(timing):
    kernel = assembly(COUNTS_FOR_EVER)
    hang_of(kernel, grid=1, block=64, max_instructions=10, timing=timing)  # to compile it
    with pytest.raises(KeyboardInterrupt), pressing_ctrl_c():
        kernel.launch(grid=2, block=64, timing=timing)


def test_a_long_run_shows_its_progress_on_a_terminal(tmp_path):
    loop = "s_mov_b32 s8, 0\n1: s_add_u32 s8, s8, 1\ns_bitcmp0_b32 s8, 20\ns_cbranch_scc1 1b"
    assembly(f"{loop}\ns_endpgm").module.save(tmp_path / "k")
    script = (
        "import gcnsim.engine.execute.execution as engine, gcnsim; engine._QUIET_SECONDS = 0\n"
        "gcnsim.load('k')['k'].launch(grid=3, block=64, threads=1)"
    )
    assert "/3 [" in on_a_terminal([sys.executable, "-c", script], cwd=tmp_path)


@pytest.mark.parametrize("check", [False, True])
def test_a_hang_shows_the_loop_its_exec_and_what_stopped_changing(check):
    kernel = assembly("""
        s_load_dwordx2 s[6:7], s[0:1], 0
        s_mov_b32 s8, 0
        v_and_b32 v4, 3, v0
        v_mov_b32 v5, 0
        s_waitcnt lgkmcnt(0)
        1: s_add_u32 s8, s8, 1
        global_atomic_inc v5, v4, s[6:7] offset:4
        v_mov_b32 v6, s8
        global_store_dword v5, v6, s[6:7]
        v_cmpx_ne_u32 vcc, 0, v4
        s_cbranch_execnz 1b
        s_endpgm""")
    trips = np.zeros(2, np.int32)
    message = hang_of(kernel, trips, grid=1, block=8, max_instructions=5 + 6 * 100, check=check)
    loop = message[message.index("  loop ") : message.index("  EXEC ")]
    assert len(loop.splitlines()) == 6
    assert "0x00000000000000ee on every trip" in message
    assert "still   v4[lane 1] = 0x1, v5[lane 1] = 0x0" in message
    assert "moving  s8, v6" in message
    assert trips[0] == 100  # finding the loop ran it no further on the user's memory


def test_sleeping_while_others_work_costs_no_budget_but_sleeping_for_ever_does(monkeypatch):
    monkeypatch.setattr(running, "GROUP_BUDGET", 100_000)
    flags = np.array([0] * 40 + [1], np.int32)
    hip(WAITS)["relay"].launch(flags, 3, grid=40, block=64, threads=1)
    assert flags[0] == 41
    sleeper = assembly("1: s_sleep 1\ns_add_u32 s4, s4, 1\ns_branch 1b")
    assert "default budget" in hang_of(sleeper, grid=5000, block=64)


@pytest.mark.parametrize("budget", [1, 2, 7, 40, 99])
def test_a_budget_ends_at_its_own_instruction_in_straight_code(budget):
    kernel = assembly("s_mov_b32 s8, 1\nv_mov_b32 v1, s8\n" * 50 + "s_endpgm")
    with pytest.raises(gcnsim.KernelFault) as caught:
        kernel.launch(grid=1, block=64, max_instructions=budget)
    assert caught.value.pc == kernel.info.entry + 4 * budget
