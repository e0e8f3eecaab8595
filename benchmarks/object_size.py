"""Measure whether one comparison costs more in an object with more kernels.

    python -m benchmarks.object_size

Times are the best CPU time of several comparisons, after one that loads and parses the objects.
rocSPARSE's row needs what tests/support/libraries.py says.
"""

import time

import numpy as np

import gcnsim
import instrument
from tests.support import libraries
from tests.support.kernels import opencl
from tests.support.results import by_results

KERNELS, REPEATS = 2000, 15
SHAPE = {"grid": 1, "block": 64}
# Each kernel has a variable and a table of its own, so data grows with the code.
KERNEL = """
global int calls{n};
constant int table{n}[] = {{{n}, 1, 2, 3}};
kernel void k{n}(global int *out) {{
    out[get_global_id(0)] += table{n}[get_global_id(0) & 3] + 1;
    atomic_inc(&calls{n});
}}
"""


def comparisons(original, twin, name, *arguments, **shape):
    """Comparisons by results with a second loading of the object, and in lockstep with a tool's."""
    kernel, other = original[name], twin[name]
    patched = instrument.apply(original, "block-count", [kernel.name])[kernel.name]
    kernel.launch(*arguments, **shape)  # which changes the variables
    return {
        "by results": lambda: by_results(kernel, other, *arguments, **shape),
        "in lockstep": lambda: gcnsim.compare(kernel, patched, *arguments, **shape),
    }


def of_generated(count):
    source = "".join(KERNEL.format(n=n) for n in range(count))
    return comparisons(opencl(source), opencl(source), "k0", np.zeros(64, np.int32), **SHAPE)


def of_rocsparse():
    modules = (gcnsim.load(libraries.path(libraries.ROCSPARSE)) for _ in range(2))
    x, indices, y = np.ones(64, np.float32), np.arange(64, dtype=np.int32), np.ones(64, np.float32)
    name = "csrmvn_general_kernel<512u, 8u, int, int, float, float>"
    rows = np.arange(65, dtype=np.int32)
    arguments = False, 64, 2.0, rows, indices, x, x, 1.0, y, 0
    return comparisons(*modules, name, *arguments, grid=1, block=512)


def milliseconds(*runs):
    """The runs take turns, so that a busy spell on the machine meets them all."""

    def once(run):
        start = time.process_time()
        verdict = run()
        assert verdict.equivalent, verdict
        return 1000 * (time.process_time() - start)

    return np.min([[once(run) for run in runs] for _ in range(1 + REPEATS)][1:], axis=0)


def main():
    few, many = of_generated(1), of_generated(KERNELS)
    print(f"| | 1 kernel, ms | {KERNELS:,} kernels, ms | Ratio |\n|---|---|---|---|")
    for how in few:
        small, large = milliseconds(few[how], many[how])
        print(f"| {how} | {small:.1f} | {large:.1f} | {large / small:.2f} |")
    for how, run in of_rocsparse().items():
        print(f"rocSPARSE's csrmv, {how}: {milliseconds(run)[0]:.1f} ms")


if __name__ == "__main__":
    main()
