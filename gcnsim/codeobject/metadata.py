"""Reads the compiler's metadata on kernels and arguments, under the key names of v3 and later."""

import msgpack

from gcnsim.codeobject.elf import Elf
from gcnsim.codeobject.record import Record
from gcnsim.codeobject.region import FileRegion

MESSAGEPACK_NOTE = b"AMDGPU", 32
YAML_NOTE = b"AMD", 10


def read_metadata(elf: Elf) -> Record:
    """Merge all the metadata notes, since linking several objects leaves a note from each."""
    merged = Record({}, elf.file)
    for note in elf.notes():
        if (note.owner, note.type) == MESSAGEPACK_NOTE:
            record = _from_messagepack(note.contents)
        elif (note.owner, note.type) == YAML_NOTE:
            from gcnsim.codeobject.yaml_metadata import from_yaml  # PyYAML is slow to import

            record = from_yaml(note.contents)
        else:
            continue
        for key in ("amdhsa.kernels", "amdhsa.printf"):
            if key in merged.entries:
                record.entries[key] = merged.get(key, list) + record.get(key, list, [])
        merged.entries |= record.entries
    return merged


def _from_messagepack(note: FileRegion) -> Record:
    try:
        return Record(msgpack.unpackb(note.view, unicode_errors="replace"), note)
    except (ValueError, msgpack.UnpackException) as error:
        raise note.error(f"corrupt metadata: it is not MessagePack ({error})") from None
