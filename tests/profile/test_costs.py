"""Listings, source lines, and the cost of instrumentation."""

import os

import numpy as np
import pytest

import gcnsim
import instrument
from tests.profile.workloads import LOOP, ONE_WAVE, SOURCE, profiled
from tests.support.kernels import assembly, built, example, opencl
from tests.support.rewriting import rewritten

VADD = {"grid": 2, "block": 256}


def vectors():
    return (*np.ones((3, 512), np.float32), 512)


def test_a_listing_has_what_ran_and_what_did_not():
    kernel = assembly("""
        s_mov_b32 s4, 10
        1: s_sub_u32 s4, s4, 1
        s_cmp_lg_u32 s4, 0
        s_cbranch_scc1 1b
        s_endpgm
        s_trap 2
        .size k, . - k
    """)
    listing = gcnsim.profile(kernel, grid=3, block=64).listing
    assert [entry.executions for entry in listing] == [3, 30, 30, 30, 3, 0]
    assert (listing[1].text, listing[5].text) == ("s_sub_u32 s4, s4, 1", "s_trap 2")
    assert [entry.target for entry in listing] == [None, None, None, listing[1].pc, None, None]


def test_data_among_the_code_hides_no_instruction_and_nor_does_a_short_symbol():
    kernel = assembly("""
        s_branch 1f
        .long 0xbe8400ff  // the first half of an s_mov_b32 with a literal
        1: s_nop 3
        .size k, . - k
        s_endpgm
    """)
    listing = gcnsim.profile(kernel, **ONE_WAVE).listing
    ran = [(entry.text, entry.function) for entry in listing if entry.executions]
    assert ran == [("s_branch 1", "k"), ("s_nop 3", "k"), ("s_endpgm", ".text")]


def test_called_functions_are_listed_and_other_kernels_are_not():
    module = opencl("""
        __attribute__((noinline)) int square(int x) { return x * x; }
        kernel void caller(global int *data) { data[0] = square(data[1]); }
        kernel void bystander(global int *data) { data[0] = 1; }
    """)
    profile = gcnsim.profile(module["caller"], np.zeros(2, np.int32), **ONE_WAVE)
    assert {entry.function for entry in profile.listing} == {"caller", "square"}
    assert sum(entry.cycles for entry in profile.listing) == profile.run.timing.wave_cycles
    assert "other code objects" not in str(profile)


def test_time_in_another_code_object_is_owned_up_to():
    library = """
        .text
        .globl slow
        .type slow,@function
        slow: .rept 1000
        s_nop 15
        .endr
        s_setpc_b64 s[30:31]
    """
    caller = (
        '__attribute__((visibility("default"))) void slow(void); kernel void k(void) { slow(); }'
    )
    module = gcnsim.load(built(caller, ".cl", "-Wl,-z,undefs"), built(library, ".s"))
    profile = gcnsim.profile(module["k"], **ONE_WAVE)
    listed = sum(entry.cycles for entry in profile.listing) / profile.run.timing.wave_cycles
    assert listed < 0.1
    assert f"{1 - listed:.1%} is in other code objects" in str(profile)


def test_the_hottest_line_is_the_one_that_chases_pointers():
    (number,) = (n for n, line in enumerate(SOURCE.splitlines(), 1) if "data[at];" in line)
    profile = profiled("chase", 50, grid=1)
    assert next(iter(profile.source_lines)) == f"test.cl:{number}"
    lines = str(profile).splitlines()
    first = next(n for n, line in enumerate(lines) if "executions" in line) + 1
    assert lines[first].split()[1:4] == ["200", "vector", "memory"]
    assert f"test.cl:{number}  global_load_dword" in lines[first]


def test_source_text_is_read_from_source_files_that_are_still_there(tmp_path):
    def profile_of(name):
        code = built(f'#line 2 "{tmp_path}/here.cl"\nkernel void k(void) {{}}', ".cl", "-g")
        module = gcnsim.load(code.replace(b"here.cl", name.encode()))
        return str(gcnsim.profile(module["k"], **ONE_WAVE))

    for name in ("here.cl", "key.pem"):
        (tmp_path / name).write_bytes(b"one\f\r\n  two \xff \r\n")
    os.mkfifo(tmp_path / "pipe.cl")
    assert profile_of("here.cl").endswith("100.0%  here.cl:2  two \ufffd")
    for name in ("gone.cl", "pipe.cl", "key.pem"):
        assert profile_of(name).endswith(f"100.0%  {name}:2")


def test_a_profile_is_a_launch():
    kernel, machine, (a, b, c, n) = example("vadd.cl"), gcnsim.Machine(), vectors()
    cold, warm = (gcnsim.profile(kernel, a, b, c, n, **VADD, timing=machine) for _ in range(2))
    assert (c == 2).all()
    assert cold.run.cycles == kernel.launch(a, b, c, n, **VADD, timing=gcnsim.Machine()).cycles
    assert warm.run.cycles < cold.run.cycles
    assert not cold.source_lines
    assert "need a build with -g" in str(cold)


def test_a_kernel_has_no_overhead_over_itself_and_the_arguments_stay_as_they_were():
    kernel, (a, b, c, n) = example("vadd.cl"), vectors()
    pair = gcnsim.profile_pair(kernel, kernel, a, b, c, n, **VADD)
    assert (pair.overhead, pair.attribution) == (0, None)
    assert (c == 1).all()
    assert "no address map" in str(pair)


def test_inserted_and_rewritten_code_is_charged_to_its_place_in_the_original():
    both = rewritten(LOOP)
    pair = gcnsim.profile_pair(both.original, both.other, **ONE_WAVE)
    parts = {part.original.pc: part for part in pair.attribution}
    after_insertion, split = parts[both.old("s_sub_u32")], parts[both.old("s5, 7")]

    # Each of 100 rounds gains 16 wait states and one instruction, of four cycles each.
    assert pair.overhead == pytest.approx(100 * 17 * 4, abs=4)
    assert {pc: part.inserted_cycles for pc, part in parts.items() if part.inserted} == {
        both.old("s_sub_u32"): 100 * 16 * 4
    }
    assert [entry.text for entry in after_insertion.inserted] == ["s_nop 15"]
    assert (split.original_cycles, split.copied_cycles, len(split.copies)) == (400, 800, 2)
    assert "+6,400 in inserted code, +400 in original instructions" in str(pair)


def test_code_that_only_the_other_kernel_runs_is_not_lost():
    both = rewritten(
        "+ s_call_b64 s[8:9], helper \n s_endpgm", shared="helper: s_nop 7 \n s_setpc_b64 s[8:9]"
    )
    pair = gcnsim.profile_pair(both.original, both.other, **ONE_WAVE)
    rest = pair.attribution[-1]
    assert rest.original is None
    assert rest.copies[0].text == "s_nop 7"
    assert "outside the original's code" in str(pair)


def test_every_cycle_of_an_instrumented_kernel_is_attributed_once():
    kernel = example("divergent.cl", "-g")
    patched = instrument.apply(kernel.module, "block-count")["divergent"]
    pair = gcnsim.profile_pair(kernel, patched, *vectors(), **VADD)
    parts = pair.attribution
    assert pair.overhead == pair.other.run.cycles - pair.original.run.cycles > 0
    attributed = sum(part.inserted_cycles + part.copied_cycles for part in parts)
    assert attributed == pair.other.run.timing.wave_cycles
    for part in parts:
        assert part.original.executions == (part.copies[0].executions if part.copies else 0)
    assert pair.other.source_lines.keys() == pair.original.source_lines.keys() != set()


def test_a_fault_says_which_kernel_it_is_in():
    sound, trapping = assembly("s_endpgm"), assembly("s_trap 2")
    with pytest.raises(gcnsim.KernelFault, match=r"^trap: in the second kernel, "):
        gcnsim.profile_pair(sound, trapping, **ONE_WAVE)
    with pytest.raises(gcnsim.KernelFault, match=r"^trap: (?!in the second)"):
        gcnsim.profile_pair(trapping, sound, **ONE_WAVE)


def test_refusals():
    kernel = assembly("s_endpgm")
    with pytest.raises(gcnsim.LaunchError, match="takes a kernel"):
        gcnsim.profile(kernel.module, **ONE_WAVE)
    with pytest.raises(gcnsim.LaunchError, match="takes two kernels"):
        gcnsim.profile_pair(kernel, np.zeros(1), **ONE_WAVE)
    with pytest.raises(gcnsim.LaunchError, match="always timed"):
        gcnsim.profile(kernel, **ONE_WAVE, timing=False)
