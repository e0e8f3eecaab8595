// Lane n stores 0 + 1 + ... + n % 8, so the lanes leave the loop one trip after another.
//
// With BLOCK defined, this is the kernel as a rewriter leaves it: scratch is on, the grant is 48
// SGPRs, and a trampoline keeps EXEC and its scratch address in the SGPRs from BLOCK on. LATE is
// the number of bytes by which the rewriter's back edge misses.

#ifndef LATE
#define LATE 0
#endif

    .text
    .globl triangle
    .protected triangle
    .p2align 8
    .type triangle,@function
triangle:
#ifdef BLOCK
    s_add_u32 flat_scratch_lo, s2, s5
    s_addc_u32 flat_scratch_hi, s3, 0
#endif
    s_load_dwordx2 s[0:1], s[0:1], 0
    v_and_b32 v1, 7, v0
    v_add_u32 v1, 1, v1
    v_mov_b32 v2, 0
    s_mov_b64 s[2:3], exec
    .set .Lback, . + LATE
    v_add_u32 v1, -1, v1
    v_add_u32 v2, v2, v1
    v_cmp_ne_u32 vcc, 0, v1
#ifdef BLOCK
    s_mov_b64 s[BLOCK:BLOCK + 1], exec
    s_mov_b64 exec, -1
    s_mov_b32 s[BLOCK + 2], 0
    scratch_store_dword off, v0, s[BLOCK + 2]
    v_mov_b32 v0, 42  // the tool's own work
    scratch_load_dword v0, off, s[BLOCK + 2]
    s_waitcnt vmcnt(0)
    s_mov_b64 exec, s[BLOCK:BLOCK + 1]
#endif
    s_and_b64 exec, exec, vcc
    s_cbranch_execnz .Lback
    s_mov_b64 exec, s[2:3]
    v_lshlrev_b32 v0, 2, v0
    s_waitcnt lgkmcnt(0)
    global_store_dword v0, v2, s[0:1]
    s_endpgm
    .size triangle, . - triangle

    .rodata
    .p2align 6
    .amdhsa_kernel triangle
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_kernarg_size 8
    .amdhsa_next_free_vgpr 3
#ifdef BLOCK
    .amdhsa_user_sgpr_flat_scratch_init 1
    .amdhsa_system_sgpr_private_segment_wavefront_offset 1
    .amdhsa_private_segment_fixed_size 4
    .amdhsa_next_free_sgpr 42
#else
    .amdhsa_next_free_sgpr 4
#endif
    .end_amdhsa_kernel
