// Ids, barriers and sub-groups. A sub-group is a wave.
#pragma once
#include "../core/dispatch.h"
#include "../core/wave.h"
#include "atomics.h"
#include "floats.h"
#include "integers.h"

__QUERY uint get_work_dim(void) { return __PACKET->dimensions & 3; }
__QUERY size_t get_local_id(uint axis) { return __local_id(axis); }
__QUERY size_t get_group_id(uint axis) { return __group_id(axis); }
__QUERY size_t get_local_size(uint axis) { return __group_size(axis); }
__QUERY size_t get_enqueued_local_size(uint axis) { return __full_group_size(axis); }
__QUERY size_t get_global_size(uint axis) { return __grid_size(axis); }
__QUERY size_t get_num_groups(uint axis) { return __group_count(axis); }
__QUERY size_t get_global_offset(uint axis) { return __global_offset(axis); }
__QUERY size_t get_local_linear_id(void) { return __local_linear_id(); }

__QUERY size_t __grid_id(uint axis) {
    return __group_id(axis) * __full_group_size(axis) + __local_id(axis);
}
__QUERY size_t get_global_id(uint axis) { return __grid_id(axis) + __global_offset(axis); }
__QUERY size_t get_global_linear_id(void) {
    return (__grid_id(2) * __grid_size(1) + __grid_id(1)) * __grid_size(0) + __grid_id(0);
}
__QUERY uint __local_linear_size(void) {
    return __group_size(0) * __group_size(1) * __group_size(2);
}

__FUNCTION void barrier(cl_mem_fence_flags flags) { __WORKGROUP_BARRIER("workgroup"); }
__FUNCTION void work_group_barrier(cl_mem_fence_flags flags) { barrier(flags); }
__FUNCTION void work_group_barrier(cl_mem_fence_flags flags, memory_scope scope) {
    if (scope == memory_scope_device || scope == memory_scope_all_devices)
        __WORKGROUP_BARRIER("");
    else
        barrier(flags);
}

__QUERY uint get_sub_group_local_id(void) { return __lane(); }
__QUERY uint get_sub_group_id(void) { return __local_linear_id() / __WAVE_SIZE; }
__QUERY uint get_num_sub_groups(void) { return (__local_linear_size() - 1) / __WAVE_SIZE + 1; }
__QUERY uint get_sub_group_size(void) {
    return min(__local_linear_size() - get_sub_group_id() * __WAVE_SIZE, (uint)__WAVE_SIZE);
}
__QUERY uint get_max_sub_group_size(void) {
    uint size = __full_group_size(0) * __full_group_size(1) * __full_group_size(2);
    return min(size, (uint)__WAVE_SIZE);
}

__FUNCTION void sub_group_barrier(cl_mem_fence_flags flags) { __WAVE_BARRIER("wavefront"); }
__FUNCTION void sub_group_barrier(cl_mem_fence_flags flags, memory_scope scope) {
    __WAVE_BARRIER("");
}
__FUNCTION int sub_group_any(int condition) { return __lanes_where(condition) != 0; }
__FUNCTION int sub_group_all(int condition) { return __lanes_where(!condition) == 0; }
__FUNCTION uint4 sub_group_ballot(int condition) {
    ulong lanes = __lanes_where(condition);
    return (uint4)((uint)lanes, (uint)(lanes >> 32), 0, 0);
}

// Every lane takes part in every exchange, since a lane that is switched off gives no value.
#define __SCANS(T, name, identity, combined)                                                       \
    __FUNCTION T __##name##_below(T x, uint end) {                                                 \
        T total = identity;                                                                        \
        for (uint lane = 0; lane < get_sub_group_size(); lane++) {                                 \
            T next = __from_lane(x, lane);                                                         \
            total = lane < end ? combined : total;                                                 \
        }                                                                                          \
        return total;                                                                              \
    }                                                                                              \
    __FUNCTION T sub_group_reduce_##name(T x) { return __##name##_below(x, __WAVE_SIZE); }         \
    __FUNCTION T sub_group_scan_exclusive_##name(T x) { return __##name##_below(x, __lane()); }    \
    __FUNCTION T sub_group_scan_inclusive_##name(T x) { return __##name##_below(x, __lane() + 1); }

#define __SUB_GROUP(T, smallest, largest)                                                          \
    __FUNCTION T sub_group_broadcast(T x, uint lane) { return __from_lane(x, lane); }              \
    __FUNCTION T sub_group_shuffle(T x, uint lane) { return __from_lane(x, lane); }                \
    __FUNCTION T sub_group_shuffle_xor(T x, uint mask) { return __from_lane(x, __lane() ^ mask); } \
    __FUNCTION T sub_group_shuffle_up(T x, uint by) { return __from_lane(x, __lane() - by); }      \
    __FUNCTION T sub_group_shuffle_down(T x, uint by) { return __from_lane(x, __lane() + by); }    \
    __SCANS(T, add, 0, total + next)                                                               \
    __SCANS(T, min, largest, min(total, next))                                                     \
    __SCANS(T, max, smallest, max(total, next))
__SUB_GROUP(int, INT_MIN, INT_MAX)
__SUB_GROUP(uint, 0, UINT_MAX)
__SUB_GROUP(long, LONG_MIN, LONG_MAX)
__SUB_GROUP(ulong, 0, ULONG_MAX)
__SUB_GROUP(float, -INFINITY, INFINITY)
__SUB_GROUP(double, -INFINITY, INFINITY)
