"""What `gcnsim exec` costs: to start, for a call, and for a checked launch of one wave.

    python -m benchmarks.whole_programs

Times are CPU time, of the simulator and the program together, with a warm cache.
"""

import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from tabulate import tabulate

from gcnsim.programs.server import hip_library
from gcnsim.toolchain.programs import build_program

SOURCE = """
__global__ void step(int *cells) { cells[threadIdx.x] += 1; }

int main(int, char **arguments) {
    int *cells, device;
    for (int n = atoi(arguments[1]); n > 0; n--)
        hipMalloc(&cells, 256);
    hipMemset(cells, 0, 256);
    for (int n = atoi(arguments[2]); n > 0; n--)
        step<<<1, 64>>>(cells);
    for (int n = atoi(arguments[3]); n > 0; n--)
        hipGetDevice(&device);
    return hipDeviceSynchronize();
}
"""


def cpu_seconds(*command):
    def so_far():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    times = []
    for _ in range(3):
        before = so_far()
        subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True)
        times.append(so_far() - before)
    return min(times)


@click.command(help=__doc__)
@click.option("--repeats", default=4000, show_default=True, help="Launches, and calls.")
@click.option("--allocations", default=10_000, show_default=True)
def main(repeats, allocations):
    with TemporaryDirectory() as folder:
        (source := Path(folder, "steps.hip")).write_text(SOURCE)
        run = "-m", "gcnsim", "exec", build_program([source], Path(folder), hip_library)
        start, many = cpu_seconds(*run, 1, 1, 0), cpu_seconds(*run, allocations, 1, 0)
        few_live = (cpu_seconds(*run, 1, 1 + repeats, 0) - start) / repeats
        many_live = (cpu_seconds(*run, allocations, 1 + repeats, 0) - many) / repeats
        call = (cpu_seconds(*run, 1, 1, 10 * repeats) - start) / repeats / 10
    rows = [
        (
            "a program with one launch",
            start,
            start / cpu_seconds("-c", "import numba"),
            "import numba",
        ),
        ("a trivial call", call, 1, "a call"),
        ("a launch", few_live, few_live / call, "a call"),
        (
            f"a launch, with {allocations:,} allocations",
            many_live,
            many_live / few_live,
            "a launch",
        ),
    ]
    rows = [(name, 1000 * seconds, *rest) for name, seconds, *rest in rows]
    click.echo(tabulate(rows, ("", "ms", "times", "that of"), "github", floatfmt=".3f"))


if __name__ == "__main__":
    main()
