"""Small launches of the examples, by file: arguments, grid and block."""

import numpy as np


def floats(*shape):
    return np.random.default_rng(shape).random(shape, np.float32)


LAUNCHES = {
    "vadd.cl": ((floats(100), floats(100), floats(100), 100), 2, 128),
    "divergent.cl": ((floats(100), floats(100), floats(100), 100), 2, 128),
    "divergent.s": ((floats(100), floats(100), floats(100), 100), 2, 128),
    "sgemm.cl": ((floats(20, 20), floats(20, 20), floats(20, 20), 20), (2, 2), (16, 16)),
    "nbody.cl": ((floats(70, 4), floats(70, 4), 70, 0.1), 2, 64),
    "reduce.hip": ((np.arange(500, dtype=np.int32), np.zeros(1, np.int32), 500), 2, 96),
}
