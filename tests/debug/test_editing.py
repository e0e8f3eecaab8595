"""`set`, with the past and the future that follow from it, and watchpoints for reads."""

import numpy as np
import pytest

import gcnsim
from tests.debug.test_variables import LOADED, stopped
from tests.support.kernels import example

ADD = "divergent+0x70"  # v_add_f32 v2, v2, v3


def at_the_addition(debugger):
    point = debugger.break_at(ADD, wave=5)
    debugger.resume()
    del debugger.breakpoints[point.number]
    return debugger


def test_a_register_that_was_set_reaches_the_result_in_every_replay(divergent, abc):
    at_the_addition(divergent).assign("$v3.f32[0]", 1000)
    assert divergent.resume().reason == "end"
    assert divergent.evaluate("c[320]") == 1320
    at_the_end = divergent.instructions

    divergent.watch("c[320]")
    [hit] = divergent.resume(reverse=True).hits
    assert (hit.old, hit.new) == (0, 1320)
    divergent.breakpoints.clear()
    divergent.resume(reverse=True)
    assert divergent.resume().reason == "end"
    assert (divergent.evaluate("c[320]"), divergent.instructions) == (1320, at_the_end)
    assert not abc[2].any()


def test_going_back_undoes_it_and_starting_again_forgets_it(divergent):
    at_the_addition(divergent).assign("b[511]", -1)
    divergent.step(reverse=True)
    assert divergent.evaluate("b[511]") == 0.5
    divergent.step()
    assert divergent.evaluate("b[511]") == -1
    divergent.restart()
    divergent.resume()
    assert divergent.evaluate("b[511]") == 0.5


def test_setting_in_the_past_drops_what_was_set_later(divergent):
    at_the_addition(divergent).assign("b[511]", -1)
    divergent.step(2, reverse=True)
    divergent.assign("b[510]", "b[0] * 4")
    divergent.resume()
    assert divergent.evaluate("b[510]@2").tolist() == [2, 0.5]


def test_what_the_user_sets_trips_no_watchpoint(divergent):
    at_the_addition(divergent).watch("b[511]")
    divergent.assign("b[511]", -1)
    assert divergent.resume().reason == "end"
    assert divergent.resume(reverse=True).reason == "start"


def test_a_variable_is_set_in_the_chosen_lane_or_in_all():
    with stopped("last") as debugger:
        debugger.assign("sum", "i * 1000")
        debugger.lane = 2
        debugger.assign("body.place[1]", 0.125)
        debugger.assign("tile[3]", -1)
        debugger.lane = None
        assert debugger.evaluate("body.place[1]")[1:4].tolist() == [386, 0.125, 390]
        assert debugger.evaluate("tile[3]") == -1
        debugger.breakpoints.clear()
        debugger.resume()
        assert debugger.evaluate("arg0[255]") == pytest.approx(255_000, abs=100)


@pytest.mark.parametrize(
    ("target", "value", "words"),
    [
        ("$pc", 4, "cannot be set"),
        ("n", 4, "cannot be set"),
        ("$mode", 0, "translated"),
        ("$scc", 2, "0 or 1"),
        ("$s4", 0.5, "no whole number"),
        ("$s4", 1 << 32, "does not fit in 32 bits"),
        ("$s4", "$v0", "a value for each lane"),
        ("c[512]", 0, "no element 512"),
        ("lds[0]", 0, "outside the workgroup's LDS"),
        ("mem[8]", 0, "no buffer"),
    ],
)
def test_what_cannot_be_set(divergent, target, value, words):
    with pytest.raises(gcnsim.Error, match=words):
        at_the_addition(divergent).assign(target, value)


def test_a_read_stops_after_its_load_and_before_it_in_reverse(divergent):
    divergent.watch("a[400]", reads=True)
    [hit] = divergent.resume().hits
    assert (hit.wave, hit.new) == (6, 400)
    assert divergent.disassemble(hit.pc)[hit.pc].startswith("global_load_dword")
    assert divergent.resume().reason == "end"
    divergent.resume(reverse=True)
    assert (divergent.wave.number, divergent.wave.pc) == (6, hit.pc)


def test_memory_that_is_only_written_or_masked_off_is_not_read(divergent):
    divergent.watch("c[3]", reads=True)
    divergent.watch("a[500]", reads=True)
    assert divergent.resume().reason == "end"


def test_reads_of_lds_of_scratch_and_by_scalar_loads():
    with stopped("looping") as debugger:
        debugger.breakpoints.clear()
        debugger.lane = 4
        debugger.watch("vector.w", reads=True)
        debugger.watch("tile[69]", reads=True)
        assert {debugger.resume().hits[0].new for _ in range(2)} == {LOADED[4], LOADED[5] + 0.25}
    bodies = np.arange(64, dtype=np.float32).reshape(16, 4)
    with gcnsim.debug(
        example("nbody.cl"), bodies, bodies.copy(), 8, 1.0, grid=1, block=4
    ) as debugger:
        debugger.watch("arg0[25]", reads=True)
        [hit] = debugger.resume().hits
        assert hit.new == 25
