"""The input of each kernel in kernels/, and the result that it must give.

A workload is made for a `size`. Each unit of size is the same work again in more workgroups, so
times at different sizes can be compared.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import rijndael

BLOCK = 256


@dataclass(frozen=True)
class Workload:
    inputs: tuple
    output: np.ndarray  # the first argument, which must start as zeros
    reference: Callable[[], np.ndarray]
    grid: tuple[int, ...]
    block: tuple[int, ...] = (BLOCK,)

    @property
    def arguments(self):
        return self.output, *self.inputs

    def verify(self):
        expected = self.reference()
        tolerance = 1e-5 * np.abs(expected).max() if self.output.dtype.kind == "f" else 0
        if expected.shape != self.output.shape or not np.allclose(
            self.output, expected, rtol=0, atol=tolerance
        ):
            raise AssertionError(f"the kernel gave\n{self.output}\nand not\n{expected}")


@dataclass(frozen=True)
class Benchmark:
    make: Callable[[int, np.random.Generator], Workload]
    size: int  # for a few tenths of a second on gcnsim; a multiple of ten
    oclgrind_size: int | None  # for a second or two; None if the source is for AMD GPUs only
    target: str | None = None  # if it is not the default

    @property
    def name(self):
        return self.make.__name__

    @property
    def source(self):
        return Path(__file__).parent / "kernels" / f"{self.name}.cl"

    def workload(self, size):
        return self.make(size, np.random.default_rng(0))


BENCHMARKS: dict[str, Benchmark] = {}


def benchmark(size, oclgrind_size):
    def register(make):
        BENCHMARKS[make.__name__] = Benchmark(make, size, oclgrind_size)

    return register


@benchmark(size=40_000, oclgrind_size=2000)
def vadd(size, rng):
    a, b = rng.random((2, size * BLOCK), np.float32)
    return Workload((a, b), np.zeros_like(a), lambda: a + b, (size,))


@benchmark(size=400, oclgrind_size=3)
def sgemm(size, rng, width=64, depth=256, tile=16):
    a, b = rng.random((size * tile, depth), np.float32), rng.random((depth, width), np.float32)
    c, grid = np.zeros((len(a), width), np.float32), (width // tile, size)
    return Workload((a, b, np.int32(depth)), c, lambda: a.astype(float) @ b, grid, (tile, tile))


@benchmark(size=200, oclgrind_size=2)
def nbody(size, rng, count=1024, softening=0.01):
    points, bodies = (rng.random((n, 4), np.float32) for n in (size * BLOCK, count))

    def pulls():
        at, total = points[:, :3].T.astype(float, order="C"), 0
        for body in bodies:
            offsets = body[:3, None] - at
            squares = (offsets**2).sum(axis=0) + softening
            total += offsets * (body[3] / (squares * np.sqrt(squares)))
        return np.pad(total.T, [(0, 0), (0, 1)])

    inputs = points, bodies, np.int32(count), np.float32(softening)
    return Workload(inputs, np.zeros_like(points), pulls, (size,))


@benchmark(size=3000, oclgrind_size=40)
def fir(size, rng, count=64):
    signal, taps = (rng.random(n, np.float32) for n in (size * BLOCK + count - 1, count))
    filtered = functools.partial(np.correlate, signal, taps)
    output = np.zeros(size * BLOCK, np.float32)
    return Workload((signal, taps, np.int32(count)), output, filtered, (size,))


@benchmark(size=1500, oclgrind_size=10)
def aes(size, rng):
    blocks = rng.integers(256, size=(size * BLOCK, 4, 4), dtype=np.uint8)
    blocks[0].flat = list(rijndael.PLAINTEXT)
    keys = rijndael.round_keys(rijndael.KEY)

    def encrypted():
        expected = rijndael.encrypt(blocks, keys)
        assert expected[0].tobytes() == rijndael.CIPHERTEXT
        return expected

    return Workload((blocks, keys, rijndael.SBOX), np.zeros_like(blocks), encrypted, (size,))


@benchmark(size=3000, oclgrind_size=20)
def bitonic(size, rng):
    keys = rng.integers(2**32, size=(size, 2 * BLOCK), dtype=np.uint32)
    return Workload((keys,), np.zeros_like(keys), lambda: np.sort(keys), (size,))


@benchmark(size=3000, oclgrind_size=50)
def histogram(size, rng, count=32 * BLOCK):
    data = rng.integers(256, size=size * count, dtype=np.uint8)
    totals = functools.partial(np.bincount, data, minlength=256)
    return Workload((data, np.int32(count)), np.zeros(256, np.uint32), totals, (size,))


@benchmark(size=2000, oclgrind_size=80)
def spmv(size, rng, width=1 << 16, longest_row=32):
    lengths = rng.integers(1, longest_row, size * BLOCK, endpoint=True)
    starts = np.cumsum([0, *lengths], dtype=np.int32)
    columns = rng.integers(width, size=starts[-1], dtype=np.int32)
    values, x = (rng.random(n, np.float32) for n in (len(columns), width))

    def product():
        return np.add.reduceat(values * x[columns], starts[:-1], dtype=float)

    y = np.zeros(len(lengths), np.float32)
    return Workload((starts, columns, values, x), y, product, (size,))


@benchmark(size=400, oclgrind_size=20)
def collatz(size, rng):
    starts = rng.integers(1, 1 << 20, size * BLOCK, np.uint32)

    def steps():
        counts, going, n = np.zeros_like(starts), np.arange(len(starts)), starts.astype(np.int64)
        while len(n):
            going, n = going[n != 1], n[n != 1]
            counts[going] += 1
            n = np.where(n & 1, 3 * n + 1, n >> 1)
        return counts

    return Workload((starts,), np.zeros_like(starts), steps, (size,))


@benchmark(size=200, oclgrind_size=5)
def scratch(size, rng, count=64):
    unsorted = rng.integers(256, size=(count, size * BLOCK), dtype=np.uint8)
    output = np.zeros(unsorted.T.shape, np.uint8)
    return Workload((unsorted,), output, lambda: np.sort(unsorted.T), (size,))


@benchmark(size=500, oclgrind_size=None)
def halves(size, rng, steps=256):
    starts = rng.random(2 * size * BLOCK).astype(np.float16)

    def iterated():
        every = x = np.arange(0x3C01, dtype=np.uint16).view(np.float16)  # from 0 to 1
        for _ in range(steps):
            x = np.maximum(np.float16(3.75 - 3.75 * x.astype(float)) * x, np.float16(0.0625))
        return x[np.searchsorted(every, starts)]

    return Workload((starts, np.int32(steps)), np.zeros_like(starts), iterated, (size,))


@benchmark(size=80, oclgrind_size=None)
def mfma(size, rng, width=512, depth=512, tile=32):
    a, b = (rng.random((n, depth)).astype(np.float16) for n in (size * tile, width))
    # NumPy has no fast product of halves, and is not timed on widening them.
    widened = functools.cache(lambda: (a.astype(np.float32), b.T.astype(np.float32)))
    c = np.zeros((len(a), width), np.float32)
    grid = width // tile, size
    return Workload((a, b, np.int32(depth)), c, lambda: np.matmul(*widened()), grid, (64,))


BENCHMARKS["mfma-gfx942"] = replace(BENCHMARKS["mfma"], target="gfx942")
