"""The table of the blocks that device malloc has handed out, which lasts as long as its heap.

Blocks have serial numbers from 1 up, and the latest REMEMBERED have a record, live or freed. Two
maps give the last block that held an address: one by pages, and one by granules for what fills no
page. No lock is needed, since the allocator gives a block's addresses to one lane at a time.
"""

from typing import Any

import numba
import numpy as np

from gcnsim.engine.raw_memory import new_struct, struct_of, untouched_memory
from gcnsim.semantics.primitives import (
    address_of,
    at,
    compare_and_swap,
    compiled,
    fetch_add,
    struct_at,
)
from gcnsim.semantics.state import offset_of
from gcnsim.semantics.types import i64, u32, u64

REMEMBERED = 1 << 22
GRANULE, _PAGE = 8, 1 << 12  # every block starts on a granule
_BLOCK = struct_of(
    ("serial", "u4"),
    ("size", "u4"),
    "start",  # its device address
    "allocated",  # the device address of the call
    "freed",  # likewise, or 0
)
_TABLE = struct_of(
    "count",  # of the blocks so far
    "start",  # the heap's device address
    "size",
    "blocks",  # the address of the ring of records
    "granules",  # the address of a serial number for each granule
    "pages",  # the same for each page
)
_BLOCK_BYTES, _FREED = _BLOCK.itemsize, offset_of("freed", _BLOCK)
table_at, _block_at = (struct_at(numba.from_dtype(each)) for each in (_TABLE, _BLOCK))


class BlockTable:
    """The blocks of the heap that has `size` bytes at the device address `start`."""

    def __init__(self, start: int, size: int) -> None:
        self._blocks: Any = untouched_memory(REMEMBERED * _BLOCK_BYTES).view(_BLOCK)
        self._maps = {
            unit: untouched_memory(size // unit * 4).view(np.uint32) for unit in (GRANULE, _PAGE)
        }
        self._table = new_struct(
            _TABLE,
            start=start,
            size=size,
            blocks=self._blocks.ctypes.data,
            granules=self._maps[GRANULE].ctypes.data,
            pages=self._maps[_PAGE].ctypes.data,
        )
        self.address = int(self._table.ctypes.data)

    def block(self, serial: int) -> Any:
        """Return a block's record, or None if there is none."""
        block = self._blocks[serial % REMEMBERED]
        return block if serial and block["serial"] == serial else None

    def live(self) -> Any:
        """Return the records of the blocks that have not been freed."""
        blocks = self._blocks[: int(self._table["count"]) + 1]
        return blocks[(blocks["serial"] != 0) & (blocks["freed"] == 0)]

    def private_copy(self, used: int) -> "BlockTable":
        """Copy the table of a heap whose blocks all lie in its first `used` bytes."""
        table = BlockTable(int(self._table["start"]), int(self._table["size"]))
        table._table["count"] = count = int(self._table["count"])
        table._blocks[: count + 1] = self._blocks[: count + 1]
        for unit, serials in self._maps.items():
            held = np.flatnonzero(serials[: used // unit])
            table._maps[unit][held] = serials[held]
        return table


@compiled
def is_in_heap(table: Any, address: int) -> bool:
    return u64(address - table.start) < u64(table.size)


@compiled
def block_of(table: Any, serial: int) -> Any:
    """Return a block's record, which is another block's if it `is_forgotten`."""
    return _block_at(table.blocks + (i64(serial) & REMEMBERED - 1) * _BLOCK_BYTES)


@compiled
def is_forgotten(table: Any, serial: int) -> bool:
    return i64(block_of(table, serial).serial) != serial


@compiled
def serial_at(table: Any, address: int) -> int:
    """Return the last block that held the granule of an address, or 0."""
    if not is_in_heap(table, address):
        return 0
    offset, granules, pages = address - table.start, at(u32, table.granules), at(u32, table.pages)
    return i64(max(granules[offset // GRANULE], pages[offset // _PAGE]))


@compiled
def add_block(table: Any, start: int, size: int, site: int) -> int:
    """Record a new block, and return its serial number. A block outside the heap gets 0."""
    if not is_in_heap(table, start) or not 0 < size <= table.start + table.size - start:
        return 0
    serial = i64(u32(fetch_add(address_of(table), 1) + 1))
    block = block_of(table, serial)
    block.serial, block.size, block.start = serial, size, start
    block.allocated, block.freed = site, 0
    offset = start - table.start & -GRANULE
    end = start - table.start + size
    while offset < end:
        unit = _PAGE if offset % _PAGE == 0 and end - offset >= _PAGE else GRANULE
        at(u32, table.pages if unit == _PAGE else table.granules)[offset // unit] = serial
        offset += unit
    return serial


@compiled
def free_block(table: Any, start: int, site: int) -> int:
    """Mark the live block at `start` as freed, and return its serial number; or else 0."""
    serial = serial_at(table, start)
    block = block_of(table, serial)
    if is_forgotten(table, serial):
        return serial
    is_start = serial != 0 and block.start == start
    return serial if is_start and compare_and_swap(address_of(block) + _FREED, i64(0), site) else 0
