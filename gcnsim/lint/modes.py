"""Finds where GPR indexing or VSKIP may be on, so that an instruction's registers are in doubt."""

from collections.abc import Callable, Iterable, Mapping

from gcnsim.isa import M0, MODE, Constant, Instruction, Trait
from gcnsim.isa.symbols import HardwareRegister
from gcnsim.rules.registers import GPR_INDEXING, VSKIP

_ANY_OPERAND = 0b1111  # a doubt has these bits of M0's indexing mode, and those two of MODE
_INDEXING = GPR_INDEXING | _ANY_OPERAND


def doubts_in(
    instructions: Mapping[int, Instruction],
    setters: Iterable[int],
    onward: Callable[[int], Iterable[int]],
) -> dict[int, int]:
    """Return the doubt before each instruction that has any. The `setters` write MODE."""
    pending = [pc for pc in setters if _after(instructions[pc], 0)]
    restores = all(instructions[pc].semantic == "s_setreg_b32" for pc in pending)
    if restores and any(_saves_mode(each) for each in instructions.values()):
        return {}  # such code puts back what it found, and both begin off
    doubts: dict[int, int] = {}
    while pending:
        pc = pending.pop()
        after = _after(instructions[pc], doubts.get(pc, 0))
        for each in onward(pc):
            if after & ~doubts.get(each, 0) and each in instructions:
                doubts[each] = doubts.get(each, 0) | after
                pending.append(each)
    return doubts


def _saves_mode(instruction: Instruction) -> bool:
    return Trait.GETREG in instruction.traits and MODE in instruction.reads


def _after(instruction: Instruction, doubt: int) -> int:
    indexing, skipping = doubt & _INDEXING, doubt & VSKIP
    match instruction.semantic, instruction.sources:
        case "s_set_gpr_idx_on", (_, int(operands)):
            return skipping | GPR_INDEXING | operands & _ANY_OPERAND
        case "s_set_gpr_idx_mode", (int(operands),) if indexing:
            return skipping | GPR_INDEXING | operands & _ANY_OPERAND
        case "s_set_gpr_idx_off", _:
            return skipping
        case "s_set_gpr_idx_idx", _:
            return doubt
        case "s_setvskip", (Constant(bits), Constant(position)):
            return indexing | VSKIP * (bits >> position % 32 & 1)
        case "s_setvskip", (flags, _):
            return indexing | VSKIP * (flags != Constant(0))
    if Trait.SETREG in instruction.traits and MODE in instruction.writes:
        _, offset, size = HardwareRegister.unpack(instruction.simm16)
        value, field = instruction.operands.get("literal"), (1 << size) - 1 << offset
        mode = (
            doubt & ~field | (value.bits << offset if isinstance(value, Constant) else -1) & field
        )
        return mode & VSKIP | (_INDEXING if mode & GPR_INDEXING else 0)
    return doubt | _ANY_OPERAND if indexing and M0 in instruction.writes else doubt
