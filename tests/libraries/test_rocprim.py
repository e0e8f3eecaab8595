"""rocPRIM's scan, partition, reduction and sorts give NumPy's results, and have no finding.

Arguments and launch shapes are those of the library's host code in ROCm 5.3. A finding raises.
"""

import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gcnsim
from tests.support import libraries, oracles

pytestmark = pytest.mark.sampled

EMPTY = b"\0"  # an object without members, such as `plus`
PADDING = 64  # the tiles that a look-back state has before the first


@pytest.fixture(scope="module")
def rocprim():
    headers = libraries.path(libraries.ROCPRIM).resolve().parent
    options = [f"-idirafter{headers}", "-Wno-missing-template-arg-list-after-template-kw"]
    source = Path(__file__).with_name("rocprim.hip")
    module = gcnsim.load(source, options=options, compiler=oracles.program("clang-19"))

    def kernel(name, state=""):
        """`state` is the mangled type of the look-back state's values."""
        parts = f"{len(name)}{name}", state and f"lookback_scan_stateI{state}"
        (found,) = (each for key, each in module.kernels.items() if all(p in key for p in parts))
        return found

    return kernel


def garbage(count, dtype):
    return np.full(count, 0x55, dtype)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_scan_of_ints_packs_each_flag_with_its_value(rocprim, rng, threads):
    tiles = 9
    scan(rocprim, rng, "i", 20, tiles, garbage(PADDING + tiles, np.uint64), threads)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_scan_of_longs_fences_each_flag_from_its_value(rocprim, rng, threads):
    tiles = 70  # more than one wave looks back at
    arrays = [garbage(PADDING + tiles, each) for each in (np.int8, np.int64, np.int64)]
    scan(rocprim, rng, "l", 10, tiles, struct.pack("3Q", *map(gcnsim.address_of, arrays)), threads)


def scan(rocprim, rng, code, items, tiles, state, threads):
    x = rng.integers(-999, 999, 256 * items * tiles - 77).astype(code)
    sums, order = np.zeros_like(x), garbage(1, np.uint32)

    start = rocprim("init_lookback_scan_state_kernel", code)
    start.launch(state, tiles, order, 0, None, grid=1, block=256)
    arguments = x, sums, x.size, 0, EMPTY, state, tiles, order, None, None, False, False
    rocprim("lookback_scan_kernel", code).launch(*arguments, grid=tiles, block=256, threads=threads)
    assert_array_equal(sums, x.cumsum())


def test_a_partition_looks_back_and_sleeps(rocprim, rng):
    tiles = 7
    x = rng.integers(1 << 30, size=256 * 13 * tiles - 1000, dtype=np.int32)
    flags, parted, (count, earlier) = x % 3 == 0, np.zeros_like(x), np.zeros((2, 1), np.uint64)
    state, order = garbage(PADDING + tiles, np.uint64), garbage(1, np.uint32)

    start = rocprim("init_lookback_scan_state_kernel", "j")
    start.launch(state, tiles, order, 0, None, grid=1, block=256)
    arguments = x, None, flags, parted, None, count, earlier, x.size, EMPTY, state, tiles, order
    rocprim("partition_kernel").launch(*arguments, EMPTY, grid=tiles, block=256)
    assert count == flags.sum()
    assert_array_equal(parted, [*x[flags], *x[~flags][::-1]])


def test_a_reduction_takes_two_passes(rocprim, rng):
    x = rng.integers(-999, 999, 256 * 16 * 6 - 500, np.int32)
    sums, total = np.zeros(6, np.int32), np.zeros(1, np.int32)

    kernel = rocprim("block_reduce_kernel")
    kernel.launch(x, x.size, sums, 0, EMPTY, grid=sums.size, block=256)
    kernel.launch(sums, sums.size, total, 5, EMPTY, grid=1, block=256)
    assert total == x.sum() + 5


@pytest.mark.parametrize("size", [5 * 1024, 4500])
def test_a_radix_sort_is_stable(rocprim, rng, size):
    batches, bits = 3, 7
    tiles = 2, 2  # in a full batch, and the full batches: the last has one tile less
    unsorted = rng.integers(1 << 2 * bits, size=size, dtype=np.uint32)
    keys, values = unsorted, np.arange(size, dtype=np.int32)
    by_batch, digits = garbage(batches << bits, np.uint32), garbage(1 << bits, np.uint32)

    count, scatter = rocprim("fill_digit_counts_kernel"), rocprim("sort_and_scatter_kernel")
    for bit in (0, bits):
        new_keys, new_values = np.zeros_like(keys), np.zeros_like(values)
        arguments = keys, size, by_batch, bit, bits, *tiles
        run = count.launch(*arguments, grid=batches, block=256, check=True)
        # Lanes past the end never load their keys, and add 0 to the counts that those choose.
        assert {each.kind for each in run.findings} == ({"uninitialized"} if size % 1024 else set())
        rocprim("scan_batches_kernel").launch(by_batch, digits, batches, grid=1 << bits, block=256)
        rocprim("scan_digits_kernel").launch(digits, grid=1, block=1 << bits)
        arguments = keys, new_keys, values, new_values, size, by_batch, digits, bit, bits, *tiles
        scatter.launch(*arguments, grid=batches, block=256)
        keys, values = new_keys, new_values
    assert_array_equal(keys, np.sort(unsorted))
    assert_array_equal(values, np.argsort(unsorted, kind="stable"))


def test_a_merge_sort_follows_merge_paths(rocprim, rng):
    size, tiles = 4000, 4
    unsorted = rng.integers(-9999, 9999, size, np.int32)
    keys, paths = np.zeros_like(unsorted), garbage(tiles + 1, np.uint32)

    first = rocprim("block_sort_kernel")
    first.launch(unsorted, keys, None, None, size, EMPTY, grid=tiles, block=256)
    for run in (1024, 2048):
        merged = np.zeros_like(keys)
        split, merge = rocprim("device_mergepath_partition_kernel"), rocprim("block_merge_kernel")
        split.launch(keys, size, paths.size, paths, EMPTY, run, grid=1, block=128)
        merge.launch(keys, merged, None, None, size, run, EMPTY, paths, grid=tiles, block=128)
        keys = merged
    assert_array_equal(keys, np.sort(unsorted))
