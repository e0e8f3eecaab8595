"""Time both sides of a comparison, by a run of each alone on empty caches."""

from dataclasses import replace

from gcnsim.api.module import Kernel
from gcnsim.compare.pair import Pair, SharedInput, Side
from gcnsim.compare.results.failures import of_fault
from gcnsim.compare.verdict import Verdict
from gcnsim.device.run import Run
from gcnsim.errors import KernelFault


def with_timing(verdict: Verdict, given: SharedInput, other: Kernel) -> Verdict:
    pair = Pair(given, other)
    original = _timed(verdict.original, pair.first(check=False, count=False))
    try:
        second = verdict.other and _timed(verdict.other, pair.second(check=False, count=False))
    except KernelFault as fault:  # which only the model's order of waves brings out
        divergence = verdict.divergence or of_fault(fault)
        return replace(verdict, divergence=divergence, original=original, other=None)
    return replace(verdict, original=original, other=second)


def _timed(run: Run, side: Side) -> Run:
    timed = side.run()
    return replace(run, cycles=timed.cycles, timing=timed.timing)
