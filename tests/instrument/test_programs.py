"""Compiled kernels do the same with each tool in them, and the reports are the simulator's."""

from pathlib import Path

import numpy as np
import pytest

import gcnsim
import instrument
from gcnsim import isa
from tests.instrument import clobbering, random_programs
from tests.instrument.harness import listing, spans
from tests.instrument.oracle import verified
from tests.programs.differential import Build
from tests.support import oracles
from tests.support.kernels import EXAMPLES, built
from tests.support.launches import LAUNCHES, floats
from tests.support.random_programs import generate, source_of

pytestmark = pytest.mark.sampled

CALLERS = Path(__file__).with_name("callers.hip")
FLAT_SCRATCH = "-Xclang -target-feature -Xclang +enable-flat-scratch"


def load(path, options=""):
    return gcnsim.load(built(path.read_text(), path.suffix, *options.split()))


def check_example(name, tool, options=""):
    module, kernel = load(EXAMPLES / name, options), Path(name).stem
    arguments, grid, block = LAUNCHES[name]
    patched = instrument.apply(module, tool)
    verified(module[kernel], patched[kernel], *arguments, grid=grid, block=block)


@pytest.mark.parametrize("n", [64, 128, 256, 512])
def test_the_divergent_example(n):
    module = load(EXAMPLES / "divergent.s")
    patched = instrument.apply(module, "block-count")
    a, b, c = floats(n), floats(n) + 1, np.zeros(n, np.float32)
    waves = n // 64
    report = verified(module["divergent"], patched["divergent"], a, b, c, n, grid=waves, block=64)
    assert [block.count for block in report.blocks] == [waves, waves, 8 * waves, waves, waves]
    patched["divergent"].launch(a, b, c, n, grid=waves, block=64)
    assert np.array_equal(c, a + b)


def test_a_back_edge_that_lands_four_bytes_late_hangs():
    module = load(EXAMPLES / "divergent.s")
    kernel = instrument.apply(module, "block-count")["divergent"]
    code = listing(kernel)
    (pc,) = (pc for pc, each in code.items() if each.mnemonic == "s_cbranch_execnz")
    # The loop's counter comes first, and then the original's decrement.
    (counter,) = (span for span in spans(kernel) if span.address == code[pc].branch_target(pc))
    decrement = counter.address + counter.size
    assert str(code[decrement]) == "v_add_u32_e32 v4, -1, v4"

    def compared_with_back_edge_to(target):
        data, edge = bytes(kernel.code.data), isa.encode(code[pc])
        assert data.count(edge) == 1
        moved = gcnsim.load(data.replace(edge, isa.encode(code[pc].retarget(pc, target))))
        arguments = floats(64), floats(64), floats(64), 64
        return gcnsim.compare(module["divergent"], moved["divergent"], *arguments, grid=1, block=64)

    assert compared_with_back_edge_to(decrement).equivalent
    assert compared_with_back_edge_to(decrement + 4).divergence.kind == "hang"


@pytest.mark.parametrize("tool", instrument.TOOLS)
@pytest.mark.parametrize("name", LAUNCHES)
def test_each_tool_on_the_examples(name, tool):
    check_example(name, tool)


@pytest.mark.parametrize("level", ["-O0", "-O1", "-O3"])
@pytest.mark.parametrize("name", ["sgemm.cl", "reduce.hip"])
def test_other_levels(name, level):
    check_example(name, "block-count", level)


@pytest.mark.parametrize("name", ["divergent.s", "divergent.cl", "reduce.hip"])
def test_a_probe_that_clobbers_all_it_may_before_every_instruction(name):
    check_example(
        name, clobbering.before_every_instruction(clobbering.what_the_convention_allows())
    )


def test_a_probe_that_clobbers_every_register_there_is():
    check_example("divergent.s", clobbering.before_every_instruction(clobbering.everything()))


def check_callers(module, tool):
    patched, out = instrument.apply(module, tool), np.arange(200, dtype=np.int32)
    verified(module["scratch"], patched["scratch"], out, grid=1, block=100)
    return verified(module["calls"], patched["calls"], out, grid=2, block=100)


@pytest.mark.parametrize(
    "options",
    [
        "-O0",
        "-O1",
        "-O2 -mcode-object-version=4",
        "-O2 -mcode-object-version=6",
        "-O2 -mcpu=gfx908:xnack+",
        f"-O2 {FLAT_SCRATCH}",
        "-O2 -Wl,--strip-all",
        "-O2 -Wl,--emit-relocs",
    ],
)
def test_callees_are_counted_however_they_are_called(options):
    report = check_callers(load(CALLERS, options), "block-count")
    owners = {block.location.partition("+")[0] for block in report.blocks if block.count}
    assert owners == {"calls", ".text"} if "strip" in options else len(owners) >= 3


@pytest.mark.parametrize(
    ("tool", "options"),
    [
        *((tool, "-O2") for tool in instrument.TOOLS if tool != "block-count"),
        ("memory-trace", f"-O2 {FLAT_SCRATCH} -mcpu=gfx908:xnack+"),
        ("hostcall-trace", "-O2 -mcpu=gfx906 -mcode-object-version=4"),
    ],
)
def test_each_tool_beside_a_frame_and_a_dynamic_stack(tool, options):
    check_callers(load(CALLERS, options), tool)


def test_llvms_long_branches():
    options = "-O2 -mllvm -amdgpu-s-branch-bits=4"
    code = listing(load(EXAMPLES / "sgemm.cl", options)["sgemm"])
    assert "s_setpc_b64" in {each.mnemonic for each in code.values()}
    check_example("sgemm.cl", "block-count", options)


@pytest.mark.parametrize(("level", "tool"), [("-O0", "block-count"), ("-O3", "hostcall-trace")])
def test_what_an_installed_clang_emits(level, tool):
    check_callers(gcnsim.load(CALLERS, options=[level], compiler=oracles.program("clang-19")), tool)


def test_a_failed_assertion_still_traps():
    patched = instrument.apply(load(CALLERS, "-O2"), "block-count")
    with pytest.raises(gcnsim.KernelFault) as fault:
        patched["scratch"].launch(np.full(64, -1, np.int32), grid=1, block=64)
    assert fault.value.kind == "trap"


@pytest.mark.parametrize(
    ("seed", "tool"), [*enumerate([*instrument.TOOLS, random_programs.CLOBBER])]
)
def test_random_programs(seed, tool, tmp_path):
    programs, path = [generate(seed, size=1)], tmp_path / "program.cl"
    path.write_text(source_of(programs))
    module = gcnsim.load(Build("ziglang", "-O2", "mubuf").compile(path))
    assert [*random_programs.failures(programs, module, tool)] == []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("block-count", "block-count"),
        ("instruction-count", "hostcall-trace"),
        ("hostcall-trace", "block-count"),
        ("branch-divergence", "branch-divergence"),
    ],
)
def test_instrumenting_twice(first, second):
    module, out = load(CALLERS, "-O2"), np.arange(64, dtype=np.int32)
    once = instrument.apply(module, first, kernels=["calls"])
    twice = instrument.apply(once, second, kernels=["calls"])
    verified(once["calls"], twice["calls"], out, grid=1, block=64)
    if first == second:
        verdict = gcnsim.compare(module["calls"], twice["calls"], out, grid=1, block=64)
        assert verdict.equivalent, verdict
        assert verdict.lockstep
    else:
        verified(module["calls"], twice["calls"], out, grid=1, block=64, tool=first)
