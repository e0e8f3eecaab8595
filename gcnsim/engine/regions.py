"""The tables in which handlers look up a device address."""

from array import array
from collections.abc import Iterable
from typing import NamedTuple


class Region(NamedTuple):
    """A span of device addresses, from `start` up to `end`, and the host memory behind it."""

    start: int
    end: int
    host: int  # the host's address for `start`
    writable: bool


class Regions:
    """The region tables of a launch. `keeper` keeps their memory alive while waves may use it."""

    def __init__(self, regions: Iterable[Region] = (), keeper: object = None) -> None:
        self._keeper = keeper
        self._current = array("q", [0, 0])
        self._tables: list[array[int]] = []  # a running wave may still be in an earlier one
        self.address = _address_of(self._current)
        self.replace(regions)

    def clear(self) -> None:
        """Forget all regions. No wave may be running."""
        self._tables.clear()
        self.replace(())

    def replace(self, regions: Iterable[Region]) -> None:
        ordered = sorted(regions)
        tables = _table(ordered), _table([region for region in ordered if region.writable])
        self._tables += tables
        self._current[0], self._current[1] = map(_address_of, tables)


def _address_of(words: "array[int]") -> int:
    return words.buffer_info()[0]


def _table(regions: list[Region]) -> "array[int]":
    """Build a table, in which views of one array that touch or overlap become one entry."""
    words, reach, shift = [0], -1, 0
    for start, end, host, _ in regions:
        if start <= reach and host - start == shift:
            words[-2] = reach = max(reach, end)
        elif start < end:
            reach, shift = end, host - start
            words += start, end, shift
            words[0] += 1
    return array("q", words)
