"""Questions about pointers, and advice on managed memory."""

import struct

from gcnsim.programs.hip.errors import HipError, Unsupported, require
from gcnsim.programs.hip.exports import (
    HipCall,
    Int,
    Pointer,
    SetUnsigned,
    SetWord,
    Unsigned,
    Word,
    export,
)
from gcnsim.programs.hip.memory import Allocation, MemoryKind
from gcnsim.programs.hip.streams import HipStream

_CPU, _NO_DEVICE = -1, -2
_READ_MOSTLY, _PREFERRED, _ACCESSED_BY, _LAST_PREFETCH, _COARSE = 1, 2, 3, 4, 100


def memory_types(major: int) -> tuple[int, int, int]:
    """Return the hipMemoryType of the host's memory, the device's, and managed memory."""
    return (0, 1, 0) if major == 5 else (1, 2, 3)


def _holding(call: HipCall, address: int, size: int = 1, error: str = "InvalidValue") -> Allocation:
    found = call.runtime.memory.holding(address)
    if not found:
        raise HipError(error)
    require(0 < size <= found.addresses.stop - address)
    return found


def _type_of(call: HipCall, kind: MemoryKind) -> int:
    host, device, managed = memory_types(call.runtime.major)
    return {MemoryKind.DEVICE: device, MemoryKind.MANAGED: managed}.get(kind, host)


@export()
def hipPointerGetAttributes(call: HipCall, result: Pointer, address: Pointer) -> None:
    memory = call.runtime.memory
    if found := memory.holding(address):
        on_host, is_managed = found.kind is not MemoryKind.DEVICE, found.kind is MemoryKind.MANAGED
        fields = _type_of(call, found.kind), 0, address, address * on_host, is_managed, found.flags
    elif memory.bytes_at(address):
        fields = _type_of(call, MemoryKind.DEVICE), 0, address, 0, False, 0
    else:
        require(call.runtime.major > 5)
        fields = 0, _NO_DEVICE, 0, 0, False, 0
    call.put(result, "2i2QiI", *fields)


@export()
def hipPointerGetAttribute(
    call: HipCall, result: Pointer, attribute: Int, address: Pointer
) -> None:
    found = _holding(call, address)
    require(1 <= attribute <= 17 and (attribute != 4 or found.kind is not MemoryKind.DEVICE))
    known = {
        2: ("I", _type_of(call, found.kind)),
        3: ("Q", address),  # on the device
        4: ("Q", address),  # on the host
        7: ("I", found.number),
        8: ("I", found.kind is MemoryKind.MANAGED),
        9: ("i", 0),  # the device
        11: ("Q", found.addresses.start),
        12: ("I", len(found.addresses) % 2**32),
        13: ("?", True),  # whether it is mapped
        16: ("I", found.flags),
    }
    if attribute not in known:
        raise Unsupported(f"pointer attribute {attribute}")
    call.put(result, *known[attribute])


@export()
def hipDrvPointerGetAttributes(
    call: HipCall, count: Unsigned, attributes: Pointer, results: Pointer, address: Pointer
) -> None:
    require(count)
    for n, result in enumerate(call.words(results, count)):
        (attribute,) = call.connection.unpack(attributes + 4 * n, "<i")
        hipPointerGetAttribute(call, result, attribute, address)


@export()
def hipMemGetAddressRange(call: HipCall, start: Word, size: Word, address: Word) -> None:
    found = _holding(call, address, error="NotFound")
    call.put(start, "Q", found.addresses.start)
    call.put(size, "Q", len(found.addresses))


@export()
def hipMemPtrGetInfo(call: HipCall, address: Word, size: SetWord) -> None:
    size(len(_holding(call, address).addresses) if address else 0)


@export()
def hipHostGetDevicePointer(call: HipCall, result: SetWord, address: Pointer) -> None:
    _holding(call, address)
    result(address)


@export()
def hipHostGetFlags(call: HipCall, result: SetUnsigned, address: Pointer) -> None:
    found = _holding(call, address)
    require(found.kind is not MemoryKind.DEVICE)
    result(found.flags)


@export()
def hipMemAdvise(call: HipCall, address: Pointer, size: Word, advice: Int, device: Int) -> None:
    """Advice moves nothing here. It is kept for a whole allocation, to be asked for."""
    found = _holding(call, address, size)
    require(advice in (*range(1, 7), _COARSE, _COARSE + 1))
    attribute, is_unset = divmod(advice + 1, 2) if advice < _COARSE else (_COARSE, advice % 2)
    names_device = attribute in (_PREFERRED, _ACCESSED_BY)
    require(device in (0, _CPU) or not names_device, "InvalidDevice")
    found.advice[attribute] = device if names_device else True
    if is_unset:
        del found.advice[attribute]


@export()
def hipMemPrefetchAsync(
    call: HipCall, address: Pointer, size: Word, device: Int, stream: HipStream
) -> None:
    require(device in (0, _CPU), "InvalidDevice")
    _holding(call, address, size).advice[_LAST_PREFETCH] = device


@export()
def hipStreamAttachMemAsync(call: HipCall, stream: HipStream, address: Pointer) -> None:
    _holding(call, address)


@export()
def hipMemRangeGetAttribute(
    call: HipCall, result: Pointer, room: Word, attribute: Int, address: Pointer, size: Word
) -> None:
    found, is_flag = _holding(call, address, size), attribute in (_READ_MOSTLY, _COARSE)
    require(is_flag or attribute in (_PREFERRED, _ACCESSED_BY, _LAST_PREFETCH))
    require(room == 4 or (attribute == _ACCESSED_BY and 0 < room <= 1 << 12 and not room % 4))
    is_coarse = attribute == _COARSE and found.kind is MemoryKind.DEVICE
    first = found.advice.get(attribute, is_coarse if is_flag else _NO_DEVICE)
    call.connection.put(
        result, struct.pack(f"<{room // 4}i", first, *[_NO_DEVICE] * (room // 4 - 1))
    )


@export()
def hipMemRangeGetAttributes(
    call: HipCall,
    results: Pointer,
    rooms: Pointer,
    attributes: Pointer,
    count: Word,
    address: Pointer,
    size: Word,
) -> None:
    require(count)
    pairs = zip(call.words(results, count), call.words(rooms, count), strict=True)
    for n, (result, room) in enumerate(pairs):
        (attribute,) = call.connection.unpack(attributes + 4 * n, "<i")
        hipMemRangeGetAttribute(call, result, room, attribute, address, size)
