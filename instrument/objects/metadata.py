"""Updates the compiler's metadata notes to match the rewritten kernels."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgpack

from gcnsim.codeobject import CodeObject
from gcnsim.codeobject import elf as e
from gcnsim.codeobject.metadata import MESSAGEPACK_NOTE, YAML_NOTE
from gcnsim.errors import CodeObjectError
from instrument.objects import version2
from instrument.objects.elf import ElfEditor, pack_note
from instrument.rewriting.patches import Patch, libraries_of


def update_metadata(elf: ElfEditor, code: CodeObject, patches: Sequence[Patch]) -> None:
    by_name = {patch.kernel.name: patch for patch in patches}
    formats = _new_printf_formats(code, patches)
    for index in elf.indices(e.SHT_NOTE):
        notes = []
        for owner, kind, region in e.notes_in(elf.contents(index)):
            contents = bytes(region.view)
            # An object that was linked from several has several notes, and one gets the formats.
            if (owner, kind) == MESSAGEPACK_NOTE:
                contents, formats = _updated(contents, by_name, formats), []
            elif (owner, kind) == YAML_NOTE:
                from instrument.objects.yaml_metadata import updated  # PyYAML is slow to import

                contents, formats = updated(region, by_name, formats), []
            elif (owner, kind) == version2.VERSION_NOTE and elf.dynamic_relocations():
                contents = version2.allowing_relocations(contents)
            notes.append(pack_note(owner, kind, contents))
        elf.replace(index, b"".join(notes))


def _updated(note: bytes, patches: Mapping[str, Patch], formats: list[str]) -> bytes:
    metadata = msgpack.unpackb(note, unicode_errors="surrogateescape")
    for kernel in metadata.get("amdhsa.kernels", []):
        if patch := patches.get(kernel[".symbol"].removesuffix(".kd")):
            _update(kernel, patch)
    if formats:
        metadata["amdhsa.printf"] = metadata.get("amdhsa.printf", []) + formats
    return bytes(msgpack.packb(metadata, unicode_errors="surrogateescape"))


def _update(kernel: dict[str, Any], patch: Patch) -> None:
    for key, figure in patch.at_least.items():
        declared = kernel.get(key, 0)
        if isinstance(declared, int) and figure > declared:
            kernel[key] = figure
    if (patch.kernel.max_workgroup_size or 0) > patch.largest_workgroup:
        kernel[".max_flat_workgroup_size"] = patch.largest_workgroup
    if patch.arguments:
        kernel[".args"] = patch.arguments


def _new_printf_formats(code: CodeObject, patches: Sequence[Patch]) -> list[str]:
    """List the formats that probes add. OpenCL numbers each file's from 1; HIP's are all 0."""
    formats = [*code.printf_formats]
    for library in libraries_of(patches):
        taken = {each.partition(":")[0] for each in formats} - {"0"}
        added = [each for each in library.printf_formats if each not in formats]
        if any(each.partition(":")[0] in taken for each in added):
            raise CodeObjectError(
                f"{code.origin} and {library.origin} both have OpenCL's printf, and their"
                " formats have the same numbers; write the probe in HIP"
            )
        formats += added
    return formats[len(code.printf_formats) :]
