"""The table of a launch's pinned memory, with a shadow of each byte as the device last knew it.

A byte that differs from its shadow was written by the host, which gives no other sign of it.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np

from gcnsim.engine.raw_memory import new_struct, struct_of
from gcnsim.engine.regions import Region
from gcnsim.semantics.bits import lane_bit
from gcnsim.semantics.primitives import at, compiled, struct_at, trailing_zeros
from gcnsim.semantics.state import Wave
from gcnsim.semantics.types import i64, u8, u64

_TABLE = struct_of(
    "lock",  # held while a wave has memory and its shadow out of step
    "spans",  # the address of the SPANs
    "count",  # of those
    "host_has_written",  # whether a wave has found that it has
)
_SPAN = struct_of(
    *("start", "end"),  # device addresses
    *("to_host", "to_shadow"),  # what to add to one
    "is_used",  # whether a wave has accessed it
)
_SPAN_BYTES = _SPAN.itemsize
table_at, span_at = (struct_at(numba.from_dtype(each)) for each in (_TABLE, _SPAN))


class PinnedTable:
    """The pinned memory of a launch. It is filled anew for each launch of one translation."""

    def __init__(self) -> None:
        self._table = new_struct(_TABLE)
        self.address = int(self._table.ctypes.data)
        self._spans: Any = np.zeros(0, _SPAN)
        self._shadows: list[np.ndarray] = []

    def fill(self, regions: Sequence[Region]) -> None:
        """Take the memory as it is now. Regions that overlap become one."""
        merged: list[Region] = []
        for region in sorted(regions):
            if merged and region.start < merged[-1].end:
                merged[-1] = merged[-1]._replace(end=max(merged[-1].end, region.end))
            else:
                merged.append(region)
        self._spans = np.zeros(len(merged), _SPAN)
        self._shadows = [_bytes_at(each.host, each.end - each.start).copy() for each in merged]
        for n, (start, end, host, _) in enumerate(merged):
            self._spans[n] = start, end, host - start, self._shadows[n].ctypes.data - start, False
        self._table[()] = False, self._spans.ctypes.data, len(merged), False

    def drop_shadows(self) -> None:
        """Free what only a running launch needs."""
        self._shadows = []

    def contents(self) -> list[np.ndarray]:
        """Return the live bytes of each span that a wave has used."""
        used = self._spans[self._spans["is_used"] != 0].tolist()
        return [_bytes_at(start + to_host, end - start) for start, end, to_host, *_ in used]

    def is_used(self, address: int) -> bool:
        """Say whether a wave has accessed the span that holds a device address."""
        holds = (self._spans["start"] <= address) & (address < self._spans["end"])
        return bool(self._spans["is_used"][holds].any())


def _bytes_at(address: int, size: int) -> np.ndarray:
    return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)), np.uint8)


@compiled
def find_span(table_address: int, address: int) -> int:
    """Return the address of the SPAN that holds a device address, or 0. The table may be null."""
    table = table_at(table_address)
    for n in range(table.count if table_address else 0):
        span: int = table.spans + n * _SPAN_BYTES
        if span_at(span).start <= address < span_at(span).end:
            return span
    return 0


@compiled
def pinned_lanes(wave: Wave, table: int) -> int:
    """Return the lanes of the wave's current access that reach pinned memory."""
    left, found = wave.lanes & ~wave.dropped, u64(0)
    while left:
        lane, left = i64(trailing_zeros(left)), left & left - u64(1)
        found |= lane_bit(lane) if find_span(table, wave.addresses[lane]) else u64(0)
    return found


@compiled
def host_has_changed(table: int, address: int, size: int, takes_note: bool) -> bool:
    """Say whether some pinned bytes differ from their shadow, and if asked update that."""
    span, differs = span_at(find_span(table, address)), False
    memory, shadow = at(u8, address + span.to_host), at(u8, address + span.to_shadow)
    for n in range(min(size, span.end - address)):
        byte = memory[n]
        differs |= byte != shadow[n]
        if takes_note:
            shadow[n] = byte
    return differs
