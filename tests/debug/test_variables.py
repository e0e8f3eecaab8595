"""The source's variables, against what NumPy makes of the same source."""

import functools
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import gcnsim
import instrument
from gcnsim.cli.shell.commands import Shell

SOURCE = Path(__file__).with_name("variables.hip")
IN, N = (np.arange(256, dtype=np.int32) * 7) % 23, 2
WAVE, IDS = 3, np.arange(192, 256)
LOADED = IN[IDS]
ONCE = {
    "i": IDS,
    "loaded": LOADED,
    "wide": LOADED.astype(np.int64) << 33 | IDS,
    "is_odd": LOADED & 1,
    "colour": (LOADED & 1) * 5,
    "body.tag": -IDS,
    "body.mass": LOADED * 0.5,
    "body.low": -2,
    "body.high": IDS,
    "body.place[1]": IDS * 2.0,
    "body.from[0]": LOADED,
    "vector.w": LOADED,
    "n": N,
    "threadIdx.x": IDS - 128,
    "blockIdx.x": 1,
}
IN_MEMORY = {
    "tile[threadIdx.x]": LOADED + 0.25,
    "*neighbour": IN[IDS ^ 1] + 0.25,
    "neighbour - tile": (IDS ^ 1) - 128,
    "*(tile + 2)": IN[130] + 0.25,
    "grid[1][3]": -IN[128 + 43],
    "table[i % 4]": IDS % 4 + 1.5,
    "in[i]": LOADED,
    "(&body)->mass": LOADED * 0.5,
}
BUILDS = [
    ("ziglang", "gfx908"),
    ("ziglang", "gfx942"),
    ("clang-19", "gfx908"),
    ("clang-19", "gfx90a"),
]
builds = pytest.mark.parametrize(("compiler", "target"), BUILDS)


def line(mark):
    lines = enumerate(SOURCE.read_text().splitlines(), 1)
    return next(f"variables.hip:{n}" for n, text in lines if text.endswith(f"// {mark}"))


def loaded(path, level, compiler="ziglang", target="gfx908"):
    if compiler != "ziglang" and not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    return gcnsim.load(path, options=["-g", level], compiler=compiler, target=target)


@functools.cache
def kernel(*build):
    return loaded(SOURCE, *build)["k"]


def stopped(mark, *build, **point):
    arguments = np.zeros(256, np.float32), IN, N
    debugger = gcnsim.debug(kernel(*build or ["-O0"]), *arguments, grid=2, block=128, check=False)
    debugger.break_at(mark if mark in ("k", "weigh") else line(mark), wave=WAVE, **point)
    assert debugger.resume().reason == "breakpoint"
    return debugger


@builds
def test_without_optimisation_every_variable_has_its_value(compiler, target):
    with stopped("last", "-O0", compiler, target) as debugger:
        for expression, expected in (ONCE | IN_MEMORY | {"calls": N + (LOADED & 1)}).items():
            assert np.all(debugger.evaluate(expression) == expected), expression
        debugger.lane = 5
        assert debugger.evaluate("vector")["x"] == 197
        assert debugger.evaluate("body")["place"].tolist() == [1.25, 394]
        assert debugger.evaluate("grid").shape == (4, 40)


@builds
def test_each_frame_has_its_own_variables(compiler, target):
    with stopped("inlined", "-O0", compiler, target) as debugger:
        assert [frame.function for frame in debugger.backtrace()] == ["halved", "weigh", "k"]
        assert (debugger.evaluate("half") == LOADED / 4).all()
        debugger.frame = 1
        assert debugger.locals == ["weight"]
        assert (debugger.evaluate("copy.place[1]") == IDS * 2).all()
        assert (debugger.evaluate("factor") == LOADED).all()
        assert not debugger.evaluate("calls").any()
        debugger.frame = 2
        assert (debugger.evaluate("doubled + step") == LOADED).all()
        with pytest.raises(gcnsim.Error, match="variable half here"):
            debugger.evaluate("half")
        debugger.step()
        assert debugger.frame == 0


@builds
def test_a_breakpoint_on_a_function_stops_where_its_parameters_can_be_read(compiler, target):
    with stopped("weigh", "-O0", compiler, target) as debugger:
        assert (debugger.evaluate("factor") == LOADED).all()
        assert (debugger.evaluate("copy.mass") == LOADED / 2).all()


def test_a_condition_may_name_a_local_of_its_own_line():
    with stopped("looping", condition="step == 2") as debugger:
        assert debugger.wave["exec"] == sum(1 << n for n in range(64) if LOADED[n] & 1)


@pytest.mark.sampled
@builds
@pytest.mark.parametrize("level", ["-O1", "-O2"])
def test_optimised_code_shows_a_right_value_or_none_at_every_instruction(level, compiler, target):
    in_loop = {"step": range(4), "calls": range(4), "doubled - loaded": range(0, 8, 2)}
    seen, refused = set(), set()
    with stopped("k", level, compiler, target) as debugger:
        while debugger.step(over=False).reason == "step":
            debugger.frame = len(debugger.backtrace()) - 1
            for expression, expected in (ONCE | in_loop).items():
                try:
                    found = debugger.evaluate(expression)
                except gcnsim.Error as error:
                    refused.add(str(error))
                    continue
                is_right = np.isin(found, expected) if expression in in_loop else found == expected
                active = [lane for lane in range(64) if debugger.view.active >> lane & 1]
                assert np.broadcast_to(is_right, 64)[active].all(), (expression, debugger.wave.pc)
                seen.add(expression)
    assert {"i", "loaded", "n"} <= seen
    assert any(reason.endswith("is optimised out") for reason in refused)


def shared_kernel(rng):
    """Variables of all sizes in LDS, each of which is filled with its own number."""
    types = ["char", "short", "int", "double", "float4"]
    names = rng.sample(
        ["a", "b", "tile", "x10", "x9", "long_name_of_one", "Z"], rng.randrange(1, 6)
    )
    shapes = {name: (rng.choice(types), rng.choice([1, 3, 17, 20, 20, 33])) for name in names}
    return names, "".join(
        [
            "#include <hip/hip_runtime.h>\n__global__ void k(unsigned *out, int n) {\n",
            *(f"__shared__ {kind} {name}[{count}];\n" for name, (kind, count) in shapes.items()),
            *(f"((char *){name})[n] = {n + 1};\n" for n, name in enumerate(names)),
            "__syncthreads();\n",
            *(f"out[{n}] = ((char *){name})[2 * n];\n" for n, name in enumerate(names)),
            "}",
        ]
    )


@pytest.mark.sampled
@pytest.mark.parametrize("compiler", ["ziglang", "clang-19"])
@pytest.mark.parametrize("seed", range(12))
def test_the_recovered_layout_of_lds_is_the_compilers(seed, compiler, tmp_path):
    names, text = shared_kernel(random.Random(seed))
    (tmp_path / "lds.hip").write_text(text)
    for level in ("-O0", "-O2"):
        own = loaded(tmp_path / "lds.hip", level, compiler)["k"]
        with gcnsim.debug(own, np.zeros(8, np.uint32), 0, grid=1, block=1, check=False) as debugger:
            debugger.break_at(f"lds.hip:{4 + 3 * len(names)}")
            debugger.resume()
            for number, name in enumerate(names, 1):
                try:
                    found = np.ravel(debugger.evaluate(f"{name}.u8"))[0]
                except gcnsim.Error as error:
                    assert level == "-O2" and "in LDS, at an offset" in str(error)  # noqa: PT017, PT018
                else:
                    assert found == number, text


STRAYS = """#include <hip/hip_runtime.h>
struct Pair { int key, value; };
__device__ int flags[8];
__global__ void k(Pair *pairs, int mistake) {
    __shared__ float tile[32];
    int own = threadIdx.x % 32;
    if (threadIdx.x < 32 || mistake == 0) tile[own + 2 * (mistake == 1 && own == 31)] = threadIdx.x;
    __syncthreads();
    if (mistake == 2) flags[3] = blockIdx.x;
    if (threadIdx.x == 0) pairs[mistake == 3 ? 9 : blockIdx.x].value = tile[mistake];
}
"""


@pytest.mark.parametrize(
    ("mistake", "element"),
    [(0, "tile[0]"), (1, "tile[33], outside tile[32]"), (2, "flags[3]"), (3, "pairs[9].value")],
)
@pytest.mark.parametrize("compiler", ["ziglang", "clang-19"])
def test_a_finding_or_a_fault_names_the_element(mistake, element, compiler, tmp_path):
    (tmp_path / "strays.hip").write_text(STRAYS)
    own = loaded(tmp_path / "strays.hip", "-O2", compiler)["k"]
    with pytest.raises((gcnsim.CheckError, gcnsim.KernelFault)) as caught:
        own.launch(np.zeros(16, np.int32), mistake, grid=2, block=128, threads=1)
    assert f"\n  element {element}\n" in f"{caught.value}\n"


def test_a_line_without_a_file_is_in_the_file_that_is_shown():
    with stopped("k", "-O2", "clang-19") as debugger:
        point = debugger.break_at(line("last").partition(":")[2])
        assert point.levels == debugger.break_at(line("last")).levels


def test_the_commands_show_structures_lanes_and_frames(capsys):
    with stopped("inlined") as debugger:
        commands = ["up 2", "print loaded", "lane 1", "print body", "print colour", "info locals"]
        commands += ["set var sum = 2.5", "print sum", "down", "info args", "disassemble $pc,+4"]
        Shell(debugger).run(commands, then_prompt=False)
    lines = [" ".join(each.split()) for each in capsys.readouterr().out.splitlines()]
    assert "lane 0: " + " ".join(map(str, LOADED[:16])) in lines
    start = (
        f"body = {{tag = -193, mass = {LOADED[1] / 2}, low = -2, high = 193, place = {{1.25, 386"
    )
    assert sum(each.startswith(start) for each in lines) == 2
    assert f"colour = {'green' if LOADED[1] & 1 else 'red'}" in lines
    assert {"in lane 1:", "step = 0", "sum = 2.5", f"factor = {LOADED[1]:.1f}"} <= {*lines}
    assert [each[:2] for each in lines[-2:]] == ["fa", "=>"]


@pytest.mark.parametrize("tool", ["block-count", "memory-trace"])
def test_an_instrumented_kernel_has_the_originals_variables_or_says_why_not(tool):
    patched = instrument.apply(kernel("-O0").module, tool)["k"]
    arguments = np.zeros(256, np.float32), IN, N
    with gcnsim.debug(patched, *arguments, grid=2, block=128, check=False) as debugger:
        debugger.break_at(line("last"), wave=WAVE)
        debugger.resume()
        assert debugger.evaluate("tile[2]") == IN[130] + 0.25
        try:
            found = debugger.evaluate("loaded")
        except gcnsim.Error as error:
            found = str(error)
        assert (
            np.array_equal(found, LOADED) or found == "loaded is in scratch that a tool has moved"
        )
