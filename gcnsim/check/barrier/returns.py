"""Recognises the work of an early return, where a compiler has merged it with other lanes' work.

`if (i >= n) { out[i] = 0; return; } ... out[i] = sum;` is compiled to one store after the join,
just as `sum = 0; if (i < n) { ... } out[i] = sum;` is. The first is sound, so neither is reported.
What marks such a store is an operand that the skipped code writes.
"""

from collections.abc import Callable, Iterable
from enum import Enum, auto

from gcnsim.analysis.graph import Step
from gcnsim.analysis.registers import AGPRS, EXEC, RegisterEffects, effects, first, set_of, union
from gcnsim.check.barrier.guards import FlowGraph, reachable
from gcnsim.isa import Constant, Flow, Instruction, Register, Trait

_RESULTS = first(32, "v")  # of a call


class Doubt(Enum):
    """The reasons to think that work which follows a skipped barrier belongs to a return."""

    MERGED = auto()  # it takes one operand from those that skipped, and another from the rest
    OWN_EXIT = auto()  # it follows only one of a loop's ways out


def doubt_about(
    graph: FlowGraph, barrier: int, work: int, left_loop: bool, is_own: Callable[[int], bool]
) -> Doubt | None:
    """Judge the work of lanes that skipped a barrier. They `left_loop` if they had run it before.

    `is_own` tells the kernel's instructions from those that a tool inserted.
    """
    if work not in graph.steps:
        return None
    start, goal = graph.block_of[barrier].pc, graph.block_of[work].pc
    regions = {pc: region for pc in graph.guards if start in (region := graph.region(pc))}
    if not regions or start in graph.after(work):
        return None
    loop = graph.after(barrier)
    ways_out = sum(graph.block_of[pc].pc in loop and start in graph.after(pc) for pc in regions)
    if left_loop and ways_out == 1:
        return None
    skipped = set[int]().union(*(region for region in regions.values() if goal not in region))
    if not skipped:
        return Doubt.OWN_EXIT if ways_out else None

    def steps_of(blocks: Iterable[int]) -> list[Step]:
        steps = (step for pc in blocks for step in graph.blocks[pc].steps)
        return [step for step in steps if step.instruction.flow is not Flow.NEXT or is_own(step.pc)]

    def written_in(blocks: Iterable[int]) -> int:
        return union(_effects(step.instruction).writes for step in steps_of(blocks))

    callees = filter(None, (graph.callees.get(step.pc) for step in steps_of(skipped)))
    results = written_in(reachable(graph.successors, callees)) & _RESULTS
    # These registers hold what the skipped code chose, or what was computed from that.
    chosen = (written_in(skipped) | results) & ~EXEC
    for pc, instruction, _ in steps_of(_path(graph, skipped, goal)):
        reads, writes = _effects(instruction)
        decides = pc == work and chosen & EXEC
        if instruction.flow is Flow.BRANCH:
            decides = reads & chosen and goal in graph.region(pc)
        if ways_out and decides:
            return Doubt.OWN_EXIT
        if pc == work:
            return Doubt.MERGED if reads & chosen & ~EXEC else None
        rejoins = instruction.semantic == "s_or_b64" and writes & EXEC
        chosen = chosen | writes if reads & chosen & ~EXEC and not rejoins else chosen & ~writes
    return None


def _path(graph: FlowGraph, skipped: set[int], goal: int) -> list[int]:
    """Return the blocks of a shortest way from the end of the skipped code to `goal`, if any."""
    paths, seen = [[pc] for pc in sorted(skipped)], set(skipped)
    for path in paths:
        if path[-1] == goal:
            return path[1:]
        paths += [[*path, pc] for pc in graph.successors[path[-1]] if pc not in seen]
        seen.update(graph.successors[path[-1]])
    return []


def _effects(instruction: Instruction) -> RegisterEffects:
    """Return what an instruction reads and writes, with each lane for SGPR spills as a register."""
    reads, writes = effects(instruction)
    source, lane = map(instruction.operands.get, ("src0", "src1"))
    if Trait.LANE_SELECT in instruction.traits and isinstance(lane, Constant):
        spill = 1 << AGPRS.bit_length() + lane.bits % 64
        if Trait.LANE_READ in instruction.traits:
            return RegisterEffects(spill, writes)
        return RegisterEffects(set_of(source) if isinstance(source, Register) else 0, spill)
    return RegisterEffects(reads, writes)
