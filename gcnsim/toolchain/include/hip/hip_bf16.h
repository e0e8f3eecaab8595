// bfloat16 under CUDA's names, with its intrinsics.
#pragma once
#include "hip_bfloat16.h"
#include "small_float_math.h"

using __hip_bfloat16 = hip_bfloat16;
using __hip_bfloat162 = HIP_vector_type<hip_bfloat16, 2>;

__ANYWHERE inline hip_bfloat16 __float2bfloat16(float x) { return x; }
__ANYWHERE inline float __bfloat162float(hip_bfloat16 x) { return x; }
__ANYWHERE inline __hip_bfloat162 __bfloat162bfloat162(hip_bfloat16 x) { return {x, x}; }
__ANYWHERE inline __hip_bfloat162 __float22bfloat162_rn(float2 v) { return {v.x, v.y}; }
__ANYWHERE inline float2 __bfloat1622float2(__hip_bfloat162 v) { return {v.x, v.y}; }
__ANYWHERE inline __hip_bfloat162 __halves2bfloat162(hip_bfloat16 x, hip_bfloat16 y) {
    return {x, y};
}
__ANYWHERE inline hip_bfloat16 __low2bfloat16(__hip_bfloat162 v) { return v.x; }
__ANYWHERE inline hip_bfloat16 __high2bfloat16(__hip_bfloat162 v) { return v.y; }
__REINTERPRET(unsigned short, __bfloat16_as_ushort, hip_bfloat16)
__REINTERPRET(hip_bfloat16, __ushort_as_bfloat16, unsigned short)
__REINTERPRET(short, __bfloat16_as_short, hip_bfloat16)
__REINTERPRET(hip_bfloat16, __short_as_bfloat16, short)

__FUNCTION hip_bfloat16 __hfma(hip_bfloat16 x, hip_bfloat16 y, hip_bfloat16 z) {
    return fma((float)x, (float)y, (float)z);
}
__SMALL_FLOAT_MATH(hip_bfloat16, __hip_bfloat162)
