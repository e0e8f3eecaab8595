"""Recording streams into a graph."""

import struct

from gcnsim.programs.hip.errors import HipError, require
from gcnsim.programs.hip.exports import HipCall, Pointer, SetInt, Unsigned, Word, export
from gcnsim.programs.hip.graphs import Capture, GraphNode, HipGraph
from gcnsim.programs.hip.streams import HipStream

_RELAXED = 2  # the mode in which any thread may end a capture


def _begin(call: HipCall, stream: HipStream, graph: HipGraph, mode: int) -> None:
    require(stream is not call.runtime.scheduler.null, "StreamCaptureUnsupported")
    require(mode <= _RELAXED)
    require(not stream.capture, "IllegalState")
    stream.capture = Capture(graph, [stream], None if mode == _RELAXED else call.thread)
    stream.frontier = []
    call.runtime.captures.add(stream.capture)


@export()
def hipStreamBeginCapture(call: HipCall, stream: HipStream, mode: Unsigned) -> None:
    _begin(call, stream, HipGraph(), mode)


@export()
def hipStreamBeginCaptureToGraph(
    call: HipCall,
    stream: HipStream,
    graph: HipGraph,
    nodes: Word,
    edges: Word,
    count: Word,
    mode: Unsigned,
) -> None:
    dependencies = call.objects(nodes, count, GraphNode)
    _begin(call, stream, graph, mode)
    stream.frontier = dependencies


@export()
def hipStreamEndCapture(call: HipCall, stream: HipStream, result: Pointer) -> None:
    call.put(result, "Q", 0)
    if not (capture := stream.capture):
        raise HipError("IllegalState")
    require(stream is capture.streams[0], "StreamCaptureUnmatched")
    require(capture.thread in (None, call.thread), "StreamCaptureWrongThread")
    is_joined = capture.is_joined()
    call.runtime.captures.discard(capture)
    for each in capture.streams:
        each.capture, each.frontier = None, []
    require(not capture.is_invalid, "StreamCaptureInvalidated")
    require(is_joined, "StreamCaptureUnjoined")
    call.put(result, "Q", call.runtime.handles.add(capture.graph))


@export()
def hipStreamIsCapturing(call: HipCall, stream: HipStream, status: SetInt) -> None:
    is_implicit = any(each.streams[0].is_blocking for each in call.runtime.captures)
    require(stream is not call.runtime.scheduler.null or not is_implicit, "StreamCaptureImplicit")
    status(1 + stream.capture.is_invalid if stream.capture else 0)


@export()
def hipStreamGetCaptureInfo(call: HipCall, stream: HipStream, status: SetInt, number: Word) -> None:
    hipStreamIsCapturing(call, stream, status)
    if stream.capture:
        call.put(number, "Q", stream.capture.number)


@export()
def hipStreamGetCaptureInfo_v2(
    call: HipCall,
    stream: HipStream,
    status: SetInt,
    number: Word,
    graph: Word,
    nodes: Word,
    count: Word,
) -> None:
    hipStreamGetCaptureInfo(call, stream, status, number)
    if stream.capture:
        handles = [*map(call.runtime.handles.add, stream.frontier)]
        call.put(graph, "Q", call.runtime.handles.add(stream.capture.graph))
        call.put(count, "Q", len(handles))
        if nodes:
            array = struct.pack(f"<{len(handles)}Q", *handles)
            call.put(nodes, "Q", call.connection.keep_text(array))


@export()
def hipStreamUpdateCaptureDependencies(
    call: HipCall, stream: HipStream, nodes: Word, count: Word, replaces: Unsigned
) -> None:
    require(stream.capture, "IllegalState")
    given = call.objects(nodes, count, GraphNode)
    require(replaces <= 1 and all(each.graph is stream.capture.graph for each in given))
    stream.frontier = [*dict.fromkeys([*([] if replaces else stream.frontier), *given])]


@export()
def hipThreadExchangeStreamCaptureMode(call: HipCall, mode: Pointer) -> None:
    (wanted,) = call.connection.unpack(mode, "<I")
    require(wanted <= _RELAXED)
    call.put(mode, "I", call.thread.capture_mode)
    call.thread.capture_mode = wanted
