"""Seed miscompiles into -O2 builds, and count those that a comparison with -O0 traces rightly.

\b
    python -m benchmarks.miscompiles                        all parts
    python -m benchmarks.miscompiles --part programs --seed 17 --count 1 --verbose
    python -m benchmarks.miscompiles --part llvm            prints the verdicts on real ones

tests/support/miscompiles.py has the method. Needs the `test` extra, and clang-19 for `llvm`.
"""

import statistics
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import click

import gcnsim
from gcnsim.toolchain import compile_source
from tests.programs.differential import MISCOMPILED
from tests.support.miscompiles import example_subjects, miscompiles, random_subject
from tests.support.random_programs import OPTIONS, SHAPE, generate, source_of

PARTS = "programs", "examples", "llvm"
COLUMNS = {
    "instruction": "Culprit is the instruction",
    "line": "On its line",
    "elsewhere": "Elsewhere",
    "parts nearby": "No culprit, parts on its line",
    "parts elsewhere": "Parts elsewhere",
    "none": "Nothing",
}


def column_of(miscompile):
    if miscompile.score != "none" or miscompile.parting_score == "none":
        return miscompile.score
    return "parts elsewhere" if miscompile.parting_score == "elsewhere" else "parts nearby"


def print_table(groups):
    titles = ["", "Seeded", *COLUMNS.values(), "Median seconds", "Most"]
    print("\n|", " | ".join(titles), "|\n" + "|---" * len(titles) + "|")
    for name, found in groups.items():
        tally, seconds = Counter(column for column, _ in found), [each for _, each in found]
        times = f"{statistics.median(seconds):.1f}", f"{max(seconds):.1f}"
        row = [name, len(found), *(tally[each] for each in COLUMNS), *times]
        print("|", " | ".join(map(str, row)), "|")


def print_real_miscompiles():
    for (compiler, size, seed), bug in MISCOMPILED.items():
        program = generate(seed, size)
        with TemporaryDirectory() as folder:
            (path := Path(folder, "test.cl")).write_text(source := source_of([program]))
            kernels = [
                gcnsim.load(compile_source(path, [*OPTIONS, "-g", level], compiler))[program.name]
                for level in ("-O0", "-O2")
            ]
        verdict = gcnsim.compare(*kernels, *program.arguments(), **SHAPE, check=False)
        print(f"\nseed {seed}, {compiler}: {bug}\n{verdict}", flush=True)
        if line := not verdict and verdict.divergence.culprit_line:
            print(source.splitlines()[int(line.rpartition(":")[2]) - 1])


@click.command(help=__doc__)
@click.option("--part", "parts", multiple=True, type=click.Choice(PARTS), default=PARTS)
@click.option("--count", default=50, show_default=True, help="Random programs, with three each.")
@click.option("--seed", "first", default=1000, show_default=True, help="The first one's seed.")
@click.option("--lines/--no-lines", default=True, help="Whether to compile with -g.")
@click.option("--verbose", is_flag=True, help="Print each verdict.")
def main(parts, count, first, lines, verbose):
    groups = defaultdict(list)
    subjects = [("programs", random_subject(seed), 3) for seed in range(first, first + count)]
    subjects += [("examples", subject, 10) for subject in example_subjects()]
    for part, subject, each in subjects:
        for found in miscompiles(subject, first, each, lines) if part in parts else ():
            groups[part].append((column_of(found), found.seconds))
            if verbose or found.score == "elsewhere":
                print(f"{column_of(found)}: {subject.name} {found}", flush=True)
            if verbose:
                print(found.verdict, end="\n\n")
    if groups:
        print_table(groups)
    if "llvm" in parts:
        print_real_miscompiles()


if __name__ == "__main__":
    main()
