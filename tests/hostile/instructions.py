"""Random instructions that decode, of every form, with any operands that its fields can hold."""

import contextlib
import functools
from collections import defaultdict

from gcnsim import isa
from gcnsim.isa import Register
from gcnsim.isa.processors import processor_named
from gcnsim.isa.slots import Coded, Immediate
from tests.opcodes.specimens import refusal

# Where a program keeps values with which an access may succeed, so that the program goes on.
SCRATCH, DESCRIPTOR, POINTER = Register("s", 0, 4), Register("s", 8, 4), Register("s", 12, 2)
OFFSET, OFFSETS, POINTERS = Register("s", 14), Register("v", 0), Register("v", 2, 2)

# By encoding, beside a usual 4. Most of what is rare here ends a program.
_WEIGHTS = {
    **dict.fromkeys(("MIMG", "EXP", "VINTRP"), 0.2),
    **dict.fromkeys(("SOPP", "SOPK", "SOPC", "MTBUF", "FLAT", "SCRATCH"), 2),
    **dict.fromkeys(("VOP3", "DS"), 10),
    "VOP3P": 6,
}
_RARE_MODIFIERS = ("gds", "tfe", "cbsz", "abid", "neg_lo", "neg_hi")
_HARDWARE_REGISTERS = (1, 1, 1, 2, 3, 4, 5, 6, 7, 15)


@functools.cache
def _forms(target):
    by_encoding = defaultdict(list)
    for (encoding, _), form in sorted(processor_named(target).forms.items()):
        by_encoding[encoding].append(form)
    return list(by_encoding.values()), [_WEIGHTS.get(encoding, 4) for encoding in by_encoding]


def instruction(chance, target, grants):
    """`grants` are the numbers of registers, near which operands often lie. Without them the
    instruction is one that a rewriter can take: it has low registers, and does not jump.
    """
    while True:
        form = chance.choice(*chance.choices(*_forms(target)))
        is_tame = form.flow is isa.Flow.NEXT and not form.indexed
        if (grants or is_tame) and (not refusal(form.mnemonic) or chance.random() < 0.1):
            break
    while True:
        with contextlib.suppress(isa.DecodeError):
            return isa.decode(_word(chance, form, grants).to_bytes(16, "little"), target=target)


def _word(chance, form, grants):
    word = form.pack_modifiers({})
    for modifier in form.modifiers:
        if chance.random() < (0.03 if modifier.name in _RARE_MODIFIERS else 0.4):
            bits = chance.getrandbits(chance.choice([3, 3, 7, 64])) * (
                modifier.mask & -modifier.mask
            )
            if modifier.name == "offset" and chance.random() < 0.9:
                bits = modifier.field.put(8 * chance.randrange(8))  # an atomic must be aligned
            word = word & ~modifier.mask | bits & modifier.mask
    addresses = _addresses(chance, form) if chance.random() < 0.95 else {}
    for slot in form.slots:
        if slot.role in addresses:
            word |= slot.write(addresses[slot.role], word)
        else:
            word |= _operand(chance, slot, word, grants)
    if form.layout.size == 4:
        word |= chance.getrandbits(chance.choice([8, 32])) << 32  # in case it takes a literal
    return word


def _addresses(chance, form):
    """By role, operands that suit the form's address."""
    match form.layout.name:
        case "MUBUF" | "MTBUF":
            descriptor = chance.choice([DESCRIPTOR, DESCRIPTOR, SCRATCH])
            return {"srsrc": descriptor, "soffset": OFFSET, "vaddr": OFFSETS}
        case "SMEM":
            base = isa.FLAT_SCRATCH if "scratch" in form.mnemonic else POINTER
            return {"sbase": DESCRIPTOR if "buffer" in form.mnemonic else base, "soffset": OFFSET}
        case "GLOBAL" if chance.random() < 0.5:
            return {"saddr": POINTER, "vaddr": OFFSETS}
        case "GLOBAL" | "FLAT":
            return {"saddr": None, "vaddr": POINTERS}
        case "SCRATCH":
            return {"saddr": chance.choice([None, OFFSET]), "vaddr": OFFSETS}
    return {"addr": OFFSETS}


def _operand(chance, slot, word, grants):
    if isinstance(slot, Immediate):
        return slot.field.put(_immediate(chance, slot) % (1 << slot.field.width))
    if not isinstance(slot, Coded):
        return chance.getrandbits(64) & slot.mask
    for _ in range(16):
        number, kind = chance.randrange(4, 24), chance.random()
        if grants and kind < 0.2:
            number = chance.choice(grants) - chance.randrange(5)
        elif grants and kind < 0.45:
            number = chance.getrandbits(8)
        elif kind > 0.98:  # some fields hold only these
            number = chance.choice([0, 124, 128])
        number //= slot.scale
        bits = slot.field.put((number + 256 * (chance.random() < 0.6)) % (1 << slot.field.width))
        with contextlib.suppress(isa.DecodeError):
            slot.read(word | bits)
            break
    return bits


def _immediate(chance, slot):
    if slot.style == "branch" and chance.random() < 0.9:
        return chance.randrange(-2, 8)
    if slot.style == "hwreg" and chance.random() < 0.9:
        return chance.getrandbits(10) << 6 | chance.choice(_HARDWARE_REGISTERS)
    return chance.getrandbits(chance.choice([2, 32]))
