"""Comparing by results, whether or not the two kernels could go in lockstep."""

from gcnsim.compare.pair import SharedInput
from gcnsim.compare.results.separately import compare_separately
from gcnsim.engine.observer import Observer


def by_results(original, other, *arguments, **options):
    given = SharedInput(original, arguments, {"grid": 1, "block": 64} | options)
    return compare_separately(given, other, (Observer(), Observer()))


def outcome(verdict):
    """The verdict in a word or two, such as "equivalent" or "inconclusive memory"."""
    if verdict.equivalent:
        return "equivalent"
    return "inconclusive " * verdict.inconclusive + verdict.divergence.kind
