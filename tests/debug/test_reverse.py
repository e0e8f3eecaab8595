"""Going backwards, and that every replay is the same run."""

import numpy as np
import pytest

import gcnsim
from gcnsim.debug import timeline
from tests.support.debugging import state
from tests.support.hostcalls import PROTOCOL, with_rocm

MEMORY = "arg0", "lds[0]@4"


def test_the_waves_take_turns_as_in_a_launch_on_one_thread_wherever_it_stops(tickets):
    drawn = np.zeros(9, np.uint32)
    with gcnsim.debug(tickets, drawn, grid=2, block=256, threads=2) as debugger:
        debugger.select(3)
        debugger.step(1000)
        debugger.step(7, reverse=True)
        debugger.break_at("draw")
        while debugger.resume().reason != "end":
            pass
        tickets.launch(drawn, grid=2, block=256, threads=1)
        assert debugger.evaluate("arg0").tolist() == drawn.tolist()
    assert drawn[2] != 0x030405  # which it would be had each wave run alone


def test_each_step_back_finds_the_state_that_was_there(tickets):
    with gcnsim.debug(tickets, np.zeros(9, np.uint32), grid=2, block=256) as debugger:
        debugger.break_at("keep", wave=5)
        debugger.resume()
        debugger.breakpoints.clear()
        states = []
        while debugger.stop.reason != "wave-end":
            states.append((debugger.instructions, state(debugger, *MEMORY)))
            debugger.step()
        assert len(states) == 7
        for expected in reversed(states):
            debugger.step(reverse=True)
            assert (debugger.instructions, state(debugger, *MEMORY)) == expected


def test_reverse_continue_meets_the_hits_in_the_opposite_order_however_far_apart(tickets):
    with gcnsim.debug(tickets, np.zeros(13, np.uint32), grid=3, block=256) as debugger:
        debugger.break_at("draw", wave=1)
        debugger.break_at("leave", wave=10)
        states = []
        while debugger.resume().reason != "end":
            states.append(state(debugger, *MEMORY))
        assert len(states) == 4
        assert debugger.instructions > 1 << 17  # more than two of its windows
        for expected in reversed(states):
            assert debugger.resume(reverse=True).reason == "breakpoint"
            assert state(debugger, *MEMORY) == expected
        assert (debugger.resume(reverse=True).reason, debugger.instructions) == ("start", 0)


def test_no_moment_is_lost_between_the_windows_of_a_search(divergent, monkeypatch):
    monkeypatch.setattr(timeline, "_FIRST_WINDOW", 1)
    divergent.step(60)
    divergent.step(57, reverse=True)
    assert divergent.instructions == 3
    divergent.step(57, reverse=True)
    assert divergent.instructions == 0
    with pytest.raises(gcnsim.Error, match="no earlier instruction"):
        divergent.step(reverse=True)


def test_a_watchpoint_in_reverse_stops_before_the_store(divergent):
    divergent.resume()
    divergent.watch("c[70]")
    [hit] = divergent.resume(reverse=True).hits
    assert (hit.wave, hit.old, hit.new) == (1, 0, 70.5)
    assert (divergent.wave.number, divergent.wave.pc, divergent.evaluate("c[70]")) == (1, hit.pc, 0)
    assert divergent.resume().hits == (hit,)


def test_a_replay_starts_from_the_arrays_as_they_were(divergent, abc):
    abc[0][:] = -1
    divergent.restart()
    divergent.resume()
    assert divergent.evaluate("c[7]") == 7.5
    assert not abc[2].any()


def test_a_breakpoint_at_the_start_is_hit_on_restarting_and_in_reverse(divergent):
    divergent.break_at("divergent", wave=0)
    assert divergent.resume().reason == "end"
    assert divergent.resume(reverse=True).reason == "breakpoint"
    assert divergent.restart().reason == "breakpoint"
    assert divergent.instructions == 0


HOSTCALLS = (
    PROTOCOL
    + r"""
__device__ int launches;
extern "C" __global__ void talk(u64 *out) {
    launches++;
    int *block = (int *)malloc(4);
    out[0] = (u64)block;
    printf("asking\n");
    out[1] = __ockl_hostcall_preview(9, 7, 0, 0, 0, 0, 0, 0, 0)[0];
}
extern "C" __global__ void ask() { __ockl_hostcall_preview(9, 7, 0, 0, 0, 0, 0, 0, 0); }
"""
)


@pytest.mark.sweep
def test_a_replay_repeats_no_service_and_sees_no_later_launch():
    module, replies = gcnsim.load(with_rocm(HOSTCALLS)), iter([11, 22])
    services = {9: lambda *_: next(replies)}
    out = np.zeros(2, np.uint64)
    module["talk"].launch(out, grid=1, block=1, services={9: lambda *_: 0})
    with gcnsim.debug(module["talk"], out, grid=1, block=1, services=services) as debugger:
        first = debugger.resume().run
        results = debugger.evaluate("arg0").tolist()
        assert (first.stdout, results[1]) == ("asking\n", 11)
        module["talk"].launch(out, grid=1, block=1, services=services)
        assert out[0] == results[0]  # a block that the module's own heap no longer has
        debugger.restart()
        assert debugger.stdout == ""
        again = debugger.resume().run
        assert (again.stdout, again.instructions) == (first.stdout, first.instructions)
        assert (debugger.evaluate("arg0").tolist(), debugger.evaluate("launches")) == (results, 2)


def test_an_exception_in_a_service_reaches_the_caller_and_the_past_stays_open():
    kernel = gcnsim.load(with_rocm(HOSTCALLS))["ask"]
    with gcnsim.debug(kernel, grid=1, block=1, services={9: lambda *_: 1 // 0}) as debugger:
        with pytest.raises(ZeroDivisionError):
            debugger.resume()
        end = debugger.instructions
        debugger.step(reverse=True)
        assert debugger.instructions == end - 2  # from within the instruction that rang the bell
