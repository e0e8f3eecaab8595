"""Time plain runs of the suite's kernels on each processor, as multiples of gfx908's time.

python benchmarks/processors.py
"""

from measure import Simulated
from rounds import geometric_mean, print_table, times_of
from workloads import BENCHMARKS

TARGETS = "gfx908", "gfx90a", "gfx942", "gfx950", "gfx803"


def ratios(benchmark):
    """The processors take turns, and every result is verified."""
    targets = TARGETS[:-1] if benchmark.name == "mfma" else TARGETS
    sides = [Simulated(benchmark, benchmark.size, target=target) for target in targets]
    for side in sides:
        side.warm_up()
        side.verify()
    first, *rest = times_of(
        *(side.run for side in sides), reset=lambda: [side.reset() for side in sides]
    )
    return {target: time / first for target, time in zip(targets[1:], rest, strict=True)}


if __name__ == "__main__":
    found = {name: ratios(each) for name, each in BENCHMARKS.items() if not each.target}
    found["geometric mean"] = {
        t: geometric_mean(row[t] for row in found.values() if t in row) for t in TARGETS[1:]
    }
    rows = ([name, *(f"{each:.2f}" for each in row.values())] for name, row in found.items())
    print_table(["Kernel", *TARGETS[1:]], rows)
