"""rocSPARSE's products, conversions and building blocks, against SciPy and NumPy.

Arguments and launch shapes are those of the library's host code in ROCm 5.3.
"""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

COMPLEX = "rocsparse_complex_num<double>"
BASE = 0  # of indices
ROW_MAJOR = 0


def normal(rng, shape, dtype):
    real, imaginary = rng.standard_normal((2, *np.atleast_1d(shape)))
    return (real + 1j * imaginary if dtype is np.complex128 else real).astype(dtype)


def sparse(rng, shape, density, dtype):
    return scipy.sparse.csr_array(normal(rng, shape, dtype) * (rng.random(shape) < density))


def parts(matrix):
    return matrix.indptr, matrix.indices, matrix.data


def test_axpyi_scatters_a_scaled_vector(rocsparse, rng):
    x, y = normal(rng, 1000, np.float32), normal(rng, 5000, np.float32)
    indices = rng.choice(y.size, x.size, replace=False).astype(np.int32)
    expected = y.copy()
    expected[indices] = 2.5 * x.astype(float) + y[indices]  # fused, so rounded once

    kernel = rocsparse["axpyi_kernel<256u, int, float, float>"]
    kernel.launch(x.size, 2.5, x, indices, y, BASE, grid=4, block=256)
    assert_array_equal(y, expected)


def test_doti_reduces_complex_doubles_in_lds(rocsparse, rng):
    x, y = normal(rng, 70_000, np.complex128), normal(rng, 5000, np.complex128)
    indices = rng.integers(y.size, size=x.size, dtype=np.int32)
    sums, total = np.zeros(256, complex), np.zeros(1, complex)

    first = rocsparse[f"doti_kernel_part1<256u, int, {COMPLEX}>"]
    first.launch(x.size, x, indices, y, sums, BASE, grid=256, block=256)
    rocsparse[f"doti_kernel_part2<256u, {COMPLEX}>"].launch(sums, total, grid=1, block=256)
    assert_allclose(total, x @ y[indices], rtol=1e-12)


@pytest.mark.parametrize("lanes", [2, 4, 8, 16, 32, 64])
def test_csrmv_sums_each_row_with_dpp(rocsparse, rng, lanes):
    a = sparse(rng, (700, 500), 0.2, np.float64)
    x, y = normal(rng, 500, np.float64), normal(rng, 700, np.float64)
    expected = 1.5 * (a @ x) - 0.5 * y

    kernel = rocsparse[f"csrmvn_general_kernel<512u, {lanes}u, int, int, double, double>"]
    kernel.launch(False, y.size, 1.5, *parts(a), x, -0.5, y, BASE, grid=2, block=512)
    assert_allclose(y, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("threads", [1, 2])
def test_transposed_csrmv_loses_no_contended_atomic_add(rocsparse, rng, threads):
    a = sparse(rng, (4000, 40), 0.5, np.float32)
    a.data = np.rint(4 * a.data)  # whole numbers add up exactly in any order
    x, y = rng.integers(1, 9, 4000).astype(np.float32), np.zeros(40, np.float32)

    kernel = rocsparse["csrmvt_general_kernel<256u, 16u, int, int, float, float>"]
    kernel.launch(False, x.size, 2.0, *parts(a), x, y, BASE, grid=64, block=256, threads=threads)
    assert_array_equal(y, 2 * (a.T @ x))


def test_coomv_is_a_segmented_reduction(rocsparse, rng):
    a = sparse(rng, (300, 400), 0.1, np.float32).tocoo()
    x, y = normal(rng, 400, np.float32), normal(rng, 300, np.float32)
    expected = 3 * (a.astype(float) @ x) + y
    loops = 3
    groups = -(-a.nnz // (256 * loops))
    carried = np.zeros(groups, np.int32), np.zeros(groups, np.float32)

    rocsparse["coomvn_segmented_loops<256u, int, float, float>"].launch(
        a.nnz, loops, 3.0, a.row, a.col, a.data, x, y, *carried, BASE, grid=groups, block=256
    )
    finish = rocsparse["coomvn_segmented_loops_reduce<256u, int, float, float>"]
    finish.launch(groups, 3.0, *carried, y, grid=1, block=256)
    assert_allclose(y, expected, rtol=0, atol=2e-5)


def test_bsrmv_multiplies_3x3_blocks(rocsparse, rng):
    a = sparse(rng, (300, 150), 0.05, np.float32).tobsr((3, 3))
    x, y = normal(rng, 150, np.float32), normal(rng, 300, np.float32)
    expected = 2 * (a.astype(float) @ x) + 0.25 * y
    no_mask = 0, None
    matrix = a.indptr, None, a.indices, a.data

    rocsparse["bsrxmvn_3x3_kernel<256u, 8u, float, int, int, float>"].launch(
        100, ROW_MAJOR, 2.0, *no_mask, *matrix, x, 0.25, y, BASE, grid=4, block=256
    )
    assert_allclose(y, expected, rtol=0, atol=1e-5)


def test_batched_csrmm_uses_a_grid_of_three_dimensions(rocsparse, rng):
    batches, m, n, k = 3, 96, 21, 80
    a = sparse(rng, (m, k), 0.2, np.float32)
    b, c = normal(rng, (batches, n, k), np.float32), normal(rng, (batches, m, n), np.float32)
    expected = a.toarray().astype(float) @ b.mT + 2 * c
    shape = False, False, m, n, k, a.nnz, 0, 0  # no conjugates, and one A for every batch
    operands = 1.0, *parts(a), b, k, n * k, 2.0, c, n, m * n

    kernel = rocsparse["csrmmnn_general_kernel<256u, 8u, int, int, float, float>"]
    kernel.launch(*shape, *operands, ROW_MAJOR, BASE, grid=(3, 3, batches), block=256)
    assert_allclose(c, expected, rtol=0, atol=1e-5)


def test_csrgemm_merges_rows_in_an_lds_hash_table_and_uses_scratch(rocsparse, rng):
    m, n = 60, 200
    a, b = sparse(rng, (m, 90), 0.15, np.complex128), sparse(rng, (90, n), 0.1, np.complex128)
    d = sparse(rng, (m, n), 0.05, np.complex128)
    alpha, beta = np.complex128(1 + 2j), np.complex128(0.5 - 1j)
    c = (alpha * (a @ b) + beta * d).sorted_indices()
    columns, values = np.zeros_like(c.indices), np.zeros_like(c.data)
    rows = np.zeros(1, np.int32), rng.permutation(m).astype(np.int32)
    operands = alpha, *parts(a), *parts(b), beta, *parts(d), c.indptr, columns, values

    name = f"csrgemm_fill_block_per_row_host_pointer<128u, 16u, 256u, 137u, int, int, {COMPLEX}>"
    rocsparse[name].launch(n, *rows, *operands, *[BASE] * 4, True, True, grid=m, block=128)
    assert_array_equal(columns, c.indices)
    assert_allclose(values, c.data, rtol=0, atol=1e-13)


def test_dense2csr_compacts_with_ballots(rocsparse, rng):
    m, n = 50, 333
    a = sparse(rng, (m, n), 0.3, np.float32)
    columns, values = np.zeros_like(a.indices), np.zeros_like(a.data)

    rocsparse["dense2csr_kernel<16, 64, int, int, float>"].launch(
        BASE, ROW_MAJOR, m, n, a.toarray(), n, values, a.indptr, columns, grid=4, block=1024
    )
    assert_array_equal(columns, a.indices)
    assert_array_equal(values, a.data)


def test_coo2csr_searches_64_bit_indices(rocsparse, rng):
    m = 1500
    rows, starts = np.sort(rng.integers(m, size=4000)), np.zeros(m + 1, np.int64)
    kernel = rocsparse["coo2csr_kernel<512u, long, long>"]
    kernel.launch(m, rows.size, rows, starts, BASE, grid=3, block=512)
    assert_array_equal(starts, np.searchsorted(rows, np.arange(m + 1)))


def test_radix_sort_of_pairs_is_stable(rocsparse, rng):
    keys = rng.choice(rng.integers(-(2**31), 2**31, 500, np.int32), 2500)
    places = np.arange(keys.size, dtype=np.int32)
    sorted_keys, order = np.zeros_like(keys), np.zeros_like(places)

    kernel = rocsparse["sort_single_kernel<256u, 10u, false, int*, int*, int*, int*>"]
    kernel.launch(keys, sorted_keys, places, order, keys.size, 0, 32, grid=1, block=256)
    assert_array_equal(sorted_keys, np.sort(keys))
    assert_array_equal(order, np.argsort(keys, stable=True))


@pytest.mark.parametrize("threads", [1, 2])
def test_prefix_sum_looks_back_at_earlier_workgroups(rocsparse, rng, threads):
    groups, items_in_group = 150, 4096
    values = rng.integers(-1000, 1000, groups * items_in_group - 77, np.int32)
    sums = np.zeros_like(values)
    prefixes, ticket = np.full(64 + groups, -1, np.int64), np.full(1, -1, np.int32)
    state = "rocprim::detail::lookback_scan_state<int, false, true>"
    exclusive_scan = (
        "lookback_scan_kernel<true, rocprim::detail::default_scan_config<0u, int>,"
        f" int*, int*, rocprim::plus<int>, int, {state}>"
    )

    prepare = rocsparse[f"init_lookback_scan_state_kernel<{state}>"]
    prepare.launch(prefixes, groups, ticket, 0, None, grid=1, block=256)
    scan = values, sums, values.size, 7, b"\0", prefixes, groups, ticket
    rocsparse[exclusive_scan].launch(
        *scan, None, None, False, False, grid=groups, block=256, threads=threads
    )
    assert_array_equal(sums, 7 + np.cumsum(values) - values)
