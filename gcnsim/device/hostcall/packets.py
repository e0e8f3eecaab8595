"""ROCm's hostcall buffer: the packets that waves send, and the two stacks that hold them.

A wave pops a packet from the free stack, fills it, pushes it on the ready stack and rings the
doorbell. When the host has cleared the packet's READY flag, the wave reads the reply and frees it.
The stacks are linked through the packets' headers, by indices with a tag in their high bits.
"""

import ctypes
import functools
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gcnsim.device.hostcall.replies import BadRequest, Reply, RequestOrigin
from gcnsim.device.memory.buffers import RuntimeAddresses
from gcnsim.engine.codegen import native
from gcnsim.engine.raw_memory import untouched_memory
from gcnsim.semantics.memory.host_atomics import exchange
from gcnsim.semantics.state import LANES

# The addresses of headers, payloads and doorbell; the free and the ready stack; the index mask.
_ROOT = struct.Struct("<6Q")
_READY_STACK = 32
# An amd_signal_t: kind, value, mailbox, event. A wave interrupts the host only if it has a mailbox.
_SIGNAL, _USER_SIGNAL, _EVENT = struct.Struct("<3QI"), 1, 1
_DOORBELL, _MAILBOX, _HEADERS = 64, 128, 192
_HEADER = struct.Struct("<2Q2I")  # next, active lanes, service, control
_SERVICE_AND_CONTROL, _READY = 16, 1
_SLOT, _REPLY = struct.Struct("<8Q"), struct.Struct("<2Q")  # a lane's payload, before and after
_PAYLOAD_BYTES = LANES * _SLOT.size


@dataclass(frozen=True)
class Packet:
    """One wave's request, as its header describes it."""

    index: int
    service: int
    lanes: int


class Packets:
    """The hostcall buffer. It has a packet for each wave slot, as waves assume one is free."""

    def __init__(self, wave_slots: int, addresses: RuntimeAddresses) -> None:
        self._count = wave_slots + 1  # packet 0 is left out, as a null link ends a stack
        self._mask = (1 << wave_slots.bit_length()) - 1
        self._payloads = _HEADERS + self._count * _HEADER.size
        self._bytes = untouched_memory(self._payloads + self._count * _PAYLOAD_BYTES)
        self.buffer = addresses.buffer("the hostcall buffer", self._bytes)
        self._view = view = self._bytes.data
        base = self.buffer.address
        parts = base + _HEADERS, base + self._payloads, base + _DOORBELL
        _ROOT.pack_into(view, 0, *parts, wave_slots, 0, self._mask)
        _SIGNAL.pack_into(view, _DOORBELL, _USER_SIGNAL, 1, base + _MAILBOX, _EVENT)
        links = np.ndarray(wave_slots, np.uint64, view, _header_offset(1), (_HEADER.size,))
        links[:] = np.arange(wave_slots)

    def take_ready(self) -> list[Packet]:
        """Take all packets off the ready stack, and return them oldest first."""
        if not any(self._view[_READY_STACK : _READY_STACK + 8]):
            return []
        packets: dict[int, Packet] = {}
        link = self._exchange(_READY_STACK, 0)
        while link:
            index = link & self._mask
            if not 0 < index < self._count:
                raise BadRequest(f"the hostcall buffer is corrupt: it has no packet {index}")
            link, lanes, service, control = _HEADER.unpack_from(self._view, _header_offset(index))
            if index in packets or not control & _READY:
                problem = "twice" if index in packets else "without its READY flag"
                raise BadRequest(f"the hostcall buffer is corrupt: packet {index} came {problem}")
            packets[index] = Packet(index, service, lanes)
        return list(reversed(packets.values()))

    def answer(self, packet: Packet, service: Callable[..., Reply]) -> None:
        status = _header_offset(packet.index) + _SERVICE_AND_CONTROL
        for lane in _lanes_of(packet.lanes):
            slot = self._payloads + packet.index * _PAYLOAD_BYTES + lane * _SLOT.size
            try:
                _REPLY.pack_into(self._view, slot, *service(*_SLOT.unpack_from(self._view, slot)))
            except BadRequest as error:
                address = self.buffer.address + status
                error.origin = RequestOrigin(range(address, address + 8), lane)
                raise
        # Atomic, so that a wave on another thread sees the replies before the cleared flag.
        self._exchange(status, packet.service)

    def _exchange(self, offset: int, value: int) -> int:
        return int(_compiled_exchange()(self.buffer.extent.start + offset, value))


def _header_offset(index: int) -> int:
    return _HEADERS + index * _HEADER.size


def _lanes_of(mask: int) -> Iterator[int]:
    return (lane for lane in range(mask.bit_length()) if mask >> lane & 1)


@functools.cache
def _compiled_exchange() -> Callable[[int, int], int]:
    prototype = ctypes.PYFUNCTYPE(ctypes.c_uint64, ctypes.c_uint64, ctypes.c_uint64)
    return prototype(native.function_address(exchange))
