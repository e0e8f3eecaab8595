"""Steps by instruction and by line, waves that take turns, and backtraces."""

import numpy as np
import pytest

import gcnsim
from tests.support.debugging import CALLS
from tests.support.kernels import assembly, example, opencl


def calls(optimisation):
    kernel = opencl(CALLS, "-g", optimisation)["calls"]
    return gcnsim.debug(kernel, np.arange(64, dtype=np.int32), 2, grid=1, block=64, stack=1024)


def frames(debugger):
    return [(frame.function, frame.line) for frame in debugger.backtrace()]


def lines(debugger, count, **options):
    for _ in range(count):
        debugger.step(by="line", **options)
        yield debugger.backtrace()[0].line


def test_steps_follow_the_trace(divergent, abc):
    trace = gcnsim.trace(example("divergent.s"), *abc, 500, grid=2, block=256, waves=2)
    divergent.select(2)
    for entry in trace:
        assert (divergent.wave.pc, divergent.wave["exec"]) == (entry.pc, entry.exec)
        stop = divergent.step()
    assert (stop.reason, divergent.wave.state) == ("wave-end", "ended")
    with pytest.raises(gcnsim.Error, match="wave 2 has ended"):
        divergent.step()


def test_a_step_past_a_barrier_lets_the_others_run_and_ignores_their_breakpoints(tickets):
    with gcnsim.debug(tickets, np.zeros(8, np.uint32), grid=1, block=192) as debugger:
        debugger.break_at("meet")
        debugger.resume()
        first, barrier = debugger.wave.number, debugger.wave.pc
        assert debugger.step().reason == "step"
        assert (debugger.wave.number, debugger.wave.pc) == (first, barrier + 4)
        assert {wave.pc for wave in debugger.waves} == {barrier + 4}


def test_a_wave_that_waits_at_a_barrier_is_shown_there_and_steps_past_it(tickets):
    with gcnsim.debug(tickets, np.zeros(8, np.uint32), grid=1, block=192) as debugger:
        debugger.break_at("meet")
        first = debugger.resume().hits[0]
        debugger.resume()
        assert (debugger.select(first.wave).state, debugger.wave.pc) == ("waiting", first.pc)
        debugger.step()
        assert (debugger.wave.state, debugger.wave.pc) == ("running", first.pc + 4)


@pytest.mark.parametrize("padding", [0, 1])
def test_a_wave_between_turns_is_shown_at_its_next_instruction(padding):
    # `head` is translated after `tail`, and is joined to it by a record of no instruction.
    kernel = assembly(
        f"""{"s_nop 0" * padding}
        s_getpc_b64 s[4:5]
        s_add_u32 s4, s4, 12
        s_addc_u32 s5, s5, 0
        s_branch tail
        head: s_add_u32 s6, s6, 1
        tail: s_setpc_b64 s[4:5]"""
    )
    with gcnsim.debug(kernel, grid=1, block=128) as debugger:
        tail = debugger.wave.pc + 20 + 4 * padding
        debugger.break_at("k", wave=1)
        debugger.resume()
        in_the_loop = debugger.instructions - 4 - padding
        assert debugger.select(0).pc == tail - 4 * (in_the_loop % 2)


def test_a_wave_that_is_not_resident_cannot_be_selected(divergent):
    with pytest.raises(gcnsim.Error, match="wave 5 is not resident"):
        divergent.select(5)


def test_calls_in_assembly():
    kernel = assembly(
        """s_call_b64 s[4:5], outer
        s_endpgm
        .type outer,@function
        outer: s_call_b64 s[6:7], inner
        s_setpc_b64 s[4:5]
        .type inner,@function
        inner: s_mov_b64 s[8:9], s[6:7]
        s_setpc_b64 s[8:9]"""
    )
    with gcnsim.debug(kernel, grid=1, block=64) as debugger:
        entry = debugger.wave.pc

        def stack():
            return [(frame.function, frame.pc - entry) for frame in debugger.backtrace()]

        debugger.step(2, by="line")  # there are none, so instructions
        assert stack() == [("inner", 16), ("outer", 8), ("k", 0)]
        debugger.finish()
        assert stack() == [("outer", 12), ("k", 0)]
        debugger.step(over=True, reverse=True)
        assert stack() == [("outer", 8), ("k", 0)]
        debugger.finish(reverse=True)
        debugger.step(over=True)
        assert stack() == [("k", 4)]
        with pytest.raises(gcnsim.Error, match="no call to finish"):
            debugger.finish()


def test_next_and_step_follow_the_source_in_both_directions():
    with calls("-O0") as debugger:
        assert list(lines(debugger, 4, over=True)) == [12, 14, 15, 16]
        assert list(lines(debugger, 2, over=True, reverse=True)) == [15, 14]
        assert list(lines(debugger, 3)) == [2, 3, 14]  # past the prologue, as in gdb
        assert list(lines(debugger, 2, reverse=True)) == [3, 2]


def test_next_goes_back_by_one_line_from_the_end(abc):
    kernel = example("divergent.s", "-g")
    with gcnsim.debug(kernel, *abc, 500, grid=2, block=256) as debugger:
        debugger.resume()
        assert list(lines(debugger, 2, over=True, reverse=True)) == [49, 47]


def test_a_backtrace_through_recursion_and_finishing_each_call():
    with calls("-O0") as debugger:
        debugger.break_at("test.cl:7")
        debugger.resume()
        assert frames(debugger) == [("recurse", 7), ("recurse", 8), ("recurse", 8), ("calls", 15)]
        debugger.breakpoints.clear()
        lanes = np.arange(64)
        expected = lanes * lanes ^ lanes >> 3
        for n in range(3):
            debugger.finish()
            assert len(frames(debugger)) == 3 - n
            assert debugger.wave["v0"].tolist() == expected.tolist()  # the ABI's result
            expected = expected * 3 + n + 1


def test_next_over_a_recursive_call_stays_in_its_frame_unless_a_breakpoint_is_hit():
    with calls("-O0") as debugger:
        point = debugger.break_at("8")
        debugger.resume()
        assert debugger.step(by="line", over=True).reason == "breakpoint"
        assert len(frames(debugger)) == 3
        point.enabled = False
        debugger.step(by="line", over=True)
        assert frames(debugger) == [("recurse", 9), ("recurse", 8), ("calls", 15)]


def test_inlined_calls_are_frames():
    with calls("-O2") as debugger:
        debugger.break_at("mix")
        debugger.resume()
        assert frames(debugger)[1:] == [("calls", 14)]
        assert [frame.inlined for frame in debugger.backtrace()] == [True, False]
        debugger.finish()
        assert [function for function, _ in frames(debugger)] == ["calls"]
        debugger.resume()
        assert frames(debugger)[1:] == [("recurse", 7), *[("recurse", 8)] * 2, ("calls", 15)]


def test_next_passes_over_inlined_calls_and_step_enters_them():
    with calls("-O2") as debugger:
        seen = set()
        while debugger.step(by="line", over=True).reason == "step":
            seen.add(*frames(debugger))
        assert {line for _, line in seen} >= {12, 14, 15, 16}
        assert {function for function, _ in seen} == {"calls"}
        debugger.restart()
        assert {2, 3} <= set(lines(debugger, 8))


def test_a_line_without_code_stands_for_the_next():
    with calls("-O0") as debugger:
        debugger.break_at("test.cl:13")
        debugger.resume()
        assert frames(debugger) == [("calls", 14)]
        with pytest.raises(gcnsim.Error, match="no code comes from line 99"):
            debugger.break_at("99")
        with pytest.raises(gcnsim.Error, match=r"did you mean test\.cl"):
            debugger.break_at("tset.cl:2")
