"""Our HIP headers, run on the simulator and held against ROCm's own headers."""

import numpy as np
import pytest

import gcnsim
from tests.support import oracles

pytestmark = pytest.mark.sampled

# Each is evaluated by every thread, with random ints a, b and c and a random float f.
EXPRESSIONS = [
    *(
        f"{name}.{axis}"
        for name in ("threadIdx", "blockIdx", "blockDim", "gridDim")
        for axis in "xyz"
    ),
    *("warpSize", "__lane_id()", "dim3(blockDim).y"),
    *("__ballot(a > 0)", "__any(i == 70)", "__all(i != 70)"),
    *("__shfl(a, 5)", "__shfl(a, b & 15, 16)", "__shfl_up(a, 3, 8)", "__shfl_down(a, 3, 32)"),
    *("__shfl_xor(a, 5)", "__shfl_xor(a, 20, 16)", "__shfl_down((long long)a * b, 1)"),
    *("__float_as_int(__shfl_xor(f, 1))", "__double_as_longlong(__shfl_up((double)f, 1))"),
    *("__syncthreads_count(a > 0)", "__syncthreads_or(i == 70)", "__syncthreads_and(i != 70)"),
    *("__popc(a)", "__popcll((long long)a * b)", "__clz(a >> i % 32)", "__clzll(a & 255)"),
    *("__ffs(a << i % 32)", "__brev(a)", "__brevll(a)", "__mulhi(a, b)", "__umulhi(a, b)"),
    *("__umul64hi(a, b)", "__mul64hi((long long)a << 30, b)", "__mul24(a >> 8, b >> 24)"),
    *("(unsigned)__umul24(a, b)", "__sad(a >> 2, b >> 2, c)", "__usad(a, b, c)"),
    *("__funnelshift_l(a, b, c)", "__funnelshift_r(a, b, c)", "__byte_perm(a, b, c & 0x7777)"),
    *("min(a, b)", "max(a, b)", "abs(a)", "max(f, 1.0f)", "__saturatef(f) * 256"),
    *(f"__float2int_{mode}(f)" for mode in ("rn", "rz", "ru", "rd")),
    *("lroundf(f)", "lrintf(f)", "ldexpf(f, 9)", "__float_as_int(__fmul_rn(f, f) + f)"),
    *("sizeof(float3)", "alignof(float4)", "alignof(char2)", "sizeof(double3)", "alignof(int2)"),
    *("(make_int4(a, b, c, 1) ^ make_int4(c, c, b, 2)).z", "(2 * make_float2(f, f + 1)).y"),
    *("make_int2(a, b) == make_int2(a, i % 2 ? b : c)", "(-make_int3(a, b, c)).y"),
]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    path = tmp_path_factory.mktemp("rocm") / "k.hip"
    # Only ROCm's headers define this, so the comparison cannot be with ourselves.
    path.write_text(expression_source() + "static_assert(HIP_VERSION_MAJOR);")
    return evaluate(gcnsim.load(path, compiler=oracles.program("clang-19"))["k"])


def expression_source():
    stores = "".join(f"*out++ = {each};\n" for each in EXPRESSIONS)
    return f"""extern "C" __global__ void k(const int *in, long long *out) {{
        int block = blockIdx.y * 2 + blockIdx.x;
        int i = block * 128 + (threadIdx.z * 4 + threadIdx.y) * 16 + threadIdx.x;
        int a = in[3 * i], b = in[3 * i + 1], c = in[3 * i + 2];
        float f = (a >> 20) / 64.0f;
        out += i * {len(EXPRESSIONS)};
        {stores}
    }}"""


def evaluate(kernel):
    values = np.random.default_rng(908).integers(-(2**31), 2**31, (768, 3), np.int32)
    results = np.zeros((768, len(EXPRESSIONS)), np.int64)
    kernel.launch(values, results, grid=(2, 3), block=(16, 4, 2))
    return results.T


@pytest.mark.parametrize("options", [["-O2"], ["-O0"], ["-mcode-object-version=4"]], ids=str)
def test_device_functions(kernel, expected, options):
    results = evaluate(kernel(expression_source(), *options, suffix=".hip"))
    rows = zip(EXPRESSIONS, results, expected, strict=True)
    assert [expression for expression, ours, theirs in rows if (ours != theirs).any()] == []


def test_atomics(kernel):
    text = """extern "C" __global__ void k(int *n, unsigned *u, float *f, double *d) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        atomicAdd(n, i); atomicSub(n + 1, i); atomicMin(n + 2, -i); atomicMax(n + 3, i);
        atomicOr(n + 4, i); atomicXor(n + 5, i + 1); atomicCAS(n + 6, 0, 7); atomicExch(n + 7, 9);
        atomicInc(u, 6); atomicDec(u + 1, 6); atomicMax(u + 2, -i);
        atomicAdd(f, 0.5f); atomicMax(f + 1, i); atomicAdd(d, i * 0.25);
    }"""
    arrays = np.zeros(8, np.int32), np.zeros(3, np.uint32), np.zeros(2, np.float32), np.zeros(1)
    kernel(text, suffix=".hip").launch(*arrays, grid=2, block=50)
    assert [array.tolist() for array in arrays] == [
        [4950, -4950, -99, 99, 127, 100, 7, 9],
        [100 % 7, -100 % 7, 2**32 - 1],
        [50, 99],
        [1237.5],
    ]


def test_half_precision(kernel):
    text = """#include <hip/hip_fp16.h>
    extern "C" __global__ void k(__half2 *x, float2 *out) {
        __half2 v = x[threadIdx.x];
        out[threadIdx.x] = __half22float2(__hfma2(v, v, __floats2half2_rn(1, 2)));
    }"""
    x = np.random.default_rng(908).normal(size=(64, 2)).astype(np.float16)
    results = np.zeros((64, 2), np.float32)
    kernel(text, suffix=".hip").launch(x, results, grid=1, block=64)
    np.testing.assert_array_equal(results, (x.astype(float) ** 2 + [1, 2]).astype(np.float16))


def test_printf_and_assert(kernel):
    text = 'extern "C" __global__ void k(int n) { printf("%s %d\\n", "n is", n); assert(n < 5); }'
    checked = kernel(text, suffix=".hip")
    assert checked.launch(3, grid=1, block=1).stdout == "n is 3\n"
    with pytest.raises(gcnsim.KernelFault) as fault:
        checked.launch(5, grid=1, block=1)
    assert fault.value.kind == "trap"
    assert "assertion `n < 5' failed" in fault.value.stdout
