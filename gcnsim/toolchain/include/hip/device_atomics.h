// Atomic functions. All are relaxed; a suffix chooses the scope.
#pragma once
#include "../core/base.h"

#define __UPDATE(name, T, builtin, scope)                                                          \
    __FUNCTION T name(T *p, T x) { return builtin(p, x, __ATOMIC_RELAXED, scope); }

#define __ATOMICS(T, suffix, scope)                                                                \
    __UPDATE(atomicAdd##suffix, T, __hip_atomic_fetch_add, scope)                                  \
    __UPDATE(atomicMin##suffix, T, __hip_atomic_fetch_min, scope)                                  \
    __UPDATE(atomicMax##suffix, T, __hip_atomic_fetch_max, scope)                                  \
    __UPDATE(atomicExch##suffix, T, __hip_atomic_exchange, scope)                                  \
    __FUNCTION T atomicSub##suffix(T *p, T x) { return atomicAdd##suffix(p, -x); }                 \
    __FUNCTION T atomicCAS##suffix(T *p, T seen, T x) {                                            \
        __hip_atomic_compare_exchange_strong(p, &seen, x, __ATOMIC_RELAXED, __ATOMIC_RELAXED,      \
                                             scope);                                               \
        return seen;                                                                               \
    }

#define __INTEGER_ATOMICS(T, suffix, scope)                                                        \
    __ATOMICS(T, suffix, scope)                                                                    \
    __UPDATE(atomicAnd##suffix, T, __hip_atomic_fetch_and, scope)                                  \
    __UPDATE(atomicOr##suffix, T, __hip_atomic_fetch_or, scope)                                    \
    __UPDATE(atomicXor##suffix, T, __hip_atomic_fetch_xor, scope)

#define __ATOMICS_IN(suffix, scope)                                                                \
    __INTEGER_ATOMICS(int, suffix, scope) __INTEGER_ATOMICS(unsigned, suffix, scope)               \
    __INTEGER_ATOMICS(long long, suffix, scope) __INTEGER_ATOMICS(unsigned long, suffix, scope)    \
    __INTEGER_ATOMICS(unsigned long long, suffix, scope)                                           \
    __ATOMICS(float, suffix, scope) __ATOMICS(double, suffix, scope)
__ATOMICS_IN(, __HIP_MEMORY_SCOPE_AGENT)
__ATOMICS_IN(_block, __HIP_MEMORY_SCOPE_WORKGROUP)
__ATOMICS_IN(_system, __HIP_MEMORY_SCOPE_SYSTEM)

__FUNCTION unsigned atomicInc(unsigned *p, unsigned limit) {
    return __builtin_amdgcn_atomic_inc32(p, limit, __ATOMIC_RELAXED, "agent");
}

__FUNCTION unsigned atomicDec(unsigned *p, unsigned limit) {
    return __builtin_amdgcn_atomic_dec32(p, limit, __ATOMIC_RELAXED, "agent");
}

__FUNCTION float unsafeAtomicAdd(float *p, float x) { return atomicAdd(p, x); }
__FUNCTION double unsafeAtomicAdd(double *p, double x) { return atomicAdd(p, x); }
__FUNCTION void atomicAddNoRet(float *p, float x) { atomicAdd(p, x); }
