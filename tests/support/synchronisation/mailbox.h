// One work-item sends three words to another workgroup's, through one slot.
KERNEL(mailbox) {
    if (l) return;
    uint box = g / 2;
    for (uint n = 0; n < 3; n++)
        if (g % 2) {
            while (get(&flags[2 * box], RELAXED, DEVICE) != n) {}
            fence(ACQUIRE, DEVICE);
            data[box] = in[3 * box + n];
            put(&flags[2 * box + 1], n + 1, RELEASE, DEVICE);
        } else {
            while (get(&flags[2 * box + 1], RELAXED, DEVICE) != n + 1) __builtin_amdgcn_s_sleep(1);
            fence(ACQUIRE, DEVICE);
            out[3 * box + n] = data[box];
            put(&flags[2 * box], n + 1, RELEASE, DEVICE);
        }
}
