"""Correctly instrumented kernels never diverge, whatever depends on where and when they run."""

import re

import numpy as np
import pytest

import gcnsim
import instrument
from tests.support import random_programs
from tests.support.hostcalls import PROTOCOL, with_rocm
from tests.support.kernels import EXAMPLES, built, hip, opencl
from tests.support.launches import LAUNCHES
from tests.support.rewriting import rewritten

pytestmark = pytest.mark.sampled


def in_lockstep(module, name, *arguments, **options):
    patched = instrument.apply(module, "block-count", kernels=[name])
    verdict = gcnsim.compare(module[name], patched[name], *arguments, **options)
    assert verdict.equivalent, verdict
    assert verdict.lockstep
    assert verdict.other.instructions > verdict.original.instructions
    return verdict


@pytest.mark.parametrize("name", LAUNCHES)
def test_the_examples_run_as_many_instructions_as_they_do_alone(name):
    path, (arguments, grid, block) = EXAMPLES / name, LAUNCHES[name]
    module = gcnsim.load(built(path.read_text(), path.suffix))
    verdict = in_lockstep(module, path.stem, *arguments, grid=grid, block=block)
    patched = instrument.apply(module, "block-count")
    copies = [np.copy(each) if np.ndim(each) else each for each in arguments]
    alone = patched[path.stem].launch(*copies, grid=grid, block=block)
    assert verdict.other.instructions == alone.instructions
    assert verdict.other.checked == verdict.original.checked != ()


def test_atomics_hand_out_the_same_tickets():
    module = hip("""extern "C" __global__ void k(int *next, int *tickets) {
        __shared__ int local;
        if (threadIdx.x == 0) local = 0;
        __syncthreads();
        for (int round = 0; round < 600; round++)
            tickets[blockIdx.x * 256 + threadIdx.x] ^= atomicAdd(next, 1) * atomicAdd(&local, 1);
    }""")
    in_lockstep(module, "k", np.zeros(1, np.int32), np.zeros(512, np.int32), grid=2, block=256)


def test_clocks_and_hardware_ids():
    listing = """
        s_load_dwordx2 s[4:5], s[0:1], 0
        + s_memtime s[20:21]
        + s_waitcnt lgkmcnt(0)
        s_memtime s[8:9]
        s_memrealtime s[10:11]
        s_getreg_b32 s12, hwreg(HW_REG_HW_ID)
        s_getreg_b32 s13, hwreg(HW_REG_GPR_ALLOC)
        s_waitcnt lgkmcnt(0)
        .irp n, 8, 9, 10, 12, 13 & v_mov_b32 v1, s\\n & v_xor_b32 v0, v0, v1 & .endr
        v_mov_b32 v1, 0
        global_store_dword v1, v0, s[4:5]
        s_endpgm
    """
    pair = rewritten(listing, grown={"next_free_sgpr": 80, "next_free_vgpr": 40})
    verdict = gcnsim.compare(pair.original, pair.other, np.zeros(1, np.uint32), grid=2, block=128)
    assert (verdict.equivalent, verdict.lockstep) == (True, True), verdict


CALLS = """
__device__ __attribute__((noinline)) int descend(int x) { return x > 3 ? descend(x - 2) * 2 : x; }
__device__ __attribute__((noinline)) int triple(int x) { return x * 3; }
__device__ __attribute__((noinline)) void *caller() { return __builtin_return_address(0); }
__device__ int (*operations[2])(int) = {descend, triple};
__device__ int bias = 1;
extern "C" __global__ void k(int *out, void **pointers) {
    int i = threadIdx.x;
    out[i] = descend(i % 9) + operations[i & 1](i % 7) + bias;
    pointers[0] = caller();
    pointers[1] = &bias;
    pointers[2] = (void *)triple;
    pointers[3] = (void *)__builtin_amdgcn_dispatch_ptr();
    pointers[4] = (void *)__builtin_amdgcn_kernarg_segment_ptr();
}
"""


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_calls_and_stored_addresses(level):
    module = hip(CALLS, level)
    module.globals["bias"] = np.int32(5)
    arguments = np.zeros(96, np.int32), np.zeros(5, np.uint64)
    verdict = in_lockstep(module, "k", *arguments, grid=2, block=96)
    assert verdict.other.globals["bias"].view(np.int32)[0] == 5


def test_a_callee_in_another_object_beside_one_that_the_kernel_does_not_need():
    library = """#pragma GCC visibility push(default)
        global int n = 2;
        int f(int x) { return x * n; }"""
    user = """__attribute__((visibility("default"))) int f(int);
        kernel void k(global int *out) { out[get_global_id(0)] = f(get_global_id(0)); }"""
    bystander = "global int m; kernel void j(global int *out) { *out = m++; }"
    module = gcnsim.load(
        built(user, ".cl", "-Wl,-z,undefs"),
        *(built(source, ".cl", "-cl-std=CL2.0") for source in (library, bystander)),
    )
    module.globals["n"] = np.int32(9)
    module["j"].launch(np.zeros(1, np.int32), grid=1, block=1)
    in_lockstep(module, "k", np.zeros(64, np.int32), grid=1, block=64)


def test_workgroups_that_wait_for_later_ones():
    module = hip("""extern "C" __global__ void k(int *flags) {
        if (blockIdx.x + 1 < gridDim.x)
            while (!atomicAdd(&flags[blockIdx.x + 1], 0)) {}
        __syncthreads();
        if (threadIdx.x == 0) atomicExch(&flags[blockIdx.x], 1);
    }""")
    in_lockstep(module, "k", np.zeros(9, np.int32), grid=9, block=128)


def test_a_deadlock_of_the_original_is_raised_though_the_candidate_counts_on():
    module = hip('extern "C" __global__ void k(int *flag) { while (!atomicAdd(flag, 0)) {} }')
    with pytest.raises(gcnsim.KernelFault, match="proven deadlock"):
        in_lockstep(module, "k", np.zeros(1, np.int32), grid=2, block=64)


def test_opencl_printf():
    module = opencl('kernel void k() { printf("%d of %s\\n", (int)get_global_id(0), "all"); }')
    verdict = in_lockstep(module, "k", grid=2, block=2)
    assert verdict.other.stdout == "".join(f"{n} of all\n" for n in range(4))


HOSTCALLS = f"""{PROTOCOL}
extern "C" __global__ void prints() {{ printf("%d at %p\\n", (int)threadIdx.x, "here"); }}
extern "C" __global__ void allocates(int **out) {{
    int *block = (int *)malloc(threadIdx.x % 2 ? 16 : 5000);
    *block = threadIdx.x;
    if (out[threadIdx.x]) free(out[threadIdx.x]);
    out[threadIdx.x] = block;
}}
extern "C" __global__ void asks(u64 *out) {{
    out[threadIdx.x] = __ockl_hostcall_preview(7, threadIdx.x % 3, 0, 0, 0, 0, 0, 0, 0).x;
}}
"""


@pytest.mark.parametrize("version", [4, 5])
def test_hip_printf_and_a_heap_that_is_in_use(version):
    module = gcnsim.load(with_rocm(HOSTCALLS, version))
    assert in_lockstep(module, "prints", grid=2, block=70).other.stdout.count("\n") == 140
    blocks = np.zeros(70, np.uint64)
    in_lockstep(module, "allocates", blocks, grid=1, block=70)
    module["allocates"].launch(blocks, grid=1, block=70)
    in_lockstep(module, "allocates", blocks, grid=1, block=70)


def test_a_python_service_runs_once():
    calls = []

    def ticket(first, *_):
        calls.append(first)
        return len(calls)

    module, out = gcnsim.load(with_rocm(HOSTCALLS)), np.zeros(128, np.uint64)
    in_lockstep(module, "asks", out, grid=1, block=128, services={7: ticket})
    assert sorted(calls) == sorted(n % 3 for n in range(128))


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_random_programs(level):
    programs = [random_programs.generate(seed) for seed in range(100, 106)]
    module = opencl(random_programs.source_of(programs), level, *random_programs.OPTIONS)
    for program in programs:
        in_lockstep(module, program.name, *program.arguments(), **random_programs.SHAPE)


def test_the_manual_shows_what_its_example_prints(tmp_path, monkeypatch, capsys):
    page = (EXAMPLES.parent / "docs/comparing.md").read_text()
    code, shown = re.search("```python\n(.*?)```\n\n```text\n(.*?)```", page, re.DOTALL).groups()
    (tmp_path / "examples").symlink_to(EXAMPLES)
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    by_layout = re.compile(r"\+0x\w+ \(pc \w+\)|running .*")  # which is no promise
    printed = capsys.readouterr().out
    assert by_layout.sub("", printed) == by_layout.sub("", shown)
