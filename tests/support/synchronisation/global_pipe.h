// Wave 1 passes rows to wave 0 through global memory and back through LDS, with global flags.
KERNEL(global_pipe) {
    SHARED uint reply[64];
    uint lane = l % 64, x = in[i];
    for (uint n = 1; n <= 2; n++)
        if (l >= 64) {
            data[g * 64 + lane] = x;
            fence(RELEASE, GROUP);
            __builtin_amdgcn_wave_barrier();
            if (lane == 0) put(&flags[2 * g], n, RELAXED, GROUP);
            while (get(&flags[2 * g + 1], RELAXED, GROUP) != n) {}
            fence(ACQUIRE, GROUP);
            x = reply[lane];
        } else {
            while (get(&flags[2 * g], RELAXED, GROUP) != n) {}
            fence(ACQUIRE, GROUP);
            reply[lane] = x + data[g * 64 + 63 - lane];
            fence(RELEASE, GROUP);
            __builtin_amdgcn_wave_barrier();
            if (lane == 0) put(&flags[2 * g + 1], n, RELAXED, GROUP);
        }
    out[i] = x;
}
