// An instrumentation library. Its functions change s[4:7], SCC, v0 and v1, and keep EXEC.

    .text
    .globl tool_visit
    .p2align 2
    .type tool_visit,@function
// Adds v0 to one of the library's counters, for each active lane.
tool_visit:
    s_cbranch_execz .Ldone
    s_call_b64 s[6:7], counters_address
    v_and_b32 v1, 15, v0
    v_lshlrev_b32 v1, 2, v1
    global_atomic_add v1, v0, s[4:5]
    s_waitcnt vmcnt(0)
.Ldone:
    s_setpc_b64 s[30:31]
    .size tool_visit, . - tool_visit

    .type counters_address,@function
counters_address:
    s_getpc_b64 s[4:5]
    s_add_u32 s4, s4, tool_counters@rel32@lo+4
    s_addc_u32 s5, s5, tool_counters@rel32@hi+12
    s_setpc_b64 s[6:7]
    .size counters_address, . - counters_address

    .bss
    .globl tool_counters
    .protected tool_counters
    .p2align 2
    .type tool_counters,@object
tool_counters:
    .zero 64
    .size tool_counters, 64
