// Half precision. Arithmetic is the compiler's own, on _Float16.
#pragma once
#include "hip_runtime.h"

using __half = _Float16;
using __half2 = HIP_vector_type<__half, 2>;
using half = __half;
using half2 = __half2;

__ANYWHERE inline __half __float2half(float x) { return x; }
__ANYWHERE inline __half __float2half_rn(float x) { return x; }
__ANYWHERE inline float __half2float(__half x) { return x; }
__ANYWHERE inline __half2 make_half2(__half x, __half y) { return {x, y}; }
__ANYWHERE inline __half2 __halves2half2(__half x, __half y) { return {x, y}; }
__ANYWHERE inline __half2 __floats2half2_rn(float x, float y) { return {x, y}; }
__ANYWHERE inline __half2 __float2half2_rn(float x) { return {x, x}; }
__ANYWHERE inline float2 __half22float2(__half2 v) { return {v.x, v.y}; }
__FUNCTION __half __low2half(__half2 v) { return v.x; }
__FUNCTION __half __high2half(__half2 v) { return v.y; }
__FUNCTION float __low2float(__half2 v) { return v.x; }
__FUNCTION float __high2float(__half2 v) { return v.y; }
__REINTERPRET(unsigned short, __half_as_ushort, __half)
__REINTERPRET(__half, __ushort_as_half, unsigned short)

#define __HALF_ARITHMETIC(name, op)                                                                \
    __FUNCTION __half name(__half x, __half y) { return x op y; }                                  \
    __FUNCTION __half2 name##2(__half2 x, __half2 y) { return x op y; }
__HALF_ARITHMETIC(__hadd, +)
__HALF_ARITHMETIC(__hsub, -)
__HALF_ARITHMETIC(__hmul, *)
__FUNCTION __half __hdiv(__half x, __half y) { return x / y; }
__FUNCTION __half __hneg(__half x) { return -x; }
__FUNCTION __half __hfma(__half x, __half y, __half z) { return __builtin_fmaf16(x, y, z); }
__FUNCTION __half2 __hfma2(__half2 a, __half2 b, __half2 c) {
    return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)};
}
