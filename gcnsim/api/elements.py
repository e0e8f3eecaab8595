"""Decides which arrays a pointer of some type may be given."""

import functools
from typing import Any

import numpy as np

from gcnsim.codeobject.parameters.types import ParameterType

_16_BIT_FLOATS = ("float16", "bfloat16")


def element_name(wanted: ParameterType) -> str:
    """Return NumPy's name for the type's elements."""
    if wanted.kind == "bool":
        return "bool"
    stem = {"signed": "int", "integer": "int", "unsigned": "uint"}.get(wanted.kind, wanted.kind)
    return f"{stem}{8 * wanted.size}"


@functools.lru_cache(1 << 8)
def holds(dtype: np.dtype[Any], wanted: ParameterType) -> bool:
    """Say whether values of a dtype mean the same to a kernel that takes them for that type."""
    if wanted.kind in ("float", "bfloat"):
        pairs = f"complex{16 * wanted.size}"
        bits = "uint16" if wanted.size == 2 else None
        return dtype.name in (element_name(wanted), pairs, bits)
    if dtype.name in _16_BIT_FLOATS:  # which kernels keep in an unsigned short
        return (wanted.kind, wanted.size) == ("unsigned", 2)
    return dtype.kind in "iub" and dtype.itemsize == wanted.size


def verify_elements(array: np.ndarray, given: object, name: str, wanted: ParameterType) -> None:
    """Raise `ValueError`, with the rest of a sentence, for an array of another type."""
    dtype = array.dtype
    is_raw = dtype.type in (np.uint8, np.void, np.bytes_)
    if is_raw or wanted.kind == "opaque":
        return
    # NumPy lacks bfloat16, so another library's comes as uint16, which would pass for a half.
    is_disguised = given is not array and "bfloat16" in str(getattr(given, "dtype", ""))
    if not holds(dtype, wanted) or (is_disguised and wanted.kind == "float"):
        raise ValueError(
            f"has the type {name}: give an array of {element_name(wanted)},"
            f" not {'bfloat16' if is_disguised else dtype}"
        )
