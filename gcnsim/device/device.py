"""The owner of all that lasts from one launch to the next."""

import copy
from collections import deque
from collections.abc import Callable, Collection, Iterable
from functools import cached_property, partial
from itertools import filterfalse
from typing import TYPE_CHECKING

import numpy as np

from gcnsim.codeobject import CodeObject
from gcnsim.device.globals import Globals
from gcnsim.device.hostcall.heap import Heap
from gcnsim.device.loader import Images, LoadedKernel
from gcnsim.device.memory.address_space import HOST_ARRAYS
from gcnsim.device.memory.buffers import Buffer, Memory, RuntimeAddresses, private_copies
from gcnsim.device.memory.zones import AddressSlot, zone_for_array
from gcnsim.engine.raw_memory import untouched_memory
from gcnsim.errors import LaunchError
from gcnsim.timing import Machine

if TYPE_CHECKING:
    from gcnsim.device.translations import TranslationCache

_MOST_FREED = 256  # allocations that are remembered, and whose addresses are kept from reuse


class Device:
    """A simulated GPU: its loaded code, allocations, heap, timing caches and translations.

    Each module has one. Host arrays have the same addresses on all, since `address_of` names none.
    """

    def __init__(self, images: Images, start: Callable[[CodeObject], None] | None = None) -> None:
        """`start` runs an object's init kernels, before the host first looks at its variables."""
        self.images, self.heap = images, Heap()
        self.globals = Globals(images, start=start)
        self._allocations: dict[int, tuple[Buffer, AddressSlot]] = {}  # by address
        self._freed: deque[tuple[int, AddressSlot]] = deque(maxlen=_MOST_FREED)
        # For each allocation that may hold undefined bytes, a shadow in which a set bit is defined.
        self.shadows: dict[int, np.ndarray] = {}
        self._translations: dict[tuple[CodeObject, str], TranslationCache] = {}
        # Only a fork has these: its copy of each buffer, and the places of the runtime's own.
        self._copies: dict[Buffer, Buffer] | None = None
        self._detached: list[Buffer] = []  # the originals of its copies of pinned memory
        self._shared: list[Buffer] = []  # pinned memory of which it has no copy
        self._pins_copies = False
        self.runtime_addresses: RuntimeAddresses | None = None

    @cached_property
    def machine(self) -> Machine:
        """The chip that launches are timed on unless they name another, with its caches."""
        return Machine()

    @property
    def is_fork(self) -> bool:
        return self._copies is not None

    def allocate(self, size: int) -> Buffer:
        """Return zeroed memory that every launch can reach until it is freed.

        Checks count it as undefined until a kernel writes it, or the host calls `mark_written`.
        """
        slot = zone_for_array(size).fixed_slot(size)
        address = slot.address_for(size)
        buffer = Buffer(f"the allocation at {address:#x}", address, untouched_memory(size)[:size])
        self._allocations[address] = buffer, slot
        self.shadows[address] = untouched_memory(size)[:size]
        return buffer

    def mark_written(self, address: int, size: int) -> None:
        """Note that the host has written these bytes of an allocation."""
        for start, shadow in self.shadows.copy().items():
            written = shadow[max(address - start, 0) : max(address + size - start, 0)]
            if written.size == shadow.size:
                self.shadows.pop(start, None)
            else:
                written[:] = 0xFF

    def forget_shadows(self) -> None:
        """Count all allocations and the heap as written."""
        self.shadows.clear()
        self.heap.forget_shadow()

    def free(self, address: int) -> None:
        """Free an allocation. Its addresses are not reused at once, so a later access faults."""
        if address not in self._allocations:
            was_freed = address in dict(self._freed)
            cause = "it has already been freed" if was_freed else "no allocation starts there"
            raise LaunchError(f"{address:#x} cannot be freed: {cause}")
        self._freed.append((address, self._allocations.pop(address)[1]))
        self.shadows.pop(address, None)

    def translations(self, kernel: LoadedKernel) -> "TranslationCache":
        key = kernel.image.code, kernel.info.name
        if key not in self._translations:
            from gcnsim.device.translations import TranslationCache  # which imports numba

            self._translations.setdefault(key, TranslationCache(kernel))
        return self._translations[key]

    def fork(
        self,
        arguments: Collection[Buffer] = (),
        addresses: RuntimeAddresses | None = None,
        shares: Callable[[Buffer], bool] = lambda _: False,
    ) -> "Device":
        """Return a device with copies of all memory at the same addresses, and of `arguments`.

        Forks with the same `addresses` put scratch and kernel arguments in the same places. A fork
        keeps the pinned memory that `shares` chooses, and no host thread sees its copy of the rest.
        A fork of a fork inherits all three parameters.
        """
        fork = copy.copy(self)
        if self._copies is None:
            arrays = [*arguments, *self._symbols(arguments)]
            arrays += self._others(arrays)
            pinned = pinned_among(arrays)
            shared, copied = [*filter(shares, pinned)], [*filterfalse(shares, pinned)]
            vars(fork).update(_shared=shared, _detached=copied)
            originals = {b: b for b in (*arrays, *self._segments()) if b not in shared}
        else:
            originals = self._copies | {buffer: buffer for buffer in self._allocated()}
        own = private_copies([*originals.values()], pinned if self._copies is None else ())
        copies = dict(zip(originals, own, strict=True))
        vars(fork).update(_copies=copies, _allocations={}, _freed=deque(maxlen=_MOST_FREED))
        fork.heap, fork.shadows = self.heap.private_copy(), copy.deepcopy(self.shadows)
        fork.runtime_addresses = addresses or self.runtime_addresses or RuntimeAddresses()
        fork.globals = Globals(self.images, Memory([], copies.values()))
        return fork

    def pin_copies(self) -> None:
        """Treat a fork's copies of pinned memory as pinned, to see what a kernel does with them."""
        self._pins_copies = True

    def differs_from_its_source(self) -> bool:
        """Say whether launches on a fork have changed any of the buffers that it copied."""
        copies = (self._copies or {}).items()
        return any(
            own.writable and not np.array_equal(own.bytes, buffer.bytes) for buffer, own in copies
        )

    def memory_for(self, arguments: Collection[Buffer]) -> Memory:
        """Return what a launch with these arguments can reach. A fork's were given to `fork`."""
        if self._copies is None:
            arrays = [*arguments, *self._symbols(arguments)]
            exposed = _apart_from(arrays, _exposed(HOST_ARRAYS.exposed_and_pinned()))
            others, pinned = partial(self._others, arrays), pinned_among([*arrays, *exposed])
            memory = Memory(arrays, self._segments(), others, pinned)
        else:
            segments, copies = {*self._segments()}, self._copies.items()
            memory = Memory(
                [*(own for buffer, own in copies if buffer not in segments), *self._allocated()],
                [*(own for buffer, own in copies if buffer in segments), *self._shared],
            )
            memory.detached = [self._copies[each] for each in self._detached]
            memory.pinned = [*self._shared, *(memory.detached if self._pins_copies else ())]
        self.heap.attach(memory)
        return memory

    def _segments(self) -> Iterable[Buffer]:
        return (buffer for image in self.images.loaded for buffer in image.buffers)

    def _symbols(self, arguments: Collection[Buffer]) -> list[Buffer]:
        """List the arrays that define symbols, but for those that are arguments too."""
        given = {each.region for each in arguments}
        symbols = {each.region: each for each in self.images.symbols.values()}
        return [each for region, each in symbols.items() if region not in given]

    def _allocated(self) -> list[Buffer]:
        return [buffer for buffer, _ in self._allocations.copy().values()]

    def _others(self, arguments: Collection[Buffer]) -> list[Buffer]:
        """List the allocations, and the arrays whose address was taken."""
        return _apart_from(arguments, [*self._allocated(), *_exposed(HOST_ARRAYS.exposed())])


def pinned_among(buffers: Iterable[Buffer]) -> list[Buffer]:
    """Return the buffers of which some part is pinned."""
    pinned = HOST_ARRAYS.pinned()
    return [each for each in buffers if any(map(each.extent.overlaps, pinned))]


def _exposed(arrays: Iterable[tuple[int, np.ndarray]]) -> list[Buffer]:
    return [Buffer(f"the array at {at:#x}", at, array) for at, array in arrays]


def _apart_from(arguments: Collection[Buffer], buffers: Iterable[Buffer]) -> list[Buffer]:
    """Leave out each buffer that overlaps an argument, so that the argument's bounds hold."""
    return [each for each in buffers if not each.overlaps(arguments)]
