// Half precision. Arithmetic is the compiler's own, on _Float16.
#pragma once
#include "small_float_math.h"

using __half = _Float16;
using __half2 = HIP_vector_type<__half, 2>;
using half = __half;
using half2 = __half2;

__ANYWHERE inline __half __float2half(float x) { return x; }
__ANYWHERE inline __half __float2half_rn(float x) { return x; }
__ANYWHERE inline __half __double2half(double x) { return x; }
__ANYWHERE inline __half __int2half_rn(int x) { return x; }
__ANYWHERE inline float __half2float(__half x) { return x; }
__ANYWHERE inline __half2 make_half2(__half x, __half y) { return {x, y}; }
__ANYWHERE inline __half2 __halves2half2(__half x, __half y) { return {x, y}; }
__ANYWHERE inline __half2 __half2half2(__half x) { return {x, x}; }
__ANYWHERE inline __half2 __floats2half2_rn(float x, float y) { return {x, y}; }
__ANYWHERE inline __half2 __float2half2_rn(float x) { return {x, x}; }
__ANYWHERE inline __half2 __float22half2_rn(float2 v) { return {v.x, v.y}; }
__ANYWHERE inline float2 __half22float2(__half2 v) { return {v.x, v.y}; }
__FUNCTION int __half2int_rn(__half x) { return rint((float)x); }
__FUNCTION int __half2int_rz(__half x) { return x; }
__FUNCTION __half __low2half(__half2 v) { return v.x; }
__FUNCTION __half __high2half(__half2 v) { return v.y; }
__FUNCTION __half2 __low2half2(__half2 v) { return {v.x, v.x}; }
__FUNCTION __half2 __high2half2(__half2 v) { return {v.y, v.y}; }
__REINTERPRET(unsigned short, __half_as_ushort, __half)
__REINTERPRET(__half, __ushort_as_half, unsigned short)
__REINTERPRET(short, __half_as_short, __half)
__REINTERPRET(__half, __short_as_half, short)

__FUNCTION __half __hfma(__half x, __half y, __half z) { return __builtin_fmaf16(x, y, z); }
__SMALL_FLOAT_MATH(__half, __half2)
