// A polynomial and a ReLU on pairs of halves, again and again: packed 16-bit arithmetic.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL FP_CONTRACT OFF

kernel void halves(global half2 *results, global const half2 *starts, int steps) {
    half2 x = starts[get_global_id(0)];
    for (int step = 0; step < steps; step++)
        x = __builtin_elementwise_max(fma(x, (half2)-3.75h, (half2)3.75h) * x, (half2)0.0625h);
    results[get_global_id(0)] = x;
}
