// A loop of COPIES of one MNEMONIC, each of which reads the one before.
#include <hip/hip_runtime.h>

#define QUOTED(word) #word
#define TEXT(word) QUOTED(word)
#if SOURCES == 3
#define OPERANDS " %1, %1, %1, %1"
#elif SOURCES == 2
#define OPERANDS " %1, %1, %1"
#else
#define OPERANDS " %1, %1"
#endif

extern "C" __global__ void loop(int *out, int trips) {
    int done = 0;
#if WIDE
    long value = 0;
#else
    int value = 0;
#endif
    asm volatile(".p2align 6\n1:\n.rept " TEXT(COPIES) "\n" TEXT(MNEMONIC) OPERANDS "\n.endr\n"
                 "s_add_i32 %0, %0, 1\ns_cmp_lg_u32 %0, %2\ns_cbranch_scc1 1b"
                 : "+s"(done), "+v"(value)
                 : "s"(trips)
                 : "scc");
    *out = done;
}
