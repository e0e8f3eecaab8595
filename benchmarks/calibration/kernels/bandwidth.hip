#include "ids.h"

typedef float floats __attribute__((ext_vector_type(4)));

extern "C" __global__ void sweep(const floats *data, floats *out, int count, int sweeps) {
    floats sum = 0;
    for (int pass = 0; pass < sweeps; pass++) {
        int first = (blockIdx.x + pass) % gridDim.x * blockDim.x + threadIdx.x;
        for (int n = first; n < count; n += gridDim.x * blockDim.x) {
            floats value;
            asm volatile("flat_load_dwordx4 %0, %1 " DEVICE_SCOPE "\ns_waitcnt vmcnt(0)"
                         : "=v"(value)
                         : "v"(data + n));
            sum += value;
        }
    }
    out[ID] = sum;
}

extern "C" __global__ void runs(const floats *__restrict__ data, floats *out, int run) {
    floats sum = 0;
    for (int n = 0; n < 24; n++) sum += data[1024 * run * n + 1024 * (blockIdx.x % run) + threadIdx.x];
    if (sum.x + sum.y + sum.z + sum.w != 0) *out = sum;
}

template <class T> __device__ void sum_of_16(const T *data, float *out) {
    T sum = 0;
    for (int n = 0; n < 16; n++) sum += data[(blockIdx.x * 16 + n) * 256 + threadIdx.x];
    float total = 0;
    for (int n = 0; n < sizeof(T) / 4; n++) total += ((float *)&sum)[n];
    out[ID] = total;
}
extern "C" __global__ void sum_of_16x1(const float *data, float *out) { sum_of_16(data, out); }
extern "C" __global__ void sum_of_16x4(const floats *data, float *out) { sum_of_16(data, out); }

extern "C" __global__ void copy(const double *a, const double *b, double *c, int count, int) {
    int id = ID;
    if (id < count) c[id] = a[id];
}

extern "C" __global__ void all_of_l2(const float *data, float *out, int count) {
    float sum = 0;
#pragma unroll 32
    for (int n = 0; n < count; n += 256) sum += data[threadIdx.x + n];
    out[threadIdx.x] = sum;
}

extern "C" __global__ void all_of_l1(const float *data, float *out, int passes) {
    float sum = 0;
    for (int pass = 0; pass < passes; pass++) {
        for (int n = 0; n < 4096; n += 256) sum += data[(threadIdx.x + n + pass) % 4096];
    }
    out[threadIdx.x] = sum;
}

extern "C" __global__ void ring(float *out, unsigned hops) {
    __shared__ unsigned char next[64];
    for (int n = 0; threadIdx.x == 0 && n < 64; n++) next[n] = (n + 1) % 64;
    __syncthreads();
    unsigned index = threadIdx.x % 64;
#pragma unroll 64
    for (unsigned n = 0; n < hops; n++) index = next[index];
    out[threadIdx.x] = index;
}

extern "C" __global__ void quarter(double *__restrict__ to, const double *from, int width, int height) {
    int x = ID, y = ROW;
    if (x < width && y < height) to[y * width + x] = 0.25 * from[y * width + x];
}

extern "C" __global__ void pair_runs(const double *__restrict__ data, double *out, int run) {
    double sum = 0;
    for (int n = 0; n < 32; n++) {
        int at = 2048 * (run * n + blockIdx.x % run) + threadIdx.x;
        sum += data[at] * data[at + 1024];
    }
    if (sum != 0) *out = sum;
}

// `zero` keeps the compiler from knowing that the trips read the same.
#define STRIDED(T)                                                                                 \
    extern "C" __global__ void strided_##T(const T *data, double *out, int stride, int trips,      \
                                           int zero) {                                             \
        T sum = 0;                                                                                 \
        data += threadIdx.x % 64 * stride;                                                         \
        _Pragma("unroll 1") for (int trip = 0; trip < trips; trip++, data += zero) {               \
            _Pragma("unroll") for (int n = 0; n < 32; n += 8) sum += data[n] * data[n + 4];        \
        }                                                                                          \
        if (sum != 0) *out = sum;                                                                  \
    }
STRIDED(float)
STRIDED(double)
