"""Split a long listing into sections that fold, so that a browser lays out only the hot ones."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from gcnsim.profile import figures
from gcnsim.profile.attribution import Counterpart
from gcnsim.profile.listing import ListingEntry

_Row = TypeVar("_Row")
_LENGTH = 250  # lines
_SHORT = 4 * _LENGTH  # a listing up to this long is all unfolded


class ListingSection(NamedTuple, Generic[_Row]):
    """Consecutive rows of one function, which fold together."""

    title: str
    rows: Sequence[_Row]
    is_open: bool


def of_listing(listing: Sequence[ListingEntry]) -> Iterator[ListingSection[ListingEntry]]:
    return _split(listing, figures.hottest(listing), _title, lambda _: 1)


def of_attribution(parts: Sequence[Counterpart]) -> Iterator[ListingSection[Counterpart]]:
    return _split(
        parts,
        figures.costliest(parts),
        lambda part: _title(part.original) if part.original else figures.OUTSIDE,
        lambda part: len(part.inserted) + max(len(part.copies), 1),
    )


def plain_copy(part: Counterpart) -> ListingEntry | None:
    """Return the copy that shares the original's row, if it differs at most in a branch offset."""
    if part.original is None or len(part.copies) != 1:
        return None
    old, new = (
        each.text if each.target is None else each.text.rpartition(" ")[0]
        for each in (part.original, *part.copies)
    )
    return part.copies[0] if old == new else None


def _title(entry: ListingEntry) -> str:
    return entry.function or "outside any function"


def _split(
    rows: Sequence[_Row],
    linked: Sequence[_Row],
    title_of: Callable[[_Row], str],
    lines_of: Callable[[_Row], int],
) -> Iterator[ListingSection[_Row]]:
    wanted = set(map(id, linked))
    *starts, length = itertools.accumulate(map(lines_of, rows), initial=0)
    placed = zip(rows, starts, strict=True)
    for (title, _), group in itertools.groupby(placed, lambda p: (title_of(p[0]), p[1] // _LENGTH)):
        part = [row for row, _ in group]
        yield ListingSection(title, part, length <= _SHORT or not wanted.isdisjoint(map(id, part)))
