"""Break compiled kernels in one place each, and count the mutants that the checks catch.

\b
    python -m benchmarks.mutation                           all parts
    python -m benchmarks.mutation --part lint               the mutants of waits, with no launch
    python -m benchmarks.mutation --part synchronisation    fences, glc, invalidations, barriers

Needs the `test` and `triton` extras, and clang-19.
"""

from collections import Counter, defaultdict

import click

from benchmarks.mutation import synchronisation, waits
from benchmarks.mutation.synchronisation import DISPUTED, MATTERS, REDUNDANT

PARTS = "waits", "lint", "synchronisation"
IN_REGISTERS = "waits that also guard a register, not counted above"


def print_table(tallies):
    """A tally counts pairs of a verdict and whether the mutant was reported."""
    shown = [REDUNDANT, *[DISPUTED] * any(DISPUTED in key for key in tallies["all"])]
    titles = [title for each in shown for title in (each.capitalize(), "Of those, reported")]
    titles = ["Mutants of", "All", *titles, "The rest", "Caught", "Share"]
    print("\n|", " | ".join(titles), "|\n" + "|---" * len(titles) + "|")
    for title, tally in tallies.items():
        cells = [title, tally.total()]
        for verdict in (*shown, MATTERS):
            cells += [tally[verdict, False] + tally[verdict, True], tally[verdict, True]]
        share = f"{cells[-1] / cells[-2]:.1%}" if cells[-2] else ""
        print("|", " | ".join(map(str, [*cells, share])), "|")


def print_if_wrong(verdict, caught, mutant):
    if (verdict, caught) in ((MATTERS, False), (REDUNDANT, True)):
        print(f"{'reported though redundant' if caught else 'missed'}: {mutant}", flush=True)


def mutate_waits(programs, most, findings, target):
    by_group, by_change, overall = defaultdict(Counter), defaultdict(Counter), Counter()
    for subject in waits.subjects(programs, target):
        for mutant, caught in waits.outcomes(subject, most, findings):
            verdict = REDUNDANT if mutant.redundant else MATTERS
            change = f"`{mutant.original.mnemonic}` {mutant.change}"
            for tally in (by_group[subject.group], by_change[change], overall):
                tally[verdict, caught] += 1
            place = f"{subject.name}{mutant.pc:+#x} ({subject.group})"
            print_if_wrong(verdict, caught, f"{mutant.original} {mutant.change} at {place}")
    print_table(by_group | dict(sorted(by_change.items())) | {"all": overall})


def mutate_synchronisation(most):
    by_change, overall, in_registers = defaultdict(Counter), Counter(), Counter()
    for build in synchronisation.BUILDS:
        for mutant, caught in synchronisation.outcomes(build, most):
            tallies = by_change[mutant.change], overall
            for tally in [in_registers] if mutant.guards_register else tallies:
                tally[mutant.verdict, caught] += 1
            print_if_wrong(mutant.verdict, caught, f"{mutant} ({', '.join(build)})")
    print_table(dict(sorted(by_change.items())) | {"all": overall, IN_REGISTERS: in_registers})


@click.command(help=__doc__)
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS)
@click.option("--programs", default=8, show_default=True, help="Random programs.")
@click.option("--most", type=int, help="Run at most so many mutants of each kernel.")
@click.option("--target", default="gfx908", show_default=True, help="For waits and lint.")
def main(parts, programs, most, target):
    if "waits" in parts:
        mutate_waits(programs, most, waits.launched, target)
    if "lint" in parts:
        mutate_waits(programs, most, waits.linted, target)
    if "synchronisation" in parts:
        mutate_synchronisation(most)


if __name__ == "__main__":
    main()
