"""Seeded random OpenCL kernels that share memory. Even seeds are sound, and odd ones have a fault.

    program = generate(seed)
    gcnsim.load(path_of_its_text)[program.name].launch(*program.arguments(), **program.shape)

A kernel is a few steps such as real ones have: exchanges, reductions, scans and histograms. Each
step is sound by construction, and marks the places where one edit would make it race.
"""

import random
from dataclasses import dataclass

import numpy as np

from tests.support.random_races.steps import STEPS
from tests.support.random_races.writer import BARRIER, Writer


@dataclass(frozen=True)
class Program:
    seed: int
    name: str  # of the kernel
    text: str
    fault: str | None
    shape: dict
    buffers: tuple[tuple[int, bool], ...]  # each argument's dwords, and whether they start as zeros

    def arguments(self):
        generator = np.random.default_rng(self.seed)
        return [
            generator.integers(1 if zeros else 1 << 32, size=size, dtype=np.uint32).view(np.uint8)
            for size, zeros in self.buffers
        ]


def generate(seed):
    chance, name = random.Random(seed), f"p{seed}"
    writer = Writer(chance)
    for step in chance.choices(STEPS, k=chance.randint(2, 4)):
        step(writer)
    fault = None
    if seed % 2:
        kinds = sorted({each.kind for each in writer.faults})
        (kind,) = chance.choices(kinds, [3 if each == BARRIER else 1 for each in kinds])
        fault = chance.choice([each for each in writer.faults if each.kind == kind])
    text = writer.kernel(name, fault)
    return Program(seed, name, text, fault and fault.kind, writer.shape, tuple(writer.buffers))


def source_of(programs):
    """One file for several programs, which spares the compilers' start-up."""
    return "\n".join(f'#line 1 "{each.name}.cl"\n{each.text}' for each in programs)
