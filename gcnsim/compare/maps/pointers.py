"""Find the pointers that rightly differ between two kernels: those to what a rewriter has moved."""

from collections.abc import Iterable, Iterator

import numpy as np

from gcnsim.analysis.flow import FlowGraph
from gcnsim.api.module import Kernel
from gcnsim.compare.maps.address_map import AddressMap, Graphs
from gcnsim.compare.maps.keys import resembles
from gcnsim.isa import Flow


def moved_data(moves: Iterable[tuple[int, int, int]]) -> np.ndarray:
    """Return a start, a size and a delta for each range of dwords that are halves of pointers."""
    rows = set()
    for start, end, delta in moves:
        rows.add((start, end - start, delta))
        # The high half differs too if the data has crossed a multiple of 4 GiB.
        rows |= {(at >> 32, 0, (at + delta >> 32) - (at >> 32)) for at in (start, end)}
    return np.array([row for row in rows if row[2]], np.int64).astype(np.uint32)


def direct_transfers(address_map: AddressMap, graphs: Graphs) -> Iterator[int]:
    """Yield the original's jumps and calls to known places, whose copies may need no pointer."""
    ours, theirs = graphs
    for pc, new in theirs.instructions.items():
        at = None if new.flow is Flow.NEXT else address_map.meeting_at(pc, new.size)
        if at is not None and (old := ours.instructions.get(at)):
            is_unlike = new.reads != old.reads or not theirs.callees.get(pc)
            if ours.is_jump(at) or (ours.callees.get(at) and is_unlike):
                yield at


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
