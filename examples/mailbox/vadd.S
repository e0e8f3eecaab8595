// vadd(const float *a, const float *b, float *c, int n)
//
// With -DGRANT=48 or 112, it has that many SGPRs, and calls library.cl at three sites.
#ifdef GRANT
#include "trampoline.h"
#define ONLY_TRACED(...) __VA_ARGS__
#else
#define ONLY_TRACED(...)
#endif

        .text
        .globl  vadd
        .protected vadd
        .p2align 8
        .type   vadd,@function
vadd:
        ONLY_TRACED(prologue)
        ONLY_TRACED(call_trace 0)
        s_load_dword s5, s[0:1], 0x4            // the workgroup's width, in the low half
        s_load_dwordx4 s[8:11], s[2:3], 0x0     // a, b
        s_load_dwordx4 s[12:15], s[2:3], 0x10   // c, n
        s_waitcnt lgkmcnt(0)
        s_and_b32 s5, s5, 0xffff
        s_mul_i32 s4, s4, s5
        v_add_u32 v0, s4, v0
        v_cmp_gt_i32 vcc, s14, v0
        s_and_b64 exec, exec, vcc
        s_cbranch_execz .Ldone

        v_lshlrev_b32 v0, 2, v0
        global_load_dword v1, v0, s[8:9]
        global_load_dword v2, v0, s[10:11]
        ONLY_TRACED(call_trace 1)
        s_waitcnt vmcnt(0)
        v_add_f32 v1, v1, v2
        global_store_dword v0, v1, s[12:13]
.Ldone:
        ONLY_TRACED(call_trace 2)
        s_endpgm
        .size   vadd, . - vadd

        .rodata
        .p2align 6
        .amdhsa_kernel vadd
            .amdhsa_user_sgpr_dispatch_ptr 1
            .amdhsa_user_sgpr_kernarg_segment_ptr 1
            .amdhsa_kernarg_size 28
#ifdef GRANT
            .amdhsa_user_sgpr_flat_scratch_init 1
            .amdhsa_system_sgpr_private_segment_wavefront_offset 1
            .amdhsa_private_segment_fixed_size FRAME_SIZE
            .amdhsa_next_free_sgpr BLOCK + 4
            .amdhsa_next_free_vgpr CALLEE_VGPRS
#else
            .amdhsa_next_free_sgpr 16
            .amdhsa_next_free_vgpr 3
#endif
        .end_amdhsa_kernel
