from pathlib import Path

import numpy as np
import pytest

import gcnsim

pytestmark = pytest.mark.sampled

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(params=["ziglang", None], ids=["ziglang", "installed"])
def example(request):
    return lambda name: gcnsim.load(EXAMPLES / name, compiler=request.param)[Path(name).stem]


def floats(*shape):
    return np.random.default_rng(908).random(shape, np.float32)


@pytest.mark.parametrize("name", ["vadd.cl", "divergent.cl", "divergent.s"])
def test_sums(example, name):
    a, b = floats(2, 333)
    c = np.zeros_like(a)
    example(name).launch(a, b, c, len(c), grid=5, block=100)
    np.testing.assert_array_equal(c, a + b)


def test_sgemm(example):
    a, b = floats(2, 40, 40)
    c = np.zeros_like(a)
    example("sgemm.cl").launch(a, b, c, 40, grid=(3, 3), block=(16, 16))
    np.testing.assert_allclose(c, a @ b, rtol=1e-5)


def test_nbody(example):
    bodies = floats(100, 4)
    accelerations = np.zeros_like(bodies)
    example("nbody.cl").launch(bodies, accelerations, 100, 0.01, grid=2, block=64)
    offsets = bodies[None, :, :3] - bodies[:, None, :3].astype(float)
    pulls = bodies[:, 3] * ((offsets**2).sum(-1) + 0.01) ** -1.5
    np.testing.assert_allclose(accelerations[:, :3], (pulls[..., None] * offsets).sum(1), atol=1e-3)


@pytest.mark.parametrize("block", [1, 100, 1024])
def test_reduce(example, block):
    values, total = np.arange(-1000, 4000, dtype=np.int32), np.zeros(1, np.int32)
    example("reduce.hip").launch(values, total, len(values), grid=3, block=block)
    assert total[0] == values.sum()
