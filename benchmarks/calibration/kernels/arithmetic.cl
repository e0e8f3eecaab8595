#pragma OPENCL EXTENSION cl_khr_fp16 : enable

// One chain of dependent multiply-adds, 16 to a trip.
#define CHAIN(name, T, step)                                                                       \
    kernel void name(global T *out, float seed, int trips) {                                       \
        T x = seed, y = get_local_id(0);                                                           \
        _Pragma("unroll 1") for (int trip = 0; trip < trips; trip++) {                             \
            _Pragma("unroll") for (int n = 0; n < 8; n++) x = step(y, x, y), y = step(x, y, x);    \
        }                                                                                          \
        out[get_global_id(0)] = y;                                                                 \
    }
#define PLAIN(a, b, c) (a * b + c)

// The compilers of the day kept the multiplication and the addition apart.
int apart(int a, int b, int c) {
    int product;
    __asm("v_mul_lo_u32 %0, %1, %2" : "=v"(product) : "v"(a), "v"(b));
    return product + c;
}

CHAIN(fp32, float, PLAIN)
CHAIN(fp64, double, PLAIN)
CHAIN(pk_fp32, float2, PLAIN)
CHAIN(pk_fp16, half2, PLAIN)
CHAIN(i32, int, apart)
CHAIN(i24, int, mad24)
