// HIP, for compilers that come without it.
#pragma once

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __attribute__((managed))
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(threads, ...)                                                            \
    __attribute__((amdgpu_flat_work_group_size(1, threads)                                         \
                       __VA_OPT__(, amdgpu_waves_per_eu(__VA_ARGS__))))
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];
#define HIP_KERNEL_NAME(...) __VA_ARGS__
#define HIP_SYMBOL(name) name
#define __HIP_PLATFORM_AMD__ 1

// Before the C library: its headers copy into namespace std whatever is declared by then.
#include "device_heap.h"
#include "device_math.h"
#include "device_printf.h"

#include <assert.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "device_atomics.h"
#include "device_integers.h"
#include "device_threads.h"
#include "hip_runtime_api.h"
#include "hip_vector_types.h"

// Vtables name these, and there is no C++ runtime to define them.
extern "C" __device__ __attribute__((weak)) void __cxa_pure_virtual() { __builtin_trap(); }
extern "C" __device__ __attribute__((weak)) void __cxa_deleted_virtual() { __builtin_trap(); }
