// A scan with decoupled look-back. A flag is 1 once its tile has a sum, and 2 once it has a prefix.
KERNEL(look_back) {
    SHARED uint scan[2][ITEMS], prefix;
    uint tile = GROUPS - 1 - g;  // so that the first workgroups to start must wait
    uint x = in[tile * ITEMS + l];
#pragma nounroll
    for (uint n = 0; 1 << n < ITEMS; n++) {
        scan[n % 2][l] = x;
        sync();
        if (l >= 1 << n) x += scan[n % 2][l - (1 << n)];
    }
    if (l == ITEMS - 1) {
        data[tile] = x;
        put(&flags[tile], 1, RELEASE, DEVICE);
        uint before = 0, flag = 1;
        for (uint other = tile; other-- && flag != 2;) {
            while (!(flag = get(&flags[other], RELAXED, DEVICE))) {}
            fence(ACQUIRE, DEVICE);
            before += data[(flag - 1) * GROUPS + other];
        }
        data[GROUPS + tile] = before + x;
        put(&flags[tile], 2, RELEASE, DEVICE);
        prefix = before;
    }
    sync();
    out[tile * ITEMS + l] = prefix + x;
}
