"""Allocating, registering and freeing memory."""

from gcnsim.programs.hip.errors import HipError, require
from gcnsim.programs.hip.exports import (
    Extent3,
    HipCall,
    Pointer,
    SetWord,
    Unsigned,
    Word,
    export,
)
from gcnsim.programs.hip.memory import Allocation, MemoryKind

_PITCH = 256
_SIGNAL_MEMORY = 2  # a flag of hipExtMallocWithFlags
_COHERENT_AND_NOT = 3 << 30
_HOST_FLAGS = 0xF000_0007


def allocate(call: HipCall, kind: MemoryKind, size: int, flags: int = 0) -> int:
    """Return the address of new memory, which is null if it has no size."""
    memory, room = call.runtime.memory, _capacity(call)
    require(size <= room - memory.device_bytes * (kind is MemoryKind.DEVICE), "OutOfMemory")
    if not size:
        return 0
    return memory.allocate(kind, size, flags, call.site, call.connection).addresses.start


def allocation_to_free(call: HipCall, address: int) -> Allocation:
    """Return the allocation that starts at an address, or report why there is none."""
    runtime = call.runtime
    found = runtime.memory.holding(address)
    if not found and (freed := runtime.memory.freed_at(address)):
        problem = f"frees {freed.name} a second time"
    elif not found or found.is_variable or found.kind is MemoryKind.REGISTERED:
        problem = f"is given {address:#x}, which HIP has not allocated"
    elif found.freed_by:
        problem = f"frees {found.name} a second time"
    elif offset := address - found.addresses.start:
        problem = f"is given offset {offset:,} of {found.name}, and not its start"
    else:
        return found
    runtime.add_mistake("bad-free", call.site, problem)
    raise HipError


def _capacity(call: HipCall) -> int:
    return call.runtime.session.processor.product.memory_gib << 30


@export()
def hipMalloc(call: HipCall, result: SetWord, size: Word) -> None:
    result(0)  # in case it fails
    result(allocate(call, MemoryKind.DEVICE, size))


@export()
def hipExtMallocWithFlags(call: HipCall, result: SetWord, size: Word, flags: Unsigned) -> None:
    is_signal = flags == _SIGNAL_MEMORY
    require(flags <= 4 and (size == 8 or not is_signal))
    result(allocate(call, MemoryKind.PINNED if is_signal else MemoryKind.DEVICE, size, flags))


@export("hipHostAlloc")
def hipHostMalloc(call: HipCall, result: SetWord, size: Word, flags: Unsigned) -> None:
    result(0)
    require(not flags & ~_HOST_FLAGS and flags & _COHERENT_AND_NOT != _COHERENT_AND_NOT)
    result(allocate(call, MemoryKind.PINNED, size, flags))


@export("hipMemAllocHost")
def hipMallocHost(call: HipCall, result: SetWord, size: Word) -> None:
    hipHostMalloc(call, result, size, 0)


@export()
def hipMallocManaged(call: HipCall, result: SetWord, size: Word, flags: Unsigned) -> None:
    require(size and flags in (1, 2))
    result(allocate(call, MemoryKind.MANAGED, size, flags))


@export()
def hipMallocPitch(
    call: HipCall, result: SetWord, pitch: SetWord, width: Word, height: Word
) -> None:
    rounded = width + -width % _PITCH
    result(allocate(call, MemoryKind.DEVICE, rounded * height))
    pitch(rounded % 2**64)


@export()
def hipMemAllocPitch(
    call: HipCall, result: SetWord, pitch: SetWord, width: Word, height: Word, element: Unsigned
) -> None:
    require(width and height and element in (4, 8, 16))
    hipMallocPitch(call, result, pitch, width, height)


@export()
def hipMalloc3D(call: HipCall, result: Pointer, extent: Extent3) -> None:
    width, height, depth = extent
    pitch = width + -width % _PITCH
    address = allocate(call, MemoryKind.DEVICE, pitch * height * depth)
    call.put(result, "4Q", address, pitch % 2**64, width, height)


@export("hipHostFree", "hipFreeHost")
def hipFree(call: HipCall, address: Word) -> None:
    """ROCm frees any kind of memory through any of these, and first waits for all streams."""
    if address:
        allocation_to_free(call, address)
        call.runtime.synchronise()
        call.runtime.memory.free(allocation_to_free(call, address), call.site, call.connection)


@export()
def hipHostRegister(call: HipCall, address: Pointer, size: Word, flags: Unsigned) -> None:
    require(0 < size < 1 << 40 and flags < 16)
    call.connection.gather([(address, 1), (address + size - 1, 1)])  # which must be mapped
    call.runtime.memory.register(address, size, flags, call.site)


@export()
def hipHostUnregister(call: HipCall, address: Pointer) -> None:
    call.runtime.synchronise()
    found = call.runtime.memory.live.get(address)
    if not found or found.kind is not MemoryKind.REGISTERED:
        raise HipError("HostMemoryNotRegistered")
    call.runtime.memory.free(found, call.site, None)


@export()
def hipMemGetInfo(call: HipCall, free: Word, total: Word) -> None:
    call.put(free, "Q", _capacity(call) - call.runtime.memory.device_bytes)
    call.put(total, "Q", _capacity(call))
