"""Say where two kernels' values part, and name a culprit if the evidence points at one line."""

from collections.abc import Iterable

from gcnsim.compare.pair import Pair
from gcnsim.compare.results.slicing.dependence import TracedValue
from gcnsim.compare.results.slicing.repair import Repair
from gcnsim.compare.results.slicing.search import Search
from gcnsim.compare.results.slicing.values import Likeness
from gcnsim.compare.verdict import Divergence, extended
from gcnsim.device.memory.buffers import Memory
from gcnsim.device.reports.places import labelled

_MOST_BYTES = 128 << 20  # of writable arrays, of which a search keeps four more copies


def can_replay(memory: Memory) -> bool:
    """Say whether a launch's memory can be copied and restored as often as a search needs."""
    return sum(each.size for each in memory.user_buffers if each.writable) <= _MOST_BYTES


def with_culprit(
    divergence: Divergence, pair: Pair, addresses: tuple[int, int], workgroups: Iterable[int]
) -> Divergence:
    """Follow a wrong byte back in the `workgroups` that stored it, and add what that shows."""
    for workgroup in dict.fromkeys(workgroups):
        search = Search(pair, addresses, workgroup)
        if not (repair := search.earliest_repair()):
            continue
        lines = _parting(search, repair, workgroup)
        if not (culprit := _culprit(search, repair)):
            doubt = labelled("", "the cause may lie before that, or in an instruction that uses it")
            return extended(divergence, *lines, doubt)
        theirs = search.theirs
        pc = theirs.pc(culprit)
        return extended(
            divergence,
            *lines,
            theirs.places.line("culprit", pc),
            culprit_pc=theirs.places.relative(pc),
            culprit_line=theirs.line(culprit),
        )
    return divergence


def _parting(search: Search, repair: Repair, workgroup: int) -> list[str]:
    """Word what the repair has shown."""
    ours, theirs, (value, right, *_) = search.ours, search.theirs, repair
    who = theirs.places.wave(workgroup, theirs.wave(value.step))
    if theirs.places.has_lanes(theirs.pc(value)):
        who += f" lane {value.lane}"
    own = theirs.row(value)[value.lane]
    if not right:
        fact, remedy = f"the condition is {bool(own)}".lower(), "its opposite"
    elif value.is_mask:
        fact, remedy = "the condition is not the original's", "the original's"
    else:
        expected = ours.row(right)[value.lane]
        fact, remedy = f"{value.register} = {own:#x}, and not {expected:#x}", "the original's value"
    return [
        theirs.places.line("parts", theirs.pc(value)),
        *([ours.places.line("from", ours.pc(right)) + "  in the original"] if right else []),
        labelled("", f"{who}: {fact}"),
        labelled("", f"with {remedy} there, this workgroup's results are right"),
    ]


def _culprit(search: Search, repair: Repair) -> TracedValue | None:
    """Return the first wrong value, unless the repair may only make up for a fault elsewhere."""
    ours, theirs, (value, right, *_) = search.ours, search.theirs, repair
    line = theirs.line(value)
    is_on_one_line = right and line and line == ours.line(right)
    if not is_on_one_line and search.their_slice.match(value).likeness > Likeness.NEAR:
        return None  # the original has this value too, so it may just be used in the wrong place
    if theirs.site(value.step).sources and len(theirs.inputs(value)) > 1:
        return None  # a load depends on more than its address, so a store may be at fault
    run = _unknown_run(search, value)
    lines = {theirs.line(each) for each in run} - {None}
    return run[-1] if len(lines or {theirs.pc(each) for each in run}) == 1 else None


def _unknown_run(search: Search, value: TracedValue) -> list[TracedValue]:
    """List a value and those behind it that the original never has, the farthest last.

    None of them could be repaired, so each is either wrong or the compiler's own way to the result.
    """
    theirs, part, run, seen = search.theirs, search.their_slice, [value], {value}
    for user in run:
        for each in theirs.inputs(user):
            is_new = each in part.user and each not in seen
            if is_new and part.is_absent(each) and theirs.site(each.step).instruction:
                run.append(each)
                seen.add(each)
    return run
