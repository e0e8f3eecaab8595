"""How a model of a vector opcode is written down."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from tests.opcodes.alu.ieee import FORMATS


def signed(bits, width):
    return (bits + (1 << width - 1)) % (1 << width) - (1 << width - 1)


def fields(bits, width, count):
    return [bits >> width * n & (1 << width) - 1 for n in range(count)]


def joined(parts, width):
    return sum(part % (1 << width) << width * n for n, part in enumerate(parts))


def saturated(number, kind, width):
    low = -(1 << width - 1) if kind == "i" else 0
    return max(low, min(number, low + (1 << width) - 1))


@dataclass(frozen=True)
class Type:
    """Such as f32, i24 or 4u8. Clamping saturates an i or a u, and leaves a b alone."""

    count: int
    kind: str
    width: int

    @staticmethod
    @cache
    def named(name):
        count, kind, width = re.fullmatch(r"(\d*)([biuf])(\d+)", name).groups()
        return Type(int(count or 1), kind, int(width))

    @property
    def format(self):
        return FORMATS[f"f{self.width}"] if self.kind == "f" else None

    @property
    def size(self):
        return self.count * self.width

    @property
    def dwords(self):
        return -(-self.size // 32)


@dataclass(frozen=True)
class Operation:
    """`function` gives one lane's result, exactly: unrounded, and neither wrapped nor saturated.

    It takes the sources, as numbers or lists of them, and then what `extras` names:

        old     the destination's value         mask    the lane's bit of the last operand
        lane    its number                      vcc     the lane's bit of VCC
        mode    the MODE register

    With `mask_out` it gives a pair, whose second is the lane's bit. A comparison gives only that.
    """

    result: Type | None
    sources: tuple[Type, ...]
    extras: tuple[str, ...]
    function: Callable
    mask_out: bool
    keeps_other_half: bool = False  # of the dword that a 16-bit result goes to
    flushes: bool = False  # denormal results and sources of the result's type, whatever MODE says
    raw: tuple[int, ...] = ()  # the sources that are never flushed
    copies_nans: bool = False  # without quieting them
    rounding: int | None = None  # in place of MODE's


OPERATIONS = {}
_EXTRAS = ("old", "mask", "lane", "vcc", "mode")


def define(mnemonics, signature, function, **traits):
    """In a signature such as "T mask = T T mask", T is the type that ends the mnemonic."""
    for name in mnemonics.split():
        spelled = signature.replace("T", name.rpartition("_")[2])
        results, inputs = (side.split() for side in spelled.split("="))
        OPERATIONS[f"v_{name}"] = Operation(
            None if results[0] == "mask" else Type.named(results[0]),
            tuple(Type.named(word) for word in inputs if word not in _EXTRAS),
            tuple(word for word in inputs if word in _EXTRAS),
            function,
            "mask" in results,
            **traits,
        )


def each(function):
    """The same, on each element of packed sources."""
    return lambda *sources: [function(*elements) for elements in zip(*sources, strict=True)]
