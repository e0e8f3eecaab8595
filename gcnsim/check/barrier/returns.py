"""Recognises the work of an early return, where a compiler has merged it with other lanes' work.

`if (i >= n) { out[i] = 0; return; } ... out[i] = sum;` is compiled to one store after the join,
just as `sum = 0; if (i < n) { ... } out[i] = sum;` is. The first is sound, so both pass, unless
source lines tell them apart. What marks such a store is an operand that the skipped code wrote.
Where the ways out of some code are not merged, a flag that it wrote chooses between them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from gcnsim.analysis.graph import CALLS, Step
from gcnsim.analysis.registers import (
    AGPRS,
    EXEC,
    VECTORS,
    RegisterEffects,
    RegisterSet,
    effects,
    first,
    set_of,
    union,
)
from gcnsim.check.barrier.guards import StepGraph, reachable
from gcnsim.codeobject.dwarf.lines import Line
from gcnsim.isa import Constant, Flow, Instruction, Register, Trait

_PASSED = first(32, "v")  # the arguments and results of a call


@dataclass(frozen=True)
class Aftermath:
    """The code between a skipped barrier and the work that followed. Either may be a call."""

    graph: StepGraph
    barrier: int
    work: int
    is_own: Callable[[int], bool]  # tells the kernel's instructions from those of a tool
    line_at: Callable[[int], Line | None]

    def may_be_a_return(self, left_loop: bool) -> bool:
        """Judge the work. Those that skipped the barrier `left_loop` if they had run it before."""
        graph, later = self.graph, self.graph.after(self.barrier)
        if not self._regions or self._goal not in later or self._start in graph.after(self.work):
            return False
        work = graph.steps[self.work].instruction
        is_load = work.access and work.access.kind == "load"
        if not is_load and not self.line_at(self.work) and self._earlier_lines():
            return True  # merged statements have no line, though nor has a load that was hoisted
        if not self._skipped or (chosen := self._chosen()) & EXEC:
            return True  # the work lies on one of several ways out
        repeated = (pc for pc in self._regions if graph.block_of[pc].pc in later)
        if left_loop and sum(self._start in graph.after(pc) for pc in repeated) == 1:
            return False  # the work follows the loop's only way out
        operands = _PASSED if work.flow in CALLS else _effects(work).reads
        return bool(chosen & operands) and not self._is_one_statement()

    def tests_a_further_condition(self) -> bool:
        """Say whether the work compares what lanes had before, and not a flag for how they came."""
        if self.work not in self.graph.conditions or not self._path:
            return False
        renewed = union(_effects(step.instruction).writes for step in self._path[:-1]) & VECTORS
        return not _effects(self._path[-1].instruction).reads & (self._chosen() | renewed)

    @property
    def _start(self) -> int:
        return self.graph.block_of[self.barrier].pc

    @property
    def _goal(self) -> int | None:
        return self.graph.block_of[self.work].pc if self.work in self.graph.steps else None

    @cached_property
    def _regions(self) -> dict[int, set[int]]:
        """The blocks that each guard of the barrier decides on."""
        regions = ((pc, self.graph.region(pc)) for pc in self.graph.guards)
        return {pc: region for pc, region in regions if self._start in region}

    @cached_property
    def _skipped(self) -> set[int]:
        """The blocks that can be passed by, along with the barrier, on the way to the work."""
        return set[int]().union(
            *(each for each in self._regions.values() if self._goal not in each)
        )

    @cached_property
    def _path(self) -> list[Step]:
        """A shortest way from the end of the skipped blocks up to the work, if there is one."""
        paths, seen = [[pc] for pc in sorted(self._skipped)], set(self._skipped)
        for *path, last in paths:
            if last == self._goal:
                ending = [step for step in self._steps([last]) if step.pc <= self.work]
                return self._steps(path[1:]) + ending
            paths += [[*path, last, pc] for pc in self.graph.successors[last] if pc not in seen]
            seen.update(self.graph.successors[last])
        return []

    def _chosen(self) -> RegisterSet:
        """Return the registers that depend on the skipped blocks, as the work starts.

        EXEC is among them if those blocks decide whether the work runs.
        """
        graph, in_else = self.graph, False
        callees = filter(None, (graph.callees.get(step.pc) for step in self._steps(self._skipped)))
        results = self._written_in(reachable(graph.successors, callees)) & _PASSED
        chosen = (self._written_in(self._skipped) | results) & ~EXEC
        for pc, instruction, _ in self._path[:-1]:
            reads, writes = _effects(instruction)
            if (
                instruction.flow is Flow.BRANCH
                and reads & chosen
                and self._goal in graph.region(pc)
            ):
                return chosen | EXEC
            if writes & EXEC:
                in_else = instruction.semantic in ("s_andn2_saveexec_b64", "s_xor_b64")
            if writes & EXEC and instruction.semantic == "s_or_b64":  # lanes rejoin
                chosen &= ~writes
            elif reads & chosen & ~EXEC:
                chosen |= writes
            elif not in_else:  # there, the lanes that ran the skipped code keep their values
                chosen &= ~writes
        return chosen

    def _is_one_statement(self) -> bool:
        """Say whether the work has a line of its own, and not that of a function that both call."""
        line, earlier = self.line_at(self.work), self._earlier_lines()
        if not line or not earlier or line.path != earlier[0].path:
            return False
        return all(each.number < line.number for each in earlier if each.path == line.path)

    def _earlier_lines(self) -> list[Line]:
        """Return the lines of the code that leads to the barrier, from its function's start."""
        leading = sorted(reachable(self.graph.predecessors, [self._start]))
        pcs = (step.pc for step in self._steps(leading) if step.pc <= self.barrier)
        return [*filter(None, map(self.line_at, pcs))]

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
