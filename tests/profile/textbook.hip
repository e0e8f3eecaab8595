// Pairs of kernels: with FAULTY each has one textbook fault, on the marked line, and else its fix.
#include <hip/hip_runtime.h>

#define KERNEL(name) extern "C" __global__ void name(const float *from, float *to, int n)
#define ID (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL(unpadded_tile) {
    __shared__ float tile[32][FAULTY ? 32 : 33];
    int x = threadIdx.x % 32, left = blockIdx.x % (n / 32) * 32, top = blockIdx.x / (n / 32) * 32;
    for (int k = 0, y = threadIdx.x / 32; k < 4; k++, y += 8) tile[y][x] = from[(top + y) * n + left + x];
    __syncthreads();
    for (int k = 0, y = threadIdx.x / 32; k < 4; k++, y += 8)
        to[(left + y) * n + top + x] = tile[x][y];  // unpadded_tile
}

KERNEL(row_a_thread) {
    __shared__ float rows[256 * 16];
    for (int k = 0; k < 16; k++) rows[256 * k + threadIdx.x] = from[256 * k + threadIdx.x];
    __syncthreads();
    float sum = 0;
    for (int k = 0; k < n; k++)
        sum += rows[FAULTY ? 16 * threadIdx.x + k % 16 : 256 * (k % 16) + threadIdx.x];  // row_a_thread
    to[ID] = sum;
}

KERNEL(row_sums) {
    float sum = 0;
    for (int k = 0; k < n; k++)
        sum += from[FAULTY ? ID * n + k : k * gridDim.x * blockDim.x + ID];  // row_sums
    to[ID] = sum;
}

KERNEL(one_field) {
    float value = from[FAULTY ? 8 * ID : ID];  // one_field
    to[ID] = 2 * value;
}

KERNEL(column_stores) {
    int row = ID / n, column = ID % n;
    float value = from[ID];
    to[FAULTY ? column * n + row : row * n + column] = value;  // column_stores
}

KERNEL(direct_transpose) {
    __shared__ float tile[32][33];
    int x = threadIdx.x % 32, left = blockIdx.x % (n / 32) * 32, top = blockIdx.x / (n / 32) * 32;
    for (int k = 0, y = threadIdx.x / 32; k < 4; k++, y += 8) {
        float value = from[(top + y) * n + left + x];
        if (FAULTY) to[(left + x) * n + top + y] = value;  // direct_transpose
        else tile[y][x] = value;
    }
    if (FAULTY) return;
    __syncthreads();
    for (int k = 0, y = threadIdx.x / 32; k < 4; k++, y += 8) to[(left + y) * n + top + x] = tile[x][y];
}

KERNEL(indexed_array) {
    float window[64];
#pragma unroll
    for (int k = 0; k < 64; k++)
        window[k] = from[threadIdx.x] + k;  // indexed_array
    float sum = 0;
#pragma unroll
    for (int k = 0; k < 64; k++)
        sum = sum * sum + window[FAULTY ? k ^ n : k ^ 1];  // indexed_array
    to[ID] = sum;
}

extern "C" __global__ __launch_bounds__(256) __attribute__((amdgpu_num_vgpr(FAULTY ? 16 : 128))) void
spilling(const float *from, float *to, int n) {
    float sums[48] = {};
    for (int step = 0; step < n; step++) {
        float value = from[256 * step + threadIdx.x];
#pragma unroll
        for (int k = 0; k < 48; k++)
            sums[k] = sums[k] * value + (k + 1);  // spilling
    }
    float total = 0;
#pragma unroll
    for (int k = 0; k < 48; k++) total += sums[k];
    to[ID] = total;
}

KERNEL(large_tile) {
    __shared__ float tile[FAULTY ? 12000 : 256];
    int at = threadIdx.x;
    for (int k = 0; k < n; k++)
        at += 256 + from[at];  // large_tile
    tile[threadIdx.x] = at;
    __syncthreads();
    to[ID] = tile[255 - threadIdx.x];
}

extern "C" __global__ __launch_bounds__(256) void many_registers(const float *from, float *to, int n) {
    if (FAULTY) asm volatile("" ::: "v255");
    int at = threadIdx.x;
    for (int k = 0; k < n; k++)
        at += 256 + from[at];  // many_registers
    to[ID] = at;
}

KERNEL(one_counter) {
    int *counters = (int *)to + (FAULTY ? threadIdx.x % 2 : ID % 4096);
    for (int k = 0; k < n; k++)
        atomicAdd(counters, threadIdx.x + k);  // one_counter
}

KERNEL(shared_counter) {
    __shared__ int counters[256];
    counters[threadIdx.x] = 0;
    __syncthreads();
    for (int k = 0; k < n; k++)
        atomicAdd(counters + (FAULTY ? threadIdx.x % 2 : threadIdx.x), k);  // shared_counter
    __syncthreads();
    to[ID] = counters[threadIdx.x];
}

KERNEL(odd_and_even) {
    float x = from[threadIdx.x];
    if ((FAULTY ? threadIdx.x : threadIdx.x / 64) % 2) {
        for (int k = 0; k < 8 * n; k++) x = x * x + 0.5f;  // odd_and_even
    } else {
        for (int k = 0; k < 8 * n; k++) x = x * 0.25f - x;  // odd_and_even
    }
    to[ID] = x;
}

KERNEL(double_literal) {
    float x = from[threadIdx.x];
#pragma unroll 16
    for (int k = 0; k < n; k++)
#if FAULTY
        x = x * 0.3 + 0.5;  // double_literal
#else
        x = x * 0.3f + 0.5f;
#endif
    to[ID] = x;
}
