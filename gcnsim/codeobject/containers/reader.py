"""Opens a file of any supported kind, and finds the code objects in it."""

import mmap
import stat
from collections.abc import Iterator
from pathlib import Path
from struct import Struct

from gcnsim.codeobject import elf as e
from gcnsim.codeobject.codeobject import CodeObject
from gcnsim.codeobject.compression import Allowance
from gcnsim.codeobject.containers import bundles
from gcnsim.codeobject.region import FileRegion, align_up
from gcnsim.errors import CodeObjectError

# A mapped file changes under its reader when it is overwritten, so only large ones are mapped.
MAP_THRESHOLD = 64 << 20

_ARCHIVE_MAGIC = b"!<arch>\n"
_ARCHIVE_MEMBER = Struct("48x10s2x")


def read(source: Path | bytes) -> list[CodeObject]:
    """Return every AMDGPU code object in a file, in file order. There is at least one."""
    file = open_file(source)
    allowance = Allowance(file)
    if file.startswith(e.MAGIC):
        objects = list(_in_elf(file, allowance))
    elif file.startswith(bundles.MAGIC) or file.startswith(bundles.COMPRESSED_MAGIC):
        objects = list(bundles.unbundle(file, allowance))
    elif file.startswith(_ARCHIVE_MAGIC):
        objects = list(_in_archive(file, allowance))
    else:
        bundles.refuse_bitcode(file)
        found = f"it begins {bytes(file.view[:8])!r}" if file else "it is empty"
        raise file.error(f"not a code object, offload bundle or host binary: {found}")
    if not objects:
        raise file.error("it holds no AMDGPU code object")
    return objects


def open_file(source: Path | bytes) -> FileRegion:
    if not isinstance(source, Path):
        return FileRegion(memoryview(bytes(source)), "<bytes>")
    try:
        status = source.stat()
        if not stat.S_ISREG(status.st_mode):
            raise CodeObjectError(f"{source}: not a regular file")
        if status.st_size < MAP_THRESHOLD:
            return FileRegion(memoryview(source.read_bytes()), str(source))
        with source.open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return FileRegion(memoryview(mapped), str(source))
    except OSError as error:
        raise CodeObjectError(f"{source}: {error.strerror}") from None
    except ValueError as error:
        raise CodeObjectError(f"{str(source)!r} is no file name: {error}") from None


def _in_elf(file: FileRegion, allowance: Allowance) -> Iterator[CodeObject]:
    elf = e.Elf(file)
    if elf.header.machine == e.EM_AMDGPU:
        yield CodeObject(file.view, file.origin)
        return
    for section in elf.sections:
        name = elf.name(section)
        entry_id = name.removeprefix(bundles.MAGIC.decode())
        if name == ".hip_fatbin":
            yield from bundles.unbundle(elf.contents(section), allowance)
        elif entry_id != name and (target := bundles.target_id(entry_id)) is not None:
            yield bundles.code_object(elf.contents(section).called(f"{file.origin} ({target})"))


def _in_archive(file: FileRegion, allowance: Allowance) -> Iterator[CodeObject]:
    position = len(_ARCHIVE_MAGIC)
    while position < len(file):
        (size,) = file.unpack(_ARCHIVE_MEMBER, position, "an archive member's header")
        if not size.strip().isdigit():
            raise file.error(f"corrupt: the archive member at offset {position:,} has no size")
        start = position + _ARCHIVE_MEMBER.size
        member = file.part(start, int(size), "an archive member")
        if member.startswith(e.MAGIC):
            yield from _in_elf(member.called(f"{file.origin} member at {start:#x}"), allowance)
        position = align_up(start + len(member), 2)
