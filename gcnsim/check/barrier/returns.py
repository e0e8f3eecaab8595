"""Recognises the work of an early return, where a compiler has merged it with other lanes' work.

`if (i >= n) { out[i] = 0; return; } ... out[i] = sum;` is compiled to one store after the join,
just as `sum = 0; if (i < n) { ... } out[i] = sum;` is. The first is sound, so both pass, unless
source lines tell them apart. What marks such a store is an operand that the skipped code wrote.
Where the ways out of some code are not merged, a flag that it wrote chooses between them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from gcnsim.analysis.graph import CALLS, Step
from gcnsim.analysis.registers import (
    AGPRS,
    EXEC,
    RegisterEffects,
    RegisterSet,
    effects,
    first,
    set_of,
    union,
)
from gcnsim.check.barrier.guards import FlowGraph, reachable
from gcnsim.codeobject.dwarf.lines import Line
from gcnsim.isa import Constant, Flow, Instruction, Register, Trait

_PASSED = first(32, "v")  # the arguments and results of a call


@dataclass(frozen=True)
class Aftermath:
    """The code between a skipped barrier and the work that followed. Either may be a call."""

    graph: FlowGraph
    barrier: int
    work: int
    is_own: Callable[[int], bool]  # tells the kernel's instructions from those of a tool
    line_at: Callable[[int], Line | None]

    def may_be_a_return(self, left_loop: bool) -> bool:
        """Judge the work. Those that skipped the barrier `left_loop` if they had run it before."""
        graph = self.graph
        start, goal = graph.block_of[self.barrier].pc, graph.block_of.get(self.work)
        regions = {pc: region for pc in graph.guards if start in (region := graph.region(pc))}
        later = graph.after(self.barrier)
        if not regions or not goal or goal.pc not in later or start in graph.after(self.work):
            return False
        if not self.line_at(self.work) and self._earlier_lines():
            return True  # two statements that were merged have no line
        loop = {pc for pc in regions if graph.block_of[pc].pc in later and start in graph.after(pc)}
        if left_loop and len(loop) == 1:
            return False  # the work follows the loop's only way out
        skipped = set[int]().union(*(each for each in regions.values() if goal.pc not in each))
        return not skipped or self._depends_on(skipped, goal.pc)

    def _depends_on(self, skipped: set[int], goal: int) -> bool:
        """Follow what the skipped blocks wrote, and what is computed from that, up to the work."""
        graph, in_else = self.graph, False
        callees = filter(None, (graph.callees.get(step.pc) for step in self._steps(skipped)))
        results = self._written_in(reachable(graph.successors, callees)) & _PASSED
        chosen = (self._written_in(skipped) | results) & ~EXEC
        for pc, instruction, _ in self._steps(self._path(skipped, goal)):
            reads, writes = _effects(instruction)
            if pc == self.work:
                operands = _PASSED if instruction.flow in CALLS else reads
                return bool(chosen & EXEC or (chosen & operands and not self._is_one_statement()))
            if instruction.flow is Flow.BRANCH and reads & chosen and goal in graph.region(pc):
                return True
            if writes & EXEC:
                in_else = instruction.semantic in ("s_andn2_saveexec_b64", "s_xor_b64")
            if writes & EXEC and instruction.semantic == "s_or_b64":  # lanes rejoin
                chosen &= ~writes
            elif reads & chosen & ~EXEC:
                chosen |= writes
            elif not in_else:  # there, the lanes that ran the skipped code keep their values
                chosen &= ~writes
        return False

    def _is_one_statement(self) -> bool:
        """Say whether the work has a line of its own, and not that of a function that both call."""
        line, earlier = self.line_at(self.work), self._earlier_lines()
        if not line or not earlier or line.path != earlier[0].path:
            return False
        return all(each.number < line.number for each in earlier if each.path == line.path)

    def _earlier_lines(self) -> list[Line]:
        """Return the lines of the code that leads to the barrier, from its function's start."""
        graph, block = self.graph, self.graph.block_of[self.barrier].pc
        before = (pc for pc in graph.blocks if pc <= block)
        leading = (pc for pc in before if block in reachable(graph.successors, [pc]))
        pcs = (step.pc for step in self._steps(leading) if step.pc <= self.barrier)
        return [*filter(None, map(self.line_at, pcs))]

    def _path(self, skipped: set[int], goal: int) -> list[int]:
        """Return the blocks of a shortest way from the end of the skipped code to `goal`."""
        paths, seen = [[pc] for pc in sorted(skipped)], set(skipped)
        for path in paths:
            if path[-1] == goal:
                return path[1:]
            paths += [[*path, pc] for pc in self.graph.successors[path[-1]] if pc not in seen]
            seen.update(self.graph.successors[path[-1]])
        return []

    def _steps(self, blocks: Iterable[int]) -> list[Step]:
        steps = (step for pc in blocks for step in self.graph.blocks[pc].steps)
        return [s for s in steps if s.instruction.flow is not Flow.NEXT or self.is_own(s.pc)]

    def _written_in(self, blocks: Iterable[int]) -> RegisterSet:
        return union(_effects(step.instruction).writes for step in self._steps(blocks))


def _effects(instruction: Instruction) -> RegisterEffects:
    """Return what an instruction reads and writes, with each lane for SGPR spills as a register."""
    source, lane = map(instruction.operands.get, ("src0", "src1"))
    if Trait.LANE_SELECT not in instruction.traits or not isinstance(lane, Constant):
        return effects(instruction)
    spill = 1 << AGPRS.bit_length() + lane.bits % 64
    if Trait.LANE_READ in instruction.traits:
        return RegisterEffects(spill, effects(instruction).writes)
    return RegisterEffects(set_of(source) if isinstance(source, Register) else 0, spill)
