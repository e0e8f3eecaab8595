"""All the code that one kernel can reach, with its calls matched to their returns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from gcnsim.analysis.cfg import RETURN_ADDRESS
from gcnsim.analysis.flow import FlowGraph
from gcnsim.isa import Flow, Instruction, Register
from gcnsim.isa.registers import MOST_VGPRS
from gcnsim.lint.modes import doubts_in
from gcnsim.rules.explanations import Site
from gcnsim.rules.facts import Facts, facts_of, table_for
from gcnsim.rules.registers import WaveRegisters

Stack = tuple[int, ...]  # return addresses, the innermost last
_SUMS = ("s_add_u32", "s_add_i32", "s_addk_i32", "s_sub_u32", "s_sub_i32")


def whole_file(grant: WaveRegisters) -> WaveRegisters:
    """Return the largest grant, in which no numbered SGPR is also a special register."""
    most = grant.processor.registers.highest_sgpr_top
    return replace(grant, sgpr_count=most, vgpr_count=MOST_VGPRS, agpr_count=MOST_VGPRS)


class Routes:
    """The instructions of a kernel or a function and of its callees, and the ways between them."""

    def __init__(self, graph: FlowGraph, entry: int, grant: WaveRegisters, is_kernel: bool) -> None:
        self._graph, self.entry, self.grant, self.is_kernel = graph, entry, grant, is_kernel
        graph.explore(entry)
        # As in a FlowGraph, but a call leads to its callee too, and on only if that may return.
        self.edges: dict[int, tuple[int, ...]] = {}
        self.instructions: dict[int, Instruction] = {}
        self.calls: dict[int, int | None] = {}  # the callee of each, if it is certain
        self.returns: dict[int, list[int]] = {}  # where each may go on
        self.inside: set[int] = set()  # addresses that are reached, but lie within an instruction
        # What is decoded from such an address is noise, and may seem to overlap more.
        while (overlapped := self._reach()) is not None:
            self.inside.add(overlapped)
        self.facts = self._facts_under(whole_file(grant))  # which kernels share
        self.kinds = set(self.facts.values())
        if max((each.sgprs for each in self.kinds), default=0) > grant.number_of("vcc") or any(
            each.vgprs > grant.vgpr_count for each in self.kinds
        ):
            self.facts = self._facts_under(grant)
            self.kinds = set(self.facts.values())

    def site(self, pc: int) -> Site:
        return Site(pc, self.instructions[pc])

    def onward(self, pc: int, stack: Stack) -> Sequence[tuple[int, Stack]]:
        """Return where a wave can go next. With no stack, a return may lead to any caller."""
        if pc in self.calls:
            callee, back = self.calls[pc], self._graph.successors[pc][0]
            return () if callee is None or back in stack else [(callee, (*stack, back))]
        if pc in self.returns and stack:
            return [(stack[-1], stack[:-1])] if stack[-1] in self.returns[pc] else ()
        return [(each, stack) for each in self.returns.get(pc) or self.edges[pc]]

    @cached_property
    def predecessors(self) -> dict[int, list[int]]:
        found = defaultdict(list)
        for pc, following in self.edges.items():
            for each in following:
                found[each].append(pc)
        return found

    def dead_ends(self) -> Iterator[Site]:
        """Yield the jumps whose targets are not known."""
        for pc in [pc for pc, following in self.edges.items() if not following]:
            jump = self.instructions.get(pc)
            if not jump or jump.flow not in (Flow.INDIRECT_JUMP, Flow.IRREGULAR):
                continue
            is_return = not self.is_kernel and jump.operands.get("src0") == RETURN_ADDRESS
            if pc not in self.returns and not is_return:
                yield Site(pc, jump)

    def _reach(self) -> int | None:
        """Find the reachable code, and return the lowest address of it within an instruction."""
        successors, callees = self._graph.successors, self._graph.callees
        self.edges = dict.fromkeys(self.inside, ())
        edges = self.edges
        self.calls, self.returns, pending = {}, {}, [self.entry]
        while pending:
            if (pc := pending.pop()) not in edges:
                edges[pc] = following = self._call(pc) if pc in callees else successors[pc]
                pending += following
        decoded = self._graph.instructions
        self.instructions = {pc: decoded[pc] for pc in edges if pc in decoded}
        for pc in self.inside:
            self.instructions.pop(pc, None)
        second_dwords = {pc + 4 for pc, each in self.instructions.items() if each.size > 4}
        return min((second_dwords & edges.keys()) - self.inside, default=None)

    def _call(self, pc: int) -> tuple[int, ...]:
        graph = self._graph
        callee, (back,) = self.calls.setdefault(pc, graph.callees[pc]), graph.successors[pc]
        if callee is None:
            return (back,)
        link = graph.instructions[pc].operands["sdst"]
        assert isinstance(link, Register)
        body = {
            at: graph.instructions[at] for at in graph.walk([callee]) if at in graph.instructions
        }
        sums = (each for at, each in body.items() if at not in graph.pc_relative)
        if any(_adds_to(each, link.dwords()[0]) for each in sums):
            return (callee,)  # it returns to some other place
        jumps = (at for at, each in body.items() if each.flow is Flow.INDIRECT_JUMP)
        exits = [at for at in jumps if not graph.successors[at]]
        for at in exits:
            if body[at].operands["src0"] == link:
                self.returns.setdefault(at, []).append(back)
        return (back, callee) if exits else (callee,)

    def _facts_under(self, grant: WaveRegisters) -> dict[int, Facts]:
        table, instructions = table_for(grant), self.instructions
        facts = {pc: table.get(each.word) or table.add(each) for pc, each in instructions.items()}
        if setters := [pc for pc, each in facts.items() if each.sets_mode]:
            doubts = doubts_in(
                instructions, setters, lambda pc: self.returns.get(pc) or self.edges[pc]
            )
            facts |= {pc: facts_of(instructions[pc], grant, doubt) for pc, doubt in doubts.items()}
        self.numbering = grant
        return facts


def _adds_to(instruction: Instruction, register: Register) -> bool:
    return instruction.semantic in _SUMS and register in instruction.reads & instruction.writes
