"""The section in which an object that gcnsim compiled keeps its kernels' parameter types.

docs/formats.md specifies the format. Files that have been written must open for ever.
"""

from collections.abc import Mapping, Sequence

import msgpack

from gcnsim.codeobject import elf as e
from gcnsim.codeobject.record import Record
from gcnsim.codeobject.region import FileRegion

Signature = Sequence[str | None]  # each parameter's type, as `parse_type` reads it, if it is known

SECTION = ".gcnsim.signatures"
VERSION = 1


def with_signatures(elf: e.Elf, signatures: Mapping[str, Signature]) -> bytes:
    """Return the file with the section added. It is not loaded, so no address changes."""
    kernels = {name: [each or "" for each in types] for name, types in signatures.items()}
    return elf.with_section(SECTION, msgpack.packb({"version": VERSION, "kernels": kernels}))


def read_signatures(elf: e.Elf) -> dict[str, Signature]:
    """Return them by kernel."""
    section = elf.section_named(SECTION)
    return _unpack(elf.contents(section)) if section else {}


def _unpack(contents: FileRegion) -> dict[str, Signature]:
    try:
        document = Record(msgpack.unpackb(contents.view), contents)
    except (ValueError, msgpack.UnpackException) as error:
        raise contents.error(f"corrupt {SECTION} section: {error}") from None
    if (version := document.get("version", int)) != VERSION:
        raise contents.error(
            f"its {SECTION} section has format version {version}, and this release reads only"
            f" version {VERSION}"
        )
    kernels = Record(document.get("kernels", dict), contents)
    return {name: [each or None for each in kernels.list_of(name, str)] for name in kernels.entries}
