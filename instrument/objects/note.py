"""Writes and reads the note in which an instrumented object says what was done to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import msgpack
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from gcnsim.codeobject import CodeObject, Descriptor, KernelInfo
from gcnsim.codeobject.instrumentation import (
    OWNER,
    TYPE,
    VERSION,
    NoteRecord,
    Span,
    kernel_map,
    kernel_records,
)
from gcnsim.errors import CodeObjectError
from instrument.objects.elf import pack_note
from instrument.snippets.values import array_shape

SECTION = ".note.gcnsim"


class StoredVariable(NamedTuple):
    """A device variable, as the note records it."""

    symbol: str
    dtype: np.dtype[np.generic]
    length: int


@dataclass(frozen=True)
class KernelNote:
    """What one tool did to one kernel. docs/formats.md describes the fields."""

    original_entry: int
    original_descriptor: bytes
    spans: Sequence[Span]
    functions: Sequence[tuple[int, int]]  # the address of each callee's copy, and its old one
    scratch_shift: int
    steady_flat_scratch: bool
    variables: Mapping[str, StoredVariable]  # by the name that the tool knows
    facts: Any

    def descriptor_of(self, kernel: KernelInfo) -> Descriptor:
        """Return the descriptor that the kernel had before this tool."""
        if len(self.original_descriptor) != len(kernel.descriptor.data):
            raise CodeObjectError(f"corrupt instrumentation note: {kernel.name} has no descriptor")
        return Descriptor(self.original_descriptor, kernel.descriptor.target)


def pack(tool: str, kernels: Mapping[str, KernelNote]) -> bytes:
    def plain(note: KernelNote) -> dict[str, Any]:
        variables = {
            name: {"symbol": symbol, "type": dtype_to_descr(dtype), "length": length}
            for name, (symbol, dtype, length) in note.variables.items()
        }
        return vars(note) | {"variables": variables}

    records = {name: plain(note) for name, note in kernels.items()}
    document = {"version": VERSION, "tool": tool, "kernels": records}
    try:
        msgpack.unpackb(packed := msgpack.packb(document), strict_map_key=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise CodeObjectError(
            f"what {tool} returns must be plain data, as for JSON: {error}"
        ) from None
    return pack_note(OWNER, TYPE, packed)


@lru_cache(4)  # a library's note is large, and each of its kernels asks for it
def read(code: CodeObject) -> dict[str, list[tuple[str, KernelNote]]]:
    """Return each kernel's notes with the names of their tools, oldest first."""
    return {
        name: [(tool, _kernel(code, record)) for tool, record in records if tool]
        for name, records in kernel_records(code).items()
        if any(tool for tool, _ in records)
    }


def _kernel(code: CodeObject, record: NoteRecord) -> KernelNote:
    addresses, variables = kernel_map(record), record.child("variables")
    return KernelNote(
        original_entry=addresses.original_entry,
        original_descriptor=record.get("original_descriptor", bytes),
        spans=addresses.spans,
        functions=record.rows("functions", 2),
        scratch_shift=addresses.scratch_shift,
        steady_flat_scratch=record.get("steady_flat_scratch", bool, False),
        variables={name: _stored(code, variables.child(name)) for name in variables.entries},
        facts=record.entries.get("facts"),
    )


def _stored(code: CodeObject, record: NoteRecord) -> StoredVariable:
    try:
        shape = array_shape(descr_to_dtype(record.entries["type"]), record.get("length", int))
    except (LookupError, TypeError, ValueError) as error:
        raise CodeObjectError(f"{code.origin}: corrupt instrumentation note: {error!r}") from None
    return StoredVariable(record.get("symbol", str), *shape)
