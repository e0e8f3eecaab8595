"""Events."""

from gcnsim.programs.hip.errors import HipError, require
from gcnsim.programs.hip.exports import HipCall, SetFloat, SetHandle, Unsigned, export, query
from gcnsim.programs.hip.signals import EventRecord, EventWait, HipEvent
from gcnsim.programs.hip.streams import HipStream

_WITHOUT_TIMING, _INTERPROCESS, _SCOPES = 2, 4, 7 << 29


@export()
def hipEventCreateWithFlags(call: HipCall, result: SetHandle, flags: Unsigned) -> None:
    require(not flags & ~(7 | _SCOPES) and (flags & _SCOPES).bit_count() <= 1)
    require(flags & _WITHOUT_TIMING or not flags & _INTERPROCESS)
    result(HipEvent(flags))


@export()
def hipEventCreate(call: HipCall, result: SetHandle) -> None:
    result(HipEvent(0))


@query()
def hipEventDestroy(call: HipCall, event: HipEvent) -> None:
    call.runtime.handles.remove(event)


@export()
def hipEventRecord(call: HipCall, event: HipEvent, stream: HipStream) -> None:
    if stream.capture:
        event.capture, event.frontier = stream.capture, [*stream.frontier]
    else:
        call.enqueue(stream, EventRecord(event))


@export()
def hipEventRecordWithFlags(
    call: HipCall, event: HipEvent, stream: HipStream, is_external: Unsigned
) -> None:
    require(is_external <= 1)
    if is_external:
        call.enqueue(stream, EventRecord(event))
    else:
        hipEventRecord(call, event, stream)


@export()
def hipStreamWaitEvent(
    call: HipCall, stream: HipStream, event: HipEvent, is_external: Unsigned
) -> None:
    """An event that was recorded in a capture draws the stream that waits for it into that."""
    require(is_external <= 1)
    if (capture := event.capture) in call.runtime.captures and not is_external:
        if stream.capture not in (None, capture):
            raise capture.invalidate("StreamCaptureMerge")
        if stream is call.runtime.scheduler.null:
            raise capture.invalidate("StreamCaptureImplicit")
        if not stream.capture:
            stream.capture, stream.frontier = capture, []
            capture.streams.append(stream)
        stream.frontier = [*dict.fromkeys([*stream.frontier, *event.frontier])]
    elif not stream.capture or is_external:
        call.enqueue(stream, EventWait(event))
    elif event.operation and not event.operation.is_done:
        raise stream.capture.invalidate("StreamCaptureIsolation")


def _refuse_captured(call: HipCall, event: HipEvent) -> None:
    if event.capture in call.runtime.captures:
        raise event.capture.invalidate("CapturedEvent")


@export()
def hipEventSynchronize(call: HipCall, event: HipEvent) -> None:
    _refuse_captured(call, event)
    call.runtime.synchronise([event.operation])


@export()
def hipEventQuery(call: HipCall, event: HipEvent) -> None:
    _refuse_captured(call, event)
    require(not event.operation or event.operation.is_done, "NotReady")
    call.runtime.synchronise([event.operation])


@export()
def hipEventElapsedTime(call: HipCall, result: SetFloat, start: HipEvent, stop: HipEvent) -> None:
    first, last = start.operation, stop.operation
    if not first or not last or (start.flags | stop.flags) & _WITHOUT_TIMING:
        raise HipError("InvalidHandle")
    require(first.is_done and last.is_done, "NotReady")
    call.runtime.synchronise([first, last])
    result(1000 * (last.time - first.time))
