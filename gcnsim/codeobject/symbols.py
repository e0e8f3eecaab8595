"""Reads the symbols that a code object defines, and demangles C++ names."""

from dataclasses import dataclass
from typing import Literal

import pycxxfilt

from gcnsim.codeobject import elf as e
from gcnsim.codeobject.layout import ImageLayout

SymbolKind = Literal["function", "object", "other"]

_LONGEST_MANGLED_NAME = 1 << 14  # the demangler recurses, and would overflow the C stack
_KINDS: dict[int, SymbolKind] = {
    e.STT_FUNC: "function",
    e.STT_AMDGPU_HSA_KERNEL: "function",
    e.STT_OBJECT: "object",
}


@dataclass(frozen=True)
class Symbol:
    """A name that a code object defines, and where it is loaded."""

    name: str
    address: int
    size: int
    kind: SymbolKind
    exported: bool  # other code objects may refer to it


def read_symbols(elf: e.Elf, layout: ImageLayout) -> list[Symbol]:
    """Return the loaded symbols in address order. Local symbols may share a name."""
    symbols = set()
    for name, entry in elf.defined_symbols():
        address = layout.address_of(entry)
        if address is None:
            continue
        kind = _KINDS.get(entry.type, "other")
        if kind != "other" and entry.size:
            layout.segment_at(address, entry.size, f"symbol {name}")
        symbols.add(Symbol(name, address, entry.size, kind, entry.is_exported))
    return sorted(symbols, key=lambda symbol: (symbol.address, symbol.name))


def demangle(name: str) -> str:
    """Return a C++ name as its source has it, and any other name as it is."""
    # A kernel called "f" is not the type float.
    if not name.startswith("_Z") or len(name) > _LONGEST_MANGLED_NAME:
        return name
    try:
        return pycxxfilt.demangle(name) or name
    except ValueError:
        return name


def split_signature(demangled: str) -> tuple[str, list[str]]:
    """Split a demangled C++ function into its name and its parameters' types."""
    if not demangled.endswith(")"):
        return demangled, []
    parameters: list[str] = []
    depth, end = 0, len(demangled) - 1
    for index in reversed(range(len(demangled))):
        character = demangled[index]
        depth += (character in ")>") - (character in "(<")
        if depth == 0 or (depth == 1 and character == ","):
            parameters.insert(0, demangled[index + 1 : end].strip())
            end = index
        if depth == 0:
            break
    return _without_result(demangled[:end]), [each for each in parameters if each]


def _without_result(name: str) -> str:
    """Strip the result type that precedes a demangled template's name."""
    depth = 0
    for index in reversed(range(len(name) if name.endswith(">") else 0)):
        depth += (name[index] in ")>") - (name[index] in "(<")
        if depth == 0 and name[index] == " " and not name[:index].endswith("operator"):
            return name[index + 1 :]
    return name
