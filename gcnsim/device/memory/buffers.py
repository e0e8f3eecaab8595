"""Buffers, which are host memory at device addresses, and the set of them that a launch reaches."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gcnsim.device.memory.host_arrays import (
    extent_of,
    first_element_offset,
    host_bytes,
    overlapping,
)
from gcnsim.device.memory.zones import RUNTIME, AddressSlot
from gcnsim.engine.regions import Region, Regions

_SMALL = 1 << 20  # the runtime's buffers of one name and up to this size have one address
_MOST_MISSES = 32  # each of which rebuilds a launch's tables


@dataclass(eq=False)
class Buffer:
    """Host memory at a device address. A strided array's buffer includes the gaps in it."""

    name: str  # for messages
    address: int  # of the lowest byte
    array: np.ndarray

    def __post_init__(self) -> None:
        self.extent = extent_of(self.array)
        self.size = self.extent.size
        self.end = self.address + self.size
        self.writable = self.array.flags.writeable
        self.region = Region(self.address, self.end, self.extent.start, self.writable)

    @property
    def pointer(self) -> int:
        """The device address of the array's first element."""
        return self.address + first_element_offset(self.array)

    @property
    def bytes(self) -> np.ndarray:
        return host_bytes(self.array, self.extent.start, self.size, self.writable)

    def overlaps(self, others: Iterable["Buffer"]) -> bool:
        """Say whether it has a device address in common with any of them."""
        return any(each.address < self.end and self.address < each.end for each in others)

    def laid_over(self, data: np.ndarray) -> np.ndarray:
        """Return other bytes as an array with this one's type, shape and strides."""
        array = self.array
        return np.ndarray(
            array.shape, array.dtype, data, self.pointer - self.address, array.strides
        )


@dataclass
class KernelArguments:
    """A launch's explicit arguments, as the kernel receives them."""

    kernarg: bytearray
    lds_size: int  # static, then dynamic, then what `__local` arguments add
    buffers: dict[int, Buffer] = field(default_factory=dict)  # by the argument's position


class RuntimeAddresses:
    """Places the runtime's own memory. Launches that share one see the same device addresses."""

    def __init__(self, taken: Iterable[int] = ()) -> None:
        """`taken` is that of another which the same launch uses."""
        self._slots: dict[str, AddressSlot] = {}
        self.taken = set(taken)  # the middles of slots
        self._reserved: dict[tuple[str, int], int] = {}

    def reserve(self, name: str, size: int) -> int:
        """Return a buffer's address, which is the same for all small sizes of that name."""
        if name not in self._slots:
            self._slots[name] = RUNTIME.slot(self.taken)
            self.taken.add(self._slots[name].middle)
        address = self._slots[name].address_for(size)
        return self._reserved.setdefault((name, max(size, _SMALL)), address)

    def buffer(self, name: str, array: np.ndarray) -> Buffer:
        return Buffer(name, self.reserve(name, array.nbytes), array)

    def constant(self, name: str, data: bytes | bytearray) -> Buffer:
        return self.buffer(name, np.frombuffer(bytes(data), np.uint8))


def private_copies(buffers: Sequence[Buffer], pinned: Sequence[Buffer] = ()) -> list[Buffer]:
    """Copy buffers to new host memory at the same device addresses. What aliased still does.

    Those that are read-only need no copy, unless they are among the `pinned`.
    """
    copies = list(buffers)
    for whole, members in overlapping([buffer.extent for buffer in buffers]):
        if any(buffers[n].writable or buffers[n].overlaps(pinned) for n in members):
            block = host_bytes(buffers, whole.start, whole.size, writable=False).copy()
            for n in members:
                array = buffers[n].laid_over(block[buffers[n].extent.start - whole.start :])
                array.flags.writeable = buffers[n].writable
                copies[n] = replace(buffers[n], array=array)
    return copies


class Deferred(NamedTuple):
    """Finds the buffers that a launch can reach, but that were left out until it needs them."""

    holding: Callable[[int], Buffer | None]
    all: Callable[[], list[Buffer]]


class Memory:
    """The buffers that one launch can reach.

    There may be thousands of allocations, and of arrays whose address was taken, and most launches
    use few. So they are `deferred`: looked for only once an address is found in no other buffer.
    """

    def __init__(
        self,
        user_buffers: Iterable[Buffer],
        others: Iterable[Buffer],
        deferred: Deferred | None = None,
        pinned: Sequence[Buffer] = (),
    ) -> None:
        self.user_buffers, self.pinned = list(user_buffers), pinned
        self.detached: Sequence[Buffer] = ()  # a fork's copies of pinned memory
        self.buffers, self._deferred = [*self.user_buffers, *others], deferred
        self._misses = 0
        self._regions: Regions | None = None
        # Each is given all `user_buffers` when there are more, before any wave can reach those.
        self.watchers: list[Callable[[list[Buffer]], None]] = []
        self.explain: Callable[[int], str | None] = lambda _: None  # as in `Allocations`
        self._lock = threading.RLock()

    @property
    def regions(self) -> Regions:
        with self._lock:
            if self._regions is None:
                self._regions = Regions([buffer.region for buffer in self.buffers], self.buffers)
            return self._regions

    def add(self, *buffers: Buffer) -> None:
        """Make more buffers reachable. This is safe while waves run."""
        with self._lock:
            self.buffers += buffers
            if self._regions:
                self._regions.replace([buffer.region for buffer in self.buffers])

    def map_deferred(self, address: int | None = None) -> None:
        """Map the deferred buffer at an address. With no address, or after many, map them all."""
        with self._lock:
            if not (deferred := self._deferred):
                return
            self._misses += 1
            is_alone = address is not None and self._misses <= _MOST_MISSES
            if not (one := deferred.holding(address or 0) if is_alone else None):
                self._deferred = None
            known = {*self.user_buffers}
            found = [each for each in ([one] if one else deferred.all()) if each not in known]
            self.user_buffers += found
            for watcher in self.watchers:
                watcher(self.user_buffers)
            self.add(*found)

    def view(self, address: int, size: int) -> np.ndarray | None:
        """Return the bytes at a device address, if one mapped buffer holds them all."""
        buffer = self.nearest(address)
        if buffer is None or not buffer.address <= address <= buffer.end - size:
            return None
        return buffer.bytes[address - buffer.address :][:size]

    def nearest(self, address: int) -> Buffer | None:
        def distance(buffer: Buffer) -> tuple[int, int]:
            return max(buffer.address - address, address + 1 - buffer.end, 0), buffer.address

        return min(self.buffers, key=distance, default=None)
