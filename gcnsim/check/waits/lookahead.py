"""Proves that an instruction cannot be the first of the two in a `waitcnt` or `hazard` finding.

It follows the instruction's load and marks along every path until they have worn off. Nearly all
compiled code is harmless in this sense, so no wave has to keep track of it. Whatever the proof
cannot see through, such as an indirect jump, counts as harm, which only costs time.
"""

from typing import NamedTuple

from gcnsim import isa
from gcnsim.check.context import CheckContext
from gcnsim.isa import Flow, Instruction, Trait
from gcnsim.rules.clauses import REPLAYED
from gcnsim.rules.facts import Facts, table_for
from gcnsim.rules.hazards import bounds_of, marks_of, needs_of
from gcnsim.rules.shortfalls import required_between, wait_states_of_nop
from gcnsim.rules.waits import FIRST_COUNTS, NO_WAIT, Counts, after_access, after_wait, lands_before

_MOST_STEPS = 1 << 12  # after one load
_OPAQUE = Flow.INDIRECT_JUMP, Flow.INDIRECT_CALL, Flow.IRREGULAR
_GOES_ON = Flow.NEXT, Flow.BRANCH, Flow.TRAP


class _Node(NamedTuple):
    instruction: Instruction
    facts: Facts
    successors: tuple[int, ...]
    wait_states: int  # that it takes
    is_opaque: bool  # it is not known what it uses, how it counts, or what runs next


class Lookahead(dict[int, _Node | None]):
    """The code of one translation, by pc, decoded as far as has been asked about."""

    def __init__(self, context: CheckContext) -> None:
        self._context, self._table = context, table_for(context.config)
        self._vm_limit, _ = context.config.processor.wait_counters.limits

    def __missing__(self, pc: int) -> _Node | None:
        context = self._context
        try:
            instruction = isa.decode(context.fetch(pc), target=context.config.processor.name)
        except isa.DecodeError:  # at which a wave faults
            return None
        facts = self._table.get(instruction.word) or self._table.add(instruction)
        flow, successors = instruction.flow, []
        if flow in _GOES_ON:
            successors.append(pc + instruction.size)
        if flow is not Flow.NEXT and (target := instruction.branch_target(pc)) is not None:
            successors.append(target)
        is_nop = instruction.semantic == "s_nop"
        wait_states = wait_states_of_nop(instruction.simm16) if is_nop else 1
        is_opaque = flow in _OPAQUE or facts.sets_mode or instruction.indexed
        if facts.queue and context.lds_size:  # its counter depends on its addresses
            is_opaque |= Trait.MOSTLY_GLOBAL in instruction.traits
        node = self[pc] = _Node(instruction, facts, (*successors,), wait_states, is_opaque)
        return node

    def is_harmless(self, pc: int) -> bool:
        node = self[pc]
        assert node
        facts = node.facts
        if node.is_opaque and node.instruction.flow not in _OPAQUE:
            return False
        if facts.leaves_vccz_stale or facts.loads_into_lds:
            return False
        if facts.queue and self._context.xnack and facts.queue in REPLAYED:
            return False
        if facts.queue and facts.writes and not self._is_awaited(node):
            return False
        return not facts.reach or self._is_spaced(node)

    def _is_awaited(self, origin: _Node) -> bool:
        """Say whether each use of what a load writes comes after a wait that covers it."""
        load, seen = origin.facts, set[tuple[int, Counts]]()
        pending = [(pc, FIRST_COUNTS[load.queue]) for pc in origin.successors]
        while pending:
            pc, counts = step = pending.pop()
            if step in seen or not (node := self[pc]):
                continue
            seen.add(step)
            facts = node.facts
            if node.is_opaque or load.writes & facts.reads or len(seen) > _MOST_STEPS:
                return False
            overwrites = load.writes & facts.writes and load.halves & facts.halves
            if overwrites and not lands_before(*counts, facts.queue):
                return False
            if facts.counts:
                counts = after_wait(counts, facts.counts)
            elif facts.queue:
                counts = after_access(counts, load.queue, facts.queue, self._vm_limit)
            if counts != NO_WAIT:
                pending += [(each, counts) for each in node.successors]
        return True

    def _is_spaced(self, origin: _Node) -> bool:
        """Say whether each need of an instruction's marks comes enough wait states later."""
        marks, reach, seen = origin.facts.marks, origin.facts.reach, set[tuple[int, int]]()
        pending = [(pc, 0) for pc in origin.successors]
        while pending:
            pc, distance = step = pending.pop()
            if step in seen or not (node := self[pc]):
                continue
            seen.add(step)
            if node.is_opaque:
                return False
            if marks & node.facts.needs and distance < self._required(origin, node):
                return False
            if (distance := distance + node.wait_states) < reach:
                pending += [(each, distance) for each in node.successors]
        return True

    def _required(self, origin: _Node, user: _Node) -> int:
        first, second, required = origin.instruction, user.instruction, 0
        marks = [(mark, *bounds_of(mark.register)) for mark in marks_of(first)]
        for need, rule in needs_of(second, self._context.config):
            start, end = bounds_of(need.register)
            for mark, low, high in marks:
                if low < end and start < high and mark.cause & rule.cause:
                    required = max(required, required_between(first, mark, second, need, rule))
        return required
