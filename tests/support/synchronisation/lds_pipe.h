// Wave 1 passes rows to wave 0 through two slots in LDS. Words 0 and 1 count the full and the free.
KERNEL(lds_pipe) {
    SHARED uint lds[2 + 2 * 64];
    if (l < 2) lds[l] = 0;
    sync();
    uint lane = l % 64, sum = 0;
    for (uint n = 0; n < 4; n++)
        if (l >= 64) {
            while (get(&lds[1], ACQUIRE, GROUP) + 2 <= n) {}
            lds[2 + n % 2 * 64 + lane] = in[i] + n;
            fence(RELEASE, GROUP);
            __builtin_amdgcn_wave_barrier();
            if (lane == 0) put(&lds[0], n + 1, RELAXED, GROUP);
        } else {
            while (get(&lds[0], ACQUIRE, GROUP) <= n) {}
            sum += lds[2 + n % 2 * 64 + 63 - lane];
            fence(RELEASE, GROUP);
            __builtin_amdgcn_wave_barrier();
            if (lane == 0) put(&lds[1], n + 1, RELAXED, GROUP);
        }
    out[i] = sum;
}
