// The first lane of each wave adds to a sum and a count, under a lock.
KERNEL(spin_lock) {
    if (l % 64) return;
    uint x = in[i];
    while (!compare_and_swap(flags, 0, 1)) {}
    fence(ACQUIRE, DEVICE);
    data[0] += x;
    data[40] += 1;
    update(exchange, flags, 0, RELEASE);
}
