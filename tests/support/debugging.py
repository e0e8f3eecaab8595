"""Kernels for the debugger's tests, and what those compare."""

# Each wave draws a ticket from word 0, wastes as much time as it says, and does so three times.
# It then writes its tickets to LDS and, past a barrier, to its word of the buffer.
TICKETS = """
    s_load_dwordx2 s[4:5], s[0:1], 0
    v_readfirstlane_b32 s6, v0
    s_lshr_b32 s6, s6, 6
    s_mov_b64 exec, 1
    v_mov_b32 v1, 0
    v_mov_b32 v2, 1
    v_mov_b32 v4, 0
    s_mov_b32 s7, 3
    s_waitcnt lgkmcnt(0)
draw:
    global_atomic_add v3, v1, v2, s[4:5] glc
    s_waitcnt vmcnt(0)
    v_lshl_or_b32 v4, v4, 8, v3
    v_readfirstlane_b32 s8, v3
    s_mul_i32 s8, s8, 150
waste:
    s_sub_u32 s8, s8, 1
    s_cbranch_scc0 waste
    s_sub_u32 s7, s7, 1
    s_cmp_eq_u32 s7, 0
    s_cbranch_scc0 draw
    v_lshlrev_b32_e64 v5, 2, s6
keep:
    ds_write_b32 v5, v4
    s_waitcnt lgkmcnt(0)
meet:
    s_barrier
leave:
    s_lshl_b32 s2, s2, 4
    v_add_u32 v5, s2, v5
    global_store_dword v5, v4, s[4:5] offset:4
    s_endpgm
"""

CALLS = """\
static int mix(int x) {
    int y = x * x;
    return y ^ (x >> 3);
}
__attribute__((noinline)) int recurse(int n) {
    if (n == 0)
        return mix(get_local_id(0));
    int rest = recurse(n - 1);
    return rest * 3 + n;
}
kernel void calls(global int *in, int n) {
    int i = get_global_id(0);

    int a = mix(in[i]);
    int b = recurse(n);
    in[i] = a + b;
}
"""


def state(debugger, *memory):
    """All that can be seen of the selected wave, as values that compare."""
    wave = debugger.wave
    names = "s[0:23]", "v[0:5]", "exec", "vcc", "scc"
    registers = [wave[name].tolist() for name in names]
    return wave.number, wave.pc, registers, [debugger.evaluate(each).tolist() for each in memory]
