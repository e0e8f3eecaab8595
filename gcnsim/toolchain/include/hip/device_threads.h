// Ids, barriers, fences, votes and shuffles.
#pragma once
#include "../core/dispatch.h"
#include "../core/wave.h"
#include "hip_vector_types.h"

// Reading .x, .y or .z calls a function, so the variables themselves are never defined.
#define __AXIS(name, query, axis)                                                                  \
    __QUERY unsigned __get_##name() { return query(axis); }                                        \
    __declspec(property(get = __get_##name)) unsigned name;
#define __COORDINATES(name, query)                                                                 \
    struct __##name##_type {                                                                       \
        __AXIS(x, query, 0) __AXIS(y, query, 1) __AXIS(z, query, 2)                                \
        __device__ __forceinline__ operator dim3() const { return {x, y, z}; }                     \
        __device__ __forceinline__ operator uint3() const { return {x, y, z}; }                    \
    };                                                                                             \
    extern const __device__ __attribute__((weak)) __##name##_type name;
__COORDINATES(threadIdx, __local_id)
__COORDINATES(blockIdx, __group_id)
__COORDINATES(blockDim, __group_size)
__COORDINATES(gridDim, __group_count)

#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z

constexpr int warpSize = __WAVE_SIZE;

__FUNCTION unsigned __lane_id() { return __lane(); }
__FUNCTION long long clock64() { return __builtin_readcyclecounter(); }
__FUNCTION long long clock() { return clock64(); }
__FUNCTION long long wall_clock64() { return __builtin_amdgcn_s_memrealtime(); }
__FUNCTION void __syncthreads() { __WORKGROUP_BARRIER("workgroup"); }
__FUNCTION void __syncwarp(unsigned long long = -1) { __WAVE_BARRIER("wavefront"); }
__FUNCTION void __threadfence_block() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"); }
__FUNCTION void __threadfence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
__FUNCTION void __threadfence_system() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }
template <class _Value> __FUNCTION _Value __ldg(const _Value *p) { return *p; }

__FUNCTION int __syncthreads_count(int condition) {
    __shared__ int count;
    count = 0;
    __syncthreads();
    __hip_atomic_fetch_add(&count, condition != 0, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
    __syncthreads();
    int result = count;
    __syncthreads(); // before the next call clears it
    return result;
}
__FUNCTION int __syncthreads_or(int condition) { return __syncthreads_count(condition) != 0; }
__FUNCTION int __syncthreads_and(int condition) { return __syncthreads_count(!condition) == 0; }

__FUNCTION unsigned long long __ballot(int condition) { return __lanes_where(condition); }
__FUNCTION unsigned long long __activemask() { return __lanes_where(true); }
__FUNCTION int __any(int condition) { return __lanes_where(condition) != 0; }
__FUNCTION int __all(int condition) { return __lanes_where(!condition) == 0; }

// Any other type moves a dword at a time.
template <class _Value> __FUNCTION _Value __from_lane(_Value x __MAYBE_UNSET, unsigned lane) {
    int dwords[(sizeof x + 3) / 4] = {};
    __builtin_memcpy(dwords, &x, sizeof x);
    for (int &each : dwords)
        each = __from_lane(each, lane);
    __builtin_memcpy(&x, dwords, sizeof x);
    return x;
}

// The wave is cut into runs of `width` lanes. A lane whose source is past its run keeps its value.
#define __SHUFFLE(name, Amount, source)                                                            \
    template <class _Value>                                                                        \
    __FUNCTION _Value name(_Value x __MAYBE_UNSET, Amount by, int width = warpSize) {              \
        unsigned self = __lane(), first = self & -width, end = first + width;                      \
        return __from_lane(x, source);                                                             \
    }                                                                                              \
    template <class _Value> __FUNCTION _Value name##_sync(                                         \
        unsigned long long, _Value x __MAYBE_UNSET, Amount by, int width = warpSize) {             \
        return name(x, by, width);                                                                 \
    }
__SHUFFLE(__shfl, int, first + (by & width - 1))
__SHUFFLE(__shfl_up, unsigned, by <= self - first ? self - by : self)
__SHUFFLE(__shfl_down, unsigned, by < end - self ? self + by : self)
__SHUFFLE(__shfl_xor, int, (self ^ by) < end ? self ^ by : self)

// A wave's lanes run together, so a mask only says whose votes count.
__FUNCTION unsigned long long __ballot_sync(unsigned long long mask, int condition) {
    return __ballot(condition) & mask;
}
__FUNCTION int __any_sync(unsigned long long mask, int x) { return __ballot_sync(mask, x) != 0; }
__FUNCTION int __all_sync(unsigned long long mask, int x) { return !__any_sync(mask, !x); }

// Returns the lanes that have the same bits. Each round settles the first lane that is left.
template <class _Value> __FUNCTION unsigned long long __match_any(_Value x) {
    static_assert(sizeof x <= 8, "only a number can be matched");
    __uint64 bits = 0, found = 0;
    __builtin_memcpy(&bits, &x, sizeof x);
    for (__uint64 left = __activemask(), same; left; left &= ~same) {
        same = __ballot(bits == __from_lane(bits, __builtin_ctzll(left)));
        found = same >> __lane() & 1 ? same : found;
    }
    return found;
}
template <class _Value> __FUNCTION auto __match_any_sync(unsigned long long mask, _Value x) {
    return __match_any(x) & mask;
}
