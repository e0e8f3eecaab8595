"""Measure one kernel in one way, verify its result, and answer in JSON.

    yes | head -20 | python benchmarks/measure.py sgemm plain

suite.py runs this in a fresh process for each side. Each line of input asks for one round.
"""

import functools
import hashlib
import os
import re
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from rounds import seconds_of, times_of
from sides import serve
from workloads import BENCHMARKS

WARM_UPS, PATIENCE = 4, 1.0  # runs and seconds, either of which ends the warming up
LAUNCHES = 200  # of one wave, timed together
ONE_WAVE = {"grid": (1,), "block": (64,)}


def peak_memory():
    """Since it was last asked. getrusage cannot forget, and inherits the parent's peak."""
    peak = re.search(r"VmHWM:\s+(\d+) kB", Path("/proc/self/status").read_text())
    Path("/proc/self/clear_refs").write_text("5")
    return int(peak[1]) * 1024


class Job:
    """A workload, and something to run it on."""

    scale = 1  # of its time, to that of the benchmark's whole grid

    def reset(self):
        self.workload.output.fill(0)

    def verify(self):
        self.workload.verify()

    def seconds(self):
        return self.scale * seconds_of(self.run, self.reset)

    def warm_up(self):
        """Run it as a user's test suite would have by now, so that its hot code is compiled."""
        spent = 0
        for _ in range(WARM_UPS):
            spent += seconds_of(self.run, self.reset) if spent < PATIENCE else 0


class Simulated(Job):
    """A workload on gcnsim, with the handlers that it needs already compiled."""

    def __init__(self, benchmark, size, mode="plain", target=None):
        import gcnsim
        import instrument

        target = target or benchmark.target
        module = gcnsim.load(benchmark.source, **({"target": target} if target else {}))
        kernel = module[benchmark.name]
        self._mode = mode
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

    def verify(self):
        if self._mode != "lockstep":  # which leaves the arguments as they were, and has its verdict
            super().verify()

    def run(self, **options):
        defaults = {"grid": self.workload.grid, "block": self.workload.block, "threads": 1}
        run = self._launch(*self.workload.arguments, **defaults | self._options | options)
        assert not run.findings, run.findings[0]
        self.instructions = run.instructions

    @property
    def buffer_bytes(self):
        return sum(each.nbytes for each in self.workload.arguments)


class Native(Job):
    """A workload on an OpenCL platform."""

    def __init__(self, benchmark, size, platform_name):
        import pyopencl as cl

        (platform,) = (each for each in cl.get_platforms() if platform_name in each.name)
        self._queue = cl.CommandQueue(cl.Context(platform.get_devices()[:1]))
        self._copy = functools.partial(cl.enqueue_copy, self._queue)
        context = self._queue.context
        program = cl.Program(context, benchmark.source.read_text()).build()
        self._kernel = cl.Kernel(program, benchmark.name)
        self.workload, self.scale = benchmark.workload(size), benchmark.size / size
        self._arguments = [
            cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each) if each.ndim else each
            for each in self.workload.arguments
        ]

    def reset(self):
        super().reset()
        self._copy(self._arguments[0], self.workload.output)

    def run(self, grid=None, block=None):
        shape = grid or self.workload.grid, block or self.workload.block
        self._kernel(self._queue, *shape, *self._arguments, g_times_l=True).wait()

    def verify(self):
        self._copy(self.workload.output, self._arguments[0])
        super().verify()


class Reference(Job):
    """A workload's reference, in NumPy."""

    def __init__(self, benchmark):
        self.workload = benchmark.workload(benchmark.size)
        self.run, self.verify = self.workload.reference, lambda: None


def serve_rounds(job):
    def answer(request):
        if request == "warm":
            job.warm_up()
            return peak_memory()
        if request == "facts":
            return {"instructions": job.instructions, "memory": peak_memory() - job.buffer_bytes}
        return job.seconds()

    serve(answer)
    job.verify()


def tenfold_grid(benchmark):
    """How the time grows, and the bytes in which the check for races remembers global memory."""
    from gcnsim.check.races.arena import Arena

    found = {}
    with mock.patch.object(Arena, "__init__", autospec=True, side_effect=Arena.__init__) as made:
        for mode in ("plain", "checked"):
            tenth, whole = (Simulated(benchmark, benchmark.size // n, mode) for n in (10, 1))
            whole.warm_up(), tenth.warm_up()
            ten_tenths, seconds = times_of(
                lambda tenth=tenth: [tenth.run() for _ in range(10)], whole.run, reset=whole.reset
            )
            whole.verify()
            found[mode] = seconds / ten_tenths / 0.1
    before, after = (call.args[0].used for call in made.call_args_list)
    return found | {"history": [after / before], "share": [after / whole.workload.output.nbytes]}


def timed_memory(benchmark):
    """Both grids fill the chip, whose waves take most of the memory."""
    memory = {}
    for size in (benchmark.size // 10, benchmark.size * 5):
        job = Simulated(benchmark, size, "timed")
        peak_memory()
        job.run()
        memory[f"{size:,}"] = [peak_memory() - job.buffer_bytes]
        job.workload.verify()
        del job
    return memory


def two_threads(benchmark):
    """The control shows what the machine gives, just now, to threads that share nothing."""
    jobs = [Simulated(benchmark, 4 * benchmark.size, mode) for mode in ("plain", "checked")]
    data = bytes(1 << 26)

    def control(threads):
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(hashlib.blake2b, [data, data]))

    runs = {"control": control, "plain": jobs[0].run, "checked": jobs[1].run}
    for job in jobs:
        job.warm_up()
    found = {}
    for (name, run), job in zip(runs.items(), [jobs[0], *jobs], strict=True):
        both = (functools.partial(run, threads=n) for n in (1, 2))
        one, two = times_of(*both, reset=job.reset, clock=time.perf_counter)
        found[name] = one / two
    for job in jobs:
        job.verify()
    return found


def one_wave(benchmark):
    def launches(job):
        for _ in range(LAUNCHES):
            job.run(**ONE_WAVE)

    jobs = Simulated(benchmark, 1), Native(benchmark, 1, "Portable")
    ours, pocl = times_of(*(functools.partial(launches, job) for job in jobs))
    return {"ours": ours / LAUNCHES, "pocl": pocl / LAUNCHES}


def interrupted(benchmark, mode, after=0.5):
    job = Simulated(benchmark, benchmark.size * 60, mode)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    due = time.perf_counter() + after
    threading.Timer(after, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        job.run()
    except KeyboardInterrupt:
        return {"seconds": [time.perf_counter() - due]}
    raise AssertionError("the run ended before Ctrl-C")


MODES = ("plain", "checked", "timed", "lockstep")
JOBS = {
    **{mode: lambda each, mode=mode: Simulated(each, each.size, mode) for mode in MODES},
    "pocl": lambda benchmark: Native(benchmark, benchmark.size, "Portable"),
    "oclgrind": lambda benchmark: Native(benchmark, benchmark.oclgrind_size, "Oclgrind"),
    "numpy": Reference,
}
# Each of these takes all its rounds at once.
MEASUREMENTS = {
    **{f"{mode}-interrupted": functools.partial(interrupted, mode=mode) for mode in MODES},
    "grid": tenfold_grid,
    "timed-memory": timed_memory,
    "threads": two_threads,
    "wave": one_wave,
}

if __name__ == "__main__":
    match sys.argv[1:]:
        case [kernel, job] if kernel in BENCHMARKS and job in JOBS:
            serve_rounds(JOBS[job](BENCHMARKS[kernel]))
        case [kernel, measurement] if kernel in BENCHMARKS and measurement in MEASUREMENTS:
            serve(lambda _: MEASUREMENTS[measurement](BENCHMARKS[kernel]))
        case _:
            kernels, measurements = " ".join(BENCHMARKS), " ".join(JOBS | MEASUREMENTS)
            sys.exit(f"{__doc__}\nKernels: {kernels}\nMeasurements: {measurements}")
