"""Time a Triton product of two 1,024-square matrices of halves, beside NumPy's of floats.

OPENBLAS_NUM_THREADS=1 python benchmarks/matmul.py
"""

import functools

import click
import numpy as np
import triton
import triton.language as tl
from rounds import print_table, times_of

import gcnsim

SIDE, TILE, DEPTH = 1024, 128, 32


@triton.jit
def matmul(a, b, c, SIDE: tl.constexpr, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = (tl.program_id(0) * TILE + tl.arange(0, TILE))[:, None]
    columns = (tl.program_id(1) * TILE + tl.arange(0, TILE))[None, :]
    total, inner = tl.zeros((TILE, TILE), tl.float32), tl.arange(0, DEPTH)
    for start in range(0, SIDE, DEPTH):
        left = tl.load(a + rows * SIDE + start + inner[None, :])
        right = tl.load(b + (start + inner[:, None]) * SIDE + columns)
        total = tl.dot(left, right, total)
    tl.store(c + rows * SIDE + columns, total)


def kernel_for(target):
    constants = {"SIDE": SIDE, "TILE": TILE, "DEPTH": DEPTH}
    signature = {"a": "*fp16", "b": "*fp16", "c": "*fp32"} | dict.fromkeys(constants, "constexpr")
    hints = {(n,): [["tt.divisibility", 16]] for n in range(3)}
    source = triton.compiler.ASTSource(matmul, signature, constants, hints)
    built = triton.compile(source, target=triton.backends.compiler.GPUTarget("hip", target, 64))
    return gcnsim.load(built)["matmul"]


@click.command(help=__doc__)
def main():
    a, b = np.random.default_rng(0).standard_normal((2, SIDE, SIDE)).astype(np.float16)
    product, rows = functools.partial(np.matmul, *np.float32([a, b])), []
    for target in ("gfx908", "gfx90a", "gfx942"):
        c, grid = np.zeros((SIDE, SIDE), np.float32), (SIDE // TILE,) * 2
        launch = functools.partial(kernel_for(target).launch, a, b, c, grid=grid, threads=1)
        runs = [functools.partial(launch, check=check) for check in (False, True)]
        for run in runs * 3:
            run()
        np.testing.assert_allclose(c, product(), atol=1e-3)
        *ours, native = times_of(*runs, product)
        rows.append([target, f"{ours[0] / 1e-3:.0f}", *(f"{each / native:.1f}" for each in ours)])
    print_table(["Processor", "Plain, ms", "Plain / NumPy", "Checked / NumPy"], rows)


if __name__ == "__main__":
    main()
