"""Follows the addresses that code makes from its own pc, within one run of instructions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gcnsim.analysis.graph import Step
from gcnsim.analysis.registers import RegisterSet, effects, register_operand, set_of
from gcnsim.isa import Constant, Flow, Instruction, Operand, Register

# The idioms that follow an s_getpc_b64, with their signs. The instrumenter's, last, keeps SCC.
_IDIOMS: dict[tuple[str, ...], int] = {
    ("s_add_u32", "s_addc_u32"): 1,
    ("s_sub_u32", "s_subb_u32"): -1,
    ("s_addc_u32", "s_addc_u32", "s_bitcmp1_b32", "s_bitset0_b32"): 1,
}
_KEEPING = ("s_mov_b64", "s_mov_b32", "v_writelane_b32")  # these let no address escape


class AddressUses(NamedTuple):
    """What a run of instructions does with the addresses that it makes from its pc."""

    targets: dict[int, int]  # by pc, where each indirect jump or call goes, if that is certain
    computed: set[int]
    escaped: set[int]  # the computed addresses that are used as data, and so may be stored


def trace(run: Sequence[Step], slots: Mapping[int, int]) -> AddressUses:
    """Follow the addresses in a run of steps. `slots` is the global offset table, by address."""
    found = AddressUses({}, set(), set())
    known: dict[Operand | None, int] = {}
    resume = 0
    for index, (pc, instruction, _) in enumerate(run):
        if index < resume or (not known and instruction.semantic != "s_getpc_b64"):
            continue
        operands = instruction.operands
        source = known.get(operands.get("src0", operands.get("sbase")))
        if source is not None and instruction.flow in (Flow.INDIRECT_JUMP, Flow.INDIRECT_CALL):
            found.targets[pc] = source
        elif instruction.semantic not in _KEEPING:
            read = effects(instruction).reads
            found.escaped.update(at for pair, at in known.items() if _overlaps(pair, read))
        known = _surviving(known, instruction)
        address = None
        match instruction.semantic:
            case "s_getpc_b64" if idiom := _displacement(run[index : index + 5]):
                address, resume = (run[index].end + idiom[0]) % (1 << 64), index + idiom[1]
            case "s_mov_b64":
                address = source
            case "s_load_dwordx2" if source is not None and "soffset" not in operands:
                address = slots.get(source + instruction.modifiers["offset"])
        if address is not None:
            known[instruction.destinations[0]] = address
            found.computed.add(address)
    return found


def _surviving(known: dict[Operand | None, int], after: Instruction) -> dict[Operand | None, int]:
    if after.indexed or after.flow is not Flow.NEXT:
        return {}
    written = effects(after).writes
    return {pair: address for pair, address in known.items() if not _overlaps(pair, written)}


def _overlaps(pair: Operand | None, registers: RegisterSet) -> bool:
    return isinstance(pair, Register) and bool(set_of(pair) & registers)


def _displacement(steps: Sequence[Step]) -> tuple[int, int] | None:
    """Return the constant that is added to an s_getpc_b64's result, and the idiom's length."""
    get_pc, *rest = (step.instruction for step in steps)
    halves = register_operand(get_pc, "sdst").dwords()
    for idiom, sign in _IDIOMS.items():
        if tuple(each.semantic for each in rest[: len(idiom)]) != idiom:
            continue
        low, high = map(_constant_step, rest, halves)
        tail = ([*each.operands.values()] for each in rest[2 : len(idiom)])
        if low is None or high is None or any(each != [halves[0], Constant(0)] for each in tail):
            return None
        return sign * (high << 32 | low), 1 + len(idiom)
    return None


def _constant_step(instruction: Instruction, register: Operand) -> int | None:
    """Return the constant by which an instruction changes `register` in place, if it does."""
    operands = instruction.operands
    amount = operands["src1"]
    in_place = operands["sdst"] == operands["src0"] == register
    return amount.bits if in_place and isinstance(amount, Constant) else None
