// Ids and sizes. Sizes come from the dispatch packet, which is the same in every ABI version.
#pragma once
#include "base.h"

typedef struct {
    unsigned short header, dimensions, group_size[3], reserved;
    __uint32 grid_size[3];
} __dispatch_packet;

// Positions among the hidden arguments, in units of eight bytes.
#define __HIDDEN_GLOBAL_OFFSET (__CODE_OBJECT_VERSION__ < 5 ? 0 : 5)
#define __HIDDEN_PRINTF_BUFFER (__CODE_OBJECT_VERSION__ < 5 ? 3 : 9)
#define __HIDDEN_HOSTCALLS (__CODE_OBJECT_VERSION__ < 5 ? 3 : 10)
#define __HIDDEN_GRID_STATE (__CODE_OBJECT_VERSION__ < 5 ? 6 : 11)

#define __PACKET ((__CONSTANT const __dispatch_packet *)__builtin_amdgcn_dispatch_ptr())
#define __HIDDEN_ARGUMENTS ((__CONSTANT const __uint64 *)__builtin_amdgcn_implicitarg_ptr())

// Inlined even at -O0, or every kernel would ask for all three ids and a stack.
#define __QUERY __FUNCTION __attribute__((always_inline))

__QUERY __uint32 __local_id(__uint32 axis) {
    return axis == 0   ? __builtin_amdgcn_workitem_id_x()
           : axis == 1 ? __builtin_amdgcn_workitem_id_y()
           : axis == 2 ? __builtin_amdgcn_workitem_id_z()
                       : 0;
}

__QUERY __uint32 __group_id(__uint32 axis) {
    return axis == 0   ? __builtin_amdgcn_workgroup_id_x()
           : axis == 1 ? __builtin_amdgcn_workgroup_id_y()
           : axis == 2 ? __builtin_amdgcn_workgroup_id_z()
                       : 0;
}

__QUERY __uint32 __full_group_size(__uint32 axis) {
    return axis < 3 ? __PACKET->group_size[axis] : 1;
}

__QUERY __uint32 __grid_size(__uint32 axis) { return axis < 3 ? __PACKET->grid_size[axis] : 1; }

// The last workgroup is smaller where the grid is not a multiple of the workgroup size.
__QUERY __uint32 __group_size(__uint32 axis) {
    __uint32 full = __full_group_size(axis);
    __uint32 left = __grid_size(axis) - __group_id(axis) * full;
    return left < full ? left : full;
}

__QUERY __uint32 __group_count(__uint32 axis) {
    return (__grid_size(axis) - 1) / __full_group_size(axis) + 1;
}

__QUERY __uint64 __global_offset(__uint32 axis) {
    return axis < 3 ? __HIDDEN_ARGUMENTS[__HIDDEN_GLOBAL_OFFSET + axis] : 0;
}

__QUERY __uint32 __local_linear_id(void) {
    return (__local_id(2) * __group_size(1) + __local_id(1)) * __group_size(0) + __local_id(0);
}
