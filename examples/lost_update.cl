// Each workgroup adds one to a total, without an atomic. A GPU loses most of those updates.
kernel void lost_update(global int *total) {
    if (get_local_id(0) == 0)
        total[0] += 1;
}
