"""The kinds of node in a graph.

Each has a function that makes its work. `_node` exports that as up to three: to add a node, to
change one, and to change its copy in an executable graph.
"""

import inspect
import struct
from collections.abc import Callable
from typing import Any, TypeVar

from gcnsim.programs.hip.calls import transfers
from gcnsim.programs.hip.calls.launches import kernel_work, read_arguments
from gcnsim.programs.hip.calls.modules import function_at
from gcnsim.programs.hip.copies import Copy, Fill
from gcnsim.programs.hip.errors import HipError, require
from gcnsim.programs.hip.exports import HipCall, Pointer, SetHandle, Word, export
from gcnsim.programs.hip.graphs import ChildGraph, ExecutableGraph, GraphNode, HipGraph
from gcnsim.programs.hip.kernels import KernelWork
from gcnsim.programs.hip.signals import EventRecord, EventWait, HipEvent, HostCallback
from gcnsim.programs.hip.streams import Work

_Work = TypeVar("_Work", bound=Work)
_KERNEL = struct.Struct("<3I4x2Q3I4xQI4x")  # hipKernelNodeParams
_FILL = struct.Struct("<QI4x2QI4xQ")  # hipMemsetParams


def _export_with(name: str, make: Callable[..., Work], use: Callable[..., None]) -> None:
    """Export a function that takes `use`'s parameters and then `make`'s. `use` gets the work."""
    *own, _ = inspect.signature(use).parameters.values()
    theirs = [*inspect.signature(make).parameters.values()][1:]

    def exported(call: HipCall, *arguments: Any) -> None:
        use(call, *arguments[: len(own) - 1], make(call, *arguments[len(own) - 1 :]))

    renamed = [each.replace(name=f"work_{each.name}") for each in theirs]
    vars(exported)["__signature__"], exported.__name__ = inspect.Signature(own + renamed), name
    export()(exported)


def _add(
    call: HipCall, result: SetHandle, graph: HipGraph, nodes: Word, count: Word, work: Work
) -> None:
    result(graph.add(work, call.site, call.objects(nodes, count, GraphNode)))


def _change(call: HipCall, node: GraphNode, work: Work) -> None:
    require(node.work.node_type == work.node_type)
    node.work, node.site = work, call.site


def _change_copy(call: HipCall, executable: ExecutableGraph, node: GraphNode, work: Work) -> None:
    _change(call, executable.graph.copy_of(node), work)


def _node(kind: str, make: Callable[..., Work], variant: str = "", setter: str = "Params") -> None:
    _export_with(f"hipGraphAdd{kind}Node{variant}", make, _add)
    _export_with(f"hipGraph{kind}NodeSet{setter}{variant}", make, _change)
    _export_with(f"hipGraphExec{kind}NodeSet{setter}{variant}", make, _change_copy)


def _kernel(call: HipCall, parameters: Pointer) -> Work:
    fields = _KERNEL.unpack(call.connection.read(parameters, _KERNEL.size))
    block, (extra, stub), grid, (each, shared) = fields[:3], fields[3:5], fields[5:8], fields[8:]
    function = function_at(call, stub)
    arguments = read_arguments(call, function, each, extra)
    return kernel_work(call, function, grid, block, shared, arguments)


def _fill(call: HipCall, parameters: Pointer) -> Work:
    fields = _FILL.unpack(call.connection.read(parameters, _FILL.size))
    target, element, height, pitch, value, width = fields
    require(element in (1, 2, 4) and width and height)
    return transfers.fill_rows(call, target, pitch, value, width, height, element)


def _host(call: HipCall, parameters: Pointer) -> Work:
    function, data = call.words(parameters, 2)
    require(function)
    return HostCallback(call.runtime, function, (data,))


def _child(call: HipCall, graph: HipGraph) -> Work:
    return ChildGraph(graph.copy())


def _record(call: HipCall, event: HipEvent) -> Work:
    return EventRecord(event)


def _wait(call: HipCall, event: HipEvent) -> Work:
    return EventWait(event)


_export_with("hipGraphAddEmptyNode", lambda call: Work(), _add)
_node("Kernel", _kernel)
_node("Memcpy", transfers.copy_3d)
_node("Memcpy", transfers.linear_copy, "1D")
_node("Memcpy", transfers.copy_to_symbol, "ToSymbol")
_node("Memcpy", transfers.copy_from_symbol, "FromSymbol")
_node("Memset", _fill)
_node("Host", _host)
_node("ChildGraph", _child)
_node("EventRecord", _record, setter="Event")
_node("EventWait", _wait, setter="Event")


def _work_of(node: GraphNode, kind: type[_Work]) -> _Work:
    if not isinstance(node.work, kind):
        raise HipError
    return node.work


@export()
def hipGraphKernelNodeGetParams(call: HipCall, node: GraphNode, result: Pointer) -> None:
    """The arguments are copies, in memory of the program's that is never freed."""
    work, keep = _work_of(node, KernelWork), call.connection.keep_text
    each = keep(b"".join(keep(each.data).to_bytes(8, "little") for each in work.arguments))
    grid = [size // block for size, block in zip(work.size, work.block, strict=True)]
    stub = work.function.host_address or call.runtime.handles.add(work.function)
    call.connection.put(result, _KERNEL.pack(*work.block, 0, stub, *grid, each, work.shared))


@export()
def hipGraphMemcpyNodeGetParams(call: HipCall, node: GraphNode, result: Pointer) -> None:
    work = _work_of(node, Copy)
    sides = [
        (0, 0, 0, 0, box.address, box.pitch or box.width, box.width, box.height)
        for box in (work.source, work.target)
    ]
    made = transfers.COPY_3D.pack(*sides[0], *sides[1], *work.source[1:4], work.kind)
    call.connection.put(result, work.parameters or made)


@export()
def hipGraphMemsetNodeGetParams(call: HipCall, node: GraphNode, result: Pointer) -> None:
    work = _work_of(node, Fill)
    box, element, value = work.target, len(work.element), int.from_bytes(work.element, "little")
    fields = box.address, element, box.height, box.pitch, value, box.width // element
    call.connection.put(result, _FILL.pack(*fields))


@export()
def hipGraphHostNodeGetParams(call: HipCall, node: GraphNode, result: Pointer) -> None:
    work = _work_of(node, HostCallback)
    call.put(result, "2Q", work.function, *work.arguments)


@export()
def hipGraphChildGraphNodeGetGraph(call: HipCall, node: GraphNode, result: SetHandle) -> None:
    result(_work_of(node, ChildGraph).graph)


@export()
def hipGraphEventRecordNodeGetEvent(call: HipCall, node: GraphNode, result: SetHandle) -> None:
    result(_work_of(node, EventRecord).event)


@export()
def hipGraphEventWaitNodeGetEvent(call: HipCall, node: GraphNode, result: SetHandle) -> None:
    result(_work_of(node, EventWait).event)
