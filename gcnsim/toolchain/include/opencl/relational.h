// Tests and selections. A test gives 1 for a scalar and -1 for an element, as the operators do.
#pragma once
#include "floats.h"

#define __TESTS(V, R, T, smallest_normal)                                                          \
    __FUNCTION R isequal(V x, V y) { return x == y; }                                              \
    __FUNCTION R isnotequal(V x, V y) { return x != y; }                                           \
    __FUNCTION R isgreater(V x, V y) { return x > y; }                                             \
    __FUNCTION R isgreaterequal(V x, V y) { return x >= y; }                                       \
    __FUNCTION R isless(V x, V y) { return x < y; }                                                \
    __FUNCTION R islessequal(V x, V y) { return x <= y; }                                          \
    __FUNCTION R islessgreater(V x, V y) { return (x < y) | (x > y); }                             \
    __FUNCTION R isordered(V x, V y) { return (x == x) & (y == y); }                               \
    __FUNCTION R isunordered(V x, V y) { return (x != x) | (y != y); }                             \
    __FUNCTION R isnan(V x) { return x != x; }                                                     \
    __FUNCTION R isinf(V x) { return fabs(x) == (T)INFINITY; }                                     \
    __FUNCTION R isfinite(V x) { return fabs(x) < (T)INFINITY; }                                   \
    __FUNCTION R isnormal(V x) { return isfinite(x) & (fabs(x) >= smallest_normal); }              \
    __FUNCTION R signbit(V x) { return copysign((V)1, x) < (T)0; }
#define __VECTOR_TESTS(N, T, S, smallest_normal) __TESTS(T##N, S##N, T, smallest_normal)
#define __ALL_TESTS(T, S, smallest_normal)                                                         \
    __TESTS(T, int, T, smallest_normal) __VECTOR_WIDTHS(__VECTOR_TESTS, T, S, smallest_normal)
__ALL_TESTS(half, short, HALF_MIN)
__ALL_TESTS(float, int, FLT_MIN)
__ALL_TESTS(double, long, DBL_MIN)

#define __VECTOR_SIGNS(N, T)                                                                       \
    __FUNCTION int any(T##N x) { return __builtin_reduce_or(x) < 0; }                              \
    __FUNCTION int all(T##N x) { return __builtin_reduce_and(x) < 0; }
#define __SIGNS(T)                                                                                 \
    __FUNCTION int any(T x) { return x < 0; }                                                      \
    __FUNCTION int all(T x) { return x < 0; }                                                      \
    __VECTOR_WIDTHS(__VECTOR_SIGNS, T)
__SIGNS(char)
__SIGNS(short)
__SIGNS(int)
__SIGNS(long)

#define __SELECT(N, T, S, U)                                                                       \
    __FUNCTION T##N select(T##N x, T##N y, S##N which) { return which ? y : x; }                   \
    __FUNCTION T##N select(T##N x, T##N y, U##N which) { return which ? y : x; }                   \
    __FUNCTION T##N bitselect(T##N x, T##N y, T##N which) {                                        \
        U##N mask = __builtin_astype(which, U##N);                                                 \
        U##N bits = __builtin_astype(x, U##N) & ~mask | __builtin_astype(y, U##N) & mask;          \
        return __builtin_astype(bits, T##N);                                                       \
    }

// A shuffle picks N elements out of M, or out of twice as many.
#define __SHUFFLE(M, N, T, U)                                                                      \
    __FUNCTION T##N shuffle(T##M x, U##N from) __ELEMENTS(N, T, x[from[i] % M])                    \
    __FUNCTION T##N shuffle2(T##M x, T##M y, U##N from)                                            \
        __ELEMENTS(N, T, (from[i] & M ? y : x)[from[i] % M])
#define __SHUFFLES(M, T, U)                                                                        \
    __SHUFFLE(M, 2, T, U) __SHUFFLE(M, 4, T, U) __SHUFFLE(M, 8, T, U) __SHUFFLE(M, 16, T, U)

#define __SELECTIONS(T, S, U, ...)                                                                 \
    __WIDTHS(__SELECT, T, S, U)                                                                    \
    __SHUFFLES(2, T, U) __SHUFFLES(4, T, U) __SHUFFLES(8, T, U) __SHUFFLES(16, T, U)
__NUMBERS(__SELECTIONS)
