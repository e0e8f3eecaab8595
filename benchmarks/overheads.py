"""What checking and lockstep comparison cost, as multiples of a plain run on one thread.

python benchmarks/overheads.py
"""

import statistics

from peers import EXAMPLES, JOBS, best_time, verify

import gcnsim
import instrument

REPEATS = 5


def ratios(name):
    arguments, grid, block, output, expected = JOBS[name]()
    options = {"grid": grid, "block": block, "threads": 1}
    module = gcnsim.load(EXAMPLES / f"{name}.cl")
    kernel, patched = module[name], instrument.apply(module, "block-count")[name]

    def plain():
        kernel.launch(*arguments, **options)

    def checked():
        assert not kernel.launch(*arguments, **options, check=True).findings

    def lockstep():
        assert gcnsim.compare(kernel, patched, *arguments, **options).equivalent

    times = [best_time(run, REPEATS) for run in (plain, checked, lockstep)]
    verify(arguments[output], expected)
    return times[1] / times[0], times[2] / times[0]


def main():
    rows = {name: ratios(name) for name in JOBS}
    rows["geometric mean"] = map(statistics.geometric_mean, zip(*rows.values(), strict=True))
    print("| Kernel | Checked | Lockstep, with both sides checked |\n|---|---|---|")
    for name, (checked, lockstep) in rows.items():
        print(f"| {name} | {checked:.1f} | {lockstep:.1f} |")


if __name__ == "__main__":
    main()
