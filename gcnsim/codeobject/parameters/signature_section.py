"""The section in which an object that gcnsim compiled keeps its kernels' parameter types.

docs/formats.md specifies the format. Files that have been written must open for ever.
"""

from collections.abc import Mapping, Sequence

import msgpack

from gcnsim.codeobject import elf as e
from gcnsim.codeobject.record import Record

Signature = Sequence[str | None]  # each parameter's type, as `parse_type` reads it, if it is known

SECTION = ".gcnsim.signatures"
VERSION = 1


def with_signatures(elf: e.Elf, signatures: Mapping[str, Signature]) -> bytes:
    """Return the file with the section added. It is not loaded, so no address changes."""
    kernels = {name: [each or "" for each in types] for name, types in signatures.items()}
    return elf.with_section(SECTION, msgpack.packb({"version": VERSION, "kernels": kernels}))


def read_signatures(elf: e.Elf) -> dict[str, Signature]:
    """Return the signatures in the file's section, by kernel name."""
    if not (section := elf.section_named(SECTION)):
        return {}
    kernels = Record.unpack(elf.contents(section), f"{SECTION} section", VERSION).child("kernels")
    return {name: [each or None for each in kernels.list_of(name, str)] for name in kernels.entries}
