// The common host calls. Host code is parsed but never compiled, so they are only declared.
#pragma once
#include <stddef.h>

#include "hip_vector_types.h"

enum hipError_t { hipSuccess, hipErrorInvalidValue, hipErrorOutOfMemory };
enum hipMemcpyKind {
    hipMemcpyHostToHost,
    hipMemcpyHostToDevice,
    hipMemcpyDeviceToHost,
    hipMemcpyDeviceToDevice,
    hipMemcpyDefault,
};
using hipStream_t = struct ihipStream_t *;
using hipEvent_t = struct ihipEvent_t *;

struct hipDeviceProp_t {
    char name[256], gcnArchName[256];
    size_t totalGlobalMem, totalConstMem, sharedMemPerBlock;
    int major, minor, clockRate, memoryClockRate, memoryBusWidth, l2CacheSize, multiProcessorCount;
    int warpSize, regsPerBlock, maxThreadsPerBlock, maxThreadsPerMultiProcessor;
    int maxThreadsDim[3], maxGridSize[3];
};

#define __HOST_CALL(name) template <class... _Arguments> hipError_t name(const _Arguments &...);
__HOST_CALL(hipDeviceReset)
__HOST_CALL(hipDeviceSynchronize)
__HOST_CALL(hipEventCreate)
__HOST_CALL(hipEventDestroy)
__HOST_CALL(hipEventElapsedTime)
__HOST_CALL(hipEventRecord)
__HOST_CALL(hipEventSynchronize)
__HOST_CALL(hipFree)
__HOST_CALL(hipGetDevice)
__HOST_CALL(hipGetDeviceCount)
__HOST_CALL(hipGetDeviceProperties)
__HOST_CALL(hipGetLastError)
__HOST_CALL(hipHostFree)
__HOST_CALL(hipHostMalloc)
__HOST_CALL(hipMalloc)
__HOST_CALL(hipMallocManaged)
__HOST_CALL(hipMemGetInfo)
__HOST_CALL(hipMemcpy)
__HOST_CALL(hipMemcpy2D)
__HOST_CALL(hipMemcpyAsync)
__HOST_CALL(hipMemcpyDtoH)
__HOST_CALL(hipMemcpyFromSymbol)
__HOST_CALL(hipMemcpyHtoD)
__HOST_CALL(hipMemcpyToSymbol)
__HOST_CALL(hipMemset)
__HOST_CALL(hipMemsetAsync)
__HOST_CALL(hipPeekAtLastError)
__HOST_CALL(hipSetDevice)
__HOST_CALL(hipStreamCreate)
__HOST_CALL(hipStreamDestroy)
__HOST_CALL(hipStreamSynchronize)
__HOST_CALL(hipStreamWaitEvent)

const char *hipGetErrorName(hipError_t);
const char *hipGetErrorString(hipError_t);

// What the compiler turns <<<>>> into.
extern "C" hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared = 0,
                                                 hipStream_t stream = nullptr);

#define hipLaunchKernelGGL(kernel, grid, block, shared, stream, ...)                               \
    (kernel)<<<grid, block, shared, stream>>>(__VA_ARGS__)
