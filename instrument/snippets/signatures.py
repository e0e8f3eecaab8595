"""Reads the signature of a compiled probe from its DWARF."""

from collections.abc import Iterator
from io import BytesIO
from typing import TYPE_CHECKING, NamedTuple

from gcnsim.codeobject import CodeObject
from gcnsim.errors import CodeObjectError

if TYPE_CHECKING:
    from elftools.dwarf.die import DIE

_DW_ATE_BOOLEAN, _DW_ATE_FLOAT, _DW_ATE_SIGNED = 2, 4, (5, 6)
_POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type")
_NUMBERS = ("DW_TAG_base_type", "DW_TAG_enumeration_type")
_ALIASES = ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type")


class Parameter(NamedTuple):
    """The type of a probe's parameter or result. Its size is in bytes."""

    size: int
    is_float: bool = False
    is_signed: bool = False
    is_bool: bool = False

    @property
    def dwords(self) -> int:
        return -(-self.size // 4)


class Signature(NamedTuple):
    """The types that a probe takes and returns."""

    parameters: list[Parameter]
    result: Parameter | None


def signature_of(code: CodeObject, name: str, has_address_spaces: bool) -> Signature | None:
    """Return a function's signature, or None if it was written in assembly."""
    for function in _functions(code):
        if function.attributes["DW_AT_low_pc"].value == code.symbols[name].address:
            formal = (d for d in function.iter_children() if d.tag == "DW_TAG_formal_parameter")
            result, *rest = (_parameter(d, name, has_address_spaces) for d in (function, *formal))
            return Signature([each for each in rest if each], result)
    return None


def _functions(code: CodeObject) -> Iterator["DIE"]:
    from elftools.elf.elffile import ELFFile  # slow to import

    file = ELFFile(BytesIO(code.data))
    for unit in file.get_dwarf_info().iter_CUs() if file.has_dwarf_info(strict=True) else ():
        for entry in unit.iter_DIEs():
            if entry.tag == "DW_TAG_subprogram" and "DW_AT_low_pc" in entry.attributes:
                yield entry


def _type_of(entry: "DIE") -> "DIE | None":
    for link in ("DW_AT_abstract_origin", "DW_AT_specification", "DW_AT_type"):
        if link in entry.attributes:
            found = entry.get_DIE_from_attribute(link)
            return found if link == "DW_AT_type" and found.tag not in _ALIASES else _type_of(found)
    return None


def _parameter(entry: "DIE", function: str, has_address_spaces: bool) -> Parameter | None:
    if (kind := _type_of(entry)) is None:
        return None
    if kind.tag == "DW_TAG_enumeration_type":
        kind = _type_of(kind) or kind
    attributes = {name: attribute.value for name, attribute in kind.attributes.items()}
    if kind.tag in _POINTERS and not (has_address_spaces and "DW_AT_address_class" in attributes):
        return Parameter(8)
    if kind.tag in _NUMBERS and attributes["DW_AT_byte_size"] <= 8:
        encoding = attributes.get("DW_AT_encoding")
        traits = encoding == _DW_ATE_FLOAT, encoding in _DW_ATE_SIGNED, encoding == _DW_ATE_BOOLEAN
        return Parameter(attributes["DW_AT_byte_size"], *traits)
    raise CodeObjectError(
        f"the probe {function} may take and return only numbers, and pointers to global memory"
    )
