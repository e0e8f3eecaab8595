// Two chains of STEPS multiply-adds for each two pairs of floats.
#include <hip/hip_runtime.h>

extern "C" __global__ void fma_stream(const float *__restrict__ a, const float *__restrict__ b,
                                      float *out, int count) {
    int first = blockIdx.x * 256 * count + threadIdx.x;
    float sum = 0;
    a += first, b += first;
    for (int n = 0; n < 256 * count; n += 512) {
        float one = a[n] - b[n], other = a[n + 256] - b[n + 256];
        for (int step = 0; step < STEPS; step++)
            one = one * a[n] - b[n], other = other * a[n] - b[n];
        sum += one + other;
    }
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}
