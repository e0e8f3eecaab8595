// One vocabulary for HIP and OpenCL. With FENCES, ordered atomics become fences and volatile
// accesses, as in code from before there was a memory model. DATA qualifies the shared data.
#define GROUPS 4
#define ITEMS 128

#ifdef __HIP__
#define KERNEL(name)                                                                               \
    extern "C" __global__ void name(const uint *in, uint *out, DATA uint *data, uint *flags)
#define SHARED __shared__
#define l threadIdx.x
#define g blockIdx.x
#define sync() __syncthreads()
#define RELAXED __ATOMIC_RELAXED
#define ACQUIRE __ATOMIC_ACQUIRE
#define RELEASE __ATOMIC_RELEASE
#define ACQ_REL __ATOMIC_ACQ_REL
#define GROUP __HIP_MEMORY_SCOPE_WORKGROUP
#define DEVICE __HIP_MEMORY_SCOPE_AGENT
#define VOLATILE(p) (*(volatile uint *)(p))
#define ATOMIC(name, p, ...) __hip_atomic_##name((uint *)(p), __VA_ARGS__)
typedef unsigned uint;

__device__ __forceinline__ void fence(int order, int scope) {
    if (order == RELAXED) return;
    if (scope == GROUP) __threadfence_block();
    else if (FENCES) __threadfence();
    else __atomic_thread_fence(order);
}
#else
#define KERNEL(name)                                                                               \
    kernel void name(global const uint *in, global uint *out, global DATA uint *data,              \
                     global uint *flags)
#define SHARED local
#define l ((uint)get_local_id(0))
#define g ((uint)get_group_id(0))
#define sync() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define RELAXED memory_order_relaxed
#define ACQUIRE memory_order_acquire
#define RELEASE memory_order_release
#define ACQ_REL memory_order_acq_rel
#define GROUP memory_scope_work_group
#define DEVICE memory_scope_device
#define VOLATILE(p) (*(volatile __typeof__(*(p)) *)(p))
#define ATOMIC(name, p, ...) atomic_##name##_explicit((volatile atomic_uint *)(p), __VA_ARGS__)
#define fence(order, scope)                                                                        \
    atomic_work_item_fence(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE, order, scope)
#endif

#if FENCES
#define BEFORE(order, scope) if (order == RELEASE || order == ACQ_REL) fence(ACQ_REL, scope)
#define AFTER(order, scope) if (order == ACQUIRE || order == ACQ_REL) fence(ACQ_REL, scope)
#define get(p, order, scope) ({ uint got = VOLATILE(p); AFTER(order, scope); got; })
#define put(p, x, order, scope) ({ BEFORE(order, scope); VOLATILE(p) = x; })
#define update(name, p, x, order)                                                                  \
    ({                                                                                             \
        BEFORE(order, DEVICE);                                                                     \
        uint old = ATOMIC(name, p, x, RELAXED, DEVICE);                                            \
        AFTER(order, DEVICE);                                                                      \
        old;                                                                                       \
    })
#else
#define get(p, order, scope) ATOMIC(load, p, order, scope)
#define put(p, x, order, scope) ATOMIC(store, p, x, order, scope)
#define update(name, p, x, order) ATOMIC(name, p, x, order, DEVICE)
#endif

#define compare_and_swap(p, from, to)                                                              \
    ({ uint seen = from; ATOMIC(compare_exchange_strong, p, &seen, to, RELAXED, RELAXED, DEVICE); })
#define i (g * ITEMS + l)
