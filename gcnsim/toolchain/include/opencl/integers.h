// Integer functions.
#pragma once
#include "types.h"

// Wide is a type that holds the product of any two T.
#define __INTEGER_FUNCTIONS(T, U, Wide)                                                            \
    __DEFINE_1(U, abs, T, x < 0 ? -(U)x : (U)x)                                                    \
    __DEFINE_1(T, popcount, T, __builtin_popcountl((U)x))                                          \
    __DEFINE_1(T, clz, T, x ? __builtin_clzl((U)x) - (64 - __BITS(T)) : __BITS(T))                 \
    __DEFINE_1(T, ctz, T, x ? __builtin_ctzl((U)x) : __BITS(T))                                    \
    __DEFINE_2(T, min, T, T, y < x ? y : x)                                                        \
    __DEFINE_2(T, max, T, T, x < y ? y : x)                                                        \
    __DEFINE_2(U, abs_diff, T, T, (U)max(x, y) - (U)min(x, y))                                     \
    __DEFINE_2(T, hadd, T, T, (x >> 1) + (y >> 1) + (x & y & 1))                                   \
    __DEFINE_2(T, rhadd, T, T, (x >> 1) + (y >> 1) + ((x | y) & 1))                                \
    __DEFINE_2(T, mul_hi, T, T, (Wide)x * y >> __BITS(T))                                          \
    __DEFINE_2(T, rotate, T, T, (U)x << (y & (__BITS(T) - 1)) | (U)x >> (-(U)y & (__BITS(T) - 1))) \
    __FUNCTION T __saturate_##T(Wide x) {                                                          \
        return x < __SMALLEST(T) ? __SMALLEST(T) : x > __LARGEST(T) ? __LARGEST(T) : x;            \
    }                                                                                              \
    __DEFINE_2(T, add_sat, T, T, __saturate_##T((Wide)x + y))                                      \
    __DEFINE_2(T, sub_sat, T, T, !__IS_SIGNED(T) && x < y ? 0 : __saturate_##T((Wide)x - y))       \
    __DEFINE_3(T, mad_sat, T, __saturate_##T((Wide)x * y + z))                                     \
    __DEFINE_3(T, mad_hi, T, (U)mul_hi(x, y) + (U)z)                                               \
    __DEFINE_3(T, clamp, T, min(max(x, y), z))                                                     \
    __VECTOR_WIDTHS(__SCALAR_BOUNDS, T)

__INTEGER_FUNCTIONS(char, uchar, int)
__INTEGER_FUNCTIONS(uchar, uchar, uint)
__INTEGER_FUNCTIONS(short, ushort, int)
__INTEGER_FUNCTIONS(ushort, ushort, uint)
__INTEGER_FUNCTIONS(int, uint, long)
__INTEGER_FUNCTIONS(uint, uint, ulong)
__INTEGER_FUNCTIONS(long, ulong, __int128)
__INTEGER_FUNCTIONS(ulong, ulong, unsigned __int128)

#define __UPSAMPLE(R, High, Low) __DEFINE_2(R, upsample, High, Low, (ulong)x << __BITS(Low) | y)
__UPSAMPLE(short, char, uchar)
__UPSAMPLE(ushort, uchar, uchar)
__UPSAMPLE(int, short, ushort)
__UPSAMPLE(uint, ushort, ushort)
__UPSAMPLE(long, int, uint)
__UPSAMPLE(ulong, uint, uint)

#define __LOW_24_BITS(T, x) (uint)((T)((uint)x << 8) >> 8)
#define __MULTIPLY_24(T)                                                                           \
    __DEFINE_2(T, mul24, T, T, __LOW_24_BITS(T, x) * __LOW_24_BITS(T, y))                          \
    __DEFINE_3(T, mad24, T, (uint)mul24(x, y) + z)
__MULTIPLY_24(int)
__MULTIPLY_24(uint)
