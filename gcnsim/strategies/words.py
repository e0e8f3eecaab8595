"""A strategy for single instructions."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache
from random import Random

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from gcnsim.isa import DecodeError, EncodeError, Instruction, decode, encode
from gcnsim.isa.form import Form
from gcnsim.isa.layouts import LONGEST_INSTRUCTION, bits
from gcnsim.isa.processors import DEFAULT_TARGET, processor_named
from gcnsim.isa.slots import Immediate, Modifier, Slot

_LITERAL, _MEANS_LITERAL = bits(32, 63), 255
# These literals look like an inline constant at one width or another.
_AWKWARD = [0, 64, 0xFFF0, 0x3C00, 0xFFFF3C00, 0x3F800000, 0x3FF00000, 0x80000000, 0xFFFFFFFF]


def instructions(*families: str, target: str = DEFAULT_TARGET) -> st.SearchStrategy[Instruction]:
    """Draw valid instructions, with any operands and modifiers. They need not make sense to run.

    A family is an encoding or a mnemonic, with the shell's wildcards: "SOP*", "v_mfma_*".
    """
    forms = list(processor_named(target).forms.values())
    for family in families:
        if not any(_belongs(form, family) for form in forms):
            raise InvalidArgument(f"{target} has no encoding or mnemonic {family!r}")
    chosen = [form for form in forms if any(_belongs(form, each) for each in families or "*")]
    return st.sampled_from(chosen).flatmap(lambda form: _of_form(form, target))


def _belongs(form: Form, family: str) -> bool:
    return fnmatchcase(form.layout.name, family) or fnmatchcase(form.mnemonic, family)


@st.composite
def _of_form(draw: st.DrawFn, form: Form, target: str) -> Instruction:
    """Draw an instruction of one form. Its fields depend on each other, so this starts from a valid
    one, and redraws each field (which lets it shrink) wherever that keeps it valid.
    """
    codes = decodable_codes(form, Random(draw(st.integers(0, 2**32))), target)
    instruction = next(each for code in codes if (each := _valid(form, code, target)))
    parts: list[Modifier | Slot] = [*form.modifiers, *form.slots]
    for part in parts:
        value = part.field.put(draw(_values(part.field.width)))
        instruction = _changed(instruction, value, part.mask & part.field.mask, target)
    if instruction.size > form.layout.size:
        value = draw(_values(32) | st.sampled_from(_AWKWARD))
        instruction = _changed(instruction, _LITERAL.put(value), _LITERAL.mask, target)
    return instruction


@cache
def _values(width: int) -> st.SearchStrategy[int]:
    """Draw a field's value, favouring the ends of its signed and unsigned ranges."""
    end = 1 << width
    return st.integers(0, end - 1) | st.sampled_from([max(end // 2 - 1, 0), end // 2, end - 1])


def _changed(old: Instruction, value: int, mask: int, target: str) -> Instruction:
    word = int.from_bytes(encode(old), "little") & ~mask | value & mask
    return _valid(old.form, _code(old.form, word), target) or old


def _valid(form: Form, code: bytes, target: str) -> Instruction | None:
    """Decode an instruction of this form, if the encoder, which knows what is illegal, takes it."""
    try:
        instruction = decode(code, 0, target)
        return instruction.replace() if instruction.form is form else None
    except (DecodeError, EncodeError):
        return None


def decodable_codes(form: Form, random: Random, target: str) -> Iterator[bytes]:
    while True:
        code = _code(form, _random_word(form, random))
        try:
            decode(code, 0, target)
        except DecodeError:
            continue
        yield code


def _random_word(form: Form, random: Random) -> int:
    layout = form.layout
    word = layout.match | layout["op"].put(form.opcode) | form.filler
    for slot in form.slots:
        aligned = ~slot.field.put(3 % (1 << slot.field.width)) if random.random() < 0.6 else -1
        value = random.getrandbits(max(8 * layout.size, 64)) & slot.mask & aligned
        if isinstance(slot, Immediate) and random.random() < 0.25:
            value &= slot.field.put(15 % (1 << slot.field.width))  # some allow only small numbers
        word |= value
    for modifier in form.modifiers:
        word |= (
            random.getrandbits(max(8 * layout.size, 64)) & modifier.mask
            if random.random() < 0.7
            else 0
        )
    if layout.size == 4:
        if "src0" in layout.fields and random.random() < 0.25:
            word = word & ~layout["src0"].mask | _MEANS_LITERAL
        word = word & ~_LITERAL.mask | _LITERAL.put(
            random.choice([*_AWKWARD, random.getrandbits(32)])
        )
    return word


def _code(form: Form, word: int) -> bytes:
    return word.to_bytes(LONGEST_INSTRUCTION, "little")[: form.size(word)]
