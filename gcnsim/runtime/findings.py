"""The checks' answers as the user sees them."""

from dataclasses import replace

from gcnsim.check.log import Answer, Log
from gcnsim.runtime.places import Places, labelled, lanes_in
from gcnsim.runtime.run import Finding


def findings_in(log: Log, places: Places) -> tuple[Finding, ...]:
    """In the order of the code. An instruction's steps may each give the same answer."""
    folded: dict[tuple[int, str, str, int], Answer] = {}
    for answer in sorted(log.answers(), key=lambda answer: answer.count):
        kind, _, related, _ = answer.explanation
        other = related[1].pc if related else 0
        folded[answer.site.pc, kind, "" if related else answer.explanation.summary, other] = answer
    findings = [_finding(answer, places) for _, answer in sorted(folded.items())]
    if log.overflowed:
        last = findings.pop()
        findings.append(
            replace(last, message=f"{last.message}\nand more findings than can be kept")
        )
    return tuple(findings)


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
