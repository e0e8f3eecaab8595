// Sub-groups. A sub-group is a wave.
#pragma once
#include "floats.h"
#include "integers.h"
#include "workitems.h"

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
    __FUNCTION T sub_group_broadcast(T x __MAYBE_UNSET, uint lane) { return __from_lane(x, lane); }\
    __FUNCTION T sub_group_shuffle(T x __MAYBE_UNSET, uint lane) { return __from_lane(x, lane); }  \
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
