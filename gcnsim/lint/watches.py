"""Watches, each of which follows one instruction's effect along a path until it has worn off.

As in a launch, the code after a finding is checked as if the fix were in place.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from functools import cache, reduce
from operator import or_
from typing import Any, NamedTuple

from gcnsim.isa import Instruction
from gcnsim.lint.feasibility.footprints import Footprints
from gcnsim.lint.routes import Routes
from gcnsim.rules import clauses
from gcnsim.rules.explanations import Explanation, Mention
from gcnsim.rules.hazard_tables import Hazard, Rule
from gcnsim.rules.hazards import Mark, Need, bounds_of, marks_of, needs_of, rewrites_of
from gcnsim.rules.lds import explain_lds_race
from gcnsim.rules.registers import VSKIP
from gcnsim.rules.shortfalls import (
    LONGEST_NOP,
    Shortfall,
    explain_hazard,
    passes_of,
    required_between,
    stalls,
    wait_states_of_nop,
)
from gcnsim.rules.vccz import explain_vccz
from gcnsim.rules.waits import (
    FIRST_COUNTS,
    NO_WAIT,
    VM_LIMIT,
    EarlyUse,
    Queue,
    after_access,
    after_wait,
    explain_waitcnt,
    lands_before,
)

_IDLE = -1  # stands for the address of a wait state that a fix adds
_VERBS = {"load": ("reads", "read"), "store": ("writes", "wrote"), "atomic": ("updates", "updated")}


class Fixes:
    """What the findings so far have asked to put before each instruction."""

    def __init__(self) -> None:
        self.waits: dict[int, tuple[int, int]] = {}
        self.wait_states: dict[int, int] = {}
        self.fresh_vccz: set[int] = set()

    def wait(self, pc: int, vm: int, lgkm: int) -> None:
        earlier = self.waits.get(pc, NO_WAIT)
        self.waits[pc] = min(vm, earlier[0]), min(lgkm, earlier[1])

    def pad(self, pc: int, wait_states: int) -> None:
        self.wait_states[pc] = self.wait_states.get(pc, 0) + wait_states


class Suspect(NamedTuple):
    """A finding, if a wave can take the path to it."""

    explanation: Explanation | None  # None if it cannot be told whether anything is wrong
    slack: int  # of several at one instruction, the fix of that with the least covers most others
    fix: Callable[[], object]
    needs_lanes: bool = False  # whether its two instructions must have an active lane in common


class EffectWatch(ABC):
    """Follows the effect of the instruction at `origin`. `start` is the state just after it."""

    start: Hashable = ()

    def __init__(self, routes: Routes, fixes: Fixes, origin: int) -> None:
        self.routes, self.fixes, self.origin = routes, fixes, origin

    @abstractmethod
    def visit(self, state: Any, pc: int) -> tuple[Hashable, Suspect | None]:
        """Return the state after an instruction, or None if the effect is over, and its fault."""


class LoadWatch(EffectWatch):
    """Follows a load. Its state is the highest vmcnt and lgkmcnt that prove it finished."""

    def __init__(self, routes: Routes, fixes: Fixes, origin: int) -> None:
        super().__init__(routes, fixes, origin)
        self._facts, self._waits, self._load = routes.facts, fixes.waits, routes.facts[origin]
        self._vm_limit, _ = routes.grant.processor.wait_counters.limits
        self.start = FIRST_COUNTS[self._load.queue]

    def visit(self, state: tuple[int, int], pc: int) -> tuple[Hashable, Suspect | None]:
        facts, load, suspect = self._facts[pc], self._load, None
        if counts := facts.counts or self._waits.get(pc):
            state = after_wait(state, counts)
            if state == NO_WAIT:
                return None, None
        if load.writes & facts.reads or load.writes & facts.writes:
            suspect = self._suspect(state, pc)
        state = after_access(state, load.queue, facts.queue, self._vm_limit)
        return None if state == NO_WAIT else state, suspect

    def _suspect(self, state: tuple[int, int], pc: int) -> Suspect | None:
        routes, facts, load = self.routes, self._facts[pc], self._load
        is_write = not load.writes & facts.reads
        if is_write and (not load.halves & facts.halves or lands_before(*state, facts.queue)):
            return None
        slot = _lowest(load.writes & (facts.writes if is_write else facts.reads))
        user, use = routes.instructions[pc], EarlyUse(slot, is_write, *state)

        # A vector instruction writes its SGPRs even when no lane is active.
        needs_lanes = not is_write or load.queue is not Queue.SCALAR
        explanation = explain_waitcnt(user, routes.site(self.origin), use, routes.numbering)
        return Suspect(explanation, sum(state), lambda: self.fixes.wait(pc, *state), needs_lanes)


class BarrierWatch(EffectWatch):
    """Follows an LDS access that a barrier does not wait for, up to the next barrier.

    Its state is the highest lgkmcnt that proves it finished, and the barrier that it has passed.
    """

    start = 0, None

    def __init__(self, routes: Routes, fixes: Fixes, origin: int, footprints: Footprints) -> None:
        super().__init__(routes, fixes, origin)
        self._footprints = footprints

    def visit(self, state: tuple[int, int | None], pc: int) -> tuple[Hashable, Suspect | None]:
        (lgkm, barrier), facts = state, self.routes.facts[pc]
        if barrier is not None:
            return None if facts.is_barrier else state, self._suspect(barrier, pc)
        counts = facts.counts or self.fixes.waits.get(pc, NO_WAIT)
        if counts[1] <= lgkm:
            return None, None
        return (0, pc) if facts.is_barrier else (lgkm + (facts.queue is Queue.LDS), None), None

    def _suspect(self, barrier: int, pc: int) -> Suspect | None:
        routes, footprints = self.routes, self._footprints
        first, second = (routes.facts[each].lds for each in (self.origin, pc))
        if not first or not second or first == second != "store":
            return None
        if not footprints.of(self.origin) or not footprints.of(pc):
            return Suspect(None, 0, lambda: None)
        if not (clash := footprints.clash(self.origin, pc)):
            return None
        ours, theirs = (routes.instructions[pc], _VERBS[second][0]), routes.site(self.origin)
        explanation = explain_lds_race(*ours, clash[0], theirs, _VERBS[first][1], clash[1])
        mentions = *explanation.mentions, Mention("barrier", routes.site(barrier))
        explanation = explanation._replace(mentions=mentions)
        return Suspect(explanation, 0, lambda: self.fixes.wait(barrier, VM_LIMIT, 0))


class _Spans:
    """Each instruction's marks and needs, with their bounds, which many watches ask for."""

    def __init__(self, routes: Routes) -> None:
        self._routes = routes
        self.marks, self._needs = cache(self._list_marks), cache(self._list_needs)

    def needs_that_overlap(self, pc: int, origin: int) -> list[tuple[Need, Rule]]:
        """Return the needs at `pc` for a register that has a mark at `origin`."""
        marks = self.marks(origin)
        return [
            pair
            for start, end, pair in self._needs(pc)
            for first, last, _ in marks
            if first < end and start < last
        ]

    def _list_marks(self, pc: int) -> list[tuple[int, int, Mark]]:
        marks = marks_of(self._routes.instructions[pc])
        return [(*bounds_of(mark.register), mark) for mark in marks]

    def _list_needs(self, pc: int) -> list[tuple[int, int, tuple[Need, Rule]]]:
        needs = needs_of(self._routes.instructions[pc], self._routes.numbering)
        return [(*bounds_of(need.register), (need, rule)) for need, rule in needs]


class MarkWatch(EffectWatch):
    """Follows an instruction's marks. Its state has the address that took each wait state since."""

    def __init__(self, routes: Routes, fixes: Fixes, origin: int, spans: _Spans) -> None:
        super().__init__(routes, fixes, origin)
        self._spans = spans

    def visit(self, state: tuple[int, ...], pc: int) -> tuple[Hashable, Suspect | None]:
        routes, first, suspect = self.routes, self.routes.facts[self.origin], None
        state += (_IDLE,) * self.fixes.wait_states.get(pc, 0)
        if first.marks & routes.facts[pc].needs:
            needs = self._spans.needs_that_overlap(pc, self.origin)
            found = filter(None, (self._suspect(state, pc, *each) for each in needs))
            suspect = min(found, key=lambda each: each.slack, default=None)
        operand = _operand_of_nop(routes.instructions[pc])
        state += (pc,) * (1 if operand is None else wait_states_of_nop(operand))
        return state if len(state) < first.reach else None, suspect

    def _suspect(self, state: tuple[int, ...], pc: int, need: Need, rule: Rule) -> Suspect | None:
        routes, distance = self.routes, len(state)
        first, second = routes.instructions[self.origin], routes.instructions[pc]
        mark = self._mark_at(self.origin, need, rule.cause)
        if not mark or not self._is_sure(self.origin, mark) or not self._is_sure(pc, need):
            return None
        if any(self._mark_at(each, need, rule.cause) for each in state if each != _IDLE):
            return None  # only the latest mark counts
        between = [routes.instructions.get(each) for each in reversed(state)]
        dword = need.register.dwords()[0]
        if rule.unless_rewritten and any(dword in rewrites_of(each) for each in between if each):
            return None
        passes = [passes_of(each) if each else 0 for each in (*between, first)]
        missing = required_between(first, mark, second, need, rule) - distance
        if missing <= stalls(passes, distance, passes_of(second)):
            return None
        nops = [_operand_of_nop(each) if each else None for each in between]
        nop = nops[0] + 1 if nops and nops[0] is not None and nops[0] < LONGEST_NOP else 0
        long_nop = next((each for each in nops if each and each >= LONGEST_NOP), 0)
        shortfall = Shortfall(need, rule, mark, distance, nop, long_nop)
        explanation = explain_hazard(second, routes.site(self.origin), shortfall)
        return Suspect(explanation, -missing, lambda: self.fixes.pad(pc, missing))

    def _mark_at(self, pc: int, need: Need, causes: Hazard) -> Mark | None:
        start, end = bounds_of(need.register)
        for first, last, mark in self._spans.marks(pc):
            if first < end and start < last and mark.cause & causes:
                return mark
        return None

    def _is_sure(self, pc: int, span: Mark | Need) -> bool:
        """Say whether an instruction uses the register that it names, whatever MODE is."""
        doubt = self.routes.facts[pc].doubt
        if doubt & VSKIP:
            return isinstance(span, Need) and span.role == "VSKIP"
        return span.position is None or not doubt >> span.position & 1


class ClauseWatch(EffectWatch):
    """Follows a clause from one of its accesses. Its state has the addresses of those since."""

    def visit(self, state: tuple[int, ...], pc: int) -> tuple[Hashable, Suspect | None]:
        routes, clause = self.routes, (self.origin, *state, pc)
        uses = [routes.facts[each] for each in clause]
        is_alike = (uses[0].queue is Queue.SCALAR) == (uses[-1].queue is Queue.SCALAR)
        if uses[-1].queue not in clauses.REPLAYED or not is_alike or pc in self.fixes.wait_states:
            return None, None
        for writer in range(len(uses) if any(each.writes for each in uses[:-1]) else 0):
            for reader in range(writer + 1):
                if slots := uses[writer].writes & uses[reader].reads:
                    earlier = routes.site(clause[min(reader, len(state))])
                    access, grant = routes.instructions[pc], routes.numbering
                    explanation = clauses.explain_clause(access, earlier, _lowest(slots), grant)
                    return None, Suspect(explanation, -len(state), lambda: self.fixes.pad(pc, 1))
        return clause[1:] if len(clause) < clauses.WINDOW else None, None


class VcczWatch(EffectWatch):
    """Follows a write of half of VCC, up to the next write of any of it."""

    def visit(self, state: Hashable, pc: int) -> tuple[Hashable, Suspect | None]:
        routes, fresh, suspect = self.routes, self.fixes.fresh_vccz, None
        if pc in fresh:
            return None, None
        if routes.facts[pc].reads_vccz:
            explanation = explain_vccz(routes.instructions[pc], routes.site(self.origin))
            suspect = Suspect(explanation, 0, lambda: fresh.add(pc))
        return state if routes.facts[pc].leaves_vccz_stale is None else None, suspect


def watches_in(
    routes: Routes, xnack: bool | None, footprints: Footprints | None
) -> Iterator[EffectWatch]:
    """Make a watch for each instruction that another in the same code could come too soon after."""
    fixes, spans = Fixes(), _Spans(routes)
    needs = reduce(or_, (each.needs for each in routes.kinds), 0)
    footprints = footprints if any(each.is_barrier for each in routes.kinds) else None
    for pc, facts in routes.facts.items():
        if footprints and facts.lds:
            yield BarrierWatch(routes, fixes, pc, footprints)
        if facts.queue and facts.writes:
            yield LoadWatch(routes, fixes, pc)
        if facts.marks & needs:
            yield MarkWatch(routes, fixes, pc, spans)
        if xnack and facts.queue in clauses.REPLAYED:
            yield ClauseWatch(routes, fixes, pc)
        if facts.leaves_vccz_stale and not facts.doubt & VSKIP:
            yield VcczWatch(routes, fixes, pc)


def _lowest(slots: int) -> int:
    return (slots & -slots).bit_length() - 1


def _operand_of_nop(instruction: Instruction) -> int | None:
    return instruction.simm16 if instruction.semantic == "s_nop" else None
