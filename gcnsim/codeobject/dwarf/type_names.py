"""Names the types that debug information describes, with every typedef and enum resolved."""

from typing import Protocol

from gcnsim.codeobject.parameters.types import Kind, name_of, parse_type

_KINDS: dict[str, Kind] = {
    "DW_ATE_boolean": "bool",
    "DW_ATE_float": "float",
    "DW_ATE_signed": "signed",
    "DW_ATE_signed_char": "signed",
    "DW_ATE_unsigned": "unsigned",
    "DW_ATE_unsigned_char": "unsigned",
    "DW_ATE_UTF": "unsigned",
}
POINTERS = ("DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type")
STRUCTURES = ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type")
ALIASES = (
    *("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type"),
    "DW_TAG_atomic_type",
)


class DebugType(Protocol):
    """A type in DWARF or in LLVM's debug metadata, which use the same tags and encodings."""

    @property
    def tag(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def encoding(self) -> str: ...
    @property
    def is_vector(self) -> bool: ...
    @property
    def base(self) -> "DebugType | None": ...


def type_name(entry: DebugType | None) -> str | None:
    """Return a name that `parse_type` reads, or None for a type that it has no name for."""
    if entry is None:
        return "void"
    if entry.tag in ALIASES:
        return type_name(entry.base)
    if entry.tag in POINTERS:
        return f"{type_name(entry.base) or 'void'}*"
    if entry.tag in STRUCTURES:  # HIP's vectors and 16-bit floats are structures
        is_numeric = parse_type(entry.name) and entry.name.startswith(("HIP_", "hip_", "__"))
        return entry.name if is_numeric else f"struct {entry.name or '(unnamed)'}"
    if entry.tag == "DW_TAG_enumeration_type":
        return type_name(entry.base) if entry.base else name_of("integer", entry.size)
    if entry.tag == "DW_TAG_array_type":
        return _array_name(entry)
    return _number_name(entry)


def _array_name(entry: DebugType) -> str | None:
    """Name a vector. Any other array is only ever pointed at, so its element's name serves."""
    name = type_name(entry.base)
    element = parse_type(name)
    if not entry.is_vector or not element or not element.size:
        return name
    count = entry.size // element.size
    return f"{name}{count}" if count in (2, 4, 8, 16) else f"<{count} x {name}>"


def _number_name(entry: DebugType) -> str | None:
    if entry.name in ("__bf16", "signed char"):  # which encoding and size do not tell apart
        return entry.name
    if entry.encoding == "DW_ATE_complex_float":
        return f"{name_of('float', entry.size // 2)} complex"
    return name_of(_KINDS[entry.encoding], entry.size) if entry.encoding in _KINDS else None
