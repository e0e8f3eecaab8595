"""Repeat Dyninst's experiment: trace a kernel through a mailbox that a host thread polls.

Trampolines in vadd.S spill to scratch and call a library, which imports the mailbox. Dyninst first
gave every kernel 112 SGPRs, and later only the 48 that its trampolines need.
"""

import threading
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import protocol
from tabulate import tabulate

import gcnsim

HERE = Path(__file__).parent


@contextmanager
def host_thread():
    """Poll the mailbox meanwhile, and yield a count of the calls from each site."""
    sites, done = Counter(), threading.Event()

    def poll():
        while not done.wait(1e-5):
            sites.update(protocol.serve())

    (thread := threading.Thread(target=poll)).start()
    try:
        yield sites
    finally:
        done.set()
        thread.join()


def measure(original, kernel, n):
    a, b = np.random.default_rng(n).random((2, n), np.float32)
    c, shape = np.zeros(n, np.float32), {"grid": n // 64, "block": 64}
    with host_thread():
        verdict = gcnsim.compare(original, kernel, a, b, c, n, **shape)
    with host_thread() as sites:
        run = kernel.launch(a, b, c, n, **shape, timing=gcnsim.Machine())
    assert np.array_equal(c, a + b)
    occupancy = run.timing.occupancy.waves_per_simd
    return sites.total(), occupancy, run.cycles, verdict


if __name__ == "__main__":
    original = gcnsim.load(HERE / "vadd.S")["vadd"]
    kernels = {"original": original}
    for grant in 112, 48:
        sources = HERE / "vadd.S", HERE / "library.cl"
        module = gcnsim.load(*sources, options=[f"-DGRANT={grant}"], symbols=protocol.symbols)
        kernels[f"{grant} SGPRs"] = module["vadd"]
    rows = [
        (name, n, *measure(original, kernel, n))
        for name, kernel in kernels.items()
        for n in (64, 256, 512)
    ]
    print(tabulate(rows, ["Kernel", "N", "Calls", "Waves a SIMD", "Cycles", "Verdict"], intfmt=","))
