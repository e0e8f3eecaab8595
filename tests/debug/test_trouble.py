"""Faults, hangs, findings and Ctrl-C leave the state as it was."""

import signal

import numpy as np
import pytest

import gcnsim
from tests.support.kernels import assembly, example

UNWAITED = """
    s_load_dwordx2 s[2:3], s[0:1], 0
    v_lshlrev_b32 v1, 2, v0
    s_waitcnt lgkmcnt(0)
    global_load_dword v2, v1, s[2:3]
    v_add_u32 v2, 1000, v2
    s_waitcnt vmcnt(0)
    global_store_dword v1, v7, s[2:3]
    s_endpgm
"""


def test_a_fault_stops_at_its_instruction_with_the_message_of_a_launch(abc):
    kernel, arguments = example("divergent.s"), (*abc[:2], abc[2][:300], 500)
    with pytest.raises(gcnsim.KernelFault) as raised:
        kernel.launch(*arguments, grid=2, block=256, threads=1)
    with gcnsim.debug(kernel, *arguments, grid=2, block=256) as debugger:
        fault, wave = debugger.resume().fault, debugger.wave
        assert str(fault) == str(raised.value)
        assert (wave.number, wave.state, wave.pc) == (4, "faulted", fault.pc)
        assert wave["v1"][44] == 1200
        debugger.step(reverse=True)
        assert (debugger.wave.state, debugger.wave.pc) == ("running", fault.pc - 4)
        assert debugger.step(2).fault.pc == fault.pc


@pytest.mark.parametrize("before", ["", "s_mov_b32 s4, 7"])
def test_an_instruction_that_cannot_run(before):
    with gcnsim.debug(assembly(f"{before}\ns_trap 2"), grid=1, block=64) as debugger:
        stop = debugger.resume() if before else debugger.stop
        assert (stop.fault.kind, debugger.wave.pc) == ("trap", stop.fault.pc)
        assert [frame.function for frame in debugger.backtrace()] == ["k"]
        if before:
            debugger.step(reverse=True)
            assert debugger.wave.pc == stop.fault.pc - 4
        else:
            assert debugger.resume(reverse=True).reason == "fault"


def test_the_report_of_a_hang_does_not_disturb_lds():
    text = (
        "v_mov_b32 v1, 0\nv_mov_b32 v2, 1\nds_write_b32 v1, v1\n1: ds_add_u32 v1, v2\ns_branch 1b"
    )
    kernel = assembly(text, group_segment_fixed_size=4)
    with gcnsim.debug(kernel, grid=1, block=64, max_instructions=103) as debugger:
        fault = debugger.resume().fault
        assert fault.kind == "hang"
        assert "loop" in str(fault)
        assert debugger.evaluate("lds[0]") == 50 * 64


def test_a_deadlock_is_proven_as_in_a_launch():
    kernel = assembly(
        "v_readfirstlane_b32 s4, v0\ns_cmp_eq_u32 s4, 64\n1: s_cbranch_scc1 1b\ns_barrier"
    )
    with gcnsim.debug(kernel, grid=1, block=128) as debugger:
        assert "proven deadlock" in str(debugger.resume().fault)
        assert [wave.state for wave in debugger.waves] == ["waiting", "running"]
        assert debugger.wave.number == 1


def test_each_finding_stops_it_once_and_before_its_instruction():
    kernel, data = assembly(UNWAITED), np.arange(256, dtype=np.uint32)
    with gcnsim.debug(kernel, data, grid=1, block=256, check=True) as debugger:
        [waitcnt] = debugger.resume().findings
        assert (waitcnt.kind, debugger.wave.pc) == ("waitcnt", waitcnt.pc)
        assert debugger.wave["v2"].tolist() == list(range(64))  # not yet overwritten
        [uninitialized] = debugger.resume().findings
        assert (uninitialized.kind, debugger.evaluate("arg0[5]")) == ("uninitialized", 5)
        run = debugger.resume().run
        assert run.findings == kernel.launch(data, grid=1, block=256, check=True).findings
        assert debugger.resume(reverse=True).findings == (uninitialized,)
        assert debugger.resume(reverse=True).findings == (waitcnt,)
        assert debugger.resume(reverse=True).reason == "start"
        assert debugger.resume().findings == (waitcnt,)


def test_a_finding_at_the_instruction_that_faults_comes_first():
    kernel = assembly("global_load_dword v1, v[2:3], off\ns_endpgm")
    with gcnsim.debug(kernel, grid=1, block=64, check=True) as debugger:
        assert debugger.step().findings[0].kind == "uninitialized"
        assert debugger.step().fault.kind == "memory-fault"


def test_ctrl_c_pauses_it_and_a_replay_that_is_interrupted_goes_nowhere(divergent, monkeypatch):
    from gcnsim.debug.replay import Replay

    def press_ctrl_c(replay, judge, advance=Replay.advance):
        signal.raise_signal(signal.SIGINT)
        advance(replay, judge)

    handler = signal.getsignal(signal.SIGINT)
    divergent.step(20)
    with monkeypatch.context() as patch:
        patch.setattr(Replay, "advance", press_ctrl_c)
        for options, reason in ({"reverse": True}, "step"), ({}, "interrupt"):
            with pytest.raises(KeyboardInterrupt):
                divergent.step(5, **options)
            assert divergent.stop.reason == reason
            assert divergent.instructions == 20 + (not options)
    assert signal.getsignal(signal.SIGINT) is handler
    assert divergent.resume().reason == "end"
