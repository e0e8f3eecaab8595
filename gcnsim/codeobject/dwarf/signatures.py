"""Reads the types of each function's parameters from DWARF."""

from gcnsim.codeobject import elf as e
from gcnsim.codeobject.dwarf.entries import Entry, reading
from gcnsim.codeobject.dwarf.lines import debug_sections, dwarf_of
from gcnsim.codeobject.dwarf.type_names import type_name
from gcnsim.codeobject.layout import ImageLayout
from gcnsim.codeobject.parameters.signature_section import Signature


def read_dwarf_signatures(elf: e.Elf, layout: ImageLayout) -> dict[str, Signature]:
    """Return the parameter types of each function that has code, by symbol name."""
    sections = dict(debug_sections(elf, layout))
    with reading(elf):
        return {
            function.symbol: [type_name(each.base) for each in function.parameters()]
            for unit in dwarf_of(sections).iter_CUs()
            for function in map(Entry, unit.iter_DIEs())
            if function.tag == "DW_TAG_subprogram" and "DW_AT_low_pc" in function.die.attributes
        }
