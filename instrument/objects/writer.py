"""Writes rewritten kernels into their code object.

The original code stays, since data may lie in it and function pointers lead to it. Each descriptor
is pointed at the kernel's new copy. In code object v2, a kernel's symbol names a header that its
code follows, so the copy gets a header of its own too.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from gcnsim.codeobject import CodeObject
from gcnsim.codeobject import elf as e
from gcnsim.codeobject.layout import MAX_IMAGE_SIZE
from gcnsim.codeobject.region import align_up
from gcnsim.errors import CodeObjectError
from instrument.assembler import op
from instrument.objects import note, version2
from instrument.objects.elf import ElfEditor
from instrument.objects.line_tables import add_lines
from instrument.objects.linker import link
from instrument.objects.metadata import update_metadata
from instrument.objects.note import KernelNote, StoredVariable
from instrument.objects.symbol_tables import SymbolEditor, SymbolPlace
from instrument.rewriting.patches import Patch, libraries_of

_KERNEL_ALIGNMENT = 256
_CACHE_LINE = 64


class ObjectWriter:
    """Builds the instrumented file from a code object and its kernels' patches."""

    def __init__(self, code: CodeObject, patches: Sequence[Patch]) -> None:
        self._code, self._patches = code, patches
        self._elf = ElfEditor(code.elf.file)
        self._symbols = SymbolEditor(code.symbols)
        self._addresses: dict[object, int] = {}  # by the key of a DataLabel
        self._stored: dict[object, StoredVariable] = {}
        libraries = libraries_of(patches)
        self._linked = {each: link(self._elf, self._symbols, each) for each in libraries}
        self._addresses |= {library: linked.base for library, linked in self._linked.items()}

    def write(self, tool: str, facts: Mapping[str, Any]) -> bytes:
        """Return the new file. `facts` are what the tool keeps for its report, by kernel."""
        elf = self._elf
        self._add_variables()
        entries = self._add_code()
        if elf.next_page > MAX_IMAGE_SIZE:
            raise CodeObjectError(
                f"with {tool}, {self._code.origin} would take {elf.next_page:,} bytes of memory,"
                f" and the limit is {MAX_IMAGE_SIZE:,}"
            )
        notes = {
            patch.kernel.name: self._note(patch, entry, facts[patch.kernel.name])
            for patch, entry in zip(self._patches, entries, strict=True)
        }
        self._symbols.store(elf)
        update_metadata(elf, self._code, self._patches)
        add_lines(elf, self._code, [span for each in notes.values() for span in each.spans])
        elf.add_notes(note.SECTION, note.pack(tool, notes))
        return elf.finish()

    def _add_variables(self) -> None:
        start = address = self._elf.next_page
        for variable in (each for patch in self._patches for each in patch.variables):
            key, shape = variable.label.key, (variable.dtype, variable.count)
            if key in self._stored:
                if self._stored[key][1:] != shape:
                    raise CodeObjectError(f"kernels disagree on the size of {variable.name}")
                continue
            size = max(variable.count, 1) * variable.dtype.itemsize
            name = ".".join(filter(None, (variable.kernel, variable.name)))
            place = SymbolPlace(len(self._elf.sections), address, size)
            self._stored[key] = StoredVariable(self._symbols.add_variable(name, place), *shape)
            self._addresses[key] = address
            address += align_up(size, _CACHE_LINE)
        if address > start:
            self._elf.add_segment(".bss.gcnsim", e.SHF_WRITE, start, address - start, b"")

    def _add_code(self) -> list[int]:
        """Add the new code, and return each kernel's new entry address."""
        start, section = self._elf.next_page, len(self._elf.sections)
        text, entries = bytearray(), []
        for patch in self._patches:
            kernel, descriptor, head = patch.kernel, patch.descriptor, start + len(text)
            if self._code.version == 2:
                descriptor = version2.header_for(patch, self._code.origin)
                text += bytes(descriptor)
            entries.append(entry := start + len(text))
            text += patch.new_code.encode(entry, self._addresses)
            text += op("s_nop", 0) * (-len(text) % _KERNEL_ALIGNMENT // 4)
            offset = entry - kernel.descriptor_address
            descriptor = descriptor.replace(kernel_code_entry_byte_offset=offset)
            self._elf.write(kernel.descriptor_address, bytes(descriptor))
            for function, extent in patch.new_code.extents.items():
                if function == kernel.entry:
                    place = SymbolPlace(section, head, entry + extent.stop - head)
                    self._symbols.move_kernel(kernel.name, place)
                else:
                    place = SymbolPlace(section, entry + extent.start, len(extent))
                    self._symbols.add_function(f"{patch.functions[function]}.instrumented", place)
        self._elf.add_segment(".text.gcnsim", e.SHF_EXECINSTR, start, len(text), bytes(text))
        return entries

    def _note(self, patch: Patch, entry: int, facts: Any) -> KernelNote:
        kernel, extents = patch.kernel, patch.new_code.extents
        variables = {
            k: v for each in patch.libraries for k, v in self._linked[each].variables.items()
        }
        variables |= {each.name: self._stored[each.label.key] for each in patch.variables}
        return KernelNote(
            original_entry=kernel.entry,
            original_descriptor=bytes(kernel.descriptor),
            spans=patch.new_code.spans(entry),
            functions=[
                (entry + at.start, old) for old, at in extents.items() if old != kernel.entry
            ],
            scratch_shift=patch.scratch_shift,
            steady_flat_scratch=patch.steady_flat_scratch,
            variables=variables,
            facts=facts,
        )
