"""The launch of a random program, and the numbers that it is given."""

import numpy as np

GRID, BLOCK = 2, 96  # so a workgroup has a full wave and half of one
INPUTS = 256  # in each buffer


def words(generator):
    """Any bits, with many small numbers and many at the limits of some integer type."""
    anything = generator.integers(2**64, size=INPUTS, dtype=np.uint64)
    small = anything >> generator.integers(64, size=INPUTS, dtype=np.uint64)
    limits = [2**bits + step for bits in (0, 7, 8, 15, 16, 31, 32, 63) for step in (-1, 0)]
    edges = generator.choice(np.array(limits, np.uint64), INPUTS)
    kinds = [anything, anything, small, ~small, edges, ~edges]
    return np.choose(generator.integers(len(kinds), size=INPUTS), kinds)


def reals(generator, dtype):
    """Mostly moderate, since infinities and NaNs swallow whatever they meet."""
    limits = np.finfo(dtype)
    special = [0, 0.5, 1, 2.5, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal]
    extreme = generator.integers(limits.minexp - limits.nmant, limits.maxexp, INPUTS)
    moderate = generator.integers(-2, 10, INPUTS)
    fraction = generator.uniform(0.5, 0.999, INPUTS)
    kinds = [generator.choice(special, INPUTS), *np.ldexp(fraction, [extreme, moderate])]
    magnitude = np.choose(generator.choice(3, INPUTS, p=[0.1, 0.1, 0.8]), kinds)
    return (magnitude * generator.choice([-1, 1], INPUTS)).astype(dtype)
