"""Errors, versions, the one device, its limits, and contexts."""

import re

from gcnsim.device.hostcall import heap, printf_buffer
from gcnsim.device.resources import MOST_SCRATCH
from gcnsim.programs.hip.errors import CODES, HipError, error_name, error_text, require
from gcnsim.programs.hip.exports import (
    PER_THREAD_SUFFIX,
    DeviceNumber,
    HipCall,
    Int,
    Pointer,
    SetInt,
    SetUnsigned,
    SetWord,
    Text,
    Unsigned,
    Word,
    export,
    query,
)
from gcnsim.programs.hip.properties import Property, attribute_of, packed_properties, properties_of

_MINORS = {5: 2, 6: 3, 7: 1}  # of the releases whose behaviour is followed
_CONTEXT = 1 << 55  # the handle of the only one
_BUS = "0000:01:00.0"
_STACK, _PRINTF_BUFFER, _HEAP = range(3)
_MAP_HOST, _FLAG_BITS = 8, 0x1F


def properties(call: HipCall) -> dict[str, Property]:
    session = call.runtime.session
    processor = session.processor
    assert session.target
    return properties_of(processor, session.target)


@query("hipExtGetLastError", keeps_last_error=True)
def hipGetLastError(call: HipCall) -> int:
    error, call.thread.last_error = hipPeekAtLastError(call), 0
    return error


@query(keeps_last_error=True)
def hipPeekAtLastError(call: HipCall) -> int:
    return CODES.get(call.runtime.sticky, call.thread.last_error)


@query(keeps_last_error=True)
def hipGetErrorName(call: HipCall, error: Int) -> str:
    return error_name(error)


@query(keeps_last_error=True)
def hipGetErrorString(call: HipCall, error: Int) -> str:
    return error_name(error) if call.runtime.major == 5 else error_text(error)


@query()
def hipDrvGetErrorName(call: HipCall, error: Int, result: SetWord) -> None:
    require(not error or error in CODES.values())
    result(call.connection.keep_text(error_name(error).encode()))


@query()
def hipDrvGetErrorString(call: HipCall, error: Int, result: SetWord) -> None:
    require(not error or error in CODES.values())
    result(call.connection.keep_text(error_text(error).encode()))


@query()
def hipInit(call: HipCall, flags: Unsigned) -> None:
    require(not flags)


@query("hipDriverGetVersion")
def hipRuntimeGetVersion(call: HipCall, result: SetInt) -> None:
    result(call.runtime.major * 10_000_000 + _MINORS[call.runtime.major] * 100_000)


@query()
def hipGetProcAddress(
    call: HipCall, name: Text, result: SetWord, version: Int, flags: Word, status: Word
) -> None:
    """Of a function whose structure has changed, give the one that a version's headers declare."""
    if name in ("hipGetDeviceProperties", "hipChooseDevice"):
        name += "R0600" if version >= 600 else "R0000"
    names = [name + PER_THREAD_SUFFIX] * (flags == 2) + [name]
    found = (
        call.connection.locate(each.encode()) for each in names if re.fullmatch(r"hip\w+", each)
    )
    result(address := next(filter(None, found), 0))
    call.put(status, "i", not address)
    require(address)


@query()
def hipGetDriverEntryPoint(
    call: HipCall, name: Text, result: SetWord, flags: Word, status: Word
) -> None:
    hipGetProcAddress(call, name, result, 100 * call.runtime.major, flags, status)


@query()
def hipGetDeviceCount(call: HipCall, result: SetInt) -> None:
    result(count := call.runtime.is_visible(call.connection))
    require(count, "NoDevice")


@query("hipCtxGetDevice")
def hipGetDevice(call: HipCall, result: SetInt) -> None:
    result(0)


@query("hipDevicePrimaryCtxRelease", "hipDevicePrimaryCtxReset", "hipDeviceGraphMemTrim")
def hipSetDevice(call: HipCall, device: DeviceNumber) -> None:
    pass


@query()
def hipDeviceGet(call: HipCall, result: SetInt, device: DeviceNumber) -> None:
    result(device)


@query("hipChooseDeviceR0000", "hipChooseDeviceR0600")
def hipChooseDevice(call: HipCall, result: SetInt, wanted: Pointer) -> None:
    result(0)


@query("hipGetDevicePropertiesR0000")
def hipGetDeviceProperties(call: HipCall, result: Pointer, device: DeviceNumber) -> None:
    call.connection.put(result, packed_properties(properties(call), is_since_6=False))


@query()
def hipGetDevicePropertiesR0600(call: HipCall, result: Pointer, device: DeviceNumber) -> None:
    call.connection.put(result, packed_properties(properties(call), is_since_6=True))


@query()
def hipDeviceGetAttribute(
    call: HipCall, result: SetInt, attribute: Int, device: DeviceNumber
) -> None:
    if (value := attribute_of(properties(call), attribute)) is None:
        raise HipError
    result(value)


@query()
def hipDeviceComputeCapability(
    call: HipCall, major: Pointer, minor: Pointer, device: DeviceNumber
) -> None:
    call.put(major, "i", properties(call)["major"])
    call.put(minor, "i", properties(call)["minor"])


def _put_text(call: HipCall, address: int, room: int, text: str) -> None:
    require(room > 0)
    call.connection.put(address, text.encode()[: room - 1] + b"\0")


@query()
def hipDeviceGetName(call: HipCall, result: Pointer, room: Int, device: DeviceNumber) -> None:
    _put_text(call, result, room, call.runtime.session.processor.product.name)


@query()
def hipDeviceGetUuid(call: HipCall, result: Pointer, device: DeviceNumber) -> None:
    call.put(result, "16s", properties(call)["uuid"])


@query()
def hipDeviceGetPCIBusId(call: HipCall, result: Pointer, room: Int, device: DeviceNumber) -> None:
    _put_text(call, result, room, _BUS)
    require(room > len(_BUS))


@query()
def hipDeviceGetByPCIBusId(call: HipCall, result: SetInt, bus: Text) -> None:
    require(bus.partition(".")[0] == _BUS.partition(".")[0])
    result(0)


@query()
def hipDeviceTotalMem(call: HipCall, result: SetWord, device: DeviceNumber) -> None:
    result(call.runtime.session.processor.product.memory_gib << 30)


@query()
def hipDeviceCanAccessPeer(
    call: HipCall, result: SetInt, device: DeviceNumber, peer: DeviceNumber
) -> None:
    result(False)


@query("hipDeviceDisablePeerAccess", "hipDeviceGetP2PAttribute")
def hipDeviceEnablePeerAccess(call: HipCall) -> None:
    raise HipError("InvalidDevice")


@export("hipCtxSynchronize")
def hipDeviceSynchronize(call: HipCall) -> None:
    for capture in call.runtime.captures:
        raise capture.invalidate("StreamCaptureUnsupported")
    call.runtime.synchronise()


@query()
def hipDeviceReset(call: HipCall) -> None:
    runtime = call.runtime
    runtime.scheduler.synchronise_all()
    for each in [*runtime.memory.live.values()]:
        if not each.is_variable:
            runtime.memory.free(each, call.site, call.connection)
    runtime.binaries.reset()
    runtime.settings.clear()
    runtime.fault = runtime.sticky = ""


@query()
def hipDeviceGetLimit(call: HipCall, result: SetWord, limit: Int) -> None:
    sizes = call.runtime.stack_size, printf_buffer.CAPACITY, heap.CAPACITY
    require(limit in (_STACK, _PRINTF_BUFFER, _HEAP), "UnsupportedLimit")
    result(call.runtime.settings.get(f"limit {limit}", sizes[limit]))


@export()
def hipDeviceSetLimit(call: HipCall, limit: Int, size: Word) -> None:
    """The printf buffer and the heap always have their largest size."""
    require(limit in (_STACK, _PRINTF_BUFFER, _HEAP), "UnsupportedLimit")
    require(size <= (MOST_SCRATCH, printf_buffer.CAPACITY, heap.CAPACITY)[limit])
    call.runtime.settings[f"limit {limit}"] = size
    if limit == _STACK:
        call.runtime.stack_size = size


@query()
def hipSetDeviceFlags(call: HipCall, flags: Unsigned) -> None:
    require(flags <= _FLAG_BITS and flags & 7 in (0, 1, 2, 4))
    call.runtime.settings["flags"] = flags


@query("hipCtxGetFlags")
def hipGetDeviceFlags(call: HipCall, result: SetUnsigned) -> None:
    result(call.runtime.settings.get("flags", 1))  # at first, hipDeviceScheduleSpin


@query("hipDeviceSetSharedMemConfig")
def hipDeviceSetCacheConfig(call: HipCall, preference: Unsigned) -> None:
    """AMD's caches and LDS have nothing to configure, and ROCm too only accepts this."""
    require(preference < 4)


@query()
def hipDeviceGetCacheConfig(call: HipCall, result: SetInt) -> None:
    result(0)


@query()
def hipDeviceGetSharedMemConfig(call: HipCall, result: SetInt) -> None:
    result(1)  # banks of four bytes


@query()
def hipCtxCreate(call: HipCall, result: SetWord, flags: Unsigned, device: DeviceNumber) -> None:
    call.thread.contexts.append(_CONTEXT)
    result(_CONTEXT)


@query()
def hipDevicePrimaryCtxRetain(call: HipCall, result: SetWord, device: DeviceNumber) -> None:
    result(_CONTEXT)


@query()
def hipDevicePrimaryCtxGetState(
    call: HipCall, device: DeviceNumber, flags: SetUnsigned, is_active: SetInt
) -> None:
    flags(0)
    is_active(True)


@query()
def hipCtxDestroy(call: HipCall, context: Pointer) -> None:
    require(context == _CONTEXT)
    del call.thread.contexts[-1:]


@query()
def hipCtxPushCurrent(call: HipCall, context: Word) -> None:
    require(context == _CONTEXT, "InvalidContext")
    call.thread.contexts.append(context)


@query()
def hipCtxPopCurrent(call: HipCall, result: Word) -> None:
    require(call.thread.contexts, "InvalidContext")
    call.put(result, "Q", call.thread.contexts.pop())


@query()
def hipCtxSetCurrent(call: HipCall, context: Word) -> None:
    require(context in (0, _CONTEXT), "InvalidContext")
    call.thread.contexts[-1:] = filter(None, [context])


@query()
def hipCtxGetCurrent(call: HipCall, result: SetWord) -> None:
    result(_CONTEXT)
