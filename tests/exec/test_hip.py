"""Whole HIP programs, which check their own results, and mistakes that must be reported."""

import re
from pathlib import Path

import pytest

from gcnsim.programs.server import hip_library
from tests.support import libraries, oracles

pytestmark = pytest.mark.sampled

FOLDER = Path(__file__).parent
SOUND = re.findall(r"^CASE\((\w+)", (FOLDER / "sound.hip").read_text(), re.MULTILINE)
COMPILERS = ["ziglang", pytest.param("clang-19", marks=pytest.mark.sweep)]
MISTAKES = {
    "never_written": ("uninitialized", "allocation 2 is 1,024 bytes of device memory"),
    "never_written_copied": ("uninitialized", "that nothing wrote"),
    "freed_in_kernel": ("memory-fault", "a use after free"),
    "freed_in_copy": ("use-after-free", "hipMemcpy reads allocation 1"),
    "double_free": ("bad-free", "a second time"),
    "long_copy": ("bad-copy", "4 past the end of allocation 1"),
    "host_pointer": ("memory-fault", "through a host pointer"),
    "stream_race": ("stream-race", "1,024 bytes from offset 0"),
    "race_with_a_copy": ("stream-race", "4 bytes from offset 1,020"),
    "race_in_a_graph": ("stream-race", "two nodes of a graph"),
    "race_after_a_grid_barrier": ("race", "allocation 1"),
    "deadlock": ("hang", "proven deadlock"),
    "assertion": ("trap", "n == 1"),
    "heap_overrun": ("heap", "a block of 20 bytes"),
    "unsupported": ("unsupported", "hipIpcGetMemHandle is not simulated"),
}


def marked_lines(case):
    lines = enumerate((FOLDER / "faulty.hip").read_text().splitlines(), 1)
    return {n for n, line in lines if case in line.partition("// ")[2].split()}


def named_lines(report):
    return {int(number) for number in re.findall(r"faulty\.hip:(\d+)", report)}


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("case", SOUND)
def test_a_sound_program_passes_with_no_finding(built, execute, case, compiler):
    done = execute(built("sound.hip", compiler), case)
    assert (done.status, done.kinds) == (0, []), done.err
    if case == "printing":
        assert (done.out, done.err.splitlines()[0]) == ("before\nkernel 1\nafter\n", "kernel 2")
    if case == "properties":
        assert done.out == "AMD Instinct MI100, gfx908:sramecc+:xnack-, 120, 32\n"
    if case == "static_destructor":
        assert done.out == "late\n"


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_reported_once_with_its_lines(built, execute, case, compiler):
    done, (kind, words) = execute(built("faulty.hip", compiler), case), MISTAKES[case]
    assert (done.status, done.report["status"], done.kinds) == (1, 0, [kind]), done.err
    assert words in done.err
    assert marked_lines(case)
    assert marked_lines(case) <= named_lines(done.err)


def test_the_users_choice_of_real_gpus_does_not_hide_the_device(built, execute, monkeypatch):
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "3")
    assert "MI100" in execute(built("sound.hip"), "properties").out


def test_repeats_are_folded(built, execute):
    done = execute(built("faulty.hip"), "never_written")
    assert done.report["findings"][0]["launches"] == [1, 2, 3]
    assert done.err.count("  launch  ") == 1
    assert "3 times: uninitialized" in done.err


def test_leaks_are_listed_on_request(built, execute):
    assert execute(built("faulty.hip"), "leak").status == 0
    done = execute("--leaks", built("faulty.hip"), "leak")
    assert (done.status, done.kinds) == (1, ["leak"])
    assert "300 bytes, in 3 allocations" in done.err
    assert named_lines(done.err) == marked_lines("leak")


@pytest.mark.sweep
@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx950"])
@pytest.mark.parametrize("case", ["cooperative", "heap", "data_behind_a_flag", "printing"])
def test_the_chip_is_the_one_that_the_program_has_code_for(built, execute, case, target):
    done = execute(built("sound.hip", "ziglang", target), case)
    assert (done.status, done.report["target"].partition(":")[0]) == (0, target), done.err


@pytest.mark.sweep
def test_the_structures_of_rocm_7_s_own_headers(built_for_the_host, execute):
    """Triton's wheel has those headers. Ours could share a mistake with the runtime."""
    headers = Path(oracles.package("triton").__file__).parent / "backends/amd/include"
    done = execute(built_for_the_host("layouts.cpp", f"-I{headers}", hip_library(7)))
    assert (done.status, done.kinds) == (0, []), done.err


@pytest.mark.sweep
def test_a_program_that_links_rocrand_and_rocsparse(built_for_the_host, execute):
    """Its own path to ROCm's library comes before any in the environment."""
    paths = [libraries.path(each) for each in (libraries.ROCRAND, libraries.ROCSPARSE)]
    search = f"-Wl,--disable-new-dtags,-rpath,{paths[0].parent}:/usr/lib/x86_64-linux-gnu"
    done = execute(built_for_the_host("libraries.cpp", *paths, "-lamdhip64", search))
    assert (done.status, done.kinds) == (0, []), done.err
    assert len(done.report["launches"]) > 3


@pytest.mark.parametrize(("flags", "kinds"), [("", ["lds-race"]), ("-DFIXED", [])])
def test_the_example_is_built_with_ziglang_alone(execute, flags, kinds):
    source = FOLDER.parents[1] / "examples/programs/histogram.hip"
    done = execute("--compiler", "ziglang", f"--cflags={flags}", source)
    assert done.kinds == kinds
    assert (done.out == "counted 4096 of 4096 values\n") == (not kinds)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_finding_inside_one_of_hips_functions_names_the_line_that_calls_it(execute, compiler):
    (oracles.package if compiler == "ziglang" else oracles.program)(compiler)
    source = FOLDER.parents[1] / "examples/programs/histogram.hip"
    lines = source.read_text().splitlines()
    line = next(n for n, text in enumerate(lines, 1) if "atomicAdd" in text)
    assert f"histogram.hip:{line}  ds_add_u32" in execute("--compiler", compiler, source).err
