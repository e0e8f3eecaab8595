"""Time gcnsim beside PoCL, Oclgrind and NumPy. Every kernel's result is verified.

\b
    python benchmarks/suite.py                   everything, in a quarter of an hour
    python benchmarks/suite.py -k aes -p pocl    one figure, in seconds

Needs Linux. A peer that is not installed is skipped.
"""

import contextlib
import functools
import platform
import re
from pathlib import Path

import click
from measure import MODES
from rounds import Rounds, geometric_mean, in_rounds, print_table
from sides import Side, beside_option, missing_peers
from startup import print_start_up
from workloads import BENCHMARKS

from gcnsim.semantics import host_cpu

VECTOR_SETS = re.compile(r"sse4\.2|avx2?|avx512(f|bw|dq|vl|fp16|bf16)|fma|f16c|neon|sve2?")
PEERS = "pocl", "oclgrind", "numpy"


def has_peer(kernel, peer):
    return kernel.startswith("mfma") if peer == "numpy" else BENCHMARKS[kernel].oclgrind_size


def timed(kernel, modes, peers, beside):
    """Return a kernel's seconds in each round, by mode, by peer and as "MODE beside"."""
    wanted = {mode: (None, mode) for mode in modes}
    if beside and not BENCHMARKS[kernel].target:
        wanted |= {f"{mode} beside": (beside, mode) for mode in modes}
    wanted |= {peer: (None, peer) for peer in peers if has_peer(kernel, peer)}
    with contextlib.ExitStack() as stack:
        sides = {}
        for name, (checkout, mode) in wanted.items():
            wrapper = ["oclgrind"] * (mode == "oclgrind")
            side = Side("measure.py", kernel, mode, checkout=checkout, wrapper=wrapper)
            sides[name] = stack.enter_context(side)
            side.ask("warm")
        found = dict(zip(sides, in_rounds(*(side.ask for side in sides.values())), strict=True))
        for mode in modes:
            facts = sides[mode].ask("facts")
            found[f"{mode} rate"] = Rounds(facts["instructions"] / each for each in found[mode])
            found[f"{mode} memory"] = Rounds([facts["memory"]])
    return found


def measured(kernel, measurement):
    with Side("measure.py", kernel, measurement) as side:
        return {name: Rounds(values) for name, values in side.ask().items()}


def figure(name, unit=1):
    return lambda found: found[name] / unit


def ratio(above, below):
    return lambda found: found[above] / found[below]


def print_figures(results, columns, note):
    """Print a row for each kernel, and their means. A column is a title, a value and a style."""

    def values(value, kernels):
        for kernel in kernels:
            with contextlib.suppress(KeyError):  # it was not measured
                yield value(results[kernel])

    columns = [column for column in columns if any(values(column[1], results))]
    groups = {kernel: [kernel] for kernel in results}
    groups |= {"geometric mean": [*results]} if len(results) > 1 else {}
    rows = [
        [label]
        + [
            format(geometric_mean(found), style) if (found := [*values(value, kernels)]) else ""
            for _, value, style in columns
        ]
        for label, kernels in groups.items()
    ]
    if columns:
        print_table(["Kernel", *(title for title, _, _ in columns)], rows, note)


SPEED = {
    "CPU time on one thread. M/s is millions of wave-instructions a second. Oclgrind runs\n"
    "fewer workgroups, and its time is scaled up to the whole grid.": [
        ("Plain, M/s", figure("plain rate", 1e6), ".0f"),
        ("Plain / PoCL", ratio("plain", "pocl"), ".1f"),
        ("Checked / PoCL", ratio("checked", "pocl"), ".1f"),
        ("Oclgrind / checked", ratio("oclgrind", "checked"), ",.0f"),
        ("Plain / NumPy", ratio("plain", "numpy"), ".1f"),
    ],
    "Lockstep is against `block-count`, with both sides checked. Memory is the process's\n"
    "peak, less the kernel's buffers.": [
        column
        for mode in MODES[1:]
        for column in (
            (f"{mode.title()} / plain", ratio(mode, "plain"), ".1f"),
            (f"{mode.title()}, MB", figure(f"{mode} memory", 1e6), ".0f"),
        )
    ],
    "The other checkout's time, as a multiple of this one's.": [
        (mode.title(), ratio(f"{mode} beside", mode), ".2f") for mode in MODES
    ],
}
SCALING = {
    "threads": (
        "The gain from a second thread, by the wall clock. The control hashes two buffers.",
        [(name.title(), figure(name), ".2f") for name in ("plain", "checked", "control")],
    ),
    "grid": (
        "Ten times the grid. The history is what the check for races keeps of global memory.",
        [
            ("Plain time", figure("plain"), ".1f"),
            ("Checked time", figure("checked"), ".1f"),
            ("History", figure("history"), ".1f"),
            ("History / output", figure("share"), ".2f"),
        ],
    ),
}


def print_launch():
    found = measured("vadd", "wave")
    row = [f"{found['ours'] / 1e-6:.0f}", f"{found['ours'] / found['pocl']:.1f}"]
    note = "A repeated launch of one wave of vadd from Python, in CPU time of all threads."
    print_table(["gcnsim, µs", "gcnsim / PoCL"], [row], note)


def print_timed_memory():
    rows = ([size, f"{peak / 1e6:.0f}"] for size, peak in measured("vadd", "timed-memory").items())
    print_table(["Workgroups", "Peak, MB"], rows, "A timed run of vadd, less its buffers.")


def print_interrupts():
    delays = {mode: measured("nbody", f"{mode}-interrupted")["seconds"] for mode in MODES}
    rows = ([mode, f"{seconds / 1e-3:.0f}"] for mode, seconds in delays.items())
    print_table(["Run", "Stops after, ms"], rows, "From Ctrl-C in nbody to `KeyboardInterrupt`.")


OTHERS = {"launch": print_launch, "timed-memory": print_timed_memory, "ctrl-c": print_interrupts}
PARTS = [*MODES, *PEERS, *SCALING, "start-up", *OTHERS]


def print_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    sets = " ".join(sorted(filter(VECTOR_SETS.fullmatch, host_cpu.INSTRUCTION_SETS)))
    print(f"{model[1] if model else platform.machine()} ({host_cpu.NAME}), with {sets}\n")


@click.command(help=__doc__)
@click.option("-k", "--kernel", "kernels", type=click.Choice(BENCHMARKS), multiple=True)
@click.option("-p", "--part", "parts", type=click.Choice(PARTS), multiple=True)
@beside_option
def main(kernels, parts, beside):
    kernels, parts = kernels or list(BENCHMARKS), {*(parts or PARTS)}
    print_machine()
    for peer, needs in missing_peers().items():
        skipped = parts & ({peer, "launch"} if peer == "pocl" else {peer})
        if skipped:
            print(f"Skipped: {', '.join(sorted(skipped))}. {peer} needs {needs}.\n")
        parts -= skipped
    peers = [each for each in PEERS if each in parts]
    modes = [each for each in MODES if each in parts] or (["plain", "checked"] if peers else [])
    measure = functools.partial(timed, modes=modes, peers=peers, beside=beside)
    results = {kernel: measure(kernel) for kernel in kernels if modes}
    for note, columns in SPEED.items():
        print_figures(results, columns, note)
    for part, (note, columns) in SCALING.items():
        if part in parts:
            print_figures({kernel: measured(kernel, part) for kernel in kernels}, columns, note)
    if "start-up" in parts:
        print_start_up(beside)
    for part, print_part in OTHERS.items():
        if part in parts:
            print_part()


if __name__ == "__main__":
    main()
