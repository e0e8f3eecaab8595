"""What snippets are given, and what they can do."""

import numpy as np
import pytest

import gcnsim
import instrument
from gcnsim import isa
from gcnsim.isa import Register
from gcnsim.strategies.assembly import publish
from instrument import Address, Call, Captured, Code, Count
from tests.instrument.clobbering import Inserting, probes
from tests.instrument.harness import (
    SITE,
    assembled,
    at_the_site,
    compare_k,
    counter,
    output,
    own_rows,
)
from tests.instrument.oracle import verified
from tests.support import hostcalls, oracles
from tests.support.kernels import built, hip, opencl

pytestmark = pytest.mark.sampled

PROBES = """
#define ITEM (get_group_id(0) * get_local_size(0) + get_local_id(0))
void keep(global ulong *out, ulong value) { out[ITEM] = value; }
void keep_at(global uint *out, uint x, uint y, uint z, uint wx, uint wy, uint wz) {
    out[((((wz * 3 + wy) * 2 + wx) * 2 + z) * 4 + y) * 16 + x]++;
}
void numbers(global double *out, char a, float b, long c, double d, ushort e) {
    out[0] = a; out[1] = b; out[2] = c; out[3] = d; out[4] = e;
}
ulong step(ulong so_far, uint by) { return 3 * so_far + by; }
void sizes(global uint *out) {
    out[0] = get_num_groups(0); out[1] = get_local_size(0); out[2] = get_global_offset(0);
}
void narrow(global int *out, uchar a, char b, bool c) { out[0] = a; out[1] = b; out[2] = c; }
void aligned(global uint *out, uint n) {
    volatile uint frame[14] __attribute__((aligned(256)));
    frame[n] = n;
    *out = frame[n];
}
void shared(local int *p) { *p = 1; }
"""
HIP_PROBES = """
__device__ unsigned calls;
__device__ __noinline__ int twice(int x) { return 2 * x; }
__device__ __noinline__ int negated(int x) { return -x; }
__device__ int (*operations[2])(int) = {twice, negated};
__device__ __noinline__ void fill(int *p, int n) { for (int i = 0; i < n; i++) p[i] = i * i; }
__device__ void nested(int *out, int n) {
    int squares[16];
    fill(squares, n);
    out[threadIdx.x] = operations[threadIdx.x & 1](squares[threadIdx.x % n]);
    atomicAdd(&calls, 1);
}
__device__ __noinline__ int fibonacci(int n) {
    return n < 2 ? n : fibonacci(n - 1) ^ 3 * fibonacci(n - 2);
}
__device__ void recursive(int *out) { *out = fibonacci(5); }
""".replace("__noinline__", "__attribute__((noinline))")
PRINTING = '__device__ void say(int n) { printf("probe %d\\n", n); }'


def probe(name):
    return probes(PROBES, ".cl")[name]


def results(module, tool, **shape):
    patched = instrument.apply(module, tool)["k"]
    return verified(module["k"], patched, output(), **shape or {"grid": 2, "block": 64}).variables


def kept(setup, argument, lanes="active", after=""):
    def keep(kernel):
        value = argument(kernel) if callable(argument) else argument
        return Call(probe("keep"), kernel.variable("out", 128), value, lanes=lanes)

    module = assembled(f"{setup}\n{SITE}\n{after}\n{publish([])}")
    return results(module, at_the_site(keep))["out"]


LANE = np.arange(128) % 64


@pytest.mark.parametrize(
    ("setup", "argument", "expected"),
    [
        ("", 2**40 + 5, 2**40 + 5),
        ("s_mov_b32 s9, 77", Register("s", 9), 77),
        ("s_mov_b64 vcc, -2", isa.VCC, 2**64 - 2),
        ("s_cmp_eq_u32 1, 1", isa.SCC, 1),
        ("s_mov_b32 m0, 12", isa.M0, 12),
        ("v_mov_b32 v1, 3", Register("v", 0, 2), LANE + (3 << 32)),
        ("v_mov_b32 v2, v0\nv_mov_b32 v3, 0", Register("v", 2, 2), LANE),
        ("s_nop 1\nv_accvgpr_write_b32 a3, v0", Register("a", 3), LANE),
        ("s_mov_b32 s2, 9", Captured.WORKGROUP_X, np.arange(128) // 64),
        ("v_mov_b32 v0, 9", Captured.WORKITEM_X, LANE),
    ],
    ids=lambda value: "" if isinstance(value, np.ndarray) else str(value),
)
def test_arguments(setup, argument, expected):
    assert kept(setup, argument) == np.broadcast_to(np.uint64(expected), 128).tolist()


def test_a_register_that_the_kernel_is_done_with_survives_other_snippets():
    def insert(kernel):
        count = counter(kernel)
        for step in kernel.steps[1:4]:
            kernel.insert(step.before, count)
        out = kernel.variable("out", 128)
        kernel.insert(kernel.steps[3].after, Call(probe("keep"), out, Register("s", 2, 2)))

    module = assembled(f"s_mov_b64 s[2:3], 55\ns_nop 0\ns_nop 0\ns_nop 0\n{publish([])}")
    assert set(results(module, Inserting(insert))["out"]) == {55}


@pytest.mark.parametrize(
    ("mask", "lanes", "expected"),
    [(6, "active", [1, 2]), (0, "active", []), (0, "first", [0]), (6, "all", range(64))],
)
def test_the_lanes_in_which_a_probe_runs(mask, lanes, expected):
    out = kept(f"s_mov_b64 exec, {mask}", 1, lanes)
    assert np.flatnonzero(out[:64]).tolist() == [*expected]


def test_exec_is_the_kernels_whatever_the_lanes():
    assert set(kept("s_mov_b64 exec, 0xf0", isa.EXEC, "all")) == {0xF0}


def test_the_kernarg_pointer_is_added_to_a_kernel_without_one():
    load = "global_load_dwordx2 v[4:5], v[2:3], off\ns_waitcnt vmcnt(0)"
    text = f"{load}\nglobal_store_dwordx2 v[0:1], v[4:5], off"
    tool = at_the_site(lambda kernel: Code(text, kernel.variable("first"), Captured.KERNARG))
    module = assembled(f"{SITE}\ns_cmp_eq_u32 s0, 0\ns_endpgm", user_sgpr_kernarg_segment_ptr=0)
    patched = instrument.apply(module, tool)["k"]
    assert verified(module["k"], patched, 2**40, grid=2, block=64).variables == {"first": [2**40]}


def test_ids_that_the_kernel_never_asked_for():
    ids = [Captured[f"{kind}_{axis}"] for kind in ("WORKITEM", "WORKGROUP") for axis in "XYZ"]
    tool = at_the_site(lambda k: Call(probe("keep_at"), k.variable("hits", 1536, np.uint32), *ids))
    module = assembled(f"s_mov_b32 s3, 1\nv_mov_b32 v1, 1\n{SITE}\ns_endpgm")
    assert set(results(module, tool, grid=(2, 3, 2), block=(16, 4, 2))["hits"]) == {1}


def test_numbers_take_the_types_of_the_parameters():
    values = -3, 1.5, -(2**40), 7, np.uint8(200)
    tool = at_the_site(lambda k: Call(probe("numbers"), k.variable("out", 5, float), *values))
    assert results(assembled(f"{SITE}\ns_endpgm"), tool)["out"] == [*values]


def test_narrow_parameters_are_extended_as_c_converts_them():
    tool = at_the_site(lambda k: Call(probe("narrow"), k.variable("out", 3, np.int32), -1, 200, 2))
    assert results(assembled(f"{SITE}\ns_endpgm"), tool)["out"] == [255, 200 - 256, 1]


def test_a_probe_gets_the_stack_that_it_needs_however_that_is_aligned():
    aligned = probes(PROBES, ".cl", stack=16)["aligned"]
    tool = at_the_site(lambda kernel: Call(aligned, kernel.variable("out", 1, np.uint32), 13))
    assert results(assembled(f"{SITE}\ns_endpgm"), tool)["out"] == [13]


def test_each_wave_has_its_own_variables():
    def insert(kernel):
        total, out = kernel.wave_variable(), kernel.variable("out", 128)
        for step in kernel.steps[:3]:
            advance = Call(probe("step"), total, Captured.WORKITEM_X, result=total)
            kernel.insert(step.after, advance)
        kernel.insert(kernel.exit, Call(probe("keep"), out, total, lanes="all"))

    module = assembled("s_mov_b64 exec, 4\ns_mov_b64 exec, 0\ns_mov_b64 exec, 8\ns_endpgm")
    out = results(module, Inserting(insert), grid=1, block=128)["out"]
    assert out == [3 * 2 + 3] * 64 + [3 * 66 + 67] * 64


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize(
    "body", ["*out = 1;", "out[get_group_id(0)] = get_global_id(0);", 'printf("%d", *out);']
)
def test_hidden_arguments_are_added_where_a_probe_looks(version, body):
    source = f"kernel void k(global uint *out, char c) {{ {body} }}"
    module = opencl(source, f"-mcode-object-version={version}")

    def insert(kernel):
        kernel.insert(kernel.entry, Call(probe("sizes"), kernel.variable("out", 3, np.uint32)))

    shape, out = {"grid": 3, "block": 1, "global_offset": 40}, np.ones(3, np.uint32)
    twice = instrument.apply(instrument.apply(module, Inserting(insert)), "hostcall-trace")["k"]
    verified(module["k"], twice, out, 5, tool="test", **shape)
    run = twice.launch(out, 5, **shape)
    assert instrument.report(twice, run, "test").variables["out"] == [3, 1, 40]
    assert instrument.report(twice, run).dropped == 0


def test_hidden_arguments_lie_where_llvm_puts_them():
    source = """extern "C" __global__ void k(long *out) {
        *out = (long)__builtin_amdgcn_implicitarg_ptr();
    }"""
    compiled = {(a.kind, a.offset, a.size) for a in hip(source)["k"].info.arguments}
    added = instrument.apply(assembled("s_endpgm"), "hostcall-trace")["k"].info.arguments
    assert len(added) == 15
    assert {(each.kind, each.offset, each.size) for each in added} <= compiled


@pytest.mark.parametrize("compiler", ["ziglang", "clang-19"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_hip_probe_with_a_stack_function_pointers_and_a_variable(compiler, level):
    chosen = compiler if compiler == "ziglang" else oracles.program(compiler)
    source = probes(HIP_PROBES, ".hip", compiler=chosen, options=(level,), stack=1024)
    tool = at_the_site(lambda k: Call(source["nested"], k.variable("out", 64, np.int32), 7))
    variables = results(assembled(f"{SITE}\n{own_rows()}\n{publish(['s2'])}"), tool)
    assert variables["out"] == [(n % 7) ** 2 * (-1 if n % 2 else 2) for n in range(64)]
    assert variables["calls"] == [128, 0, 0, 0]


def test_a_recursive_probe_needs_to_be_given_a_stack():
    def tool(**stack):
        recursive = probes(HIP_PROBES, ".hip", **stack)["recursive"]
        return at_the_site(lambda kernel: Call(recursive, kernel.variable("out", 1, np.int32)))

    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) ^ 3 * fibonacci(n - 2)

    module = assembled(f"{SITE}\ns_endpgm")
    assert results(module, tool(stack=256))["out"] == [fibonacci(5)]
    with pytest.raises(gcnsim.CodeObjectError, match="recursive: its stack has no known bound"):
        instrument.apply(module, tool())


@pytest.mark.parametrize("through_hostcalls", [False, True])
def test_a_probe_and_its_kernel_can_both_print(through_hostcalls):
    source = 'extern "C" __global__ void k() { printf("kernel %d\\n", (int)blockIdx.x); }'
    module = gcnsim.load(
        hostcalls.with_rocm(source) if through_hostcalls else built(source, ".hip")
    )
    compiler = oracles.program("clang-19") if through_hostcalls else "ziglang"
    say = Call(probes(PRINTING, ".hip", compiler=compiler)["say"], 7)
    patched = instrument.apply(module, Inserting(lambda kernel: kernel.insert(kernel.entry, say)))
    verdict = gcnsim.compare(module["k"], patched["k"], grid=2, block=1)
    assert verdict.equivalent, str(verdict)
    for run in verdict.other, patched["k"].launch(grid=2, block=1):
        assert sorted(run.stdout.splitlines()) == ["kernel 0", "kernel 1", "probe 7", "probe 7"]


def test_an_opencl_probe_can_print_unless_its_object_does():
    say = Call(probes('void say(int n) { printf("probe %d\\n", n); }', ".cl")["say"], 7)
    tool = Inserting(lambda kernel: kernel.insert(kernel.entry, say))
    kernel = instrument.apply(assembled("s_endpgm"), tool)["k"]
    assert kernel.launch(0, grid=2, block=1).stdout == "probe 7\n" * 2
    with pytest.raises(gcnsim.CodeObjectError, match="both have OpenCL's printf"):
        instrument.apply(opencl('kernel void k() { printf("%d", 1); }'), tool)


def test_code_sees_the_kernels_registers_and_leaves_them_alone():
    def store(kernel):
        text = """
            s_cselect_b32 s4, s5, 0
            s_cbranch_scc0 1f
            v_add_u32 v5, s4, v5
            1: global_store_dword v[0:1], v5, off"""
        return Code(text, kernel.variable("out", 1, np.uint32), lanes="first")

    setup = "s_mov_b32 s4, 1\ns_mov_b32 s5, 20\nv_mov_b32 v5, 3\ns_cmp_eq_u32 0, 0"
    module = assembled(f"{setup}\n{SITE}\n{publish(['s4'], 'v5')}")
    assert results(module, at_the_site(store))["out"] == [23]


def test_code_may_be_built_without_an_assembler_and_may_change_the_kernel():
    s4 = Register("s", 4)
    module = assembled(f"s_mov_b32 s4, 1\n{SITE}\n{publish(['s4'])}")
    flip = Code([isa.build("s_xor_b32", s4, s4, 8)], changes=[s4])
    divergence = compare_k(module, instrument.apply(module, at_the_site(flip))).divergence
    assert (divergence.register, divergence.values) == ("s4", (1, 9))


def test_facts_must_be_plain_data():
    with pytest.raises(gcnsim.CodeObjectError, match="what test returns must be plain data"):
        instrument.apply(assembled("s_endpgm"), Inserting(lambda kernel: {(1, 2): 3}))


def test_counters_add_numbers_and_lanes():
    def insert(kernel):
        counts = kernel.variable("counts", 2)
        kernel.insert(kernel.exit, Count(counts[0], by=1000), Count(counts[1], by="lanes"))

    module = assembled("s_mov_b64 exec, 0x70\ns_endpgm")
    assert results(module, Inserting(insert)) == {"counts": [2000, 6]}


@pytest.mark.parametrize(
    ("snippet", "cause"),
    [
        (lambda k: Call(probe("absent")), "there is no function in probes.cl absent"),
        (lambda k: Call(probe("keep"), 1), "keep takes 2 arguments, not 1"),
        (lambda k: Call(probe("step"), 0, isa.EXEC), "argument 1 of step has 4 bytes, too few"),
        (lambda k: Call(probe("step"), 0, 2**32), "cannot hold 4294967296"),
        (lambda k: Call(probe("step"), 0, 1.5), "an integer of 4 bytes, which cannot hold 1.5"),
        (lambda k: Call(probe("step"), 0, "v1"), "argument 1 of step cannot be 'v1'"),
        (lambda k: Call(probe("narrow"), 0, isa.M0, 0, 0), "has 1 bytes, too few for m0"),
        (lambda k: Call(probe("numbers"), 0, 0, Captured.WORKITEM_X, 0, 0, 0), "is a float"),
        (lambda k: Code("s_nop 0", Address(k.blocks[0])), "takes a step, not a Block"),
        (lambda k: Code(5), "code is assembly text"),
        (lambda k: k.variable("missed_calls"), "reserved"),
        (lambda k: k.variable("n", 1.5), "cannot be 1.5 elements"),
        (lambda k: k.variable("n", 1, "foo"), "elements of 'foo'"),
        (lambda k: k.variable("n", 2)[1:], "and so no"),
        (lambda k: Call(probe("shared"), 0), "only numbers, and pointers to global memory"),
        (lambda k: Call(probe("keep"), 0, 0, result=k.wave_variable()), "keep returns nothing"),
        (lambda k: Call(probe("keep"), 0, 0, lanes="some"), "lanes is one of active, first, all"),
        (lambda k: Call("keep"), "Call takes a probe"),
        (lambda k: Code("s_nop 0", *range(32)), "32 dwords, and the limit is 31"),
        (lambda k: Code("s_nop 0", Address(k.steps[0])), "s_setprio 1 has no address"),
        (lambda k: Code("s_nop 0", Address(k.steps[1])), "only before its own instruction"),
        (lambda k: Code("s_branch 5"), "must run to its own end, and s_branch 5 leaves it"),
        (lambda k: Code("s_movrels_b32 s1, s2"), "M0 selects its registers"),
        (lambda k: Code(".long 0x200"), "v_cndmask_b32_e32 v0, s0, v1, vcc: the constant bus"),
        (lambda k: Code("v_nonsense"), "invalid instruction"),
        (lambda k: Code(["s_nop 0"]), "assembly text, or instructions"),
        (lambda k: Code("s_nop 0", changes=[isa.MODE]), "a snippet changes SGPRs"),
        (lambda k: Code("s_nop 0", 5, changes=[isa.Register("v", 0)]), "changes overlaps v0"),
        (
            lambda k: Code("s_nop 0", result=k.wave_variable(), changes=[isa.Register("v", 1)]),
            r"changes overlaps v\[0:1\]",
        ),
        (lambda k: Count(k.variable("n", 1, np.uint32)), "64-bit integers"),
        (lambda k: Count(k.variable("n")[1]), r"n has 1 elements, and so no \[1\]"),
        (lambda k: Count(k.variable("n"), by=-1), "a number below 2"),
        (lambda k: Count(k.variable("a b")), "an identifier"),
        (lambda k: [counter(k), counter(k)], "already has a variable count"),
        (lambda k: Count(k.variable("n", 2**28)), "the limit is 1,073,741,824"),
        (lambda k: "s_nop 0", "a snippet is a Count, a Call or a Code"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_are_named(snippet, cause):
    module = assembled(f"{SITE}\ns_load_dword s2, s[0:1], 0\ns_endpgm")
    with pytest.raises(gcnsim.CodeObjectError, match=cause):
        instrument.apply(module, at_the_site(snippet))
