// Every workgroup rereads the same COUNT elements of type T, BLOCK at a time.
#include <hip/hip_runtime.h>

typedef float floats __attribute__((ext_vector_type(4)));
constexpr int TRIPS = COUNT / BLOCK, UNROLLED = TRIPS >= 64 ? 32 : TRIPS;

__device__ float total(floats value) { return value.x + value.y + value.z + value.w; }
__device__ double total(double value) { return value; }

// `zero` keeps the compiler from knowing that the passes read the same.
extern "C" __global__ void sum(const T *__restrict__ data, T *out, int passes, int zero) {
    T sum = 0;
    data += threadIdx.x;
#pragma unroll TRIPS > 8 ? 1 : 8 / TRIPS
    for (int pass = 0; pass < passes; pass++, data += zero) {
#pragma unroll UNROLLED
        for (int n = 0; n < COUNT; n += BLOCK) sum += data[n];
        sum *= (T)1.3;
    }
    if (total(sum) != 0) *out = sum;
}

// A trip has up to 32 steps, and its loads run 8 steps ahead. LLVM 22 would wait for each pair,
// which two waves could not hide, and the measured code evidently did not.
extern "C" __global__ __launch_bounds__(BLOCK) void products(const T *__restrict__ data, T *out,
                                                             int passes, int zero) {
    constexpr int PIECE = TRIPS <= 32 ? TRIPS : TRIPS % 32 ? 30 : 32, PIECES = TRIPS / PIECE;
    constexpr int TOGETHER = 32 / PIECE, STEPS = TOGETHER * PIECE, AHEAD = 8;
    T sum = 0, first[AHEAD], second[AHEAD];
    data += threadIdx.x;
#pragma unroll 1
    for (int pass = 0; pass < passes * PIECES; pass += TOGETHER) {
#pragma unroll
        for (int step = 0; step < STEPS + AHEAD; step++) {
            int slot = step % AHEAD, n = (pass % PIECES * PIECE + step % PIECE) * BLOCK;
            if (step >= AHEAD) sum += first[slot] * second[slot];
            if (step >= AHEAD && (step - AHEAD + 1) % PIECE == 0) sum *= (T)1.3;
            if (step < STEPS && step % PIECE == 0) data += zero;
            if (step < STEPS) first[slot] = data[n], second[slot] = data[COUNT + n];
            __builtin_amdgcn_sched_barrier(0);
        }
    }
    if (total(sum) != 0) *out = sum;
}
