// Integer intrinsics.
#pragma once
#include "../core/base.h"

__FUNCTION unsigned __popc(unsigned x) { return __builtin_popcount(x); }
__FUNCTION unsigned __popcll(unsigned long long x) { return __builtin_popcountll(x); }
__FUNCTION int __clz(int x) { return x ? __builtin_clz(x) : 32; }
__FUNCTION int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
__FUNCTION unsigned __ffs(int x) { return __builtin_ffs(x); }
__FUNCTION unsigned __ffsll(long long x) { return __builtin_ffsll(x); }
__FUNCTION unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
__FUNCTION unsigned long long __brevll(unsigned long long x) { return __builtin_bitreverse64(x); }

__FUNCTION unsigned __bitextract_u32(unsigned x, unsigned first, unsigned count) {
    return x >> first % 32 & (1u << count % 32) - 1;
}

__FUNCTION int __mulhi(int x, int y) { return (long)x * y >> 32; }
__FUNCTION unsigned __umulhi(unsigned x, unsigned y) { return (__uint64)x * y >> 32; }
__FUNCTION long long __mul64hi(long x, long y) { return __multiply_high(x, y); }
__FUNCTION unsigned long long __umul64hi(__uint64 x, __uint64 y) { return __multiply_high(x, y); }
__FUNCTION int __mul24(unsigned x, unsigned y) {
    return (unsigned)((int)(x << 8) >> 8) * ((int)(y << 8) >> 8);
}
__FUNCTION unsigned __umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }

__FUNCTION unsigned __sad(int x, int y, unsigned z) { return z + max(x, y) - min(x, y); }
__FUNCTION unsigned __usad(unsigned x, unsigned y, unsigned z) { return z + max(x, y) - min(x, y); }

__FUNCTION unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return ((__uint64)high << 32 | low) << shift % 32 >> 32;
}
__FUNCTION unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return ((__uint64)high << 32 | low) >> shift % 32;
}

// Each of the selector's low four nibbles picks one of the eight bytes.
__FUNCTION unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    unsigned result = 0;
    for (int i = 0; i < 4; i++)
        result |= (((__uint64)high << 32 | low) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}
