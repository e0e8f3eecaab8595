"""Instrument a divergent kernel, and hold the result against the original and against NumPy."""

import sys
from pathlib import Path

import numpy as np

import gcnsim
import instrument

module = gcnsim.load(Path(__file__).with_name("divergent.s"))
original = module["divergent"]
sound = True

for n in (64, 128, 256, 512):
    patched = instrument.apply(module, "block-count")["divergent"]  # its counters start at zero
    a, b = np.random.default_rng(n).random((2, n), np.float32)
    c, patched_c = np.zeros((2, n), np.float32)
    shape = {"grid": n // 64, "block": 64}

    verdict = gcnsim.compare(original, patched, a, b, c, n, **shape)
    executed = original.launch(a, b, c, n, **shape, count=True).counts
    report = instrument.report(patched, patched.launch(a, b, patched_c, n, **shape))

    adds = np.array_equal(c, a + b) and np.array_equal(patched_c, a + b)
    agrees = all(block.count == executed.get(block.pc, 0) for block in report.blocks)
    print(f"N = {n}: {verdict}")
    print(f"C == A + B: {adds}; block counts equal the simulator's own: {agrees}")
    print(report, end="\n\n")
    sound &= verdict.equivalent and adds and agrees

sys.exit(0 if sound else 1)
