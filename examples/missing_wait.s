// missing_wait(float *x) doubles 64 floats. The script of the same name finds its bug.
        .globl  missing_wait
        .protected missing_wait
        .p2align 8
        .type   missing_wait,@function
missing_wait:
        s_load_dwordx2 s[0:1], s[0:1], 0
        v_lshlrev_b32 v0, 2, v0
        s_waitcnt lgkmcnt(0)
        global_load_dword v1, v0, s[0:1]
        v_add_f32 v1, v1, v1
        global_store_dword v0, v1, s[0:1]
        s_endpgm

        .rodata
        .p2align 6
        .amdhsa_kernel missing_wait
            .amdhsa_user_sgpr_kernarg_segment_ptr 1
            .amdhsa_next_free_sgpr 2
            .amdhsa_next_free_vgpr 2
        .end_amdhsa_kernel
