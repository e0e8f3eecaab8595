"""Kernels whose waves wait for each other, and what is said when they wait for ever."""

import pytest

import gcnsim

WAITS = """
__device__ int peek(int *p) {
    return __hip_atomic_load(p, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT);
}

// Each workgroup waits for the one after it.
extern "C" __global__ void relay(int *flags, int style) {
    int next = blockIdx.x + 1, tries = 0;
    if (threadIdx.x == 0) {
        while (!peek(flags + next)) {
            if (style == 1) __builtin_amdgcn_s_sleep(1);
            if (style >= 2) tries++;
            for (int i = 0; style == 3 && i < 100; i++) __builtin_amdgcn_s_sleep(1);
        }
        atomicExch(flags + blockIdx.x, peek(flags + next) + 1 + (tries < 0));
    }
    __syncthreads();
}

extern "C" __global__ void meet(int *arrived, int *seen) {
    if (threadIdx.x == 0) {
        atomicAdd(arrived, 1);
        while (peek(arrived) < gridDim.x) {}
        seen[blockIdx.x] = peek(arrived);
    }
    __syncthreads();
}

// The first workgroups end at once, and the last `count` meet.
extern "C" __global__ void meet_late(int *arrived, int count) {
    if (blockIdx.x + count < gridDim.x) return;
    if (threadIdx.x == 0) {
        atomicAdd(arrived, 1);
        while (peek(arrived) < count) {}
    }
    __syncthreads();
}

extern "C" __global__ void lock(int *held, int *order) {
    if (threadIdx.x % 64) return;
    while (atomicCAS(held, 0, 1)) {}
    for (int i = 0; i < 3000; i++) __builtin_amdgcn_s_sleep(0);
    volatile int *list = order;
    list[list[0] = list[0] + 1] = blockIdx.x * blockDim.x + threadIdx.x;
    __threadfence();
    atomicExch(held, 0);
}
"""
COUNTS_FOR_EVER = "1: s_add_u32 s4, s4, 1\ns_branch 1b"


def hang_of(kernel, *arguments, **options):
    with pytest.raises(gcnsim.KernelFault) as caught:
        kernel.launch(*arguments, **options)
    assert caught.value.kind == "hang"
    return str(caught.value)
