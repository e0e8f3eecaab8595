// Adds the sum of n values to *total. Any grid works, and any block of up to 1024 threads.
#include <hip/hip_runtime.h>

extern "C" __global__ void reduce(const int *values, int *total, int n) {
    __shared__ int partial[1024];
    int thread = threadIdx.x;

    int sum = 0;
    for (int i = blockIdx.x * blockDim.x + thread; i < n; i += gridDim.x * blockDim.x)
        sum += values[i];
    partial[thread] = sum;
    __syncthreads();

    // Fold the upper half onto the lower until one value is left.
    for (int count = blockDim.x; count > 1; count = (count + 1) / 2) {
        int partner = thread + (count + 1) / 2;
        if (partner < count)
            partial[thread] += partial[partner];
        __syncthreads();
    }
    if (thread == 0)
        atomicAdd(total, partial[0]);
}
