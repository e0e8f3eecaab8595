"""Compare by results: run each kernel alone, and trace a difference back to its cause."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from gcnsim.api.module import Kernel
from gcnsim.compare.pair import FinishedSide, SharedInput, Side
from gcnsim.compare.results.anonymous import LAID_OUT_DIFFERENTLY, may_start_unlike
from gcnsim.compare.results.failures import of_fault, with_finding
from gcnsim.compare.results.final_state import Difference, first_difference
from gcnsim.compare.results.findings import FindingMatcher
from gcnsim.compare.results.heaps import has_changed_heap, has_results_in_heap, in_heap
from gcnsim.compare.results.slicing.culprit import can_replay, with_culprit
from gcnsim.compare.results.stores import LastStore, StoreLog, host_address
from gcnsim.compare.results.writes import AlteredPair, OneSided, WriteMasks, one_sided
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
_FREED = "that may be memory that was freed, or is malloc's own"
_PADDING = "those bytes may be a structure's padding; an array with a structured dtype would tell"
_NO_EFFECT = Divergence(
    kind="no-effect",
    message="the original changes no memory, prints nothing and calls no service, so this launch"
    " shows nothing\n"
    + labelled("fix", "give it inputs that it does something with, and outputs that do not\n")
    + labelled("", "hold its results already, as they do after an earlier launch"),
)


def compare_separately(
    given: SharedInput, other: Kernel, observers: tuple[Observer, Observer], seeks_culprit: bool
) -> Verdict:
    """Compare by results. `observers` watch the run of each side that the verdict gives."""
    pair = AlteredPair(given, other, ())
    first, second = pair.first(), pair.second()
    masks = WriteMasks(first.memory), WriteMasks(second.memory)
    findings = FindingMatcher(first.launch.kernel, second.launch.kernel)
    expected = first.run_alone(observers[0], masks[0])
    try:
        actual = second.run_alone(observers[1], masks[1], after=expected.run)
    except KernelFault as fault:
        finding = findings.new(expected.run, fault.findings)
        failure = with_finding(of_fault(fault), finding and finding.divergence)
        return Verdict(divergence=failure, original=expected.run, other=None)

    finding = findings.new(expected.run, actual.run.findings)
    difference = _in_results(given, pair, expected, actual)
    seeks_culprit = seeks_culprit and can_replay(first.memory)
    if seeks_culprit and difference and difference.addresses and not difference.doubt:
        stores = difference.addresses, difference.workgroups
        difference = Difference(with_culprit(difference.divergence, pair, *stores))
    if not difference and (altered := [*one_sided(masks, first, pair.counterparts)]):
        difference = _in_writes(given, other, altered, expected.run)
    if difference and finding and (finding.doubt or not difference.doubt):
        found = difference._replace(divergence=with_finding(difference.divergence, finding[0]))
        return _verdict(found, expected, actual)
    if not (finding or difference or _has_effect(given, expected)):
        return Verdict(
            divergence=_NO_EFFECT, original=expected.run, other=actual.run, inconclusive=True
        )
    return _verdict(finding or difference, expected, actual)


def _verdict(found: Difference | None, expected: FinishedSide, actual: FinishedSide) -> Verdict:
    divergence, doubt = (found.divergence, found.doubt) if found else (None, None)
    if divergence and doubt:
        divergence = extended(divergence, labelled("but", doubt))
    return Verdict(
        divergence=divergence, original=expected.run, other=actual.run, inconclusive=bool(doubt)
    )


def _has_effect(given: SharedInput, side: FinishedSide) -> bool:
    running = side.running
    return bool(
        side.calls
        or running.host.own_stdout
        or running.device.differs_from_its_source()
        or has_changed_heap(running, given.original.module.device.heap)
    )


def _in_results(
    given: SharedInput, pair: AlteredPair, expected: FinishedSide, actual: FinishedSide
) -> Difference | None:
    """Return how two runs differ in what they leave, with the cause and any reason for doubt."""
    if difference := first_difference(expected, actual, pair.counterparts):
        doubt = difference.doubt or _dependence_on_schedule(given, pair.altered, expected)
        if not doubt and may_start_unlike(pair.counterparts):
            doubt = LAID_OUT_DIFFERENTLY
    elif has_results_in_heap(expected.running):
        difference, doubt = in_heap(expected.running, actual.running, pair.counterparts), _FREED
    if not difference:
        return None
    return _with_stores(difference, pair, expected.run)._replace(doubt=doubt)


def _in_writes(
    given: SharedInput, other: Kernel, altered: list[OneSided], run: Run
) -> Difference | None:
    """Return how the two differ if the bytes that only one writes hold something else."""
    pair = AlteredPair(given, other, altered)
    try:
        expected = pair.first(check=False, count=False).run_alone(after=run)
    except KernelFault:  # so some of these are its input, which it cannot do without
        half = len(altered) // 2
        parts = [altered[:half], altered[half:]] if half else []
        return next(filter(None, (_in_writes(given, other, part, run) for part in parts)), None)
    try:
        actual = pair.second(check=False, count=False).run_alone(after=expected.run)
    except KernelFault as fault:
        found: Difference | None = Difference(of_fault(fault))
    else:
        found = _in_results(given, pair, expected, actual)
    if not found:
        return None
    cause = next((each for each in altered if each.name == found.divergence.buffer), altered[0])
    if cause.may_be_padding and not found.doubt:
        certain = [each for each in altered if not each.may_be_padding]
        found = found._replace(doubt=_PADDING)
        if certain and (better := _in_writes(given, other, certain, run)):
            return better
    message = (
        f"only the {'original' if cause.by_original else 'second kernel'} stores to some bytes of"
        f" {cause.name}, which held the same values already\n"
        f"with those bytes changed beforehand, {found.divergence.message}"
    )
    return found._replace(divergence=replace(found.divergence, message=message))


def _dependence_on_schedule(
    given: SharedInput, altered: Sequence[OneSided], expected: FinishedSide
) -> str | None:
    same = [each._replace(addresses=(each.addresses[0],) * 2) for each in altered]
    pair = AlteredPair(given.of_the_original(), given.original, same)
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


def _with_stores(difference: Difference, pair: AlteredPair, expected: Run) -> Difference:
    """Run both again, watching the first byte that differs, and add the stores to it."""
    if difference.addresses is None:
        return difference
    divergence, workgroups = difference.divergence, list[int]()
    sides = (pair.first, "first", "original_pc"), (pair.second, "second", "pc")
    for (new_side, label, field), address in zip(sides, difference.addresses, strict=True):
        side = new_side(check=False, threads=1)
        places = side.launch.places
        if store := _last_store(side, address, expected):
            pc = {field: places.relative(store.pc)}
            divergence = extended(divergence, *store.lines(label, places), **pc)
            workgroups.insert(0, store.workgroup)
        else:
            divergence = extended(divergence, labelled(label, "stores nothing there"))
    return difference._replace(divergence=divergence, workgroups=tuple(workgroups))


def _last_store(side: Side, address: int, expected: Run) -> LastStore | None:
    host = host_address(side.memory, address)
    log = StoreLog(range(host, host + 1))
    with contextlib.suppress(KernelFault):  # the run that ended well may have had more threads
        side.run_alone(log, after=expected)
    return log.last_store(host)
