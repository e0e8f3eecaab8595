"""Prints instructions, letter for letter as llvm-objdump does.

A literal that could have been inline is printed as LLVM 19 does, without the later `lit(...)`.
"""

from collections.abc import Callable, Mapping

from gcnsim.isa import symbols
from gcnsim.isa.constants import (
    INLINE_FLOATS,
    INLINE_INTEGERS,
    Constant,
    Type,
    inline_codes,
    literal_dword,
    type_named,
)
from gcnsim.isa.form import Form
from gcnsim.isa.layouts import EXP, SMEM, VOP3PX2
from gcnsim.isa.slots import (
    B32,
    SOURCE_BITS,
    Immediate,
    MixedSource,
    Modifier,
    Operand,
    Slot,
    TrailingLiteral,
)
from gcnsim.isa.traits import Trait

_F16 = type_named("f16")
_SELECTIONS = ("BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD")

_IMMEDIATES: dict[str, Callable[[int], str]] = {
    "signed": hex,
    "unsigned": hex,
    "branch": str,
    "number": lambda value: str(value) if value <= 64 else hex(value),
    "optional": lambda value: str(value) if value else "",
    "gpr_idx": symbols.gpr_idx,
    "export_target": symbols.export_target,
    "attribute": symbols.attribute,
    "parameter": symbols.parameter,
}
_IN_A_DIALECT = {"hwreg": symbols.hwreg, "waitcnt": symbols.waitcnt, "sendmsg": symbols.sendmsg}

# Printed whatever their value.
_ALWAYS: dict[str, Callable[[int], str]] = {
    "dst_sel": lambda value: f"dst_sel:{_SELECTIONS[value]}",
    "src0_sel": lambda value: f"src0_sel:{_SELECTIONS[value]}",
    "src1_sel": lambda value: f"src1_sel:{_SELECTIONS[value]}",
    "dst_unused": lambda value: f"dst_unused:UNUSED_{('PAD', 'SEXT', 'PRESERVE')[value]}",
    "dpp_ctrl": symbols.dpp_control,
    "row_mask": lambda value: f"row_mask:{value:#x}",
    "bank_mask": lambda value: f"bank_mask:{value:#x}",
}
# Printed with an operand, with another modifier, or not at all.
_NOT_ON_THEIR_OWN = {"neg", "abs", "sext", "nfmt", "nv"}
_BIT_LISTS = {"op_sel", "op_sel_hi", "neg_lo", "neg_hi"}


def text(
    form: Form, word: int, operands: Mapping[str, Operand], modifiers: Mapping[str, int]
) -> str:
    modifiers = dict(modifiers)
    if form.slots and isinstance(form.slots[-1], MixedSource):
        modifiers["neg"], modifiers["abs"] = modifiers.pop("neg_lo"), modifiers.pop("neg_hi")

    listed = []
    for slot in form.slots:
        if isinstance(slot, Immediate) and slot.style in _IN_A_DIALECT:
            listed.append(_IN_A_DIALECT[slot.style](slot.read(word), form.dialect))
        elif slot.role in operands:
            listed.append(_operand(slot, word, operands[slot.role], modifiers))
        elif slot.shows_off:
            listed.append("off")

    name = form.mnemonic + form.suffix
    trailing = []
    if form.layout is EXP:
        name += " " + listed.pop(0)
    elif form.layout is SMEM and SMEM["imm"].get(word):
        offset = hex(modifiers.pop("offset"))
        if "soffset" in operands:
            trailing.append(f"offset:{offset}")
        else:
            listed.append(offset)
    trailing += [
        _modifier(form, each, modifiers) for each in form.modifiers if each.name in modifiers
    ]
    return " ".join(filter(None, (name, ", ".join(listed), *trailing)))


def _operand(slot: Slot, word: int, operand: Operand, modifiers: Mapping[str, int]) -> str:
    if isinstance(operand, int):
        assert isinstance(slot, Immediate)
        return _IMMEDIATES[slot.style](operand)
    if not isinstance(operand, Constant):
        shown = str(operand)
    elif isinstance(slot, TrailingLiteral) and slot.type.is_float:
        shown = hex(operand.bits)
    else:
        shown = _constant(operand, slot.type_in(word))

    source = SOURCE_BITS.get(slot.role, 0)
    negated = modifiers.get("neg", 0) & source
    if modifiers.get("sext", 0) & source:
        return f"sext({shown})"
    if modifiers.get("abs", 0) & source:
        return f"-|{shown}|" if negated else f"|{shown}|"
    if negated:
        return f"neg({shown})" if isinstance(operand, Constant) else f"-{shown}"
    return shown


def _constant(constant: Constant, type: Type) -> str:
    """LLVM goes by the value, so a literal that could have been inline looks inline."""
    bits = constant.bits
    if type.bits == 64 and constant.literal:
        dword = literal_dword(constant, type)
        return _inline(bits if type.is_float else dword, type) or hex(dword)
    if type.is_half and type.is_float:
        half = bits & 0xFFFF
        return _inline(half, type) or _inline(half | 0xFFFF0000, type) or hex(half)
    if type.is_half:
        code = inline_codes(type).get(bits)
        if not constant.literal and code in INLINE_FLOATS:
            return hex(_F16.float_bits(INLINE_FLOATS[code]))
        return _inline(bits, B32) or hex(bits & 0xFFFF)
    return _inline(bits, type) or hex(bits)


def _inline(bits: int, type: Type) -> str | None:
    code = inline_codes(type).get(bits)
    if code in INLINE_INTEGERS:
        return str(INLINE_INTEGERS[code])
    if code in INLINE_FLOATS:
        return str(INLINE_FLOATS[code] if type.bits == 64 else round(INLINE_FLOATS[code], 8))
    return None


def _modifier(form: Form, modifier: Modifier, modifiers: Mapping[str, int]) -> str:
    name = modifier.name
    value = modifiers[name]
    if name in _ALWAYS:
        return _ALWAYS[name](value)
    if name == "dfmt":
        return symbols.buffer_format(value, modifiers["nfmt"])
    if name in _BIT_LISTS:
        only = 0b111 if form.layout is VOP3PX2 else modifier.only
        flags = ",".join(str(value >> n & 1) for n in range(4) if only >> n & 1)
        is_shown = value != modifier.default or (form.layout is VOP3PX2 and name == "op_sel_hi")
        return f"{name}:[{flags}]" if is_shown else ""
    if not value or name in _NOT_ON_THEIR_OWN:
        return ""
    if name == "omod":
        return ("mul:2", "mul:4", "div:2")[value - 1]
    if name == "dmask" or (name == "bitop3" and value > 10):
        return f"{name}:{value:#x}"
    if name == "blgp" and Trait.NEGATED_BY_BLGP in form.traits:
        return f"neg:[{value & 1},{value >> 1 & 1},{value >> 2}]"
    if name == "offset" and form.semantic == "ds_swizzle_b32":
        return f"offset:{symbols.swizzle(value)}"
    is_flag = modifier.field.width == 1 and name not in ("bound_ctrl", "fi")
    return name if is_flag else f"{name}:{value}"
