"""Counts wait states, and explains a `hazard` finding in which there are too few."""

from collections.abc import Sequence
from typing import NamedTuple

from gcnsim.isa import Instruction, Register
from gcnsim.isa.symbols import HardwareRegister
from gcnsim.rules.explanations import Explanation, Mention, Site
from gcnsim.rules.hazard_tables import MFMA_READ_C, Hazard, Rule
from gcnsim.rules.hazards import Mark, Need, kind_of

LONGEST_NOP = 16  # wait states


class Shortfall(NamedTuple):
    """A need that comes too soon after a mark."""

    need: Need
    rule: Rule
    mark: Mark
    distance: int  # the wait states between them
    nop: int  # the wait states of an s_nop just before the need, or 0
    long_nop: int  # the operand of an s_nop between them that asks for more than it can give, or 0
    need_moved: int = 0  # what M0 adds to the number of its register
    mark_moved: int = 0


def wait_states_of_nop(operand: int) -> int:
    return operand % LONGEST_NOP + 1


def passes_of(instruction: Instruction) -> int:
    return instruction.matrix.passes if instruction.matrix else 0


def required_between(
    first: Instruction, mark: Mark, second: Instruction, need: Need, rule: Rule
) -> int:
    is_alike = not rule.only_if_alike or kind_of(first) == kind_of(second)
    return rule.after(passes_of(first), is_alike and mark.register == need.register)


def stalls(passes: Sequence[int], distance: int, own_passes: int) -> int:
    """Return the wait states that MFMAs spent on the matrix unit since the one at `distance`.

    `passes` has those of each earlier wait state's instruction, the latest first. An MFMA cannot
    issue until the passes of the one before it are over. AMD's GEMMs count on that where another
    MFMA lies between two instructions.
    """
    total, later = 0, -1  # the distance of the next MFMA; -1 is the current instruction
    has_later = own_passes != 0
    for each in range(distance + 1):
        if passes[each]:
            if has_later and (each < distance or later >= 0):
                total += max(passes[each] - (each - later), 0)
            has_later, later = True, each
    return total


def explain_hazard(second: Instruction, first: Site, shortfall: Shortfall) -> Explanation:
    need, rule, mark, distance, nop, long_nop, need_moved, mark_moved = shortfall
    required = required_between(first.instruction, mark, second, need, rule)
    reads = mark.cause & (Hazard.WIDE_STORE | MFMA_READ_C)
    verb, label = ("read", "read") if reads else ("wrote", "written")
    summary = (
        f"{second.mnemonic} {need.action.format(_name(need.register, need_moved))}"
        f" {distance} wait state{'' if distance == 1 else 's'}"
        f" after {first.instruction.mnemonic} {verb} {_name(mark.register, mark_moved)};"
        f" it needs {required}"
    )
    if rule.only_if_alike and need.register == mark.register and second.matrix:
        summary += ", because the two take different numbers of passes"
    fix = _fix(required - distance, nop)
    if long_nop:
        counted = wait_states_of_nop(long_nop)
        summary += f", and s_nop {long_nop} counts as {'one' if counted == 1 else counted}"
        fix += "; hardware reads only the low four bits of an s_nop"
    return Explanation("hazard", summary, [Mention(label, first)], fix)


def _name(register: Register, moved_by: int) -> str:
    if register.file == "hwreg":
        return HardwareRegister.unpack(register.index).name
    used = Register(register.file, register.index + moved_by, register.count)
    return f"{used} ({register} indexed by {moved_by})" if moved_by else str(used)


def _fix(missing: int, nop: int) -> str:
    more = "one more wait state" if missing == 1 else f"{missing} more wait states"
    counts = (min(left, LONGEST_NOP) - 1 for left in range(missing + nop, 0, -LONGEST_NOP))
    nops = " and ".join(f"s_nop {count}" for count in counts)
    return f"{more} between them: {nops}" + (f" in place of s_nop {nop - 1}" if nop else "")
