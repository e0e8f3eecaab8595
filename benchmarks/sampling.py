"""Hold sampled launches of a million workgroups against full ones, in cycles and in CPU time.

python benchmarks/sampling.py --machine mi300x

A full launch takes up to a minute, so each is timed once.
"""

from pathlib import Path

import click
import numpy as np
from rounds import print_table, seconds_of

import gcnsim

GROUPS = 1 << 20
LAUNCHES = [("add", 64), ("add", 256), ("gather", 64), ("reduce", 128), ("triangle", 64)]


def row(kernel, block, machine):
    a, b = np.ones((2, GROUPS * block), np.float32)
    outputs, runs = [np.full_like(a, -1) for _ in range(2)], []

    def launch(output, groups, sample):
        options = {"grid": groups, "block": block, "check": False, "sample": sample}
        runs.append(kernel.launch(output, a, b, **options, timing=gcnsim.Machine(machine)))

    launch(outputs[0], GROUPS // 4, True)  # to compile
    full, sampled = (
        seconds_of(lambda n=n: launch(outputs[n], GROUPS, bool(n))) for n in range(len(outputs))
    )
    assert np.array_equal(*outputs)
    whole, estimate = runs[1:]
    error = estimate.cycles / whole.cycles - 1
    share = estimate.timing.timed_workgroups / GROUPS
    return [f"{kernel.name}, {block}", f"{error:+.2%}", f"{share:.1%}", f"{sampled / full:.3f}"]


@click.command(help=__doc__)
@click.option("--machine", default="mi100")
def main(machine):
    source = Path(__file__).with_suffix(".cl")
    module = gcnsim.load(source, target=gcnsim.Machine(machine).processor)
    rows = (row(module[name], block, machine) for name, block in LAUNCHES)
    print_table(["Kernel, block", "Error", "Workgroups timed", "Time / full"], rows)


if __name__ == "__main__":
    main()
