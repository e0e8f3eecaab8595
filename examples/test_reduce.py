"""Unit tests of a HIP kernel, with no GPU: pytest examples/test_reduce.py"""

from pathlib import Path

import numpy as np
import pytest

import gcnsim


@pytest.fixture(scope="module")
def reduce():
    return gcnsim.load(Path(__file__).with_name("reduce.hip"), options=["-g"])["reduce"]


@pytest.mark.parametrize(("n", "grid", "block"), [(0, 1, 64), (1000, 2, 256), (777, 3, 100)])
def test_it_adds_the_sum_to_the_total(checked_launch, reduce, n, grid, block):
    values = np.random.default_rng(n).integers(-1000, 1000, n, np.int32)
    total = np.array([5], np.int32)
    checked_launch(reduce, values, total, n, grid=grid, block=block)
    assert total[0] == 5 + values.sum()


def test_a_count_past_the_end_is_caught(checked_launch, reduce):
    values, total = np.ones(100, np.int32), np.zeros(1, np.int32)
    with pytest.raises(gcnsim.KernelFault, match="offset 400 of argument 0"):
        checked_launch(reduce, values, total, 101, grid=1, block=128)
