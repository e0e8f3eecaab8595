"""Programs on each processor: against PoCL, and then in lockstep with each tool."""

import numpy as np
import pytest

import gcnsim
import instrument
from gcnsim import isa
from gcnsim.strategies.assembly import fill, publish
from tests.instrument import clobbering, random_programs
from tests.instrument.harness import SITE, at_the_site, output
from tests.instrument.oracle import verified, verified_without_its_note
from tests.instrument.test_programs import CALLERS, check_callers, check_example, load
from tests.programs.differential import Batch, builds
from tests.support.chips import LATER_TARGETS, assembly_for, each_target
from tests.support.kernels import hip
from tests.support.random_programs import SHAPE, generate

pytestmark = pytest.mark.sampled

PROGRAMS = [generate(seed, size=2) for seed in range(40, 43)]


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    return Batch(PROGRAMS, tmp_path_factory.mktemp("programs") / "quick.cl")


@pytest.mark.parametrize(
    "build", builds(["ziglang"], ["-O0", "-O2"], targets=LATER_TARGETS), ids=str
)
def test_random_programs(batch, build):
    module = gcnsim.load(build.compile(batch.path))
    assert batch.disagreements(module, check=True) == {}
    assert gcnsim.lint(module) == []
    if build.level == "-O2":
        assert [*random_programs.failures(PROGRAMS[:1], module, "memory-trace")] == []
        name, arguments = PROGRAMS[1].name, PROGRAMS[1].arguments()
        patched = instrument.apply(module, "instruction-count", [name])
        verified_without_its_note(module[name], patched[name], *arguments, **SHAPE)


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx803"])
@pytest.mark.parametrize("tool", instrument.TOOLS)
def test_each_tool_beside_calls_a_frame_and_a_dynamic_stack(target, tool):
    check_callers(load(CALLERS, f"-O2 -mcpu={target}"), tool)


@each_target
@pytest.mark.parametrize("tool", ["memory-trace", "nan-check"])
def test_two_dimensions_and_lds(target, tool):
    check_example("sgemm.cl", tool, f"-mcpu={target}")


@each_target
def test_a_kernel_of_one_dimension_does_not_see_the_ids_that_a_probe_asks_for(target):
    source = 'extern "C" __global__ void k(int *out) { atomicAdd(out + threadIdx.x, 1); }'
    module = hip(source, f"-mcpu={target}")
    patched = instrument.apply(module, "memory-trace")
    verified(module["k"], patched["k"], np.zeros(8, np.int32), grid=1, block=(8, 4, 4))


@pytest.mark.parametrize("target", ["gfx90a", "gfx942"])
def test_agprs_move_up_when_a_probe_needs_more_vgprs(target):
    body = f"v_accvgpr_write_b32 a7, v0\n{SITE}\nv_accvgpr_read_b32 v5, a7\n{publish([], 'v5')}"
    kernel = assembly_for(target, body, next_free_vgpr=24, kernarg_size=8)
    probe = clobbering.overwriting(range(8), range(41), range(9))
    patched = instrument.apply(kernel.module, at_the_site(instrument.Call(probe)))["k"]
    verified(kernel, patched, output(), grid=1, block=64)
    assert patched.info.descriptor.accum_offset == 44


@each_target
def test_counting_where_every_sgpr_is_live(target):
    live = [f"s{n}" for n in range(3, 102)] + ["vcc_lo", "vcc_hi"]
    loop = f"s_mov_b32 s2, 4\n1: s_sub_u32 s2, s2, 1\n{SITE}\ns_cbranch_scc0 1b"
    body = f"{fill(live)}\n{loop}\n{publish(live, target=target)}"
    kernel = assembly_for(target, body, next_free_sgpr=102, kernarg_size=8)
    tool = at_the_site(lambda k: instrument.Count(k.variable("n"), "lanes"))
    patched = instrument.apply(kernel.module, tool)["k"]
    assert verified(kernel, patched, output(), grid=1, block=64).variables == {"n": [5 * 64]}


@each_target
def test_a_probe_with_a_stack_of_its_own(target):
    source = """void f(global int *out, int n) {
        volatile int own[1100]; int *volatile flat = (int *)&own[n];
        *flat = 7; *out = own[n]; }"""
    call = clobbering.probes(source, ".cl")["f"]
    tool = clobbering.Inserting(
        lambda k: k.insert(
            k.exit, instrument.Call(call, k.variable("out", dtype=np.int32), 1099, lanes="first")
        )
    )
    module = load(CALLERS, f"-O2 -mcpu={target}")
    patched, out = instrument.apply(module, tool), np.arange(64, dtype=np.int32)
    for name in ("calls", "scratch"):
        report = verified(module[name], patched[name], out, grid=1, block=64)
        assert report.variables["out"] == [7]


def test_an_instruction_that_was_built_for_another_processor_is_refused():
    add = isa.build("v_add_co_u32", isa.Register("v", 1), isa.VCC, 1, isa.Register("v", 0))
    kernel = assembly_for("gfx803", f"{SITE}\ns_endpgm")
    with pytest.raises(gcnsim.CodeObjectError, match=r"on gfx803, the bytes of v_add_co_u32"):
        instrument.apply(kernel.module, at_the_site(instrument.Code([add])))


@pytest.mark.parametrize(("target", "lines", "conflicts"), [("gfx90a", 4, 6), ("gfx950", 2, 3)])
def test_memory_trace_knows_the_lines_and_the_banks(target, lines, conflicts):
    source = """extern "C" __global__ void k(int *out) {
        __shared__ volatile int words[256];
        words[4 * threadIdx.x] = 1, out[threadIdx.x] = 2; }"""
    traced = instrument.apply(hip(source, f"-mcpu={target}"), "memory-trace")["k"]
    room = np.zeros(96, np.int32)
    out = room[-gcnsim.address_of(room) % 128 // 4 :][:64]
    sites = instrument.report(traced, traced.launch(out, grid=1, block=64)).sites
    assert [each.lines for each in sites if each.kind == "store" and each.lines] == [lines]
    assert sum(each.bank_conflicts for each in sites) == conflicts
