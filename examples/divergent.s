// divergent(const float *a, const float *b, float *c, int n)
//
// C = A + B the long way round: work-item i goes through a loop i % 8 + 1 times, and adds B on the
// last trip. The lanes of a wave therefore leave the loop one after another.
//
// On entry:  s[0:1]  the dispatch packet      s4  the workgroup's id
//            s[2:3]  the kernel's arguments   v0  the work-item's id in its workgroup

        .text
        .globl  divergent
        .protected divergent
        .p2align 8
        .type   divergent,@function
divergent:
        s_load_dword s5, s[0:1], 0x4            // the workgroup's width, in the low half
        s_load_dwordx4 s[8:11], s[2:3], 0x0     // a, b
        s_load_dwordx2 s[12:13], s[2:3], 0x10   // c
        s_load_dword s6, s[2:3], 0x18           // n
        s_waitcnt lgkmcnt(0)
        s_and_b32 s5, s5, 0xffff
        s_mul_i32 s4, s4, s5
        v_add_u32 v0, s4, v0                    // i

        v_cmp_gt_i32 vcc, s6, v0                // only lanes with i < n go on
        s_and_saveexec_b64 s[14:15], vcc
        s_cbranch_execz .Ldone

        v_lshlrev_b32 v1, 2, v0                 // the element's byte offset
        global_load_dword v2, v1, s[8:9]        // sum = a[i]
        global_load_dword v3, v1, s[10:11]      // b[i]
        v_and_b32 v4, 7, v0
        v_add_u32 v4, 1, v4                     // trips = i % 8 + 1
        s_mov_b64 s[16:17], exec                // the lanes that enter the loop
        s_waitcnt vmcnt(0)

.Lloop:
        // This instruction is four bytes long. A back edge that lands four bytes late skips it,
        // so no lane ever leaves and the kernel hangs.
        v_add_u32 v4, -1, v4                    // trips -= 1
        v_cmp_eq_u32 vcc, 0, v4
        s_and_saveexec_b64 s[18:19], vcc        // the lanes on their last trip...
        v_add_f32 v2, v2, v3                    // ...add b[i]...
        s_andn2_b64 exec, s[18:19], exec        // ...and leave
        s_cbranch_execnz .Lloop

        s_mov_b64 exec, s[16:17]
        global_store_dword v1, v2, s[12:13]     // c[i] = sum
.Ldone:
        s_endpgm
        .size   divergent, . - divergent

        .rodata
        .p2align 6
        .amdhsa_kernel divergent
            .amdhsa_user_sgpr_dispatch_ptr 1
            .amdhsa_user_sgpr_kernarg_segment_ptr 1
            .amdhsa_system_sgpr_workgroup_id_x 1
            .amdhsa_kernarg_size 28
            .amdhsa_next_free_sgpr 20
            .amdhsa_next_free_vgpr 5
            .amdhsa_float_denorm_mode_32 3      // keep denormals, as the host does
        .end_amdhsa_kernel

        .amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: divergent
    .symbol: divergent.kd
    .kernarg_segment_size: 28
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .wavefront_size: 64
    .sgpr_count: 26
    .vgpr_count: 5
    .max_flat_workgroup_size: 1024
    .args:
      - {.name: a, .type_name: "float*", .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: b, .type_name: "float*", .offset: 8, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: c, .type_name: "float*", .offset: 16, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: !str n, .type_name: int, .offset: 24, .size: 4, .value_kind: by_value}
...
        .end_amdgpu_metadata
