// Ids, sizes and barriers.
#pragma once
#include "../core/dispatch.h"
#include "../core/wave.h"
#include "atomics.h"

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
