// Vector loads and stores, and copies between global and local memory.
#pragma once
#include "workitems.h"

// These move a vector of T as N elements of type Stored. Vectors lie `stride` elements apart.
#define __LOAD(Space, name, N, T, Stored, stride)                                                  \
    __FUNCTION T##N name(size_t index, const Space Stored *p)                                      \
        __ELEMENTS(N, T, p[index * (stride) + i])
#define __STORE(Space, name, N, T, Stored, stride)                                                 \
    __FUNCTION void name(T##N x, size_t index, Space Stored *p) {                                  \
        _Pragma("unroll") for (int i = 0; i < N; i++) p[index * (stride) + i] = x[i];              \
    }

#define __VECTOR_ACCESS(N, T)                                                                      \
    __SPACES(__LOAD, vload##N, N, T, T, N) __WRITABLE_SPACES(__STORE, vstore##N, N, T, T, N)

#define __HALF_STORES(name, N, stride)                                                             \
    __WRITABLE_SPACES(__STORE, name, N, float, half, stride)                                       \
    __WRITABLE_SPACES(__STORE, name, N, double, half, stride)                                      \
    __WRITABLE_SPACES(__STORE, name##_rte, N, float, half, stride)                                 \
    __WRITABLE_SPACES(__STORE, name##_rte, N, double, half, stride)
#define __HALF_VECTOR_ACCESS(N, ...)                                                               \
    __SPACES(__LOAD, vload_half##N, N, float, half, N)                                             \
    __SPACES(__LOAD, vloada_half##N, N, float, half, N + (N == 3))                                 \
    __HALF_STORES(vstore_half##N, N, N) __HALF_STORES(vstorea_half##N, N, N + (N == 3))
__VECTOR_WIDTHS(__HALF_VECTOR_ACCESS)

#define __HALF_LOAD(Space, name)                                                                   \
    __FUNCTION float name(size_t index, const Space half *p) { return p[index]; }
#define __HALF_STORE(Space, name)                                                                  \
    __FUNCTION void name(float x, size_t index, Space half *p) { p[index] = x; }                   \
    __FUNCTION void name(double x, size_t index, Space half *p) { p[index] = x; }
__SPACES(__HALF_LOAD, vload_half)
__WRITABLE_SPACES(__HALF_STORE, vstore_half)
__WRITABLE_SPACES(__HALF_STORE, vstore_half_rte)

// The work-items share a copy out among themselves, so waiting for it is a barrier.
#define __COPY(V, To, From, to_stride, from_stride)                                                \
    __FUNCTION event_t async_work_group_strided_copy(To V *to, const From V *from, size_t count,   \
                                                     size_t stride, event_t event) {               \
        for (size_t i = __local_linear_id(); i < count; i += __local_linear_size())                \
            to[i * to_stride] = from[i * from_stride];                                             \
        return event;                                                                              \
    }
#define __COPIES(N, T)                                                                             \
    __COPY(T##N, __local, __global, 1, stride) __COPY(T##N, __global, __local, stride, 1)
#define async_work_group_copy(to, from, count, event)                                              \
    async_work_group_strided_copy(to, from, count, 1, event)
#define wait_group_events(count, events)                                                           \
    ((void)(count), (void)(events), barrier(CLK_LOCAL_MEM_FENCE))

__FUNCTION void prefetch(const __global void *p, size_t count) {}

#define __TRANSFERS(T, ...) __VECTOR_WIDTHS(__VECTOR_ACCESS, T) __WIDTHS(__COPIES, T)
__NUMBERS(__TRANSFERS)
