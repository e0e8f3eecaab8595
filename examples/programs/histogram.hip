// A whole HIP program with a bug: the bins in LDS are read back before all waves have counted.
// Build it with -DFIXED to have the barrier.
#include <hip/hip_runtime.h>

constexpr int BINS = 64, BLOCK = 256, COUNT = 4096;

__global__ void histogram(const unsigned char *values, int *totals) {
    __shared__ int bins[BINS];
    if (threadIdx.x < BINS)
        bins[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&bins[values[blockIdx.x * BLOCK + threadIdx.x] % BINS], 1);
#ifdef FIXED
    __syncthreads();
#endif
    if (threadIdx.x < BINS)
        atomicAdd(&totals[threadIdx.x], bins[threadIdx.x]);
}

int main() {
    unsigned char values[COUNT], *device_values;
    int totals[BINS], *device_totals, sum = 0;
    for (int n = 0; n < COUNT; n++)
        values[n] = n * 7;

    hipMalloc(&device_values, sizeof values);
    hipMalloc(&device_totals, sizeof totals);
    hipMemcpy(device_values, values, sizeof values, hipMemcpyHostToDevice);
    hipMemset(device_totals, 0, sizeof totals);
    histogram<<<COUNT / BLOCK, BLOCK>>>(device_values, device_totals);
    hipMemcpy(totals, device_totals, sizeof totals, hipMemcpyDeviceToHost);
    hipFree(device_values);
    hipFree(device_totals);

    for (int each : totals)
        sum += each;
    printf("counted %d of %d values\n", sum, COUNT);
}
