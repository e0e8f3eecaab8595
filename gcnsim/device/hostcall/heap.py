"""The memory behind device malloc, which lasts as long as its module.

ROCm's allocator runs on the device. It cuts small blocks from slabs, and asks the devmem service
for those slabs and for large blocks. Its tables are at `hidden_heap_v1`, or before code object v5
in a variable of the code object.
"""

import bisect
import contextlib
import copy
import threading
import weakref
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gcnsim.device.hostcall.replies import BadRequest, Reply
from gcnsim.device.loader import Images, variables
from gcnsim.device.memory.buffers import Buffer, Memory, private_copies
from gcnsim.device.memory.zones import HEAP_TABLES, HEAPS, AddressSlot
from gcnsim.engine.raw_memory import untouched_memory

CAPACITY = 1 << 30
_PAGE, _SLAB = 1 << 12, 1 << 21  # free() tells a block's kind, and finds its slab, by alignment
_TABLE_BYTES = 128 << 10
_LEAST_TABLE_BYTES = 96 << 10  # what every version of the allocator spends on its list of slabs


class _Blocks:
    """First-fit allocation of offsets."""

    def __init__(self) -> None:
        self._gaps = [(0, CAPACITY)]  # start and end, in order
        self.sizes: dict[int, int] = {}
        self.high_water = 0

    def allocate(self, size: int, alignment: int) -> int | None:
        for index, (low, high) in enumerate(self._gaps):
            start = low + -low % alignment
            end = start + size
            if end <= high:
                rest = (low, start), (end, high)
                self._gaps[index : index + 1] = [gap for gap in rest if gap[0] < gap[1]]
                self.sizes[start], self.high_water = size, max(self.high_water, end)
                return start
        return None

    def free(self, start: int) -> bool:
        """Free a block, and say whether there was one."""
        if start not in self.sizes:
            return False
        end, index = start + self.sizes.pop(start), bisect.bisect(self._gaps, (start,))
        if index < len(self._gaps) and self._gaps[index][0] == end:
            end = self._gaps.pop(index)[1]
        if index and self._gaps[index - 1][1] == start:
            index -= 1
            start = self._gaps.pop(index)[0]
        self._gaps.insert(index, (start, end))
        return True


class Heap:
    """A device's heap: an arena and the allocator's tables, each made when first needed."""

    def __init__(self, slots: tuple[AddressSlot, AddressSlot] | None = None) -> None:
        self._slots = slots  # of the arena, and of the tables
        self._tables: Buffer | None = None
        self._arena: Buffer | None = None
        self._blocks = _Blocks()
        self._memories: weakref.WeakSet[Memory] = weakref.WeakSet()
        self._lock = threading.Lock()  # launches on several threads share the heap

    def attach(self, memory: Memory) -> None:
        """Make all blocks reachable, including those that are allocated later."""
        with self._lock:
            if self._arena:
                memory.add(self._arena)
            else:
                self._memories.add(memory)

    def tables(self) -> Buffer:
        with self._lock:
            if not self._tables:
                address = self._own_slots()[1].address_for(_TABLE_BYTES)
                self._tables = Buffer("malloc's tables", address, untouched_memory(_TABLE_BYTES))
            return self._tables

    def blocks(self) -> list[Buffer]:
        """List the slabs and large blocks that are allocated now."""
        with self._lock:
            if not self._arena:
                return []
            base, array = self._arena.address, self._arena.array
            return [
                Buffer(f"the heap at {base + start:#x}", base + start, array[start:][:size])
                for start, size in sorted(self._blocks.sizes.items())
            ]

    def private_copy(self) -> "Heap":
        """Copy the heap. Copies of unused heaps share an address, so give the same pointers."""
        with self._lock:
            heap = Heap(self._slots or _SLOTS_OF_COPIES)
            heap._blocks = copy.deepcopy(self._blocks)
            if self._tables:
                [heap._tables] = private_copies([self._tables])
            if self._arena:
                used = self._blocks.high_water
                heap._arena = replace(self._arena, array=untouched_memory(CAPACITY))
                heap._arena.array[:used] = self._arena.array[:used]
            return heap

    def devmem(self, address: int, size: int, *_: int) -> Reply:
        """Serve a request: free `address`, or if that is null allocate `size` bytes."""
        with self._lock:
            base = (self._arena or self._new_arena()).address
            if address:
                if not self._blocks.free(address - base):
                    raise BadRequest(f"free({address:#x}): no block of malloc's starts there now")
                return 0, 0
            if not size:
                raise BadRequest("a devmem request has neither an address nor a size")
            start = self._blocks.allocate(size + -size % _PAGE, _SLAB if size == _SLAB else _PAGE)
            return 0 if start is None else base + start, 0

    def _new_arena(self) -> Buffer:
        address = self._own_slots()[0].address_for(CAPACITY, _SLAB)
        self._arena = Buffer("the heap", address, untouched_memory(CAPACITY))
        for memory in self._memories:
            memory.add(self._arena)
        return self._arena

    def _own_slots(self) -> tuple[AddressSlot, AddressSlot]:
        self._slots = self._slots or (HEAPS.slot(), HEAP_TABLES.slot())
        return self._slots


_SLOTS_OF_COPIES = HEAPS.slot(), HEAP_TABLES.slot()


@contextlib.contextmanager
def allocator_variables_restored(images: Images, memory: Memory) -> Iterator[None]:
    """Undo changes to malloc's tables, which before v5 are a variable and hold timestamps."""
    saved: list[tuple[np.ndarray, np.ndarray]] = []
    for image in images.loaded:
        for symbol in filter(image.is_writable, variables(image.code)):
            nameless = symbol.name.startswith("__unnamed_")  # ROCm strips its libraries
            if nameless and _LEAST_TABLE_BYTES <= symbol.size <= _TABLE_BYTES:
                tables = memory.view(image.base + symbol.address, symbol.size)
                saved += [] if tables is None else [(tables, tables.copy())]
    yield
    for tables, before in saved:
        tables[:] = before
