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
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gcnsim.device.hostcall.replies import BadRequest, Reply
from gcnsim.device.loader import Images
from gcnsim.device.memory.buffers import Buffer, Memory, private_copies
from gcnsim.device.memory.zones import HEAP_TABLES, HEAPS, AddressSlot
from gcnsim.engine.raw_memory import untouched_memory

if TYPE_CHECKING:
    from gcnsim.check.allocator.blocks import BlockTable

CAPACITY = 1 << 30
_ARENA = CAPACITY + CAPACITY // 4  # with room for the gaps between blocks
_QUARANTINE = 1 << 25  # bytes of freed blocks that are kept from reuse
_PAGE, _SLAB = 1 << 12, 1 << 21  # free() tells a block's kind, and finds its slab, by alignment
_TABLE_BYTES = 128 << 10
_LEAST_TABLE_BYTES = 96 << 10  # what every version of the allocator spends on its list of slabs


class _Blocks:
    """First-fit allocation of offsets.

    A large block has a free page after it, and is not reused soon. So the check of the heap sees
    an overrun, or a use after free, by its address alone.
    """

    def __init__(self) -> None:
        self._gaps = [(0, _ARENA)]  # start and end, in order
        self._freed: deque[tuple[int, int]] = deque()  # start and size, oldest first
        self._live_bytes = self._freed_bytes = self.high_water = 0
        self.sizes: dict[int, int] = {}

    def allocate(self, size: int) -> int | None:
        if self._live_bytes + size > CAPACITY:
            return None
        while (start := self._first_fit(size)) is None and self._freed:
            self._release()
        if start is not None:
            self.sizes[start], self._live_bytes = size, self._live_bytes + size
        return start

    def resume(self, sizes: dict[int, int]) -> None:
        """Take some blocks as allocated. New ones go above them all."""
        self.sizes, self._live_bytes = sizes, sum(sizes.values())
        self.high_water = max((start + _with_gap(size) for start, size in sizes.items()), default=0)
        self._gaps = [(self.high_water, _ARENA)]

    def _first_fit(self, size: int) -> int | None:
        for index, (low, high) in enumerate(self._gaps):
            start = low + -low % (_SLAB if size == _SLAB else _PAGE)
            end = start + _with_gap(size)
            if end <= high:
                rest = (low, start), (end, high)
                self._gaps[index : index + 1] = [gap for gap in rest if gap[0] < gap[1]]
                self.high_water = max(self.high_water, end)
                return start
        return None

    def free(self, start: int) -> bool:
        """Free a block, and say whether there was one."""
        if start not in self.sizes:
            return False
        self._freed.append((start, size := self.sizes.pop(start)))
        self._live_bytes -= size
        self._freed_bytes += size
        while self._freed_bytes > _QUARANTINE:
            self._release()
        return True

    def _release(self) -> None:
        start, size = self._freed.popleft()
        self._freed_bytes -= size
        end, index = start + _with_gap(size), bisect.bisect(self._gaps, (start,))
        if index < len(self._gaps) and self._gaps[index][0] == end:
            end = self._gaps.pop(index)[1]
        if index and self._gaps[index - 1][1] == start:
            index -= 1
            start = self._gaps.pop(index)[0]
        self._gaps.insert(index, (start, end))


def _with_gap(size: int) -> int:
    return size if size == _SLAB else size + _PAGE


class Heap:
    """A device's heap: an arena and the allocator's tables, each made when first needed."""

    def __init__(self, slots: tuple[AddressSlot, AddressSlot] | None = None) -> None:
        self._slots = slots  # of the arena, and of the tables
        self._tables: Buffer | None = None
        self._arena: Buffer | None = None
        self._blocks = _Blocks()
        self._block_table: BlockTable | None = None
        self._shadow: Buffer | None = None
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

    def block_table(self) -> "BlockTable":
        """Return the table of the blocks that the allocator has handed out."""
        from gcnsim.check.allocator.blocks import BlockTable  # which imports numba

        with self._lock:
            self._block_table = self._block_table or BlockTable(self._address(), _ARENA)
            return self._block_table

    def shadow(self) -> tuple[int, np.ndarray]:
        """Return the arena's address and its shadow, in which a set bit is undefined."""
        with self._lock:
            self._shadow = self._shadow or Buffer("", self._address(), untouched_memory(_ARENA))
            return self._shadow.address, self._shadow.array

    def forget_shadow(self) -> None:
        """Count all of the heap as written."""
        self._shadow = None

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
                heap._arena = _copy_of(self._arena, used)
                heap._shadow = self._shadow and _copy_of(self._shadow, used)
                heap._block_table = self._block_table and self._block_table.private_copy(used)
            return heap

    def saved(self) -> dict[str, Any] | None:
        """Return all that `restore` needs, if the heap is in use. Keys of bytes end in "data"."""
        with self._lock:
            if not self._arena or not self._slots:
                return None
            return {
                "slots": [[each.middle, each.reach] for each in self._slots],
                "blocks": sorted(self._blocks.sizes.items()),
                "data": self._arena.array[: self._blocks.high_water],
                "tables_data": self._tables.array if self._tables else b"",
            }

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Fill an unused heap. Its blocks count as defined, and the heap's check knows none."""
        arena, tables = (AddressSlot(int(middle), int(reach)) for middle, reach in saved["slots"])
        self._slots = arena, tables
        self._new_arena().array[: saved["data"].size] = saved["data"]
        self.tables().array[: saved["tables_data"].size] = saved["tables_data"]
        self._blocks.resume({int(start): int(size) for start, size in saved["blocks"]})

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
            start = self._blocks.allocate(size + -size % _PAGE)
            return 0 if start is None else base + start, 0

    def _address(self) -> int:
        return self._own_slots()[0].address_for(_ARENA, _SLAB)

    def _new_arena(self) -> Buffer:
        self._arena = Buffer("the heap", self._address(), untouched_memory(_ARENA))
        for memory in self._memories:
            memory.add(self._arena)
        return self._arena

    def _own_slots(self) -> tuple[AddressSlot, AddressSlot]:
        self._slots = self._slots or (HEAPS.slot(), HEAP_TABLES.slot())
        return self._slots


_SLOTS_OF_COPIES = HEAPS.slot(), HEAP_TABLES.slot()


def _copy_of(arena: Buffer, used: int) -> Buffer:
    result = replace(arena, array=untouched_memory(_ARENA))
    result.array[:used] = arena.array[:used]
    return result


@contextlib.contextmanager
def allocator_variables_restored(images: Images, memory: Memory) -> Iterator[None]:
    """Undo changes to malloc's tables, which before v5 are a variable and hold timestamps."""
    saved: list[tuple[np.ndarray, np.ndarray]] = []
    for image in images.loaded:
        for symbol in image.unnamed_variables:
            is_table = _LEAST_TABLE_BYTES <= symbol.size <= _TABLE_BYTES
            if is_table and image.is_writable(symbol.address):
                tables = memory.view(image.base + symbol.address, symbol.size)
                saved += [] if tables is None else [(tables, tables.copy())]
    yield
    for tables, before in saved:
        tables[:] = before
