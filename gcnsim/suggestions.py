"""Suggest what a mistyped name may have meant."""

import difflib
from collections.abc import Iterable

_MOST = 3


def suggestion(name: object, known: Iterable[str]) -> str:
    """Return text such as "did you mean grid?", or "" if no known name resembles or contains it."""
    typed, by_folded = str(name).casefold(), {each.casefold(): each for each in known}
    close = difflib.get_close_matches(typed, by_folded, _MOST, cutoff=0.7)
    close = close or sorted((each for each in by_folded if typed in each), key=len)[:_MOST]
    return f"did you mean {' or '.join(map(by_folded.__getitem__, close))}?" if close else ""
