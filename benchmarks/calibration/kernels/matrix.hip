// CHAINS accumulators of one MNEMONIC, whose operands take A, B and D registers.
#include <hip/hip_runtime.h>

#define QUOTED(word) #word
#define TEXT(word) QUOTED(word)
template <int N> struct Registers {
    typedef int type __attribute__((ext_vector_type(N)));
};
template <> struct Registers<1> {
    typedef int type;
};

extern "C" __global__ __launch_bounds__(256) void chains(int *out, int trips) {
    Registers<A>::type a = 0;
    Registers<B>::type b = 0;
    Registers<D>::type sums[CHAINS] = {};
#pragma unroll 1
    for (int trip = 0; trip < trips; trip++) {
#pragma unroll
        for (auto &sum : sums) {
            if (SPARSE)
                asm volatile(TEXT(MNEMONIC) " %0, %1, %2, %3" : "+v"(sum) : "v"(a), "v"(b), "v"(0));
            else
                asm volatile(TEXT(MNEMONIC) " %0, %1, %2, %0" : "+v"(sum) : "v"(a), "v"(b));
        }
    }
    int total = 0;
    for (auto &sum : sums) total |= sum[0];
    out[threadIdx.x] = total;
}
