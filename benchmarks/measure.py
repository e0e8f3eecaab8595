"""Take one measurement of one kernel, verify the result, and print the figures as JSON.

    python benchmarks/measure.py sgemm plain

suite.py runs this in a fresh process for each. It is also the thing to run under a profiler.
"""

import functools
import hashlib
import json
import os
import re
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from workloads import BENCHMARKS

REPEATS = 5  # of which the best counts
PATIENCE = 1.5  # seconds, after which a run is not repeated
LAUNCHES = 200  # of one wave, timed together
ONE_WAVE = {"grid": (1,), "block": (64,)}


def best_times(*runs, reset=lambda: None, clock=time.process_time, repeats=REPEATS):
    """The runs take turns, so that a busy spell on the machine meets them all."""

    def once(run):
        reset()
        start = clock()
        run()
        return clock() - start

    rounds = []
    while len(rounds) < repeats and sum(map(sum, rounds)) < PATIENCE * len(runs):
        rounds.append([once(run) for run in runs])
    return [min(times) for times in zip(*rounds, strict=True)]


def best_time(run, **options):
    return best_times(run, **options)[0]


def peak_memory():
    """Since it was last asked. getrusage cannot forget, and inherits the parent's peak."""
    peak = re.search(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())
    Path("/proc/self/clear_refs").write_text("5")
    return int(peak[1]) * 1024


class Simulated:
    """A workload on gcnsim, with the handlers that it needs already compiled."""

    def __init__(self, benchmark, size, mode="plain", target=None):
        import gcnsim
        import instrument

        module = gcnsim.load(benchmark.source, target=target)
        kernel = module[benchmark.name]
        self._options = {"check": mode in ("checked", "lockstep"), "timing": mode == "timed"}
        if mode == "lockstep":
            patched = instrument.apply(module, "block-count")[benchmark.name]

            def in_lockstep(*arguments, **options):
                verdict = gcnsim.compare(kernel, patched, *arguments, **options)
                assert verdict.equivalent, verdict
                assert verdict.lockstep
                return verdict.original

            self._launch = in_lockstep
        else:
            self._launch = kernel.launch
        self.workload = benchmark.workload(1)
        self.run()
        self.workload = benchmark.workload(size)

    def reset(self):
        self.workload.output.fill(0)

    def run(self, **options):
        defaults = {"grid": self.workload.grid, "block": self.workload.block, "threads": 1}
        run = self._launch(*self.workload.arguments, **defaults | self._options | options)
        assert not run.findings, run.findings[0]
        self.instructions = run.instructions

    @property
    def buffer_bytes(self):
        return sum(each.nbytes for each in self.workload.arguments)


class Native:
    """A workload on an OpenCL platform."""

    def __init__(self, benchmark, size, platform_name):
        import pyopencl as cl

        (platform,) = (each for each in cl.get_platforms() if platform_name in each.name)
        self._queue = cl.CommandQueue(cl.Context(platform.get_devices()[:1]))
        self._copy = functools.partial(cl.enqueue_copy, self._queue)
        context = self._queue.context
        program = cl.Program(context, benchmark.source.read_text()).build()
        self._kernel = cl.Kernel(program, benchmark.name)
        self.workload = benchmark.workload(size)
        self._arguments = [
            cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each) if each.ndim else each
            for each in self.workload.arguments
        ]

    def reset(self):
        self.workload.output.fill(0)
        self._copy(self._arguments[0], self.workload.output)

    def run(self, grid=None, block=None):
        shape = grid or self.workload.grid, block or self.workload.block
        self._kernel(self._queue, *shape, *self._arguments, g_times_l=True).wait()

    def fetch(self):
        self._copy(self.workload.output, self._arguments[0])


def on_gcnsim(benchmark, mode):
    job = Simulated(benchmark, benchmark.size, mode)
    peak_memory()
    seconds = best_time(job.run, reset=job.reset)
    memory = peak_memory() - job.buffer_bytes
    if mode != "lockstep":  # which leaves the arguments as they were, and has its verdict
        job.workload.verify()
    return {"seconds": seconds, "instructions": job.instructions, "memory": memory}


def on_opencl(benchmark, size, platform_name):
    job = Native(benchmark, size, platform_name)
    seconds = best_time(job.run, reset=job.reset)
    job.fetch()
    job.workload.verify()
    return {"seconds": seconds * benchmark.size / size}


def on_numpy(benchmark):
    return {"seconds": best_time(benchmark.workload(benchmark.size).reference)}


def tenfold_grid(benchmark):
    jobs, memory = [], []
    for size in (benchmark.size // 10, benchmark.size):
        jobs.append(Simulated(benchmark, size))
        peak_memory()
        jobs[-1].run()
        memory.append(peak_memory() - sum(job.buffer_bytes for job in jobs))
    tenth, whole = jobs
    # Ten runs of the tenth, because the best of short runs is luckier than the best of long ones.
    ten_tenths, seconds = best_times(
        lambda: [tenth.run() for _ in range(10)], whole.run, reset=whole.reset
    )
    whole.workload.verify()
    return {"growth": 10 * seconds / ten_tenths, "before": memory[0], "after": memory[1]}


def race_history(benchmark):
    """The bytes in which the check for races remembers global memory, and how both costs grow."""
    from gcnsim.check.races.arena import Arena

    with mock.patch.object(Arena, "__init__", autospec=True, side_effect=Arena.__init__) as made:
        tenth, whole = (Simulated(benchmark, benchmark.size // n, "checked") for n in (10, 1))
    ten_tenths, seconds = best_times(
        lambda: [tenth.run() for _ in range(10)], whole.run, reset=whole.reset
    )
    whole.workload.verify()
    before, after = (call.args[0].used for call in made.call_args_list)
    share, growth = after / whole.workload.output.nbytes, 10 * seconds / ten_tenths
    return {"bytes": after, "share": share, "memory growth": after / before, "growth": growth}


def timed_memory(benchmark):
    """Both grids fill the chip, whose waves take most of the memory."""
    memory = []
    for size in (benchmark.size // 10, benchmark.size * 5):
        job = Simulated(benchmark, size, "timed")
        peak_memory()
        job.run()
        memory.append((size, peak_memory() - job.buffer_bytes))
        job.workload.verify()
        del job
    return memory


def two_threads(benchmark):
    """The control shows what the machine gives, just now, to threads that share nothing."""
    job, data = Simulated(benchmark, benchmark.size), bytes(1 << 25)

    def control(threads):
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(hashlib.blake2b, [data, data]))

    runs = [functools.partial(run, threads=n) for run in (control, job.run) for n in (1, 2)]
    # Both cores are seldom quiet at once.
    times = best_times(*runs, reset=job.reset, clock=time.perf_counter, repeats=5 * REPEATS)
    job.workload.verify()
    return {"control": times[0] / times[1], "gain": times[2] / times[3]}


def one_wave(benchmark):
    def launches(job):
        for _ in range(LAUNCHES):
            job.run(**ONE_WAVE)

    jobs = Simulated(benchmark, 1), Native(benchmark, 1, "Portable")
    ours, pocl = best_times(*(functools.partial(launches, job) for job in jobs))
    return {"seconds": ours / LAUNCHES, "pocl": pocl / LAUNCHES}


def interrupted(benchmark, mode, after=0.5):
    job = Simulated(benchmark, benchmark.size * 30, mode)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    due = time.perf_counter() + after
    threading.Timer(after, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        job.run()
    except KeyboardInterrupt:
        return {"seconds": time.perf_counter() - due}
    raise AssertionError("the run ended before Ctrl-C")


MODES = ("plain", "checked", "timed", "lockstep")
MEASUREMENTS = {
    **{mode: functools.partial(on_gcnsim, mode=mode) for mode in MODES},
    **{f"{mode}-interrupted": functools.partial(interrupted, mode=mode) for mode in MODES},
    "grid": tenfold_grid,
    "history": race_history,
    "timed-memory": timed_memory,
    "threads": two_threads,
    "pocl": lambda benchmark: on_opencl(benchmark, benchmark.size, "Portable"),
    "oclgrind": lambda benchmark: on_opencl(benchmark, benchmark.oclgrind_size, "Oclgrind"),
    "numpy": on_numpy,
    "wave": one_wave,
}

if __name__ == "__main__":
    match sys.argv[1:]:
        case [kernel, measurement] if kernel in BENCHMARKS and measurement in MEASUREMENTS:
            print(json.dumps(MEASUREMENTS[measurement](BENCHMARKS[kernel])))
        case _:
            kernels, measurements = " ".join(BENCHMARKS), " ".join(MEASUREMENTS)
            sys.exit(f"{__doc__}\nKernels: {kernels}\nMeasurements: {measurements}")
