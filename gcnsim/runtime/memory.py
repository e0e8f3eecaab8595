"""The device memory that one launch can reach."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from gcnsim.engine.regions import Region, Regions
from gcnsim.runtime import address_space
from gcnsim.runtime.host_arrays import host_bytes

_SHARED_ROOM = 1 << 20  # at least this much lies free after any reservation


@dataclass(eq=False)
class Buffer:
    name: str  # for messages
    address: int
    array: np.ndarray

    def __post_init__(self) -> None:
        self.end = self.address + self.array.nbytes
        self.host: int = self.array.ctypes.data
        self.writable = self.array.flags.writeable
        self.region = Region(self.address, self.end, self.host, self.writable)

    @property
    def bytes(self) -> np.ndarray:
        return host_bytes(self.array, self.host, self.array.nbytes, self.writable)


def buffer_for(name: str, array: np.ndarray) -> Buffer:
    return Buffer(name, address_space.place(array), array)


class Addresses:
    """Places the runtime's own memory. Launches that share one see the same device addresses."""

    def __init__(self) -> None:
        self._reserved: dict[tuple[str, int], int] = {}

    def reserve(self, name: str, size: int) -> int:
        """Sizes may differ from launch to launch, as when a kernel takes more arguments."""
        key = name, max(size, _SHARED_ROOM)
        if key not in self._reserved:
            self._reserved[key] = address_space.reserve(self, size)
        return self._reserved[key]

    def buffer(self, name: str, array: np.ndarray) -> Buffer:
        return Buffer(name, self.reserve(name, array.nbytes), array)

    def constant(self, name: str, data: bytes | bytearray) -> Buffer:
        return self.buffer(name, np.frombuffer(bytes(data), np.uint8))


def exposed_buffers(passed: Iterable[Buffer]) -> list[Buffer]:
    """Arrays whose address was taken. Where a view is passed, its bounds hold instead."""
    spans = [(buffer.address, buffer.end) for buffer in passed]
    return [
        Buffer(f"the array at {address:#x}", address, array)
        for address, array in address_space.exposed()
        if not any(start < address + array.nbytes and address < end for start, end in spans)
    ]


def private_copies(buffers: list[Buffer]) -> list[Buffer]:
    """The same device addresses on new host memory, in which what aliased still does."""
    clusters: list[list[Buffer]] = []
    end = 0
    for buffer in sorted(buffers, key=lambda buffer: buffer.host):
        if buffer.host >= end:
            clusters.append([])
        clusters[-1].append(buffer)
        end = max(end, buffer.host + buffer.array.nbytes)
    copies = {
        old: new for cluster in clusters for old, new in zip(cluster, _copied(cluster), strict=True)
    }
    return [copies[buffer] for buffer in buffers]


def _copied(cluster: list[Buffer]) -> list[Buffer]:
    if not any(buffer.writable for buffer in cluster):
        return cluster
    start = cluster[0].host
    size = max(buffer.host + buffer.array.nbytes for buffer in cluster) - start
    block = host_bytes(cluster, start, size, writable=False).copy()
    copies = []
    for buffer in cluster:
        array = np.ndarray(buffer.array.shape, buffer.array.dtype, block, buffer.host - start)
        array.flags.writeable = buffer.writable
        copies.append(replace(buffer, array=array))
    return copies


class Memory:
    def __init__(self, buffers: Iterable[Buffer]) -> None:
        self._buffers = list(buffers)
        self._regions: Regions | None = None
        self._lock = threading.Lock()

    @property
    def regions(self) -> Regions:
        with self._lock:
            if self._regions is None:
                self._regions = Regions([buffer.region for buffer in self._buffers], self._buffers)
            return self._regions

    def add(self, *buffers: Buffer) -> None:
        """Safe while waves run."""
        with self._lock:
            self._buffers += buffers
            if self._regions:
                self._regions.replace([buffer.region for buffer in self._buffers])

    def view(self, address: int, size: int) -> np.ndarray | None:
        """The bytes at a device address, if one buffer holds them all."""
        buffer = self.nearest(address)
        if buffer is None or not buffer.address <= address <= buffer.end - size:
            return None
        return buffer.bytes[address - buffer.address :][:size]

    def nearest(self, address: int) -> Buffer | None:
        def distance(buffer: Buffer) -> tuple[int, int]:
            return max(buffer.address - address, address + 1 - buffer.end, 0), buffer.address

        return min(self._buffers, key=distance, default=None)
