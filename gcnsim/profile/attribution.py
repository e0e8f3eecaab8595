"""Attribute an instrumented kernel's cycles to the original's instructions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from gcnsim.profile.listing import ListingEntry

if TYPE_CHECKING:
    from gcnsim.compare.maps.address_map import AddressMap


@dataclass(frozen=True, kw_only=True)
class Counterpart:
    """An instruction of the original, and what the other kernel has for it."""

    original: ListingEntry | None  # None for the rest, such as a function that a probe calls
    copies: Sequence[ListingEntry]  # the instructions that do its work; several if it was rewritten
    inserted: Sequence[ListingEntry]  # the instructions that were inserted on the way to it

    @property
    def original_cycles(self) -> int:
        return self.original.cycles if self.original else 0

    @property
    def copied_cycles(self) -> int:
        return sum(entry.cycles for entry in self.copies)

    @property
    def inserted_cycles(self) -> int:
        return sum(entry.cycles for entry in self.inserted)

    @property
    def added_cycles(self) -> int:
        return self.inserted_cycles + self.copied_cycles - self.original_cycles


def attribute(
    original: Sequence[ListingEntry], other: Sequence[ListingEntry], address_map: "AddressMap"
) -> list[Counterpart]:
    """List the counterparts in the original's order. Each entry of `other` is in exactly one."""
    by_pc: dict[int | None, ListingEntry | None] = {entry.pc: entry for entry in original}
    copies: dict[int | None, list[ListingEntry]] = defaultdict(list)
    inserted: dict[int | None, list[ListingEntry]] = defaultdict(list)
    for entry in other:
        span = address_map.span_of(address_map.base + entry.pc, entry.size)
        old_pc: int | None = span.old_address - address_map.base
        if old_pc not in by_pc:
            old_pc, by_pc[None] = None, None
        (copies if span.old_size else inserted)[old_pc].append(entry)
    return [
        Counterpart(original=entry, copies=copies[pc], inserted=inserted[pc])
        for pc, entry in by_pc.items()
    ]


def with_original_sources(
    other: Sequence[ListingEntry], parts: Sequence[Counterpart]
) -> list[ListingEntry]:
    """Give instrumented code its original's source lines, as it has no line table of its own."""
    placed = {
        entry.pc: replace(entry, source=original.source, source_text=original.source_text)
        for part in parts
        if (original := part.original)
        for entry in (*part.copies, *part.inserted)
    }
    return [placed.get(entry.pc, entry) for entry in other]
