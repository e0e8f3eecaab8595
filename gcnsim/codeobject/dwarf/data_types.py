"""The layout of a type of the source, with every typedef and qualifier resolved."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gcnsim.codeobject.dwarf.entries import Entry
from gcnsim.codeobject.dwarf.type_names import ALIASES, POINTERS, STRUCTURES

Form = Literal[
    "signed", "unsigned", "float", "bfloat", "bool", "pointer", "array", "structure", "opaque"
]
PointerSpace = Literal["flat", "lds", "scratch"]
_FORMS: dict[str, Form] = {
    "DW_ATE_boolean": "bool",
    "DW_ATE_float": "float",
    **dict.fromkeys(["DW_ATE_signed", "DW_ATE_signed_char"], "signed"),
    **dict.fromkeys(["DW_ATE_unsigned", "DW_ATE_unsigned_char", "DW_ATE_UTF"], "unsigned"),
}
# Version 22 of clang renumbered the address spaces, and gave scratch's old number to flat.
_SPACES: dict[int, PointerSpace] = {2: "lds", 3: "lds", 5: "scratch"}
_OLD_SCRATCH, _RENUMBERED = 1, 22


class Member(NamedTuple):
    """A member of a structure or a union."""

    name: str
    type: "DataType"
    offset: int
    bits: range | None = None  # of a bit field, from `offset` on


@dataclass(frozen=True, eq=False)
class DataType:
    """A type. An opaque one, such as void or a function, has bytes but no values."""

    form: Form
    size: int
    name: str = ""
    members: tuple[Member, ...] = ()
    enumerators: Mapping[int, str] = field(default_factory=dict)
    count: int = 0  # of an array's elements
    is_vector: bool = False
    is_reference: bool = False
    space: PointerSpace = "flat"
    find_element: Callable[[], "DataType"] = lambda: VOID  # late, as a type may point at itself

    @functools.cached_property
    def element(self) -> "DataType":
        """What an array holds, or a pointer points at."""
        return self.find_element()

    @property
    def extents(self) -> str:
        """An array's lengths, as "[4][8]"."""
        is_array = self.form == "array" and not self.is_vector
        return f"[{self.count}]{self.element.extents}" if is_array else ""

    def subscripts(self, offset: int) -> str:
        """Name what lies so many bytes into it, as "[3][1].x". The first index may be too large."""
        if self.form == "array" and self.element.size and not self.is_vector:
            index, within = divmod(offset, self.element.size)
            return f"[{index}]{self.element.subscripts(within)}"
        for name, inner, start, _ in self.members:
            if 0 <= offset - start < inner.size:
                return f".{name}{inner.subscripts(offset - start)}"
        return ""


VOID: DataType = DataType("opaque", 0, "void")


def array_of(element: DataType, count: int, is_vector: bool = False) -> DataType:
    room = 4 if is_vector and count == 3 else count
    size = room * element.size
    return DataType("array", size, count=count, is_vector=is_vector, find_element=lambda: element)


def pointer_to(element: DataType) -> DataType:
    return DataType("pointer", 8, find_element=lambda: element)


class TypeReader:
    """Turns entries into types, each once."""

    def __init__(self, reading: Callable[[], AbstractContextManager[None]]) -> None:
        self._reading, self.type_of = reading, functools.cache(self._read)

    def _read(self, entry: Entry | None) -> DataType:
        if entry is None:
            return VOID
        if entry.tag in ALIASES:
            return self.type_of(entry.base)
        if entry.tag in POINTERS:
            return self._pointer(entry)
        if entry.tag in STRUCTURES:
            return DataType("structure", entry.size, entry.name, tuple(self._members(entry)))
        if entry.tag == "DW_TAG_array_type":
            found = self.type_of(entry.base)
            for extent in reversed([*entry.children("DW_TAG_subrange_type")]):
                count = extent.die.attributes.get("DW_AT_count")
                is_fixed = count and "ref" not in count.form
                found = array_of(found, count.value if count and is_fixed else 0, entry.is_vector)
            return found
        if entry.tag == "DW_TAG_enumeration_type":
            names = {each.value("DW_AT_const_value", 0): each.name for each in entry.children()}
            form = self.type_of(entry.base).form if entry.base else "signed"
            return DataType(form, entry.size, entry.name, enumerators=names)
        form = "bfloat" if entry.name == "__bf16" else _FORMS.get(entry.encoding, "opaque")
        return DataType(form if entry.size in (1, 2, 4, 8) else "opaque", entry.size, entry.name)

    def _pointer(self, entry: Entry) -> DataType:
        def find_element() -> DataType:
            with self._reading():
                return self.type_of(entry.base)

        number = entry.value("DW_AT_address_class", 0)
        producer = entry.unit.value("DW_AT_producer", b"")
        version = re.search(rb"(?<!AMD )clang version (\d+)", producer)
        is_old = version and int(version[1]) < _RENUMBERED
        space = "scratch" if is_old and number == _OLD_SCRATCH else _SPACES.get(number, "flat")
        return DataType(
            "pointer",
            8 if space == "flat" else 4,
            is_reference=entry.tag != "DW_TAG_pointer_type",
            space=space,
            find_element=find_element,
        )

    def _members(self, entry: Entry) -> Iterator[Member]:
        """Yield the members, with those of base classes and of unnamed unions among them."""
        for each in entry.children("DW_TAG_member", "DW_TAG_inheritance"):
            offset, inner = each.value("DW_AT_data_member_location", 0), self.type_of(each.base)
            if each.holder("DW_AT_declaration") or not isinstance(offset, int):  # static; virtual
                continue
            if width := each.value("DW_AT_bit_size", 0):
                from_top = 8 * inner.size - each.value("DW_AT_bit_offset", 0) - width
                offset, bit = divmod(each.value("DW_AT_data_bit_offset", 8 * offset + from_top), 8)
                yield Member(each.name, inner, offset, range(bit, bit + width))
            elif each.name:
                yield Member(each.name, inner, offset)
            else:
                yield from (own._replace(offset=offset + own.offset) for own in inner.members)
