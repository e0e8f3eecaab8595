"""The owner of all that lasts from one launch to the next."""

import copy
from collections import deque
from collections.abc import Callable, Collection, Iterable
from functools import cached_property, partial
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
        self, arguments: Collection[Buffer] = (), addresses: RuntimeAddresses | None = None
    ) -> "Device":
        """Return a device with copies of all memory at the same addresses, and of `arguments`.

        Forks with the same `addresses` put scratch and kernel arguments in the same places. A fork
        of a fork inherits both parameters.
        """
        if self._copies is None:
            buffers = *arguments, *self._others(arguments), *self._segments()
            originals = {buffer: buffer for buffer in buffers}
        else:
            originals = self._copies | {buffer: buffer for buffer in self._allocated()}
        copies = dict(zip(originals, private_copies([*originals.values()]), strict=True))
        fork = copy.copy(self)
        vars(fork).update(_copies=copies, _allocations={}, _freed=deque(maxlen=_MOST_FREED))
        fork.heap, fork.shadows = self.heap.private_copy(), copy.deepcopy(self.shadows)
        fork.runtime_addresses = addresses or self.runtime_addresses or RuntimeAddresses()
        fork.globals = Globals(self.images, Memory([], copies.values()))
        return fork

    def differs_from_its_source(self) -> bool:
        """Say whether launches on a fork have changed any of the buffers that it copied."""
        copies = (self._copies or {}).items()
        return any(
            own.writable and not np.array_equal(own.bytes, buffer.bytes) for buffer, own in copies
        )

    def memory_for(self, arguments: Collection[Buffer]) -> Memory:
        """Return what a launch with these arguments can reach. A fork's were given to `fork`."""
        if self._copies is None:
            memory = Memory(arguments, self._segments(), partial(self._others, arguments))
        else:
            segments, copies = {*self._segments()}, self._copies.items()
            arrays = (own for buffer, own in copies if buffer not in segments)
            memory = Memory(
                [*arrays, *self._allocated()], (own for buffer, own in copies if buffer in segments)
            )
        self.heap.attach(memory)
        return memory

    def _segments(self) -> Iterable[Buffer]:
        return (buffer for image in self.images.loaded for buffer in image.buffers)

    def _allocated(self) -> list[Buffer]:
        return [buffer for buffer, _ in self._allocations.copy().values()]

    def _others(self, arguments: Collection[Buffer]) -> list[Buffer]:
        """List the allocations, and the arrays whose address was taken.

        One that overlaps an argument is left out, so that the argument's bounds hold.
        """
        exposed = (
            Buffer(f"the array at {at:#x}", at, array) for at, array in HOST_ARRAYS.exposed()
        )
        return [
            buffer
            for buffer in (*self._allocated(), *exposed)
            if not any(
                each.address < buffer.end and buffer.address < each.end for each in arguments
            )
        ]
