"""Operand slots and modifiers: how a form's values are read from a word and written to one."""

from collections.abc import Callable, Container
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from functools import cache, partial

from gcnsim.isa import layouts
from gcnsim.isa.constants import (
    LITERAL_CODE,
    Constant,
    Type,
    expand_literal,
    inline_codes,
    inline_constants,
    literal_dword,
    type_named,
)
from gcnsim.isa.errors import DecodeError, EncodeError
from gcnsim.isa.layouts import Field
from gcnsim.isa.registers import (
    FIRST_AGPR,
    FIRST_VGPR,
    SOURCES,
    VCC,
    Register,
    code_of,
    register_at,
)

Operand = Register | Constant | int

# Each source's bit in neg, abs, sext and op_sel.
SOURCE_BITS = {"src0": 1, "src1": 2, "src2": 4}

# What a slot accepts: register files, "inline" and "literal".
VGPR = frozenset({"v"})
AGPR = frozenset({"a"})
INLINE = frozenset({"inline"})
LITERAL = frozenset({"literal"})
LDS_DIRECT = frozenset({"lds_direct"})
SCALAR_DATA = frozenset({"s", "ttmp", "vcc", "flat_scratch", "xnack_mask", "null"})
SCALAR = SCALAR_DATA | {"m0", "exec"}
SCALAR_REGISTER = SCALAR | SOURCES.keys() - LDS_DIRECT
SCALAR_SOURCE = SCALAR_REGISTER | INLINE
VECTOR_SOURCE = SCALAR_SOURCE | VGPR | LDS_DIRECT

B32 = type_named("b32")
B64 = type_named("b64")
F32 = type_named("f32")


class Use(Enum):
    """How an instruction uses the register in a slot."""

    READ = auto()
    WRITE = auto()
    UPDATE = auto()  # a destination whose old value matters
    EXCHANGE = auto()  # a source that is also written
    ATOMIC = auto()  # a source; with glc, the memory's old value comes back in its place


@dataclass(frozen=True)
class Slot:
    """One operand of a form. A subclass says how it is stored."""

    role: str
    field: Field
    type: Type = B32
    use: Use = Use.READ
    _: KW_ONLY
    shows_off: bool = False  # an absent operand is printed as "off", not left out

    @property
    def mask(self) -> int:
        return self.field.mask

    def read(self, word: int) -> Operand | None:
        raise NotImplementedError

    def write(self, operand: Operand | None, word: int) -> int:
        """Return the bits that store the operand, given a word that already holds the modifiers."""
        raise NotImplementedError

    def has_literal(self, word: int) -> bool:
        return False

    def type_in(self, word: int) -> Type:
        return self.type


@dataclass(frozen=True, kw_only=True)
class Coded(Slot):
    """A register or constant, named by its operand code: `field * scale ^ flip`."""

    accepts: frozenset[str]
    scale: int = 1
    flip: int = 0
    dwords: Callable[[int], int] | None = None  # where the word decides; 0 means absent
    acc: int = 0  # a bit of the word that turns a VGPR into the AGPR of the same number

    @property
    def mask(self) -> int:
        return self.field.mask | self.acc

    def read(self, word: int) -> Operand | None:
        count = self.dwords(word) if self.dwords else self.type.dwords
        if not count:
            return None
        code = self.field.get(word) * self.scale ^ self.flip
        if code >= FIRST_VGPR and (word & self.acc or "v" not in self.accepts):
            code |= FIRST_AGPR  # where only an AGPR can stand, it takes the VGPR's code
        if code == LITERAL_CODE:
            kind = "literal"
            operand: Register | Constant = expand_literal(layouts.LITERAL.get(word), self.type)
        elif inline := inline_constants(self.type_in(word)).get(code):
            kind, operand = "inline", inline
        else:
            operand = register_at(code, count)
            kind = operand.file
        if kind not in self.accepts:
            raise DecodeError(_not_allowed(operand))
        return operand

    def write(self, operand: Operand | None, word: int) -> int:
        if operand is None:
            return 0
        literal = acc = 0
        if isinstance(operand, Register) and operand.file in self.accepts:
            code = code_of(operand)
            if operand.file == "a" and (self.acc or "v" not in self.accepts):
                code, acc = code + FIRST_VGPR - FIRST_AGPR, self.acc
            if code % self.scale:
                raise EncodeError(f"{operand} is misaligned")
        elif isinstance(operand, Constant) and operand.literal and "literal" in self.accepts:
            code, literal = LITERAL_CODE, literal_dword(operand, self.type)
        elif isinstance(operand, Constant) and not operand.literal and "inline" in self.accepts:
            codes = inline_codes(self.type_in(word))
            if operand.bits not in codes:
                raise EncodeError(f"{operand.bits:#x} is not an inline constant")
            code = codes[operand.bits]
        else:
            raise EncodeError(_not_allowed(operand))
        stored = self.field.put((code ^ self.flip) // self.scale)
        return stored | acc | layouts.LITERAL.put(literal)

    def has_literal(self, word: int) -> bool:
        return "literal" in self.accepts and self.field.get(word) == LITERAL_CODE


def _not_allowed(operand: Operand) -> str:
    if isinstance(operand, Constant):
        return f"{'a literal' if operand.literal else 'a constant'} is not allowed here"
    return f"{operand} is not allowed here"


@cache
def vgpr(
    role: str,
    field: Field,
    type: Type = B32,
    use: Use = Use.READ,
    *,
    dwords: Callable[[int], int] | None = None,
    shows_off: bool = False,
    acc: int = 0,
) -> Slot:
    """Make a slot whose field holds a VGPR's number, or with the bit `acc` an AGPR's."""
    slot = partial(Coded, accepts=VGPR | AGPR if acc else VGPR, flip=FIRST_VGPR, acc=acc)
    return slot(role, field, type, use, dwords=dwords, shows_off=shows_off)


@dataclass(frozen=True, kw_only=True)
class Immediate(Slot):
    """A raw unsigned number. `style` says what it means, and so how it is printed."""

    style: str

    def read(self, word: int) -> int:
        return self.field.get(word)

    def write(self, operand: Operand | None, word: int) -> int:
        if operand is None and self.style == "optional":
            return 0
        if not isinstance(operand, int):
            raise EncodeError("an integer is needed")
        return self.field.put(operand)


@dataclass(frozen=True, kw_only=True)
class TrailingLiteral(Slot):
    """A literal that the opcode always has."""

    def read(self, word: int) -> Constant:
        return expand_literal(self.field.get(word), self.type)

    def write(self, operand: Operand | None, word: int) -> int:
        if not isinstance(operand, Constant):
            raise EncodeError("a constant is needed")
        return self.field.put(literal_dword(operand, self.type))

    def has_literal(self, word: int) -> bool:
        return True


class ImpliedVcc(Slot):
    """The VCC that short encodings print but do not store."""

    def read(self, word: int) -> Register:
        return VCC

    def write(self, operand: Operand | None, word: int) -> int:
        return 0


class MixedSource(Coded):
    """A source of v_fma_mix*: a half if its bit of op_sel_hi is set, else single precision."""

    def type_in(self, word: int) -> Type:
        is_half = layouts.VOP3P["op_sel_hi"].get(word) & SOURCE_BITS[self.role]
        return self.type if is_half else F32


class SdwaCompareResult(Coded):
    """The result of an SDWA comparison: VCC, unless a flag says that the field names a pair."""

    _flag = layouts.VOPC_SDWA["has_sdst"].mask

    @property
    def mask(self) -> int:
        return self.field.mask | self._flag

    def read(self, word: int) -> Operand | None:
        return super().read(word) if word & self._flag else VCC

    def write(self, operand: Operand | None, word: int) -> int:
        return 0 if operand == VCC else super().write(operand, word) | self._flag


class Saddr(Coded):
    """The scalar base address, SADDR, which is off when all its bits are set."""

    def read(self, word: int) -> Operand | None:
        return None if word & self.mask == self.mask else super().read(word)

    def write(self, operand: Operand | None, word: int) -> int:
        return self.mask if operand is None else super().write(operand, word)


class SmemOffset(Coded):
    """SMEM's offset register. It moves into the immediate's field when there is no immediate."""

    _imm = layouts.SMEM["imm"].mask
    _soe = layouts.SMEM["soe"].mask
    _immediate = layouts.SMEM["offset"]

    @property
    def mask(self) -> int:
        return self.field.mask | self._imm | self._soe

    def read(self, word: int) -> Operand | None:
        if word & self._soe:
            return super().read(word)
        if word & self._imm:
            return None
        return super().read(self.field.put(self._immediate.get(word) % (1 << self.field.width)))

    def write(self, operand: Operand | None, word: int) -> int:
        if operand is None:
            return self._imm
        if not isinstance(operand, Register):
            raise EncodeError("a register is needed; an immediate is the modifier offset")
        stored = super().write(operand, word)
        if word & self._immediate.mask:
            return stored | self._imm | self._soe
        return self._immediate.put(self.field.get(stored))


class SmemOffsetOrImmediate(SmemOffset):
    """GFX8's, which has no SOE, so that a register and an immediate exclude each other."""

    @property
    def mask(self) -> int:
        return self.field.mask | self._imm


class ScratchAddress(Coded):
    """The VGPR of a scratch address from CDNA3 on, which counts only if the bit SVE is set."""

    _enable = layouts.SCRATCH["sve"].mask

    @property
    def mask(self) -> int:
        return self.field.mask | self._enable

    def read(self, word: int) -> Operand | None:
        return super().read(word) if word & self._enable else None

    def write(self, operand: Operand | None, word: int) -> int:
        return 0 if operand is None else super().write(operand, word) | self._enable


@dataclass(frozen=True, kw_only=True)
class ExportSource(Slot):
    """One of EXP's four channels. Compressed, each two channels share a register."""

    channel: int

    @property
    def mask(self) -> int:
        return self.field.mask | self._enable

    @property
    def _enable(self) -> int:
        return layouts.EXP["en"].put(1 << self.channel)

    def _storage(self, word: int) -> Slot:
        position = self.channel // 2 if layouts.EXP["compr"].get(word) else self.channel
        return vgpr(self.role, layouts.EXP[f"src{position}"])

    def read(self, word: int) -> Operand | None:
        return self._storage(word).read(word) if word & self._enable else None

    def write(self, operand: Operand | None, word: int) -> int:
        return 0 if operand is None else self._storage(word).write(operand, word) | self._enable


@dataclass(frozen=True)
class Modifier:
    """A named number that stands beside the operands, such as `offset` or `glc`."""

    name: str
    field: Field
    _: KW_ONLY
    default: int = 0
    only: int = -1  # the bits of the field that the form has
    signed: bool = False
    choices: Container[int] | None = None
    enabled_by: int = 0  # a bit of the word, without which the field holds something else

    @property
    def mask(self) -> int:
        return self.field.put(self.only % (1 << self.field.width))

    def read(self, word: int) -> int:
        if word & self.enabled_by != self.enabled_by:
            return 0
        value = self.field.get(word) & self.only
        if self.signed and value >> self.field.width - 1:
            value -= 1 << self.field.width
        if self.choices is not None and value not in self.choices:
            raise DecodeError(f"{value} is not a valid value")
        return value

    def write(self, value: int) -> int:
        if self.signed:
            limit = 1 << self.field.width - 1
            if not -limit <= value < limit:
                raise EncodeError(f"{value} is outside {-limit} to {limit - 1}")
            return self.field.put(value % (2 * limit))
        if value & ~self.only:
            raise EncodeError(f"{value} has bits outside {self.only:#x}")
        return self.field.put(value)


shared_modifier = cache(Modifier)  # hundreds of forms have the same ones


def plain(layout: layouts.Layout, names: str) -> list[Modifier]:
    """Make modifiers that are simply the layout's fields of the same names."""
    return [shared_modifier(name, layout[name]) for name in names.split()]
