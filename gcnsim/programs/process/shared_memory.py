"""The memory that the simulator and the program both map: pinned and managed allocations."""

import fcntl
import mmap
import os
import threading

import numpy as np

_CAPACITY = 1 << 42  # of addresses only. They are never reused, so a stale one reaches nothing


class SharedMemory:
    """A file with no name, which ends with the last process that has it open."""

    def __init__(self) -> None:
        self.descriptor = os.memfd_create("gcnsim", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        os.ftruncate(self.descriptor, _CAPACITY)
        # If the program could shrink the file, it could crash the simulator.
        fcntl.fcntl(self.descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_SEAL)
        self._used, self._lock = 0, threading.Lock()

    def allocate(self, size: int) -> tuple[int, np.ndarray]:
        """Return the offset of some zeroed bytes, which start a page, and the bytes."""
        with self._lock:
            offset, self._used = self._used, self._used + size + -size % mmap.PAGESIZE
            if self._used > _CAPACITY:
                self._used = offset
                raise MemoryError
            if not offset:
                self._mapping = mmap.mmap(self.descriptor, _CAPACITY)
        return offset, np.frombuffer(self._mapping, np.uint8, size, offset)

    def release(self, offset: int, size: int) -> None:
        self._mapping.madvise(mmap.MADV_REMOVE, offset, size + -size % mmap.PAGESIZE)

    def close(self) -> None:
        os.close(self.descriptor)
