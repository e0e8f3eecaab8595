// The intrinsics that halves and bfloat16 have in common, for one value and for a pair.
#pragma once
#include "hip_runtime.h"

#define __PAIRWISE_1(T2, name, one)                                                                \
    __FUNCTION T2 name(T2 a) { return {one(a.x), one(a.y)}; }
#define __PAIRWISE_2(T2, name, one)                                                                \
    __FUNCTION T2 name(T2 a, T2 b) { return {one(a.x, b.x), one(a.y, b.y)}; }
#define __SMALL_OPERATOR(T, T2, name, op)                                                          \
    __FUNCTION T name(T x, T y) { return x op y; }                                                 \
    __PAIRWISE_2(T2, name##2, name)
#define __SMALL_COMPARISON(T, T2, name, op)                                                        \
    __FUNCTION bool __h##name(T x, T y) { return x op y; }                                         \
    __FUNCTION T2 __h##name##2(T2 a, T2 b) { return {(float)(a.x op b.x), (float)(a.y op b.y)}; }  \
    __FUNCTION bool __hb##name##2(T2 a, T2 b) { return a.x op b.x && a.y op b.y; }
#define __SMALL_FUNCTION(T, T2, name)                                                              \
    __FUNCTION T h##name(T x) { return name((float)x); }                                           \
    __PAIRWISE_1(T2, h2##name, h##name)

#define __SMALL_FLOAT_MATH(T, T2)                                                                  \
    __SMALL_OPERATOR(T, T2, __hadd, +) __SMALL_OPERATOR(T, T2, __hsub, -)                          \
    __SMALL_OPERATOR(T, T2, __hmul, *)                                                             \
    __FUNCTION T __hdiv(T x, T y) { return x / y; }                                                \
    __FUNCTION T __hneg(T x) { return -x; }                                                        \
    __FUNCTION T __habs(T x) { return fabs((float)x); }                                            \
    __FUNCTION T __hmax(T x, T y) { return fmax((float)x, (float)y); }                             \
    __FUNCTION T __hmin(T x, T y) { return fmin((float)x, (float)y); }                             \
    __FUNCTION T hrcp(T x) { return 1 / (float)x; }                                                \
    __FUNCTION bool __hisnan(T x) { return isnan((float)x); }                                      \
    __FUNCTION bool __hisinf(T x) { return isinf((float)x); }                                      \
    __PAIRWISE_2(T2, __h2div, __hdiv) __PAIRWISE_2(T2, __hmax2, __hmax)                            \
    __PAIRWISE_2(T2, __hmin2, __hmin) __PAIRWISE_1(T2, __hneg2, __hneg)                            \
    __PAIRWISE_1(T2, __habs2, __habs) __PAIRWISE_1(T2, h2rcp, hrcp)                                \
    __FUNCTION T2 __hfma2(T2 a, T2 b, T2 c) {                                                      \
        return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)};                                     \
    }                                                                                              \
    __SMALL_COMPARISON(T, T2, eq, ==) __SMALL_COMPARISON(T, T2, lt, <)                             \
    __SMALL_COMPARISON(T, T2, le, <=) __SMALL_COMPARISON(T, T2, gt, >)                             \
    __SMALL_COMPARISON(T, T2, ge, >=)                                                              \
    __FUNCTION bool __hne(T x, T y) { return x < y || x > y; }                                     \
    __SMALL_FUNCTION(T, T2, ceil) __SMALL_FUNCTION(T, T2, floor) __SMALL_FUNCTION(T, T2, rint)     \
    __SMALL_FUNCTION(T, T2, trunc) __SMALL_FUNCTION(T, T2, sqrt) __SMALL_FUNCTION(T, T2, rsqrt)    \
    __SMALL_FUNCTION(T, T2, exp) __SMALL_FUNCTION(T, T2, exp2) __SMALL_FUNCTION(T, T2, exp10)      \
    __SMALL_FUNCTION(T, T2, log) __SMALL_FUNCTION(T, T2, log2) __SMALL_FUNCTION(T, T2, log10)      \
    __SMALL_FUNCTION(T, T2, sin) __SMALL_FUNCTION(T, T2, cos)                                      \
    __ANYWHERE inline float __low2float(T2 v) { return v.x; }                                      \
    __ANYWHERE inline float __high2float(T2 v) { return v.y; }                                     \
    __FUNCTION T2 __lowhigh2highlow(T2 v) { return {v.y, v.x}; }
