import numpy as np
import pytest

from tests.support.kernels import example

rng = np.random.default_rng(0)


@pytest.mark.parametrize("name", ["vadd.cl", "divergent.cl", "divergent.s"])
@pytest.mark.parametrize(("n", "block"), [(64, 64), (1000, 256), (77, 13)])
def test_c_is_a_plus_b_and_nothing_beyond_n_changes(name, n, block):
    a, b = rng.random((2, n), np.float32)
    c = np.full(n + 5, -1, np.float32)
    example(name).launch(a, b, c, n, grid=-(-n // block), block=block)
    assert np.array_equal(c, [*(a + b), -1, -1, -1, -1, -1])


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_sgemm(threads):
    a, b, c = rng.random((3, 40, 40), np.float32)
    example("sgemm.cl").launch(a, b, c, 40, grid=(3, 3), block=(16, 16), threads=threads)
    np.testing.assert_allclose(c, a.astype(float) @ b, rtol=1e-5)


def test_nbody():
    bodies, accelerations = rng.random((2, 100, 4), np.float32)
    example("nbody.cl").launch(bodies, accelerations, 100, 0.01, grid=2, block=64)
    offsets = bodies[None, :, :3].astype(float) - bodies[:, None, :3]
    weights = bodies[:, 3] * ((offsets**2).sum(axis=2) + 0.01) ** -1.5
    expected = (offsets * weights[..., None]).sum(axis=1)
    np.testing.assert_allclose(accelerations[:, :3], expected, atol=1e-3)


@pytest.mark.parametrize("threads", [1, 4])
def test_reduction_loses_no_update(threads):
    values, total = rng.integers(-1000, 1000, 200_000, np.int32), np.zeros(1, np.int32)
    example("reduce.hip").launch(values, total, len(values), grid=3125, block=64, threads=threads)
    assert total[0] == values.sum()


def test_instructions_are_counted_exactly():
    """divergent.s has 18 instructions, a loop of 6 that runs 8 times, and 3 more."""
    a = np.zeros(128, np.float32)
    run = example("divergent.s").launch(a, a, a, 128, grid=2, block=64, count=True)
    assert run.instructions == sum(run.counts.values()) == 2 * (18 + 6 * 8 + 3)
    assert list(run.counts.values()) == [2] * 18 + [16] * 6 + [2] * 3
