// Numbers of about 106 bits, as the unevaluated sum of two doubles.
#pragma once
#include "base.h"

typedef struct {
    double high, low;
} __pair;

__FUNCTION __pair __pair_of(double high, double low) {
    __pair pair = {high, low};
    return pair;
}

#define __PAIR_LN2 __pair_of(0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56)
#define __PAIR_LN10 __pair_of(0x1.26bb1bbb55516p+1, -0x1.f48ad494ea3e9p-53)
#define __PAIR_LOG2E __pair_of(0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56)
#define __PAIR_LOG10E __pair_of(0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57)
#define __PAIR_HALF_PI __pair_of(0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54)
#define __PAIR_THIRD __pair_of(0x1.5555555555555p-2, 0x1.5555555555555p-56)

__FUNCTION __pair __exact_sum(double a, double b) {
#pragma clang fp contract(off)
    double sum = a + b, b_taken = sum - a;
    return __pair_of(sum, (a - (sum - b_taken)) + (b - b_taken));
}

__FUNCTION __pair __plus(__pair a, double b) {
    __pair sum = __exact_sum(a.high, b);
    return __exact_sum(sum.high, sum.low + a.low);
}

__FUNCTION __pair __plus(__pair a, __pair b) { return __plus(__plus(a, b.high), b.low); }

__FUNCTION __pair __times(__pair a, __pair b) {
#pragma clang fp contract(off)
    double product = a.high * b.high;
    double error = __builtin_fma(a.high, b.high, -product);
    return __exact_sum(product, error + (a.high * b.low + a.low * b.high));
}

__FUNCTION __pair __times(__pair a, double b) { return __times(a, __pair_of(b, 0)); }

__FUNCTION __pair __over(double a, __pair b) {
    double quotient = a / b.high;
    double remainder = __builtin_fma(-quotient, b.high, a) - quotient * b.low;
    return __pair_of(quotient, remainder / b.high);
}
