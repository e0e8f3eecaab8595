"""Streams, their callbacks, and waits for a value."""

import operator
from collections.abc import Callable

from gcnsim.programs.hip.calls.transfers import fill
from gcnsim.programs.hip.copies import Box
from gcnsim.programs.hip.errors import HipError, Unsupported, require
from gcnsim.programs.hip.exports import (
    HipCall,
    Int,
    Pointer,
    SetHandle,
    SetInt,
    SetUnsigned,
    SetWord,
    Unsigned,
    Word,
    export,
    query,
)
from gcnsim.programs.hip.signals import HostCallback, ValueWait
from gcnsim.programs.hip.streams import HipStream

_LOWEST_PRIORITY, _HIGHEST_PRIORITY = 1, -1


@export()
def hipStreamCreateWithPriority(
    call: HipCall, result: SetHandle, flags: Unsigned, priority: Int
) -> None:
    require(flags <= 1)
    result(call.runtime.new_stream(flags, min(max(priority, _HIGHEST_PRIORITY), _LOWEST_PRIORITY)))


@export()
def hipStreamCreateWithFlags(call: HipCall, result: SetHandle, flags: Unsigned) -> None:
    hipStreamCreateWithPriority(call, result, flags, 0)


@export()
def hipStreamCreate(call: HipCall, result: SetHandle) -> None:
    result(call.runtime.new_stream())


@query()
def hipStreamDestroy(call: HipCall, stream: HipStream) -> None:
    """ROCm waits for the stream, where CUDA would not."""
    require(stream.handle, "InvalidHandle")
    call.runtime.handles.remove(stream)
    if stream.capture:
        stream.capture.invalidate("StreamCaptureInvalidated")
        call.runtime.captures.discard(stream.capture)
    call.runtime.scheduler.synchronise([stream.last])
    call.runtime.scheduler.retire(stream)


@query()
def hipDeviceGetStreamPriorityRange(call: HipCall, lowest: Word, highest: Word) -> None:
    call.put(lowest, "i", _LOWEST_PRIORITY)
    call.put(highest, "i", _HIGHEST_PRIORITY)


@query()
def hipStreamGetFlags(call: HipCall, stream: HipStream, result: SetUnsigned) -> None:
    result(stream.flags)


@query()
def hipStreamGetPriority(call: HipCall, stream: HipStream, result: SetInt) -> None:
    result(stream.priority)


@query()
def hipStreamGetDevice(call: HipCall, stream: HipStream, result: SetInt) -> None:
    result(0)


@query()
def hipStreamGetId(call: HipCall, stream: HipStream, result: SetWord) -> None:
    result(id(stream))


@query(keeps_last_error=True)
def hipGetStreamDeviceId(call: HipCall) -> int:
    return 0


@export()
def hipStreamSynchronize(call: HipCall, stream: HipStream) -> None:
    call.runtime.refuse_capture(stream)
    call.runtime.synchronise(call.runtime.scheduler.ends_of(stream))


@export()
def hipStreamQuery(call: HipCall, stream: HipStream) -> None:
    call.runtime.refuse_capture(stream)
    ends = call.runtime.scheduler.ends_of(stream)
    require(all(each.is_done for each in ends if each), "NotReady")
    call.runtime.synchronise(ends)


@export()
def hipStreamAddCallback(
    call: HipCall, stream: HipStream, function: Pointer, data: Word, flags: Unsigned
) -> None:
    require(not flags)
    call.runtime.refuse_capture(stream)
    call.enqueue(stream, HostCallback(call.runtime, function, (stream.handle, 0, data)))


@export()
def hipLaunchHostFunc(call: HipCall, stream: HipStream, function: Pointer, data: Word) -> None:
    call.enqueue(stream, HostCallback(call.runtime, function, (data,)))


def _await_value(
    call: HipCall, stream: HipStream, box: Box, value: int, flags: int, mask: int
) -> None:
    tests: list[Callable[[int, int], object]] = [operator.ge, operator.eq, operator.and_]
    tests.append(lambda found, value: ~(found | value) & mask)
    require(flags < len(tests))
    if stream.capture:
        raise Unsupported("waiting for a value in a graph")
    if not call.runtime.memory.holding(box.address + box.width - 1):
        raise HipError
    work = ValueWait(call.runtime, box, lambda found: bool(tests[flags](found & mask, value)))
    work.needs_program = not call.runtime.memory.bytes_at(box.address)
    call.enqueue(stream, work)


@export()
def hipStreamWaitValue32(
    call: HipCall,
    stream: HipStream,
    address: Pointer,
    value: Unsigned,
    flags: Unsigned,
    mask: Unsigned,
) -> None:
    _await_value(call, stream, Box(address, 4), value, flags, mask)


@export()
def hipStreamWaitValue64(
    call: HipCall, stream: HipStream, address: Pointer, value: Word, flags: Unsigned, mask: Word
) -> None:
    _await_value(call, stream, Box(address, 8), value, flags, mask)


@export()
def hipStreamWriteValue32(
    call: HipCall, stream: HipStream, address: Pointer, value: Unsigned
) -> None:
    call.enqueue(stream, fill(call, Box(address, 1), value, 4))


@export()
def hipStreamWriteValue64(call: HipCall, stream: HipStream, address: Pointer, value: Word) -> None:
    call.enqueue(stream, fill(call, Box(address, 1), value, 8))
