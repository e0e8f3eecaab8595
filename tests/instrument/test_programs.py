"""Compiled kernels do the same with counters in them, and the counts are the simulator's."""

from pathlib import Path

import numpy as np
import pytest

import gcnsim
import instrument
from gcnsim import isa
from tests.instrument.harness import check, listing, spans
from tests.support import oracles
from tests.support.kernels import EXAMPLES, built

CALLERS = Path(__file__).with_name("callers.hip")
LEVELS = ["-O0", "-O1", "-O2", "-O3"]


def floats(*shape):
    return np.random.default_rng(shape).random(shape, np.float32)


LAUNCHES = {
    "vadd.cl": ((floats(100), floats(100), floats(100), 100), 2, 128),
    "divergent.cl": ((floats(100), floats(100), floats(100), 100), 2, 128),
    "sgemm.cl": ((floats(20, 20), floats(20, 20), floats(20, 20), 20), (2, 2), (16, 16)),
    "nbody.cl": ((floats(70, 4), floats(70, 4), 70, 0.1), 2, 64),
    "reduce.hip": ((np.arange(500, dtype=np.int32), np.zeros(1, np.int32), 500), 2, 96),
}


def both(path, *options):
    module = gcnsim.load(built(path.read_text(), path.suffix, *options))
    return module, instrument.apply(module, "block-count")


@pytest.mark.parametrize("n", [64, 128, 256, 512])
def test_the_divergent_example(n):
    module, patched = both(EXAMPLES / "divergent.s")
    a, b, c = floats(n), floats(n) + 1, np.zeros(n, np.float32)
    waves = n // 64
    report = check(module["divergent"], patched["divergent"], a, b, c, n, grid=waves, block=64)
    assert [block.count for block in report.blocks] == [waves, waves, 8 * waves, waves, waves]
    patched["divergent"].launch(a, b, c, n, grid=waves, block=64)
    assert np.array_equal(c, a + b)


def test_a_back_edge_that_lands_four_bytes_late_hangs():
    module, patched = both(EXAMPLES / "divergent.s")
    kernel = patched["divergent"]
    code = listing(kernel)
    (pc,) = (pc for pc, each in code.items() if each.mnemonic == "s_cbranch_execnz")
    # The loop's counter comes first, and then the original's decrement.
    (counter,) = (span for span in spans(kernel) if span.address == code[pc].branch_target(pc))
    decrement = counter.address + counter.size
    assert str(code[decrement]) == "v_add_u32_e32 v4, -1, v4"

    def compared_with_back_edge_to(target):
        data, edge = bytes(kernel._code.data), isa.encode(code[pc])
        assert data.count(edge) == 1
        moved = gcnsim.load(data.replace(edge, isa.encode(code[pc].retarget(pc, target))))
        arguments = floats(64), floats(64), floats(64), 64
        return gcnsim.compare(module["divergent"], moved["divergent"], *arguments, grid=1, block=64)

    assert compared_with_back_edge_to(decrement).equivalent
    assert compared_with_back_edge_to(decrement + 4).divergence.kind == "hang"


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", LAUNCHES)
def test_the_examples(name, level):
    module, patched = both(EXAMPLES / name, level)
    arguments, grid, block = LAUNCHES[name]
    kernel = Path(name).stem
    check(module[kernel], patched[kernel], *arguments, grid=grid, block=block)


def check_callers(module, patched):
    out = np.arange(100, dtype=np.int32)
    report = check(module["calls"], patched["calls"], out, grid=1, block=100)
    assert "Called functions are not counted" in str(report)
    check(module["scratch"], patched["scratch"], out, grid=1, block=100)


@pytest.mark.parametrize(
    "options",
    [
        *LEVELS,
        "-O2 -mcode-object-version=4",
        "-O2 -mcode-object-version=6",
        "-O2 -g",
        "-O2 -mcpu=gfx908:xnack+",
        "-O2 -mcpu=gfx906",
        "-O2 -Xclang -target-feature -Xclang +enable-flat-scratch",
        "-O2 -Wl,--strip-all",
        "-O2 -Wl,--emit-relocs",
    ],
)
def test_calls_scratch_and_device_variables(options):
    check_callers(*both(CALLERS, *options.split()))


def test_llvms_long_branches():
    module, patched = both(EXAMPLES / "sgemm.cl", "-O2", "-mllvm", "-amdgpu-s-branch-bits=4")
    assert "s_setpc_b64" in {each.mnemonic for each in listing(module["sgemm"]).values()}
    arguments, grid, block = LAUNCHES["sgemm.cl"]
    check(module["sgemm"], patched["sgemm"], *arguments, grid=grid, block=block)


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_what_an_installed_clang_emits(level):
    module = gcnsim.load(CALLERS, options=[level], compiler=oracles.program("clang-19"))
    check_callers(module, instrument.apply(module, "block-count"))


def test_a_failed_assertion_still_traps():
    _, patched = both(CALLERS, "-O2")
    with pytest.raises(gcnsim.KernelFault) as fault:
        patched["scratch"].launch(np.full(64, -1, np.int32), grid=1, block=64)
    assert fault.value.kind == "trap"
