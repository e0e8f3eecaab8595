"""The owner of all that lasts from one launch to the next."""

import copy
from collections.abc import Callable, Collection, Iterable
from functools import cache, partial
from itertools import filterfalse
from typing import TYPE_CHECKING

import numpy as np

from gcnsim.codeobject import CodeObject
from gcnsim.device.globals import Globals
from gcnsim.device.hostcall.heap import Heap
from gcnsim.device.loader import Images, LoadedKernel
from gcnsim.device.memory.address_space import HOST_ARRAYS
from gcnsim.device.memory.allocations import Allocations
from gcnsim.device.memory.buffers import Buffer, Deferred, Memory, RuntimeAddresses, private_copies
from gcnsim.timing import Machine

if TYPE_CHECKING:
    from gcnsim.device.translations import TranslationCache


class Device:
    """A simulated GPU: its loaded code, allocations, heap, timing caches and translations.

    Each module has one. Host arrays have the same addresses on all, since `address_of` names none.
    """

    def __init__(self, images: Images, start: Callable[[CodeObject], None] | None = None) -> None:
        """`start` runs an object's init kernels, before the host first looks at its variables."""
        self.images, self.heap = images, Heap()
        self.globals = Globals(images, start=start)
        self.allocations = Allocations()
        self.machine_named = cache(Machine)  # on which launches are timed, unless they bring one
        self._translations: dict[tuple[CodeObject, str, int], TranslationCache] = {}
        # Only a fork has these: its copy of each buffer, and the places of the runtime's own.
        self._copies: dict[Buffer, Buffer] | None = None
        self._detached: list[Buffer] = []  # the originals of its copies of pinned memory
        self._shared: list[Buffer] = []  # pinned memory of which it has no copy
        self._pins_copies = False
        self.runtime_addresses: RuntimeAddresses | None = None

    @property
    def is_fork(self) -> bool:
        return self._copies is not None

    def unload(self, code: CodeObject) -> None:
        """Forget a code object, and the translations of its kernels."""
        self.images.unload(code)
        for key in [key for key in self._translations.copy() if key[0] is code]:
            del self._translations[key]

    def translations(self, kernel: LoadedKernel) -> "TranslationCache":
        key = kernel.image.code, kernel.info.name, kernel.info.entry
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
            originals = self._copies | {buffer: buffer for buffer in self.allocations.all()}
        own = private_copies([*originals.values()], pinned if self._copies is None else ())
        copies = dict(zip(originals, own, strict=True))
        vars(fork).update(_copies=copies)
        fork.heap, fork.allocations = self.heap.private_copy(), Allocations()
        fork.allocations.shadows = copy.deepcopy(self.allocations.shadows.copy())
        fork.allocations.explain = self.allocations.explain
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

    def memory_for(
        self,
        arguments: Collection[Buffer],
        kernarg: bytes | bytearray = b"",
        may_wait: Callable[[], bool] = lambda: True,
    ) -> Memory:
        """Return what a launch with these arguments can reach. A fork's were given to `fork`.

        Watching pinned memory is slow, so no allocation counts as that unless a wave `may_wait`.
        """
        if self._copies is None:
            arrays, allocations = [*arguments, *self._symbols(arguments)], self.allocations
            exposed = _apart_from(arrays, _exposed(HOST_ARRAYS.exposed_and_pinned()))
            pinned, reached = pinned_among([*arrays, *exposed]), allocations.pointed_at(kernarg)
            if not allocations.pinned.isdisjoint(reached) and may_wait():
                pinned += allocations.pinned.intersection(reached)
            others = Deferred(allocations.holding, partial(self._others, arrays))
            memory = Memory([*arrays, *reached], self._segments(), others, pinned)
        else:
            segments, copies = {*self._segments()}, self._copies.items()
            memory = Memory(
                [
                    *(own for buffer, own in copies if buffer not in segments),
                    *self.allocations.all(),
                ],
                [*(own for buffer, own in copies if buffer in segments), *self._shared],
            )
            memory.detached = [self._copies[each] for each in self._detached]
            memory.pinned = [*self._shared, *(memory.detached if self._pins_copies else ())]
        self.heap.attach(memory)
        memory.explain = self.allocations.explain
        return memory

    def _segments(self) -> Iterable[Buffer]:
        return (buffer for image in self.images.loaded for buffer in image.buffers)

    def _symbols(self, arguments: Collection[Buffer]) -> list[Buffer]:
        """List the arrays that define symbols, but for those that are arguments too."""
        given = {each.region for each in arguments}
        symbols = {each.region: each for each in self.images.symbols.values()}
        return [each for region, each in symbols.items() if region not in given]

    def _others(self, arguments: Collection[Buffer]) -> list[Buffer]:
        """List the allocations, and the arrays whose address was taken."""
        return _apart_from(arguments, [*self.allocations.all(), *_exposed(HOST_ARRAYS.exposed())])


def pinned_among(buffers: Iterable[Buffer]) -> list[Buffer]:
    """Return the buffers of which some part is pinned."""
    pinned = HOST_ARRAYS.pinned()
    return [each for each in buffers if any(map(each.extent.overlaps, pinned))]


def _exposed(arrays: Iterable[tuple[int, np.ndarray]]) -> list[Buffer]:
    return [Buffer(f"the array at {at:#x}", at, array) for at, array in arrays]


def _apart_from(arguments: Collection[Buffer], buffers: Iterable[Buffer]) -> list[Buffer]:
    """Leave out each buffer that overlaps an argument, so that the argument's bounds hold."""
    return [each for each in buffers if not each.overlaps(arguments)]
