// Exponentials, logarithms and what is built from them, in double precision.
// Series are Taylor's, in loops whose coefficients fold to constants.
#pragma once
#include "pair.h"

#define __INFINITY __builtin_inf()
#define __NAN __builtin_nan("")

// Beyond this, every exponential is zero or infinite.
#define __EXPONENT_LIMIT 1100.0

// e^x = 2^twos * (1 + fraction)
typedef struct {
    int twos;
    __pair fraction;
} __split_exponential;

__FUNCTION __split_exponential __split_exp(__pair x) {
    double twos = __builtin_rint(x.high * __PAIR_LOG2E.high);
    __pair r = __plus(x, __times(__PAIR_LN2, -twos));
    double series = 1;
#pragma unroll
    for (int n = 14; n > 2; n--)
        series = __builtin_fma(series, r.high * (1.0 / n), 1);
    double rest = __builtin_fma(r.high * r.high, series / 2, r.low * (1 + r.high));
    __split_exponential result = {(int)twos, __exact_sum(r.high, rest)};
    return result;
}

// e^(x y)
__FUNCTION double __exp_of_product(__pair x, double y) {
    double estimate = x.high * y;
    if (!(__builtin_fabs(estimate) < __EXPONENT_LIMIT))
        return estimate < 0 ? 0 : estimate * __INFINITY;
    __split_exponential power = __split_exp(__times(x, y));
    return __builtin_ldexp(__plus(power.fraction, 1.0).high, power.twos);
}

__FUNCTION double __core_exp(double x) { return __exp_of_product(__pair_of(1, 0), x); }
__FUNCTION double __core_exp2(double x) { return __exp_of_product(__PAIR_LN2, x); }
__FUNCTION double __core_exp10(double x) { return __exp_of_product(__PAIR_LN10, x); }

__FUNCTION double __core_expm1(double x) {
    if (x == 0)
        return x;
    if (!(__builtin_fabs(x) < 40))
        return __core_exp(x) - 1;
    __split_exponential power = __split_exp(__pair_of(x, 0));
    __pair offset = __exact_sum(1, -__builtin_ldexp(1.0, -power.twos));
    return __builtin_ldexp(__plus(power.fraction, offset).high, power.twos);
}

// For finite, positive x: ln m = 2 atanh((m - 1) / (m + 1)), with m within a factor of √2 of 1.
__FUNCTION __pair __log_pair(double x) {
    double m = __builtin_amdgcn_frexp_mant(x);
    int twos = __builtin_amdgcn_frexp_exp(x);
    if (m < 0.7071)
        m *= 2, twos--;
    __pair s = __over(m - 1, __exact_sum(m, 1)), square = __times(s, s);
    double tail = 0;
#pragma unroll
    for (int n = 27; n > 3; n -= 2)
        tail = (tail + 1.0 / n) * square.high;
    __pair series = __plus(__times(square, __plus(__PAIR_THIRD, tail)), 1.0);
    return __plus(__times(__PAIR_LN2, twos), __times(__times(s, 2), series));
}

__FUNCTION double __scaled_log(double x, __pair scale) {
    if (x > 0 && x < __INFINITY)
        return __times(__log_pair(x), scale).high;
    return x == 0 ? -__INFINITY : x < 0 ? __NAN : x;
}

__FUNCTION double __core_log(double x) { return __scaled_log(x, __pair_of(1, 0)); }
__FUNCTION double __core_log2(double x) { return __scaled_log(x, __PAIR_LOG2E); }
__FUNCTION double __core_log10(double x) { return __scaled_log(x, __PAIR_LOG10E); }

__FUNCTION double __core_log1p(double x) {
    if (__builtin_fabs(x) < 0x1p-54 || x == __INFINITY)
        return x;
    __pair sum = __exact_sum(1, x);
    return sum.high > 0 ? __plus(__log_pair(sum.high), sum.low / sum.high).high
                        : __core_log(sum.high);
}

__FUNCTION double __core_pow(double x, double y) {
    double size = __builtin_fabs(x);
    bool whole = __builtin_rint(y) == y, odd = whole && __builtin_rint(y / 2) != y / 2;
    if (x == 1 || y == 0 || (size == 1 && __builtin_isinf(y)))
        return 1;
    if (x != x || y != y || (x < 0 && size < __INFINITY && !whole))
        return __NAN;
    double result = size == 0 || size == __INFINITY ? ((size == 0) == (y < 0) ? __INFINITY : 0)
                                                    : __exp_of_product(__log_pair(size), y);
    return odd ? __builtin_copysign(result, x) : result;
}

__FUNCTION double __core_cbrt(double x) {
    if (x == 0 || !__builtin_isfinite(x))
        return x;
    __pair logarithm = __times(__log_pair(__builtin_fabs(x)), __PAIR_THIRD);
    return __builtin_copysign(__exp_of_product(logarithm, 1), x);
}

// e^|x| / 2, which is finite for a little longer than e^|x| is.
__FUNCTION double __half_exp(double x) {
    double size = __builtin_fabs(x);
    return size < __EXPONENT_LIMIT ? __exp_of_product(__plus(__PAIR_LN2, -size), -1)
                                   : size * __INFINITY;
}

__FUNCTION double __core_cosh(double x) {
    double half_exp = __half_exp(x);
    return half_exp + 0.25 / half_exp;
}

__FUNCTION double __core_sinh(double x) {
    if (!(__builtin_fabs(x) < 20))
        return __builtin_copysign(__half_exp(x), x);
    double t = __core_expm1(__builtin_fabs(x));
    return __builtin_copysign((t + t / (t + 1)) / 2, x);
}

__FUNCTION double __core_tanh(double x) {
    double t = __core_expm1(2 * __builtin_fabs(x));
    return __builtin_copysign(t == __INFINITY ? 1 : t / (t + 2), x);
}

__FUNCTION double __core_asinh(double x) {
    double t = __builtin_fabs(x);
    double result = t > 0x1p28 ? __core_log(t) + __PAIR_LN2.high
                               : __core_log1p(t + t * t / (1 + __builtin_sqrt(1 + t * t)));
    return __builtin_copysign(result, x);
}

__FUNCTION double __core_acosh(double x) {
    double t = x - 1;
    return x < 1        ? __NAN
           : x > 0x1p28 ? __core_log(x) + __PAIR_LN2.high
                        : __core_log1p(t + __builtin_sqrt(t * (t + 2)));
}

__FUNCTION double __core_atanh(double x) {
    double t = __builtin_fabs(x);
    return t > 1 ? __NAN : __builtin_copysign(__core_log1p(2 * t / (1 - t)) / 2, x);
}

#define __INVERSE_ROOT_PI 0.56418958354775628695

// This series is used for |x| < 1.
__FUNCTION double __erf_series(double x) {
    double series = 0;
#pragma unroll
    for (int n = 19; n > 0; n--)
        series = (series + 1.0 / (2 * n + 1)) * (x * x) * (-1.0 / n);
    return 2 * __INVERSE_ROOT_PI * __builtin_fma(series, x, x);
}

// For x >= 1, this sums Laplace's continued fraction, two steps at a time.
__FUNCTION double __erfc_fraction(double x) {
    if (!(x < 28))
        return x != x ? x : 0;
    double square = x * x, tail = 0;
    for (int n = 12 + (int)(110 / square); n > 0; n--)
        tail = n * (n - 0.5) / (square + (2 * n + 0.5) - tail);
    return __INVERSE_ROOT_PI * x / (square + 0.5 - tail) * __exp_of_product(__pair_of(x, 0), -x);
}

__FUNCTION double __core_erf(double x) {
    double t = __builtin_fabs(x);
    return __builtin_copysign(t < 1 ? __erf_series(t) : 1 - __erfc_fraction(t), x);
}

__FUNCTION double __core_erfc(double x) {
    if (__builtin_fabs(x) < 1)
        return 1 - __erf_series(x);
    double tail = __erfc_fraction(__builtin_fabs(x));
    return x < 0 ? 2 - tail : tail;
}
