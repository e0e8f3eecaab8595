"""Defines the types of operands, and the inline and literal constants that each type sees."""

import struct
from dataclasses import dataclass
from functools import cache
from typing import Literal

from gcnsim.isa.errors import EncodeError

LITERAL_CODE = 255

INLINE_INTEGERS = {128 + n: n for n in range(65)} | {192 + n: -n for n in range(1, 17)}
INLINE_FLOATS = dict(
    enumerate((0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.15915494309189532), start=240)
)


@dataclass(frozen=True, slots=True)
class Constant:
    """A constant operand, as the unsigned bits that it supplies: 64 of them, or else 32.

    A literal is stored in the dword after the instruction; any other constant is inline.
    """

    bits: int
    literal: bool = False


@dataclass(frozen=True, eq=False)
class Type:
    """The type of an operand: `count` elements of `bits` bits each."""

    kind: Literal["unsigned", "signed", "float"]
    bits: int
    count: int = 1
    is_bfloat: bool = False

    @property
    def dwords(self) -> int:
        return (self.bits * self.count + 31) // 32

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_half(self) -> bool:
        """Whether the operand is one half of a register."""
        return self.bits * self.count == 16

    @property
    def constant_bits(self) -> int:
        return max(self.bits, 32)

    def float_bits(self, value: float) -> int:
        """Return a float's bits as this operand sees them. 16-bit integers get those of an f32."""
        if self.is_bfloat:
            return type_named("f32").float_bits(value) >> 16
        width = self.bits if self.is_float else self.constant_bits
        packed = struct.pack({16: "<e", 32: "<f", 64: "<d"}[width], value)
        return int.from_bytes(packed, "little")


@cache
def type_named(name: str) -> Type:
    """Return the type that a mnemonic calls `f32`, `i16` or `b64`; `2f16` is two packed halves."""
    kinds: dict[str, Literal["unsigned", "signed", "float"]]
    kinds = {"b": "unsigned", "u": "unsigned", "i": "signed", "f": "float", "bf": "float"}
    letter = name.strip("0123456789")
    count, bits = name.split(letter)
    return Type(kinds[letter], int(bits), int(count or 1), is_bfloat=letter == "bf")


@cache
def inline_constants(type: Type) -> dict[int, Constant]:
    """Map operand codes to constants. Integers are sign-extended to at least 32 bits."""
    modulus = 1 << type.constant_bits
    patterns = {code: value % modulus for code, value in INLINE_INTEGERS.items()}
    patterns |= {code: type.float_bits(value) for code, value in INLINE_FLOATS.items()}
    return {code: Constant(bits) for code, bits in patterns.items()}


@cache
def inline_codes(type: Type) -> dict[int, int]:
    """Map the bits of each inline constant to its operand code."""
    return {constant.bits: code for code, constant in inline_constants(type).items()}


def expand_literal(dword: int, type: Type) -> Constant:
    bits = dword
    if type.bits == 64 and type.is_float:
        bits = dword << 32
    elif type.bits == 64 and type.kind == "signed" and dword >> 31:
        bits = dword | 0xFFFFFFFF << 32
    return Constant(bits, literal=True)


def literal_dword(constant: Constant, type: Type) -> int:
    is_double = type.bits == 64 and type.is_float
    dword = (constant.bits >> 32 if is_double else constant.bits) & 0xFFFFFFFF
    if expand_literal(dword, type).bits != constant.bits:
        raise EncodeError(f"no 32-bit literal expands to {constant.bits:#x} for this operand")
    return dword


def constant_for(value: int | float, type: Type) -> Constant:
    """Make a constant of a number, inline if it can be. An int is a bit pattern for any type."""
    width = 16 if type.is_half else type.constant_bits
    if isinstance(value, float):
        try:
            bits = type.float_bits(value)
        except OverflowError:
            raise EncodeError(f"{value} is too large for a {width}-bit float") from None
        if type.bits == 16 and not type.is_float:
            raise EncodeError(f"{value} is a float, and the operand holds 16-bit integers")
    elif not -(1 << width - 1) <= value < 1 << width:
        raise EncodeError(f"{value:#x} does not fit in {width} bits")
    elif value in INLINE_INTEGERS.values():
        bits = value % (1 << type.constant_bits)
    else:
        bits = value % (1 << width)
    return Constant(bits, literal=bits not in inline_codes(type))
