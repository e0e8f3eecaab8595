"""Chooses the rows of a table that a processor has."""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import TypeVar

_Row = TypeVar("_Row")

# A processor has its own generation and all before it: "gfx9", "cdna2", "cdna3" and "cdna4".
# Its other features are optional groups of opcodes.
Features = Container[str]


def rows_for(features: Features, table: Mapping[str, Sequence[_Row]]) -> Iterator[_Row]:
    """Yield the rows under each condition that holds, such as "" or "gfx9, not cdna3"."""
    for condition, rows in table.items():
        terms = filter(None, condition.split(", "))
        if all(
            (term.removeprefix("not ") in features) != term.startswith("not ") for term in terms
        ):
            yield from rows
