"""Compute and format the figures that both the terminal and the page show."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from gcnsim.profile.attribution import Counterpart
from gcnsim.profile.listing import ListingEntry
from gcnsim.timing import Timing

ISSUING = "issuing"
OUTSIDE = "outside the original's code"
_HOTTEST = 10  # how many are listed
_PREFIXES = ("", "k", "M", "G", "T", "P")


def counted(number: float, noun: str) -> str:
    return f"{number:,} {noun}".replace(".0 ", " ") + "s" * (number != 1)


def sampling(timing: Timing) -> str:
    """Return what follows a number of cycles that is an estimate."""
    return f", estimated from a sample of {timing.timed_workgroups:,} workgroups" * timing.sampled


def prefixed(value: float, unit: str = "") -> str:
    """Format a value to three digits with an SI prefix, such as "1.23 MB"."""
    rounded = float(f"{value:.3g}")
    power = min(int(math.log10(max(rounded, 1))) // 3, len(_PREFIXES) - 1)
    return f"{rounded / 1000**power:g} {_PREFIXES[power]}{unit}".rstrip()


def rate(value: float, unit: str) -> str:
    return prefixed(value, f"{unit}/s")


def listed(shares: Mapping[str, float]) -> str:
    ranked = sorted(shares.items(), key=lambda item: item[1], reverse=True)
    notable = (f"{name} {share:.0%}" for name, share in ranked if round(share, 2))
    return ", ".join(notable) or "all under 1%"


def shares(cycles: int, stalls: Mapping[str, int]) -> dict[str, float]:
    """Split cycles into shares by reason, the largest first, and leave out those that are zero."""
    parts = {ISSUING: cycles - sum(stalls.values()), **stalls}
    return {
        reason: parts[reason] / cycles
        for reason in sorted(parts, key=parts.__getitem__, reverse=True)
        if parts[reason]
    }


def wave_time(timing: Timing) -> dict[str, float]:
    return shares(timing.wave_cycles, timing.stalls)


def cycles_elsewhere(timing: Timing) -> int:
    """Count the wave-cycles in functions of other code objects, which no listing holds."""
    return timing.wave_cycles - sum(cost.cycles for cost in timing.instructions.values())


def hottest(entries: Iterable[ListingEntry]) -> list[ListingEntry]:
    return heapq.nlargest(_HOTTEST, (e for e in entries if e.cycles), key=lambda e: e.cycles)


def hottest_lines(
    lines: Mapping[str, int], listing: Iterable[ListingEntry], total: int
) -> list[tuple[float, str, str]]:
    """List the hottest lines as (share, place, text). "no line" may be one of them."""
    texts = {entry.source: entry.source_text for entry in listing if entry.cycles}
    cycles = Counter(lines) + Counter({"no line": total - sum(lines.values())})
    return [(n / total, line, texts.get(line) or "") for line, n in cycles.most_common(_HOTTEST)]


def costliest(parts: Iterable[Counterpart]) -> list[Counterpart]:
    grown = (part for part in parts if part.added_cycles > 0)
    return heapq.nlargest(_HOTTEST, grown, key=lambda part: part.added_cycles)


def added(parts: Sequence[Counterpart], original: Timing, other: Timing) -> dict[str, int]:
    """Split the difference in wave-cycles by the kind of code in which it was spent."""
    places = {
        "inserted code": sum(part.inserted_cycles for part in parts),
        "original instructions": sum(part.copied_cycles - part.original_cycles for part in parts),
    }
    if elsewhere := cycles_elsewhere(other) - cycles_elsewhere(original):
        places["other code objects"] = elsewhere
    return places
