// The gravitational pull of all bodies on each one. A body is (x, y, z, mass). `softening` is added
// to every squared distance, and must be positive because each body also meets itself.
kernel void nbody(global const float4 *bodies, global float4 *accelerations, int n,
                  float softening) {
    int i = get_global_id(0);
    if (i >= n)
        return;

    float3 position = bodies[i].xyz;
    float3 acceleration = 0.0f;
    for (int j = 0; j < n; j++) {
        float4 other = bodies[j];
        float3 offset = other.xyz - position;
        float inverse_distance = rsqrt(dot(offset, offset) + softening);
        acceleration += other.w * inverse_distance * inverse_distance * inverse_distance * offset;
    }
    accelerations[i] = (float4)(acceleration, 0.0f);
}
