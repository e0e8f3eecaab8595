"""The rewriter that stands for other people's must be right itself. Plain launches show that."""

import dataclasses
import functools

import numpy as np
import pytest

import gcnsim
from gcnsim import isa
from gcnsim.isa import EXEC, SCC, Register
from tests.support import foreign, random_programs
from tests.support.foreign.elf import Binary
from tests.support.foreign.program import Program
from tests.support.kernels import assembly, opencl
from tests.support.random_programs import SHAPE

pytestmark = pytest.mark.sampled

PROGRAM = random_programs.generate(1)
SEEDS = range(8)


@functools.cache
def original(level):
    """Return the kernel, its results and the counts of its instructions."""
    source = random_programs.source_of([PROGRAM])
    kernel, arguments = opencl(source, level, *random_programs.OPTIONS)["p1"], PROGRAM.arguments()
    counts = kernel.launch(*arguments, **SHAPE, count=True).counts
    return kernel, arguments[-1], counts


@pytest.mark.parametrize("style", foreign.STYLES)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_sound_rewrite_has_the_same_results_and_no_finding(style, seed):
    kernel, expected, counts = original("-O2" if seed % 4 else "-O0")
    rewritten, arguments = foreign.rewrite(kernel, style, seed), PROGRAM.arguments()
    run = rewritten.kernel.launch(*arguments, *rewritten.extra_arguments(), **SHAPE, count=True)
    assert np.array_equal(arguments[-1], expected)
    assert run.instructions > sum(counts.values())
    assert {pc: run.counts[rewritten.copies[pc]] for pc in counts} == counts


def test_those_seeds_make_every_choice():
    kernel, *_ = original("-O2")
    choices = [foreign.rewrite(kernel, "springboard", seed).choices for seed in SEEDS]
    values = zip(*map(dataclasses.astuple, choices), strict=True)
    assert [len({*each}) for each in values] == [4, *[2] * 9]


@pytest.mark.parametrize("style", foreign.STYLES)
@pytest.mark.parametrize("kind", foreign.FAULTS)
def test_a_fault_is_where_the_record_says_and_can_do_harm(style, kind):
    kernel, expected, counts = original("-O2")

    def does_harm(seed):
        broken, arguments = foreign.rewrite(kernel, style, seed, kind, counts), PROGRAM.arguments()
        image = broken.kernel.code.image(0, lambda _: 0)
        *_, (_, last, _) = isa.disassemble(image[broken.fault.pcs.start : broken.fault.pcs.stop])
        assert (last.flow is isa.Flow.NEXT) == (kind in foreign.CLOBBERS)
        given = *arguments, *broken.extra_arguments()
        try:
            broken.kernel.launch(*given, **SHAPE, check=False, max_instructions=100_000)
        except gcnsim.KernelFault:
            arguments[-1] = None
        assert np.array_equal(arguments[-1], expected) or not broken.fault.is_dead
        return not np.array_equal(arguments[-1], expected)

    assert any(map(does_harm, range(8))) == (kind != "m0")  # which this kernel never reads


@pytest.mark.parametrize(
    ("body", "register", "is_dead"),
    [
        ("s_mov_b32 s4, 0\ns_mov_b32 s5, s4", Register("s", 4), True),
        ("s_cbranch_scc0 1\ns_mov_b32 s4, 0\ns_mov_b32 s5, s4", Register("s", 4), False),
        ("s_cbranch_scc0 0", SCC, False),
        ("v_mov_b32 v1, 0", EXEC, False),
        ("v_mov_b32 v1, 0\nv_mov_b32 v2, v1", Register("v", 1), True),
        ("s_mov_b64 exec, 1\nv_mov_b32 v1, 0\nv_readlane_b32 s0, v1, 1", Register("v", 1), False),
        ("v_writelane_b32 v1, 0, 0\nv_mov_b32 v2, v1", Register("v", 1), False),
    ],
)
def test_only_a_write_of_all_that_was_clobbered_makes_a_register_dead(body, register, is_dead):
    kernel = assembly(f"{body}\ns_endpgm\n.size k, . - k")
    program = Program(Binary(kernel.code.data), kernel.info.entry)
    assert program.is_dead(kernel.info.entry, register) == is_dead
