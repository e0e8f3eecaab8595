"""Parses the name of a parameter's type, as C++, OpenCL C, LLVM IR or Triton spells it."""

import functools
import re
from dataclasses import dataclass, replace
from typing import Literal

from gcnsim.codeobject.kernels import Argument

Kind = Literal["signed", "unsigned", "integer", "bool", "float", "bfloat", "opaque"]


@dataclass(frozen=True)
class ParameterType:
    """A parameter's type. `kind` and `size` are those of a number, an element or a pointee.

    An "integer" has no known sign, as in LLVM IR. "opaque" is a structure, or raw memory.
    """

    kind: Kind
    size: int = 0
    is_vector: bool = False
    is_pointer: bool = False

    def fits(self, argument: Argument) -> bool:
        """Say whether this can be the type of an argument that the metadata describes."""
        if self.is_pointer or argument.kind != "by_value":
            return self.is_pointer and argument.kind != "by_value"
        return self.is_vector or self.kind == "opaque" or self.size == argument.size


_NAMES: dict[tuple[Kind, int], str] = {
    ("bool", 1): "bool|_Bool|i1",
    ("signed", 1): "char|signed char|int8_t",
    ("signed", 2): "short|int16_t",
    ("signed", 4): "int|int32_t|wchar_t",
    ("signed", 8): "long|long long|int64_t|ptrdiff_t|intptr_t",
    ("signed", 16): "__int128",
    ("unsigned", 1): "unsigned char|uchar|uint8_t|char8_t|u8",
    ("unsigned", 2): "unsigned short|ushort|uint16_t|char16_t|u16",
    ("unsigned", 4): "unsigned int|unsigned|uint|uint32_t|char32_t|u32",
    ("unsigned", 8): "unsigned long|unsigned long long|ulong|uint64_t|size_t|uintptr_t|u64",
    ("unsigned", 16): "unsigned __int128",
    ("integer", 1): "i8",
    ("integer", 2): "i16",
    ("integer", 4): r"i32|enum \w+",
    ("integer", 8): "i64",
    ("integer", 16): "i128",
    ("float", 2): "half|_Float16|__half|__fp16|fp16",
    ("float", 4): "float|fp32",
    ("float", 8): "double|fp64",
    ("bfloat", 2): r"__bf16|bf16|bfloat|[\w:]*[bB][fF]loat16(_t)?",
    ("opaque", 0): "void|std::byte|(struct|union) .*",
}
# A pointer to these may alias anything.
_BYTES = re.compile(r"(HIP_vector_type<)?(u?char|unsigned char|uint8_t)(\d*|, .*)")
_QUALIFIER = re.compile(r"\b(const|volatile|(__)?restrict|AS\d+)\b|\batomic_")
_POINTER = re.compile(r"(.+?) ?(?:[*&]|\(\*\)(?: ?\[\d+\])+)")
_VECTOR = re.compile(
    r"HIP_vector_type<(.+), \d+[uU]?>|<\d+ x (.+)>|(.+?) (?:vector\[\d+\]|complex)"
    r"|(.+?)(?:2|3|4|8|16)"
)
_ADDRESS = ParameterType("unsigned", 8)


def name_of(kind: Kind, size: int) -> str | None:
    """Return C's name for a type of number."""
    return _NAMES.get((kind, size), "").partition("|")[0] or None


@functools.lru_cache(1 << 10)
def parse_type(name: str | None) -> ParameterType | None:
    """Return the type that a name stands for, or None for an unknown name such as a typedef."""
    name = " ".join(_QUALIFIER.sub("", name or "").split())
    if not (pointer := _POINTER.fullmatch(name)):
        return _value_type(name)
    if _BYTES.fullmatch(pointer[1]):
        return ParameterType("opaque", is_pointer=True)
    pointee = _ADDRESS if _POINTER.fullmatch(pointer[1]) else _value_type(pointer[1])
    return pointee and replace(pointee, is_pointer=True)


def is_complete(name: str | None) -> bool:
    """Say whether a name tells all that is needed to pass a value of its type."""
    parsed = parse_type(name)
    return parsed is not None and parsed.kind != "integer"


def _value_type(name: str) -> ParameterType | None:
    if scalar := _scalar_type(name):
        return scalar
    vector = _VECTOR.fullmatch(name)
    element = vector and _scalar_type(vector[vector.lastindex or 0])
    return replace(element, is_vector=True) if element else None


def _scalar_type(name: str) -> ParameterType | None:
    matching = (key for key, names in _NAMES.items() if re.fullmatch(names, name))
    return next((ParameterType(*key) for key in matching), None)
