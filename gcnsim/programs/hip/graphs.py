"""Graphs of work, and their capture from streams."""

import graphlib
import itertools
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from gcnsim.programs.hip.errors import HipError, require
from gcnsim.programs.hip.handles import Handled
from gcnsim.programs.hip.streams import HipStream, Operation, StreamScheduler, Work
from gcnsim.programs.process.call_sites import CallSite

_CAPTURES = itertools.count(1)


@dataclass(eq=False)
class GraphNode(Handled):
    """Some work in a graph. `site` is the call that put it there."""

    graph: "HipGraph"
    work: Work
    site: CallSite
    dependencies: list["GraphNode"]
    is_enabled: bool = True
    original: "GraphNode | None" = None  # of which it is a copy


@dataclass(eq=False)
class HipGraph(Handled):
    """Nodes, in the order in which they were added."""

    nodes: list[GraphNode] = field(default_factory=list)

    def add(self, work: Work, site: CallSite, dependencies: Iterable[GraphNode]) -> GraphNode:
        node = GraphNode(self, work, site, [*dependencies])
        require(all(each.graph is self for each in node.dependencies))
        require(len({*node.dependencies}) == len(node.dependencies))
        self.nodes.append(node)
        return node

    def copy(self) -> "HipGraph":
        graph, copies = HipGraph(), {}
        for node in self.nodes:
            work = (
                ChildGraph(node.work.graph.copy())
                if isinstance(node.work, ChildGraph)
                else node.work
            )
            copies[node] = GraphNode(graph, work, node.site, [], original=node)
        for node, copy in copies.items():
            copy.dependencies = [copies[each] for each in node.dependencies]
        graph.nodes = [*copies.values()]
        return graph

    def copy_of(self, original: GraphNode) -> GraphNode:
        for node in self.all_nodes():
            if node.original is original:
                return node
        raise HipError

    def all_nodes(self) -> Iterator[GraphNode]:
        """Yield its nodes, and those of the graphs within it."""
        for node in self.nodes:
            yield node
            if isinstance(node.work, ChildGraph):
                yield from node.work.graph.all_nodes()

    def in_order(self) -> list[GraphNode]:
        try:
            edges = {node: node.dependencies for node in self.nodes}
            return [*graphlib.TopologicalSorter(edges).static_order()]
        except graphlib.CycleError:
            raise HipError from None


@dataclass
class ChildGraph(Work):
    """A whole graph as one node."""

    node_type = "Graph"
    graph: HipGraph


@dataclass(eq=False)
class ExecutableGraph(Handled):
    """A copy of a graph, which can be launched."""

    graph: HipGraph
    flags: int
    last: Operation | None = None

    def launch(self, scheduler: StreamScheduler, stream: HipStream, site: CallSite) -> None:
        """Queue the nodes. They run one at a time, but branches count as unordered."""
        branches = ((stream, n) for n in itertools.count())
        tips: set[Operation] = set()  # the latest of each branch

        def submit(work: Work, origin: CallSite, after: list[Operation]) -> Operation:
            continued = next((each for each in after if each in tips), None)
            lane: Hashable = continued.lane if continued else next(branches)
            operation = scheduler.submit_branch(stream, lane, work, origin, after)
            tips.symmetric_difference_update(filter(None, [continued, operation]))
            return operation

        def expand(graph: HipGraph, start: list[Operation]) -> list[Operation]:
            ends: dict[GraphNode, list[Operation]] = {}
            for node in graph.in_order():
                after = [each for earlier in node.dependencies for each in ends[earlier]] or start
                if isinstance(node.work, ChildGraph):
                    after = expand(node.work.graph, after)
                ends[node] = [submit(node.work if node.is_enabled else Work(), node.site, after)]
            return [each for last in ends.values() for each in last] or start

        start = scheduler.submit(stream, Work(), site, after=filter(None, [self.last]))
        ends = expand(self.graph, [start])
        self.last = scheduler.submit(stream, Work(), site, after=ends)


@dataclass(eq=False)
class Capture:
    """The recording of some streams into a graph."""

    graph: HipGraph
    streams: list[HipStream]  # the one on which it began is first
    thread: object  # which must end it, or None if any may
    number: int = field(default_factory=_CAPTURES.__next__)
    is_invalid: bool = False

    def invalidate(self, error: str) -> HipError:
        self.is_invalid = True
        return HipError(error)

    def record(self, stream: HipStream, work: Work, site: CallSite) -> None:
        require(not self.is_invalid, "StreamCaptureInvalidated")
        stream.frontier = [self.graph.add(work, site, stream.frontier)]

    def is_joined(self) -> bool:
        """Say whether the first stream has waited for all that the others have recorded."""
        reached, pending = set[GraphNode](), [*self.streams[0].frontier]
        while pending:
            if (node := pending.pop()) not in reached:
                reached.add(node)
                pending += node.dependencies
        return all(reached.issuperset(each.frontier) for each in self.streams[1:])
