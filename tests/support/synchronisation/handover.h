// Each workgroup waits for the next one's row, and adds it, reversed, to its own.
KERNEL(handover) {
    uint x = in[i];
    if (g + 1 < GROUPS) {
        while (!get(&flags[g + 1], ACQUIRE, DEVICE)) {}
        x += data[(g + 2) * ITEMS - 1 - l];
    }
    data[i] = x;
    sync();
    if (l == 0) put(&flags[g], 1, RELEASE, DEVICE);
    out[i] = x;
}
