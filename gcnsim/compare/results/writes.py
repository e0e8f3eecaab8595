"""Find the bytes that only one kernel writes, and launch both with those bytes changed.

Such a store left what was there already, or the results would differ. It matters unless it would
do so whatever was there, as a store of the value just loaded does.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Unpack

import numpy as np

from gcnsim.api.arguments import explicit_arguments
from gcnsim.api.module import Kernel
from gcnsim.api.scalars import declared_type
from gcnsim.compare.counterparts import Counterparts
from gcnsim.compare.pair import Pair, SharedInput, Side
from gcnsim.compare.results.final_state import arrays_of
from gcnsim.device.launch import Launch
from gcnsim.device.memory.buffers import Buffer, Memory
from gcnsim.device.memory.host_arrays import overlapping
from gcnsim.device.options import LaunchOptions
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.execute.dispatch import UNLIMITED
from gcnsim.engine.observer import Observer
from gcnsim.engine.raw_memory import zeroed_memory
from gcnsim.isa import Instruction
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import at, store, trailing_zeros
from gcnsim.semantics.state import Access, Wave
from gcnsim.semantics.types import Immediate, i64, u8, u32, u64

_WIDEST_ALIGNMENT = 16
_OF_THREE = re.compile(r"[a-z]+3 ?\*")  # a pointer to OpenCL vectors, each with the room of four


@helper
def mark_written(wave: Wave, table: Immediate, size: u32) -> None:
    """Mark what the lanes store. `table` has a count, then sorted starts, each with its offset.

    After all those, each has a word that is set once anything is marked there.
    """
    words, lanes = at(i64, table), wave.lanes
    start = end = to_mask = 0
    while lanes:
        pointer = wave.pointers[i64(trailing_zeros(lanes))]
        lanes &= lanes - u64(1)
        if not start <= pointer < end:
            low, high = 0, words[0] - 1
            while high - low > 1:
                middle = (low + high) >> 1
                low, high = (middle, high) if words[2 * middle + 1] <= pointer else (low, middle)
            start, to_mask, end = words[2 * low + 1], words[2 * low + 2], words[2 * low + 3]
            words[2 * words[0] + 1 + low] = True
        if to_mask and size == 4 and pointer + 4 <= end:
            store(u32, pointer + to_mask, u32(0x0101_0101))
        elif to_mask:
            for byte in range(pointer, min(pointer + size, end)):
                store(u8, byte + to_mask, u8(1))


class WriteMasks(Observer):
    """Marks the bytes that a run writes. `memory` has a 1 for each, at its device address."""

    def __init__(self, memory: Memory) -> None:
        buffers = [each for each in memory.buffers if each.writable and each.size]
        masks, rows = {}, [(0, 0)]
        self._rows: dict[Buffer, int] = {}  # the number of each mask's
        for whole, members in overlapping([buffer.extent for buffer in buffers]):
            block = zeroed_memory(whole.size)
            rows += (whole.start, block.ctypes.data - whole.start), (whole.end, 0)
            for buffer in (buffers[n] for n in members):
                mask = buffer.laid_over(block[buffer.extent.start - whole.start :])
                masks[buffer] = replace(buffer, array=mask)
                self._rows[masks[buffer]] = len(rows) - 2
        self._table = np.append(len(rows) + 1, [*rows, (UNLIMITED, 0), *[(0, 0)] * len(rows)])
        arrays = [masks.pop(each) for each in memory.user_buffers if each in masks]
        self.memory = Memory(arrays, masks.values())

    def is_blank(self, mask: Buffer) -> bool:
        """Say that nothing is marked, without reading a mask whose pages have cost nothing yet."""
        return mask in self._rows and not self._table[2 * self._table[0] + 1 + self._rows[mask]]

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        for access in out.accesses:
            if access.kind is not Access.READ and access.space not in ("lds", "scratch"):
                with out.after(access.translation):
                    out.emit("mark_written", self._table.ctypes.data, out.size_of(access))


class OneSided(NamedTuple):
    """The bytes of a buffer that only one kernel writes, and what they are to hold instead."""

    name: str
    addresses: tuple[int, int]  # of the buffer, on each side
    where: np.ndarray
    values: np.ndarray
    by_original: bool  # whether it writes any of them
    may_be_padding: bool


def one_sided(
    masks: Sequence[WriteMasks], first: Side, counterparts: Counterparts
) -> Iterator[OneSided]:
    """Yield each buffer that the two do not write alike. `first` is the original's side."""
    both = masks[0].memory, masks[1].memory
    for ours, theirs in (
        *arrays_of(*both),
        *counterparts.variables(*both),
        *counterparts.anonymous(*both),
    ):
        if masks[0].is_blank(ours) and masks[1].is_blank(theirs):
            continue
        if not (where := ours.bytes != theirs.bytes).any():
            continue
        padding = _padding(ours, first.launch)
        where &= ~padding if padding is not None else True
        if where.any() and (old := first.memory.view(ours.address, ours.size)) is not None:
            yield OneSided(
                name=ours.name,
                addresses=(ours.address, theirs.address),
                where=where,
                values=old[where] ^ 1,  # with which a bool is still one
                by_original=bool(ours.bytes[where].any()),
                may_be_padding=padding is None and _is_like_padding(where, ours, theirs),
            )


def _padding(buffer: Buffer, launch: Launch) -> np.ndarray | None:
    """Say which bytes of a buffer are the padding of its elements, if their type is known."""
    element, padding = buffer.array.dtype, np.zeros(buffer.size, np.uint8)
    if element.names:
        buffer.laid_over(padding)[..., np.newaxis].view(np.uint8)[...] = 1
        _clear_fields(buffer.laid_over(padding))
        return padding.view(np.bool)
    info = launch.kernel.info
    arguments = explicit_arguments(info)
    for position, each in launch.arguments.buffers.items():
        if arguments and (each.address, each.end) == (buffer.address, buffer.end):
            declared = declared_type(arguments[position])
            if not declared or declared.kind == "opaque":
                return None
            if _OF_THREE.search(arguments[position].type_name or ""):
                return np.arange(buffer.size) // declared.size % 4 == 3
            return padding.view(np.bool)
    return None


def _clear_fields(array: np.ndarray) -> None:
    for name in array.dtype.names or ():
        _clear_fields(array[name])
    if not array.dtype.names:
        array[...] = np.zeros((), array.dtype)


def _is_like_padding(where: np.ndarray, ours: Buffer, theirs: Buffer) -> bool:
    """Say whether each run follows a byte that both write, and only rounds up to an alignment."""
    starts, ends = np.flatnonzero(np.diff(where, prepend=False, append=False)).reshape(-1, 2).T
    rounds_up = ends - starts < np.minimum(ends & -ends, _WIDEST_ALIGNMENT)
    return bool((rounds_up & (ours.bytes & theirs.bytes)[starts - 1] & (starts > 0)).all())


class AlteredPair(Pair):
    """Makes sides that start with other values in some bytes."""

    def __init__(self, given: SharedInput, other: Kernel, altered: Sequence[OneSided]) -> None:
        super().__init__(given, other)
        self.altered = altered

    def first(self, **changes: Unpack[LaunchOptions]) -> Side:
        return self._alter(super().first(**changes), 0)

    def second(self, **changes: Unpack[LaunchOptions]) -> Side:
        return self._alter(super().second(**changes), 1)

    def _alter(self, side: Side, number: int) -> Side:
        for each in self.altered:
            if (data := side.memory.view(each.addresses[number], each.where.size)) is not None:
                data[each.where] = each.values
        return side
