"""What the debugger and a trace cost, beside a plain run: on one thread, and unchecked."""

import itertools
import time

from tabulate import tabulate
from workloads import BENCHMARKS

import gcnsim

REPEATS = 3  # of which the best counts
TRACED = 20_000


def cpu_time(action):
    start = time.process_time()
    action()
    return time.process_time() - start


def seconds(kernel, workload):
    launch = {"grid": workload.grid, "block": workload.block, "threads": 1, "check": False}

    def debugged(prepare, action):
        with gcnsim.debug(kernel, *workload.arguments, **launch) as debugger:
            prepare(debugger)
            return cpu_time(lambda: action(debugger))

    def resume(debugger):
        debugger.resume()

    trace = gcnsim.trace(kernel, *workload.arguments, **launch)
    times = [
        debugged(lambda debugger: None, resume),
        debugged(lambda debugger: debugger.watch("arg1[0]"), resume),  # which nothing writes
        debugged(resume, lambda debugger: debugger.step(reverse=True)),
        cpu_time(lambda: sum(len(str(entry)) for entry in itertools.islice(trace, TRACED))),
    ]
    plain = cpu_time(lambda: kernel.launch(*workload.arguments, **launch))
    workload.verify()
    workload.output[:] = 0
    return plain, *times


def row(name):
    benchmark = BENCHMARKS[name]
    kernel, workload = gcnsim.load(benchmark.source)[name], benchmark.workload(benchmark.size)
    rounds = [seconds(kernel, workload) for _ in range(REPEATS)]
    plain, *multiples, tracing = map(min, zip(*rounds, strict=True))
    return name, *(f"{each / plain:.1f}" for each in multiples), f"{TRACED / tracing:,.0f}"


if __name__ == "__main__":
    headings = "`continue`", "with a watchpoint", "`reverse-stepi` from the end", "Traced a second"
    rows = map(row, ("sgemm", "nbody", "collatz"))
    print(tabulate(rows, ("Kernel", *headings), "github", disable_numparse=True))
