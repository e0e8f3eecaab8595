"""View any array in the CPU's memory as a NumPy array, and find the object that owns it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gcnsim.device.memory import dlpack


class Extent(NamedTuple):
    """The host addresses from an array's lowest byte to just past its highest."""

    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start

    def holds(self, other: "Extent") -> bool:
        return self.start <= other.start and other.end <= self.end

    def overlaps(self, other: "Extent") -> bool:
        return max(self.start, other.start) < min(self.end, other.end)


def extent_of(array: np.ndarray) -> Extent:
    if array.flags.c_contiguous:  # which is much the quicker
        return Extent(start := array.ctypes.data, start + array.nbytes)
    return Extent(*byte_bounds(array))


def first_element_offset(array: np.ndarray) -> int:
    """Return how far the first element lies past the lowest byte, as it does in a reversed view."""
    return 0 if array.flags.c_contiguous else int(array.ctypes.data) - extent_of(array).start


def overlapping(extents: Sequence[Extent]) -> list[tuple[Extent, list[int]]]:
    """Group the extents that overlap, and give each group's extent and its members' positions.

    An empty one, such as a pointer to the end, also joins a group that it touches.
    """
    groups: list[tuple[Extent, list[int]]] = []
    for n in sorted(range(len(extents)), key=lambda n: (extents[n].start, -extents[n].end)):
        start, end = extents[n]
        if groups and start < groups[-1][0].end + (start == end):
            whole, members = groups.pop()
            groups.append((Extent(whole.start, max(whole.end, end)), [*members, n]))
        else:
            groups.append((extents[n], [n]))
    return groups


class _View:
    def __init__(self, keeper: object, interface: dict[str, Any]) -> None:
        self.keeper, self.__array_interface__ = keeper, {"version": 3, **interface}


def host_bytes(keeper: object, start: int, size: int, writable: bool) -> np.ndarray:
    """Return the bytes at a host address, as an array that keeps `keeper` alive."""
    interface = {"shape": (size,), "typestr": "|u1", "data": (start, not writable)}
    return np.asarray(_View(keeper, interface))


def is_array(value: object) -> bool:
    """Say whether a value is an array. NumPy's scalars and `bytes` have buffers, but are not."""
    if value is None or isinstance(value, (int, float, np.generic, bytes)):
        return False
    return isinstance(value, memoryview) or hasattr(value, "__dlpack__") or _has_buffer(value)


def _has_buffer(value: Any) -> bool:
    try:
        memoryview(value)
    except (TypeError, ValueError, BufferError):
        return False
    return True


def as_array(value: Any) -> np.ndarray:
    """View a value as an array, or raise `ValueError` with the rest of a sentence about it."""
    if isinstance(value, np.ndarray):
        return value
    try:
        # A buffer always says whether it is read-only, and DLPack's first version does not.
        if hasattr(value, "__dlpack__") and not _has_buffer(value):
            return np.asarray(_View(*dlpack.export(value)))
        return np.asarray(memoryview(value))
    except Exception as error:  # whatever the other library raises
        raise ValueError(f"is a {type(value).__name__} that cannot be shared: {error}") from error


def as_buffer(value: Any) -> np.ndarray:
    """Do as `as_array` does, but refuse an array that cannot be a device buffer."""
    array = as_array(value)
    if array.dtype.hasobject:
        raise ValueError("holds Python objects")
    if not array.dtype.isnative:
        raise ValueError("is big-endian")
    return array


def owner_of(value: Any) -> object:
    """Return what an array is a view of, as far as can be told: DLPack does not say."""
    while isinstance(value, memoryview) and _has_buffer(value.obj):
        value = value.obj
    if isinstance(value, np.ndarray):
        while isinstance(value.base, np.ndarray):
            value = value.base
    elif hasattr(value, "untyped_storage"):  # PyTorch's
        return value.untyped_storage()
    return value


def memory_of(owner: Any) -> np.ndarray:
    """Return all that an owner has now. It may have been resized since it was last asked."""
    if isinstance(owner, np.ndarray):
        return owner
    if hasattr(owner, "data_ptr") and not is_array(owner):  # PyTorch's storage
        return host_bytes(owner, owner.data_ptr(), owner.nbytes(), writable=True)
    return as_array(owner)
