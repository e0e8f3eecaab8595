"""What Triton compiles for gfx908, against NumPy."""

import re

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import gcnsim
import instrument
from tests.instrument.oracle import verified, verified_without_its_note
from tests.libraries.triton_builds import compiled, kernel_of

pytestmark = pytest.mark.sampled

FLOATS = ["fp16", "bf16", "fp32"]
HALF_AN_ULP = {"fp16": 2**-11, "bf16": 2**-8, "fp32": 2**-24}  # relative, at most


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
    kernel_of("add", [f"*{kind}{hint}"] * 3 + [f"i32{hint}"], BLOCK=2048).launch(
        x, y, out, n, grid=5
    )
    assert_array_equal(out, stored(value_of(x) + value_of(y), kind))


@pytest.mark.parametrize("kind", FLOATS)
def test_softmax(rng, kind):
    rows, width = 37, 781
    x, out = stored(rng.uniform(95, 99, (2, rows, width)), kind)  # exp(x) would overflow
    kernel_of("softmax", [f"*{kind}", f"*{kind}", "i32"], BLOCK=1024).launch(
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
    built = compiled("matmul", types, warps, TILE=tile, DEPTH=32)
    gcnsim.load(built)["matmul"].launch(a, b, c, m, n, k, grid=(-(-m // tile), -(-n // tile)))
    return set(re.findall(r"v_mfma\w+", built.asm["amdgcn"]))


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
    kernel = kernel_of(
        "layer_norm", ["*fp16", "*fp32", "*fp32", "*fp16", "i32", "fp32"], BLOCK=2048
    )
    kernel.launch(x, weight, bias, out, width, 0.01, grid=rows)

    centred = value_of(x) - value_of(x).mean(axis=1, keepdims=True)
    expected = centred / np.sqrt(centred.var(axis=1, keepdims=True) + 0.01) * weight + bias
    assert_allclose(out, expected, rtol=HALF_AN_ULP["fp16"], atol=2e-6)


def test_attention_feeds_one_matmul_into_another(rng):
    length, head = 192, 64
    q, k, v = stored(rng.standard_normal((3, length, head)), "fp16")
    out = np.zeros((length, head), np.float32)
    kernel = kernel_of(
        "attention", ["*fp16:16"] * 3 + ["*fp32:16"], LENGTH=length, HEAD=head, TILE=64
    )
    kernel.launch(q, k, v, out, grid=3)

    scores = np.where(np.tri(length), value_of(q) @ value_of(k).T / np.sqrt(head), -np.inf)
    assert_allclose(out, scipy.special.softmax(scores, axis=1) @ v, rtol=0, atol=1e-3)


def test_scan_of_64_bit_integers(rng):
    x, out = rng.integers(-(2**50), 2**50, (2, 5, 1024))
    kernel_of("running_sum", ["*i64", "*i64"], BLOCK=1024).launch(x, out, grid=5)
    assert_array_equal(out, x.cumsum(axis=1))


def test_bitonic_sort(rng):
    x, out = rng.standard_normal((2, 5, 512), np.float32)
    kernel_of("sort", ["*fp32", "*fp32"], BLOCK=512).launch(x, out, grid=5)
    assert_array_equal(out, np.sort(x))


@pytest.mark.parametrize("threads", [1, 2])
def test_contended_float_atomics(rng, threads):
    keys = rng.integers(50, size=40 * 256, dtype=np.int32)
    values = np.float32(rng.integers(-1000, 0, keys.size) + 20 * keys)  # whole, so sums are exact
    sums, maxima = np.zeros(50, np.float32), np.full(50, -np.inf, np.float32)
    kernel = kernel_of("sum_and_maximum_by_key", ["*i32", "*fp32", "*fp32", "*fp32"], BLOCK=256)
    kernel.launch(keys, values, sums, maxima, grid=40, threads=threads)
    assert_array_equal(sums, np.bincount(keys, values))
    assert_array_equal(maxima, [values[keys == key].max() for key in range(50)])


def mixed():
    types = ["*fp32", ("i32", "*bf16"), "i1", "fp16", "u64", "i32:16"]
    hints = {(0,): [["tt.divisibility", 16], ["tt.pointer_range", 32]]}
    return compiled("mixed", types, hints=hints, SCALE=3)


def arguments_of_mixed():
    return [np.zeros(8, np.float32), -7, stored([1.5], "bf16"), True, 0.25, 2**40, 32]


def test_constants_are_left_out_and_tuples_are_flattened():
    out, *rest = arguments_of_mixed()
    gcnsim.load(mixed())["mixed"].launch(out, *rest, grid=1)
    assert out.tolist() == [-7, 1.5, 1, 0.25, 2**40, 96, 0, 0]


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, np.zeros(9, np.float32)[1:], r"\(out\) of mixed has an address that is not the mul"),
        (0, np.zeros(8, np.float16), r"is a \*fp32: give an array of float32, not float16"),
        (0, "huge", "32-bit offsets, and its array spans 2,147,483,648 bytes"),
        (0, 1 << 40, "32-bit offsets: give the array"),
        (1, 2**31, r"\(pair\[0\]\) of mixed has the type i32, which cannot hold 2147483648"),
        (1, 1.5, "has the type i32, which cannot hold 1.5"),
        (2, np.zeros(1, np.float16), "give an array of uint16"),
        (3, 2, "has the type i1, which cannot hold 2"),
        (5, -1, "has the type u64, which cannot hold -1"),
        (6, 40, "is 40, which is not the multiple of 16 that it was compiled for"),
        (7, 3, r"takes 7 arguments \(out, pair\[0\], pair\[1\], flag, half, wide, n\), not 8"),
    ],
    ids=range(11),
)
def test_a_value_that_the_kernel_was_not_compiled_for_is_refused(position, value, message):
    arguments = arguments_of_mixed()
    huge = isinstance(value, str)
    arguments[position : position + 1] = [np.empty(1 << 29, np.float32) if huge else value]
    with pytest.raises(gcnsim.LaunchError, match=message):
        gcnsim.load(mixed())["mixed"].launch(*arguments, grid=1)


def test_another_block_is_refused():
    with pytest.raises(gcnsim.LaunchError, match=r"requires a block of \(256, 1, 1\)"):
        gcnsim.load(mixed())["mixed"].launch(*arguments_of_mixed(), grid=1, block=64)


def test_what_cannot_be_supplied_or_checked_is_refused_by_name():
    built = mixed()
    built.src.attrs[(4,)] = [["tt.contiguity", 4]]
    with pytest.raises(gcnsim.CodeObjectError, match=r"assumes tt\.contiguity of half"):
        gcnsim.load(built)
    built.src.signature["out"] = "tensordesc<fp32[16]>"
    with pytest.raises(gcnsim.CodeObjectError, match="takes out as a tensordesc"):
        gcnsim.load(built)
    built.metadata = built.metadata._replace(profile_scratch_size=64)
    with pytest.raises(gcnsim.CodeObjectError, match="needs a workspace"):
        gcnsim.load(built)


def test_it_is_called_alike_when_instrumented_compared_and_profiled(rng):
    """The scan needs LDS, and the two builds differ in their blocks."""
    types = ["*i64", "*i64"]
    module = gcnsim.load(compiled("running_sum", types, BLOCK=1024))
    kernel, narrower = module["running_sum"], kernel_of("running_sum", types, 2, BLOCK=1024)
    patched = instrument.apply(module, "block-count")["running_sum"]
    x, out = rng.integers(100, size=(2, 1024))
    assert gcnsim.compare(kernel, narrower, x, out, grid=1).equivalent
    assert gcnsim.compare(kernel, patched, x, out, grid=1).lockstep
    assert gcnsim.profile_pair(kernel, patched, x, out, grid=1).overhead > 0
    patched.launch(x, out, grid=1)
    assert_array_equal(out, x.cumsum())


@pytest.mark.parametrize("length", range(1, 9))
def test_an_assertion_is_printed_whatever_its_length(length):
    """Its text has no terminator, so one of these lengths fills the message's last word."""
    kernel = kernel_of("asserting", ["*fp32"], 1, debug=True, TEXT="z" * length)
    with pytest.raises(gcnsim.KernelFault, match="trap") as caught:
        kernel.launch(np.float32([2]), grid=1)
    assert f"'{'z' * length}'" in caught.value.stdout


@pytest.mark.parametrize("block", [32, 1024])
@pytest.mark.parametrize("atomic", [True, False])
def test_a_split_sum_needs_its_atomic(atomic, block):
    x, total = np.ones((6, block), np.float32), np.zeros(block, np.float32)
    kernel = kernel_of("split_sum", ["*fp32:16"] * 2, ATOMIC=atomic, BLOCK=block)
    run = kernel.launch(x, total, grid=6, check=True)
    assert {finding.kind for finding in run.findings} == (set() if atomic else {"race"})


@pytest.mark.parametrize("block", [32, 1024])
def test_a_lock_orders_programs(block):
    x, total = np.ones((6, block), np.float32), np.zeros(block, np.float32)
    kernel = kernel_of("locked_sum", ["*fp32:16", "*fp32:16", "*i32"], BLOCK=block)
    kernel.launch(x, total, np.zeros(1, np.int32), grid=6)
    assert_array_equal(total, 6)


@pytest.mark.parametrize("block", [16, 128, 1024])
def test_waves_that_load_a_copy_and_store_nothing_do_not_race(block):
    x, counts = np.ones((3, block), np.float32), np.zeros(3, np.int32)
    kernel_of("in_place", ["*fp32:16", "*i32"], BLOCK=block).launch(x, counts, grid=3)
    assert_array_equal(x, 3)
    assert_array_equal(counts, 1)


@pytest.mark.parametrize("tool", ["memory-trace", "hostcall-trace"])
def test_nor_do_they_when_a_tool_has_moved_the_pointer_to_the_arguments(tool):
    kernel = kernel_of("in_place", ["*fp32:16", "*i32"], BLOCK=16)
    patched = instrument.apply(kernel.module, tool)["in_place"]
    before, after = (each.info.descriptor.user_sgprs for each in (kernel, patched))
    assert before["kernarg_segment_ptr"] != after["kernarg_segment_ptr"]
    arrays = np.ones((3, 16), np.float32), np.zeros(3, np.int32)
    verified(kernel, patched, *arrays, grid=3)
    verified_without_its_note(kernel, patched, *arrays, grid=3)
