"""Tell the calls that are springboards from those that run a probe.

A springboard overwrites some of the original's instructions with a way into a trampoline, which
runs them in their place. If it is a call, the trampoline is part of the caller.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable

from gcnsim.analysis.flow import FlowGraph
from gcnsim.compare.maps.address_map import Graphs
from gcnsim.compare.maps.keys import key_of
from gcnsim.isa import Flow

_LONGEST = 6  # dwords of a springboard, up to and with its call


def inline_springboards(
    graphs: Graphs, original: Collection[int], start: int, known: Collection[int]
) -> None:
    """Inline those from `start` on. The two collections hold each side's function, so far."""
    ours, theirs = graphs
    addresses = ours.instructions.keys() & original
    overwritable = range(min(addresses, default=0), max(addresses, default=0) + 8)
    own_callees = {ours.callees.get(pc) for pc in original}
    while True:
        body = {*known, *theirs.walk([start], known.__contains__)}
        sites = Counter(map(theirs.callees.get, body))
        calls = {
            pc: callee
            for pc in body
            if (callee := theirs.callees.get(pc)) is not None
            if pc in overwritable and callee not in own_callees and sites[callee] == 1
        }
        overwritten = {pc - 4 * back for pc in calls for back in range(_LONGEST)} & addresses
        lacking = calls and _contents(ours, original) - _contents(theirs, body) + _contents(
            ours, overwritten
        )
        if not [pc for pc, callee in calls.items() if _inline(theirs, pc, callee, body, lacking)]:
            return


def _inline(
    graph: FlowGraph, call: int, callee: int, body: set[int], lacking: Collection[Hashable]
) -> bool:
    """Inline a call if its callee never returns, or has what the caller lacks of the original."""
    reached = {*graph.walk([callee], body.__contains__)} - body
    if _exits(graph, reached) and _contents(graph, reached).keys().isdisjoint(lacking):
        return False
    inline_trampoline(graph, call, reached)
    return True


def inline_trampoline(graph: FlowGraph, call: int, trampoline: Iterable[int]) -> None:
    link, exits = graph.instructions[call].operands["sdst"], _exits(graph, trampoline)
    graph.inline(call, [pc for pc in exits if graph.instructions[pc].operands["src0"] == link])


def _exits(graph: FlowGraph, addresses: Iterable[int]) -> list[int]:
    return [pc for pc in addresses if key_of(graph, pc) is Flow.INDIRECT_JUMP]


def _contents(graph: FlowGraph, addresses: Iterable[int]) -> Counter[Hashable]:
    found = graph.instructions.keys() & addresses
    return Counter(key_of(graph, pc) or graph.instructions[pc].word for pc in found)
