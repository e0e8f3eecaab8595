"""From the values that a rewriter gives to a word that hardware accepts."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real

from gcnsim.isa.constants import Constant, constant_for
from gcnsim.isa.errors import EncodeError
from gcnsim.isa.form import Form
from gcnsim.isa.registers import M0, VCC, Register
from gcnsim.isa.slots import SCALAR_REGISTER, Access, Immediate, Operand, Slot, TrailingLiteral

Value = Register | Constant | int | float | None


def assemble(form: Form, values: Mapping[str, Value], modifiers: Mapping[str, Value]) -> int:
    """The word for these operands, by role, and modifiers."""
    operands: dict[str, Operand | None] = {}
    numbers: dict[str, int] = {}
    try:
        for slot in form.slots:
            name = slot.role
            operands[name] = _operand(slot, values.get(name))
        for name, value in modifiers.items():
            if not isinstance(value, Integral):
                raise EncodeError(f"{value!r} is not an integer")
            numbers[name] = int(value)
    except EncodeError as error:
        raise EncodeError(f"{form.mnemonic}{form.suffix}: {name}: {error}") from None
    word = form.pack(operands, numbers)
    if problem := _broken_rule(form, operands, numbers):
        raise EncodeError(f"{form.mnemonic}{form.suffix}: {problem}")
    return word


def _operand(slot: Slot, value: object) -> Operand | None:
    if value is None or isinstance(value, Register):
        return value
    if isinstance(slot, Immediate):
        if not isinstance(value, Integral):
            raise EncodeError(f"{value!r} is not an integer")
        number = int(value)
        is_signed = slot.style in ("signed", "branch")
        return number + 0x10000 if is_signed and -0x8000 <= number < 0 else number
    if isinstance(value, Constant):
        constant = value
    elif isinstance(value, Real):
        constant = constant_for(
            int(value) if isinstance(value, Integral) else float(value), slot.type
        )
    else:
        raise EncodeError(f"{value!r} is neither a register nor a number")
    return replace(constant, literal=True) if isinstance(slot, TrailingLiteral) else constant


def _broken_rule(
    form: Form, operands: Mapping[str, Operand | None], modifiers: Mapping[str, int]
) -> str | None:
    """What fits the fields, and LLVM would disassemble, but hardware does not allow."""
    if form.mnemonic.startswith("s_buffer") and modifiers.get("offset", 0) < 0:
        return "a buffer's offset cannot be negative"
    if not form.mnemonic.startswith("v_"):
        return None
    sources = {slot.role: operands[slot.role] for slot in form.slots if slot.access is Access.READ}
    for role, source in sources.items():
        if source == Register("lds_direct") and (role != "src0" or form.suffix == "_sdwa"):
            return "src_lds_direct can only be src0, and not with SDWA"
    if form.mnemonic == "v_writelane_b32" and sources["src1"] == M0:
        del sources["src1"]  # as a lane select, M0 has a path of its own
    scalars = {source for source in sources.values() if _uses_constant_bus(source)}
    if len(scalars | {VCC}.intersection(form.reads)) > 1:
        return "a vector instruction can read only one scalar register or literal"
    return None


def _uses_constant_bus(source: Operand | None) -> bool:
    if isinstance(source, Register):
        return source.file in SCALAR_REGISTER and source.file != "null"
    return isinstance(source, Constant) and source.literal
