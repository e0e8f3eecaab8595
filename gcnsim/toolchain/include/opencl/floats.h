// Math, common and geometric functions.
#pragma once
#include "../core/math.h"
#include "types.h"

// C is the type that T is computed in.
#define __UNARY(name, T, C) __DEFINE_1(T, name, T, __core_##name((C)x))
#define __BINARY(name, T, C) __DEFINE_2(T, name, T, T, __core_##name((C)x, (C)y))

#define __WITH_SCALARS(N, T)                                                                       \
    __SCALAR_BOUNDS(N, T)                                                                          \
    __FUNCTION T##N fmin(T##N x, T y) { return fmin(x, (T##N)y); }                                 \
    __FUNCTION T##N fmax(T##N x, T y) { return fmax(x, (T##N)y); }                                 \
    __FUNCTION T##N ldexp(T##N x, int y) { return ldexp(x, (int##N)y); }                           \
    __FUNCTION T##N mix(T##N x, T##N y, T z) { return mix(x, y, (T##N)z); }                        \
    __FUNCTION T##N step(T x, T##N y) { return step((T##N)x, y); }                                 \
    __FUNCTION T##N smoothstep(T x, T y, T##N z) { return smoothstep((T##N)x, (T##N)y, z); }

// Functions with a second result, which is written through a pointer.
#define __TWO_RESULTS_IN(Space, N, T)                                                              \
    __FUNCTION T##N sincos(T##N x, Space T##N *cosine) { return *cosine = cos(x), sin(x); }        \
    __FUNCTION T##N modf(T##N x, Space T##N *whole) { return *whole = trunc(x), __fraction(x); }   \
    __FUNCTION T##N fract(T##N x, Space T##N *whole) { return *whole = floor(x), __fract(x); }     \
    __FUNCTION T##N frexp(T##N x, Space int##N *twos) {                                            \
        return *twos = __exponent(x), __mantissa(x);                                               \
    }
#define __TWO_RESULTS(N, T) __WRITABLE_SPACES(__TWO_RESULTS_IN, N, T)

#define __FLOAT_FUNCTIONS(T, C, epsilon)                                                           \
    __UNARY_MATH(__UNARY, T, C)                                                                    \
    __BINARY_MATH(__BINARY, T, C)                                                                  \
    __DEFINE_1(T, degrees, T, (C)x * (C)(180 / M_PI))                                              \
    __DEFINE_1(T, radians, T, (C)x * (C)(M_PI / 180))                                              \
    __DEFINE_1(T, sign, T, x > 0 ? 1 : x < 0 ? -1 : x == 0 ? x : 0)                                \
    __DEFINE_2(T, min, T, T, fmin(x, y))                                                           \
    __DEFINE_2(T, max, T, T, fmax(x, y))                                                           \
    __DEFINE_2(T, minmag, T, T, fabs(x) < fabs(y) ? x : fabs(y) < fabs(x) ? y : fmin(x, y))        \
    __DEFINE_2(T, maxmag, T, T, fabs(x) > fabs(y) ? x : fabs(y) > fabs(x) ? y : fmax(x, y))        \
    __DEFINE_2(T, step, T, T, y < x ? 0 : 1)                                                       \
    __DEFINE_2(T, ldexp, T, int, __core_ldexp((C)x, y))                                            \
    __DEFINE_2(T, pown, T, int, __core_pow((double)x, (double)y))                                  \
    __DEFINE_2(T, powr, T, T, __powr(x, y))                                                        \
    __DEFINE_3(T, fma, T, __builtin_elementwise_fma(x, y, z))                                      \
    __DEFINE_3(T, mad, T, x * y + z)                                                               \
    __DEFINE_3(T, mix, T, x + (y - x) * z)                                                         \
    __DEFINE_3(T, clamp, T, fmin(fmax(x, y), z))                                                   \
    __FUNCTION T __smooth(T t) { return t * t * (3 - 2 * t); }                                     \
    __DEFINE_3(T, smoothstep, T, __smooth(clamp((T)((z - x) / (y - x)), (T)0, (T)1)))              \
    __DEFINE_1(T, __mantissa, T, __core_mantissa((C)x))                                            \
    __DEFINE_1(int, __exponent, T, __core_exponent((C)x))                                          \
    __DEFINE_1(T, __fraction, T, __core_fraction((C)x))                                            \
    __DEFINE_1(T, __fract, T,                                                                      \
               x != 0 && __builtin_isfinite(x) ? fmin((T)(x - floor(x)), (T)(1 - epsilon / 2))     \
                                               : __fraction(x))                                    \
    __VECTOR_WIDTHS(__WITH_SCALARS, T)                                                             \
    __WIDTHS(__TWO_RESULTS, T)

// pow as e^(y ln x): undefined for a negative x, and where that product is.
__FUNCTION double __powr(double x, double y) {
    bool undefined = x < 0 || x != x || y != y || (x == 1 && __builtin_isinf(y)) ||
                     (y == 0 && (x == 0 || __builtin_isinf(x)));
    return undefined ? __NAN : __core_pow(__builtin_fabs(x), y);
}

__FLOAT_FUNCTIONS(half, float, HALF_EPSILON)
__FLOAT_FUNCTIONS(float, float, FLT_EPSILON)
__FLOAT_FUNCTIONS(double, double, DBL_EPSILON)

// These may be less accurate than the full functions, but need not be.
#define __RELAXED_1(name, prefix) __DEFINE_1(float, prefix##name, float, name(x))
#define __RELAXED(prefix)                                                                          \
    __UNARY_EXPANDED_FOR_FLOAT(__RELAXED_1, prefix)                                                \
    __RELAXED_1(cos, prefix) __RELAXED_1(exp10, prefix) __RELAXED_1(rsqrt, prefix)                 \
    __RELAXED_1(sin, prefix) __RELAXED_1(sqrt, prefix) __RELAXED_1(tan, prefix)                    \
    __DEFINE_1(float, prefix##recip, float, 1 / x)                                                 \
    __DEFINE_2(float, prefix##divide, float, float, x / y)                                         \
    __DEFINE_2(float, prefix##powr, float, float, powr(x, y))
__RELAXED(native_)
__RELAXED(half_)

// Vectors are scaled by a power of two first, so that squaring neither overflows nor underflows.
#define __LENGTHS(N, T)                                                                            \
    __FUNCTION T length(T##N v) {                                                                  \
        int twos = __exponent(__largest(v));                                                       \
        v = ldexp(v, -twos);                                                                       \
        return ldexp(sqrt(dot(v, v)), twos);                                                       \
    }                                                                                              \
    __FUNCTION T distance(T##N a, T##N b) { return length((T##N)(a - b)); }                        \
    __FUNCTION T##N normalize(T##N v) {                                                            \
        T largest = __largest(v);                                                                  \
        if (largest == INFINITY)                                                                   \
            v = fabs(v) == largest ? sign(v) : 0 * v;                                              \
        v = ldexp(v, -__exponent(largest));                                                        \
        T square = dot(v, v);                                                                      \
        return square == 0 ? v : v * rsqrt(square);                                                \
    }

#define __GEOMETRY(T, ...)                                                                         \
    __FUNCTION T dot(T a, T b) { return a * b; }                                                   \
    __FUNCTION T dot(T##2 a, T##2 b) { return a.x * b.x + a.y * b.y; }                             \
    __FUNCTION T dot(T##3 a, T##3 b) { return dot(a.xy, b.xy) + a.z * b.z; }                       \
    __FUNCTION T dot(T##4 a, T##4 b) { return dot(a.xyz, b.xyz) + a.w * b.w; }                     \
    __FUNCTION T##3 cross(T##3 a, T##3 b) { return a.yzx * b.zxy - a.zxy * b.yzx; }                \
    __FUNCTION T##4 cross(T##4 a, T##4 b) { return (T##4)(cross(a.xyz, b.xyz), 0); }               \
    __FUNCTION T __largest(T v) { return fabs(v); }                                                \
    __FUNCTION T __largest(T##2 v) { return fmax(fabs(v.x), fabs(v.y)); }                          \
    __FUNCTION T __largest(T##3 v) { return fmax(__largest(v.xy), fabs(v.z)); }                    \
    __FUNCTION T __largest(T##4 v) { return fmax(__largest(v.xyz), fabs(v.w)); }                   \
    __LENGTHS(, T) __LENGTHS(2, T) __LENGTHS(3, T) __LENGTHS(4, T)
__FLOATS(__GEOMETRY)

#define __FAST_LENGTHS(V)                                                                          \
    __FUNCTION float fast_length(V v) { return sqrt(dot(v, v)); }                                  \
    __FUNCTION float fast_distance(V a, V b) { return fast_length(a - b); }                        \
    __FUNCTION V fast_normalize(V v) { return dot(v, v) == 0 ? v : v * rsqrt(dot(v, v)); }
__FAST_LENGTHS(float)
__FAST_LENGTHS(float2)
__FAST_LENGTHS(float3)
__FAST_LENGTHS(float4)
