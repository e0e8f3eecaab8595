"""Defines `Instruction`, and converts between it and its word."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType

from gcnsim.isa import legality, printer
from gcnsim.isa.assembler import Value, assemble
from gcnsim.isa.effects import Effects, effects
from gcnsim.isa.errors import EncodeError
from gcnsim.isa.floats import Float, floats_in
from gcnsim.isa.form import Flow, Form
from gcnsim.isa.registers import Register
from gcnsim.isa.slots import Immediate, Operand
from gcnsim.isa.traits import MatrixShape, MemoryTraits, Scope, Trait, Unit


@dataclass(frozen=True, repr=False)
class Instruction:
    """One instruction, from `decode` or `build`. Equal ones have the same bytes and meaning."""

    mnemonic: str
    encoding: str
    size: int
    operands: Mapping[str, Operand] = field(compare=False)
    modifiers: Mapping[str, int] = field(compare=False)
    form: Form = field(compare=False)
    word: int  # its bytes, as a little-endian number
    meaning: int  # see `Form.meaning`

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<Instruction {self}>"

    @property
    def destinations(self) -> tuple[Operand, ...]:
        return self._effects.destinations

    @property
    def sources(self) -> tuple[Operand, ...]:
        return self._effects.sources

    @property
    def reads(self) -> frozenset[Register]:
        """The single dwords that it reads, with implicit ones and a partly kept destination."""
        return self._effects.reads

    @property
    def writes(self) -> frozenset[Register]:
        return self._effects.writes

    @property
    def float_results(self) -> list[Float]:
        """The floating-point numbers that it computes. A move or a load computes none."""
        return [*floats_in(self.form, self.operands, self.modifiers, results=True)]

    @property
    def float_sources(self) -> list[Float]:
        return [*floats_in(self.form, self.operands, self.modifiers, results=False)]

    @property
    def indexed(self) -> bool:
        """Whether M0 is added to a register's number, so that `reads` and `writes` are a guess."""
        return self.form.indexed

    @property
    def flow(self) -> Flow:
        return self.form.flow

    @property
    def semantic(self) -> str:
        """The id of what it computes: gfx908's mnemonic, if that has the opcode too."""
        return self.form.semantic

    @property
    def unit(self) -> Unit:
        return self.form.unit

    @property
    def traits(self) -> Trait:
        return self.form.traits

    @property
    def access(self) -> MemoryTraits | None:
        """What it does to memory, or None if it neither reads nor writes any."""
        return self.form.access

    @property
    def scope(self) -> Scope:
        """The scope of a load, a store or a cache control. Before CDNA3, `glc` is the device's."""
        modifiers = self.modifiers
        if "sc1" in modifiers:
            return Scope(2 * modifiers["sc1"] + modifiers["sc0"])
        return Scope.DEVICE if modifiers.get("glc", not self.access) else Scope.WAVE

    @property
    def is_nontemporal(self) -> bool:
        return bool(self.modifiers.get("slc") or self.modifiers.get("nt"))

    @property
    def invalidates(self) -> bool:
        """Whether it empties its unit's nearest cache."""
        traits = self.traits
        return (
            Trait.INVALIDATE in traits
            and Trait.L2_ONLY not in traits
            and self.scope >= Scope.DEVICE
        )

    @property
    def moves_through_lds(self) -> bool:
        """Whether its data goes between memory and LDS, and not through a register."""
        return self.form.moves_through_lds(self.modifiers)

    @cached_property
    def matrix(self) -> MatrixShape | None:
        shape = self.form.matrix
        if shape and shape.factor == "f8f6f4":
            return shape.with_formats(self.modifiers["cbsz"], self.modifiers["blgp"])
        return shape

    @cached_property
    def names_agprs(self) -> bool:
        return any(getattr(each, "file", "") == "a" for each in self.operands.values())

    @property
    def simm16(self) -> int:
        """The operand of that role, as an unsigned number, or 0 if it has none."""
        value = self.operands.get("simm16", 0)
        assert isinstance(value, int)
        return value

    @cached_property
    def violation(self) -> str | None:
        """The rule that makes a decoded instruction illegal, or None. A built one breaks none."""
        return legality.violation(self.form, self.operands, self.modifiers)

    def replace(self, **changes: Value) -> "Instruction":
        """Return an instruction of the same form with other operands, by role, or modifiers."""
        roles = {slot.role for slot in self.form.slots}
        values: dict[str, Value] = {**self.operands, **self.modifiers, **changes}
        modifiers = {name: value for name, value in values.items() if name not in roles}
        return from_word(self.form, assemble(self.form, values, modifiers))

    def branch_target(self, pc: int) -> int | None:
        """Return where the instruction at `pc` branches to, or None if it has no displacement."""
        if (slot := self._displacement) is None:
            return None
        dwords = (slot.read(self.word) ^ 0x8000) - 0x8000
        return pc + 4 + 4 * dwords

    def retarget(self, pc: int, target: int) -> "Instruction":
        """Return this branch as it must be at `pc` to reach `target`."""
        if self._displacement is None:
            raise EncodeError(f"{self.mnemonic} has no branch target")
        dwords, excess = divmod(target - (pc + 4), 4)
        if excess or pc % 4:
            raise EncodeError(f"{self.mnemonic} from {pc:#x} to {target:#x} is misaligned")
        if not -0x8000 <= dwords < 0x8000:
            raise EncodeError(f"{self.mnemonic} from {pc:#x} to {target:#x} is out of range")
        return self.replace(simm16=dwords)

    @property
    def _displacement(self) -> Immediate | None:
        for slot in self.form.slots:
            if isinstance(slot, Immediate) and slot.style == "branch":
                return slot
        return None

    @cached_property
    def _text(self) -> str:
        return printer.text(self.form, self.word, self.operands, self.modifiers)

    @cached_property
    def _effects(self) -> Effects:
        return effects(self.form, self.operands, self.modifiers)


def from_word(form: Form, word: int) -> Instruction:
    operands, modifiers = form.unpack(word)
    return Instruction(
        form.mnemonic,
        form.layout.name,
        form.size(word),
        MappingProxyType(operands),
        MappingProxyType(modifiers),
        form,
        word,
        form.meaning,
    )


def encode(instruction: Instruction) -> bytes:
    """Return the instruction's bytes. A decoded one gives exactly those that it came from."""
    return instruction.word.to_bytes(instruction.size, "little")
