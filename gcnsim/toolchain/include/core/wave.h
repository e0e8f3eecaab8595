// Barriers, and exchange between the lanes of a wave.
#pragma once
#include "base.h"

#if defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
#error "gcnsim's headers are for processors with 64 lanes a wave, gfx6 to gfx9"
#endif

#define __WAVE_SIZE 64

#define __WORKGROUP_BARRIER(scope)                                                                 \
    (__builtin_amdgcn_fence(__ATOMIC_RELEASE, scope), __builtin_amdgcn_s_barrier(),                \
     __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, scope))

#define __WAVE_BARRIER(scope)                                                                      \
    (__builtin_amdgcn_fence(__ATOMIC_RELEASE, scope), __builtin_amdgcn_wave_barrier(),             \
     __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, scope))

__FUNCTION __uint32 __lane(void) {
    return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
}

__FUNCTION __uint64 __lanes_where(bool condition) { return __builtin_amdgcn_ballot_w64(condition); }

// A lane whose value nobody takes need not have set it. The compiler would assume that it has.
#define __MAYBE_UNSET __attribute__((maybe_undef))

__FUNCTION int __from_lane(int x __MAYBE_UNSET, __uint32 lane) {
    return __builtin_amdgcn_ds_bpermute(lane * 4, x);
}

__FUNCTION __uint32 __from_lane(__uint32 x __MAYBE_UNSET, __uint32 lane) {
    return __from_lane((int)x, lane);
}

__FUNCTION __uint64 __from_lane(__uint64 x __MAYBE_UNSET, __uint32 lane) {
    return (__uint64)__from_lane((__uint32)(x >> 32), lane) << 32 | __from_lane((__uint32)x, lane);
}

__FUNCTION long __from_lane(long x __MAYBE_UNSET, __uint32 lane) {
    return __from_lane((__uint64)x, lane);
}

__FUNCTION float __from_lane(float x __MAYBE_UNSET, __uint32 lane) {
    union { float value; int bits; } word = {x};
    word.bits = __from_lane(word.bits, lane);
    return word.value;
}

__FUNCTION double __from_lane(double x __MAYBE_UNSET, __uint32 lane) {
    union { double value; long bits; } word = {x};
    word.bits = __from_lane(word.bits, lane);
    return word.value;
}
