"""What Triton compiles for gfx90a, gfx942 and gfx950, against NumPy."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import gcnsim
from tests.libraries.triton_builds import compiled, kernel_of
from tests.support.small_floats import codes_of, dtype_of, values_of
from tests.support.wave import ONE_REGISTER_FILE

pytestmark = pytest.mark.sampled

_NAMES = {"f16": "fp16", "f32": "fp32", "xf32": "fp32", "f64": "fp64"}
_BYTE_FLOATS = {
    "gfx942": {"fp8": "fp8e4b8", "bf8": "fp8e5b16"},
    "gfx950": {"fp8": "fp8e4nv", "bf8": "fp8e5"},
}
_EVERYWHERE = "f16", "bf16", "f32", "f64", "i8"
FACTORS = [
    *((target, each) for target in ONE_REGISTER_FILE for each in _EVERYWHERE),
    *((target, each) for target, formats in _BYTE_FLOATS.items() for each in formats),
    ("gfx942", "xf32"),
]
each_target = pytest.mark.parametrize("target", ONE_REGISTER_FILE)


def pointer_to(format, target, hints=":16"):
    return f"*{(_NAMES | _BYTE_FLOATS.get(target, {})).get(format, format)}{hints}"


def random(rng, shape, format, target):
    values = rng.integers(-128, 128, shape) if format == "i8" else rng.standard_normal(shape)
    return values.astype(dtype_of(format, target))


def summed_in(format):
    return {"i8": "i32", "f64": "f64"}.get(format, "f32")


@pytest.mark.parametrize(("target", "format"), [each for each in FACTORS if each[1] != "xf32"])
def test_ragged_matmul(rng, target, format):
    a, b = random(rng, (100, 80), format, target), random(rng, (80, 48), format, target)
    c = np.zeros((100, 48), dtype_of(summed_in(format)))
    types = [pointer_to(each, target) for each in (format, format, summed_in(format))]
    built = compiled(
        "matmul", [*types, "i32", "i32:16", "i32:16"], target=target, TILE=64, DEPTH=64
    )
    assert "v_mfma" in built.asm["amdgcn"]
    gcnsim.load(built)["matmul"].launch(a, b, c, 100, 48, 80, grid=(2, 1))
    assert_allclose(c, a.astype(float) @ b.astype(float), atol=1e-13 if format == "f64" else 2e-3)


def tiled_matmul(rng, target, format, tile=64, warps=4, depth=64, **options):
    """Checks the product, and gives the kernel's assembly."""
    a, b = random(rng, (2, tile, 4 * depth), format, target)
    c = np.zeros((tile, tile), dtype_of(summed_in(format)))
    types = [pointer_to(each, target, ":16:32") for each in (format, format, summed_in(format))]
    precision = "tf32" if format == "xf32" else "ieee"
    constants = {"TILE": tile, "DEPTH": depth, "PRECISION": precision, "options": options}
    built = compiled("whole_tiles", [*types, "i32:16", "i32:16"], warps, target=target, **constants)
    gcnsim.load(built)["whole_tiles"].launch(a, b, c, tile, 4 * depth, grid=1)
    if format == "xf32":
        a, b = ((each.view(np.uint32) >> 13 << 13).view(np.float32) for each in (a, b))
    assert_allclose(c, a.astype(float) @ b.astype(float).T, atol=1e-12 if format == "f64" else 4e-3)
    return built.asm["amdgcn"]


@pytest.mark.parametrize(("target", "format"), FACTORS)
def test_pipelined_matmul_with_buffer_instructions(rng, target, format):
    text = tiled_matmul(rng, target, format, depth=32 if format == "f64" else 64)
    assert "buffer_load" in text
    assert (format == "xf32") == ("_xf32" in text)


@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
def test_asynchronous_copies(rng, target, monkeypatch):
    monkeypatch.setenv("TRITON_HIP_USE_ASYNC_COPY", "1")
    assert " lds\n" in tiled_matmul(rng, target, "f16", num_stages=3)


@pytest.mark.parametrize(
    ("target", "tile", "warps"), [("gfx942", 128, 4), ("gfx942", 256, 8), ("gfx950", 256, 8)]
)
def test_ping_pong_scheduling(rng, target, tile, warps, monkeypatch):
    monkeypatch.setenv("TRITON_HIP_USE_BLOCK_PINGPONG", "1")
    monkeypatch.setenv("TRITON_HIP_USE_ASYNC_COPY", "0")
    assert "s_setprio" in tiled_matmul(rng, target, "f16", tile, warps, 64, num_stages=2)


@pytest.mark.parametrize("formats", [("fp4", "fp4"), ("fp8", "fp4"), ("bf8", "fp8")], ids="-".join)
@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
def test_microscaled_matmul(rng, target, formats):
    codes = [
        codes_of(2 * rng.standard_normal((64, 256)), each).astype(np.uint8) for each in formats
    ]
    scales = rng.integers(124, 130, (2, 64, 8), np.uint8)
    a, b = (
        np.ldexp(values_of(*each), power.repeat(32, 1) - 127)
        for *each, power in zip(codes, formats, scales.astype(int), strict=True)
    )
    left, right = (
        each[:, ::2] | each[:, 1::2] << 4 if format == "fp4" else each
        for each, format in zip(codes, formats, strict=True)
    )
    names = dict(
        zip("AB", map({"fp4": "e2m1", "fp8": "e4m3", "bf8": "e5m2"}.get, formats), strict=True)
    )
    built = compiled("scaled_product", ["*u8:16"] * 4 + ["*fp32:16"], target=target, **names)
    assert ("v_mfma_scale" in built.asm["amdgcn"]) == (target == "gfx950")
    c = np.zeros((64, 64), np.float32)
    gcnsim.load(built)["scaled_product"].launch(left, scales[0], right, scales[1], c, grid=1)
    assert_allclose(c, a @ b.T, atol=0.01)


@pytest.mark.parametrize("wide", ["f32", "f16", "bf16"])
@pytest.mark.parametrize(
    ("target", "narrow"), [each for each in FACTORS if each[1][1:] in ("p8", "f8")]
)
def test_conversions(rng, target, narrow, wide):
    for source, result in (wide, narrow), (narrow, wide):
        x, out = random(rng, 1024, source, target), np.zeros(1024, dtype_of(result, target))
        types = pointer_to(source, target), pointer_to(result, target)
        kernel_of("convert", types, target=target, BLOCK=1024).launch(x, out, grid=1)
        assert_array_equal(out.astype(float), x.astype(float).astype(out.dtype).astype(float))


@each_target
def test_softmax(rng, target):
    x, out = rng.uniform(95, 99, (2, 9, 781)).astype(np.float32)
    kernel = kernel_of("softmax", ["*fp32", "*fp32", "i32"], target=target, BLOCK=1024)
    kernel.launch(x, out, 781, grid=9)
    assert_allclose(out, scipy.special.softmax(x.astype(float), axis=1), rtol=2e-6)


@each_target
def test_layer_norm(rng, target):
    x, out = rng.normal(3, 2, (2, 6, 1500)).astype(dtype_of("bf16"))
    weight, bias = rng.standard_normal((2, 1500), np.float32)
    types = ["*bf16", "*fp32", "*fp32", "*bf16", "i32", "fp32"]
    kernel = kernel_of("layer_norm", types, target=target, BLOCK=2048)
    kernel.launch(x, weight, bias, out, 1500, 0.01, grid=6)

    centred = x.astype(float) - x.astype(float).mean(axis=1, keepdims=True)
    expected = centred / np.sqrt(centred.var(axis=1, keepdims=True) + 0.01) * weight + bias
    assert_allclose(out.astype(float), expected, rtol=2**-8, atol=2e-6)


@each_target
@pytest.mark.parametrize("is_tuned", [False, True])
def test_attention(rng, target, is_tuned, monkeypatch):
    for switch in "BLOCK_PINGPONG", "ASYNC_COPY":
        monkeypatch.setenv(f"TRITON_HIP_USE_{switch}", str(int(is_tuned and target != "gfx90a")))
    q, k, v = rng.standard_normal((3, 192, 64)).astype(np.float16)
    out, hints = np.zeros((192, 64), np.float32), ":16:32" if is_tuned else ":16"
    types = [f"*fp16{hints}"] * 3 + [f"*fp32{hints}"]
    kernel = kernel_of("attention", types, target=target, LENGTH=192, HEAD=64, TILE=64)
    kernel.launch(q, k, v, out, grid=3)

    scores = np.where(np.tri(192), q.astype(float) @ k.astype(float).T / 8, -np.inf)
    assert_allclose(out, scipy.special.softmax(scores, axis=1) @ v, rtol=0, atol=1e-3)


@each_target
def test_a_lock_orders_programs(target):
    x, total = np.ones((12, 1024), np.float32), np.zeros(1024, np.float32)
    kernel = kernel_of("locked_sum", ["*fp32:16", "*fp32:16", "*i32"], target=target, BLOCK=1024)
    kernel.launch(x, total, np.zeros(1, np.int32), grid=12)
    assert_array_equal(total, 12)
