"""Turn what the checks have logged into the findings that the user sees."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from gcnsim.check.log import Log, LogEntry
from gcnsim.device.checking import Checking
from gcnsim.device.ignoring import is_ignored
from gcnsim.device.loader import LoadedKernel
from gcnsim.device.memory.buffers import Memory
from gcnsim.device.reports.elements import element_at
from gcnsim.device.reports.messages import finding_at
from gcnsim.device.reports.places import Places, lanes_in
from gcnsim.device.resources import DEFAULT_STACK
from gcnsim.device.run import Finding
from gcnsim.rules.explanations import Mention
from gcnsim.rules.metadata import explain_metadata

_MOST_RACES = 3  # that a skipped barrier's finding names


class Findings(NamedTuple):
    """A launch's findings, in the order of the code."""

    reported: tuple[Finding, ...] = ()
    ignored: tuple[Finding, ...] = ()

    def followed_by(self, others: "Findings") -> "Findings":
        return Findings(self.reported + others.reported, self.ignored + others.ignored)


def metadata_findings(kernel: LoadedKernel, places: Places, checking: Checking) -> Findings:
    explanations = explain_metadata(kernel.info, DEFAULT_STACK)
    found = tuple(finding_at(kernel.entry, each, places) for each in explanations)
    if found and is_ignored(checking.ignores, "metadata", kernel.entry, places.images):
        return Findings(ignored=found)
    return Findings(found)


def findings_in(log: Log, places: Places, checking: Checking, memory: Memory) -> Findings:
    # Several micro-ops of one instruction may report the same thing. Its translations add up.
    folded: dict[tuple[int, str, str, int], dict[int, LogEntry]] = defaultdict(dict)
    for entry in sorted(log.entries(), key=lambda entry: entry.count):
        kind, related = entry.explanation.kind, _related_pc(entry)
        if kind in checking.kinds:
            summary = "" if related else entry.explanation.summary
            pcs = _culprit(entry).site.pc, related or 0
            if related and _is_race(kind):  # which came second depends on the schedule
                pcs = max(pcs), min(pcs)
            folded[pcs[0], kind, summary, pcs[1]][entry.block] = entry
    kept, set_aside = list[LogEntry](), list[LogEntry]()
    for _, by_block in sorted(folded.items()):
        first = min(by_block.values(), key=lambda entry: entry.order)
        entry = first._replace(count=sum(each.count for each in by_block.values()))
        (set_aside if _is_ignored(entry, places, checking) else kept).append(entry)
    reported = [_finding(entry, places, memory) for entry in _blaming_barriers(kept)]
    ignored = [_finding(entry, places, memory) for entry in set_aside]
    if log.overflowed and reported:
        note = "some instructions have more findings of one kind than can be kept"
        reported[-1] = replace(reported[-1], message=f"{reported[-1].message}\n{note}")
    return Findings(tuple(reported), tuple(ignored))


def _blaming_barriers(entries: list[LogEntry]) -> list[LogEntry]:
    """Take out each race that a skipped barrier would have prevented, and name it under that."""
    for barrier in [each for each in entries if each.explanation.kind == "barrier"]:
        races = [each for each in entries if each.explanation.is_cured_by(barrier.site.pc)]
        mentions = [*barrier.explanation.mentions]
        for race in races[:_MOST_RACES]:
            mentions += Mention("racing", race.site), race.explanation.mentions[0]
        blamed = barrier._replace(explanation=barrier.explanation._replace(mentions=mentions))
        entries = [blamed if each is barrier else each for each in entries if each not in races]
    return entries


def _is_race(kind: str) -> bool:
    """Say whether a finding's two instructions are equally at fault."""
    return kind.endswith("race")


def _culprit(entry: LogEntry) -> Mention:
    return entry.explanation.culprit or Mention("at", entry.site, (entry.workgroup, entry.wave))


def _related_pc(entry: LogEntry) -> int | None:
    return next((each.site.pc for each in entry.explanation.mentions), None)


def _is_ignored(entry: LogEntry, places: Places, checking: Checking) -> bool:
    kind, related, pcs = entry.explanation.kind, _related_pc(entry), {_culprit(entry).site.pc}
    if related and _is_race(kind):
        pcs.add(related)
    return any(is_ignored(checking.ignores, kind, pc, places.images) for pc in pcs)


def _finding(entry: LogEntry, places: Places, memory: Memory) -> Finding:
    explanation, culprit = entry.explanation, _culprit(entry)
    who = places.wave(*culprit.wave or (entry.workgroup, entry.wave))
    if entry.lanes and not explanation.culprit:
        who += f" {lanes_in(entry.lanes)}"
    if entry.count > 1:
        who += f", and {entry.count - 1:,} more time{'s' if entry.count > 2 else ''}"
    address = explanation.address
    element = "" if address is None else element_at(address, memory, places.images)
    return finding_at(culprit.site.pc, explanation, places, entry.count, who, element)
