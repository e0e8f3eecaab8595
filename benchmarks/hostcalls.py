"""How hostcall-trace scales with the grid, and what each tool costs.

    python -m benchmarks.hostcalls [--plot docs/hostcall-scaling.svg]

A plot needs the `benchmarks` extra. The kernel is examples/divergent.s, over N elements in
workgroups of 64. Times are CPU time on one thread, and the least of the runs.
"""

import hashlib
import time
from collections import defaultdict
from pathlib import Path

import click
import numpy as np
from tabulate import tabulate

import gcnsim
import instrument

EXAMPLE = Path(__file__).parents[1] / "examples/divergent.s"
RUNS, FLAT_FROM, TOLERANCE = 5, 4096, 1.25
OVERHEAD_AT = 1 << 15


def launch(kernel, n, **options):
    a, b = np.random.default_rng(n).random((2, n), np.float32)
    c, started = np.zeros(n, np.float32), time.process_time()
    run = kernel.launch(a, b, c, n, grid=n // 64, block=64, threads=1, check=False, **options)
    seconds = time.process_time() - started
    assert np.array_equal(c, a + b)
    return run, seconds


def cycles(kernel, n):
    return launch(kernel, n, timing=gcnsim.Machine())[0].cycles


def expected_calls(original, traced, n):
    """A wave calls at its entry and exit, and for each block that the original enters."""
    counts = launch(original, n, count=True)[0].counts
    events = instrument.report(traced, launch(traced, 64)[0]).events
    return 2 * (n // 64) + sum(counts.get(event.pc, 0) for event in events)


def scaling(original, traced, sizes, timed_up_to):
    """The sizes take turns, so that a busy spell on the machine meets them all."""
    calls = {n: expected_calls(original, traced, n) for n in sizes}
    digests, times = defaultdict(set), defaultdict(list)
    for n in sizes * RUNS:
        run, seconds = launch(traced, n)
        (log,) = run.host_logs.values()
        assert len(log) == calls[n]
        digests[n].add(hashlib.sha256(log).digest())
        times[n].append(1e6 * seconds / calls[n])
    assert all(len(each) == 1 for each in digests.values())
    assert not instrument.report(traced, run).dropped
    simulated = {n: cycles(traced, n) for n in sizes if n <= timed_up_to}
    return [(n, n // 64, calls[n], min(times[n]), simulated.get(n)) for n in sizes]


def overhead(module, tool):
    kernel = (instrument.apply(module, tool) if tool else module)["divergent"]
    runs, times = zip(*(launch(kernel, OVERHEAD_AT) for _ in range(RUNS)), strict=True)
    return np.array([runs[0].instructions, min(times), cycles(kernel, OVERHEAD_AT)])


def plot(rows, path):
    from matplotlib.figure import Figure

    sizes, _, calls, microseconds, simulated = np.array(rows, float).T
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    host, device = figure.subplots(1, 2, sharex=True)
    host.semilogx(sizes, microseconds, "o-", base=2)
    host.set(xlabel="N", ylabel="simulator's time a call, \N{MICRO SIGN}s", ylim=(0, None))
    device.loglog(sizes, simulated / calls, "o-")
    device.set_xscale("log", base=2)
    device.set(xlabel="N", ylabel="simulated cycles a call")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


@click.command(help=__doc__)
@click.option("--up-to", default=20, show_default=True, help="The largest N, as a power of two.")
@click.option("--timed-up-to", default=17, show_default=True, help="The same, for cycles.")
@click.option("--plot", "path", type=click.Path(), help="Write an SVG.")
def main(up_to, timed_up_to, path):
    module = gcnsim.load(EXAMPLE)
    traced = instrument.apply(module, "hostcall-trace")["divergent"]
    sizes = [1 << power for power in range(6, up_to + 1)]
    rows = scaling(module["divergent"], traced, sizes, 1 << timed_up_to)
    headings = "N", "Waves", "Calls", "\N{MICRO SIGN}s a call", "Simulated cycles"
    click.echo(tabulate(rows, headings, "github", floatfmt=".1f", intfmt=","))
    if path:
        plot(rows, path)

    base = overhead(module, None)
    costs = [(f"`{tool}`", *overhead(module, tool) / base) for tool in instrument.TOOLS]
    headings = "Tool", "Instructions", "Simulator's time", "Simulated cycles"
    click.echo("\n" + tabulate(costs, headings, "github", floatfmt=",.1f"))

    flat = [each for n, _, _, each, _ in rows if n >= FLAT_FROM] or [1]
    spread = max(flat) / min(flat)
    click.echo(f"\nFrom N = {FLAT_FROM}, the slowest call takes {spread:.2f} times the fastest.")
    raise SystemExit(spread > TOLERANCE)


if __name__ == "__main__":
    main()
