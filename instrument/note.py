"""The note in which an instrumented object says what was done to it.

docs/instrumenting.md specifies the format. Files that have been written must open for ever.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgpack

from gcnsim.codeobject import CodeObject
from gcnsim.codeobject.elf import Elf
from gcnsim.codeobject.metadata import Record
from gcnsim.codeobject.region import Region
from instrument.elf import pack_note
from instrument.layout import Span

SECTION = ".note.gcnsim"
_OWNER, _TYPE = b"gcnsim", 0x494E5354
_VERSION = 1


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
        document = {"version": _VERSION, "tool": self.tool, "kernels": kernels}
        return pack_note(_OWNER, _TYPE, msgpack.packb(document))


def read_note(code: CodeObject) -> Note | None:
    for note in Elf(Region(memoryview(code.data), code.origin)).notes():
        if (note.owner, note.type) == (_OWNER, _TYPE):
            return _unpack(note.contents)
    return None


def _unpack(contents: Region) -> Note:
    try:
        document = Record(msgpack.unpackb(contents.view), contents)
    except (ValueError, msgpack.UnpackException) as error:
        raise contents.error(f"corrupt instrumentation note: {error}") from None
    if (version := document.get("version", int)) != _VERSION:
        raise contents.error(
            f"its instrumentation note has format version {version}, and this release reads only"
            f" version {_VERSION}"
        )
    kernels = document.get("kernels", dict)
    return Note(
        document.get("tool", str), {name: _kernel(each, contents) for name, each in kernels.items()}
    )


def _kernel(entries: object, contents: Region) -> KernelNote:
    record = Record(entries, contents)

    def rows(key: str, width: int) -> list[Any]:
        table = record.get(key, list)
        for row in table:
            if not isinstance(row, list) or [type(value) for value in row] != [int] * width:
                raise contents.error(f"corrupt instrumentation note: {key} holds {row!r:.40}")
        return [tuple(row) for row in table]

    variables = Record(record.get("variables", dict), contents)
    return KernelNote(
        original_entry=record.get("original_entry", int),
        blocks=rows("blocks", 2),
        calls=record.get("calls", int),
        variables={purpose: variables.get(purpose, str) for purpose in variables.entries},
        spans=[Span(*row) for row in rows("spans", 4)],
    )
