"""Each processor's ABI, and the features that follow a kernel to it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gcnsim
import instrument
from gcnsim.strategies import graphs, instructions
from gcnsim.strategies.assembly import publish
from tests.instrument.harness import output
from tests.instrument.oracle import verified
from tests.support.chips import LATER_TARGETS, assembly_for, each_target
from tests.support.kernels import EXAMPLES, assembly, hip
from tests.support.launches import LAUNCHES
from tests.support.wave import ONE_REGISTER_FILE

pytestmark = pytest.mark.sampled

IDS = """
extern "C" __global__ void ids(int (*out)[3][5][7]) {
    out[blockIdx.x][threadIdx.z][threadIdx.y][threadIdx.x] =
        1000 * blockIdx.x + 100 * threadIdx.z + 10 * threadIdx.y + threadIdx.x;
}
"""
STACK = """
__device__ __attribute__((noinline)) int sum(volatile int *values, int n) {
    return n ? values[n - 1] + 2 * sum(values, n - 1) : 0;
}
extern "C" __global__ void stack(int *out) {
    __shared__ int shared[64][4];
    int own[4], i = threadIdx.x, *values = i % 2 ? own : shared[i];
    for (int n = 0; n < 4; n++) values[n] = i + n;
    out[blockIdx.x * 64 + i] = sum(values, 4);
    if (i == 1 && !blockIdx.x) printf("%d\\n", out[1]);
}
"""


@each_target
def test_ids_in_three_dimensions(target):
    out = np.zeros((2, 3, 5, 7), np.int32)
    hip(IDS, f"-mcpu={target}")["ids"].launch(out, grid=2, block=(7, 5, 3))
    np.testing.assert_array_equal(out, np.tensordot([1000, 100, 10, 1], np.indices(out.shape), 1))


@each_target
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_generic_pointers_reach_the_stack_and_lds(target, level):
    out = np.zeros((3, 64), np.int32)
    run = hip(STACK, f"-mcpu={target}", level)["stack"].launch(out, grid=3, block=64)
    np.testing.assert_array_equal(out, [15 * np.arange(64) + 11] * 3)
    assert run.stdout == "26\n"


@each_target
@pytest.mark.parametrize("name", ["vadd.cl", "divergent.cl", "reduce.hip"])
def test_two_processors_builds_leave_the_same(target, name):
    arguments, grid, block = LAUNCHES[name]
    first, second = (gcnsim.load(EXAMPLES / name, target=each) for each in ("gfx908", target))
    kernel, options = name.partition(".")[0], {"grid": grid, "block": block}
    verdict = gcnsim.compare(first[kernel], second[kernel], *arguments, **options)
    assert verdict.equivalent, verdict
    assert (second[kernel].target.processor, verdict.lockstep) == (target, False)


PRELOADING = """
    s_trap 2
    .p2align 8
    v_mov_b32 v1, s4
    v_mov_b32 v2, s5
    v_lshlrev_b32 v0, 2, v0
    v_add3_u32 v1, v1, v2, s6
    global_store_dword v0, v1, s[2:3]
    s_endpgm
"""


@pytest.mark.parametrize("tool", [None, "block-count", "memory-trace"])
@pytest.mark.parametrize("target", ["gfx90a", "gfx942"])
def test_preloaded_arguments_follow_the_user_sgprs_and_skip_256_bytes(target, tool):
    kernel = assembly_for(target, PRELOADING, kernarg_size=16, user_sgpr_kernarg_preload_length=4)
    arguments = np.zeros(64, np.uint32), np.uint32(30), np.uint32(12)
    if tool:
        patched = instrument.apply(kernel.module, tool)["k"]
        assert gcnsim.compare(
            kernel, patched, *arguments, grid=1, block=64, lockstep=True
        ).equivalent
        kernel = patched
    kernel.launch(*arguments, grid=1, block=64)
    assert {*arguments[0]} == {42}


def test_gfx950_has_160_kib_of_lds():
    source = """extern "C" __global__ void last(int *out, int n) {
        extern __shared__ volatile int words[];
        words[n - 1] = n, *out = words[n - 1]; }"""
    out, options = np.zeros(1, np.int32), {"grid": 1, "block": 1, "shared": 160 << 10}
    hip(source, "-mcpu=gfx950")["last"].launch(out, 40 << 10, **options)
    assert out == [40 << 10]
    with pytest.raises(gcnsim.LaunchError, match="65,536"):
        hip(source, "-mcpu=gfx942")["last"].launch(out, 40 << 10, **options)


@pytest.mark.parametrize("target", ONE_REGISTER_FILE)
@pytest.mark.parametrize(
    ("line", "fix"),
    [("v_mov_b32 v16, 0", "accum_offset 20"), ("v_accvgpr_write_b32 a8, 0", "next_free_vgpr 25")],
)
def test_agprs_begin_at_the_accum_offset(target, line, fix):
    kernel = assembly_for(target, f"v_accvgpr_write_b32 a7, 0\n{line}\ns_endpgm", next_free_vgpr=24)
    for (finding,) in kernel.launch(grid=1, block=64, check=True).findings, gcnsim.lint(kernel):
        assert finding.kind == "register-grant"
        assert fix in finding.message


def test_vgpr_numbers_go_on_into_the_agprs():
    """As in the attention kernels of AMD's aiter, which use no AGPR."""
    body = f"v_add_u32 v23, 7, v0\n{publish([], 'v23')}"
    kernel, out = assembly_for("gfx942", body, next_free_vgpr=24, kernarg_size=8), output()
    assert gcnsim.lint(kernel) == []
    kernel.launch(out, grid=1, block=64)
    np.testing.assert_array_equal(out[:192:3], 7 + np.arange(64))
    verified(kernel, instrument.apply(kernel.module, "memory-trace")["k"], out, grid=1, block=64)


def test_timing_is_refused_by_name():
    with pytest.raises(gcnsim.LaunchError, match="gfx803"):
        assembly_for("gfx803", "s_endpgm").launch(grid=1, block=64, timing=True)


def test_rdna_is_refused_by_name():
    module = assembly("s_endpgm", "-mcpu=gfx1100").module
    for action in (
        lambda: module["k"].launch(grid=1, block=32),
        lambda: instrument.apply(module, "block-count"),
        lambda: gcnsim.lint(module),
    ):
        with pytest.raises((gcnsim.CodeObjectError, gcnsim.LaunchError), match="gfx1100"):
            action()


@each_target
def test_the_debugger_and_traces(target):
    kernel = hip(IDS, f"-mcpu={target}", "-g")["ids"]
    arguments, shape = [np.zeros((1, 3, 5, 7), np.int32)], {"grid": 1, "block": (7, 5, 3)}
    total = kernel.launch(*arguments, **shape).instructions
    assert len([*gcnsim.trace(kernel, *arguments, **shape)]) == total
    debugger = gcnsim.debug(kernel, *arguments, **shape)
    assert debugger.step(3).reason == debugger.step(2, reverse=True).reason == "step"
    assert debugger.resume().reason == "end"
    assert debugger.instructions == total


@each_target
def test_a_few_lines_of_assembly(target):
    assert {
        *gcnsim.run_assembly("v_mul_lo_u32 v255, v1, 3", {"v1": 14}, target=target)["v255"]
    } == {42}


@each_target
@pytest.mark.usefixtures("quick_assembler")
@settings(max_examples=6)
@given(data=st.data())
def test_drawn_graphs_are_sound_and_survive_a_tool(target, data):
    graph = data.draw(graphs(target=target, crowded=data.draw(st.booleans())))
    assert graph.module["k"].target.processor == target
    verdict = graph.compare(instrument.apply(graph.module, "branch-divergence"))
    assert verdict.equivalent, verdict
    assert not verdict.original.findings


@given(st.sampled_from(LATER_TARGETS), st.data())
def test_drawn_instructions_decode_to_themselves(target, data):
    instruction = data.draw(instructions(target=target))
    assert gcnsim.isa.decode(gcnsim.isa.encode(instruction), 0, target) == instruction
