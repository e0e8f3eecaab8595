"""A process's device, pinned, managed and registered memory, and the calls that it came from."""

import itertools
import mmap
import re
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from gcnsim.device.device import Device
from gcnsim.device.memory.allocations import zeroed_bytes
from gcnsim.device.memory.buffers import Buffer
from gcnsim.device.memory.zones import zone_for_array
from gcnsim.device.reports.places import labelled
from gcnsim.programs.hip.errors import HipError, require
from gcnsim.programs.process.call_sites import CallSite, ProcessMap
from gcnsim.programs.process.channel import Connection
from gcnsim.programs.process.shared_memory import SharedMemory

_LOWEST = 1 << 45  # below this, a program built with AddressSanitizer has that one's shadow
_MOST_FREED = 1 << 14
_NAME = re.compile(r"\ballocation (\d+)")


class MemoryKind(Enum):
    """The kinds of allocation, as reports name them."""

    DEVICE = "device memory"
    PINNED = "pinned memory"
    MANAGED = "managed memory"
    REGISTERED = "registered host memory"


@dataclass(eq=False)
class Allocation:
    """One allocation, live or freed."""

    number: int
    kind: MemoryKind
    addresses: range
    flags: int
    site: CallSite
    buffer: Buffer | None = None  # until it is freed
    freed_by: CallSite | None = None
    shared_offset: int | None = None  # of pinned and managed memory
    is_variable: bool = False  # a `__managed__` one, which nothing frees
    pool: Any = None  # the `MemoryPool` that it counts towards
    advice: dict[int, int] = field(default_factory=dict)  # by hipMemRangeAttribute
    # A kernel works on a copy of registered memory. This is what the two held when they last met.
    common: np.ndarray | None = None

    @property
    def name(self) -> str:
        return f"allocation {self.number}"

    def lines(self) -> Iterator[str]:
        size = f"{len(self.addresses):,} bytes of {self.kind.value}"
        yield labelled("origin", f"{self.name} is {size}, from {self.site}")
        if self.freed_by:
            yield labelled("freed", f"by {self.freed_by}")


class DeviceBytes(NamedTuple):
    """The simulator's own memory at an address, up to the end of what holds it."""

    data: np.ndarray
    shadow: np.ndarray | None
    allocation: Allocation | None  # None for a device variable


class ProgramMemory:
    """The allocations of one process."""

    def __init__(self, device: Device, shared: SharedMemory, process: ProcessMap) -> None:
        self._device, self._shared, self._process = device, shared, process
        self.allocations = device.allocations
        self.allocations.explain = self._explain_for_a_kernel
        self.live: dict[int, Allocation] = {}  # by address
        self._freed: deque[Allocation] = deque(maxlen=_MOST_FREED)
        self._numbers = itertools.count(1)
        self._exchanging = threading.Lock()
        self.device_bytes = self.registered_count = 0

    def allocate(
        self, kind: MemoryKind, size: int, flags: int, site: CallSite, connection: Connection
    ) -> Allocation:
        """Allocate. What the host can use is mapped into the program, at the same address."""
        number, offset = next(self._numbers), None
        if kind is MemoryKind.DEVICE:
            buffer = self.allocations.allocate(size, f"allocation {number}", _LOWEST)
            self.device_bytes += size
        else:
            slot = zone_for_array(size).fixed_slot(size, lowest=_LOWEST)
            offset, array = self._shared.allocate(size)
            buffer = Buffer(f"allocation {number}", slot.address_for(size, mmap.PAGESIZE), array)
            require(connection.map(buffer.address, size, offset), "OutOfMemory")
            self.allocations.adopt(buffer, slot, pinned=True)
        addresses = range(buffer.address, buffer.end)
        found = Allocation(number, kind, addresses, flags, site, buffer, shared_offset=offset)
        return self.live.setdefault(buffer.address, found)

    def register(self, address: int, size: int, flags: int, site: CallSite) -> None:
        others = (each.addresses for each in self.live.values())
        if any(each.start < address + size and address < each.stop for each in others):
            raise HipError("HostMemoryAlreadyRegistered")
        number, addresses = next(self._numbers), range(address, address + size)
        buffer = Buffer(f"allocation {number}", address, zeroed_bytes(size))
        self.allocations.adopt(buffer)
        self.registered_count += 1
        self.live[address] = Allocation(
            number, MemoryKind.REGISTERED, addresses, flags, site, buffer, common=zeroed_bytes(size)
        )

    def inherit(self, allocation: Allocation) -> None:
        """Take a `__managed__` variable of the process that this one was forked from."""
        assert allocation.buffer
        self.allocations.adopt(allocation.buffer, pinned=True)
        self.live[allocation.addresses.start] = allocation

    def free(self, allocation: Allocation, site: CallSite, connection: Connection | None) -> None:
        address, size = allocation.addresses.start, len(allocation.addresses)
        self.allocations.free(address)
        del self.live[address]
        allocation.buffer = allocation.common = None
        allocation.freed_by = site
        self.device_bytes -= size * (allocation.kind is MemoryKind.DEVICE)
        self.registered_count -= allocation.kind is MemoryKind.REGISTERED
        self._freed.append(allocation)
        if allocation.pool:
            allocation.pool.used -= size
        if allocation.shared_offset is not None and connection:
            connection.unmap(address, size)
            self._shared.release(allocation.shared_offset, size)

    def holding(self, address: int) -> Allocation | None:
        buffer = self.allocations.holding(address)
        return self.live.get(buffer.address) if buffer else None

    def freed_at(self, address: int) -> Allocation | None:
        freed = (each for each in reversed(self._freed.copy()) if address in each.addresses)
        return next(freed, None)

    def bytes_at(self, address: int) -> DeviceBytes | None:
        """Return what lies at an address, unless that is the program's own memory, or nothing."""
        if (found := self.holding(address)) and (buffer := found.buffer):
            if found.kind is MemoryKind.REGISTERED:
                return None
            offset, shadow = address - buffer.address, self.allocations.shadows.get(buffer.address)
            rest = None if shadow is None else shadow[offset:]
            return DeviceBytes(buffer.array[offset:], rest, found)
        if image := self._device.images.holding(address):
            return DeviceBytes(image.memory[address - image.base :], None, None)
        return None

    def exchange(self, registered: Allocation, connection: Connection) -> None:
        """Pass the changes to registered memory both ways, between the program and its copy."""
        with self._exchanging:
            common, buffer = registered.common, registered.buffer
            if common is None or not buffer:
                return
            theirs, ours = np.empty_like(common), buffer.array.copy()
            connection.read_rows(buffer.address, 0, theirs[np.newaxis])
            to_them, to_us = ours != common, theirs != common
            np.copyto(buffer.array, theirs, where=to_us & ~to_them)
            common[:] = np.where(to_them, ours, theirs)
            if to_them.any():
                part = slice(to_them.argmax(), to_them.size - to_them[::-1].argmax())
                connection.merge(buffer.address + int(part.start), ours[part], to_them[part])

    def lines_on(self, message: str) -> Iterator[str]:
        """Say where each allocation that a message names has come from."""
        numbers = {*map(int, _NAME.findall(message))}
        for each in (*self._freed.copy(), *self.live.copy().values()) if numbers else ():
            if each.number in numbers:
                yield from each.lines()

    def _explain_for_a_kernel(self, address: int) -> str | None:
        if not self.holding(address):
            freed = self.freed_at(address)
            if freed and freed.kind is not MemoryKind.REGISTERED:
                offset = address - freed.addresses.start
                return f"offset {offset} of {freed.name}, which has been freed: a use after free"
            near = (self.holding(address - distance) for distance in (1, 16, 256))
            if not any(near) and (mapping := self._process.mapping_at(address)):
                where = mapping.name.strip("[]").rpartition("/")[2] or "heap"
                return f"through a host pointer, into the program's own memory ({where})"
        return None
