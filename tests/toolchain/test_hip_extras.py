"""The parts of our HIP headers that stand in for ROCm's optional ones."""

import ml_dtypes
import numpy as np
import pytest

import gcnsim

LANE = np.arange(64)
TILE = LANE // 16 * 16
EXPRESSIONS = {
    "__shfl_sync(~0ull, n, 5, 16)": TILE + 5,
    "__shfl_down_sync(~0ull, n, 3)": np.where(LANE < 61, LANE + 3, LANE),
    "__shfl_up_sync(~0ull, (short)n, 1, 16)": np.maximum(LANE - 1, TILE),
    "__shfl_xor_sync(~0ull, (double)n, 9)": LANE ^ 9,
    "__shfl(make_int3(1, 2, n), 7).z": LANE * 0 + 7,
    "__ballot_sync(0xff, n & 1)": LANE * 0 + 0xAA,
    "__all_sync(0xf, n < 4) + 2 * __any_sync(0xf, n == 4)": LANE * 0 + 1,
    "__popcll(__match_any_sync(~0ull, n % 3))": 21 + (LANE % 3 == 0),
    "tile.shfl_down(n, 2)": np.where(LANE % 16 < 14, LANE + 2, LANE),
    "tile.thread_rank() + 100 * tile.meta_group_rank()": LANE % 16 + 100 * (LANE // 16),
    "tile.ballot(n % 17 == 0)": 1 << LANE // 16,
    "n % 4 ? 0 : cg::coalesced_threads().shfl_up(n, 1)": np.maximum(LANE - 4, 0) * (LANE % 4 == 0),
    "__hgt(__int2half_rn(n), (half)9) + __high2float(h2sqrt(make_half2(1, 4)))": 2 + (LANE > 9),
    "hipCimagf(hipCmulf(make_hipComplex(n, 1), make_hipComplex(2, 3)))": 3 * LANE + 2,
}
HEADERS = "".join(
    f"#include <hip/hip_{name}.h>\n" for name in ("cooperative_groups", "fp16", "bf16", "complex")
)


def kernel_of(tmp_path, text):
    (path := tmp_path / "k.hip").write_text(HEADERS + text)
    return gcnsim.load(path, compiler="ziglang")["k"]


def test_lane_operations(tmp_path):
    stores = "".join(f"out[{row}][n] = {each};\n" for row, each in enumerate(EXPRESSIONS))
    text = f"""namespace cg = cooperative_groups;
        __global__ void k(int (*out)[64]) {{
            int n = threadIdx.x;
            auto tile = cg::tiled_partition<16>(cg::this_thread_block());
            {stores}
        }}"""
    out = np.zeros((len(EXPRESSIONS), 64), np.int32)
    kernel_of(tmp_path, text).launch(out, grid=1, block=64)
    wrong = [
        text for text, row in zip(EXPRESSIONS, out, strict=True) if any(row != EXPRESSIONS[text])
    ]
    assert not wrong


def test_bfloat16_rounds_as_ml_dtypes_does(tmp_path):
    text = """__global__ void k(float *x, float *y, float *out) {
        int n = threadIdx.x;
        __hip_bfloat16 a = __float2bfloat16(x[n]), b = y[n];
        out[n] = __hadd(a * b, a) + 0.001f;
    }"""
    x, y = np.random.default_rng(0).normal(size=(2, 256)).astype(np.float32)
    x[:4] = 1 + 2**-8, 1 + 3 * 2**-8, np.inf, np.nan  # two ties
    kernel_of(tmp_path, text).launch(x, y, out := np.zeros_like(x), grid=1, block=256)
    a, b = x.astype(ml_dtypes.bfloat16), y.astype(ml_dtypes.bfloat16)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(out, (a * b + a).astype(np.float32) + np.float32(0.001))


@pytest.mark.parametrize(
    "statement",
    [
        "k<<<1, 64, 0, hipStreamDefault>>>(p);",
        "hipHostMalloc((void **)&p, 256, hipHostMallocMapped);",
        "hipHostGetDevicePointer((void **)&p, p, 0);",
        "size_t size; hipGetSymbolSize(&size, HIP_SYMBOL(value));",
        "hipMemcpyToSymbol(&value, p, 4); hipMalloc(nullptr, 0); auto f = hipFree;",
    ],
)
def test_everyday_host_code_does_not_stop_a_file_from_loading(tmp_path, statement):
    text = "__device__ float value; __global__ void k(float *p) { *p = value; }\n"
    assert kernel_of(tmp_path, f"{text}void host(float *p) {{ {statement} }}").name
