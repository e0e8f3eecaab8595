"""Turn what the checks have logged into the findings that the user sees."""

from dataclasses import replace
from typing import NamedTuple

from gcnsim.check.log import Answer, Log
from gcnsim.device.checking import Checking
from gcnsim.device.reports.places import Places, labelled, lanes_in
from gcnsim.device.run import Finding


class Findings(NamedTuple):
    """A launch's findings, in the order of the code."""

    reported: tuple[Finding, ...] = ()
    ignored: tuple[Finding, ...] = ()


def findings_in(log: Log, places: Places, checking: Checking) -> Findings:
    # Each of an instruction's steps may give the same answer.
    folded: dict[tuple[int, str, str, int], Answer] = {}
    for answer in sorted(log.answers(), key=lambda answer: answer.count):
        kind, _, related, _ = answer.explanation
        other = related[1].pc if related else 0
        if kind in checking.kinds:
            summary = "" if related else answer.explanation.summary
            folded[answer.site.pc, kind, summary, other] = answer
    reported, ignored = list[Finding](), list[Finding]()
    for _, answer in sorted(folded.items()):
        chosen = ignored if _is_ignored(answer, places, checking) else reported
        chosen.append(_finding(answer, places))
    if log.overflowed and reported:
        note = "some instructions have more findings of one kind than can be kept"
        reported[-1] = replace(reported[-1], message=f"{reported[-1].message}\n{note}")
    return Findings(tuple(reported), tuple(ignored))


def _is_ignored(answer: Answer, places: Places, checking: Checking) -> bool:
    kind, _, related, _ = answer.explanation
    pcs = {answer.site.pc}
    if related and kind.endswith("race"):  # either of its instructions may have come second
        pcs.add(related[1].pc)
    return any(
        ignore.covers(*places.in_object(each))
        for ignore in checking.ignores
        if ignore.kind == kind
        for pc in pcs
        for each in {pc, places.images.original_pc(pc)}
    )


def _finding(answer: Answer, places: Places) -> Finding:
    kind, summary, related, fix = answer.explanation
    who = places.wave(answer.workgroup, answer.wave)
    if answer.lanes:
        who += f" {lanes_in(answer.lanes)}"
    if answer.count > 1:
        who += f", and {answer.count - 1:,} more time{'s' if answer.count > 2 else ''}"
    lines = [summary, places.line("at", answer.site.pc), labelled("in", who)]
    if related:
        lines.append(places.line(related[0], related[1].pc))
    if fix:
        lines.append(labelled("fix", fix))
    return Finding(
        kind=kind,
        pc=places.relative(answer.site.pc),
        count=answer.count,
        related_pc=related and places.relative(related[1].pc),
        message="\n".join(lines),
    )
