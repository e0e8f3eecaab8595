"""Copies and fills, of up to three dimensions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gcnsim.check.races.touches import Touch
from gcnsim.device.memory.allocations import DEFINED
from gcnsim.programs.hip.errors import HipError, require
from gcnsim.programs.hip.memory import DeviceBytes, MemoryKind
from gcnsim.programs.hip.streams import Operation, Work
from gcnsim.programs.process.call_sites import CallSite
from gcnsim.programs.process.channel import Connection, Unmapped

if TYPE_CHECKING:
    from gcnsim.programs.hip.runtime import Runtime

HOST_TO_HOST, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, DEFAULT = range(5)
_WITHOUT_COMPUTE_UNITS = 1024  # a kind of copy within the device
# Estimates for modelled time: a copy's start, in seconds, and the bytes a second of PCIe 4.0 x16.
_LATENCY, _LINK = 4e-6, 26e9
_LARGEST = 1 << 40


class Box(NamedTuple):
    """Bytes in rows, and rows in slices."""

    address: int
    width: int
    height: int = 1
    depth: int = 1
    pitch: int = 0  # from one row to the next
    slice_pitch: int = 0

    @property
    def size(self) -> int:
        return self.width * self.height * self.depth

    @property
    def span(self) -> int:
        return (self.depth - 1) * self.slice_pitch + (self.height - 1) * self.pitch + self.width

    def within(self, data: np.ndarray) -> np.ndarray:
        """View the box in bytes that begin at its address."""
        strides = self.slice_pitch * (self.depth > 1), self.pitch * (self.height > 1), 1
        return np.ndarray((self.depth, self.height, self.width), np.uint8, data, 0, strides)

    def read(self, connection: Connection, into: np.ndarray) -> None:
        for n, rows in enumerate(into):
            connection.read_rows(self.address + n * self.slice_pitch, self.pitch, rows)

    def write(self, connection: Connection, data: np.ndarray) -> None:
        for n, rows in enumerate(data):
            connection.write_rows(self.address + n * self.slice_pitch, self.pitch, rows)

    def touches(self, kind: Touch) -> np.ndarray:
        if self.span == self.size:
            return np.array([[kind, self.address, self.address + self.size, 0]])
        slices, rows = np.ogrid[: self.depth, : self.height]
        starts = np.sort((self.address + slices * self.slice_pitch + rows * self.pitch).ravel())
        return np.stack(np.broadcast_arrays(kind, starts, starts + self.width, 0), 1)


class _Transfer(Work):
    runtime: "Runtime"

    def _side(self, box: Box, verb: str, site: CallSite) -> DeviceBytes | None:
        """Return the simulator's bytes for one side, or None if they are the program's own."""
        require(box.address and box.address + box.span < 1 << 63 and box.size < _LARGEST)
        memory = self.runtime.memory
        found, allocation = memory.bytes_at(box.address), memory.holding(box.address)
        room = allocation.addresses.stop - box.address if allocation else None
        room = found.data.size if found else room
        if room is not None and box.span > room:
            name = allocation.name if allocation else "the device's variables"
            what = f"{verb} {box.span:,} bytes, which go {box.span - room:,} past the end of {name}"
            self.runtime.add_mistake("bad-copy", site, what)
            raise HipError
        return found

    def _refuse_stray(self, address: int, verb: str, site: CallSite) -> HipError:
        """Report an address at which the device has no memory, and the program none to use."""
        if freed := self.runtime.memory.freed_at(address):
            self.runtime.add_mistake("use-after-free", site, f"{verb} {freed.name}, which is freed")
        else:
            what = f"{verb} from {address:#x} on, which is in no allocation"
            self.runtime.add_mistake("bad-copy", site, what + ", nor all the program's own memory")
        return HipError()

    def _define(self, box: Box, target: DeviceBytes, shadow: np.ndarray | None = None) -> None:
        """Mark the bytes as written, or as defined wherever those of `shadow` are."""
        allocation, allocations = target.allocation, self.runtime.memory.allocations
        if target.shadow is None or not allocation or not allocation.buffer:
            return
        is_whole = shadow is None and box.size >= len(allocation.addresses)
        if not is_whole or len(self.runtime.scheduler.running) > 1:  # a kernel may be using it
            box.within(target.shadow)[:] = DEFINED if shadow is None else shadow
        if is_whole:
            allocations.forget_shadows([allocation.buffer])

    def _seconds(self, size: int, crosses_link: bool) -> float:
        machine = self.runtime.session.machine
        rate = _LINK if crosses_link or not machine else machine.peak_bandwidth["HBM"]
        return _LATENCY + size / rate


def _is_on_device(side: DeviceBytes | None) -> bool:
    return side is not None and (not side.allocation or side.allocation.kind is MemoryKind.DEVICE)


@dataclass
class Copy(_Transfer):
    """A copy between any two kinds of memory. As in HIP, the addresses decide its direction."""

    node_type = "Memcpy"

    runtime: "Runtime"
    target: Box
    source: Box
    kind: int = DEFAULT
    parameters: bytes = b""  # the hipMemcpy3DParms that it was made from, if it was

    def validate(self, site: CallSite) -> "Copy":
        require(self.kind in (*range(5), _WITHOUT_COMPUTE_UNITS), "InvalidMemcpyDirection")
        self.is_pageable = self.is_on_device = False
        if self.source.size:
            sides = self._side(self.source, "reads", site), self._side(self.target, "writes", site)
            self.needs_program = any(each is None for each in sides)
            self.is_on_device = all(map(_is_on_device, sides))
            boxes, holding = (self.source, self.target), self.runtime.memory.holding
            own = [not (s or holding(box.address)) for s, box in zip(sides, boxes, strict=True)]
            self.is_pageable = any(own)
            if all(own) and self.kind not in (HOST_TO_HOST, DEFAULT):
                is_read = self.kind == DEVICE_TO_HOST or self.runtime.memory.freed_at(boxes[0][0])
                raise self._refuse_host(boxes[not is_read].address, is_read, site)
        return self

    def _refuse_host(self, address: int, is_read: object, site: CallSite) -> HipError:
        verb = "reads" if is_read else "writes"
        if self.runtime.memory.freed_at(address):
            return self._refuse_stray(address, verb, site)
        what = f"{verb} {address:#x} as device memory, but that is in no allocation"
        self.runtime.add_mistake("bad-copy", site, what)
        return HipError()

    def run(self, operation: Operation) -> float:
        if not self.source.size:
            return 0
        site, connection = operation.site, operation.connection
        source, target = (
            self._side(self.source, "reads", site),
            self._side(self.target, "writes", site),
        )
        shadow = self.source.within(source.shadow) if source and source.shadow is not None else None
        if source and shadow is not None and not _is_on_device(target) and not shadow.any():
            assert source.allocation
            what = f"reads {shadow.size:,} bytes of {source.allocation.name} that nothing wrote"
            self.runtime.add_mistake("uninitialized", site, what)
        if target:
            self._define(self.target, target, shadow)
        try:
            self._move(source, target, connection)
        except Unmapped as error:
            is_read = 0 <= error.address - self.source.address < self.source.span
            raise self._refuse_stray(
                error.address, "reads" if is_read else "writes", site
            ) from None
        if self.runtime.session.looks_for("stream-race"):
            both = self.source.touches(Touch.READ), self.target.touches(Touch.WRITE)
            operation.touches = np.concatenate(both)
        is_inside = _is_on_device(source) and _is_on_device(target)
        return self._seconds(self.source.size * (1 + is_inside), not is_inside)

    def _move(
        self, source: DeviceBytes | None, target: DeviceBytes | None, connection: Connection | None
    ) -> None:
        if source and target:
            self.target.within(target.data)[:] = self.source.within(source.data)
            return
        if not connection:  # it was device memory when the copy was queued
            raise Unmapped((self.target if source else self.source).address)
        if source:
            data = self.source.within(source.data)
        else:
            shape = self.source.depth, self.source.height, self.source.width
            data = self.target.within(target.data) if target else np.empty(shape, np.uint8)
            self.source.read(connection, data)
        if not target:
            self.target.write(connection, data)


@dataclass
class Fill(_Transfer):
    """A fill of memory that the device can reach, with copies of an element."""

    node_type = "Memset"

    runtime: "Runtime"
    target: Box
    element: bytes

    def validate(self, site: CallSite) -> "Fill":
        self.is_on_device = False
        if self.target.size:
            found = self._side(self.target, "writes", site)
            if not found and not self.runtime.memory.holding(self.target.address):
                raise self._refuse_stray(self.target.address, "writes", site)
            self.needs_program, self.is_on_device = found is None, _is_on_device(found)
        return self

    def run(self, operation: Operation) -> float:
        box = self.target
        if not box.size:
            return 0
        element = np.frombuffer(self.element, f"u{len(self.element)}")
        if target := self._side(box, "writes", operation.site):
            self._define(box, target)
            box.within(target.data).view(element.dtype)[:] = element
        elif operation.connection and self.runtime.memory.holding(box.address):
            row = element.repeat(box.width // element.itemsize).view(np.uint8)
            box.write(
                operation.connection, np.broadcast_to(row, (box.depth, box.height, box.width))
            )
        else:
            raise self._refuse_stray(box.address, "writes", operation.site)
        if self.runtime.session.looks_for("stream-race"):
            operation.touches = box.touches(Touch.WRITE)
        return self._seconds(box.size, not _is_on_device(target))
