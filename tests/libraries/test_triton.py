"""What Triton compiles for gfx908, against NumPy."""

import importlib
import re

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import gcnsim
from tests.support import oracles

pytestmark = pytest.mark.usefixtures("no_findings")

FLOATS = ["fp16", "bf16", "fp32"]
HALF_AN_ULP = {"fp16": 2**-11, "bf16": 2**-8, "fp32": 2**-24}  # relative, at most


@pytest.fixture(scope="module", autouse=True)
def _triton_settings(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        patch.setenv("TRITON_DEFAULT_FP_FUSION", "1")  # the default differs between versions
        yield


class Compiled:
    """`types` has one for each parameter that is not among the `constants`.

    A type that ends in ":16" promises a multiple of 16, as Triton's own launcher does when it
    sees one, and so gets wide loads and stores.
    """

    def __init__(self, name, types, warps=4, **constants):
        triton = oracles.package("triton")
        function = getattr(importlib.import_module("tests.libraries.triton_kernels"), name)
        plain = [kind.removesuffix(":16") for kind in types] + ["constexpr"] * len(constants)
        signature = dict(zip(function.arg_names, plain, strict=True))
        hints = {(n,): [["tt.divisibility", 16]] for n, kind in enumerate(types) if ":16" in kind}
        compiled = triton.compile(
            triton.compiler.ASTSource(function, signature, constants, hints),
            target=triton.backends.compiler.GPUTarget("hip", "gfx908", 64),
            options={"num_warps": warps},
        )
        self.mnemonics = set(re.findall(r"^\t(\w+)", compiled.asm["amdgcn"], re.MULTILINE))
        self._kernel = gcnsim.load(compiled.asm["hsaco"])[name]
        self._shape = {"block": 64 * warps, "shared": compiled.metadata.shared}

    def launch(self, *arguments, **options):
        unused_workspaces = None, None
        self._kernel.launch(*arguments, *unused_workspaces, **self._shape, **options)


def stored(values, kind):
    """Rounded to nearest, ties to even. NumPy has no bfloat16, so that is given as its bits."""
    if kind != "bf16":
        return np.asarray(values).astype({"fp16": np.float16, "fp32": np.float32}[kind])
    bits = np.float32(values).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def value_of(array):
    if array.dtype == np.uint16:
        array = (array.astype(np.uint32) << 16).view(np.float32)
    return array.astype(float)


@pytest.mark.parametrize(("n", "hint"), [(10_007, ""), (10_000, ":16")], ids=["ragged", "aligned"])
@pytest.mark.parametrize("kind", FLOATS)
def test_vector_add(rng, kind, n, hint):
    x, y, out = stored(rng.standard_normal((3, n)), kind)
    Compiled("add", [f"*{kind}{hint}"] * 3 + [f"i32{hint}"], BLOCK=2048).launch(
        x, y, out, n, grid=5
    )
    assert_array_equal(out, stored(value_of(x) + value_of(y), kind))


@pytest.mark.parametrize("kind", FLOATS)
def test_softmax(rng, kind):
    rows, width = 37, 781
    x, out = stored(rng.uniform(95, 99, (2, rows, width)), kind)  # exp(x) would overflow
    Compiled("softmax", [f"*{kind}", f"*{kind}", "i32"], BLOCK=1024).launch(
        x, out, width, grid=rows
    )
    expected = scipy.special.softmax(value_of(x), axis=1)
    assert_allclose(value_of(out), expected, rtol=HALF_AN_ULP[kind] + 1e-6)


MATMUL_SHAPES = pytest.mark.parametrize(
    ("shape", "tile", "warps", "hint"),
    [((150, 70, 100), 64, 4, ""), ((144, 272, 96), 128, 4, ":16"), ((33, 20, 75), 16, 1, "")],
    ids=["ragged", "aligned", "small-tiles"],
)


def matmul(a, b, c, types, tile, warps, hint):
    """Computes `c`, and gives the MFMA opcodes in the kernel."""
    (m, k), n = a.shape, b.shape[1]
    types = [kind + hint for kind in (*types, "i32", "i32", "i32")]
    kernel = Compiled("matmul", types, warps, TILE=tile, DEPTH=32)
    kernel.launch(a, b, c, m, n, k, grid=(-(-m // tile), -(-n // tile)))
    return {name for name in kernel.mnemonics if name.startswith("v_mfma")}


@MATMUL_SHAPES
@pytest.mark.parametrize("kind", FLOATS)
def test_matmul(rng, kind, shape, tile, warps, hint):
    m, n, k = shape
    a, b = stored(rng.standard_normal((m, k)), kind), stored(rng.standard_normal((k, n)), kind)
    c = np.full((m, n), np.nan, np.float32)
    (mfma,) = matmul(a, b, c, [f"*{kind}", f"*{kind}", "*fp32"], tile, warps, hint)
    assert re.fullmatch(rf"v_mfma_f32_\d+x\d+x\d+{kind.replace('fp', 'f')}", mfma)
    assert_allclose(c, value_of(a) @ value_of(b), rtol=0, atol=3e-5)


@MATMUL_SHAPES
def test_matmul_of_bytes_is_exact(rng, shape, tile, warps, hint):
    m, n, k = shape
    a, b = rng.integers(-128, 128, (m, k), np.int8), rng.integers(-128, 128, (k, n), np.int8)
    c = np.zeros((m, n), np.int32)
    (mfma,) = matmul(a, b, c, ["*i8", "*i8", "*i32"], tile, warps, hint)
    assert mfma.endswith("i8")
    assert_array_equal(c, a.astype(int) @ b)


def test_layer_norm(rng):
    rows, width = 20, 1500
    x, out = stored(rng.normal(3, 2, (2, rows, width)), "fp16")
    weight, bias = rng.standard_normal((2, width), np.float32)
    kernel = Compiled("layer_norm", ["*fp16", "*fp32", "*fp32", "*fp16", "i32", "fp32"], BLOCK=2048)
    kernel.launch(x, weight, bias, out, width, 0.01, grid=rows)

    centred = value_of(x) - value_of(x).mean(axis=1, keepdims=True)
    expected = centred / np.sqrt(centred.var(axis=1, keepdims=True) + 0.01) * weight + bias
    assert_allclose(out, expected, rtol=HALF_AN_ULP["fp16"], atol=2e-6)


def test_attention_feeds_one_matmul_into_another(rng):
    length, head = 192, 64
    q, k, v = stored(rng.standard_normal((3, length, head)), "fp16")
    out = np.zeros((length, head), np.float32)
    kernel = Compiled(
        "attention", ["*fp16:16"] * 3 + ["*fp32:16"], LENGTH=length, HEAD=head, TILE=64
    )
    kernel.launch(q, k, v, out, grid=3)

    scores = np.where(np.tri(length), value_of(q) @ value_of(k).T / np.sqrt(head), -np.inf)
    assert_allclose(out, scipy.special.softmax(scores, axis=1) @ v, rtol=0, atol=1e-3)


def test_scan_of_64_bit_integers(rng):
    x, out = rng.integers(-(2**50), 2**50, (2, 5, 1024))
    Compiled("running_sum", ["*i64", "*i64"], BLOCK=1024).launch(x, out, grid=5)
    assert_array_equal(out, x.cumsum(axis=1))


def test_bitonic_sort(rng):
    x, out = rng.standard_normal((2, 5, 512), np.float32)
    Compiled("sort", ["*fp32", "*fp32"], BLOCK=512).launch(x, out, grid=5)
    assert_array_equal(out, np.sort(x))


@pytest.mark.parametrize("threads", [1, 2])
def test_contended_float_atomics(rng, threads):
    keys = rng.integers(50, size=40 * 256, dtype=np.int32)
    values = np.float32(rng.integers(-1000, 0, keys.size) + 20 * keys)  # whole, so sums are exact
    sums, maxima = np.zeros(50, np.float32), np.full(50, -np.inf, np.float32)
    kernel = Compiled("sum_and_maximum_by_key", ["*i32", "*fp32", "*fp32", "*fp32"], BLOCK=256)
    kernel.launch(keys, values, sums, maxima, grid=40, threads=threads)
    assert_array_equal(sums, np.bincount(keys, values))
    assert_array_equal(maxima, [values[keys == key].max() for key in range(50)])
