import itertools

import numpy as np
import pytest

import gcnsim
from gcnsim import isa
from tests.support.hostcalls import PROTOCOL, with_rocm
from tests.support.kernels import EXAMPLES, assembly, built, example, opencl

SHAPE = {"grid": 2, "block": 64}
DIVERGENT = (EXAMPLES / "divergent.s").read_text()
GLOBALS = """
global char padding[PADDING];
global int total = START;
global int *global where = &total;
kernel void k(global ulong *out) {
    padding[PADDING - 1] = 0;
    atomic_add(where, STEP);
    *out = (ulong)where;
}
"""


def divergent_with(old, new):
    assert old in DIVERGENT
    return gcnsim.load(built(DIVERGENT.replace(old, new), ".s"))["divergent"]


def with_globals(padding=1, start=0, step=1):
    return opencl(GLOBALS, f"-DPADDING={padding}", f"-DSTART={start}", f"-DSTEP={step}")


@pytest.fixture
def arguments():
    a = np.arange(128, dtype=np.float32).reshape(8, 16)
    return a, np.where(a < 70, 0, a), np.zeros_like(a), 128


def test_different_code_with_the_same_result_is_equivalent_and_leaves_the_arrays(arguments):
    verdict = gcnsim.compare(example("vadd.cl"), example("divergent.s"), *arguments, **SHAPE)
    assert (verdict.equivalent, verdict.divergence) == (True, None)
    assert verdict.other.instructions > verdict.original.instructions
    assert not arguments[2].any()


def test_the_first_differing_element_is_named(arguments):
    wrong = divergent_with("v_add_f32", "v_sub_f32")
    verdict = gcnsim.compare(example("vadd.cl"), wrong, *arguments, **SHAPE)
    found = verdict.divergence
    assert not verdict.equivalent
    assert (found.kind, found.buffer, found.index, found.values) == (
        "memory",
        "argument 2 (c)",
        (4, 6),
        (140, 0),
    )
    assert "58 of 128 elements" in str(verdict)


def test_a_stray_write_to_an_input_is_found(arguments):
    store = "global_store_dword v1, v2, s[12:13]"
    wrong = divergent_with(store, f"{store}\nglobal_store_dword v1, v2, s[8:9]")
    assert (
        gcnsim.compare(example("vadd.cl"), wrong, *arguments, **SHAPE).divergence.buffer
        == "argument 0 (a)"
    )


def test_bits_are_compared_so_nan_equals_itself_and_zero_has_a_sign(arguments):
    a, _, c, n = arguments
    assert gcnsim.compare(example("vadd.cl"), example("divergent.s"), a * np.nan, a, c, n, **SHAPE)
    negated = divergent_with("v_add_f32 v2, v2, v3", "v_add_f32 v2, -v2, -v3")
    assert not gcnsim.compare(example("vadd.cl"), negated, c, c, c.copy(), n, **SHAPE)


def test_each_side_starts_from_the_same_memory_with_aliasing_kept(arguments):
    """Storing to b is storing to c only if the two still alias."""
    a, b, _, n = arguments
    stores_to_b = divergent_with("v2, s[12:13]", "v2, s[10:11]")
    assert gcnsim.compare(example("vadd.cl"), stores_to_b, a, b, b, n, **SHAPE)
    assert not gcnsim.compare(example("vadd.cl"), stores_to_b, a, b, b.copy(), n, **SHAPE)


def test_memory_reached_only_through_a_pointer_is_compared_and_left_alone(arguments):
    a, b, c, n = arguments
    wrong = divergent_with("v_add_f32", "v_sub_f32")
    assert not gcnsim.compare(example("vadd.cl"), wrong, a, b, gcnsim.address_of(c), n, **SHAPE)
    assert not c.any()


def test_a_back_edge_four_bytes_late_is_a_hang(arguments):
    late = divergent_with("s_cbranch_execnz .Lloop", "s_cbranch_execnz -5")  # from -6
    verdict = gcnsim.compare(example("divergent.s"), late, *arguments, **SHAPE)
    assert (verdict.divergence.kind, verdict.other) == ("hang", None)


def test_the_second_kernels_budget_comes_from_the_originals_count():
    endless = assembly("1: s_add_u32 s4, s4, 1\ns_branch 1b")
    verdict = gcnsim.compare(assembly("s_endpgm"), endless, **SHAPE)
    assert "budget of 1,000,200 instructions" in str(verdict)


def test_a_fault_of_the_second_is_a_divergence_and_one_of_the_original_is_raised():
    sound, aborts = assembly("s_endpgm"), assembly("s_trap 2")
    assert gcnsim.compare(sound, aborts, **SHAPE).divergence.kind == "trap"
    with pytest.raises(gcnsim.KernelFault):
        gcnsim.compare(aborts, sound, **SHAPE)


def test_device_variables_are_compared_wherever_each_module_keeps_them():
    original, out = with_globals(), np.zeros(1, np.uint64)
    original["k"].launch(out, **SHAPE)
    verdict = gcnsim.compare(original["k"], with_globals(padding=5000)["k"], out, **SHAPE)
    assert verdict.equivalent
    assert verdict.other.globals["total"].view(np.int32)[0] == 256
    assert original.globals["total"].view(np.int32)[0] == 128


@pytest.mark.parametrize("change", [{"step": 2}, {"start": 1}])
def test_a_variable_that_ends_differently_is_a_divergence(change):
    verdict = gcnsim.compare(
        with_globals()["k"], with_globals(**change)["k"], np.zeros(1, np.uint64), **SHAPE
    )
    assert verdict.divergence.buffer == "the variable total"


def test_extra_instructions_do_not_reorder_atomics():
    source = """kernel void k(global int *next, global int *tickets) {
        for (int round = 0; round < 4; round++) {
            for (int i = 0; i < DELAY; i++) __asm volatile("s_nop 0");
            tickets[round * get_local_size(0) + get_local_id(0)] = atomic_inc(next);
        }
    }"""
    quick, slow = (opencl(source, f"-DDELAY={delay}")["k"] for delay in (100, 3000))
    assert gcnsim.compare(
        quick, slow, np.zeros(1, np.int32), np.zeros(1024, np.int32), grid=1, block=256
    )


def test_the_store_of_the_differing_element_is_named_on_each_side(arguments):
    kernels = example("vadd.cl"), divergent_with("v_add_f32", "v_sub_f32")
    found = gcnsim.compare(*kernels, *arguments, **SHAPE).divergence
    for kernel, pc in zip(kernels, (found.original_pc, found.pc), strict=True):
        code = kernel.code.image(0, lambda _: 0)
        assert isa.decode(bytes(code[pc : pc + 8])).mnemonic == "global_store_dword"
    assert found.message.count("workgroup (1,0,0) wave 0 lane 6") == 2


def test_a_missing_store_is_said_to_be_missing(arguments):
    idle = divergent_with("global_store_dword v1, v2, s[12:13]", "")
    found = gcnsim.compare(example("vadd.cl"), idle, *arguments, **SHAPE).divergence
    assert found.pc is None
    assert "second  stores nothing there" in found.message


def test_of_two_bytes_in_one_dword_the_right_lane_is_named():
    source = "kernel void k(global char *c) { int i = get_global_id(0); c[i] = i == WRONG; }"
    kernels = (opencl(source, f"-DWRONG={wrong}")["k"] for wrong in (-1, 69))
    found = gcnsim.compare(*kernels, np.zeros(128, np.int8), **SHAPE).divergence
    assert found.message.count("workgroup (1,0,0) wave 0 lane 5") == 2


def test_extra_arguments_go_to_the_second_kernel_and_are_not_compared(arguments):
    counting = opencl("""kernel void k(global float *a, global float *b, global float *c, int n,
                                       global int *visits, int step) {
        int i = get_global_id(0);
        c[i] = a[i] + b[i] * step;
        atomic_inc(visits);
    }""")["k"]
    visits = np.zeros(1, np.int32)
    assert gcnsim.compare(example("vadd.cl"), counting, *arguments, visits, 1, **SHAPE)
    assert not gcnsim.compare(example("vadd.cl"), counting, *arguments, visits, 2, **SHAPE)
    with pytest.raises(gcnsim.LaunchError, match="takes 4 arguments"):
        gcnsim.compare(example("vadd.cl"), example("divergent.s"), *arguments, visits, **SHAPE)


@pytest.mark.parametrize(
    ("value", "shape", "inconclusive"),
    [
        ("atomic_inc(next)", {"grid": 2, "block": 64}, True),
        ("atomic_inc(next)", {"grid": 1, "block": 128}, True),
        ("(atomic_inc(next), 0)", {"grid": 2, "block": 64}, False),
    ],
)
def test_a_difference_is_inconclusive_if_the_original_differs_from_itself(
    value, shape, inconclusive
):
    source = f"""kernel void k(global int *next, global int *out) {{
        out[get_global_id(0)] = {value} ^ FLIP;
    }}"""
    kernels = [opencl(source, "-w", f"-DFLIP={flip}")["k"] for flip in (0, 64)]
    verdict = gcnsim.compare(*kernels, np.zeros(1, np.int32), np.zeros(128, np.int32), **shape)
    assert (verdict.equivalent, verdict.inconclusive) == (False, inconclusive)
    assert str(verdict).startswith("inconclusive" if inconclusive else "not equivalent")


def test_a_result_that_only_interleaving_changes_is_inconclusive():
    source = """kernel void k(volatile global int *total) { *total = *total + STEP; }"""
    kernels = [opencl(source, f"-DSTEP={step}")["k"] for step in (1, 2)]
    assert gcnsim.compare(*kernels, np.zeros(1, np.int32), grid=4, block=1).inconclusive


def test_the_second_kernels_own_history_does_not_count():
    original, other, out = with_globals(), with_globals(padding=2), np.zeros(1, np.uint64)
    other["k"].launch(out.copy(), **SHAPE)
    assert gcnsim.compare(original["k"], other["k"], out, **SHAPE)


def test_a_service_runs_once_and_a_call_that_differs_is_a_divergence():
    source = f"""{PROTOCOL}
    __device__ void ask(u64 *out, int bias, int word) {{
        out[threadIdx.x] = __ockl_hostcall_preview(7, threadIdx.x, 0, 0, 0, 0, 0, 0, 0).x + bias;
        __ockl_hostcall_preview(8, word, 0, 0, 0, 0, 0, 0, 0);
    }}
    extern "C" __global__ void plain(u64 *out) {{ ask(out, 0, 0); }}
    extern "C" __global__ void biased(u64 *out) {{ ask(out, 1, 0); }}
    extern "C" __global__ void reworded(u64 *out) {{ ask(out, 0, 1); }}"""

    def compare_with(other):
        kernels = [gcnsim.load(with_rocm(source))[name] for name in ("plain", other)]
        tickets = itertools.count()
        services = {7: lambda *_: next(tickets), 8: lambda *_: None}
        verdict = gcnsim.compare(
            *kernels, np.zeros(4), grid=1, block=4, services=services, lockstep=False
        )
        assert next(tickets) == 4
        return verdict

    assert compare_with("plain")
    assert compare_with("biased").divergence.kind == "memory"
    found = compare_with("reworded").divergence
    assert (found.kind, found.values) == ("hostcall", (4, 0))
