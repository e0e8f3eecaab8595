"""Seeded random OpenCL C kernels, each of which has exactly one right answer.

    program = generate(seed)
    path.write_text(source_of([program]))
    arguments = program.arguments()
    gcnsim.load(path, options=OPTIONS)[program.name].launch(*arguments, **SHAPE)

The last argument receives the final value of every variable, in a row for each work-item.

Nothing is left to the implementation: variables are initialised, expressions have no side effects,
signed arithmetic is done unsigned, divisors and indices are guarded, loops are bounded, floats see
only correctly rounded operations, and no NaN shows its sign or payload.
"""

import random
from dataclasses import dataclass

import numpy as np

from tests.support.random_programs.inputs import BLOCK, GRID, reals, words
from tests.support.random_programs.statements import Statements

SHAPE = {"grid": GRID, "block": BLOCK}
OPTIONS = ("-cl-fp32-correctly-rounded-divide-sqrt", "-w")

_PRELUDE = """\
#pragma OPENCL FP_CONTRACT OFF
#define NOINLINE __attribute__((noinline))
#define FLOAT_BITS(x) (as_uint(x) | -(uint)(x != x))  // every NaN is all ones
#define DOUBLE_BITS(x) (as_ulong(x) | -(ulong)(x != x))
"""


@dataclass(frozen=True)
class Program:
    seed: int
    name: str  # of the kernel
    text: str
    results: tuple[str, ...]  # the variable in each column of the last argument

    def arguments(self):
        generator = np.random.default_rng(self.seed)
        inputs = words(generator), reals(generator, np.float32), reals(generator, np.float64)
        return [*inputs, np.zeros((GRID * BLOCK, len(self.results)), np.uint64)]


def generate(seed, size=4):
    """A kernel of about `size` statements, and the functions that it calls."""
    writer = Statements(random.Random(seed), f"p{seed}")
    lines = writer.struct() if writer.chance(0.4) else []
    types = [writer.any_type() for _ in range(2 + size // 3)]
    for _ in range(writer.random.choice([0, 1, 1, 2])):
        lines += writer.function(writer.random.choice(types), max(1, size // 3))
    kernel, results = writer.kernel(types, size)
    return Program(seed, writer.prefix, "\n".join([*lines, *kernel, ""]), tuple(results))


def source_of(programs):
    """One file for several programs, which spares the compilers' start-up."""
    return "\n".join([_PRELUDE, *(program.text for program in programs)])
