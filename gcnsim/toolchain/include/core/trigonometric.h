// Trigonometric functions and their inverses, in double precision.
#pragma once
#include "exponential.h"

// quarters * π/2 + rest, with |rest| <= π/4.
typedef struct {
    int quarters;
    __pair rest;
} __angle;

// The binary digits of 2/π, after 64 zeros.
__TABLE __uint64 __two_over_pi[] = {
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
    0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
    0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
    0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
};

__FUNCTION __uint64 __digits_of_two_over_pi(int first) {
    int word = first / 64, shift = first % 64;
    return __two_over_pi[word] << shift | __two_over_pi[word + 1] >> 1 >> (63 - shift);
}

// Payne and Hanek's reduction, for x >= 0. Earlier digits of 2/π add only whole turns to the
// product, and later ones add less than it can show, so 192 digits serve for x of any size.
__FUNCTION __angle __reduce_radians(double x) {
    __angle angle = {0, {x < __INFINITY ? x : __NAN, 0}};
    if (!(angle.rest.high > __PAIR_HALF_PI.high / 2))
        return angle;
    __uint64 mantissa = (__uint64)__builtin_ldexp(__builtin_amdgcn_frexp_mant(x), 53);
    int first = __builtin_amdgcn_frexp_exp(x) - 53 + 62;
    unsigned __int128 digits = __digits_of_two_over_pi(first);
    digits = digits << 64 | __digits_of_two_over_pi(first + 64);
    // Two bits of quarter turns, then 126 of fraction.
    unsigned __int128 product =
        mantissa * digits + __multiply_high(mantissa, __digits_of_two_over_pi(first + 128));
    angle.quarters = ((int)(product >> 125) + 1) / 2;
    __pair fraction = __pair_of((int)(product >> 94) * 0x1p-32, 0);
    fraction = __plus(fraction, (__uint32)(product >> 62) * 0x1p-64);
    fraction = __plus(fraction, (__uint32)(product >> 30) * 0x1p-96);
    fraction = __plus(fraction, (__uint32)(product << 2) * 0x1p-128);
    angle.rest = __times(fraction, __PAIR_HALF_PI);
    return angle;
}

// The angle π x, for x >= 0.
__FUNCTION __angle __reduce_half_turns(double x) {
    __angle angle = {0, {__NAN, 0}};
    if (x < __INFINITY) {
        double quarters = 2 * (x - 2 * __builtin_floor(x / 2));
        angle.quarters = (int)__builtin_rint(quarters);
        angle.rest = __times(__PAIR_HALF_PI, quarters - angle.quarters);
    }
    return angle;
}

// The sine of an angle, some quarter turns further on.
__FUNCTION double __sine(__angle angle, int quarters) {
    quarters += angle.quarters;
    double r = angle.rest.high, square = r * r, sine = 0, cosine = 0;
#pragma unroll
    for (int n = 18; n > 0; n -= 2) {
        sine = (sine + 1) * square * (-1.0 / (n * (n + 1)));
        cosine = (cosine + 1) * square * (-1.0 / (n * (n - 1)));
    }
    double result = quarters & 1 ? 1 + (cosine - r * angle.rest.low)
                                 : r + (r * sine + (1 + cosine) * angle.rest.low);
    return quarters & 2 ? 0 - result : result;
}

__FUNCTION double __odd_in(double x, double result) {
    return __builtin_signbit(x) ? -result : result;
}

__FUNCTION double __core_sin(double x) {
    return __odd_in(x, __sine(__reduce_radians(__builtin_fabs(x)), 0));
}

__FUNCTION double __core_cos(double x) { return __sine(__reduce_radians(__builtin_fabs(x)), 1); }

__FUNCTION double __core_tan(double x) {
    __angle angle = __reduce_radians(__builtin_fabs(x));
    return __odd_in(x, __sine(angle, 0) / __sine(angle, 1));
}

__FUNCTION double __core_sinpi(double x) {
    return __odd_in(x, __sine(__reduce_half_turns(__builtin_fabs(x)), 0));
}

__FUNCTION double __core_cospi(double x) {
    return __sine(__reduce_half_turns(__builtin_fabs(x)), 1);
}

__FUNCTION double __core_atan2(double y, double x) {
    if (x != x || y != y)
        return __NAN;
    double rise = __builtin_fabs(y), run = __builtin_fabs(x);
    double t = rise == run ? rise != 0 : __builtin_fmin(rise, run) / __builtin_fmax(rise, run);

    // The angle is eighths * π/4 + atan t. Each step keeps that true, and the first makes t small.
    int eighths = t > 0.4142;
    if (eighths)
        t = (t - 1) / (t + 1);
    if (rise > run)
        eighths = 2 - eighths, t = -t;
    if (__builtin_signbit(x))
        eighths = 4 - eighths, t = -t;

    double series = 0;
#pragma unroll
    for (int n = 43; n > 1; n -= 2)
        series = (series + 1.0 / n) * -(t * t);
    __pair angle = __plus(__times(__PAIR_HALF_PI, eighths * 0.5), __exact_sum(t, t * series));
    return __builtin_copysign(angle.high, y);
}

__FUNCTION double __other_side(double x) { return __builtin_sqrt(__builtin_fma(-x, x, 1)); }
__FUNCTION double __core_atan(double x) { return __core_atan2(x, 1.0); }
__FUNCTION double __core_asin(double x) { return __core_atan2(x, __other_side(x)); }
__FUNCTION double __core_acos(double x) { return __core_atan2(__other_side(x), x); }
