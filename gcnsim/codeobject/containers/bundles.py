"""Reads clang's offload bundles, which hold a code object for each of several targets."""

import hashlib
import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import pairwise
from struct import Struct
from typing import NamedTuple

from gcnsim.codeobject.codeobject import CodeObject
from gcnsim.codeobject.compression import Allowance, inflate
from gcnsim.codeobject.region import FileRegion
from gcnsim.codeobject.target import Target

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC = b"CCOB"
BITCODE_MAGIC = b"BC\xc0\xde"
MAX_DIRECTORY_SIZE = 1 << 16

_COUNT = Struct("<Q")
_ENTRY = Struct("<QQQ")
_COMPRESSED_PREFIX = Struct("<4xHH")
# Each version's header has the total size (from 2 on), the decompressed size, and half an MD5 hash.
_COMPRESSED_HEADERS = {1: Struct("<8xI8s"), 2: Struct("<8xII8s"), 3: Struct("<8xQQ8s")}
_COMPRESSION_METHODS = {0: "zlib", 1: "zstd"}
_AMDGPU_ENTRY_ID = re.compile(r"\w+-amdgcn-amd-amdhsa-*(?:unknown-*)?(.*)")
_NOT_PADDING = re.compile(rb"[^\0]")


class _BundleEntry(NamedTuple):
    id: str
    offset: int
    size: int


def target_id(entry_id: str) -> str | None:
    """Return the target id that ends a bundle entry's id, or None for the host's entry."""
    match = _AMDGPU_ENTRY_ID.fullmatch(entry_id)
    return match[1] if match else None


def refuse_bitcode(contents: FileRegion) -> None:
    if contents.startswith(BITCODE_MAGIC):
        raise contents.error(
            "it holds LLVM bitcode, not machine code: link it first (-fgpu-rdc),"
            " or compile it by loading it as a .bc file"
        )


def code_object(contents: FileRegion) -> CodeObject:
    refuse_bitcode(contents)
    return CodeObject(contents.view, contents.origin, bundled=True)


def unbundle(region: FileRegion, allowance: Allowance) -> Iterator[CodeObject]:
    """Yield the code objects of consecutive bundles, which may have zeros between them."""
    rest = region
    number = 0
    while start := _NOT_PADDING.search(rest.view):
        number += 1
        rest = rest.after(start.start()).called(f"{region.origin} bundle {number}")
        is_compressed = rest.startswith(COMPRESSED_MAGIC)
        objects, size = _read_compressed(rest, allowance) if is_compressed else _read_plain(rest)
        yield from objects
        rest = rest.after(size)


def _directory(bundle: FileRegion) -> tuple[list[_BundleEntry], int]:
    """Return a bundle's entries, and the offset at which the list of them ends."""
    if not bundle.startswith(MAGIC):
        raise bundle.error("corrupt: it does not begin as an offload bundle does")
    what = "the bundle's directory"
    (count,) = bundle.unpack(_COUNT, len(MAGIC), what)
    position = len(MAGIC) + _COUNT.size
    entries = []
    for _ in range(count):
        offset, size, id_size = bundle.unpack(_ENTRY, position, what)
        position += _ENTRY.size + id_size
        if position > MAX_DIRECTORY_SIZE:
            raise bundle.error(f"corrupt: {what} is past the limit of {MAX_DIRECTORY_SIZE:,} bytes")
        entry_id = bundle.part(position - id_size, id_size, what).view
        entries.append(_BundleEntry(str(entry_id, "ascii", "replace"), offset, size))
    spans = sorted((entry.offset, entry.offset + entry.size) for entry in entries if entry.size)
    if any(start < end for (_, end), (start, _) in pairwise(spans)):
        raise bundle.error("corrupt: two of the bundle's entries overlap")
    return entries, position


def _read_plain(bundle: FileRegion) -> tuple[list[CodeObject], int]:
    entries, end = _directory(bundle)
    objects = []
    for entry in entries:
        contents = bundle.part(entry.offset, entry.size, f"entry {entry.id}")
        end = max(end, entry.offset + entry.size)
        if contents and (target := target_id(entry.id)) is not None:
            objects.append(code_object(contents.called(f"{bundle.origin} ({target})")))
    return objects, end


def _read_compressed(bundle: FileRegion, allowance: Allowance) -> tuple[list[CodeObject], int]:
    what = "the compressed bundle's header"
    version, method_number = bundle.unpack(_COMPRESSED_PREFIX, 0, what)
    if version not in _COMPRESSED_HEADERS:
        raise bundle.error(f"compressed bundle version {version} is not supported; 1 to 3 are")
    header = _COMPRESSED_HEADERS[version]
    method = _COMPRESSION_METHODS.get(method_number, str(method_number))
    *total, size, digest = bundle.unpack(header, 0, what)
    allowance.spend(size)
    # Version 1 does not say where it ends, so only decompressing it can tell.
    packed_size = (
        total[0] - header.size if total else inflate(bundle.after(header.size), method, size)[1]
    )
    packed = bundle.part(header.size, packed_size, "the compressed bundle")

    def extract(entry: _BundleEntry) -> FileRegion:
        data, _ = inflate(packed, method, size)
        if hashlib.md5(data, usedforsecurity=False).digest()[:8] != digest:
            raise bundle.error("corrupt: the decompressed bundle does not match its hash")
        return FileRegion(memoryview(data), bundle.origin).part(entry.offset, entry.size, entry.id)

    beginning, _ = inflate(packed, method, size, enough=MAX_DIRECTORY_SIZE)
    entries, _ = _directory(FileRegion(memoryview(beginning), bundle.origin))
    objects: list[CodeObject] = [
        _CompressedObject(f"{bundle.origin} ({target})", target, partial(extract, entry))
        for entry in entries
        if entry.size and (target := target_id(entry.id)) is not None
    ]
    return objects, header.size + packed_size


class _CompressedObject(CodeObject):
    """A code object that stays compressed until it is used. The directory gives its target."""

    def __init__(self, origin: str, target: str, extract: Callable[[], FileRegion]) -> None:
        super().__init__(b"", origin, bundled=True)
        if target:
            self.target = Target.parse(target)
        self._extract = extract

    @cached_property
    def data(self) -> bytes:
        contents = self._extract()
        refuse_bitcode(contents)
        return bytes(contents.view)
