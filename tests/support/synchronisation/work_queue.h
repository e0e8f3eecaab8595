// Odd workgroups each push four jobs. Each wave of the others pops until all are taken.
KERNEL(work_queue) {
    uint jobs = GROUPS / 2 * 4, tail = 2 * jobs, head = tail + 1;
    if (g % 2 && l % 32 == 0) {
        uint slot = update(fetch_add, &data[tail], 1, RELAXED);
        data[2 * slot] = i;
        data[2 * slot + 1] = in[i];
        put(&flags[slot], 1, RELEASE, DEVICE);
    } else if (g % 2 == 0 && l % 64 == 0) {
        for (uint slot; (slot = update(fetch_add, &data[head], 1, RELAXED)) < jobs;) {
            while (!get(&flags[slot], ACQUIRE, DEVICE)) {}
            out[data[2 * slot]] = 3 * data[2 * slot + 1];
        }
    }
}
