"""Allocation in a stream's order, and the pools that it draws on. A pool keeps nothing back."""

from dataclasses import dataclass, field

from gcnsim.programs.hip.calls.allocation import allocate, allocation_to_free
from gcnsim.programs.hip.errors import Unsupported, require
from gcnsim.programs.hip.exports import (
    DeviceNumber,
    HipCall,
    Int,
    Pointer,
    SetHandle,
    SetWord,
    Word,
    export,
)
from gcnsim.programs.hip.handles import Handled
from gcnsim.programs.hip.memory import MemoryKind
from gcnsim.programs.hip.signals import StreamFree
from gcnsim.programs.hip.streams import HipStream

_THRESHOLD, _RESERVED, _MOST_RESERVED, _USED, _MOST_USED = range(4, 9)


@dataclass(eq=False)
class MemoryPool(Handled):
    """A pool's attributes."""

    attributes: dict[int, int] = field(default_factory=lambda: {1: True, 2: True, 3: True})
    used: int = 0


def _pool(call: HipCall, role: str) -> MemoryPool:
    settings, handles = call.runtime.settings, call.runtime.handles
    if "default pool" not in settings:
        settings["default pool"] = handles.add(MemoryPool())
    return handles.get(settings.get(role, settings["default pool"]), MemoryPool)


def _refuse_capture(stream: HipStream) -> None:
    if stream.capture:
        raise Unsupported("allocating or freeing in a graph")


@export()
def hipMallocFromPoolAsync(
    call: HipCall, result: SetWord, size: Word, pool: MemoryPool, stream: HipStream
) -> None:
    _refuse_capture(stream)
    result(address := allocate(call, MemoryKind.DEVICE, size))
    if address:
        call.runtime.memory.live[address].pool = pool
        pool.used += size
        for each in (_MOST_RESERVED, _MOST_USED):
            pool.attributes[each] = max(pool.attributes.get(each, 0), pool.used)


@export()
def hipMallocAsync(call: HipCall, result: SetWord, size: Word, stream: HipStream) -> None:
    hipMallocFromPoolAsync(call, result, size, _pool(call, "pool"), stream)


@export()
def hipFreeAsync(call: HipCall, address: Pointer, stream: HipStream) -> None:
    _refuse_capture(stream)
    allocation = allocation_to_free(call, address)
    require(allocation.kind is MemoryKind.DEVICE)
    allocation.freed_by = call.site
    call.enqueue(stream, StreamFree(call.runtime, allocation))


@export()
def hipDeviceGetDefaultMemPool(call: HipCall, result: SetHandle, device: DeviceNumber) -> None:
    result(_pool(call, "default pool"))


@export()
def hipDeviceGetMemPool(call: HipCall, result: SetHandle, device: DeviceNumber) -> None:
    result(_pool(call, "pool"))


@export()
def hipDeviceSetMemPool(call: HipCall, device: DeviceNumber, pool: MemoryPool) -> None:
    call.runtime.settings["pool"] = pool.handle


@export()
def hipMemPoolCreate(call: HipCall, result: SetHandle, properties: Pointer) -> None:
    kind, shared_as, location, device = call.connection.unpack(properties, "<4i")
    require((kind, location, device) == (1, 1, 0))
    if shared_as:
        raise Unsupported("a pool that other processes can share")
    result(MemoryPool())


@export()
def hipMemPoolDestroy(call: HipCall, pool: MemoryPool) -> None:
    require(pool is not _pool(call, "default pool"))
    if pool is _pool(call, "pool"):
        del call.runtime.settings["pool"]
    call.runtime.handles.remove(pool)


@export()
def hipMemPoolTrimTo(call: HipCall, pool: MemoryPool) -> None:
    pass


def _layout(attribute: int) -> str:
    require(1 <= attribute <= _MOST_USED)
    return "i" if attribute < _THRESHOLD else "Q"


@export()
def hipMemPoolSetAttribute(call: HipCall, pool: MemoryPool, attribute: Int, value: Pointer) -> None:
    (number,) = call.connection.unpack(value, "<" + _layout(attribute))
    require(attribute <= _THRESHOLD or (attribute in (_MOST_RESERVED, _MOST_USED) and not number))
    pool.attributes[attribute] = number


@export()
def hipMemPoolGetAttribute(call: HipCall, pool: MemoryPool, attribute: Int, value: Pointer) -> None:
    number = pool.used if attribute in (_RESERVED, _USED) else pool.attributes.get(attribute, 0)
    call.put(value, _layout(attribute), number)
