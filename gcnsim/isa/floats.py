"""Finds the floating-point numbers in an instruction's operands."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gcnsim.isa.constants import Constant
from gcnsim.isa.form import Form
from gcnsim.isa.registers import Register
from gcnsim.isa.slots import SOURCE_BITS, Operand, Slot, Use
from gcnsim.isa.symbols import SELECT_DWORD
from gcnsim.isa.traits import Trait

_SELECT_LOW, _SELECT_HIGH = 4, 5  # of SDWA's dst_sel and src_sel
_DESTINATION = 8  # its bit in op_sel
_FACTOR_FORMATS = {"xf32": "f32", **{name: name for name in ("f16", "bf16", "f32", "f64")}}


class Float(NamedTuple):
    """One floating-point number in each lane of an operand."""

    operand: Register | Constant  # a dword, or a pair for an f64
    format: str  # "f16", "bf16", "f32" or "f64"
    first_bit: int = 0


def floats_in(
    form: Form, operands: Mapping[str, Operand], modifiers: Mapping[str, int], results: bool
) -> Iterator[Float]:
    """List the numbers that an instruction computes, or else those that it computes them from."""
    for slot in form.slots:
        is_result = slot.use is not Use.READ
        is_accumulator = slot.use is Use.UPDATE and ("src2" not in operands or bool(form.matrix))
        operand, name = operands.get(slot.role), _format_of(slot, form, modifiers)
        is_wanted = is_result if results else not is_result or is_accumulator
        if name and is_wanted and isinstance(operand, Register | Constant):
            for part in _parts(operand, slot, name, modifiers):
                yield from (Float(part, name, bit) for bit in _bits(slot, name, form, modifiers))


def _parts(
    operand: Register | Constant, slot: Slot, name: str, modifiers: Mapping[str, int]
) -> Sequence[Register | Constant]:
    """Split an operand into the dwords, or pairs of them, that it uses."""
    if isinstance(operand, Constant):
        return [operand]
    if name == "f64":
        starts = range(operand.index, operand.index + operand.count, 2)
        return [Register(operand.file, start, 2) for start in starts]
    if operand.count == 2 and slot.role in SOURCE_BITS and "op_sel_hi" in modifiers:
        chosen = {
            bool(modifiers[each] & SOURCE_BITS[slot.role]) for each in ("op_sel", "op_sel_hi")
        }
        return [operand.dwords()[is_high] for is_high in sorted(chosen)]
    return operand.dwords()


def _format_of(slot: Slot, form: Form, modifiers: Mapping[str, int]) -> str | None:
    if form.matrix and slot.role in ("src0", "src1"):
        return _FACTOR_FORMATS.get(form.matrix.factor)
    if Trait.MIXED in form.traits and slot.role in SOURCE_BITS:
        return "f16" if modifiers["op_sel_hi"] & SOURCE_BITS[slot.role] else "f32"
    if form.access or not slot.type.is_float:
        return None
    return "bf16" if slot.type.is_bfloat else f"f{slot.type.bits}"


def _bits(slot: Slot, name: str, form: Form, modifiers: Mapping[str, int]) -> list[int]:
    """Return where in a dword the numbers begin."""
    select = modifiers.get(f"{slot.role.removeprefix('v')}_sel", SELECT_DWORD)
    if not name.endswith("16"):
        return [0] if select == SELECT_DWORD else []
    if select != SELECT_DWORD:
        return {_SELECT_LOW: [0], _SELECT_HIGH: [16]}.get(select, [])
    own = SOURCE_BITS.get(slot.role, _DESTINATION)
    is_high = bool(modifiers.get("op_sel", 0) & own)
    if slot.type.is_half:
        return [16 * (is_high or (own == _DESTINATION and Trait.TO_HIGH_HALF in form.traits))]
    is_second_high = own == _DESTINATION or bool(modifiers.get("op_sel_hi", own) & own)
    return sorted({16 * is_high, 16 * is_second_high})
