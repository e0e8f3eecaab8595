"""Puts the image of compiled probes into a code object."""

from typing import NamedTuple

import numpy as np

from gcnsim.analysis.program import target_of
from gcnsim.codeobject import elf as e
from gcnsim.errors import CodeObjectError
from instrument.objects.elf import RELOCATION, ElfEditor
from instrument.objects.note import Stored
from instrument.objects.symbol_tables import Place, Symbols
from instrument.snippets.probes import Library

_R_AMDGPU_RELATIVE64 = 13


class Linked(NamedTuple):
    base: int
    variables: dict[str, Stored]


def link(elf: ElfEditor, symbols: Symbols, library: Library) -> Linked:
    """Its segments keep their distances, which its code relies on."""
    code, base = library.code, elf.next_page
    linked = Linked(base, {})
    for segment in code.segments:
        flags = e.SHF_WRITE * segment.writable | e.SHF_EXECINSTR * segment.executable
        kind = "text" if segment.executable else "data" if segment.writable else "rodata"
        address, data = base + segment.address, bytes(segment.data)
        section = elf.add_segment(f".{kind}.probes", flags, address, segment.size, data)
        for name, symbol in code.symbols.items():
            if not symbol.size or not segment.address <= symbol.address < segment.end:
                continue
            place = Place(section, base + symbol.address, symbol.size)
            if segment.executable:
                symbols.add_function(name, place)
            elif segment.writable and not name.startswith("__"):
                exported = symbols.add_variable(name, place)
                linked.variables[name] = Stored(exported, np.dtype(np.uint8), symbol.size)
    if entries := b"".join(_relocations(library, base)):
        elf.add_relocations(entries)
    return linked


def _relocations(library: Library, base: int) -> list[bytes]:
    """A probe refers only to what is its own, so each pointer is a distance from the base."""
    entries = []
    for each in library.code.relocations:
        if each.kind not in ("R_AMDGPU_RELATIVE64", "R_AMDGPU_ABS64"):
            raise CodeObjectError(f"{library.code.origin}: an {each.kind} cannot be linked")
        if (target := target_of(each)) is not None:  # or it is weak and undefined, and stays null
            entry = base + each.address, _R_AMDGPU_RELATIVE64, 0, base + target
            entries.append(RELOCATION.pack(*entry))
    return entries
