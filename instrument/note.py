"""The note in which an instrumented object says what was done to it.

docs/instrumenting.md specifies the format. Files that have been written must open for ever.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import msgpack

from gcnsim.codeobject import CodeObject
from gcnsim.codeobject.instrumentation import (
    OWNER,
    TYPE,
    VERSION,
    NoteRecord,
    Span,
    kernel_map,
    read_document,
)
from instrument.elf import pack_note

SECTION = ".note.gcnsim"


@dataclass(frozen=True)
class KernelNote:
    original_entry: int
    blocks: list[tuple[int, int]]  # each one's original address, and its number of instructions
    calls: int  # call sites, whose callees are not instrumented
    variables: Mapping[str, str]  # the tool's device variables: symbol names, by purpose
    spans: list[Span]


@dataclass(frozen=True)
class Note:
    tool: str
    kernels: Mapping[str, KernelNote]

    def pack(self) -> bytes:
        kernels = {name: vars(kernel) for name, kernel in self.kernels.items()}
        document = {"version": VERSION, "tool": self.tool, "kernels": kernels}
        return pack_note(OWNER, TYPE, msgpack.packb(document))


def read_note(code: CodeObject) -> Note | None:
    if (document := read_document(code)) is None:
        return None
    kernels = document.child("kernels")
    return Note(
        document.get("tool", str), {name: _kernel(kernels.child(name)) for name in kernels.entries}
    )


def _kernel(record: NoteRecord) -> KernelNote:
    addresses, variables = kernel_map(record), record.child("variables")
    return KernelNote(
        original_entry=addresses.original_entry,
        blocks=record.rows("blocks", 2),
        calls=record.get("calls", int),
        variables={purpose: variables.get(purpose, str) for purpose in variables.entries},
        spans=addresses.spans,
    )
