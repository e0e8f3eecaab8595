"""Time plain runs of the suite's kernels on each processor, as multiples of gfx908's time.

python benchmarks/processors.py
"""

import statistics

from measure import Simulated, best_times
from tabulate import tabulate
from workloads import BENCHMARKS

TARGETS = "gfx908", "gfx90a", "gfx942", "gfx950", "gfx803"


def ratios(benchmark):
    """The processors take turns, and every result is verified."""
    targets = TARGETS[:-1] if benchmark.name == "mfma" else TARGETS
    sides = [Simulated(benchmark, benchmark.size, target=target) for target in targets]
    first, *rest = best_times(
        *(side.run for side in sides), reset=lambda: [side.reset() for side in sides]
    )
    for side in sides:
        side.reset()
        side.run()
        side.workload.verify()
    return {target: time / first for target, time in zip(targets[1:], rest, strict=True)}


if __name__ == "__main__":
    rows = [{"Kernel": name, **ratios(each)} for name, each in BENCHMARKS.items()]
    means = {t: statistics.geometric_mean(r[t] for r in rows if t in r) for t in TARGETS[1:]}
    print(tabulate([*rows, {"Kernel": "geometric mean", **means}], "keys", "github", ".2f"))
