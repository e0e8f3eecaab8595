// One work-item takes a lock for its whole workgroup, which adds its row to a shared one.
KERNEL(ticket_lock) {
    uint ticket = 0;
    if (l == 0) {
        ticket = update(fetch_add, &data[ITEMS], 1, RELAXED);
        while (get(flags, ACQUIRE, DEVICE) != ticket) {}
    }
    sync();
    data[l] += in[i];
    sync();
    if (l == 0) put(flags, ticket + 1, RELEASE, DEVICE);
}
