"""Builds an instruction from a mnemonic and operands, in the encoding that an assembler picks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

from gcnsim.isa.assembler import Value, assemble
from gcnsim.isa.effects import asks_for_old_value
from gcnsim.isa.errors import EncodeError
from gcnsim.isa.form import Form
from gcnsim.isa.instruction import Instruction, from_word
from gcnsim.isa.processors import DEFAULT_TARGET, processor_named
from gcnsim.isa.traits import Unit

_SUFFIXES = ("_e32", "_e64", "_sdwa", "_dpp")  # in order of preference


def build(
    mnemonic: str, *operands: Value, target: str = DEFAULT_TARGET, **modifiers: int
) -> Instruction:
    """Build an instruction from its operands in printed order, with None for "off".

    Without a suffix, the first of e32, e64, SDWA and DPP that fits is taken. A number becomes an
    inline constant where there is one; `Constant(bits, literal=True)` forces a literal.
    """
    candidates = _by_name(target).get(mnemonic)
    if not candidates:
        raise EncodeError(f"{target} has no instruction {mnemonic}")
    suitable = [form for form in candidates if _has_modifiers(form, modifiers)] or candidates
    ordinary = [form for form in suitable if _suffix(form) in ("_e32", "_e64")]
    problems = []
    for form in ordinary or suitable:
        try:
            return from_word(form, assemble(form, _by_role(form, operands, modifiers), modifiers))
        except EncodeError as error:
            problems.append(str(error))
    raise EncodeError("; ".join(dict.fromkeys(problems)))


def _has_modifiers(form: Form, modifiers: Mapping[str, int]) -> bool:
    return modifiers.keys() <= {modifier.name for modifier in form.modifiers}


def _suffix(form: Form) -> str:
    """Return the suffix that selects a form, whether or not LLVM prints it."""
    _, _, extension = form.layout.name.partition("_")
    return f"_{extension.lower()}" if extension else "_e32" if form.layout.size == 4 else "_e64"


@cache
def _by_name(target: str) -> dict[str, list[Form]]:
    names = defaultdict(list)
    forms = processor_named(target).forms.values()
    for form in sorted(forms, key=lambda form: _SUFFIXES.index(_suffix(form))):
        names[form.mnemonic].append(form)
        if form.unit in Unit.VECTOR:
            names[form.mnemonic + _suffix(form)].append(form)
    return names


def _by_role(form: Form, values: Sequence[Value], modifiers: Mapping[str, int]) -> dict[str, Value]:
    roles = [slot.role for slot in form.slots]
    if len(values) > len(roles):
        raise EncodeError(f"{form.mnemonic} takes {len(roles)} operands, not {len(values)}")
    # An atomic that returns nothing, and a load into LDS, print no destination.
    returns_nothing = "_atomic_" in form.mnemonic and not asks_for_old_value(modifiers)
    if len(values) < len(roles) and (
        (returns_nothing and roles[0] == "vdst") or (modifiers.get("lds") and roles[0] != "srsrc")
    ):
        del roles[0]
    return dict(zip(roles, values, strict=False))
