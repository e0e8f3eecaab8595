"""Seed faults through a rewriter that leaves no map, and count those that `compare` blames rightly.

\b
    python -m benchmarks.rewriters                          both parts
    python -m benchmarks.rewriters --part programs --seed 17 --count 1 --verbose
    python -m benchmarks.rewriters --part libraries --kernel csrsv

Each seed gives a sound rewrite and a broken one. tests/support/foreign/trials.py has the method.
Needs the `test` extra, and for the libraries what tests/support/libraries.py says.
"""

from collections import Counter, defaultdict
from pathlib import Path
from unittest import mock

import click
import pytest

import gcnsim
from gcnsim.codeobject.names import short_name
from tests.support import foreign
from tests.support.foreign.trials import SOUND, Subject, UnsteadyError, random_subject, trials

PARTS = "programs", "libraries"
LIBRARY_TESTS = "test_rocrand.py", "test_rocsparse.py", "test_rocsparse_solvers.py"
COLUMNS = [
    *("harmful", "harmful blamed", "harmful called equivalent"),
    *("harmless", "harmless reported", "latent", "latent reported", "sound", "sound in lockstep"),
]


class Scores:
    """Runs trials, prints each miss, and keeps the tallies."""

    def __init__(self, verbose):
        self._verbose, self._tallies, self._skipped = verbose, defaultdict(Counter), Counter()

    def add(self, group, subject, seed):
        try:
            for trial in trials(subject, seed):
                family = "clobbers" if trial.kind in foreign.CLOBBERS else "branches"
                rows = [f"{group}, {trial.style}", trial.kind, "all"]
                for row in rows + [f"all {family}"] * (trial.kind != SOUND):
                    self._tallies[row] += trial.tally
                if trial.miss:
                    print(f"{trial.miss}: {trial}", flush=True)
                if trial.miss and self._verbose:
                    print(trial.rewritten.choices, trial.verdict, "", sep="\n", flush=True)
        except (foreign.UnsupportedError, UnsteadyError) as error:
            self._skipped[f"{subject.name}: {error}"] += 1

    def print(self):
        titles = ["", *map(str.capitalize, COLUMNS), "Share blamed"]
        print("\n|", " | ".join(titles), "|\n" + "|---" * len(titles) + "|")
        groups = sorted(row for row in self._tallies if "," in row)
        for row in (*groups, *foreign.FAULTS, "all clobbers", "all branches", "all"):
            tally = self._tallies[row]
            share = f"{tally['harmful blamed'] / tally['harmful']:.1%}" if tally["harmful"] else ""
            print("|", " | ".join(map(str, [row, *(tally[each] for each in COLUMNS), share])), "|")
        for reason, count in self._skipped.items():
            print(f"{count} left out, of {reason}")


def for_each_library_kernel(visit):
    """Run the libraries' tests, and call `visit` before the first launch of each kernel."""
    launch, seen = gcnsim.Kernel.launch, set()

    def visiting(kernel, *arguments, **options):
        if kernel.name not in seen:
            seen.add(kernel.name)
            visit(kernel, arguments, options)
        return launch(kernel, *arguments, **options)

    folder = Path(__file__).parents[1] / "tests" / "libraries"
    with mock.patch.object(gcnsim.Kernel, "launch", visiting):
        if pytest.main(["-qqsx", *(str(folder / each) for each in LIBRARY_TESTS)]):
            raise click.ClickException("a test of the libraries failed")


@click.command(help=__doc__)
@click.option("--part", "parts", multiple=True, type=click.Choice(PARTS), default=PARTS)
@click.option("--count", default=400, show_default=True, help="Seeds for the random programs.")
@click.option("--each", default=6, show_default=True, help="Seeds for each library kernel.")
@click.option("--seed", "first", default=0, show_default=True, help="The first seed.")
@click.option("--kernel", "wanted", default="", help="Only library kernels with this in the name.")
@click.option("--verbose", is_flag=True, help="Print the verdict of each miss.")
def main(parts, count, each, first, wanted, verbose):
    scores = Scores(verbose)

    def try_library_kernel(kernel, arguments, options):
        if wanted in (name := short_name(kernel.name)):
            subject = Subject(name, kernel, arguments, options)
            for seed in range(first, first + each):
                scores.add("libraries", subject, seed)

    if "programs" in parts:
        for seed in range(first, first + count):
            subject = random_subject(seed)
            scores.add(f"programs {subject.name.split()[1]}", subject, seed)
    if "libraries" in parts:
        for_each_library_kernel(try_library_kernel)
    scores.print()


if __name__ == "__main__":
    main()
