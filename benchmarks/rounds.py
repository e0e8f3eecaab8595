"""The method that all timed benchmarks share.

A shared machine has slow spells. So the sides of a comparison take turns, a ratio is formed within
each round, and the figure is the median of the rounds, with the lowest and the highest beside it.
"""

import statistics
import time

ROUNDS = 5


class Rounds(tuple):
    """A figure's value in each round."""

    def __truediv__(self, other):
        others = other if isinstance(other, Rounds) else [other] * len(self)
        return Rounds(ours / theirs for ours, theirs in zip(self, others, strict=True))

    @property
    def median(self):
        return statistics.median(self)

    def __format__(self, style):
        spread = f" ({min(self):{style}} to {max(self):{style}})" if len(self) > 1 else ""
        return format(self.median, style) + spread


def geometric_mean(figures):
    return Rounds(map(statistics.geometric_mean, zip(*figures, strict=True)))


def in_rounds(*measurements):
    """Call each in turn, `ROUNDS` times, and return the `Rounds` of what each gives."""
    rounds = [[measure() for measure in measurements] for _ in range(ROUNDS)]
    return [*map(Rounds, zip(*rounds, strict=True))]


def seconds_of(run, reset=lambda: None, clock=time.process_time):
    reset()
    start = clock()
    run()
    return clock() - start


def times_of(*runs, **options):
    return in_rounds(*(lambda run=run: seconds_of(run, **options) for run in runs))


def print_table(titles, rows, note=""):
    print("|", " | ".join(titles), "|\n" + "|---" * len(titles) + "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)
    print(f"\n{note}\n" if note else "")
