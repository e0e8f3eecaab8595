// Fences, OpenCL 1's atomic functions, and OpenCL 2's.
#pragma once
#include "types.h"

typedef uint cl_mem_fence_flags;
#define CLK_LOCAL_MEM_FENCE 1
#define CLK_GLOBAL_MEM_FENCE 2
#define CLK_IMAGE_MEM_FENCE 4

typedef enum {
    memory_order_relaxed = __ATOMIC_RELAXED,
    memory_order_acquire = __ATOMIC_ACQUIRE,
    memory_order_release = __ATOMIC_RELEASE,
    memory_order_acq_rel = __ATOMIC_ACQ_REL,
    memory_order_seq_cst = __ATOMIC_SEQ_CST,
} memory_order;

typedef enum {
    memory_scope_work_item = __OPENCL_MEMORY_SCOPE_WORK_ITEM,
    memory_scope_sub_group = __OPENCL_MEMORY_SCOPE_SUB_GROUP,
    memory_scope_work_group = __OPENCL_MEMORY_SCOPE_WORK_GROUP,
    memory_scope_device = __OPENCL_MEMORY_SCOPE_DEVICE,
    memory_scope_all_svm_devices = __OPENCL_MEMORY_SCOPE_ALL_SVM_DEVICES,
    memory_scope_all_devices = memory_scope_all_svm_devices,
} memory_scope;

// Every fence covers all of memory in both directions, which is never less than was asked for.
__FUNCTION void atomic_work_item_fence(cl_mem_fence_flags flags, memory_order order,
                                       memory_scope scope) {
    if (order == memory_order_relaxed)
        return;
    if (scope == memory_scope_all_devices)
        __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
    else if (scope == memory_scope_device)
        __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
    else
        __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
}

__FUNCTION void mem_fence(cl_mem_fence_flags flags) {
    atomic_work_item_fence(flags, memory_order_acq_rel, memory_scope_work_group);
}
__FUNCTION void read_mem_fence(cl_mem_fence_flags flags) { mem_fence(flags); }
__FUNCTION void write_mem_fence(cl_mem_fence_flags flags) { mem_fence(flags); }

#define __UPDATE(name, Space, T, builtin)                                                          \
    __FUNCTION T name(volatile Space T *p, T x) { return builtin(p, x, __ATOMIC_RELAXED); }
#define __UPDATES_IN(Space, prefix, T)                                                             \
    __UPDATE(prefix##add, Space, T, __atomic_fetch_add)                                            \
    __UPDATE(prefix##sub, Space, T, __atomic_fetch_sub)                                            \
    __UPDATE(prefix##min, Space, T, __atomic_fetch_min)                                            \
    __UPDATE(prefix##max, Space, T, __atomic_fetch_max)                                            \
    __UPDATE(prefix##and, Space, T, __atomic_fetch_and)                                            \
    __UPDATE(prefix##or, Space, T, __atomic_fetch_or)                                              \
    __UPDATE(prefix##xor, Space, T, __atomic_fetch_xor)                                            \
    __UPDATE(prefix##xchg, Space, T, __atomic_exchange_n)                                          \
    __FUNCTION T prefix##inc(volatile Space T *p) { return prefix##add(p, (T)1); }                 \
    __FUNCTION T prefix##dec(volatile Space T *p) { return prefix##sub(p, (T)1); }                 \
    __FUNCTION T prefix##cmpxchg(volatile Space T *p, T seen, T x) {                               \
        __atomic_compare_exchange_n(p, &seen, x, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);       \
        return seen;                                                                               \
    }
#define __OLD_ATOMICS(Space)                                                                       \
    __UPDATES_IN(Space, atomic_, int) __UPDATES_IN(Space, atomic_, uint)                           \
    __UPDATES_IN(Space, atom_, int) __UPDATES_IN(Space, atom_, uint)                               \
    __UPDATES_IN(Space, atom_, long) __UPDATES_IN(Space, atom_, ulong)                             \
    __FUNCTION float atomic_xchg(volatile Space float *p, float x) {                               \
        int bits = atomic_xchg((volatile Space int *)p, __builtin_astype(x, int));                 \
        return __builtin_astype(bits, float);                                                      \
    }
__OLD_ATOMICS(__global)
__OLD_ATOMICS(__local)

#if __OPENCL_C_VERSION__ >= 200
#define ATOMIC_VAR_INIT(x) (x)
#define ATOMIC_FLAG_INIT 0
#define atomic_init __opencl_atomic_init

// The three forms of a function: with a scope, with only orders, and with neither.
#define __FORMS(R, name, parameters, arguments, value)                                             \
    __FUNCTION R name##_explicit(__LIST parameters, memory_order order, memory_scope scope) {      \
        return value;                                                                              \
    }                                                                                              \
    __FUNCTION R name##_explicit(__LIST parameters, memory_order order) {                          \
        return name##_explicit(__LIST arguments, order, memory_scope_device);                      \
    }                                                                                              \
    __FUNCTION R name(__LIST parameters) {                                                         \
        return name##_explicit(__LIST arguments, memory_order_seq_cst);                            \
    }
#define __LIST(...) __VA_ARGS__
#define __WITH_VALUE(R, name, T)                                                                   \
    __FORMS(R, name, (volatile atomic_##T *p, T x), (p, x), __opencl_##name(p, x, order, scope))

#define __COMPARE_EXCHANGE(name, T)                                                                \
    __FUNCTION bool name##_explicit(volatile atomic_##T *p, T *seen, T x, memory_order success,    \
                                    memory_order failure, memory_scope scope) {                    \
        return __opencl_##name(p, seen, x, success, failure, scope);                               \
    }                                                                                              \
    __FUNCTION bool name##_explicit(volatile atomic_##T *p, T *seen, T x, memory_order success,    \
                                    memory_order failure) {                                        \
        return name##_explicit(p, seen, x, success, failure, memory_scope_device);                 \
    }                                                                                              \
    __FUNCTION bool name(volatile atomic_##T *p, T *seen, T x) {                                   \
        return name##_explicit(p, seen, x, memory_order_seq_cst, memory_order_seq_cst);            \
    }

#define __ATOMICS(T)                                                                               \
    __FORMS(T, atomic_load, (volatile atomic_##T *p), (p), __opencl_atomic_load(p, order, scope))  \
    __WITH_VALUE(void, atomic_store, T) __WITH_VALUE(T, atomic_exchange, T)                        \
    __WITH_VALUE(T, atomic_fetch_add, T) __WITH_VALUE(T, atomic_fetch_sub, T)                      \
    __COMPARE_EXCHANGE(atomic_compare_exchange_strong, T)                                          \
    __COMPARE_EXCHANGE(atomic_compare_exchange_weak, T)
#define __INTEGER_ATOMICS(T)                                                                       \
    __ATOMICS(T) __WITH_VALUE(T, atomic_fetch_and, T)                                              \
    __WITH_VALUE(T, atomic_fetch_or, T) __WITH_VALUE(T, atomic_fetch_xor, T)                       \
    __WITH_VALUE(T, atomic_fetch_min, T) __WITH_VALUE(T, atomic_fetch_max, T)
__INTEGER_ATOMICS(int)
__INTEGER_ATOMICS(uint)
__INTEGER_ATOMICS(long)
__INTEGER_ATOMICS(ulong)
__ATOMICS(float)
__ATOMICS(double)

__FORMS(bool, atomic_flag_test_and_set, (volatile atomic_flag *p), (p),
        __opencl_atomic_exchange(p, 1, order, scope))
__FORMS(void, atomic_flag_clear, (volatile atomic_flag *p), (p),
        __opencl_atomic_store(p, 0, order, scope))
#endif
