"""Host memory that Python shares with compiled code."""

import contextlib
import ctypes
import mmap
from typing import Any, cast

import numpy as np

CACHE_LINE = 64  # the host's
_HUGE_PAGE = 1 << 21
SMALL = 1 << 18  # bytes that are quicker to clear than to map


def untouched_memory(size: int) -> np.ndarray:
    """Map zeroed bytes that cost nothing until they are used, and then only a small page each."""
    try:
        return np.frombuffer(mmap.mmap(-1, max(size, 1), access=mmap.ACCESS_COPY), np.uint8)
    except OSError as error:
        raise MemoryError(f"{size:,} bytes could not be mapped") from error


def busy_memory(size: int) -> np.ndarray:
    """Map zeroed bytes that will all be used, in no order. Huge pages spare the host's TLB."""
    if size < _HUGE_PAGE // 2 or not hasattr(mmap, "MADV_HUGEPAGE"):
        return untouched_memory(size)[:size]
    block = untouched_memory(size + 2 * _HUGE_PAGE)
    with contextlib.suppress(OSError):  # the kernel may have none
        cast(Any, block.base).obj.madvise(mmap.MADV_HUGEPAGE)
    return block[-block.ctypes.data % _HUGE_PAGE :][:size]


def zeroed_memory(size: int) -> np.ndarray:
    """Allocate zeroed memory with room for `size` bytes from its `first_line` on."""
    return np.zeros(size + CACHE_LINE, np.uint8) if size < SMALL else untouched_memory(size)


def first_line(block: np.ndarray) -> int:
    """Return the first address in the block at which a cache line starts."""
    address: int = block.ctypes.data
    return address + -address % CACHE_LINE


def struct_of(*fields: str | tuple[Any, ...]) -> np.dtype[Any]:
    """Lay out a structure. A field that is a bare name is a 64-bit integer."""
    return np.dtype([(field, "i8") if isinstance(field, str) else field for field in fields])


def new_struct(struct: np.dtype[Any], **fields: Any) -> np.ndarray:
    """Allocate a struct on cache lines of its own, so that threads do not contend for them."""
    padded = np.zeros(struct.itemsize + 4 * CACHE_LINE, np.uint8)
    value: np.ndarray = np.ndarray((), struct, padded, 2 * CACHE_LINE)
    for name, content in fields.items():
        value[name] = content
    return value


def struct_view(address: int, struct: np.dtype[Any]) -> Any:
    return np.frombuffer(
        memoryview((ctypes.c_char * struct.itemsize).from_address(address)), struct
    )[0]
