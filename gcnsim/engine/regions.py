"""The tables in which handlers look up a device address."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np


class Region(NamedTuple):
    start: int
    end: int
    host: int  # the host's address for `start`
    writable: bool


class Regions:
    def __init__(self) -> None:
        self._current = np.zeros(2, np.int64)
        self._tables: list[np.ndarray] = []  # a running wave may still be in an earlier one
        self.address: int = self._current.ctypes.data

    def clear(self) -> None:
        """Only while no wave runs."""
        self._tables.clear()
        self.replace(())

    def replace(self, regions: Iterable[Region]) -> None:
        ordered = sorted(regions)
        tables = _table(ordered), _table([region for region in ordered if region.writable])
        self._tables += tables
        self._current[:] = [table.ctypes.data for table in tables]


def _table(regions: list[Region]) -> np.ndarray:
    """Views of one array that touch or overlap become one entry."""
    entries: list[list[int]] = []
    for start, end, host, _ in regions:
        if entries and start <= entries[-1][1] and host - start == entries[-1][2]:
            entries[-1][1] = max(entries[-1][1], end)
        elif start < end:
            entries.append([start, end, host - start])
    return np.array([len(entries), *chain(*entries)], np.int64)
