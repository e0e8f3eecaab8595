// A chained scan that needs no fence, because each flag holds its value.
KERNEL(relay) {
    SHARED uint carry;
    if (l == 0) {
        uint word = 1;
        if (g + 1 < GROUPS)
            while (!(word = get(&flags[g + 1], RELAXED, DEVICE))) {}
        put(&flags[g], word + 2 * in[i], RELAXED, DEVICE);
        carry = word / 2;
    }
    sync();
    out[i] = carry + in[i];
}
