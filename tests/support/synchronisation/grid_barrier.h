// Three steps of a stencil over the grid, between two buffers, with a barrier built on a counter.
KERNEL(grid_barrier) {
    uint x = in[i], size = GROUPS * ITEMS;
    for (uint n = 0; n < 3; n++) {
        data[n % 2 * size + i] = x;
        sync();
        if (l == 0) {
            update(fetch_add, flags, 1, RELEASE);
            while (get(flags, RELAXED, DEVICE) < (n + 1) * GROUPS) {}
            fence(ACQUIRE, DEVICE);
        }
        sync();
        x += data[n % 2 * size + (i + 200) % size];
    }
    out[i] = x;
}
