"""What the rules say of an instruction, as masks with which one test clears nearly every pair."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from gcnsim.isa import M0, MODE, Instruction, Register, Unit
from gcnsim.rules.grants import specials_used
from gcnsim.rules.hazard_tables import Hazard
from gcnsim.rules.hazards import bounds_of, marks_of, needs_of, reach_of
from gcnsim.rules.registers import INDEXED_AS, VSKIP, WaveRegisters
from gcnsim.rules.vccz import leaves_vccz_stale, reads_vccz
from gcnsim.rules.waits import Queue, counts_of, loads_into_lds, use_of

_FOLDED = 127  # bits for each cause of a hazard; a prime, so that the files do not coincide
_MOST_KEPT = 1 << 18


@dataclass(slots=True, eq=False)
class Facts:
    """The rules' view of one instruction, under one grant and one doubt about MODE."""

    queue: Queue
    halves: int
    reads: int  # slots, as in a SlotUse
    writes: int
    counts: tuple[int, int] | None  # of an s_waitcnt
    marks: int  # the causes and registers of its marks, folded
    reach: int  # the wait states for which they last
    needs: int  # likewise, the marks that it may come too soon after
    reads_vccz: bool
    leaves_vccz_stale: bool | None
    specials: tuple[str, ...]  # that it reserves
    sgprs: int  # one more than the highest number that it names
    vgprs: int  # the same for VGPRs
    agprs: int
    sets_mode: bool
    is_illegal: bool
    is_barrier: bool
    lds: str | None  # the kind of a plain access to LDS
    loads_into_lds: bool
    doubt: int  # VSKIP if it may be skipped, and the bit of each operand that M0 may displace
    displaced: frozenset[Register]  # the dwords that it names, and may not use

    @property
    def is_uncertain(self) -> bool:
        return bool(self.doubt & VSKIP or self.displaced)


class FactTable(dict[int, Facts]):
    """The facts under one grant, by an instruction's word. Compiled code repeats itself."""

    def __init__(self, grant: WaveRegisters) -> None:
        self.grant = grant

    def add(self, instruction: Instruction) -> Facts:
        if len(self) == _MOST_KEPT:
            self.clear()
        facts = self[instruction.word] = facts_of(instruction, self.grant)
        return facts


table_for = lru_cache(4)(FactTable)


def facts_of(instruction: Instruction, grant: WaveRegisters, doubt: int = 0) -> Facts:
    doubt = 0 if instruction.unit in Unit.SCALAR else doubt
    displaced = _displaced(instruction, doubt) if doubt or instruction.indexed else frozenset()
    family = grant.processor.hazard_rules
    marks = [(mark.cause, mark.register) for mark in marks_of(instruction)]
    needs = ((rule.cause, need.register) for need, rule in needs_of(instruction, grant))
    ends = {"s": 0, "v": 0, "a": 0}
    for each in instruction.operands.values():
        if isinstance(each, Register) and each.file in ends:
            ends[each.file] = max(ends[each.file], each.index + each.count)
    return Facts(
        *use_of(instruction, grant, displaced),
        counts=counts_of(instruction) if instruction.semantic == "s_waitcnt" else None,
        marks=_folded(marks),
        reach=max((reach_of(cause, family) for cause, _ in marks), default=0),
        needs=_folded(needs),
        reads_vccz=reads_vccz(instruction) and not doubt & VSKIP,
        leaves_vccz_stale=leaves_vccz_stale(instruction),
        specials=tuple(specials_used(instruction, grant.processor)),
        sgprs=ends["s"],
        vgprs=ends["v"],
        agprs=ends["a"],
        sets_mode=MODE in instruction.writes,
        is_illegal=instruction.violation is not None,
        is_barrier=instruction.semantic == "s_barrier",
        lds=None if displaced else _kind_of_lds_access(instruction),
        loads_into_lds=loads_into_lds(instruction),
        doubt=doubt,
        displaced=displaced,
    )


def _kind_of_lds_access(instruction: Instruction) -> str | None:
    access = instruction.access
    if not access or access.space != "lds" or instruction.modifiers.get("gds"):
        return None
    return access.kind if access.addressing == "plain" else None


def _displaced(instruction: Instruction, doubt: int) -> frozenset[Register]:
    if doubt & VSKIP:
        return instruction.reads | instruction.writes
    if instruction.indexed and instruction.unit is Unit.VALU:
        return frozenset(
            each for each in instruction.reads | instruction.writes if each.file == "v"
        )
    if instruction.indexed:
        is_read = instruction.semantic.startswith("s_movrels")
        return instruction.reads - {M0} if is_read else instruction.writes
    roles = [role for role, bit in INDEXED_AS.items() if doubt >> bit & 1]
    operands = map(instruction.operands.get, roles if instruction.unit in Unit.VECTOR else ())
    vgprs = (each for each in operands if isinstance(each, Register) and each.file == "v")
    return frozenset(dword for each in vgprs for dword in each.dwords())


def _folded(pairs: Iterable[tuple[Hazard, Register]]) -> int:
    mask = 0
    for pair in pairs:
        mask |= _bits_of(*pair)
    return mask


@lru_cache(1 << 14)
def _bits_of(causes: Hazard, register: Register) -> int:
    dwords = sum(1 << number % _FOLDED for number in range(*bounds_of(register)))
    return sum(dwords << _FOLDED * n for n in range(len(Hazard)) if causes >> n & 1)
