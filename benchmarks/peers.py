"""Time gcnsim beside PoCL and Oclgrind, on the same OpenCL source and one thread each.

    python benchmarks/peers.py

Needs pyopencl, and Debian's pocl-opencl-icd and oclgrind. Every result is checked against NumPy.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[1] / "examples"
ONE_THREAD = {"POCL_MAX_PTHREAD_COUNT": "1", "OCLGRIND_NUM_THREADS": "1"}
REPEATS = 7  # of which the best counts; Oclgrind takes a minute, and runs once


def sgemm(n=256):
    a, b = np.random.default_rng(0).random((2, n, n), np.float32)
    arguments = a, b, np.zeros_like(a), np.int32(n)
    return arguments, (n // 16, n // 16), (16, 16), 2, a.astype(float) @ b


def nbody(n=2048, softening=0.01):
    bodies = np.random.default_rng(0).random((n, 4), np.float32)
    offsets = bodies[None, :, :3].astype(float) - bodies[:, None, :3]
    weights = bodies[:, 3] * ((offsets**2).sum(axis=2) + softening) ** -1.5
    expected = np.pad((offsets * weights[..., None]).sum(axis=1), [(0, 0), (0, 1)])
    arguments = bodies, np.zeros_like(bodies), np.int32(n), np.float32(softening)
    return arguments, (n // 256,), (256,), 1, expected


JOBS = {job.__name__: job for job in (sgemm, nbody)}


def best_time(launch, repeats):
    def once():
        start = time.perf_counter()
        launch()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def verify(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


def on_gcnsim(name):
    import gcnsim

    arguments, grid, block, output, expected = JOBS[name]()
    kernel = gcnsim.load(EXAMPLES / f"{name}.cl")[name]

    def launch():
        return kernel.launch(*arguments, grid=grid, block=block, threads=1)

    instructions = launch().instructions
    verify(arguments[output], expected)
    return best_time(launch, REPEATS), instructions


def on_opencl(name, platform_name, repeats):
    import pyopencl as cl

    arguments, grid, block, output, expected = JOBS[name]()
    (platform,) = (each for each in cl.get_platforms() if platform_name in each.name)
    queue = cl.CommandQueue(cl.Context(platform.get_devices()[:1]))
    program = cl.Program(queue.context, (EXAMPLES / f"{name}.cl").read_text()).build()
    kernel, flags = cl.Kernel(program, name), cl.mem_flags.COPY_HOST_PTR
    passed = [cl.Buffer(queue.context, flags, hostbuf=a) if a.ndim else a for a in arguments]
    seconds = best_time(lambda: kernel(queue, grid, block, *passed, g_times_l=True).wait(), repeats)
    cl.enqueue_copy(queue, arguments[output], passed[output])
    verify(arguments[output], expected)
    return seconds


def in_own_process(name, platform_name, repeats, *wrapper):
    command = [*wrapper, sys.executable, __file__, name, platform_name, str(repeats)]
    return float(subprocess.check_output(command, env=os.environ | ONE_THREAD))


def main():
    print("| Kernel | gcnsim | Wave-instructions a second | PoCL | Oclgrind", end="")
    print(" | gcnsim / PoCL | Oclgrind / gcnsim |\n" + "|---" * 7 + "|")
    for name in JOBS:
        ours, instructions = on_gcnsim(name)
        pocl = in_own_process(name, "Portable", REPEATS)
        oclgrind = in_own_process(name, "Oclgrind", 1, "oclgrind")
        print(
            f"| {name} | {ours * 1e3:.1f} ms | {instructions / ours / 1e6:.0f} million"
            f" | {pocl * 1e3:.1f} ms | {oclgrind:.1f} s"
            f" | {ours / pocl:.1f} | {oclgrind / ours:,.0f} |"
        )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(on_opencl(sys.argv[1], sys.argv[2], int(sys.argv[3])))
    else:
        main()
