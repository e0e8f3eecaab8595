"""Reads the types of each function's parameters from DWARF."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from elftools.dwarf.die import DIE
from elftools.dwarf.enums import ENUM_DW_ATE

from gcnsim.codeobject import elf as e
from gcnsim.codeobject.dwarf.lines import debug_sections, dwarf_of
from gcnsim.codeobject.dwarf.type_names import type_name
from gcnsim.codeobject.layout import ImageLayout
from gcnsim.codeobject.parameters.signature_section import Signature

_ENCODINGS = {number: name for name, number in ENUM_DW_ATE.items()}


def read_dwarf_signatures(elf: e.Elf, layout: ImageLayout) -> dict[str, Signature]:
    """Return the parameter types of each function that has code, by symbol name."""
    sections = dict(debug_sections(elf, layout))
    try:
        return {
            function.symbol: [type_name(each.base) for each in function.parameters()]
            for unit in dwarf_of(sections).iter_CUs()
            for function in map(_Die, unit.iter_DIEs())
            if function.tag == "DW_TAG_subprogram" and "DW_AT_low_pc" in function.die.attributes
        }
    except Exception as error:  # pyelftools has no one type for the ways that DWARF is corrupt
        raise elf.file.error(f"corrupt DWARF: {error!r}") from None


@dataclass(frozen=True)
class _Die:
    """A debugging information entry, with the attributes that it inherits from its declaration."""

    die: DIE

    @property
    def tag(self) -> str:
        return str(self.die.tag)

    @property
    def name(self) -> str:
        return str(self.value("DW_AT_name", b""), errors="replace")

    @property
    def symbol(self) -> str:
        return str(self.value("DW_AT_linkage_name", b""), errors="replace") or self.name

    @property
    def size(self) -> int:
        """The size in bytes. A vector states only its length, in a child."""
        if stated := self.value("DW_AT_byte_size", 0):
            return int(stated)
        size = self.base.size if self.base else 0
        for child in self._children("DW_TAG_subrange_type"):
            size *= int(child.value("DW_AT_count", 0))
        return size

    @property
    def encoding(self) -> str:
        return _ENCODINGS.get(self.value("DW_AT_encoding", 0), "")

    @property
    def is_vector(self) -> bool:
        return "DW_AT_GNU_vector" in self.die.attributes

    @property
    def base(self) -> "_Die | None":
        holder = self.holder("DW_AT_type")
        return _Die(holder.get_DIE_from_attribute("DW_AT_type")) if holder else None

    def parameters(self) -> Iterator["_Die"]:
        return self._children("DW_TAG_formal_parameter")

    def _children(self, tag: str) -> Iterator["_Die"]:
        end = self.die.offset
        for child in self.die.iter_children():
            if child.offset <= end:
                raise ValueError("an entry's sibling lies before it")
            end = child.offset
            if child.tag == tag:
                yield _Die(child)

    def value(self, attribute: str, default: Any) -> Any:
        holder = self.holder(attribute)
        return holder.attributes[attribute].value if holder else default

    def holder(self, attribute: str) -> DIE | None:
        if attribute in self.die.attributes:
            return self.die
        for link in ("DW_AT_abstract_origin", "DW_AT_specification"):
            if link in self.die.attributes:
                return _Die(self.die.get_DIE_from_attribute(link)).holder(attribute)
        return None
