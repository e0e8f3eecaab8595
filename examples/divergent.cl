// C = A + B the long way round: work-item i goes through a loop i % 8 + 1 times, and adds B on the
// last trip. The lanes of a wave therefore leave the loop one after another.
kernel void divergent(global const float *a, global const float *b, global float *c, int n) {
    int i = get_global_id(0);
    if (i >= n)
        return;

    // A volatile load must happen on every trip, so the compiler cannot fold the loop away.
    global const volatile float *addend = b + i;
    float sum = a[i];
    for (int trips = i % 8 + 1; trips > 0; trips--) {
        float value = *addend;
        if (trips == 1)
            sum += value;
    }
    c[i] = sum;
}
