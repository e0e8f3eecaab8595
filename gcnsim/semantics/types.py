"""The types that annotate a handler. They tell the engine how to fetch each operand.

numba widens integer arithmetic to 64 bits and casts to the annotated type on return. Mixing a
`u64` with a signed value gives `i64` in arithmetic but `f64` in a comparison or a conditional
expression, and `f32 * 0.5` is `f64`: cast the constant where that matters.
"""

from collections.abc import MutableSequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numba


@dataclass(frozen=True)
class Marker:
    """An annotation that numba has no type for."""

    name: str
    bitwidth: int = 0


if TYPE_CHECKING:
    bit: TypeAlias = bool
    u8: TypeAlias = int
    i8: TypeAlias = int
    u16: TypeAlias = int
    i16: TypeAlias = int
    u32: TypeAlias = int
    i32: TypeAlias = int
    u64: TypeAlias = int
    i64: TypeAlias = int
    f16: TypeAlias = float
    f32: TypeAlias = float
    f64: TypeAlias = float
    Int: TypeAlias = int
    Float: TypeAlias = float
    Immediate: TypeAlias = int
    Flow: TypeAlias = int
    Row: TypeAlias = MutableSequence[int]
else:
    bit = numba.boolean
    u8, u16, u32, u64 = numba.uint8, numba.uint16, numba.uint32, numba.uint64
    i8, i16, i32, i64 = numba.int8, numba.int16, numba.int32, numba.int64
    f32, f64 = numba.float32, numba.float64
    # A handler sees a half as an f32, which is rounded on the way out: see `halves`.
    f16 = Marker("f16", 16)
    # In a definition that serves several opcodes: the type that each mnemonic ends with.
    Int = Float = Marker("suffix")
    # A number held in the record itself, not in a register.
    Immediate = Marker("immediate", 64)
    # What a helper returns: NEXT, STOP or the address of the record to run next.
    Flow = numba.int64
    # A pointer to a register's first dword. Register n + 1 of a vector tuple is LANES further on.
    Row = numba.types.CPointer(u32)

Type: TypeAlias = Any  # one of the above, as a value

BY_SUFFIX: dict[str, Type] = {
    "b16": u16, "u16": u16, "i16": i16, "f16": f16,
    "b32": u32, "u32": u32, "i32": i32, "f32": f32,
    "b64": u64, "u64": u64, "i64": i64, "f64": f64,
}  # fmt: skip
FLOATS: tuple[Type, ...] = (f16, f32, f64)


def dwords_of(kind: Type) -> int:
    return 2 if getattr(kind, "bitwidth", 0) == 64 else 1
