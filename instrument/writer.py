"""Writes rewritten kernels into their code object.

The original code stays, since callees and data may lie in it. Each descriptor is pointed at the
kernel's new copy.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgpack

from gcnsim.codeobject import CodeObject, Descriptor, KernelInfo
from gcnsim.codeobject import elf as e
from gcnsim.codeobject.region import Region, align_up
from instrument import note
from instrument.elf import ElfEditor, pack_note, unpack_notes
from instrument.layout import Routine
from instrument.note import KernelNote, Note
from instrument.snippets import assemble
from instrument.symbol_tables import Place, update_symbols

_KERNEL_ALIGNMENT = 256
_CACHE_LINE = 64
_METADATA_NOTE = b"AMDGPU", 32


@dataclass(frozen=True)
class Patch:
    """All that changes for one kernel."""

    kernel: KernelInfo
    routine: Routine
    descriptor: Descriptor
    sgpr_count: int
    variables: Mapping[str, int]  # sizes, by purpose
    blocks: list[tuple[int, int]]
    calls: int


def variable_name(kernel: KernelInfo, purpose: str) -> str:
    return f"{kernel.name}.{purpose}"


def write_object(code: CodeObject, tool: str, patches: Sequence[Patch]) -> bytes:
    elf = ElfEditor(Region(memoryview(code.data), code.origin))
    variable_sizes = {
        variable_name(patch.kernel, purpose): size
        for patch in patches
        for purpose, size in patch.variables.items()
    }
    routine_sizes = {patch.kernel.name: patch.routine.size for patch in patches}
    variables = _allocate(elf, ".data.gcnsim", e.SHF_WRITE, variable_sizes, _CACHE_LINE)
    kernels = _allocate(elf, ".text.gcnsim", e.SHF_EXECINSTR, routine_sizes, _KERNEL_ALIGNMENT)

    addresses = {name: place.address for name, place in variables.items()}
    notes = {}
    for patch in patches:
        kernel, entry = patch.kernel, kernels[patch.kernel.name].address
        text = patch.routine.encode(entry, addresses)
        elf.write(entry, text + assemble("s_nop", 0) * (-len(text) % _KERNEL_ALIGNMENT // 4))
        offset = entry - kernel.descriptor_address
        descriptor = patch.descriptor.replace(kernel_code_entry_byte_offset=offset)
        elf.write(kernel.descriptor_address, bytes(descriptor))
        names = {purpose: variable_name(kernel, purpose) for purpose in patch.variables}
        spans = patch.routine.spans(entry)
        notes[kernel.name] = KernelNote(kernel.entry, patch.blocks, patch.calls, names, spans)

    update_symbols(elf, variables, kernels)
    _update_metadata(elf, {f"{patch.kernel.name}.kd": patch.sgpr_count for patch in patches})
    elf.add_notes(note.SECTION, Note(tool, notes).pack())
    return elf.finish()


def _allocate(
    elf: ElfEditor, section: str, flags: int, sizes: Mapping[str, int], alignment: int
) -> dict[str, Place]:
    total = sum(align_up(size, alignment) for size in sizes.values())
    index, address = elf.add_segment(section, flags, total, alignment)
    places = {}
    for name, size in sizes.items():
        places[name] = Place(index, address, size)
        address += align_up(size, alignment)
    return places


def _update_metadata(elf: ElfEditor, sgpr_counts: Mapping[str, int]) -> None:
    for index in elf.indices(e.SHT_NOTE):
        notes = []
        for owner, kind, region in unpack_notes(elf.contents(index)):
            contents = bytes(region.view)
            if (owner, kind) == _METADATA_NOTE:
                contents = _with_sgpr_counts(contents, sgpr_counts)
            notes.append(pack_note(owner, kind, contents))
        elf.replace(index, b"".join(notes))


def _with_sgpr_counts(packed: bytes, sgpr_counts: Mapping[str, int]) -> bytes:
    metadata = msgpack.unpackb(packed, unicode_errors="surrogateescape")
    for kernel in metadata.get("amdhsa.kernels", []):
        declared = kernel.get(".sgpr_count")
        if isinstance(declared, int):
            kernel[".sgpr_count"] = max(declared, sgpr_counts.get(kernel[".symbol"], 0))
    return bytes(msgpack.packb(metadata, unicode_errors="surrogateescape"))
