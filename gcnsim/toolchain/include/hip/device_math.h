// The C math library and HIP's floating-point intrinsics, on the device.
#pragma once
#include "../core/math.h"

// The double that mixed or integer arguments are promoted to, as in <cmath>.
template <bool> struct __double_if {};
template <> struct __double_if<true> { using type = double; };
template <class... _Types>
using __promoted = typename __double_if<(__is_arithmetic(_Types) && ...)>::type;

#define __UNARY(name, ...)                                                                         \
    __FUNCTION float name##f(float x) { return __core_##name(x); }                                 \
    __FUNCTION float name(float x) { return __core_##name(x); }                                    \
    __FUNCTION double name(double x) { return __core_##name(x); }                                  \
    template <class _X> __FUNCTION __promoted<_X> name(_X x) { return name((double)x); }
#define __BINARY(name, ...)                                                                        \
    __FUNCTION float name##f(float x, float y) { return __core_##name(x, y); }                     \
    __FUNCTION float name(float x, float y) { return __core_##name(x, y); }                        \
    __FUNCTION double name(double x, double y) { return __core_##name(x, y); }                     \
    template <class _X, class _Y> __FUNCTION __promoted<_X, _Y> name(_X x, _Y y) {                 \
        return name((double)x, (double)y);                                                         \
    }
__UNARY_MATH(__UNARY)
__BINARY_MATH(__BINARY)

#define __OTHERS(T, f)                                                                             \
    __FUNCTION T fma##f(T x, T y, T z) { return __core_fma(x, y, z); }                             \
    __FUNCTION T nearbyint##f(T x) { return rint(x); }                                             \
    __FUNCTION long lrint##f(T x) { return rint(x); }                                              \
    __FUNCTION long lround##f(T x) { return round(x); }                                            \
    __FUNCTION long long llrint##f(T x) { return rint(x); }                                        \
    __FUNCTION long long llround##f(T x) { return round(x); }                                      \
    __FUNCTION T ldexp##f(T x, int twos) { return __core_ldexp(x, twos); }                         \
    __FUNCTION T scalbn##f(T x, int twos) { return __core_ldexp(x, twos); }                        \
    __FUNCTION T frexp##f(T x, int *n) { return *n = __core_exponent(x), __core_mantissa(x); }     \
    __FUNCTION T modf##f(T x, T *whole) { return *whole = trunc(x), __core_fraction(x); }          \
    __FUNCTION void sincos##f(T x, T *sine, T *cosine) { *sine = sin(x), *cosine = cos(x); }
__OTHERS(float, f)
__OTHERS(float, )
__OTHERS(double, )

#define __CLASSIFY(T)                                                                              \
    __FUNCTION bool isnan(T x) { return __builtin_isnan(x); }                                      \
    __FUNCTION bool isinf(T x) { return __builtin_isinf(x); }                                      \
    __FUNCTION bool isfinite(T x) { return __builtin_isfinite(x); }                                \
    __FUNCTION bool signbit(T x) { return __builtin_signbit(x); }                                  \
    __FUNCTION T abs(T x) { return fabs(x); }
__CLASSIFY(float)
__CLASSIFY(double)

__FUNCTION int abs(int x) { return __builtin_abs(x); }
__FUNCTION long abs(long x) { return __builtin_labs(x); }
__FUNCTION long labs(long x) { return __builtin_labs(x); }
__FUNCTION long long abs(long long x) { return __builtin_llabs(x); }
__FUNCTION long long llabs(long long x) { return __builtin_llabs(x); }

// Mixed arguments meet in their common type. Of a number and a NaN, the number wins.
#define __BOUND(name, better)                                                                      \
    template <class _X, class _Y, class = __promoted<decltype(+_X()), decltype(+_Y())>>            \
    __host__ __device__ inline auto name(_X x, _Y y) {                                             \
        decltype(x + y) first = x, second = y;                                                     \
        return second better first || first != first ? second : first;                             \
    }
__BOUND(min, <)
__BOUND(max, >)

// The fast forms may be less accurate than the full functions, but need not be.
#define __FAST(name) __FUNCTION float __##name##f(float x) { return name(x); }
__FAST(cos) __FAST(exp) __FAST(exp10) __FAST(log) __FAST(log10) __FAST(log2) __FAST(sin) __FAST(tan)
__FUNCTION float __powf(float x, float y) { return pow(x, y); }
__FUNCTION void __sincosf(float x, float *sine, float *cosine) { sincos(x, sine, cosine); }
__FUNCTION float __fdividef(float x, float y) { return x / y; }
__FUNCTION float fdividef(float x, float y) { return x / y; }
__FUNCTION float __frsqrt_rn(float x) { return rsqrt((double)x); }
__FUNCTION float __saturatef(float x) { return fmin(fmax(x, 0.0f), 1.0f); }

// One rounding each, so these are never fused with their neighbours.
#define __ROUNDED(T, name, operator)                                                               \
    __FUNCTION T name(T x, T y) { _Pragma("clang fp contract(off)") return x operator y; }
#define __TO_NEAREST(T, prefix)                                                                    \
    __ROUNDED(T, prefix##add_rn, +) __ROUNDED(T, prefix##sub_rn, -)                                \
    __ROUNDED(T, prefix##mul_rn, *) __ROUNDED(T, prefix##div_rn, /)                                \
    __FUNCTION T prefix##rcp_rn(T x) { return 1 / x; }                                             \
    __FUNCTION T prefix##sqrt_rn(T x) { return sqrt(x); }
__TO_NEAREST(float, __f)
__TO_NEAREST(double, __d)
__FUNCTION float __fmaf_rn(float x, float y, float z) { return fma(x, y, z); }
__FUNCTION double __fma_rn(double x, double y, double z) { return fma(x, y, z); }

#define __TO_INTEGER(From, name, To)                                                               \
    __FUNCTION To __##From##2##name##_rn(From x) { return rint(x); }                               \
    __FUNCTION To __##From##2##name##_rz(From x) { return trunc(x); }                              \
    __FUNCTION To __##From##2##name##_ru(From x) { return ceil(x); }                               \
    __FUNCTION To __##From##2##name##_rd(From x) { return floor(x); }                              \
    __FUNCTION From __##name##2##From##_rn(To x) { return x; }
#define __TO_INTEGERS(From)                                                                        \
    __TO_INTEGER(From, int, int) __TO_INTEGER(From, uint, unsigned)                                \
    __TO_INTEGER(From, ll, long long) __TO_INTEGER(From, ull, unsigned long long)
__TO_INTEGERS(float)
__TO_INTEGERS(double)
__FUNCTION float __double2float_rn(double x) { return x; }

#define __REINTERPRET(To, name, From)                                                              \
    __FUNCTION To name(From x) { return __builtin_bit_cast(To, x); }
__REINTERPRET(int, __float_as_int, float)
__REINTERPRET(unsigned, __float_as_uint, float)
__REINTERPRET(float, __int_as_float, int)
__REINTERPRET(float, __uint_as_float, unsigned)
__REINTERPRET(long long, __double_as_longlong, double)
__REINTERPRET(double, __longlong_as_double, long long)
