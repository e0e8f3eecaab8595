"""Kernels whose bottleneck is known from how they are built, and a small chip to run them on."""

import functools

import numpy as np

import gcnsim
from tests.support.kernels import opencl

UNITS = 8
# A fifteenth of an MI100, so that a grid which fills it is quick to run.
_SMALL = {
    "chip.compute_units": UNITS,
    "chip.scalar_caches": 4,
    "l2.size": 1 << 19,
    "l2.slices": 2,
    "hbm.gigabytes_a_second": 80,
}
ONE_WAVE = {"grid": 1, "block": 64}
# For `rewritten`.
LOOP = """
    s_mov_b32 s4, 100
    1: s_nop 0
    + s_nop 15
    s_sub_u32 s4, s4, 1
    s_mov_b32 s5, 7 => s_mov_b32 s5, 3 & s_addk_i32 s5, 4
    s_cmp_lg_u32 s4, 0
    s_cbranch_scc1 1b
    s_endpgm
"""
SOURCE = """
kernel void copy(global float4 *data, int n) {
    data[get_global_id(0)] = data[n + get_global_id(0)];
}
kernel void polynomial(global float *data, int n) {
    float x = data[get_local_id(0)], y = x;
    for (int i = 0; i < n; i++)
        _Pragma("unroll") for (int j = 0; j < 32; j++) y = fma(y, x, x);
    data[get_global_id(0)] = y;
}
kernel void chase(global int *data, int n) {
    int at = get_group_id(0) * 4096 + get_local_id(0) / 64 * 1024;
    for (int i = 0; i < n; i++) at += 16 + data[at];
    data[at] = 0;
}
kernel void gather(global float *data, int stride) {
    volatile local float table[2048];
    float sum = 0;
    int first = get_local_id(0) % 64 * stride;
    _Pragma("nounroll") for (int i = 0; i < 32; i++)
        _Pragma("unroll") for (int j = 0; j < 16; j++) sum += table[first + j];
    data[get_global_id(0)] = sum;
}
kernel void relay(global float *data, int n) {
    float x = data[get_local_id(0)];
    for (int i = 0; i < n; i++) {
        if (get_local_id(0) / 64 == i % 4)
            _Pragma("unroll") for (int j = 0; j < 64; j++) x = fma(x, x, x);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    data[get_global_id(0)] = x;
}
kernel void straggle(global float *data, int n) {
    float x = data[get_local_id(0)];
    for (int i = 0; i < (get_group_id(0) == 3 ? 100 * n : n); i++) x = fma(x, x, x);
    data[get_global_id(0)] = x;
}
kernel void tally(global int *data, int n) {
    for (int i = 0; i < n; i++) atomic_add(data + get_local_id(0) % 2, get_local_id(0));
}
kernel void nothing(global float *data, int n) {}
"""


def small_chip(changes=None):
    return gcnsim.Machine(changes=_SMALL | (changes or {}))


@functools.cache
def module():
    return opencl(SOURCE, "-g")


def profiled(name, n, grid, block=256, changes=None, **options):
    data = np.zeros(4 << 20, np.uint8)  # zeros, as floats or as integers
    machine = small_chip(changes)
    return gcnsim.profile(
        module()[name], data, n, grid=grid, block=block, timing=machine, check=False, **options
    )
