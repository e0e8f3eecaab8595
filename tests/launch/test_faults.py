import pickle

import numpy as np
import pytest

import gcnsim
from tests.support.kernels import assembly, example, opencl

ONE = {"grid": 1, "block": 64}


def fault_of(kernel, *arguments, **options):
    with pytest.raises(gcnsim.KernelFault) as caught:
        kernel.launch(*arguments, **(options or ONE))
    return caught.value


@pytest.mark.parametrize("threads", [1, 2])
def test_an_overrun_names_kernel_line_workgroup_lane_and_buffer(threads):
    a, memory = np.ones((2, 512), np.float32)
    kernel = example("vadd.cl", "-g")
    fault = fault_of(kernel, a, a, memory[:459], 512, grid=4, block=128, threads=threads)
    assert fault.kind == "memory-fault"
    assert "writes 4 bytes" in str(fault)
    assert "offset 1836 of argument 2 (c), which has 1836 bytes" in str(fault)
    assert "vadd, workgroup (3,0,0) wave 1 lane 11" in str(fault)
    assert f"(pc {fault.pc:#x})  test.cl:" in str(fault)
    assert (memory[459:] == 1).all()


def test_bounds_are_the_views_even_after_the_whole_arrays_address_was_taken():
    a = np.ones(64, np.float32)
    gcnsim.address_of(a)
    assert "lane 10" in str(fault_of(example("vadd.cl"), a[:10], a[:10], a[:10], 64))


def test_a_read_only_array_is_never_written():
    a = np.frombuffer(bytes(256), np.float32)
    fault = fault_of(example("vadd.cl"), a + 1, a, a, 64)
    assert "read-only" in str(fault)
    assert not a.any()


def test_a_null_pointer():
    a = np.ones(64, np.float32)
    assert "null pointer" in str(fault_of(example("vadd.cl"), None, a, a, 64))


def test_a_dropped_carry_faults():
    kernel = assembly("""
        s_load_dwordx2 s[4:5], s[0:1], 0
        s_waitcnt lgkmcnt(0)
        v_lshlrev_b32 v0, 6, v0
        v_add_co_u32 v0, vcc, s4, v0
        v_mov_b32 v1, s5
        global_load_dword v2, v[0:1], off
        s_endpgm""")
    assert "is a carry lost?" in str(fault_of(kernel, np.zeros(1024, np.int32)))


@pytest.mark.parametrize(
    ("code", "kind", "message"),
    [
        ("image_load v0, v0, s[0:7] dmask:1", "illegal-instruction", "image_load: images"),
        (".long 0xffffffff", "illegal-instruction", "0xffffffff belongs to no encoding"),
        ("s_trap 2", "trap", "aborted"),
        ("s_branch 30000", "memory-fault", "which is not code"),
        ("s_setpc_b64 s[0:1]", "memory-fault", "which is not code"),
    ],
)
def test_the_fault_is_at_the_instruction(code, kind, message):
    kernel = assembly(f"s_nop 0\n{code}\ns_endpgm")
    fault = fault_of(kernel)
    assert (fault.kind, fault.pc) == (kind, kernel.info.entry + 4)
    assert message in str(fault)


def test_what_cannot_run_is_harmless_until_it_is_reached():
    kernel = assembly("s_cbranch_execnz 2\nimage_load v0, v0, s[0:7] dmask:1\ns_endpgm")
    assert kernel.launch(**ONE).instructions == 2


def test_running_off_the_end_of_the_code():
    assert "which is not code" in str(fault_of(assembly("s_nop 0")))


def test_a_fault_survives_pickling():
    fault = fault_of(assembly("s_trap 2"))
    copy = pickle.loads(pickle.dumps(fault))
    assert (copy.kind, copy.pc, str(copy)) == (fault.kind, fault.pc, str(fault))


def test_a_scratch_overrun_suggests_a_larger_stack_only_if_the_kernel_makes_calls():
    module = opencl("""
        __attribute__((noinline)) int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
        kernel void recurses(global int *n) { *n = fib(*n); }
        kernel void overruns(global int *n) { volatile int a[32]; a[*n] = 1; }
    """)
    n, one = np.array([12], np.int32), {"grid": 1, "block": 1}
    assert "with stack= or --stack" in str(fault_of(module["recurses"], n, stack=0, **one))
    module["recurses"].launch(n, stack=2048, **one)
    assert n == 144
    fault = fault_of(module["overruns"], n, **one)
    assert fault.kind == "aperture-violation"
    assert "stack" not in str(fault)
