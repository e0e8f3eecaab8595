"""Comparing by results, whether or not the two kernels could go in lockstep."""

import gcnsim


def by_results(original, other, *arguments, **options):
    options = {"grid": 1, "block": 64} | options
    return gcnsim.compare(original, other, *arguments, lockstep=False, **options)


def outcome(verdict):
    """The verdict in a word or two, such as "equivalent" or "inconclusive memory"."""
    if verdict.equivalent:
        return "equivalent"
    return "inconclusive " * verdict.inconclusive + verdict.divergence.kind
