"""Files that no compiler would write."""

import hashlib
import struct
import zlib

import zstandard

from gcnsim.codeobject import elf


def note(owner, kind, contents):
    header = elf.NOTE.pack(len(owner) + 1, len(contents), kind)
    return header + owner + bytes(4 - len(owner) % 4) + contents + bytes(-len(contents) % 4)


def elf_file(*sections):
    """An unlinked gfx908 object. Each section is a name, a type, flags and contents."""
    names = b"\0".join([b"", *(name.encode() for name, *_ in sections), b""])
    body, table = b"", bytes(64)
    for name, kind, flags, contents in [("", 3, 0, names), *sections]:
        place = 64 + len(body), len(contents)
        table += struct.pack("<IIQ8xQQ24x", names.index(name.encode() + b"\0"), kind, flags, *place)
        body += contents
    identity = elf.MAGIC + bytes([2, 1, 1, 64, 3])
    fields = elf.ET_REL, elf.EM_AMDGPU, 64 + len(body), 0x530, len(table) // 64, 1
    return struct.pack("<16sHH20xQI8xHH", identity, *fields) + body + table


def compressed_bundle(data, version=3, method="zstd", declared=None):
    number, compress = {"zlib": (0, zlib.compress), "zstd": (1, zstandard.compress)}[method]
    packed, size = compress(data), len(data) if declared is None else declared
    sizes = {
        1: lambda: struct.pack("<I", size),
        2: lambda: struct.pack("<II", 24 + len(packed), size),
        3: lambda: struct.pack("<QQ", 32 + len(packed), size),
    }[version]()
    header = b"CCOB" + struct.pack("<HH", version, number) + sizes
    return header + hashlib.md5(data).digest()[:8] + packed
