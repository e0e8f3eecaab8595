"""Defines a form, which is one opcode in one encoding, and packs and unpacks its words."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, auto
from functools import cached_property

from gcnsim.isa.constants import Constant
from gcnsim.isa.errors import DecodeError, EncodeError, blaming
from gcnsim.isa.layouts import Layout
from gcnsim.isa.registers import Register
from gcnsim.isa.slots import ExportSource, ImpliedVcc, Modifier, Operand, Slot
from gcnsim.isa.symbols import Dialect
from gcnsim.isa.traits import Conversion, Cost, MatrixShape, MemoryTraits, Trait, Unit

# The unit that runs each encoding, apart from those of the vector ALU.
_UNITS = {
    **dict.fromkeys(("SOP1", "SOP2", "SOPC", "SOPK"), Unit.SALU),
    **dict.fromkeys(("GLOBAL", "SCRATCH", "MUBUF", "MTBUF"), Unit.VMEM),
    **{"SOPP": Unit.CONTROL, "SMEM": Unit.SMEM, "DS": Unit.LDS, "FLAT": Unit.FLAT},
    **{"MIMG": Unit.IMAGE, "EXP": Unit.EXPORT},
}


class Flow(Enum):
    """The ways in which control can go on after an instruction."""

    NEXT = auto()
    JUMP = auto()  # to the branch target
    BRANCH = auto()  # to the branch target, or on
    CALL = auto()  # to the branch target, which returns to the next instruction
    INDIRECT_JUMP = auto()
    INDIRECT_CALL = auto()
    END = auto()
    TRAP = auto()
    IRREGULAR = auto()  # fork, join and return from exception: by state that no operand names


@dataclass(eq=False)
class Form:
    """One opcode in one encoding."""

    layout: Layout
    opcode: int
    mnemonic: str
    slots: Sequence[Slot] = ()  # in printed order
    modifiers: Sequence[Modifier] = ()  # in printed order
    _: KW_ONLY
    suffix: str = ""  # what LLVM prints after the mnemonic
    reads: Sequence[Register] = ()  # implicitly
    writes: Sequence[Register] = ()
    flow: Flow = Flow.NEXT
    indexed: bool = False
    filler: int = 0  # unread bits that assemblers set
    ignored: int = 0  # further unread bits, which may hold anything
    semantic: str = ""  # the id of what it computes; by default, the mnemonic
    base_op: str = ""  # the handler that does its arithmetic, as v_add_f16 does for v_pk_add_f16
    traits: Trait = Trait.NONE
    access: MemoryTraits | None = None
    matrix: MatrixShape | None = None
    conversion: Conversion | None = None
    cost: Cost | None = None  # None unless it is a slow opcode of the vector ALU
    flops: tuple[str, int] | None = None  # of the vector ALU: their type, and how many a lane
    dialect: Dialect = field(init=False)  # its processor's

    def __post_init__(self) -> None:
        self.semantic = self.semantic or self.mnemonic
        self.base_op = self.base_op or self.semantic
        unit = _UNITS.get(self.layout.name, Unit.MATRIX if self.matrix else Unit.VALU)
        self.unit = unit if self.flow is Flow.NEXT else Unit.CONTROL

    def moves_through_lds(self, modifiers: Mapping[str, int]) -> bool:
        """Say whether the data goes between memory and LDS, and not through a register."""
        return bool(modifiers.get("lds") or (self.access and self.access.to_lds))

    @cached_property
    def meaning(self) -> int:
        """A hash that differs between processors on which the same bytes do different things."""
        counters = self.dialect.wait_counters.limits if self.semantic == "s_waitcnt" else None
        names = tuple(modifier.name for modifier in self.modifiers)
        facts = self.access, self.matrix, self.conversion, self.traits
        return hash((self.semantic, *self.reads, *facts, names, counters))

    @cached_property
    def _forbidden(self) -> int:
        used = self.layout["op"].mask | self.filler | self.ignored
        for slot in self.slots:
            used |= slot.mask
        for modifier in self.modifiers:
            used |= modifier.mask
        return self.layout.strict & ~used

    def size(self, word: int) -> int:
        """Return an instruction's size in bytes, which its first dword is enough to tell."""
        if self.layout.size == 4 and any(slot.has_literal(word) for slot in self.slots):
            return 8
        return self.layout.size

    def unpack(self, word: int) -> tuple[dict[str, Operand], dict[str, int]]:
        """Return the operands and modifiers that a word of this form holds."""
        if stray := word & self._forbidden:
            names = [name for name, each in self.layout.fields.items() if each.mask & stray]
            which = f"unused bits of {' and '.join(names)}" if names else "reserved bits"
            raise DecodeError(f"{self.mnemonic}: {which} are set")
        operands, modifiers = {}, {}
        try:
            for modifier in self.modifiers:
                name = modifier.name
                modifiers[name] = modifier.read(word)
            for slot in self.slots:
                name = slot.role
                if (operand := slot.read(word)) is not None:
                    operands[name] = operand
                if isinstance(operand, Register) and operand.file in self.dialect.missing_files:
                    raise DecodeError(f"{operand} is not allowed on this processor")
        except DecodeError as error:
            raise DecodeError(f"{self.mnemonic}: {name}: {error}") from None
        return operands, modifiers

    def pack_modifiers(self, modifiers: Mapping[str, int]) -> int:
        """Return a word with the opcode and these modifiers. The others take their defaults."""
        if unknown := modifiers.keys() - {modifier.name for modifier in self.modifiers}:
            raise EncodeError(f"no operand or modifier is called {' or '.join(sorted(unknown))}")
        word = self.layout.match | self.layout["op"].put(self.opcode) | self.filler
        for modifier in self.modifiers:
            with blaming(modifier.name):
                word |= modifier.write(modifiers.get(modifier.name, modifier.default))
        return word

    def pack_operands(self, word: int, operands: Mapping[str, Operand | None]) -> int:
        """Complete a word from `pack_modifiers`, so that it holds exactly these operands."""
        for slot in self.slots:
            with blaming(slot.role):
                word |= slot.write(operands[slot.role], word)
        self._verify(word, operands)
        return word

    def _verify(self, word: int, wanted: Mapping[str, Operand | None]) -> None:
        """Read the word back, so that the decoder's rules are the encoder's too."""
        try:
            stored, _ = self.unpack(word)
        except DecodeError as error:
            raise EncodeError(str(error).removeprefix(f"{self.mnemonic}: ")) from None
        for slot in self.slots:
            want, have = wanted.get(slot.role), stored.get(slot.role)
            if want == have or (want is None and isinstance(have, int)):
                continue
            if have is None:
                problem = "must be off with these modifiers and operands"
            elif want is None:
                problem = "is missing"
            elif isinstance(want, Constant) and isinstance(have, Constant):
                problem = "needs a second literal, and an instruction holds only one"
            elif isinstance(want, Register) and (want.file, getattr(have, "file", "")) == (
                "v",
                "a",
            ):
                problem = "must be an AGPR, as the other data operands are"
            elif isinstance(have, Register) and not isinstance(slot, ImpliedVcc | ExportSource):
                problem = f"must have a width of {have.count}, and {want} has not"
            else:
                problem = f"can only be {have}"
            raise EncodeError(f"{slot.role} {problem}")
