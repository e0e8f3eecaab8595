"""rocSPARSE's solvers and factorisations, against SciPy and NumPy.

The triangular ones give each row a wave, which spins until the rows that it depends on are done.
"""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import spsolve_triangular

import gcnsim

pytestmark = pytest.mark.sampled

COMPLEX = "rocsparse_complex_num<double>"
BASE = 0  # of indices
LOWER, UPPER = 0, 1
STORED_DIAGONAL = 0
NO_ZERO_PIVOT = 2**31 - 1

on_one_and_two_threads = pytest.mark.parametrize("threads", [1, 2])


def chained_lower_triangle(rng, m):
    """Each row needs the one before it, and a few that are much earlier."""
    scattered = scipy.sparse.random_array((m, m), density=8 / m, rng=rng)
    chain = scipy.sparse.diags_array([rng.uniform(8, 9, m), -5.0], offsets=[0, -1], shape=(m, m))
    return (scipy.sparse.tril(scattered, -2) + chain).tocsr().sorted_indices()


def parts(matrix):
    return matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data


def diagonal_places(matrix):
    entries = matrix.tocoo()
    return np.flatnonzero(entries.row == entries.col).astype(np.int32)


def csrsv(rocsparse, a, b, order, fill=LOWER, sleeps="false", **options):
    """Wave `n` solves row `order[n]`."""
    m = b.size
    x, done, pivot = np.full(m, np.nan), np.zeros(m, np.int32), np.int32([NO_ZERO_PIVOT])
    system = m, 1.0, *parts(a), b, x
    schedule = done, np.int32(order), 0
    rocsparse[f"csrsv_kernel<1024u, 64u, {sleeps}, int, int, double, double>"].launch(
        *system, *schedule, pivot, BASE, fill, STORED_DIAGONAL, grid=m // 16, block=1024, **options
    )
    assert done.all()
    assert pivot == NO_ZERO_PIVOT
    return x


@pytest.mark.parametrize("sleeps", ["false", "true"])
def test_csrsv_waits_for_one_later_workgroup(rocsparse, rng, sleeps):
    """It comes first, so that --every-tool meets these kernels where few waves spin."""
    a, b = chained_lower_triangle(rng, 32), rng.standard_normal(32)
    x = csrsv(rocsparse, a, b, np.roll(np.arange(32), 1), sleeps=sleeps)
    assert_allclose(x, spsolve_triangular(a, b), rtol=0, atol=1e-14)


@on_one_and_two_threads
@pytest.mark.parametrize("sleeps", ["false", "true"])
@pytest.mark.parametrize("fill", [LOWER, UPPER], ids=["lower", "upper"])
def test_csrsv_follows_a_chain_through_300_workgroups(rocsparse, rng, fill, sleeps, threads):
    m = 300 * 16
    a, b, order = chained_lower_triangle(rng, m), rng.standard_normal(m), np.arange(m)
    if fill == UPPER:
        a, order = a.T.tocsr(), order[::-1]
    x = csrsv(rocsparse, a, b, order, fill, sleeps, threads=threads)
    assert_allclose(x, spsolve_triangular(a, b, lower=fill == LOWER), rtol=0, atol=1e-14)


@on_one_and_two_threads
@pytest.mark.parametrize(("sleeps", "groups"), [("false", 24), ("true", 24)])
def test_csrsv_waits_for_workgroups_that_start_later(rocsparse, rng, sleeps, groups, threads):
    """An MI100 holds all of these workgroups at once, so any order of the rows is solved.

    The kernel that sleeps backs off for ever longer, and so costs far more instructions a row.
    """
    m = groups * 16
    a, b = chained_lower_triangle(rng, m), rng.standard_normal(m)
    x = csrsv(rocsparse, a, b, rng.permutation(m), sleeps=sleeps, threads=threads)
    assert_allclose(x, spsolve_triangular(a, b), rtol=0, atol=1e-14)


@on_one_and_two_threads
@pytest.mark.parametrize("sleeps", ["false", "true"])
def test_csrsv_hangs_if_no_wave_solves_a_row_that_others_need(rocsparse, rng, sleeps, threads):
    m = 2 * 16
    a, order = chained_lower_triangle(rng, m), np.arange(m)
    order[20] = 19
    with pytest.raises(gcnsim.KernelFault, match="deadlock") as fault:
        csrsv(rocsparse, a, np.ones(m), order, sleeps=sleeps, threads=threads)
    assert fault.value.kind == "hang"


@on_one_and_two_threads
def test_csrsv_analysis_spins_on_lds_and_finds_each_rows_level(rocsparse, rng, threads):
    m = 100 * 16
    below = scipy.sparse.tril(scipy.sparse.random_array((m, m), density=0.02, rng=rng), -1).tocsr()
    a = (below + scipy.sparse.eye_array(m)).sorted_indices()
    expected = np.zeros(m, int)
    for row, needed in enumerate(below.tolil().rows):
        expected[row] = 1 + expected[needed].max(initial=0)
    diagonal, levels = np.zeros(m, np.int32), np.zeros(m, np.int32)
    longest, pivot = np.int32([0]), np.int32([NO_ZERO_PIVOT])
    results = diagonal, levels, longest, pivot

    rocsparse["csrsv_analysis_lower_kernel<1024u, 64u, false, int, int>"].launch(
        m, *parts(a)[:2], *results, BASE, STORED_DIAGONAL, grid=100, block=1024, threads=threads
    )
    assert_array_equal(levels, expected)
    assert_array_equal(diagonal, diagonal_places(a))
    assert (longest, pivot) == (np.diff(a.indptr).max(), NO_ZERO_PIVOT)


def band(values, width):
    """A full band has no fill-in, so its incomplete factors are the complete ones."""
    return np.triu(np.tril(values, width), -width)


def factorise(kernel, dense, *more, threads):
    a, m = scipy.sparse.csr_array(dense), len(dense)
    schedule = diagonal_places(a), np.zeros(m, np.int32), np.arange(m, dtype=np.int32)
    pivot = np.int32([NO_ZERO_PIVOT])
    kernel.launch(
        m, *parts(a), *schedule, pivot, BASE, *more, grid=m // 4, block=256, threads=threads
    )
    assert pivot == NO_ZERO_PIVOT
    return a.toarray()


@on_one_and_two_threads
def test_csrilu0_of_complex_doubles_spins_and_uses_scratch(rocsparse, rng, threads):
    m = 200
    a = band(rng.standard_normal((m, 2 * m)).view(complex), 9) + 30 * np.eye(m)
    kernel = rocsparse[f"csrilu0_hash<256u, 64u, 1u, {COMPLEX}, double, {COMPLEX}>"]
    no_boost = 0, 0.0, np.complex128(0)
    factors = factorise(kernel, a, *no_boost, threads=threads)
    assert_allclose(factors, scipy.linalg.lu_factor(a)[0], rtol=0, atol=1e-13)


@on_one_and_two_threads
def test_csric0_gives_the_cholesky_factor(rocsparse, rng, threads):
    m = 200
    half = band(rng.standard_normal((m, m)), 12)
    a = half + half.T + 30 * np.eye(m)
    kernel = rocsparse["csric0_binsearch_kernel<256u, 64u, false, double>"]
    factor = np.tril(factorise(kernel, a, threads=threads))
    assert_allclose(factor, np.linalg.cholesky(a), rtol=0, atol=1e-14)


def solve_tridiagonal(below, diagonal, above, b):
    return np.linalg.solve(np.diag(below[1:], -1) + np.diag(diagonal) + np.diag(above[:-1], 1), b)


def test_gtsv_by_parallel_cyclic_reduction(rocsparse, rng):
    m, n = 64, 5
    below, diagonal, above = rng.uniform(-1, 1, (3, m)).astype(np.float32)
    diagonal += 4
    below[0] = above[-1] = 0
    b = rng.standard_normal((n, m), np.float32)
    expected = solve_tridiagonal(below, diagonal, above, b.T.astype(float)).T

    kernel = rocsparse["gtsv_nopivot_pcr_pow2_shared_kernel<64u, float>"]
    kernel.launch(m, n, m, below, diagonal, above, b, grid=n, block=m)
    assert_allclose(b, expected, rtol=0, atol=5e-7)


def test_gtsv_pivots_differently_in_every_lane_and_uses_scratch(rocsparse, rng):
    m, systems = 20, 150
    below, diagonal, above, b = arrays = rng.standard_normal((4, m, 2 * systems)).view(complex)
    below[0] = above[-1] = 0
    expected = np.stack([solve_tridiagonal(*arrays[..., n]) for n in range(systems)], axis=1)
    work = np.zeros((m, systems), complex), np.zeros((m, systems), np.int32)

    kernel = rocsparse[f"gtsv_interleaved_batch_lu_kernel<128u, {COMPLEX}>"]
    kernel.launch(m, systems, systems, below, diagonal, above, *work, b, grid=2, block=128)
    assert_allclose(b, expected, rtol=1e-11)
