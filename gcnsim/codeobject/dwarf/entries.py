"""Reads the attributes, the children and the code of a debugging information entry."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from elftools.dwarf.die import DIE
from elftools.dwarf.enums import ENUM_DW_ATE

from gcnsim.codeobject.elf import Elf

_ENCODINGS = {number: name for name, number in ENUM_DW_ATE.items()}


@contextmanager
def reading(elf: Elf, what: str = "DWARF") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # pyelftools has no one type for the ways that DWARF is corrupt
        raise elf.file.error(f"corrupt {what}: {error!r}") from None


@dataclass(frozen=True)
class Entry:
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
        for child in self.children("DW_TAG_subrange_type"):
            size *= int(child.value("DW_AT_count", 0))
        return size

    @property
    def encoding(self) -> str:
        return _ENCODINGS.get(self.value("DW_AT_encoding", 0), "")

    @property
    def is_vector(self) -> bool:
        return "DW_AT_GNU_vector" in self.die.attributes

    @property
    def base(self) -> "Entry | None":
        holder = self.holder("DW_AT_type")
        return Entry(holder.get_DIE_from_attribute("DW_AT_type")) if holder else None

    @property
    def unit(self) -> "Entry":
        """The entry of its compilation unit."""
        return Entry(self.die.cu.get_top_DIE())

    def parameters(self) -> Iterator["Entry"]:
        return self.children("DW_TAG_formal_parameter")

    def children(self, *tags: str) -> Iterator["Entry"]:
        end = self.die.offset
        for child in self.die.iter_children():
            if child.offset <= end:
                raise ValueError("an entry's sibling lies before it")
            end = child.offset
            if child.tag in tags or not tags:
                yield Entry(child)

    def value(self, attribute: str, default: Any) -> Any:
        holder = self.holder(attribute)
        return holder.attributes[attribute].value if holder else default

    def holder(self, attribute: str) -> DIE | None:
        if attribute in self.die.attributes:
            return self.die
        for link in ("DW_AT_abstract_origin", "DW_AT_specification"):
            if link in self.die.attributes:
                return Entry(self.die.get_DIE_from_attribute(link)).holder(attribute)
        return None

    def code(self) -> Iterator[range]:
        """Yield the addresses of its instructions."""
        attributes, unit = self.die.attributes, self.die.cu
        if end := attributes.get("DW_AT_high_pc"):
            start = attributes["DW_AT_low_pc"].value
            yield range(start, end.value + (0 if end.form.startswith("DW_FORM_addr") else start))
        elif ranges := attributes.get("DW_AT_ranges"):
            lists: Any = unit.dwarfinfo.range_lists()
            for span, _ in self.spans(lists.get_range_list_at_offset(ranges.value, unit)):
                yield span

    def spans(self, items: list[Any]) -> Iterator[tuple[range, Any]]:
        """Give each item of a list of ranges or of locations its addresses."""
        base = self.unit.value("DW_AT_low_pc", 0)
        for each in items:
            if hasattr(each, "base_address"):
                base = each.base_address
            else:
                origin = 0 if each.is_absolute else base
                yield range(origin + each.begin_offset, origin + each.end_offset), each
