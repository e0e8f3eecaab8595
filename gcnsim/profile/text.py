"""Render a profile as text for the terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from gcnsim.profile import figures
from gcnsim.profile.attribution import Counterpart
from gcnsim.profile.summary import LaunchSummary
from gcnsim.timing import Timing


def of_profile(profile: LaunchSummary) -> Iterator[str]:
    timing, fit = profile.timing, profile.timing.occupancy
    yield (
        f"{profile.name} on {timing.machine.name}: {profile.cycles:,} cycles,"
        f" {timing.seconds * 1e6:,.2f} microseconds{figures.sampling(timing)}"
    )
    yield profile.explanation
    yield (
        f"  occupancy  room for {figures.counted(fit.waves_per_simd, 'wave')} a SIMD, limited by"
        f" {fit.limiter}; {timing.achieved_occupancy:.2f} achieved"
    )
    yield f"  busy       {figures.listed(timing.utilisation)}"
    yield f"  wave time  {figures.listed(figures.wave_time(timing))}"
    yield from _hot_spots(profile, "")


def of_pair(
    sides: Mapping[str, LaunchSummary], overhead: int, attribution: Sequence[Counterpart] | None
) -> Iterator[str]:
    original, other = sides.values()
    names = " and ".join(dict.fromkeys([original.name, other.name]))
    yield (
        f"{names} on {original.timing.machine.name}: an overhead of {overhead:+,} cycles"
        f" ({overhead / original.cycles:+.1%})"
    )
    first, second = _facts(original), _facts(other)
    rows = ((label, first[label], second[label]) for label in first)
    yield from _table("<>>", ("", *sides), rows)
    yield ""
    for side, profile in sides.items():
        yield f"{side}: {profile.explanation}"
    if attribution is None:
        yield "The other kernel has no address map to this original, so each is listed alone."
        for side, profile in sides.items():
            yield from _hot_spots(profile, f" of the {side}")
    else:
        yield from _added_cost(attribution, original.timing, other.timing)


def _facts(profile: LaunchSummary) -> dict[str, str]:
    timing = profile.timing
    return {
        "cycles": f"{profile.cycles:,}",
        "microseconds": f"{timing.seconds * 1e6:,.2f}",
        "wave-instructions": f"{profile.run.instructions:,}",
        "wave-cycles": f"{timing.wave_cycles:,}",
        "waves that fit a SIMD": f"{timing.occupancy.waves_per_simd}",
        "  limited by": timing.occupancy.limiter,
        "  achieved": f"{timing.achieved_occupancy:.2f}",
    }


def _hot_spots(profile: LaunchSummary, whose: str) -> Iterator[str]:
    total, rates = profile.timing.wave_cycles, figures.rates(profile.total)
    yield f"\nhottest instructions{whose}, by share of {total:,} wave-cycles"
    yield from _table(
        ">><>>>>><<<",
        ("share", "executions", "mostly", *rates, "pc", "source", "instruction"),
        (
            (
                f"{entry.cycles / total:.1%}",
                f"{entry.executions:,}",
                next(iter(figures.shares(entry.cycles, entry.stalls))),
                *figures.rates(entry).values(),
                f"{entry.pc:#x}",
                entry.source or "",
                entry.text,
            )
            for entry in figures.hottest(profile.listing)
        ),
    )
    if elsewhere := figures.cycles_elsewhere(profile.timing):
        yield f"  {elsewhere / total:.1%} is in other code objects, which are not listed"
    if lines := profile.lines:
        yield f"\nhottest source lines{whose}"
        yield from _table(
            ">>>>>><<",
            ("share", *rates, "line", "source"),
            (
                (f"{cost.cycles / total:.1%}", *figures.rates(cost).values(), line, text)
                for line, text, cost in figures.hottest_lines(lines, profile.listing)
            ),
        )
    else:
        yield "\nSource lines need a build with -g."


def _added_cost(parts: Sequence[Counterpart], original: Timing, other: Timing) -> Iterator[str]:
    places = figures.added(parts, original, other)
    yield "\nwave-cycles: " + ", ".join(f"{n:+,} in {place}" for place, n in places.items())
    yield from _table(
        ">>>><<<",
        ("added", "inserted before", "original", "other", "pc", "source", "instruction"),
        (
            (
                f"{part.added_cycles:+,}",
                f"{part.inserted_cycles:,}",
                f"{part.original_cycles:,}",
                f"{part.copied_cycles:,}",
                *(
                    (f"{entry.pc:#x}", entry.source or "", entry.text)
                    if (entry := part.original)
                    else ("", "", f"({figures.OUTSIDE})")
                ),
            )
            for part in figures.costliest(parts)
        ),
    )


def _table(aligns: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Lay out a table. A column with nothing under its heading is left out."""
    columns = [
        [f"{cell:{align}{max(map(len, column))}}" for cell in column]
        for align, column in zip(aligns, zip(headings, *rows, strict=True), strict=True)
        if any(column[1:])
    ]
    for cells in zip(*columns, strict=True):
        yield ("  " + "  ".join(cells)).rstrip()
