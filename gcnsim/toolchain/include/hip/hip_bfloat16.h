// bfloat16. Arithmetic is done in float, and rounded to the nearest even value.
#pragma once
#include "hip_runtime.h"

struct hip_bfloat16 {
    unsigned short data;

    hip_bfloat16() = default;
    __ANYWHERE hip_bfloat16(float value) {
        unsigned bits = __builtin_bit_cast(unsigned, value);
        data = value != value ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
    __ANYWHERE operator float() const { return __builtin_bit_cast(float, (unsigned)data << 16); }
    __ANYWHERE hip_bfloat16 operator-() const { return -(float)*this; }

    // These take only another bfloat16, so that any mixed operation is the built-in one.
#define __BFLOAT_OPERATOR(op)                                                                      \
    template <class _Same, class = decltype(_Same::data)>                                          \
    __ANYWHERE hip_bfloat16 operator op(const _Same &y) const { return (float)*this op +y; }       \
    __ANYWHERE hip_bfloat16 &operator op##=(float y) { return *this = (float)*this op y; }
    __BFLOAT_OPERATOR(+) __BFLOAT_OPERATOR(-) __BFLOAT_OPERATOR(*) __BFLOAT_OPERATOR(/)
};
