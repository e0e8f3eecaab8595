// convert_TYPE, with saturation and rounding. To a float type, only rounding to nearest exists.
#pragma once
#include "types.h"

// The preprocessor does not expand a list inside itself, so destinations have a list of their own.
#define __TO_INTEGERS(F, ...)                                                                      \
    F(char, __VA_ARGS__) F(uchar, __VA_ARGS__) F(short, __VA_ARGS__) F(ushort, __VA_ARGS__)        \
    F(int, __VA_ARGS__) F(uint, __VA_ARGS__) F(long, __VA_ARGS__) F(ulong, __VA_ARGS__)

#define __CONVERT_VECTOR(N, To, From, mode)                                                        \
    __FUNCTION To##N convert_##To##N##mode(From##N x) __ELEMENTS(N, To, convert_##To##mode(x[i]))
#define __CONVERT(To, From, mode, value)                                                           \
    __FUNCTION To convert_##To##mode(From x) { return value; }                                     \
    __VECTOR_WIDTHS(__CONVERT_VECTOR, To, From, mode)

#define __INTEGER_TO_INTEGER(To, From)                                                             \
    __CONVERT(To, From, , (To)x)                                                                   \
    __CONVERT(To, From, _sat,                                                                      \
              x < 0 ? ((long)x < (long)__SMALLEST(To) ? __SMALLEST(To) : (To)x)                    \
                    : ((ulong)x > (ulong)__LARGEST(To) ? __LARGEST(To) : (To)x))

#define __ROUNDED(To, From, mode, round)                                                           \
    __CONVERT(To, From, mode, (To)round(x))                                                        \
    __CONVERT(To, From, _sat##mode, convert_##To##_sat(round(x)))
#define __FLOAT_TO_INTEGER(To, From, Wide)                                                         \
    __CONVERT(To, From, , (To)x)                                                                   \
    __CONVERT(To, From, _sat,                                                                      \
              x != x                      ? 0                                                      \
              : x <= (Wide)__SMALLEST(To) ? __SMALLEST(To)                                         \
              : x >= (Wide)__LARGEST(To)  ? __LARGEST(To)                                          \
                                          : (To)x)                                                 \
    __ROUNDED(To, From, _rte, __builtin_elementwise_rint)                                          \
    __ROUNDED(To, From, _rtz, __builtin_elementwise_trunc)                                         \
    __ROUNDED(To, From, _rtp, __builtin_elementwise_ceil)                                          \
    __ROUNDED(To, From, _rtn, __builtin_elementwise_floor)

#define __TO_FLOAT(To, From) __CONVERT(To, From, , (To)x) __CONVERT(To, From, _rte, (To)x)
#define __TO_FLOATS(From, ...)                                                                     \
    __TO_FLOAT(half, From) __TO_FLOAT(float, From) __TO_FLOAT(double, From)
#define __FROM_INTEGER(From, ...) __TO_INTEGERS(__INTEGER_TO_INTEGER, From)

__NUMBERS(__TO_FLOATS)
__INTEGERS(__FROM_INTEGER)
__TO_INTEGERS(__FLOAT_TO_INTEGER, half, float)
__TO_INTEGERS(__FLOAT_TO_INTEGER, float, float)
__TO_INTEGERS(__FLOAT_TO_INTEGER, double, double)
