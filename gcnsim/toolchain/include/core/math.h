// Scalar math for float and double, as __core_NAME. Each is accurate over its whole domain.
#pragma once
#include "trigonometric.h"

// The names that both languages have. Each list calls F(name, ...).
#define __UNARY_INSTRUCTIONS(F, ...)                                                               \
    F(ceil, __VA_ARGS__) F(fabs, __VA_ARGS__) F(floor, __VA_ARGS__) F(rint, __VA_ARGS__)           \
    F(round, __VA_ARGS__) F(sqrt, __VA_ARGS__) F(trunc, __VA_ARGS__)
#define __UNARY_EXPANDED_FOR_FLOAT(F, ...)                                                         \
    F(exp, __VA_ARGS__) F(exp2, __VA_ARGS__) F(log, __VA_ARGS__) F(log2, __VA_ARGS__)              \
    F(log10, __VA_ARGS__)
#define __UNARY_THROUGH_DOUBLE(F, ...)                                                             \
    F(acos, __VA_ARGS__) F(acosh, __VA_ARGS__) F(asin, __VA_ARGS__) F(asinh, __VA_ARGS__)          \
    F(atan, __VA_ARGS__) F(atanh, __VA_ARGS__) F(cbrt, __VA_ARGS__) F(cos, __VA_ARGS__)            \
    F(cosh, __VA_ARGS__) F(cospi, __VA_ARGS__) F(erf, __VA_ARGS__) F(erfc, __VA_ARGS__)            \
    F(exp10, __VA_ARGS__) F(expm1, __VA_ARGS__) F(log1p, __VA_ARGS__) F(logb, __VA_ARGS__)         \
    F(sin, __VA_ARGS__) F(sinh, __VA_ARGS__) F(sinpi, __VA_ARGS__) F(tan, __VA_ARGS__)             \
    F(tanh, __VA_ARGS__)
#define __BINARY_INSTRUCTIONS(F, ...)                                                              \
    F(copysign, __VA_ARGS__) F(fmax, __VA_ARGS__) F(fmin, __VA_ARGS__)
#define __BINARY_THROUGH_DOUBLE(F, ...)                                                            \
    F(atan2, __VA_ARGS__) F(fdim, __VA_ARGS__) F(fmod, __VA_ARGS__) F(hypot, __VA_ARGS__)          \
    F(pow, __VA_ARGS__)

#define __UNARY_MATH(F, ...)                                                                       \
    __UNARY_INSTRUCTIONS(F, __VA_ARGS__) __UNARY_EXPANDED_FOR_FLOAT(F, __VA_ARGS__)                \
    __UNARY_THROUGH_DOUBLE(F, __VA_ARGS__) F(rsqrt, __VA_ARGS__)
#define __BINARY_MATH(F, ...)                                                                      \
    __BINARY_INSTRUCTIONS(F, __VA_ARGS__) __BINARY_THROUGH_DOUBLE(F, __VA_ARGS__)

__FUNCTION double __core_logb(double x) {
    if (x == 0 || !__builtin_isfinite(x))
        return x == 0 ? -__INFINITY : x * x;
    return __builtin_amdgcn_frexp_exp(x) - 1;
}

__FUNCTION double __core_fdim(double x, double y) { return x <= y ? 0 : x - y; }

// Long division. Each subtraction is exact.
__FUNCTION double __core_fmod(double x, double y) {
    double rest = __builtin_fabs(x), divisor = __builtin_fabs(y);
    if (!(rest < __INFINITY && divisor > 0))
        return __NAN;
    while (rest >= divisor) {
        int twos = __builtin_amdgcn_frexp_exp(rest) - __builtin_amdgcn_frexp_exp(divisor);
        rest -= __builtin_ldexp(divisor, twos - (__builtin_ldexp(divisor, twos) > rest));
    }
    return __builtin_copysign(rest, x);
}

__FUNCTION double __core_hypot(double x, double y) {
    if (__builtin_isinf(x) || __builtin_isinf(y))
        return __INFINITY;
    int twos = __builtin_amdgcn_frexp_exp(__builtin_fmax(__builtin_fabs(x), __builtin_fabs(y)));
    x = __builtin_ldexp(x, -twos), y = __builtin_ldexp(y, -twos);
    return __builtin_ldexp(__builtin_sqrt(__builtin_fma(x, x, y * y)), twos);
}

__FUNCTION double __core_rsqrt(double x) { return 1 / __builtin_sqrt(x); }

// The instruction takes a denormal for zero.
__FUNCTION float __core_rsqrt(float x) {
    bool tiny = x < 0x1p-126f;
    return __builtin_amdgcn_rsqf(x * (tiny ? 0x1p24f : 1)) * (tiny ? 0x1p12f : 1);
}

#define __BUILTIN_1(name, T, suffix)                                                               \
    __FUNCTION T __core_##name(T x) { return __builtin_##name##suffix(x); }
#define __BUILTIN_2(name, T, suffix)                                                               \
    __FUNCTION T __core_##name(T x, T y) { return __builtin_##name##suffix(x, y); }
#define __WIDENED_1(name, T)                                                                       \
    __FUNCTION T __core_##name(T x) { return (T)__core_##name((double)x); }
#define __WIDENED_2(name, T)                                                                       \
    __FUNCTION T __core_##name(T x, T y) { return (T)__core_##name((double)x, (double)y); }

#define __BUILTINS(T, suffix)                                                                      \
    __UNARY_INSTRUCTIONS(__BUILTIN_1, T, suffix)                                                   \
    __BINARY_INSTRUCTIONS(__BUILTIN_2, T, suffix)                                                  \
    __FUNCTION T __core_fma(T x, T y, T z) { return __builtin_fma##suffix(x, y, z); }              \
    __FUNCTION T __core_ldexp(T x, int twos) { return __builtin_ldexp##suffix(x, twos); }          \
    __FUNCTION T __core_mantissa(T x) { return __builtin_amdgcn_frexp_mant##suffix(x); }           \
    __FUNCTION int __core_exponent(T x) { return __builtin_amdgcn_frexp_exp##suffix(x); }          \
    __FUNCTION T __core_fraction(T x) {                                                            \
        return __core_copysign(__builtin_isinf(x) ? 0 : x - __core_trunc(x), x);                   \
    }

__BUILTINS(double, )
__BUILTINS(float, f)
__UNARY_EXPANDED_FOR_FLOAT(__BUILTIN_1, float, f)
__UNARY_THROUGH_DOUBLE(__WIDENED_1, float)
__BINARY_THROUGH_DOUBLE(__WIDENED_2, float)
