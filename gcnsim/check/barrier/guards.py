"""Finds the *guards* in a kernel's code: the branches that decide whether a barrier runs.

`analysis.cfg` refuses a jump that it cannot prove, but any kernel must be checked. Here such a jump
ends the graph, and the code behind it gets another once a wave arrives there.
"""

import functools
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property

from gcnsim.analysis import addresses
from gcnsim.analysis.cfg import RETURN_ADDRESS
from gcnsim.analysis.graph import CALLS, Block, Step
from gcnsim.analysis.loops import nested_cycles
from gcnsim.analysis.registers import EXEC, VECTORS, effects
from gcnsim.isa import Flow, Instruction, Unit

Decode = Callable[[int], Instruction | None]  # gives None where there is no instruction

_GOES_ON = Flow.NEXT, Flow.TRAP, Flow.BRANCH, *CALLS
_INDIRECT = Flow.INDIRECT_JUMP, Flow.INDIRECT_CALL


def tests_exec(branch: Instruction) -> bool:
    return branch.semantic in ("s_cbranch_execz", "s_cbranch_execnz")


def reachable(
    edges: Mapping[int, Collection[int]],
    starts: Iterable[int],
    within: Callable[[int], object] = lambda _: True,
) -> set[int]:
    found, pending = set[int](), [*starts]
    while pending:
        if (node := pending.pop()) not in found and node in edges and within(node):
            found.add(node)
            pending += edges[node]
    return found


def _condition_of(block: Block) -> int | None:
    """Find the vector instruction whose result narrows EXEC for the branch that ends a block."""
    if not tests_exec(block.steps[-1].instruction):
        return None
    mask = 0
    for pc, instruction, _ in reversed(block.steps):
        reads, writes = effects(instruction)
        if writes & mask:
            return pc if instruction.unit is Unit.VALU and not writes & VECTORS else None
        if instruction.semantic == "s_and_saveexec_b64" and not mask:
            mask = reads & ~EXEC
    return None


class StepGraph:
    """The code that a wave can reach from one address, with the functions that it calls."""

    def __init__(self, decode: Decode, root: int) -> None:
        self._root = root
        self.steps: dict[int, Step] = {}
        self._targets: dict[int, int | None] = {}  # of branches, jumps and calls; None if unproved
        pending = [root]
        while pending:
            pc, trail = pending.pop(), []
            while pc not in self.steps and (instruction := decode(pc)):
                trail.append(step := Step(pc, instruction, root))
                self.steps[pc] = step
                if instruction.flow not in (Flow.NEXT, Flow.TRAP):
                    pending += self._follow(trail)
                    break
                pc = step.end

    @cached_property
    def may_diverge(self) -> bool:
        """Whether any barrier can be skipped, here or in code that is not known yet."""
        return None in self._targets.values() or bool(self.guards)

    @cached_property
    def guards(self) -> frozenset[int]:
        """The addresses of the guards."""
        if not self._synchronising:
            return frozenset()
        holding = {self.block_of[pc].pc for pc in self._synchronising}
        ends = (block.steps[-1] for block in self.blocks.values())
        branches = (step.pc for step in ends if step.instruction.flow is Flow.BRANCH)
        return frozenset(pc for pc in branches if self.region(pc) & holding)

    @cached_property
    def conditions(self) -> frozenset[int]:
        """The addresses of the comparisons that choose which lanes enter a branch."""
        return frozenset(filter(None, map(_condition_of, self.blocks.values())))

    def region(self, branch: int) -> set[int]:
        """Return the blocks that lie between a branch and the place where its two ways join."""
        block = self.block_of[branch]
        joins = self._postdominators[block.pc] & ~self._bits[block.pc]
        return reachable(self.successors, block.successors, lambda pc: not joins & self._bits[pc])

    def after(self, pc: int) -> set[int]:
        """Return the blocks of its function that can follow an instruction's block."""
        return reachable(self.successors, self.block_of[pc].successors)

    def is_in_a_loop(self, pc: int) -> bool:
        return self.block_of[pc].pc in self._looping

    @cached_property
    def blocks(self) -> dict[int, Block]:
        return {block.pc: block for block in self._split()}

    @cached_property
    def block_of(self) -> dict[int, Block]:
        return {step.pc: block for block in self.blocks.values() for step in block.steps}

    @cached_property
    def successors(self) -> dict[int, list[int]]:
        blocks = self.blocks
        return {pc: [to for to in each.successors if to in blocks] for pc, each in blocks.items()}

    @cached_property
    def predecessors(self) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {pc: [] for pc in self.blocks}
        for pc, successors in self.successors.items():
            for to in successors:
                found[to].append(pc)
        return found

    @cached_property
    def callees(self) -> dict[int, int | None]:
        """By call site, the function that is called, if that is certain."""
        targets = self._targets.items()
        return {pc: to for pc, to in targets if self.steps[pc].instruction.flow in CALLS}

    def _follow(self, trail: list[Step]) -> list[int]:
        """Note where the last of a run of steps leads, and return all that can come next."""
        pc, last, _ = trail[-1]
        target = last.branch_target(pc)
        if last.flow in _INDIRECT:
            target = addresses.trace(trail, {}).targets.get(pc)
        returns = last.flow is Flow.INDIRECT_JUMP and last.operands["src0"] == RETURN_ADDRESS
        if target is not None or not (returns or last.flow is Flow.END):
            self._targets[pc] = target
        return [*filter(None, [target, last.flow in _GOES_ON and trail[-1].end])]

    def _split(self) -> Iterator[Block]:
        """Yield the basic blocks. A call ends one, and falls through to the next."""
        steps = self.steps
        after = (step.end for step in steps.values() if step.instruction.flow is not Flow.NEXT)
        leaders = {self._root, *filter(None, self._targets.values()), *after}
        for pc in sorted(leaders & steps.keys()):
            run = [last := steps[pc]]
            while last.end in steps and last.end not in leaders:
                run.append(last := steps[last.end])
            flow = last.instruction.flow
            target = None if flow in CALLS else self._targets.get(last.pc)
            yield Block(run, target, last.end if flow in _GOES_ON else None)

    @cached_property
    def _synchronising(self) -> set[int]:
        """The barriers, and the calls that may lead to one."""
        calls = self.callees
        found = {pc for pc, step in self.steps.items() if step.instruction.semantic == "s_barrier"}
        found |= {pc for pc, callee in calls.items() if callee is None}
        if not found or not calls:
            return found
        comes_from = {pc: [*sources] for pc, sources in self.predecessors.items()}
        for pc, callee in calls.items():
            if callee in comes_from:
                comes_from[callee].append(self.block_of[pc].pc)
        leading = reachable(comes_from, (self.block_of[pc].pc for pc in found))
        return found | {pc for pc, callee in calls.items() if callee in leading}

    @cached_property
    def _looping(self) -> set[int]:
        entries = [self._root, *filter(None, self.callees.values())]
        cycles = nested_cycles({0: entries, **self.successors}, 0)
        return {pc for cycle in cycles for pc in cycle.nodes}

    @cached_property
    def _bits(self) -> dict[int, int]:
        return {pc: 1 << n for n, pc in enumerate(self.blocks)}

    @cached_property
    def _postdominators(self) -> dict[int, int]:
        """For each block, the bits of those that lie on every path from it to an exit."""
        found, before = dict.fromkeys(self.blocks, -1), None
        while found != before:
            before = dict(found)
            for pc, successors in reversed(self.successors.items()):
                common = functools.reduce(operator.and_, [found[to] for to in successors] or [0])
                found[pc] = common | self._bits[pc]
        return found
