"""Assembles operands and modifiers, as a caller gives them, into a legal instruction word."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real

from gcnsim.isa.constants import Constant, Type, constant_for
from gcnsim.isa.errors import EncodeError, blaming
from gcnsim.isa.form import Form
from gcnsim.isa.legality import violation
from gcnsim.isa.registers import Register
from gcnsim.isa.slots import Immediate, Operand, Slot, TrailingLiteral

Value = Register | Constant | int | float | None


def assemble(form: Form, values: Mapping[str, Value], modifiers: Mapping[str, Value]) -> int:
    """Return the word that holds these operands, which are given by role, and modifiers."""
    with blaming(form.mnemonic + form.suffix):
        numbers = {name: _integer(name, value) for name, value in modifiers.items()}
        word = form.pack_modifiers(numbers)
        operands = {slot.role: _operand(slot, values.get(slot.role), word) for slot in form.slots}
        word = form.pack_operands(word, operands)
        if problem := violation(form, *form.unpack(word)):
            raise EncodeError(problem)
    return word


def _integer(name: str, value: object) -> int:
    if not isinstance(value, Integral):
        raise EncodeError(f"{name}: {value!r} is not an integer")
    return int(value)


def _operand(slot: Slot, value: object, word: int) -> Operand | None:
    if value is None or isinstance(value, Register):
        return value
    if isinstance(slot, Immediate):
        number = _integer(slot.role, value)
        is_signed = slot.style in ("signed", "branch")
        return number + 0x10000 if is_signed and -0x8000 <= number < 0 else number
    with blaming(slot.role):
        constant = _constant(value, slot.type_in(word))
    return replace(constant, literal=True) if isinstance(slot, TrailingLiteral) else constant


def _constant(value: object, type: Type) -> Constant:
    if isinstance(value, Constant):
        return value
    if isinstance(value, Integral):
        return constant_for(int(value), type)
    if isinstance(value, Real):
        return constant_for(float(value), type)
    raise EncodeError(f"{value!r} is neither a register nor a number")
