"""Puts the image of compiled probes into a code object."""

from typing import NamedTuple

import numpy as np

from gcnsim.analysis.call_graph import target_of
from gcnsim.codeobject import CodeObject
from gcnsim.codeobject import elf as e
from gcnsim.errors import CodeObjectError
from instrument.objects.elf import R_AMDGPU_RELATIVE64, RELOCATION, ElfEditor
from instrument.objects.note import StoredVariable
from instrument.objects.symbol_tables import SymbolEditor, SymbolPlace


class LinkedLibrary(NamedTuple):
    """Where a probe library was put, and the variables that it brought."""

    base: int
    variables: dict[str, StoredVariable]


def link(elf: ElfEditor, symbols: SymbolEditor, library: CodeObject) -> LinkedLibrary:
    """Add a library's segments. They keep their distances, which its code relies on."""
    base = elf.next_page
    linked = LinkedLibrary(base, {})
    for segment in library.segments:
        flags = e.SHF_WRITE * segment.writable | e.SHF_EXECINSTR * segment.executable
        kind = "text" if segment.executable else "data" if segment.writable else "rodata"
        address, data = base + segment.address, bytes(segment.data)
        section = elf.add_segment(f".{kind}.probes", flags, address, segment.size, data)
        for name, symbol in library.symbols.items():
            if not symbol.size or not segment.address <= symbol.address < segment.end:
                continue
            place = SymbolPlace(section, base + symbol.address, symbol.size)
            if segment.executable:
                symbols.add_function(name, place)
            elif segment.writable and not name.startswith("__"):
                exported = symbols.add_variable(name, place)
                linked.variables[name] = StoredVariable(exported, np.dtype(np.uint8), symbol.size)
    if entries := b"".join(_relocations(library, base)):
        elf.add_relocations(entries)
    return linked


def _relocations(library: CodeObject, base: int) -> list[bytes]:
    """Make each pointer relative to the base, since a probe refers only to its own library."""
    entries = []
    for each in library.relocations:
        if each.symbol and each.symbol_address is None and not each.weak:
            raise CodeObjectError(
                f"{library.origin}: a probe cannot import {each.symbol}; define it there, or"
                " keep its address in a variable of the tool's"
            )
        if each.kind not in ("R_AMDGPU_RELATIVE64", "R_AMDGPU_ABS64"):
            raise CodeObjectError(f"{library.origin}: an {each.kind} cannot be linked")
        if (target := target_of(each)) is not None:  # or it is weak and undefined, and stays null
            entry = base + each.address, R_AMDGPU_RELATIVE64, 0, base + target
            entries.append(RELOCATION.pack(*entry))
    return entries
