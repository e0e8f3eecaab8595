"""The `register-grant` rules: a register that a wave was not given, or that is a special one."""

from collections.abc import Iterator, Mapping

from gcnsim.isa import Instruction, Register, Unit
from gcnsim.isa.processors import Processor
from gcnsim.isa.processors.description import Agprs
from gcnsim.isa.registers import MOST_VGPRS, NUMBERED_SGPRS
from gcnsim.rules.explanations import Explanation, Mention, Site
from gcnsim.rules.registers import WaveRegisters

_FILE_NAMES = {"s": "SGPRs", "v": "VGPRs", "a": "AGPRs"}

AGPRS = "agprs"

# The first user of each special register that the code reserves, and of AGPRS. None is hardware.
Users = Mapping[str, Site | None]


def reserved_by_hardware(xnack: bool | None, sets_flat_scratch: bool) -> dict[str, Site | None]:
    reserved = {"xnack_mask": xnack, "flat_scratch": sets_flat_scratch}
    return {special: None for special, is_reserved in reserved.items() if is_reserved}


def specials_used(instruction: Instruction, processor: Processor) -> list[str]:
    """Return the special registers that an instruction reserves, from the grant's top down."""
    files = {each.file for each in (*instruction.reads, *instruction.writes)}
    if instruction.unit is Unit.FLAT:
        # Only a private address needs FLAT_SCRATCH, and a kernel with any has set it by name.
        files.discard("flat_scratch")
    return [special for special in processor.registers.below_top if special in files]


def suspects(instruction: Instruction, grant: WaveRegisters) -> Iterator[Register]:
    """Yield the operands that lie past the grant's end, or where another register may."""
    lowest_special = min(map(grant.number_of, grant.processor.registers.below_top))
    for operand in dict.fromkeys(instruction.operands.values()):
        if isinstance(operand, Register) and operand.file in _FILE_NAMES:
            limit = {"s": lowest_special, "v": grant.vgpr_count, "a": grant.agpr_count}[
                operand.file
            ]
            if operand.index + operand.count > limit:
                yield operand


def explain_grant(
    instruction: Instruction,
    register: Register,
    is_write: bool,
    grant: WaveRegisters,
    users: Users,
    moved_by: int = 0,
) -> Explanation | None:
    """Explain what is wrong with an operand, to whose number M0 adds `moved_by`, if anything is."""
    used = Register(register.file, register.index + moved_by, register.count)
    action = f"{instruction.mnemonic} {'writes' if is_write else 'reads'} {used}"
    if moved_by:
        action += f" ({register} indexed by {moved_by})"
    if grant.grants(used) and used.file == "v":
        return _on_agprs(action, used, grant, users.get(AGPRS))
    if grant.grants(used):
        return _on_special(action, used, grant, users) if used.file == "s" else None
    outcome = "the write vanishes" if is_write else f"it gets {grant.first_of(used.file)} instead"
    size = f"{grant.size_of(used.file)} {_FILE_NAMES[used.file]}"
    summary = f"{action}, beyond the grant of {size}; {outcome}"
    return Explanation("register-grant", summary, fix=_larger_grant(used, grant))


def _on_agprs(
    action: str, used: Register, grant: WaveRegisters, user: Site | None
) -> Explanation | None:
    """Explain a VGPR past the first AGPR, if the code uses AGPRs too."""
    last = used.index + used.count - 1 - grant.vgpr_count
    if last < 0 or not user:
        return None
    summary = f"{action}, which overlaps a{last}, as the AGPRs begin after {grant.vgpr_count} VGPRs"
    return Explanation(
        "register-grant", summary, [Mention("used", user)], _larger_grant(used, grant)
    )


def _on_special(
    action: str, used: Register, grant: WaveRegisters, users: Users
) -> Explanation | None:
    """Explain an overlap, if the code reserves that special register or one below it."""
    specials = reversed([*grant.processor.registers.below_top])
    numbers = {special: grant.number_of(special) for special in specials}
    deepest = next((special for special in numbers if special in users), None)
    if deepest is None:
        return None
    start, end = max(used.index, numbers[deepest]), used.index + used.count
    victims = [special for special, n in numbers.items() if max(n, start) < min(n + 2, end)]
    if not victims:
        return None
    owner = next((special for special in victims if special in users), deepest)
    names = " and ".join(special.upper() for special in victims)
    summary = f"{action}, which overlaps {names} in a grant of {grant.sgpr_count} SGPRs"
    if owner not in victims:
        summary += f"; {owner.upper()} reserves it"
    fixes = f"stay below s{numbers[deepest]}", _larger_grant(used, grant)
    mentions = [Mention("used", user)] if (user := users[owner]) else []
    return Explanation("register-grant", summary, mentions, ", or ".join(filter(None, fixes)))


def _larger_grant(used: Register, grant: WaveRegisters) -> str | None:
    is_scalar, end = used.file == "s", used.index + used.count
    if end > (NUMBERED_SGPRS if is_scalar else MOST_VGPRS):
        return None
    if grant.processor.registers.agprs is Agprs.AFTER_VGPRS and not is_scalar:
        if used.file == "v":
            return f"ask for more: .amdhsa_accum_offset {end + -end % 4}, and raise next_free_vgpr"
        end += grant.vgpr_count
    return f"ask for more: .amdhsa_next_free_{'sgpr' if is_scalar else 'vgpr'} {end}"
