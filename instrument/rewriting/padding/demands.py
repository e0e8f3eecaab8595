"""What some code leaves in flight, and what it must not come too soon after."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache

from gcnsim.analysis import registers
from gcnsim.analysis.registers import RegisterEffects, RegisterSet
from gcnsim.isa import Instruction, Register, Unit
from gcnsim.isa.processors import Processor
from gcnsim.isa.registers import MOST_VGPRS
from gcnsim.rules import clauses
from gcnsim.rules.hazard_tables import RULES, Hazard, Rule
from gcnsim.rules.hazards import bounds_of, marks_of, needs_of
from gcnsim.rules.registers import WaveRegisters
from gcnsim.rules.shortfalls import passes_of, wait_states_of_nop
from gcnsim.rules.waits import Counts, Queue, counts_of, queue_of
from instrument.assembler import current_processor
from instrument.assembly import Enclosed

_MOST_PASSES = 16

Marks = Mapping[tuple[Hazard, int], int]  # a mask of dwords, by the cause and the MFMA's passes


@dataclass(eq=False, slots=True)
class Demands:
    """The rules' view of one instruction, or of enclosed code as a whole."""

    effects: RegisterEffects
    loads: Collection[tuple[RegisterSet, Queue]]  # what each of its loads writes
    marks: Marks
    needs: Sequence[tuple[Rule, int]] = ()
    queue: Queue = Queue.NONE
    counts: Counts | None = None  # of an s_waitcnt
    wait_states: int = 1  # that it takes
    ends: Collection[Queue] = ()  # of the accesses with which it may begin or end a clause
    reach: int = field(init=False)  # the wait states for which it may hold up what follows

    def __post_init__(self) -> None:
        reaches = (_reach(current_processor().hazard_rules, *mark) for mark in self.marks)
        self.reach = max(reaches, default=int(bool(self.ends)))

    def wait_states_after(self, first: "Demands") -> int:
        """Return how many must lie between `first` and this."""
        required = (
            _longest(rule, passes)
            for rule, needed in self.needs
            for (cause, passes), marked in first.marks.items()
            if marked & needed and rule.cause & cause
        )
        return max(required, default=0)

    def joins_a_clause_with(self, first: "Demands") -> bool:
        return any(
            (a is Queue.SCALAR) == (b is Queue.SCALAR) for a in self.ends for b in first.ends
        )

    def may_overwrite_a_source_with(self, first: "Demands") -> bool:
        """Say so of a pair with a result and a source. Each unsafe clause has such a pair."""
        reads, writes = registers.combined([first.effects, self.effects])
        return bool(writes and (Queue.SCALAR in self.ends or reads & registers.VECTORS))


def unknown(used: RegisterSet) -> Demands:
    """Describe code that may have done anything to the `used` registers."""
    loaded = used & (registers.SCALAR_DATA | registers.VECTORS)
    return Demands(
        RegisterEffects(used, used), [(loaded, Queue.FLAT)], {(~Hazard(0), _MOST_PASSES): -1}
    )


def demands_of(code: Instruction | Enclosed) -> Demands:
    return _demands_of(code, current_processor())


@lru_cache(1 << 17)
def _demands_of(code: Instruction | Enclosed, processor: Processor) -> Demands:
    if isinstance(code, Enclosed):
        return _of_all(code)
    effects = registers.effects(code)
    queue = Queue.FLAT if code.unit is Unit.FLAT else queue_of(code)  # as it may reach LDS
    marks: defaultdict[tuple[Hazard, int], int] = defaultdict(int)
    for cause, register, _ in marks_of(code):
        marks[cause, passes_of(code)] |= _mask_of(register)
    # In the largest grant no numbered SGPR is also a special one, as in any that is made here.
    top = processor.registers.highest_sgpr_top
    grant = WaveRegisters(processor, True, top, MOST_VGPRS, MOST_VGPRS)
    return Demands(
        effects,
        loads=[(effects.writes, queue)] if queue and effects.writes else [],
        marks=marks,
        needs=[(rule, _mask_of(need.register)) for need, rule in needs_of(code, grant)],
        queue=queue,
        counts=counts_of(code) if code.semantic == "s_waitcnt" else None,
        wait_states=wait_states_of_nop(code.simm16) if code.semantic == "s_nop" else 1,
        ends=[queue] * (queue in clauses.REPLAYED),
    )


def _of_all(code: Enclosed) -> Demands:
    """Take each of its instructions to be both the first and the last."""
    parts = [*map(demands_of, code.instructions)]
    marks: defaultdict[tuple[Hazard, int], int] = defaultdict(int)
    needs: dict[int, tuple[Rule, int]] = {}  # by the rule's identity, as it holds a dict
    loads: defaultdict[Queue, RegisterSet] = defaultdict(int)
    for part in parts:
        for key, mask in part.marks.items():
            marks[key] |= mask
        for rule, mask in part.needs:
            needs[id(rule)] = rule, mask | needs.get(id(rule), (rule, 0))[1]
        for written, queue in part.loads:
            loads[queue] |= written
    return Demands(
        code.effects,
        loads=[(written, queue) for queue, written in loads.items()],
        marks=marks,
        needs=[*needs.values()],
        ends={queue for part in parts for queue in part.ends},
    )


def _longest(rule: Rule, passes: int) -> int:
    return max(rule.after(passes), rule.after(passes, is_forwarded=True))


@cache
def _reach(family: str, cause: Hazard, passes: int) -> int:
    rules = (rule for rules in RULES[family].values() for rule in rules if rule.cause & cause)
    return max((_longest(rule, passes) for rule in rules), default=0)


def _mask_of(register: Register) -> int:
    start, end = bounds_of(register)
    return (1 << end) - (1 << start)
