"""Device addresses for host arrays.

Each array is placed across a multiple of 4 GiB, far from any other, so that an overrun lands in
no buffer and address arithmetic that drops a carry goes wrong here as it would one day on a GPU.
"""

import threading
import weakref
from collections import deque
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gcnsim.errors import LaunchError

ALIGNMENT = 256  # as hipMalloc's
_BOUNDARY = 1 << 32
_PACKED_ZONE = 1 << 46  # for arrays that are too large for a boundary, or come after the last one
_END = 1 << 47
_GUARD = 1 << 20


@dataclass
class _Placement:
    to_device: int  # what to add to a host address
    array: weakref.ref[np.ndarray]
    exposed: set[tuple[int, int, bool]] = field(default_factory=set)  # start, size, writable


class _AddressSpace:
    def __init__(self) -> None:
        # Every other boundary, or a lost carry would land in the array before. They are reused
        # oldest first, so that a stale pointer goes on faulting for as long as can be.
        self._free = deque(range(16 * _BOUNDARY, _PACKED_ZONE, 2 * _BOUNDARY))
        self._packed = _PACKED_ZONE
        self._placements: dict[int, _Placement] = {}
        self._exposed: dict[int, _Placement] = {}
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

    def place(self, array: np.ndarray, alignment: int = ALIGNMENT, expose: bool = False) -> int:
        root = array
        while isinstance(root.base, np.ndarray):
            root = root.base
        with self._lock:
            key = id(root)
            if key not in self._placements:
                start, end = byte_bounds(root)
                to_device = self.reserve(root, end - start, alignment) - start
                reference = weakref.ref(root, lambda _: self._forget(key))
                self._placements[key] = _Placement(to_device, reference)
            placement = self._placements[key]
            if expose:
                self._exposed[key] = placement
                placement.exposed.add((array.ctypes.data, array.nbytes, array.flags.writeable))
        return int(array.ctypes.data + placement.to_device)

    def exposed(self) -> list[tuple[int, np.ndarray]]:
        return [
            (start + placement.to_device, host_bytes(root, start, size, writable))
            for placement in self._exposed.copy().values()
            if (root := placement.array()) is not None
            for start, size, writable in placement.exposed.copy()
        ]

    def _forget(self, key: int) -> None:
        del self._placements[key]
        self._exposed.pop(key, None)


class _Span:
    def __init__(self, owner: object, start: int, size: int, writable: bool) -> None:
        self.owner = owner
        data = start, not writable
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": data}


def host_bytes(owner: object, start: int, size: int, writable: bool) -> np.ndarray:
    """The bytes at a host address, which keep `owner` alive."""
    return np.asarray(_Span(owner, start, size, writable))


_space = _AddressSpace()
place, reserve, exposed = _space.place, _space.reserve, _space.exposed


def unfit_for_device(array: np.ndarray) -> str | None:
    """Why an array cannot be a device buffer, if it cannot."""
    if not array.flags.c_contiguous:
        return "is not contiguous in C order; np.ascontiguousarray makes a copy that is"
    if array.dtype.hasobject:
        return "holds Python objects"
    if not array.dtype.isnative:
        return "is big-endian"
    return None


def address_of(array: np.ndarray) -> int:
    """The array's device address, which it keeps for as long as it lives.

    From now on any kernel may reach the array through that address, without it being an argument.
    """
    if not isinstance(array, np.ndarray):
        raise LaunchError(f"only a NumPy array has a device address, not {type(array).__name__}")
    if reason := unfit_for_device(array):
        raise LaunchError(f"the array {reason}")
    return place(array, expose=True)
