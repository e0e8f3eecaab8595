"""What each tool costs on the suite's kernels, as a multiple of the original's simulated cycles.

    python benchmarks/tool_overhead.py [--tool memory-trace] [KERNELS...]

Each launch has at least as many waves as an MI100 has slots. The cycles are the same on every run.
"""

import math
from statistics import geometric_mean

import click
from tabulate import tabulate
from workloads import BENCHMARKS

import gcnsim
import instrument

WAVE_SLOTS = 120 * 4 * 10
TOOLS = "block-count", "instruction-count", "branch-divergence", "memory-trace"


def cycles(kernel, benchmark):
    unit = benchmark.workload(1)
    waves = math.prod(unit.grid) * math.prod(unit.block) // 64
    workload = benchmark.workload(math.ceil(WAVE_SLOTS / waves))
    shape = {"grid": workload.grid, "block": workload.block}
    run = kernel.launch(*workload.arguments, **shape, check=False, timing=True)
    workload.verify()
    return run.cycles


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(BENCHMARKS))
@click.option("--tool", "tools", multiple=True, default=TOOLS, show_default=True)
def main(names, tools):
    rows = []
    for benchmark in map(BENCHMARKS.get, names or BENCHMARKS):
        module = gcnsim.load(benchmark.source)
        kernels = [instrument.apply(module, tool)[benchmark.name] for tool in tools]
        original = cycles(module[benchmark.name], benchmark)
        rows.append([benchmark.name, *(cycles(each, benchmark) / original for each in kernels)])
    _, *columns = zip(*rows, strict=True)
    rows.append(["geometric mean", *map(geometric_mean, columns)])
    click.echo(tabulate(rows, ["Kernel", *(f"`{t}`" for t in tools)], "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
