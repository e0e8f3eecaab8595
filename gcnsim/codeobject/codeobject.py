"""The code object: one AMDGPU ELF file, with its kernels, symbols and loadable image."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from gcnsim.codeobject import elf as e
from gcnsim.codeobject.descriptor import Descriptor
from gcnsim.codeobject.descriptor_layouts import DESCRIPTOR_SIZE, KERNEL_CODE_SIZE
from gcnsim.codeobject.kernels import MAX_KERNARG_SIZE, KernelInfo, KernelTable, describe_kernel
from gcnsim.codeobject.layout import ImageLayout, Segment
from gcnsim.codeobject.metadata import read_metadata
from gcnsim.codeobject.parameters.signature_section import Signature, read_signatures
from gcnsim.codeobject.record import Record
from gcnsim.codeobject.region import FileRegion
from gcnsim.codeobject.relocations import Linker, Relocation, Resolver
from gcnsim.codeobject.symbols import Symbol, read_symbols
from gcnsim.codeobject.target import Target, read_target

if TYPE_CHECKING:
    from gcnsim.codeobject.dwarf.inlining import Inlining
    from gcnsim.codeobject.dwarf.lines import LineTable
    from gcnsim.codeobject.dwarf.variables import SourceVariables

_ELFOSABI_AMDGPU_HSA = 64
_OTHER_RUNTIMES = {65: "PAL", 66: "Mesa"}
_VERSIONS = range(2, 7)
_ENTRY_OFFSET_FIELD = 16  # the byte at which both headers keep kernel_code_entry_byte_offset


class CodeObject:
    """One AMDGPU ELF file. It is parsed lazily, so any property may raise `CodeObjectError`.

    Addresses count from the load address, as a disassembler prints them.
    """

    def __init__(
        self, data: bytes | bytearray | memoryview, origin: str, bundled: bool = False
    ) -> None:
        self._data = data if isinstance(data, memoryview) else bytes(data)
        self.origin = origin
        self.bundled = bundled  # it is part of a HIP binary, so is loaded only when it is used

    def __repr__(self) -> str:
        return f"<CodeObject {self.origin}>"

    @property
    def data(self) -> bytes | memoryview:
        return self._data

    @cached_property
    def version(self) -> int:
        version = self.elf.header.abi_version + _VERSIONS.start
        if version not in _VERSIONS:
            raise self.elf.file.error(f"code object v{version} is not supported; v2 to v6 are")
        return version

    @cached_property
    def target(self) -> Target:
        return read_target(self.elf, self.version)

    @property
    def linked(self) -> bool:
        return self.elf.header.type != e.ET_REL

    @property
    def metadata(self) -> dict[str, Any]:
        return self._metadata.entries

    @property
    def printf_formats(self) -> list[str]:
        return self._metadata.list_of("amdhsa.printf", str)

    @cached_property
    def kernels(self) -> Mapping[str, KernelInfo]:
        return KernelTable(list(self._descriptor_symbols), self._describe)

    @cached_property
    def signatures(self) -> Mapping[str, Signature]:
        """The types of each kernel's parameters, if gcnsim compiled it and had to record them."""
        return read_signatures(self.elf)

    @cached_property
    def dwarf_signatures(self) -> Mapping[str, Signature]:
        """The types of each function's parameters, if the object was built with -g."""
        if not self.elf.section_named(".debug_info"):
            return {}
        from gcnsim.codeobject.dwarf.signatures import read_dwarf_signatures  # slow to import

        return read_dwarf_signatures(self.elf, self.layout)

    def kernels_of_kind(self, kind: str) -> list[str]:
        """Return the names of the "init" or the "fini" kernels, in address order."""
        records = self._kernel_records
        marked = {name for name in records if records[name].optional(".kind", str) == kind}
        return [name for name in self.kernels if name in marked] if marked else []

    @cached_property
    def symbols(self) -> Mapping[str, Symbol]:
        """The symbols by name. An exported symbol hides a local one of the same name."""
        symbols = {symbol.name: symbol for symbol in self._symbols}
        return symbols | {symbol.name: symbol for symbol in self._symbols if symbol.exported}

    @property
    def segments(self) -> Sequence[Segment]:
        return self._linker.segments

    @property
    def relocations(self) -> Sequence[Relocation]:
        return self._linker.relocations

    def image(self, base: int, resolve: Resolver) -> memoryview:
        """Return the memory that results from loading at `base`.

        `resolve` gives the absolute address of a symbol that is defined elsewhere, or None.
        """
        return self._linker.image(base, resolve)

    def locate(self, address: int) -> str:
        """Name an address, as "vadd+0x2c". Code outside every symbol is named as ".text+0x140"."""
        if owner := self._symbol_at(address) or self._section_at(address):
            return f"{owner.name}{address - self.start_of(owner):+#x}"
        return f"{address:#x}"

    def extent_at(self, address: int) -> range:
        """Return the function that holds an address of code, or the gap between symbols."""
        if symbol := self._symbol_at(address):
            return range(self.start_of(symbol), self.end_of(symbol))
        return self.gap_at(address)

    def gap_at(self, address: int) -> range:
        """Return the one of `gaps` that holds the address, or else an empty range."""
        index = bisect_right(self.gaps, address, key=lambda gap: gap.start)
        is_inside = index and address in self.gaps[index - 1]
        return self.gaps[index - 1] if is_inside else range(address, address)

    @cached_property
    def code_sections(self) -> list[Symbol]:
        """The executable sections, and then the executable segments, as "segment2"."""
        elf, placed = self.elf, self.layout.section_addresses
        extents = [
            (elf.name(each), placed.get(n, each.address), each.size)
            for n, each in enumerate(elf.sections)
            if each.flags & e.SHF_EXECINSTR and each.flags & e.SHF_ALLOC
        ]
        extents += [
            (f"segment{n}", each.address, each.memory_size)
            for n, each in enumerate(elf.program_headers() if self.linked else ())
            if each.type == e.PT_LOAD and each.flags & e.PF_X
        ]
        return [Symbol(*extent, "other", exported=False) for extent in extents]

    @cached_property
    def gaps(self) -> list[range]:
        """The executable addresses outside every symbol, where rewriters put their trampolines."""
        owners = *self._landmarks, *self.code_sections
        cuts = {cut for each in owners for cut in (each.address, self.end_of(each))}
        return [
            range(start, end)
            for start, end in pairwise(sorted(cuts))
            if not self._symbol_at(start) and self._section_at(start)
        ]

    def code_in(self, extent: range) -> memoryview:
        """Return the bytes that the file has for these addresses, up to their segment's end."""
        for segment in self.segments:
            if segment.address <= extent.start < segment.end:
                return segment.data[extent.start - segment.address :][: len(extent)]
        return memoryview(b"")

    def source_line(self, address: int) -> str | None:
        """Return an address's line, as "vadd.cl:14", or None if the object was built without -g."""
        return next(map(str, self.lines.within(address, address + 1)), None)

    @property
    def has_source_lines(self) -> bool:
        return any(self.lines.within(0, 1 << 64))

    @cached_property
    def elf(self) -> e.Elf:
        elf = e.Elf(FileRegion(memoryview(self.data), self.origin))
        if elf.header.machine != e.EM_AMDGPU:
            raise elf.file.error(f"not a code object: it is for ELF machine {elf.header.machine}")
        if elf.header.os_abi != _ELFOSABI_AMDGPU_HSA:
            runtime = _OTHER_RUNTIMES.get(elf.header.os_abi, f"OS ABI {elf.header.os_abi}")
            raise elf.file.error(f"it was built for {runtime}; only amdgcn-amd-amdhsa is supported")
        return elf

    @cached_property
    def layout(self) -> ImageLayout:
        return ImageLayout(self.elf)

    @cached_property
    def _linker(self) -> Linker:
        return Linker(self.elf, self.layout)

    @cached_property
    def _symbols(self) -> list[Symbol]:
        return read_symbols(self.elf, self.layout)

    @cached_property
    def _landmarks(self) -> list[Symbol]:
        """The symbols that are more than labels, in address order."""
        return [s for s in self._symbols if s.kind != "other" or f"{s.name}.kd" in self.symbols]

    def _symbol_at(self, address: int) -> Symbol | None:
        index = bisect_right(self._landmarks, address, key=lambda symbol: symbol.address)
        is_inside = index and address < self.end_of(self._landmarks[index - 1])
        return self._landmarks[index - 1] if is_inside else None

    def _section_at(self, address: int) -> Symbol | None:
        return next((s for s in self.code_sections if 0 <= address - s.address < s.size), None)

    @cached_property
    def _boundaries(self) -> list[int]:
        ends = (segment.end for segment in self.layout.segments)
        return sorted([*ends, *(symbol.address for symbol in self._landmarks)])

    @cached_property
    def _relocated(self) -> dict[int, Relocation]:
        return {relocation.address: relocation for relocation in self.relocations}

    @cached_property
    def _metadata(self) -> Record:
        return read_metadata(self.elf)

    @cached_property
    def lines(self) -> "LineTable":
        from gcnsim.codeobject.dwarf.lines import LineTable  # pyelftools is slow to import

        return LineTable(self.elf, self.layout)

    @cached_property
    def inlining(self) -> "Inlining":
        from gcnsim.codeobject.dwarf.inlining import Inlining  # likewise

        return Inlining(self.elf, self.layout)

    @cached_property
    def source_variables(self) -> "SourceVariables":
        from gcnsim.codeobject.dwarf.variables import SourceVariables  # likewise

        return SourceVariables(self.elf, self.layout)

    @cached_property
    def _descriptor_symbols(self) -> dict[str, e.SymbolEntry]:
        """The symbol of each kernel's descriptor, by kernel name and in address order."""
        found = [
            (name.removesuffix(".kd"), entry)
            for name, entry in self.elf.defined_symbols()
            if (entry.type == e.STT_AMDGPU_HSA_KERNEL if self.version == 2 else name[-3:] == ".kd")
        ]
        return dict(sorted(found, key=lambda pair: (pair[1].section, pair[1].value)))

    @cached_property
    def _kernel_records(self) -> dict[str, Record]:
        records = self._metadata.records("amdhsa.kernels")
        return {record.get(".symbol", str).removesuffix(".kd"): record for record in records}

    def _describe(self, name: str) -> KernelInfo:
        file = self.elf.file
        address = self.layout.address_of(self._descriptor_symbols[name])
        if address is None:
            raise file.error(f"corrupt: the descriptor of {name} is in no loaded section")
        descriptor = self._read_descriptor(name, address)
        entry = address + descriptor.entry_offset
        segment = self.layout.segment_at(entry, 4, f"the first instruction of {name}")
        if entry % 4 or not segment.executable:
            raise file.error(f"corrupt: {name} begins at {entry:#x}, where no instruction can")

        symbol = self.symbols.get(name)
        if symbol is None or not symbol.address <= entry < symbol.address + symbol.size:
            symbol = Symbol(name, entry, 0, "function", exported=False)
        code = range(entry, min(self.end_of(symbol), segment.end))
        record = self._kernel_records.get(name, Record({}, file))
        kernel = describe_kernel(name, code, address, descriptor, record)
        size = max(kernel.kernarg_size, sum(each.size for each in kernel.arguments or ()))
        if size > MAX_KERNARG_SIZE:
            raise file.error(
                f"{name} takes {size:,} bytes of arguments, and the limit is {MAX_KERNARG_SIZE:,}"
            )
        return kernel

    def _read_descriptor(self, name: str, address: int) -> Descriptor:
        if not self.target.info:
            raise self.elf.file.error(f"the processor {self.target.processor} is not supported")
        size = KERNEL_CODE_SIZE if self.version == 2 else DESCRIPTOR_SIZE
        data = self.layout.read(address, size, f"the descriptor of {name}")
        descriptor = Descriptor(bytes(data.view), self.target)
        # Until it is linked, the distance from a descriptor to its code is left to a relocation.
        relocation = None if self.linked else self._relocated.get(address + _ENTRY_OFFSET_FIELD)
        if relocation is None:
            return descriptor
        if relocation.symbol_address is None:
            raise self.elf.file.error(f"the code of {name} is not defined")
        offset = relocation.symbol_address + relocation.addend - relocation.address
        return descriptor.replace(kernel_code_entry_byte_offset=offset)

    def start_of(self, symbol: Symbol) -> int:
        """Return where a symbol's code begins. In v2, a kernel's symbol begins with its header."""
        has_header = self.version == 2 and symbol.name in self.kernels
        return self.kernels[symbol.name].entry if has_header else symbol.address

    def end_of(self, symbol: Symbol) -> int:
        """Return where a symbol ends. One without a size runs on to the next function."""
        if symbol.size:
            return symbol.address + symbol.size
        index = bisect_right(self._boundaries, symbol.address)
        return self._boundaries[index] if index < len(self._boundaries) else symbol.address
