// A test-and-test-and-set lock for each of two sums. A store unlocks it.
KERNEL(swap_lock) {
    if (l % 64) return;
    uint sum = l / 64;
    do {
        while (get(&flags[sum], RELAXED, DEVICE)) {}
    } while (update(exchange, &flags[sum], 1, ACQUIRE));
    data[sum] += in[i];
    put(&flags[sum], 0, RELEASE, DEVICE);
}
