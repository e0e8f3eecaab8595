"""Compute and format the figures that both the terminal and the page show."""

import heapq
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

from gcnsim.codeobject.names import short_name
from gcnsim.profile.attribution import Counterpart
from gcnsim.profile.listing import ListingEntry
from gcnsim.timing import Timing
from gcnsim.timing.results import InstructionCost, total_cost

ISSUING = "issuing"
OUTSIDE = "outside the original's code"
_HOTTEST = 10  # how many are listed
_PREFIXES = ("", "k", "M", "G", "T", "P")


def counted(number: float, noun: str) -> str:
    return f"{number:,} {noun}".replace(".0 ", " ") + "s" * (number != 1)


def joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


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
    lines: Mapping[str, InstructionCost], listing: Sequence[ListingEntry]
) -> list[tuple[str, str, InstructionCost]]:
    """List the hottest lines as (place, text, cost). A function without lines counts as one."""
    texts = {entry.source: entry.source_text for entry in listing if entry.cycles}
    rows = [(line, texts[line] or "", cost) for line, cost in lines.items()]
    unplaced = (entry for entry in listing if not entry.source)
    for function, entries in itertools.groupby(unplaced, lambda entry: entry.function):
        rows.append((short_name(function or "?"), "(built without -g)", total_cost(entries)))
    return heapq.nlargest(_HOTTEST, (row for row in rows if row[2].cycles), lambda r: r[2].cycles)


def rates(cost: InstructionCost) -> dict[str, str]:
    """Format an instruction's or a line's rates. Those that do not apply to it are empty."""

    def percent(share: float | None) -> str:
        return "" if share is None else f"{share:.0%}"

    return {
        "conflicts": percent(cost.conflict_share),
        "lines/fewest": f"{cost.overfetch:.1f}" if cost.overfetch else "",
        "L1 hits": percent(cost.l1_hit_rate),
        "L2 hits": percent(cost.l2_hit_rate),
        "idle lanes": percent(cost.idle_share or None),
    }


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
