"""Running forwards, to breakpoints and watchpoints."""

import gc
import threading

import numpy as np
import pytest

import gcnsim
from tests.support.kernels import assembly, example

LOOP = "divergent+0x64"


def stops(debugger, **options):
    while (stop := debugger.resume(**options)).reason not in ("end", "start"):
        yield stop


def test_it_starts_before_the_first_instruction(divergent):
    assert (divergent.stop.reason, divergent.instructions) == ("start", 0)
    assert divergent.wave.pc == example("divergent.s").info.entry
    assert [wave.number for wave in divergent.waves] == [0, 1, 2, 3]
    assert divergent.waves[2]["v0"].tolist() == list(range(128, 192))


def test_it_computes_what_a_launch_does_and_leaves_the_arrays_alone(divergent, abc):
    a, b, c = abc
    run = divergent.resume().run
    assert not c.any()
    assert divergent.evaluate("c").tolist() == [*(a + b)[:500], *[0] * 12]
    plain = example("divergent.s").launch(*abc, 500, grid=2, block=256)
    assert run.instructions == divergent.instructions == plain.instructions
    with pytest.raises(gcnsim.Error, match="the launch is over"):
        divergent.resume()


def test_a_breakpoint_is_hit_as_often_as_its_instruction_is_counted(divergent, abc):
    divergent.break_at(LOOP)
    hits = [stop.hits[0] for stop in stops(divergent)]
    run = example("divergent.s").launch(*abc, 500, grid=2, block=256, count=True)
    assert len(hits) == run.counts[hits[0].pc] == 64
    assert [hit.wave for hit in hits] == np.repeat(range(8), 8).tolist()


@pytest.mark.parametrize("wave", [5, "5", "(1,0,0)/1", "1/1"])
def test_a_breakpoint_for_one_wave(divergent, wave):
    divergent.break_at(LOOP, wave=wave)
    masks = [(divergent.wave.number, int(divergent.wave["exec"])) for _ in stops(divergent)]
    assert masks == [(5, 0x0101010101010101 * (0xFF << trip & 0xFF)) for trip in range(8)]


def test_waves_are_numbered_along_x_then_y_then_z():
    kernel = assembly("s_endpgm", system_sgpr_workgroup_id_y=1, system_sgpr_workgroup_id_z=1)
    with gcnsim.debug(kernel, grid=(2, 3, 4), block=128) as debugger:
        debugger.break_at("k", wave="(1,2,3)/1")
        debugger.resume()
        wave = debugger.wave
        assert (wave.number, wave.workgroup, wave.index) == (47, (1, 2, 3), 1)
        assert [wave["s2"], wave["s3"], wave["s4"], wave["v0"][0]] == [1, 2, 3, 64]


def test_a_condition_on_lanes_looks_only_at_those_that_are_active(divergent):
    divergent.break_at(LOOP, condition="$v0 == 130")  # which makes three trips
    assert [stop.hits[0].wave for stop in stops(divergent)] == [2, 2, 2]


def test_breakpoints_can_be_disabled_and_deleted(divergent):
    first, second = divergent.break_at(LOOP), divergent.break_at(LOOP, wave=1)
    first.enabled = False
    assert [hit.breakpoint for hit in divergent.resume().hits] == [second]
    first.enabled = True
    assert [hit.breakpoint for hit in divergent.resume().hits] == [first, second]
    divergent.breakpoints.clear()
    assert divergent.resume().reason == "end"


@pytest.mark.parametrize(
    ("location", "wave", "message"),
    [
        ("divergent+4", None, "in the middle of an instruction"),
        ("divergent+2", None, "in the middle of an instruction"),
        (0, None, "there is no code at"),
        ("divergant", None, "divergent"),
        ("divergent.s:40", None, "build it with -g"),
        ("", None, "give a location"),
        (LOOP, 8, "waves 0 to 7"),
        (LOOP, "(2,0,0)/0", r"the grid has \(2,1,1\) workgroups of 4 waves"),
        (LOOP, -1, "a wave is a number"),
    ],
)
def test_a_breakpoint_that_could_never_be_hit_is_refused(divergent, location, wave, message):
    with pytest.raises(gcnsim.Error, match=message):
        divergent.break_at(location, wave=wave)
    assert not divergent.breakpoints


def test_a_condition_that_fails_stops_the_run_and_can_be_mended(divergent):
    with pytest.raises(gcnsim.Error, match="no register, argument or variable nn"):
        divergent.break_at(LOOP, condition="nn > 1")
    point = divergent.break_at(LOOP, wave=3, condition="c[1000] > 0")
    with pytest.raises(gcnsim.Error, match="condition of breakpoint 1: there is no element 1000"):
        divergent.resume()
    point.condition = None
    assert divergent.wave.number == 3
    assert divergent.resume().reason == "breakpoint"


def test_watching_global_memory(divergent):
    divergent.watch("c[300]@2")
    [hit] = divergent.resume().hits
    assert (hit.wave, hit.old.tolist(), hit.new.tolist()) == (4, [0, 0], [300.5, 301.5])
    assert divergent.wave.pc == hit.pc + 8
    assert divergent.resume().reason == "end"


def test_watching_one_lane_of_a_wave_that_has_not_started(divergent):
    divergent.watch("$v4[2]", wave=6)
    changes = [(stop.hits[0].wave, stop.hits[0].new) for stop in stops(divergent)]
    assert changes == [(6, trips) for trips in (2, 3, 2, 1, 0)]


def test_a_watched_register_is_not_that_of_the_next_wave_in_its_place(divergent):
    divergent.watch("$s6", wave=3)  # the last of its workgroup to end
    assert [stop.hits[0].new for stop in stops(divergent)] == [500]


def test_watching_lds_sees_every_wave_of_the_workgroup_and_no_other(tickets):
    with gcnsim.debug(tickets, np.zeros(16, np.uint32), grid=2, block=192) as debugger:
        debugger.watch("lds[0]@3", wave=4)
        assert sorted(stop.hits[0].wave for stop in stops(debugger)) == [3, 4, 5]


def test_scratch_is_read_and_watched_by_lane():
    kernel = assembly(
        """s_add_u32 flat_scratch_lo, s2, s5
        s_addc_u32 flat_scratch_hi, s3, 0
        v_mov_b32 v1, 8
        v_add_u32 v2, 100, v0
        scratch_store_dword v1, v2, off
        s_endpgm""",
        private_segment_fixed_size=32,
        user_sgpr_flat_scratch_init=1,
        system_sgpr_private_segment_wavefront_offset=1,
    )
    with gcnsim.debug(kernel, grid=1, block=128) as debugger:
        debugger.watch("scratch[8][5]", wave=1)
        assert debugger.resume().hits[0].new == 169
        assert debugger.evaluate("scratch[8]").tolist() == list(range(164, 228))
        assert debugger.evaluate("(scratch[4]@2)[7][1]") == 171
        assert debugger.evaluate(f"mem[{2 << 48} + 8][0]") == 164
        with pytest.raises(gcnsim.Error, match="outside a lane's scratch, which has 32"):
            debugger.evaluate("scratch[30]")


@pytest.mark.parametrize(
    ("expression", "message"),
    [("n", "never changes"), ("mem[8]", "no buffer holds"), ("c[0]@20000", "at most 65,536")],
)
def test_what_cannot_be_watched(divergent, expression, message):
    with pytest.raises(gcnsim.Error, match=message):
        divergent.watch(expression)


def test_python_is_not_called_for_instructions_and_waves_that_do_not_matter(tickets, monkeypatch):
    from gcnsim.debug.replay import Replay

    calls, attend = [], Replay._attend
    monkeypatch.setattr(Replay, "_attend", lambda *given: calls.append(1) or attend(*given))
    with gcnsim.debug(tickets, np.zeros(64, np.uint32), grid=8, block=256, check=True) as debugger:
        debugger.break_at("waste", wave=31)
        debugger.watch("arg0[63]")
        debugger.watch("$s20")
        assert debugger.resume().reason == "breakpoint"
        assert debugger.instructions > 500_000
    assert len(calls) == 2


def test_a_debug_trap_is_a_breakpoint():
    kernel = assembly("s_mov_b32 s4, 0xbf920003\ns_trap 3\ns_endpgm")
    with gcnsim.debug(kernel, grid=1, block=128) as debugger:
        assert [stop.hits[0].wave for stop in stops(debugger)] == [0, 1]
        debugger.resume(reverse=True)
        listing = debugger.disassemble()
        assert (listing[debugger.wave.pc], len(listing) >= 3) == ("s_trap 3", True)


def test_a_timed_launch_is_refused(abc):
    with pytest.raises(gcnsim.LaunchError, match="timed launch cannot be debugged"):
        gcnsim.debug(example("divergent.s"), *abc, 500, grid=2, block=256, timing=True)


def test_a_debugger_that_is_dropped_or_closed_leaves_no_thread(abc):
    def replays():
        return [each for each in threading.enumerate() if each.name == "gcnsim replay"]

    gc.collect()
    before = replays()
    kept, dropped = (
        gcnsim.debug(example("divergent.s"), *abc, 500, grid=2, block=256) for _ in range(2)
    )
    for debugger in (kept, dropped):
        debugger.step(9)
        debugger.step(reverse=True)
    del dropped, debugger
    kept.close()
    assert replays() == before
    assert kept.wave["s6"] == 500
    with pytest.raises(gcnsim.Error, match="closed"):
        kept.step()
