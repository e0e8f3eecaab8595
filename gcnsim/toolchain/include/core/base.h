// The headers in core/ are written in what OpenCL C and HIP have in common.
#pragma once

#if __clang_major__ < 17
#error "gcnsim's headers need clang 17 or later, where the math builtins became accurate"
#endif

// With nodebug, an inlined function's instructions belong to the user's line that calls it.
#ifdef __HIP__
#define __FUNCTION static inline __attribute__((device, nodebug))
#define __CONSTANT __attribute__((address_space(4)))
#define __GLOBAL __attribute__((address_space(1)))
#define __TABLE static __attribute__((device)) const
#else
#define __FUNCTION static inline __attribute__((overloadable, nodebug))
#define __CONSTANT __constant
#define __GLOBAL __global
#define __TABLE static __constant
#endif

typedef unsigned int __uint32;
typedef unsigned long __uint64;

__FUNCTION __uint64 __multiply_high(__uint64 a, __uint64 b) {
    return (unsigned __int128)a * b >> 64;
}

__FUNCTION long __multiply_high(long a, long b) { return (__int128)a * b >> 64; }
