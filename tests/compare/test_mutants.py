"""Overwrite a register from inside inserted code, and hold lockstep against a plain run."""

import io
import random

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

import gcnsim
import instrument
from gcnsim import isa
from tests.instrument.clobbering import Inserting
from tests.instrument.harness import listing
from tests.support import random_programs
from tests.support.kernels import opencl

pytestmark = pytest.mark.sampled

SHAPE = random_programs.SHAPE
NOP = isa.build("s_nop", 13)


def nops_in_each_block(kernel):
    for block in kernel.blocks:
        kernel.insert(block.entry, instrument.Code([isa.build("s_waitcnt", 0), NOP]))


def nops_that_run(kernel, program):
    counts = kernel.launch(*program.arguments(), **SHAPE, count=True).counts
    return [pc for pc, each in listing(kernel).items() if each == NOP and pc in counts]


def mutant(kernel, nops, generator):
    """One of the inserted nops becomes a write. Gives its address too."""
    pc = generator.choice(nops)
    file = generator.choice("sv")
    victim = isa.Register(file, generator.randrange(12))
    data = bytearray(kernel.code.data)
    (offset,) = ELFFile(io.BytesIO(data)).address_offsets(pc)
    data[offset : offset + 4] = isa.encode(isa.build(f"{file}_mov_b32", victim, 37))
    return gcnsim.load(data)[kernel.name], pc


def result_of(kernel, program):
    arguments = program.arguments()
    try:
        kernel.launch(*arguments, **SHAPE, max_instructions=1_000_000)
    except gcnsim.KernelFault:
        return None
    return arguments[-1]


@pytest.mark.parametrize(("seed", "level"), [(100, "-O2"), (101, "-O0")])
def test_every_harmful_mutant_is_blamed(seed, level):
    program = random_programs.generate(seed)
    module = opencl(random_programs.source_of([program]), level, *random_programs.OPTIONS)
    original = module[program.name]
    patched = instrument.apply(module, Inserting(nops_in_each_block))[program.name]
    expected, generator, blamed = result_of(original, program), random.Random(seed), []
    nops = nops_that_run(patched, program)
    for _ in range(12):
        other, pc = mutant(patched, nops, generator)
        verdict = gcnsim.compare(original, other, *program.arguments(), **SHAPE, check=False)
        assert verdict.lockstep
        if verdict.equivalent:
            assert np.array_equal(result_of(other, program), expected)
        else:
            assert verdict.divergence.culprit_pc == pc, verdict
            blamed.append(other)
    assert any(not np.array_equal(result_of(each, program), expected) for each in blamed)
