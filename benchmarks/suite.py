"""Time gcnsim beside PoCL, Oclgrind and NumPy. Every run's result is verified.

\b
    python benchmarks/suite.py                   everything, in ten minutes
    python benchmarks/suite.py -k aes -p pocl    one figure, in seconds

Needs Linux, pyopencl, and Debian's pocl-opencl-icd and oclgrind.
"""

import functools
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path

import click
from measure import MODES
from startup import start_up_times
from workloads import BENCHMARKS

ONE_THREAD = dict.fromkeys(
    ["POCL_MAX_PTHREAD_COUNT", "OCLGRIND_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"
)
ROUNDS = 3  # of the first table, in which each side's best counts
RESULTS = {}


def measure(kernel, measurement):
    wrapper = ["oclgrind"] if measurement == "oclgrind" else []
    script = Path(__file__).with_name("measure.py")
    command = [*wrapper, sys.executable, script, kernel, measurement]
    process = subprocess.run(command, env=os.environ | ONE_THREAD, stdout=subprocess.PIPE)
    if process.returncode:
        raise click.ClickException(f"{kernel} failed in the measurement {measurement}")
    return json.loads(process.stdout)


def measured(kernel, measurement):
    if (kernel, measurement) not in RESULTS:
        RESULTS[kernel, measurement] = measure(kernel, measurement)
    return RESULTS[kernel, measurement]


def measure_in_rounds(kernels, columns):
    """A shared machine has slow spells of several seconds, which could meet one side only."""
    keys = {(k, column.part): None for k in kernels for column in columns if column.applies(k)}
    rounds = [{key: measure(*key) for key in keys} for _ in range(ROUNDS)]
    for key in keys:
        RESULTS[key] = min((results[key] for results in rounds), key=itemgetter("seconds"))


def figure(name, measurement):
    return lambda kernel: measured(kernel, measurement)[name]


seconds = functools.partial(figure, "seconds")


def ratio(above, below):
    return lambda kernel: above(kernel) / below(kernel)


def is_portable(kernel):
    return BENCHMARKS[kernel].oclgrind_size is not None


@dataclass(frozen=True)
class Column:
    part: str
    title: str
    value: Callable[[str], float]
    style: str = ".1f"
    unit: float = 1
    applies: Callable[[str], bool] = lambda kernel: True

    def cell(self, kernels):
        values = [self.value(kernel) / self.unit for kernel in kernels if self.applies(kernel)]
        return format(statistics.geometric_mean(values), self.style) if values else ""


def rate(mode):
    value = ratio(figure("instructions", mode), seconds(mode))
    return Column(mode, f"{mode.title()}, M/s", value, unit=1e6)


def memory(part, title, name="memory"):
    return Column(part, f"{title}, MB", figure(name, part), ".0f", 1e6)


PLAIN = seconds("plain")
TABLES = {
    "CPU time on one thread. M/s is millions of wave-instructions a second. Oclgrind runs\n"
    "fewer workgroups, and its time is scaled up to the whole grid.": [
        Column("plain", "Plain, ms", PLAIN, ".0f", 1e-3),
        rate("plain"),
        Column("pocl", "PoCL, ms", seconds("pocl"), unit=1e-3, applies=is_portable),
        Column("pocl", "Plain / PoCL", ratio(PLAIN, seconds("pocl")), applies=is_portable),
        Column(
            "oclgrind",
            "Oclgrind / plain",
            ratio(seconds("oclgrind"), PLAIN),
            ",.0f",
            applies=is_portable,
        ),
        Column("numpy", "Plain / NumPy", ratio(PLAIN, seconds("numpy")), applies="mfma".__eq__),
    ],
    "Lockstep is against `block-count`, with both sides checked, and counts the original's\n"
    "instructions. Memory is the process's peak, less the kernel's buffers.": [
        column
        for mode in MODES[1:]
        for column in (
            Column(mode, f"{mode.title()} / plain", ratio(seconds(mode), PLAIN)),
            rate(mode),
            memory(mode, mode.title()),
        )
    ],
    "Threads are timed by the wall clock, and the control hashes two buffers. Memory is the\n"
    "process's peak, less the kernel's buffers.": [
        Column("threads", "Gain from two threads", figure("gain", "threads"), ".2f"),
        Column("threads", "The control's gain", figure("control", "threads"), ".2f"),
        Column("grid", "Time / that of a tenth of the grid", figure("growth", "grid")),
        memory("grid", "A tenth", "before"),
        memory("grid", "The whole", "after"),
    ],
    "Checked runs. The history is what the check for races keeps of global memory.": [
        Column("history", "History, kB", figure("bytes", "history"), ",.0f", 1e3),
        Column("history", "History / output", figure("share", "history"), ".2f"),
        Column(
            "history", "History / that of a tenth of the grid", figure("memory growth", "history")
        ),
        Column("history", "Time / that of a tenth", figure("growth", "history")),
    ],
}


def print_table(titles, rows, note):
    print("|", " | ".join(titles), "|\n" + "|---" * len(titles) + "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)
    print(f"\n{note}\n")


def kernel_rows(kernels, columns):
    means = {"geometric mean": kernels} if len(kernels) > 1 else {}
    for label, chosen in ({kernel: [kernel] for kernel in kernels} | means).items():
        cells = [column.cell(chosen) for column in columns]
        if any(cells):
            yield [label, *cells]


def print_start_up():
    times = start_up_times()
    yardstick = next(iter(times.values()))
    rows = ([name, f"{each:.2f}", f"{each / yardstick:.1f}"] for name, each in times.items())
    print_table(["Process", "CPU time, s", "Ratio"], rows, "The kernel is examples/vadd.cl.")


def print_launch():
    ours, pocl = measured("vadd", "wave").values()
    row = [f"{ours * 1e6:.0f}", f"{pocl * 1e6:.0f}", f"{ours / pocl:.1f}"]
    note = "A repeated launch of one wave of vadd from Python, in CPU time of all threads."
    print_table(["gcnsim, µs", "PoCL, µs", "Ratio"], [row], note)


def print_timed_memory():
    rows = ([f"{size:,}", f"{peak / 1e6:.0f}"] for size, peak in measured("vadd", "timed-memory"))
    print_table(["Workgroups", "Peak, MB"], rows, "A timed run of vadd, less its buffers.")


def print_interrupts():
    rows = ([mode, f"{seconds(f'{mode}-interrupted')('nbody') * 1e3:.0f}"] for mode in MODES)
    print_table(["Run", "Stops after, ms"], rows, "From Ctrl-C in nbody to `KeyboardInterrupt`.")


OTHERS = {
    "start-up": print_start_up,
    "launch": print_launch,
    "timed-memory": print_timed_memory,
    "ctrl-c": print_interrupts,
}
PARTS = [*dict.fromkeys(column.part for table in TABLES.values() for column in table), *OTHERS]


@click.command(help=__doc__)
@click.option("-k", "--kernel", "kernels", type=click.Choice(BENCHMARKS), multiple=True)
@click.option("-p", "--part", "parts", type=click.Choice(PARTS), multiple=True)
def main(kernels, parts):
    kernels, parts = kernels or list(BENCHMARKS), parts or PARTS
    first_table = next(iter(TABLES.values()))
    measure_in_rounds(kernels, [column for column in first_table if column.part in parts])
    for note, table in TABLES.items():
        if columns := [column for column in table if column.part in parts]:
            titles = ["Kernel", *(column.title for column in columns)]
            print_table(titles, kernel_rows(kernels, columns), note)
    for part in parts:
        if part in OTHERS:
            OTHERS[part]()


if __name__ == "__main__":
    main()
