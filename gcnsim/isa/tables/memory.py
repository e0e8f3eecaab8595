"""The rows that scalar, flat and buffer instructions have in common."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from gcnsim.isa.constants import Type, type_named
from gcnsim.isa.layouts import Layout
from gcnsim.isa.slots import Use
from gcnsim.isa.tables.features import Features
from gcnsim.isa.traits import MemoryTraits

# Each atomic's name, with the operation and the kind of number that stand for it.
ATOMICS = {
    "swap": "swap b", "cmpswap": "cmpst b", "add": "add u", "sub": "sub u",
    "smin": "min i", "umin": "min u", "smax": "max i", "umax": "max u",
    "and": "and b", "or": "or b", "xor": "xor b", "inc": "inc u", "dec": "dec u",
}  # fmt: skip
Kind = Literal["load", "store"]


class MemoryRow(NamedTuple):
    """A memory opcode that several encodings may have. Each puts in its own space."""

    opcode: int
    name: str
    dwords: int  # of its data registers
    use: Use  # of those
    access: MemoryTraits


def dwords(count: int) -> Type:
    return type_named(f"{count}b32")


def acc_bit(layout: Layout, features: Features) -> int:
    """Return the bit that puts the data in AGPRs, or 0 if memory instructions cannot reach them."""
    return layout["acc"].mask if "cdna2" in features else 0


def move_row(opcode: int, name: str, access: MemoryTraits) -> MemoryRow:
    keeps_a_half = access.half is not None and access.size % 4
    use = Use.READ if access.kind == "store" else Use.UPDATE if keeps_a_half else Use.WRITE
    return MemoryRow(opcode, f"{access.kind}_{name}", -(-access.size // 4), use, access)


def sized_rows(first: int, kind: Kind, sizes: tuple[int, ...]) -> Iterator[MemoryRow]:
    for opcode, size in enumerate(sizes, first):
        name = f"dwordx{size}" if size > 1 else "dword"
        yield move_row(opcode, name, MemoryTraits("flat", kind, 4 * size))


def half_of(name: str) -> int | None:
    return 16 if name.endswith("_d16_hi") else 0 if name.endswith("_d16") else None


def narrow_rows(first: int, kind: Kind, names: str) -> Iterator[MemoryRow]:
    for opcode, name in enumerate(names.split(), first):
        size, signed = 1 if "byte" in name else 2, name.startswith(("sbyte", "sshort"))
        yield move_row(
            opcode, name, MemoryTraits("flat", kind, size, signed=signed, half=half_of(name))
        )


def atomic_traits(operation: str, element: str) -> MemoryTraits:
    size, signed = int(element[1:]) // 8, element[0] == "i"
    return MemoryTraits("flat", "atomic", size, signed=signed, operation=operation, element=element)


def atomic_rows(first: int) -> Iterator[MemoryRow]:
    for opcode, (name, meaning) in enumerate(ATOMICS.items(), first):
        operation, kind = meaning.split()
        size = 2 if operation == "cmpst" else 1
        yield MemoryRow(
            opcode, f"atomic_{name}", size, Use.ATOMIC, atomic_traits(operation, f"{kind}32")
        )
        wide = atomic_traits(operation, f"{kind}64")
        yield MemoryRow(opcode + 32, f"atomic_{name}_x2", 2 * size, Use.ATOMIC, wide)
