"""Instruments random programs, and holds each result against its original in lockstep.

    python -m tests.instrument.random_programs --count 500

Files of programs take turns through the compilers, levels, scratch modes and targets. A failure is
printed with its seed.
"""

import itertools
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click

import gcnsim
import instrument
from tests.instrument import clobbering
from tests.instrument.oracle import verified
from tests.programs.differential import builds
from tests.support.random_programs import SHAPE, generate, source_of

PROGRAMS_A_FILE = 10
CLOBBER = "clobber"


def tool_called(name, target):
    if name == CLOBBER:
        probe = clobbering.what_the_convention_allows(has_agprs=target != "gfx803")
        return clobbering.before_every_instruction(probe)
    return name


def failures(programs, module, tool):
    patched = instrument.apply(module, tool_called(tool, module.objects[0].target.processor))
    for program in programs:
        try:
            verified(module[program.name], patched[program.name], *program.arguments(), **SHAPE)
        except AssertionError as error:
            yield program.seed, error


@click.command(help=__doc__)
@click.option("--count", default=100, show_default=True, help="Programs to run.")
@click.option("--first", default=0, show_default=True, help="The first one's seed.")
@click.option("--size", default=1, show_default=True, help="Statements in a kernel, roughly.")
@click.option("--tool", "tools", multiple=True, default=[*instrument.TOOLS, CLOBBER])
@click.option("--level", "levels", multiple=True, default=["-O0", "-O1", "-O2", "-O3"])
@click.option("--target", "targets", multiple=True, default=["gfx908"], show_default=True)
def main(count, first, size, tools, levels, targets):
    started, failed = time.process_time(), 0
    files = range(first, first + count, PROGRAMS_A_FILE)
    with TemporaryDirectory() as folder:
        for start, build in zip(files, itertools.cycle(builds(levels=levels, targets=targets))):
            seeds = range(start, min(start + PROGRAMS_A_FILE, first + count))
            programs, path = [generate(seed, size) for seed in seeds], Path(folder, "programs.cl")
            path.write_text(source_of(programs))
            module = gcnsim.load(build.compile(path))
            for tool in tools:
                for seed, error in failures(programs, module, tool):
                    failed += 1
                    click.echo(f"seed {seed}, {build}, {tool}: {error!r:.2000}")
            seconds = time.process_time() - started
            click.echo(f"{seeds.stop - first} programs: {failed} failures, {seconds:.0f} s")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
