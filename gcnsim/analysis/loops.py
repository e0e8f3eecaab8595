"""Finds the loops of a graph, irreducible ones included."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

Graph = Mapping[int, Sequence[int]]


class Cycle(NamedTuple):
    """A loop, as the numbers of its nodes."""

    nodes: set[int]
    headers: set[int]  # the nodes at which it is entered
    depth: int


def nested_cycles(graph: Graph, entry: int) -> Iterator[Cycle]:
    """List the strongly connected components, and within each those left without its headers."""
    predecessors: dict[int, list[int]] = {node: [] for node in graph}
    for node, successors in graph.items():
        for successor in filter(graph.__contains__, successors):
            predecessors[successor].append(node)

    def cycles_among(nodes: set[int], depth: int) -> list[Cycle]:
        found = []
        for body in _components(graph, predecessors, nodes):
            if len(body) > 1 or not body.isdisjoint(graph[min(body)]):
                headers = {n for n in body if n == entry or not body.issuperset(predecessors[n])}
                found.append(Cycle(body, headers, depth))
        return sorted(found, key=lambda cycle: -min(cycle.headers))

    pending = cycles_among(set(graph), 1)
    while pending:
        yield (cycle := pending.pop())
        pending += cycles_among(cycle.nodes - cycle.headers, cycle.depth + 1)


def _components(successors: Graph, predecessors: Graph, nodes: set[int]) -> Iterator[set[int]]:
    """Find the strongly connected components among `nodes`, by Kosaraju's algorithm."""
    order, unassigned = [*postorder(successors, sorted(nodes), set(nodes))], set(nodes)
    for node in reversed(order):
        if node in unassigned:
            yield set(postorder(predecessors, [node], unassigned))


def postorder(graph: Graph, roots: Iterable[int], unseen: set[int]) -> Iterator[int]:
    """Walk depth first through `unseen`, and remove each node that is visited from it."""
    path: list[int] = []
    choices = [iter(roots)]
    while choices:
        node = next((each for each in choices[-1] if each in unseen), None)
        if node is not None:
            unseen.remove(node)
            path.append(node)
            choices.append(iter(graph[node]))
            continue
        choices.pop()
        if path:
            yield path.pop()
