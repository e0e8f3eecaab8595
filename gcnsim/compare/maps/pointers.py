"""Pair the pointers to functions that a rewriter has moved, since kernels pass those around."""

from collections.abc import Iterator

from gcnsim.analysis.flow import FlowGraph
from gcnsim.api.module import Kernel
from gcnsim.compare.maps.address_map import Graphs
from gcnsim.compare.maps.keys import resembles


def moved_functions(graphs: Graphs, original: Kernel, other: Kernel) -> Iterator[tuple[int, int]]:
    """Yield the address of a function on each side, where the original may use it as a value."""
    ours, theirs = map(_pointed_at, graphs)
    yield from ((a, b) for b in theirs - ours for a in ours if resembles(graphs, a, b))
    if None in graphs.ours.callees.values():  # it may take a pointer from memory
        base, symbols = graphs.ours.base, other.code.symbols
        for each in original.code.symbols.values():
            namesake = symbols.get(each.name) if each.kind == "function" else None
            if namesake and namesake.address != each.address:
                yield base + each.address, base + namesake.address


def _pointed_at(graph: FlowGraph) -> set[int]:
    """Return the code whose address is computed, but for the places in known code that are."""
    called = {*graph.callees.values()}
    found = {at for at in graph.computed if at in called or at not in graph.instructions}
    for entry in (found := {*filter(graph.fetch, found)}):
        graph.explore(entry)
    return found
