"""What an instruction has in common with its copy, wherever a rewriter has put that."""

from collections.abc import Hashable

from gcnsim.analysis.flow import FlowGraph
from gcnsim.compare.maps.address_map import Graphs
from gcnsim.isa import Flow


def key_of(graph: FlowGraph, pc: int) -> Hashable:
    """Return an instruction's word, or if it transfers control, the way in which it does.

    Those that rewriters add, drop and change at will have no key: jumps, waits, padding and
    arithmetic on the pc.
    """
    instruction = graph.instructions.get(pc)
    if instruction is None or instruction.semantic in ("s_nop", "s_waitcnt"):
        return None
    if instruction.flow is Flow.NEXT:
        return None if pc in graph.pc_relative else instruction.word
    if graph.is_jump(pc):
        return None
    if pc in graph.callees:
        return Flow.CALL
    if instruction.flow is Flow.BRANCH:
        return instruction.reads
    return Flow.INDIRECT_JUMP if instruction.flow is Flow.INDIRECT_JUMP else instruction.word


def resembles(graphs: Graphs, original: int | None, other: int) -> bool:
    """Say whether a function of the second kernel has the instructions of an original one."""
    if original is None or original == other:
        return original == other
    ours, theirs = (
        {key_of(graph, pc) for pc in graph.walk([entry])}
        for graph, entry in zip(graphs, (original, other), strict=True)
    )
    return 4 * len(ours - theirs) < len(ours)
