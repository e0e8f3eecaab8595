"""Device addresses for host arrays, which last as long as the memory behind them does."""

import contextlib
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from gcnsim.device.memory.host_arrays import (
    Extent,
    as_buffer,
    extent_of,
    first_element_offset,
    host_bytes,
    is_array,
    memory_of,
    overlapping,
    owner_of,
)
from gcnsim.device.memory.placements import Placement, Placements
from gcnsim.device.memory.zones import CODE
from gcnsim.errors import LaunchError

_Array = TypeVar("_Array")


@dataclass(eq=False)
class _Owner:
    """What is known of an object that owns host memory."""

    reference: Callable[[], object]  # gives None once the object has died
    extent: Extent
    placements: Placements
    # The views whose address was taken, and whether each could be written.
    exposed: dict[tuple[Extent, bool], Placement] = field(default_factory=dict)
    pinned: set[Extent] = field(default_factory=set)  # the views that host threads may use

    def memory(self) -> np.ndarray | None:
        """Return its memory, or None if it has died, or has been resized or closed."""
        owner = self.reference()
        if owner is None or isinstance(owner, np.ndarray):  # NumPy resizes nothing that is watched
            return owner
        with contextlib.suppress(ValueError):
            if extent_of(memory := memory_of(owner)) == self.extent:
                return memory
        return None

    def exposed_views(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each with its device address. The owner may have been made read-only since."""
        if (memory := self.memory()) is not None:
            for (extent, was_writable), placement in self.exposed.copy().items():
                writable = was_writable and memory.flags.writeable
                view = host_bytes(memory, extent.start, extent.size, writable)
                yield extent.start + placement.to_device, view


class _Held:
    """Stands in for a weak reference to what allows none, such as a bytearray."""

    def __init__(self, owner: object) -> None:
        self._owner = owner

    def __call__(self) -> object:
        return self._owner if sys.getrefcount(self._owner) > 2 else None  # ours, and the argument


@dataclass(frozen=True)
class HostView:
    """An array that is about to be given a device address."""

    array: np.ndarray
    extent: Extent
    owner: _Owner


class AddressSpace:
    """Gives host arrays their device addresses, and knows those whose address was taken."""

    def __init__(self) -> None:
        self._owners: dict[int, _Owner] = {}  # these four by the owning object's id
        self._exposed: dict[int, _Owner] = {}
        self._pinned: dict[int, _Owner] = {}
        self._held: dict[int, _Held] = {}
        self._lock = threading.Lock()

    def view_of(self, value: object) -> HostView:
        """Look an array up, or raise `ValueError` with the rest of a sentence about it."""
        array = as_buffer(value)
        with self._lock:
            owner, extent = self._owner(value), extent_of(array)
        if not owner.extent.holds(extent):
            if array.size:
                raise ValueError(
                    "gives other memory each time that it is asked, so cannot be updated"
                )
            extent = Extent(owner.extent.start, owner.extent.start)  # it may point anywhere
        return HostView(array, extent, owner)

    def place(self, views: Sequence[HostView]) -> list[int]:
        """Return the address of each argument's lowest byte. Those that overlap stay together."""
        addresses, taken = [0] * len(views), set[int]()
        with self._lock:
            for whole, members in overlapping([view.extent for view in views]):
                placement = views[members[0]].owner.placements.for_launch(whole, taken)
                taken.add(placement.slot.middle)
                for n in members:
                    addresses[n] = views[n].extent.start + placement.to_device
        return addresses

    def place_code(self, memory: np.ndarray, alignment: int) -> int:
        """Return the address for a code object's image, in which its variables then stay."""
        view = self.view_of(memory)
        with self._lock:
            slot = CODE.fixed_slot(memory.size)
            address = slot.address_for(memory.size, alignment)
            view.owner.placements.fix(view.extent, Placement(slot, address - view.extent.start))
        return address

    def fix(self, view: HostView) -> int:
        """Return the address of the view's lowest byte, which it then keeps."""
        with self._lock:
            return view.extent.start + view.owner.placements.fix(view.extent).to_device

    def expose(self, view: HostView) -> int:
        """Make the view reachable from every launch, and return its lowest byte's address."""
        owner, extent = view.owner, view.extent
        with self._lock:
            placement = owner.placements.fix(extent)
            if extent.size:
                owner.exposed[extent, view.array.flags.writeable] = placement
                self._exposed[id(owner.reference())] = owner
        return extent.start + placement.to_device

    def exposed(self) -> list[tuple[int, np.ndarray]]:
        with self._lock:
            self._release_the_dead()
        return [view for each in self._exposed.copy().values() for view in each.exposed_views()]

    def pin(self, view: HostView) -> None:
        with self._lock:
            view.owner.pinned.add(view.extent)
            self._pinned[id(view.owner.reference())] = view.owner

    def pinned(self) -> list[Extent]:
        """List the host memory that is pinned."""
        owners = self._pinned.copy().values()
        return [each for o in owners if o.memory() is not None for each in o.pinned.copy()]

    def exposed_and_pinned(self) -> list[tuple[int, np.ndarray]]:
        """List the exposed views of those arrays that are pinned, if only in part."""
        return [view for each in self._pinned.copy().values() for view in each.exposed_views()]

    def _owner(self, value: object) -> _Owner:
        owning = owner_of(value)
        owner = self._owners.get(id(owning))
        if owner and owner.memory() is not None:
            return owner
        self._forget(id(owning))
        self._release_the_dead()
        extent = extent_of(memory_of(owning))
        is_whole = isinstance(owning, np.ndarray) and owning.flags.owndata
        outer = None if is_whole else self._around(extent)
        placements = outer.placements if outer else Placements(extent.start)
        owner = self._owners[id(owning)] = _Owner(self._watch(owning), extent, placements)
        return owner

    def _around(self, inner: Extent) -> _Owner | None:
        """Find an exposed array that holds these bytes. DLPack's views do not name their owner."""
        for outer in self._exposed.copy().values():
            if inner.size and outer.extent.holds(inner) and outer.memory() is not None:
                return outer
        return None

    def _watch(self, owning: object) -> Callable[[], object]:
        key = id(owning)
        try:
            return weakref.ref(owning, lambda _: self._forget(key))
        except TypeError:
            return self._held.setdefault(key, _Held(owning))

    def _release_the_dead(self) -> None:
        for key in [key for key, held in self._held.copy().items() if held() is None]:
            self._forget(key)

    def _forget(self, key: int) -> None:
        for table in (self._owners, self._exposed, self._pinned, self._held):
            table.pop(key, None)


HOST_ARRAYS = AddressSpace()


def address_of(array: object) -> int:
    """Return the device address of the array's first element, which lasts as long as the array.

    From now on any kernel may reach the array through that address, without it being an argument.
    """
    view = _view_of(array, "has a device address")
    return HOST_ARRAYS.expose(view) + first_element_offset(view.array)


def pin(array: _Array) -> _Array:
    """Let host threads use the array while a kernel runs, for as long as it lives, and return it.

    A wave that waits on pinned memory waits for the host, up to the launch's `host_timeout`.
    """
    HOST_ARRAYS.pin(_view_of(array, "can be pinned"))
    return array


def _view_of(array: object, purpose: str) -> HostView:
    if not is_array(array):
        raise LaunchError(f"only an array {purpose}, not {type(array).__name__}")
    try:
        return HOST_ARRAYS.view_of(array)
    except ValueError as error:
        raise LaunchError(f"the array {error}") from error.__cause__
