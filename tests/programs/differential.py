"""Holds the simulator against PoCL on random programs.

    python -m tests.programs.differential --count 2000

A disagreement is printed with its seed; `--first SEED --count 1 --keep FOLDER` gives its source.
Reduce it before suspecting the simulator: compilers have bugs too, and the known ones are below.
"""

import itertools
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

import gcnsim
from gcnsim.toolchain import compile_source
from tests.support import oracles, pocl
from tests.support.random_programs import OPTIONS, SHAPE, generate, source_of

COMPILERS = ("clang-19", "ziglang")
LEVELS = ("-O0", "-O2", "-O3")
SCRATCH_MODES = {
    "mubuf": (),
    "flat-scratch": ("-Xclang", "-target-feature", "-Xclang", "+enable-flat-scratch"),
}
_IMPOSSIBLE = {
    *(("mubuf", target) for target in ("gfx942", "gfx950")),
    ("flat-scratch", "gfx803"),
    ("clang-19", "gfx950"),
}
PROGRAMS_A_FILE = 50

_SHARED_TEST = "the tests i % 2 == 0 and i % 2 == 1 share one s_bitcmp0_b32"
# By compiler, size and seed. These still run and are printed, but do not fail the command.
MISCOMPILED = {
    # On x86 too. Fixed by https://github.com/llvm/llvm-project/pull/169120
    ("clang-19", 4, 1449): "InstCombine turns a vector loop's v = w - v into v = v - w",
    # Seen in the output of opt -passes=amdgpu-codegenprepare. LLVM 22 is right.
    ("clang-19", 1, 1077): "the 64-bit unsigned remainder of -1 is narrowed to 32 bits",
    ("clang-19", 1, 2198): "the 64-bit unsigned quotient of a negative char is narrowed to 7 bits",
    # Seen in the disassembly at -O2 and -O3.
    (
        "ziglang",
        4,
        31,
    ): "lanes that break out of a loop take a value from v15, which nothing writes",
    ("ziglang", 4, 224): "on one of two ways to a switch's default, an array's copy is left out",
    # Seen in the disassembly: v[i % 2] += x then writes both elements.
    **{(compiler, 4, seed): _SHARED_TEST for compiler in COMPILERS for seed in (46, 2686)},
    ("ziglang", 4, 381): _SHARED_TEST,
}


@dataclass(frozen=True)
class Build:
    compiler: str
    level: str
    scratch: str
    target: str = "gfx908"

    def __str__(self):
        return f"{self.target} {self.compiler} {self.level} {self.scratch}"

    def compile(self, path):
        require = oracles.package if self.compiler == "ziglang" else oracles.program
        require(self.compiler)
        options = [*OPTIONS, self.level, *SCRATCH_MODES[self.scratch]]
        options += ["-Xclang", "-fdenormal-fp-math-f32=ieee"] * (self.target == "gfx803")
        return compile_source(path, options, self.compiler, self.target)


def builds(compilers=COMPILERS, levels=LEVELS, modes=SCRATCH_MODES, targets=("gfx908",)):
    every = itertools.product(compilers, levels, modes, targets)
    return [
        Build(*each)
        for each in every
        if not _IMPOSSIBLE.intersection(itertools.combinations(each, 2))
    ]


class Batch:
    """Programs in one source file, and what PoCL makes of them."""

    def __init__(self, programs, path):
        self.programs, self.path = programs, path
        source = source_of(programs)
        path.write_text(source)
        # Unoptimised, so that PoCL cannot share a bug of LLVM's optimiser with our side.
        native = pocl.Program(source, [*OPTIONS, "-cl-opt-disable"])
        self._expected = {}
        for program in programs:
            arguments = program.arguments()
            native.launch(program.name, *arguments, **SHAPE)
            self._expected[program] = arguments[-1]

    def disagreements(self, module, check=False):
        """By seed, how the simulator's run of each program in `module` differs from PoCL's."""
        found = {
            program.seed: self._difference(program, module, check) for program in self.programs
        }
        return {seed: difference for seed, difference in found.items() if difference}

    def _difference(self, program, module, check):
        arguments = program.arguments()
        try:
            run = module[program.name].launch(*arguments, **SHAPE, threads=1, check=check)
        except gcnsim.KernelFault as fault:
            return str(fault)
        if run.findings:
            return str(run.findings[0])
        results, expected = arguments[-1], self._expected[program]
        wrong = np.argwhere(results != expected)
        if not len(wrong):
            return None
        item, column = wrong[0]
        return (
            f"{program.results[column]} of work-item {item} is {results[item, column]:#x},"
            f" and {expected[item, column]:#x} on PoCL; {len(wrong)} values differ"
        )


@click.command(help=__doc__)
@click.option("--count", default=100, show_default=True, help="Programs to run.")
@click.option("--first", default=0, show_default=True, help="The first one's seed.")
@click.option("--size", default=4, show_default=True, help="Statements in a kernel, roughly.")
@click.option("--compiler", "compilers", multiple=True, default=COMPILERS, show_default=True)
@click.option("--keep", type=click.Path(exists=True, file_okay=False), help="Save sources here.")
@click.option("--scratch", "modes", multiple=True, default=list(SCRATCH_MODES), show_default=True)
@click.option("--check", is_flag=True, help="A finding counts as a disagreement.")
@click.option("--target", "targets", multiple=True, default=["gfx908"], show_default=True)
def main(count, first, size, compilers, keep, modes, check, targets):
    chosen = builds(compilers, LEVELS, modes, targets)
    started, explained, unexplained = time.monotonic(), set(), set()
    with TemporaryDirectory() as temporary:
        for done in range(0, count, PROGRAMS_A_FILE):
            seeds = range(first, first + count)[done : done + PROGRAMS_A_FILE]
            path = Path(keep or temporary, f"seeds-{seeds[0]}-{seeds[-1]}.cl")
            batch = Batch([generate(seed, size) for seed in seeds], path)
            for build in chosen:
                module = gcnsim.load(build.compile(path))
                for seed, difference in batch.disagreements(module, check).items():
                    bug = MISCOMPILED.get((build.compiler, size, seed))
                    (explained if bug else unexplained).add(seed)
                    click.echo(f"seed {seed}, {build}: {bug or difference}")
            click.echo(
                f"{done + len(seeds)} programs in {len(chosen)} builds each:"
                f" {len(unexplained)} disagree, {len(explained)} miscompiled,"
                f" {time.monotonic() - started:.0f} s"
            )
    raise SystemExit(bool(unexplained))


if __name__ == "__main__":
    main()
