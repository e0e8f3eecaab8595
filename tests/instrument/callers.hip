// Direct, recursive and indirect calls, scratch, constants and device variables, in one object.
#include <hip/hip_runtime.h>

__device__ int launches;
__constant__ int weights[4] = {3, 5, 7, 11};

__device__ __attribute__((noinline)) int descend(int x) {
    return x > 3 ? descend(x - 2) * 2 + weights[x & 3] : x;
}
__device__ __attribute__((noinline)) int triple(int x) { return x * 3; }
__device__ int (*operations[2])(int) = {descend, triple};

extern "C" __global__ void calls(int *out) {
    int i = threadIdx.x;
    out += blockIdx.x * blockDim.x;
    for (int trip = 0; trip < i % 3; trip++)
        out[i] += descend(i % 9) + operations[(i + trip) & 1](trip + 4);
    if (i == 0)
        atomicAdd(&launches, 1);
}

extern "C" __global__ void scratch(int *out) {
    int i = threadIdx.x;
    volatile int local[40];
    for (int j = 0; j < 40; j++)
        local[j] = j * weights[(i + j) & 3];
    if (out[i] < 0)
        __builtin_trap();
    out[i] = local[(i * 7) % 40];
}
