// Complex numbers, as pairs.
#pragma once
#include "hip_runtime.h"

#define __COMPLEX(Type, T, f)                                                                      \
    using Type = T##2;                                                                             \
    __ANYWHERE inline Type make_##Type(T real, T imaginary) { return {real, imaginary}; }          \
    __ANYWHERE inline T hipCreal##f(Type z) { return z.x; }                                        \
    __ANYWHERE inline T hipCimag##f(Type z) { return z.y; }                                        \
    __ANYWHERE inline Type hipConj##f(Type z) { return {z.x, -z.y}; }                              \
    __ANYWHERE inline T hipCsqabs##f(Type z) { return z.x * z.x + z.y * z.y; }                     \
    __ANYWHERE inline T hipCabs##f(Type z) { return hypot##f(z.x, z.y); }                          \
    __ANYWHERE inline Type hipCadd##f(Type a, Type b) { return a + b; }                            \
    __ANYWHERE inline Type hipCsub##f(Type a, Type b) { return a - b; }                            \
    __ANYWHERE inline Type hipCmul##f(Type a, Type b) {                                            \
        return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};                                     \
    }                                                                                              \
    __ANYWHERE inline Type hipCdiv##f(Type a, Type b) {                                            \
        return hipCmul##f(a, hipConj##f(b)) / hipCsqabs##f(b);                                     \
    }                                                                                              \
    __ANYWHERE inline Type hipCfma##f(Type a, Type b, Type c) { return hipCmul##f(a, b) + c; }
__COMPLEX(hipFloatComplex, float, f)
__COMPLEX(hipDoubleComplex, double, )

using hipComplex = hipFloatComplex;
__ANYWHERE inline hipComplex make_hipComplex(float real, float other) { return {real, other}; }
