"""Device addresses for host arrays.

Each array is placed across a multiple of 4 GiB, far from any other, so that an overrun lands in
no buffer and address arithmetic that drops a carry goes wrong here as it would one day on a GPU.
"""

import contextlib
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gcnsim.errors import LaunchError
from gcnsim.runtime.host_arrays import as_buffer, host_bytes, is_array, memory_of, owner_of

ALIGNMENT = 256  # as hipMalloc's
_BOUNDARY = 1 << 32
_PACKED_ZONE = 1 << 46  # for arrays that are too large for a boundary, or come after the last one
_END = 1 << 47
_GUARD = 1 << 20


@dataclass(eq=False)
class _Placement:
    owner: Callable[[], object]  # gives None once that has died
    start: int  # this and `end` are host addresses
    end: int
    to_device: int = 0  # what to add to a host address
    outer: "_Placement | None" = None  # whose device addresses it shares, and so keeps reserved
    exposed: set[tuple[int, int, bool]] = field(default_factory=set)  # start, size, writable

    def memory(self) -> np.ndarray | None:
        """None if the owner has died, or has been resized or closed."""
        owner = self.owner()
        if owner is None or isinstance(owner, np.ndarray):  # NumPy resizes nothing that is watched
            return owner
        with contextlib.suppress(ValueError):
            if byte_bounds(memory := memory_of(owner)) == (self.start, self.end):
                return memory
        return None

    def exposed_views(self) -> Iterator[tuple[int, np.ndarray]]:
        """With their device addresses. The owner may have been made read-only since."""
        if (memory := self.memory()) is not None:
            for start, size, was_writable in self.exposed.copy():
                writable = was_writable and memory.flags.writeable
                yield start + self.to_device, host_bytes(memory, start, size, writable)


class _Held:
    """Stands in for a weak reference to what allows none, such as a bytearray."""

    def __init__(self, owner: object) -> None:
        self._owner = owner

    def __call__(self) -> object:
        return self._owner if sys.getrefcount(self._owner) > 2 else None  # ours, and the argument


class _AddressSpace:
    def __init__(self) -> None:
        # Every other boundary, or a lost carry would land in the array before. They are reused
        # oldest first, so that a stale pointer goes on faulting for as long as can be.
        self._free = deque(range(16 * _BOUNDARY, _PACKED_ZONE, 2 * _BOUNDARY))
        self._packed = _PACKED_ZONE
        self._placements: dict[int, _Placement] = {}  # these three by the owner's id
        self._exposed: dict[int, _Placement] = {}
        self._held: dict[int, _Held] = {}
        self._lock = threading.Lock()

    def reserve(self, owner: object, size: int, alignment: int = ALIGNMENT) -> int:
        if size <= _BOUNDARY // 2 and self._free:
            boundary = self._free.popleft()
            weakref.finalize(owner, self._free.append, boundary)
            return boundary - size // 2 // alignment * alignment
        start = self._packed
        self._packed += (size // _GUARD + 2) * _GUARD
        if self._packed > _END:
            raise LaunchError("the device's address space is used up")
        return start

    def place(self, array: np.ndarray, alignment: int = ALIGNMENT, given: object = None) -> int:
        """`given` is what the array was made from, if that was no NumPy array."""
        with self._lock:
            return _address_in(self._placement(array if given is None else given, alignment), array)

    def expose(self, array: np.ndarray, given: object) -> int:
        with self._lock:
            placement = self._placement(given, ALIGNMENT)
            self._exposed[id(placement.owner())] = placement
            if array.size:
                placement.exposed.add((array.ctypes.data, array.nbytes, array.flags.writeable))
            return _address_in(placement, array)

    def exposed(self) -> list[tuple[int, np.ndarray]]:
        with self._lock:
            self._release_the_dead()
        return [view for each in self._exposed.copy().values() for view in each.exposed_views()]

    def _placement(self, given: object, alignment: int) -> _Placement:
        owner = owner_of(given)
        placement = self._placements.get(id(owner))
        if placement and placement.memory() is not None:
            return placement
        self._forget(id(owner))
        self._release_the_dead()
        placement = _Placement(self._watch(owner), *byte_bounds(memory_of(owner)))
        if not (isinstance(owner, np.ndarray) and owner.flags.owndata):
            placement.outer = self._around(placement)
        if placement.outer:
            placement.to_device = placement.outer.to_device
        else:
            size = placement.end - placement.start
            placement.to_device = self.reserve(placement, size, alignment) - placement.start
        self._placements[id(owner)] = placement
        return placement

    def _around(self, inner: _Placement) -> _Placement | None:
        """Another library's array may be a view of one that has an address, and not say so."""
        for outer in self._placements.copy().values():
            if outer.start <= inner.start < inner.end <= outer.end and outer.memory() is not None:
                return outer
        return None

    def _watch(self, owner: object) -> Callable[[], object]:
        key = id(owner)
        try:
            return weakref.ref(owner, lambda _: self._forget(key))
        except TypeError:
            return self._held.setdefault(key, _Held(owner))

    def _release_the_dead(self) -> None:
        for key in [key for key, held in self._held.copy().items() if held() is None]:
            self._forget(key)

    def _forget(self, key: int) -> None:
        for table in (self._placements, self._exposed, self._held):
            table.pop(key, None)


def _address_in(placement: _Placement, array: np.ndarray) -> int:
    host = int(array.ctypes.data)
    if placement.start <= host <= placement.end - array.nbytes:
        return host + placement.to_device
    if array.size:
        raise ValueError("gives other memory each time that it is asked, so cannot be updated")
    return placement.start + placement.to_device  # an empty view may point anywhere


_space = _AddressSpace()
place, reserve, exposed = _space.place, _space.reserve, _space.exposed


def address_of(array: object) -> int:
    """The array's device address, which it keeps for as long as it lives.

    From now on any kernel may reach the array through that address, without it being an argument.
    """
    if not is_array(array):
        raise LaunchError(f"only an array has a device address, not {type(array).__name__}")
    try:
        return _space.expose(as_buffer(array), array)
    except ValueError as error:
        raise LaunchError(f"the array {error}") from error.__cause__
