// Each workgroup sums its row, and the last to finish sums the sums.
KERNEL(last_block) {
    SHARED uint sums[ITEMS], is_last;
    sums[l] = in[i];
    sync();
#pragma nounroll
    for (uint half_size = ITEMS / 2; half_size; half_size /= 2) {
        if (l < half_size) sums[l] += sums[l + half_size];
        sync();
    }
    if (l == 0) {
        data[g] = sums[0];
        is_last = update(fetch_add, flags, 1, ACQ_REL) == GROUPS - 1;
    }
    sync();
    if (is_last && l >= ITEMS - GROUPS) update(fetch_add, out, data[ITEMS - 1 - l], RELAXED);
}
