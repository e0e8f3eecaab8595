"""Writes a finding's message from its explanation, for launches and for `lint`."""

from gcnsim.device.reports.places import Places, labelled
from gcnsim.device.run import Finding
from gcnsim.rules.explanations import Explanation


def finding_at(
    pc: int, explanation: Explanation, places: Places, count: int = 1, who: str = "", at: str = ""
) -> Finding:
    """Make a finding. `who` says what met it, and `at` names the memory that it concerns."""
    lines = [explanation.summary, places.line("at", pc)]
    lines += [labelled("in", who)] if who else []
    for label, site, wave in explanation.mentions:
        lines.append(places.line(label, site.pc))
        lines += [labelled("in", places.wave(*wave))] if wave else []
    lines += [labelled("memory", at)] if at else []
    lines += places.element(explanation.address, explanation.lds_offset)
    lines += [labelled("fix", explanation.fix)] if explanation.fix else []
    return Finding(
        kind=explanation.kind,
        pc=places.relative(pc),
        count=count,
        related_pc=next((places.relative(each.site.pc) for each in explanation.mentions), None),
        message="\n".join(lines),
    )
