"""What each tool costs on the suite's kernels, as a multiple of the original's simulated cycles.

    python benchmarks/tool_overhead.py [--tool memory-trace] [--waves 480] [KERNELS...]

By default a launch has a wave for each of an MI100's slots. The cycles are the same on every run.
"""

import math
from statistics import geometric_mean

import click
from tabulate import tabulate
from workloads import BENCHMARKS

import gcnsim
import instrument

WAVE_SLOTS = 120 * 4 * 10
TOOLS = "block-count", "instruction-count", "branch-divergence"


def cycles(kernel, benchmark, fewest_waves):
    unit = benchmark.workload(1)
    waves = math.prod(unit.grid) * math.prod(unit.block) // 64
    workload = benchmark.workload(math.ceil(fewest_waves / waves))
    shape = {"grid": workload.grid, "block": workload.block}
    run = kernel.launch(*workload.arguments, **shape, check=False, timing=True)
    workload.verify()
    return run.cycles


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(BENCHMARKS))
@click.option("--tool", "tools", multiple=True, default=TOOLS, show_default=True)
@click.option("--waves", default=WAVE_SLOTS, show_default=True, help="The fewest in a launch.")
def main(names, tools, waves):
    rows = []
    for benchmark in map(
        BENCHMARKS.get, names or [n for n, each in BENCHMARKS.items() if not each.target]
    ):
        module = gcnsim.load(benchmark.source)
        kernels = [instrument.apply(module, tool)[benchmark.name] for tool in tools]
        original, *others = (
            cycles(k, benchmark, waves) for k in (module[benchmark.name], *kernels)
        )
        rows.append([benchmark.name, *(each / original for each in others)])
        click.echo(rows[-1], err=True)
    _, *columns = zip(*rows, strict=True)
    rows.append(["geometric mean", *map(geometric_mean, columns)])
    click.echo(tabulate(rows, ["Kernel", *(f"`{t}`" for t in tools)], "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
