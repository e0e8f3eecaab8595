"""Links an unlinked code object on its own, at the addresses that gcnsim's loader gives it.

A linker would choose other addresses, and then no report's pc would be one of the user's object.
"""

from collections.abc import Iterator, Sequence

from gcnsim.analysis.call_graph import target_of
from gcnsim.codeobject import CodeObject
from gcnsim.codeobject import elf as e
from gcnsim.codeobject.compression import Allowance
from gcnsim.codeobject.relocations import Relocation
from gcnsim.errors import CodeObjectError
from instrument.objects.elf import (
    R_AMDGPU_ABS64,
    R_AMDGPU_RELATIVE64,
    RELOCATION,
    SHT_STRTAB,
    ElfEditor,
    SectionHeader,
)
from instrument.objects.symbol_tables import add_hash_tables

_SHF_GROUP, _SHF_EXCLUDE = 0x200, 0x8000_0000
_SHT_INIT_ARRAY, _SHT_FINI_ARRAY = 14, 15
_CONTENTS = e.SHT_PROGBITS, e.SHT_NOBITS, e.SHT_NOTE, _SHT_INIT_ARRAY, _SHT_FINI_ARRAY

_Symbols = list[tuple[str, e.SymbolEntry]]


def as_shared_object(code: CodeObject) -> CodeObject:
    """Return a linked object that loads as the unlinked one does."""
    pointers = [_checked(code, each) for each in code.relocations if not each.is_static]
    elf = ElfEditor(code.elf.file)
    _drop_the_linkers_sections(elf, code)
    elf.make_shared(code.layout.section_addresses)
    _fill_in_addresses(elf, code)

    imports, defined = _imports(pointers), [*_defined(code)]
    exported = [(name, entry) for name, entry in defined if entry.binding != e.STB_LOCAL]
    dynamic_symbols = _add_symbols(elf, e.SHT_DYNSYM, imports + exported)
    add_hash_tables(elf, dynamic_symbols, 1 + len(imports))
    elf.add_dynamic(elf.sections[dynamic_symbols].link)
    if pointers:
        # The hash table has sorted the exported symbols, but not the imports before them.
        numbers = {name: number for number, (name, _) in enumerate(imports, 1)}
        elf.add_relocations(
            b"".join(_entry(each, numbers.get(each.symbol, 0)) for each in pointers)
        )
    _add_symbols(elf, e.SHT_SYMTAB, imports + defined)
    linked = CodeObject(elf.finish(), code.origin)
    if lost := code.kernels.keys() - linked.kernels.keys():
        raise elf.file.error(f"corrupt: the descriptor of {min(lost)} is in no loaded section")
    return linked


def _checked(code: CodeObject, relocation: Relocation) -> Relocation:
    """Refuse what is left for the loader unless it is a whole pointer, as ld.lld does."""
    if relocation.kind in ("R_AMDGPU_ABS64", "R_AMDGPU_RELATIVE64"):
        if (target_of(relocation) or 0) >= 1 << 63:
            raise code.elf.file.error(f"corrupt: {relocation.symbol} is outside every segment")
        return relocation
    name = relocation.symbol or "an absolute address"
    if relocation.symbol and relocation.symbol_address is None:
        advice = f"link it with the object that defines {name}, or give that default visibility"
    else:
        advice = "make it position-independent"
    raise CodeObjectError(
        f"cannot instrument {code.origin}: {code.locate(relocation.address)} reaches {name} by an"
        f" {relocation.kind}, which a linked object cannot have; {advice}"
    )


def _drop_the_linkers_sections(elf: ElfEditor, code: CodeObject) -> None:
    for index, section in enumerate(elf.sections):
        section.flags &= ~_SHF_GROUP
        is_loaded = index in code.layout.section_addresses
        if is_loaded and section.type not in _CONTENTS:
            raise elf.file.error(f"section {index} is loaded, and has the type {section.type:#x}")
        is_wanted = section.type in _CONTENTS and not section.flags & _SHF_EXCLUDE
        if not (is_loaded or is_wanted or index == code.elf.header.section_names_index):
            elf.drop(index)


def _fill_in_addresses(elf: ElfEditor, code: CodeObject) -> None:
    """Apply the static relocations, and add the global offset table."""
    own = len(code.layout.segments)
    for segment in (each for each in code.segments[:own] if each.data):
        elf.write(segment.address, bytes(segment.data))
    for table in code.segments[own:]:
        elf.add_segment(".got", 0, table.address, table.size, bytes(table.data))

    tables = (each for each in code.elf.sections if each.type in (e.SHT_RELA, e.SHT_REL))
    allowance = Allowance(elf.file)
    for index in {each.info for each in tables} - code.layout.section_addresses.keys():
        from gcnsim.codeobject.dwarf.lines import debug_contents  # pyelftools is slow to import

        elf.replace(index, bytes(debug_contents(code.elf, code.layout, index, allowance).view))
        elf.sections[index].flags &= ~e.SHF_COMPRESSED


def _imports(pointers: Sequence[Relocation]) -> _Symbols:
    """List the undefined symbols. ROCm's loader looks one up only if it has no type."""
    bindings = {
        each.symbol: e.STB_WEAK if each.weak else e.STB_GLOBAL
        for each in pointers
        if target_of(each) is None
    }
    return [(name, e.SymbolEntry(0, b << 4, 0, e.SHN_UNDEF, 0, 0)) for name, b in bindings.items()]


def _defined(code: CodeObject) -> Iterator[tuple[str, e.SymbolEntry]]:
    """Yield the loaded symbols. A hidden one becomes local, or ROCm would export it."""
    for name, entry in code.elf.defined_symbols():
        if (address := code.layout.address_of(entry)) is not None:
            if address >> 64:
                raise code.elf.file.error(f"corrupt: the symbol {name} is outside every segment")
            info = entry.info if entry.is_exported else e.STB_LOCAL << 4 | entry.type
            yield name, entry._replace(value=address, info=info)


def _add_symbols(elf: ElfEditor, kind: int, symbols: _Symbols) -> int:
    """Add a symbol table and its names, with the local symbols first, and return its index."""
    names, rows = bytearray(1), [bytes(e.SYMBOL.size)]
    for name, entry in sorted(symbols, key=lambda symbol: symbol[1].binding != e.STB_LOCAL):
        rows.append(e.SYMBOL.pack(*entry._replace(name_offset=len(names))))
        names += name.encode() + b"\0"
    is_dynamic = kind == e.SHT_DYNSYM
    flags = e.SHF_ALLOC if is_dynamic else 0
    table = SectionHeader(0, kind, flags, alignment=8, entry_size=e.SYMBOL.size)
    table.info = 1 + sum(entry.binding == e.STB_LOCAL for _, entry in symbols)
    strings = SectionHeader(0, SHT_STRTAB, flags)
    table.link = elf.add_table(".dynstr" if is_dynamic else ".strtab", strings, bytes(names))
    return elf.add_table(".dynsym" if is_dynamic else ".symtab", table, b"".join(rows))


def _entry(pointer: Relocation, symbol: int) -> bytes:
    if (target := target_of(pointer)) is None:
        return RELOCATION.pack(pointer.address, R_AMDGPU_ABS64, symbol, pointer.addend)
    return RELOCATION.pack(pointer.address, R_AMDGPU_RELATIVE64, 0, target)
