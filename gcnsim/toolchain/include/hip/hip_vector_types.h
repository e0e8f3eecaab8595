// float4 and its kin, with arithmetic on each element.
#pragma once

#define __ANYWHERE __attribute__((host, device, always_inline))

template <class _Element, unsigned _Count> struct HIP_vector_type;

// A scalar converts to a vector, so each operator also serves for a scalar on either side.
// They are templates so that a user's own operator for a vector type wins over them.
#define __OPERATOR(op, EACH)                                                                       \
    template <int = 0> __ANYWHERE HIP_vector_type &operator op##=(const HIP_vector_type &other) {  \
        EACH(__ASSIGN, op##=) return *this;                                                        \
    }                                                                                              \
    template <int = 0>                                                                             \
    __ANYWHERE friend HIP_vector_type operator op(HIP_vector_type a, const HIP_vector_type &b) {   \
        return a op##= b;                                                                          \
    }
#define __ASSIGN(member, op) member op other.member;
#define __EQUAL(member, ...) &&a.member == b.member
#define __DECLARE(member, ...) _Element member;

#define __MEMBERS(EACH)                                                                            \
    EACH(__DECLARE)                                                                                \
    HIP_vector_type() = default;                                                                   \
    __OPERATOR(+, EACH) __OPERATOR(-, EACH) __OPERATOR(*, EACH) __OPERATOR(/, EACH)                \
    __OPERATOR(%, EACH) __OPERATOR(&, EACH) __OPERATOR(|, EACH) __OPERATOR(^, EACH)                \
    __OPERATOR(<<, EACH) __OPERATOR(>>, EACH)                                                      \
    template <int = 0>                                                                             \
    __ANYWHERE HIP_vector_type operator-() const { return *this * (_Element)-1; }                  \
    template <int = 0>                                                                             \
    __ANYWHERE friend bool operator==(const HIP_vector_type &a, const HIP_vector_type &b) {        \
        return true EACH(__EQUAL);                                                                 \
    }                                                                                              \
    template <int = 0>                                                                             \
    __ANYWHERE friend bool operator!=(const HIP_vector_type &a, const HIP_vector_type &b) {        \
        return !(a == b);                                                                          \
    }

#define __EACH_X(F, ...) F(x, __VA_ARGS__)
#define __EACH_XY(F, ...) __EACH_X(F, __VA_ARGS__) F(y, __VA_ARGS__)
#define __EACH_XYZ(F, ...) __EACH_XY(F, __VA_ARGS__) F(z, __VA_ARGS__)
#define __EACH_XYZW(F, ...) __EACH_XYZ(F, __VA_ARGS__) F(w, __VA_ARGS__)

template <class _Element> struct HIP_vector_type<_Element, 1> {
    __MEMBERS(__EACH_X)
    __ANYWHERE constexpr HIP_vector_type(_Element x) : x(x) {}
};

template <class _Element> struct alignas(2 * sizeof(_Element)) HIP_vector_type<_Element, 2> {
    __MEMBERS(__EACH_XY)
    __ANYWHERE constexpr HIP_vector_type(_Element all) : x(all), y(all) {}
    template <class _X, class _Y> __ANYWHERE constexpr HIP_vector_type(_X x, _Y y) : x(x), y(y) {}
};

// Unlike OpenCL's, this one has no padding.
template <class _Element> struct HIP_vector_type<_Element, 3> {
    __MEMBERS(__EACH_XYZ)
    __ANYWHERE constexpr HIP_vector_type(_Element all) : x(all), y(all), z(all) {}
    template <class _X, class _Y, class _Z>
    __ANYWHERE constexpr HIP_vector_type(_X x, _Y y, _Z z) : x(x), y(y), z(z) {}
};

template <class _Element> struct alignas(4 * sizeof(_Element)) HIP_vector_type<_Element, 4> {
    __MEMBERS(__EACH_XYZW)
    __ANYWHERE constexpr HIP_vector_type(_Element all) : x(all), y(all), z(all), w(all) {}
    template <class _X, class _Y, class _Z, class _W>
    __ANYWHERE constexpr HIP_vector_type(_X x, _Y y, _Z z, _W w) : x(x), y(y), z(z), w(w) {}
};

#define __VECTORS(name, T)                                                                         \
    using name##1 = HIP_vector_type<T, 1>;                                                         \
    using name##2 = HIP_vector_type<T, 2>;                                                         \
    using name##3 = HIP_vector_type<T, 3>;                                                         \
    using name##4 = HIP_vector_type<T, 4>;                                                         \
    __ANYWHERE constexpr name##1 make_##name##1(T x) { return {x}; }                               \
    __ANYWHERE constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                       \
    __ANYWHERE constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }               \
    __ANYWHERE constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
__VECTORS(char, char)
__VECTORS(uchar, unsigned char)
__VECTORS(short, short)
__VECTORS(ushort, unsigned short)
__VECTORS(int, int)
__VECTORS(uint, unsigned)
__VECTORS(long, long)
__VECTORS(ulong, unsigned long)
__VECTORS(longlong, long long)
__VECTORS(ulonglong, unsigned long long)
__VECTORS(float, float)
__VECTORS(double, double)

using uchar = unsigned char;
using ushort = unsigned short;
using uint = unsigned;
using ulong = unsigned long;

struct dim3 {
    unsigned x, y, z;
    __ANYWHERE constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
