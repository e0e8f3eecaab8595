// Types, constants, and the lists over which the other headers define their overloads.
#pragma once
#include "../core/base.h"
#include "reinterpret.h"

#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef __INTPTR_TYPE__ intptr_t;
typedef __UINTPTR_TYPE__ uintptr_t;

// Each list calls F(item, ...). A scalar's width is empty, so that T##N names its type too.
#define __VECTOR_WIDTHS(F, ...)                                                                    \
    F(2, __VA_ARGS__) F(3, __VA_ARGS__) F(4, __VA_ARGS__) F(8, __VA_ARGS__) F(16, __VA_ARGS__)
#define __WIDTHS(F, ...) F(, __VA_ARGS__) __VECTOR_WIDTHS(F, __VA_ARGS__)

// Each list calls F(type, signed integer of its size, unsigned integer of its size, ...).
#define __INTEGERS(F, ...)                                                                         \
    F(char, char, uchar, __VA_ARGS__) F(uchar, char, uchar, __VA_ARGS__)                           \
    F(short, short, ushort, __VA_ARGS__) F(ushort, short, ushort, __VA_ARGS__)                     \
    F(int, int, uint, __VA_ARGS__) F(uint, int, uint, __VA_ARGS__)                                 \
    F(long, long, ulong, __VA_ARGS__) F(ulong, long, ulong, __VA_ARGS__)
#define __FLOATS(F, ...)                                                                           \
    F(half, short, ushort, __VA_ARGS__) F(float, int, uint, __VA_ARGS__)                           \
    F(double, long, ulong, __VA_ARGS__)
#define __NUMBERS(F, ...) __INTEGERS(F, __VA_ARGS__) __FLOATS(F, __VA_ARGS__)

#if __OPENCL_C_VERSION__ == 200 || defined(__opencl_c_generic_address_space)
#define __WRITABLE_SPACES(F, ...) F(__generic, __VA_ARGS__)
#else
#define __WRITABLE_SPACES(F, ...)                                                                  \
    F(__global, __VA_ARGS__) F(__local, __VA_ARGS__) F(__private, __VA_ARGS__)
#endif
#define __SPACES(F, ...) F(__constant, __VA_ARGS__) __WRITABLE_SPACES(F, __VA_ARGS__)

#define __VECTOR_TYPE(N, T) typedef T T##N __attribute__((ext_vector_type(N)));
#define __VECTOR_TYPES(T, ...) __VECTOR_WIDTHS(__VECTOR_TYPE, T)
__NUMBERS(__VECTOR_TYPES)

// The body of a function that returns a vector, whose element i is the expression given.
#define __ELEMENTS(N, R, element)                                                                  \
    {                                                                                              \
        R##N result;                                                                               \
        _Pragma("unroll") for (int i = 0; i < N; i++) result[i] = element;                         \
        return result;                                                                             \
    }

// A vector overload that applies the scalar one to each element. R is the result's type.
#define __MAP_1(N, R, name, X) __FUNCTION R##N name(X##N x) __ELEMENTS(N, R, name(x[i]))
#define __MAP_2(N, R, name, X, Y)                                                                  \
    __FUNCTION R##N name(X##N x, Y##N y) __ELEMENTS(N, R, name(x[i], y[i]))
#define __MAP_3(N, R, name, X)                                                                     \
    __FUNCTION R##N name(X##N x, X##N y, X##N z) __ELEMENTS(N, R, name(x[i], y[i], z[i]))

// A scalar function of x, y and z, and its overloads for vectors.
#define __DEFINE_1(R, name, X, value)                                                              \
    __FUNCTION R name(X x) { return value; }                                                       \
    __VECTOR_WIDTHS(__MAP_1, R, name, X)
#define __DEFINE_2(R, name, X, Y, value)                                                           \
    __FUNCTION R name(X x, Y y) { return value; }                                                  \
    __VECTOR_WIDTHS(__MAP_2, R, name, X, Y)
#define __DEFINE_3(R, name, X, value)                                                              \
    __FUNCTION R name(X x, X y, X z) { return value; }                                             \
    __VECTOR_WIDTHS(__MAP_3, R, name, X)

// Integers and floats both have these, with one bound for all elements.
#define __SCALAR_BOUNDS(N, T)                                                                      \
    __FUNCTION T##N min(T##N x, T y) { return min(x, (T##N)y); }                                   \
    __FUNCTION T##N max(T##N x, T y) { return max(x, (T##N)y); }                                   \
    __FUNCTION T##N clamp(T##N x, T low, T high) { return min(max(x, low), high); }

#define __IS_SIGNED(T) ((T)-1 < 0)
#define __BITS(T) (8 * (int)sizeof(T))
#define __LARGEST(T) ((T)(~0ul >> (64 - __BITS(T) + __IS_SIGNED(T))))
#define __SMALLEST(T) ((T)~__LARGEST(T))

#define NULL ((void *)0)
#define __kernel_exec(X, T)                                                                        \
    __kernel __attribute__((work_group_size_hint(X, 1, 1), vec_type_hint(T)))
#define kernel_exec __kernel_exec

#define CHAR_BIT 8
#define SCHAR_MAX 127
#define SCHAR_MIN (-128)
#define CHAR_MAX SCHAR_MAX
#define CHAR_MIN SCHAR_MIN
#define UCHAR_MAX 255
#define SHRT_MAX 32767
#define SHRT_MIN (-32768)
#define USHRT_MAX 65535
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 0xffffffffu
#define LONG_MAX 0x7fffffffffffffffl
#define LONG_MIN (-LONG_MAX - 1)
#define ULONG_MAX 0xfffffffffffffffful

#define MAXFLOAT FLT_MAX
#define HUGE_VAL __builtin_huge_val()
#define HUGE_VALF __builtin_huge_valf()
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

#define HALF_RADIX 2
#define HALF_DIG __FLT16_DIG__
#define HALF_MANT_DIG __FLT16_MANT_DIG__
#define HALF_MAX_10_EXP __FLT16_MAX_10_EXP__
#define HALF_MAX_EXP __FLT16_MAX_EXP__
#define HALF_MIN_10_EXP __FLT16_MIN_10_EXP__
#define HALF_MIN_EXP __FLT16_MIN_EXP__
#define HALF_MAX ((half)__FLT16_MAX__)
#define HALF_MIN ((half)__FLT16_MIN__)
#define HALF_EPSILON ((half)__FLT16_EPSILON__)
#define FLT_RADIX 2
#define FLT_DIG __FLT_DIG__
#define FLT_MANT_DIG __FLT_MANT_DIG__
#define FLT_MAX_10_EXP __FLT_MAX_10_EXP__
#define FLT_MAX_EXP __FLT_MAX_EXP__
#define FLT_MIN_10_EXP __FLT_MIN_10_EXP__
#define FLT_MIN_EXP __FLT_MIN_EXP__
#define FLT_MAX __FLT_MAX__
#define FLT_MIN __FLT_MIN__
#define FLT_EPSILON __FLT_EPSILON__
#define DBL_RADIX 2
#define DBL_DIG __DBL_DIG__
#define DBL_MANT_DIG __DBL_MANT_DIG__
#define DBL_MAX_10_EXP __DBL_MAX_10_EXP__
#define DBL_MAX_EXP __DBL_MAX_EXP__
#define DBL_MIN_10_EXP __DBL_MIN_10_EXP__
#define DBL_MIN_EXP __DBL_MIN_EXP__
#define DBL_MAX __DBL_MAX__
#define DBL_MIN __DBL_MIN__
#define DBL_EPSILON __DBL_EPSILON__

#define M_E 2.718281828459045
#define M_E_F 2.718281828459045f
#define M_LOG2E 1.4426950408889634
#define M_LOG2E_F 1.4426950408889634f
#define M_LOG10E 0.4342944819032518
#define M_LOG10E_F 0.4342944819032518f
#define M_LN2 0.6931471805599453
#define M_LN2_F 0.6931471805599453f
#define M_LN10 2.302585092994046
#define M_LN10_F 2.302585092994046f
#define M_PI 3.141592653589793
#define M_PI_F 3.141592653589793f
#define M_PI_2 1.5707963267948966
#define M_PI_2_F 1.5707963267948966f
#define M_PI_4 0.7853981633974483
#define M_PI_4_F 0.7853981633974483f
#define M_1_PI 0.3183098861837907
#define M_1_PI_F 0.3183098861837907f
#define M_2_PI 0.6366197723675814
#define M_2_PI_F 0.6366197723675814f
#define M_2_SQRTPI 1.1283791670955126
#define M_2_SQRTPI_F 1.1283791670955126f
#define M_SQRT2 1.4142135623730951
#define M_SQRT2_F 1.4142135623730951f
#define M_SQRT1_2 0.7071067811865476
#define M_SQRT1_2_F 0.7071067811865476f
