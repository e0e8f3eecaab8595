"""Turn what the checks have logged into the findings that the user sees."""

from dataclasses import replace
from typing import NamedTuple

from gcnsim.check.log import Log, LogEntry
from gcnsim.device.checking import Checking
from gcnsim.device.reports.places import Places, labelled, lanes_in
from gcnsim.device.run import Finding


class Findings(NamedTuple):
    """A launch's findings, in the order of the code."""

    reported: tuple[Finding, ...] = ()
    ignored: tuple[Finding, ...] = ()


def findings_in(log: Log, places: Places, checking: Checking) -> Findings:
    # Several micro-ops of one instruction may report the same thing.
    folded: dict[tuple[int, str, str, int], LogEntry] = {}
    for entry in sorted(log.entries(), key=lambda entry: entry.count):
        kind, _, related, _ = entry.explanation
        other = related[1].pc if related else 0
        if kind in checking.kinds:
            summary = "" if related else entry.explanation.summary
            folded[entry.site.pc, kind, summary, other] = entry
    reported, ignored = list[Finding](), list[Finding]()
    for _, entry in sorted(folded.items()):
        chosen = ignored if _is_ignored(entry, places, checking) else reported
        chosen.append(_finding(entry, places))
    if log.overflowed and reported:
        note = "some instructions have more findings of one kind than can be kept"
        reported[-1] = replace(reported[-1], message=f"{reported[-1].message}\n{note}")
    return Findings(tuple(reported), tuple(ignored))


def _is_ignored(entry: LogEntry, places: Places, checking: Checking) -> bool:
    kind, _, related, _ = entry.explanation
    pcs = {entry.site.pc}
    if related and kind.endswith("race"):  # either of its instructions may have come second
        pcs.add(related[1].pc)
    return any(
        ignore.covers(*places.in_object(each))
        for ignore in checking.ignores
        if ignore.kind == kind
        for pc in pcs
        for each in {pc, places.images.original_pc(pc)}
    )


def _finding(entry: LogEntry, places: Places) -> Finding:
    kind, summary, related, fix = entry.explanation
    who = places.wave(entry.workgroup, entry.wave)
    if entry.lanes:
        who += f" {lanes_in(entry.lanes)}"
    if entry.count > 1:
        who += f", and {entry.count - 1:,} more time{'s' if entry.count > 2 else ''}"
    lines = [summary, places.line("at", entry.site.pc), labelled("in", who)]
    if related:
        lines.append(places.line(related[0], related[1].pc))
    if fix:
        lines.append(labelled("fix", fix))
    return Finding(
        kind=kind,
        pc=places.relative(entry.site.pc),
        count=entry.count,
        related_pc=related and places.relative(related[1].pc),
        message="\n".join(lines),
    )
