"""Making, inspecting, instantiating and launching graphs."""

from collections.abc import Iterable, Sequence

from gcnsim.programs.hip.errors import HipError, require
from gcnsim.programs.hip.exports import (
    HipCall,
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
from gcnsim.programs.hip.graphs import ChildGraph, ExecutableGraph, GraphNode, HipGraph
from gcnsim.programs.hip.streams import HipStream

_TYPES = ["Kernel", "Memcpy", "Memset", "Host", "Graph", "Empty", "WaitEvent", "EventRecord"]
_TOPOLOGY_CHANGED, _TYPE_CHANGED = 2, 3


def _put_nodes(call: HipCall, count: int, *columns: tuple[int, Sequence[GraphNode]]) -> None:
    """Fill arrays whose room is at `count`. If they are null, only say how much they need."""
    total = len(columns[0][1])
    if any(array for array, _ in columns):
        require(all(array for array, _ in columns))
        (room,) = call.words(count, 1)
        require(room < 1 << 20)
        for array, nodes in columns:
            handles = [*map(call.runtime.handles.add, nodes[:room]), *[0] * (room - total)]
            call.put(array, f"{room}Q", *handles)
        total = min(total, room)
    call.put(count, "Q", total)


def _edges(
    call: HipCall, graph: HipGraph, sources: int, targets: int, count: int
) -> Iterable[tuple[GraphNode, GraphNode]]:
    ends = [call.objects(each, count, GraphNode) for each in (sources, targets)]
    require(all(node.graph is graph for nodes in ends for node in nodes))
    return zip(ends[0], ends[1], strict=True)


@export()
def hipGraphCreate(call: HipCall, result: SetHandle, flags: Unsigned) -> None:
    require(not flags)
    result(HipGraph())


@query()
def hipGraphDestroy(call: HipCall, graph: HipGraph) -> None:
    for each in (graph, *graph.all_nodes()):
        call.runtime.handles.remove(each)


@export()
def hipGraphClone(call: HipCall, result: SetHandle, graph: HipGraph) -> None:
    result(graph.copy())


@export()
def hipGraphNodeFindInClone(
    call: HipCall, result: SetHandle, node: GraphNode, clone: HipGraph
) -> None:
    result(clone.copy_of(node))


@export()
def hipGraphDestroyNode(call: HipCall, node: GraphNode) -> None:
    call.runtime.handles.remove(node)
    node.graph.nodes.remove(node)
    for each in node.graph.nodes:
        each.dependencies = [other for other in each.dependencies if other is not node]


@export()
def hipGraphAddDependencies(
    call: HipCall, graph: HipGraph, sources: Word, targets: Word, count: Word
) -> None:
    for source, target in _edges(call, graph, sources, targets, count):
        require(source is not target and source not in target.dependencies)
        target.dependencies.append(source)


@export()
def hipGraphRemoveDependencies(
    call: HipCall, graph: HipGraph, sources: Word, targets: Word, count: Word
) -> None:
    for source, target in _edges(call, graph, sources, targets, count):
        require(source in target.dependencies)
        target.dependencies.remove(source)


@export()
def hipGraphGetNodes(call: HipCall, graph: HipGraph, nodes: Word, count: Pointer) -> None:
    _put_nodes(call, count, (nodes, graph.nodes))


@export()
def hipGraphGetRootNodes(call: HipCall, graph: HipGraph, nodes: Word, count: Pointer) -> None:
    _put_nodes(call, count, (nodes, [each for each in graph.nodes if not each.dependencies]))


@export()
def hipGraphGetEdges(
    call: HipCall, graph: HipGraph, sources: Word, targets: Word, count: Pointer
) -> None:
    edges = [(source, node) for node in graph.nodes for source in node.dependencies]
    _put_nodes(call, count, (sources, [a for a, _ in edges]), (targets, [b for _, b in edges]))


@export()
def hipGraphNodeGetDependencies(
    call: HipCall, node: GraphNode, nodes: Word, count: Pointer
) -> None:
    _put_nodes(call, count, (nodes, node.dependencies))


@export()
def hipGraphNodeGetDependentNodes(
    call: HipCall, node: GraphNode, nodes: Word, count: Pointer
) -> None:
    _put_nodes(call, count, (nodes, [e for e in node.graph.nodes if node in e.dependencies]))


@export()
def hipGraphNodeGetType(call: HipCall, node: GraphNode, result: SetInt) -> None:
    result(_TYPES.index(node.work.node_type) + (call.runtime.major == 5))


@export()
def hipGraphInstantiateWithFlags(
    call: HipCall, result: SetHandle, graph: HipGraph, flags: Word
) -> None:
    require(flags < 16)
    graph.in_order()  # which refuses a cycle
    result(ExecutableGraph(graph.copy(), flags))


@export()
def hipGraphInstantiate(call: HipCall, result: SetHandle, graph: HipGraph) -> None:
    hipGraphInstantiateWithFlags(call, result, graph, 0)


@export()
def hipGraphExecGetFlags(call: HipCall, graph: ExecutableGraph, result: SetWord) -> None:
    result(graph.flags)


@query()
def hipGraphExecDestroy(call: HipCall, graph: ExecutableGraph) -> None:
    call.runtime.handles.remove(graph)


@export()
def hipGraphUpload(call: HipCall, graph: ExecutableGraph, stream: HipStream) -> None:
    pass


@export()
def hipGraphLaunch(call: HipCall, executable: ExecutableGraph, stream: HipStream) -> None:
    runtime = call.runtime
    if stream.capture:
        call.enqueue(stream, ChildGraph(executable.graph.copy()))
        return
    runtime.refuse_implicit_capture(stream)
    if any(node.work.needs_program for node in executable.graph.all_nodes()):
        runtime.provide_helper(stream, call.connection)
    executable.launch(runtime.scheduler, stream, call.site)


@export()
def hipGraphExecUpdate(
    call: HipCall, executable: ExecutableGraph, graph: HipGraph, culprit: Pointer, outcome: SetInt
) -> None:
    def shape(nodes: list[GraphNode]) -> list[set[int]]:
        places = {node: n for n, node in enumerate(nodes)}
        return [{places[each] for each in node.dependencies} for node in nodes]

    call.put(culprit, "Q", 0)
    olds = executable.graph.nodes
    if shape(olds) != shape(graph.nodes):
        outcome(_TOPOLOGY_CHANGED)
        raise HipError("GraphExecUpdateFailure")
    for old, new in zip(olds, graph.nodes, strict=True):
        if old.work.node_type != new.work.node_type:
            call.put(culprit, "Q", call.runtime.handles.add(new))
            outcome(_TYPE_CHANGED)
            raise HipError("GraphExecUpdateFailure")
    for old, new in zip(olds, graph.copy().nodes, strict=True):
        old.work, old.site = new.work, new.site
    outcome(0)


@export()
def hipGraphNodeSetEnabled(
    call: HipCall, executable: ExecutableGraph, node: GraphNode, is_enabled: Unsigned
) -> None:
    require(node.work.node_type in _TYPES[:3])
    executable.graph.copy_of(node).is_enabled = bool(is_enabled)


@export()
def hipGraphNodeGetEnabled(
    call: HipCall, executable: ExecutableGraph, node: GraphNode, result: SetUnsigned
) -> None:
    result(executable.graph.copy_of(node).is_enabled)
