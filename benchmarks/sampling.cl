#define KERNEL(name) kernel void name(global float *to, global const float *a, global const float *b)
#define ID get_global_id(0)

KERNEL(add) { to[ID] = a[ID] + b[ID]; }

KERNEL(gather) { to[ID] = a[(uint)(ID / 16) * 2654435761u % get_global_size(0)] + b[ID % 4096]; }

KERNEL(reduce) {
    local float sums[128];
    int own = get_local_id(0);
    sums[own] = a[ID];
    for (int width = 64; width; width /= 4) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (own < width) sums[own] += sums[own + width];
    }
    if (own == 0) to[get_group_id(0)] = sums[0];
}

// The last workgroups do ten times the work of the first.
KERNEL(triangle) {
    float x = a[ID];
    for (int step = 0; step < 4 + get_group_id(0) / 29000; step++) x = fma(x, 0.5f, 1);
    to[ID] = x;
}
