"""Device memory that is allocated and freed by hand, as with hipMalloc."""

import bisect
import struct
import threading
from collections import deque
from collections.abc import Callable, Iterable

import numpy as np

from gcnsim.device.memory.buffers import Buffer
from gcnsim.device.memory.zones import AddressSlot, zone_for_array
from gcnsim.engine.raw_memory import SMALL, untouched_memory
from gcnsim.errors import LaunchError

DEFINED = 0xFF  # a byte of a shadow
_MOST_FREED = 256  # allocations that are remembered, and whose addresses are kept from reuse


def zeroed_bytes(size: int) -> np.ndarray:
    """Allocate zeros. A process may have only so many mappings, so small blocks get none."""
    return np.zeros(size, np.uint8) if size < SMALL else untouched_memory(size)


class Allocations:
    """A device's allocations by address. No operation takes longer for there being many."""

    def __init__(self) -> None:
        self._buffers: dict[int, Buffer] = {}
        self._starts: list[int] = []  # in order
        self._slots: dict[int, AddressSlot | None] = {}
        self._freed: deque[tuple[int, AddressSlot | None]] = deque(maxlen=_MOST_FREED)
        self._lock = threading.Lock()
        self.pinned: set[Buffer] = set()  # those that the host may use while a kernel runs
        # For each allocation that may hold undefined bytes, a shadow in which a set bit is defined.
        self.shadows: dict[int, np.ndarray] = {}
        # This may say what lies at an address that is in no buffer, for a fault's message.
        self.explain: Callable[[int], str | None] = lambda _: None

    def allocate(self, size: int, name: str | None = None, lowest: int = 0) -> Buffer:
        """Return zeroed memory that every launch can reach until it is freed.

        Checks count it as undefined until a kernel writes it, or the host changes its shadow.
        """
        slot = zone_for_array(size).fixed_slot(size, lowest=lowest)
        address = slot.address_for(size)
        buffer = Buffer(name or f"the allocation at {address:#x}", address, zeroed_bytes(size))
        self.shadows[address] = zeroed_bytes(size)
        self.adopt(buffer, slot)
        return buffer

    def adopt(self, buffer: Buffer, slot: AddressSlot | None = None, pinned: bool = False) -> None:
        """Take memory that already has an address, and contents, as an allocation."""
        with self._lock:
            self._buffers[buffer.address], self._slots[buffer.address] = buffer, slot
            bisect.insort(self._starts, buffer.address)
            if pinned:
                self.pinned.add(buffer)

    def free(self, address: int) -> None:
        """Free an allocation. Its addresses are not reused at once, so a later access faults."""
        with self._lock:
            if address not in self._buffers:
                was_freed = address in dict(self._freed)
                cause = "it has already been freed" if was_freed else "no allocation starts there"
                raise LaunchError(f"{address:#x} cannot be freed: {cause}")
            del self._starts[bisect.bisect_left(self._starts, address)]
            self.pinned.discard(self._buffers.pop(address))
            self._freed.append((address, self._slots.pop(address)))
            self.shadows.pop(address, None)

    def all(self) -> list[Buffer]:
        return [*self._buffers.copy().values()]

    def holding(self, address: int) -> Buffer | None:
        with self._lock:
            index = bisect.bisect_right(self._starts, address)
            found = self._buffers[self._starts[index - 1]] if index else None
        return found if found and address < found.end else None

    def pointed_at(self, kernarg: bytes | bytearray) -> list[Buffer]:
        """List the allocations into which a kernel's arguments point, also from a structure."""
        words = struct.unpack_from(f"<{len(kernarg) // 8}Q", kernarg) if self._starts else ()
        return [*dict.fromkeys(filter(None, map(self.holding, filter(None, words))))]

    def shadows_of(self, buffers: Iterable[Buffer]) -> dict[int, np.ndarray]:
        found = ((each.address, self.shadows.get(each.address)) for each in buffers)
        return {address: shadow for address, shadow in found if shadow is not None}

    def forget_shadows(self, buffers: Iterable[Buffer]) -> None:
        """Count some allocations as written, since a launch may store there unseen."""
        for buffer in buffers:
            self.shadows.pop(buffer.address, None)
