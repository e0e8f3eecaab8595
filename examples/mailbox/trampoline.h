// Trampolines as Dyninst makes them: each spills to scratch all that the callee may use.
//
// A grant ends with six special SGPRs, at 108 if it is larger. The four below those are ours.
#if GRANT > 108
    .set BLOCK, 108 - 10
#else
    .set BLOCK, GRANT - 10
#endif
#define SAVED_EXEC s[BLOCK:BLOCK + 1]
#define FRAME s[BLOCK + 2]
#define SAVED_SCC s[BLOCK + 3]

    .set CALLEE_SGPRS, 32
    .set CALLEE_VGPRS, 12
    .set FRAME_SIZE, 4 * CALLEE_VGPRS + 4    // the last dword has an SGPR in each lane

// Scratch adds s[4:5] and s7 to a wave's first SGPRs, which moves the workgroup's id to s6.
.macro prologue
        s_add_u32 flat_scratch_lo, s4, s7
        s_addc_u32 flat_scratch_hi, s5, 0
        s_mov_b32 s4, s6
        s_mov_b32 FRAME, 0
.endm

.macro for_each count, body:vararg
    .set n, 0
    .rept \count
        \body
        .set n, n + 1
    .endr
.endm

.macro call_trace site
        s_waitcnt 0                             // a load may be on its way to what is spilled
        s_cselect_b32 SAVED_SCC, 1, 0
        s_or_saveexec_b64 SAVED_EXEC, -1        // inactive lanes have values too
        for_each CALLEE_VGPRS, scratch_store_dword off, v[n], FRAME offset:4*n
        for_each CALLEE_SGPRS, v_writelane_b32 v0, s[n], n
        v_writelane_b32 v0, vcc_lo, CALLEE_SGPRS
        v_writelane_b32 v0, vcc_hi, CALLEE_SGPRS + 1
        scratch_store_dword off, v0, FRAME offset:4*CALLEE_VGPRS

        s_mov_b64 exec, 1
        v_mov_b32 v0, \site
        s_getpc_b64 s[30:31]
        s_add_u32 s30, s30, trace@gotpcrel32@lo+4
        s_addc_u32 s31, s31, trace@gotpcrel32@hi+12
        s_load_dwordx2 s[30:31], s[30:31], 0
        s_waitcnt lgkmcnt(0)
        s_swappc_b64 s[30:31], s[30:31]

        s_mov_b64 exec, -1
        scratch_load_dword v0, off, FRAME offset:4*CALLEE_VGPRS
        s_waitcnt 0
        for_each CALLEE_SGPRS, v_readlane_b32 s[n], v0, n
        v_readlane_b32 vcc_lo, v0, CALLEE_SGPRS
        v_readlane_b32 vcc_hi, v0, CALLEE_SGPRS + 1
        for_each CALLEE_VGPRS, scratch_load_dword v[n], off, FRAME offset:4*n
        s_waitcnt 0
        s_mov_b64 vcc, vcc                      // gfx9 updates VCCZ only if all of VCC is written
        s_mov_b64 exec, SAVED_EXEC
        s_cmp_lg_u32 SAVED_SCC, 0
.endm
