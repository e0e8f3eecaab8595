"""Compare without a map: run each kernel alone, and trace a difference back to its store."""

import contextlib

from gcnsim.api.module import Kernel
from gcnsim.compare.pair import FinishedSide, Pair, SharedInput, Side
from gcnsim.compare.results.failures import new_finding, of_fault, with_finding
from gcnsim.compare.results.final_state import Difference, first_difference
from gcnsim.compare.results.heaps import has_results_in_heap, in_heap
from gcnsim.compare.results.stores import StoreLog, host_address
from gcnsim.compare.verdict import Divergence, Verdict, extended
from gcnsim.device.reports.places import labelled
from gcnsim.device.run import Run
from gcnsim.engine.execute.dispatch import Schedule
from gcnsim.engine.observer import Observer
from gcnsim.errors import KernelFault

_OTHER_SCHEDULES = {
    "the last workgroup and wave go first": Schedule(backwards=True),
    "waves take turns at every instruction": Schedule(turn=1, window=16),
}


def compare_separately(
    given: SharedInput, other: Kernel, observers: tuple[Observer, Observer]
) -> Verdict:
    """Compare by results. `observers` watch the run of each side that the verdict gives."""
    pair = Pair(given, other)
    first, second = pair.first(), pair.second()
    expected = first.run_alone(observers[0])
    try:
        actual = second.run_alone(observers[1], after=expected.run)
    except KernelFault as fault:
        failure = with_finding(of_fault(fault), new_finding(expected.run, fault.findings))
        return Verdict(divergence=failure, original=expected.run, other=None)

    divergence = new_finding(expected.run, actual.run.findings)
    difference, doubt = _difference_and_doubt(given, pair, expected, actual)
    inconclusive = False
    if difference and not (doubt and divergence):  # a new finding is certain
        traced = _with_stores(difference, pair, expected.run)
        if doubt:
            divergence, inconclusive = extended(traced, labelled("but", doubt)), True
        else:
            divergence = with_finding(traced, divergence)
    return Verdict(
        divergence=divergence, original=expected.run, other=actual.run, inconclusive=inconclusive
    )


def _difference_and_doubt(
    given: SharedInput, pair: Pair, expected: FinishedSide, actual: FinishedSide
) -> tuple[Difference | None, str | None]:
    if difference := first_difference(expected, actual, pair.counterparts):
        return difference, _dependence_on_schedule(given, expected)
    sides = expected.running, actual.running, pair.counterparts
    if has_results_in_heap(*sides):
        return in_heap(*sides), "that may be memory that was freed, or is malloc's own"
    return None, None


def _dependence_on_schedule(given: SharedInput, expected: FinishedSide) -> str | None:
    pair = Pair(given.of_the_original(), given.original)
    for condition, schedule in _OTHER_SCHEDULES.items():
        side = pair.second(check=False, count=False, threads=1)
        try:
            result = side.run_alone(after=expected.run, schedule=schedule)
        except KernelFault as fault:
            if fault.kind == "hang":  # a kernel may count on workgroups starting in order
                continue
            return f"the original itself ends in a {fault.kind} if {condition}"
        if difference := first_difference(expected, result, pair.counterparts):
            where = difference.divergence.buffer or f"its {difference.divergence.kind}"
            return f"the original differs from itself, in {where}, if {condition}"
    return None


def _with_stores(difference: Difference, pair: Pair, expected: Run) -> Divergence:
    """Run both again, watching the first byte that differs, and add the stores to it."""
    if difference.addresses is None:
        return difference.divergence
    here, there = difference.addresses
    original_pc, ours = _last_store(pair.first(check=False, threads=1), here, "first", expected)
    pc, theirs = _last_store(pair.second(check=False, threads=1), there, "second", expected)
    return extended(difference.divergence, *ours, *theirs, pc=pc, original_pc=original_pc)


def _last_store(
    side: Side, address: int, label: str, expected: Run
) -> tuple[int | None, list[str]]:
    host = host_address(side.memory, address)
    log = StoreLog(range(host, host + 1))
    with contextlib.suppress(KernelFault):  # the run that ended well may have had more threads
        side.run_alone(log, after=expected)
    if store := log.last_store(host):
        return side.launch.places.relative(store.pc), store.lines(label, side.launch.places)
    return None, [labelled(label, "stores nothing there")]
