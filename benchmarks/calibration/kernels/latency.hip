#include "ids.h"

extern "C" __global__ void chase(void **start, void **end, long hops) {
    void **node = start + threadIdx.x;
#pragma unroll 1
    for (long done = 0; done < hops; done += 32) {
#pragma unroll
        for (int n = 0; n < 32; n++) node = (void **)*node;
    }
    *end = node;
}

// Each of these follows a chain of indices, and times every hop on its own.
#define TIMED(name, hop)                                                                           \
    extern "C" __global__ void name(const unsigned *chain, unsigned *times, int hops) {            \
        __shared__ unsigned copy[256];                                                             \
        for (int n = 0; n < 256; n++) copy[n] = chain[n];                                          \
        __syncthreads();                                                                           \
        unsigned index = 0;                                                                        \
        _Pragma("unroll 1") for (int n = 0; n < hops; n++) {                                       \
            unsigned long start, end;                                                              \
            hop;                                                                                   \
            asm volatile("s_waitcnt lgkmcnt(0)" : "+s"(start), "+s"(end));                         \
            times[n] = end - start;                                                                \
            __builtin_amdgcn_s_waitcnt(0);                                                         \
        }                                                                                          \
        times[hops] = index;                                                                       \
    }
#define AT_ONCE(load, place)                                                                       \
    asm volatile("s_memtime %0\n" load "\ns_waitcnt lgkmcnt(0)\ns_waitcnt vmcnt(0)\ns_memtime %1"  \
                 : "=&s"(start), "=&s"(end), "=&" place(index)                                     \
                 : place(chain + index))
#define READ_TIMER(time) asm volatile("s_memtime %0\ns_waitcnt lgkmcnt(0)" : "=s"(time)::"memory")
#define PAST_L1(policy)                                                                            \
    READ_TIMER(start);                                                                             \
    asm volatile("" : "+v"(index));                                                                \
    asm volatile("flat_load_dword %1, %2 " policy "\ns_waitcnt vmcnt(0)\ns_memtime %0"             \
                 : "=s"(end), "=v"(index)                                                          \
                 : "v"(chain + index))

TIMED(vector_l1, AT_ONCE("flat_load_dword %2, %3", "v"))
TIMED(scalar_l1, AT_ONCE("s_load_dword %2, %3, 0", "s"))
TIMED(lds, READ_TIMER(start); index = copy[index]; READ_TIMER(end))
TIMED(l2, PAST_L1(DEVICE_SCOPE))
TIMED(hbm, PAST_L1(SYSTEM_SCOPE))
