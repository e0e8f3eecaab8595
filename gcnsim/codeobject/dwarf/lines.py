"""Reads the debug sections, and the line table that maps addresses to source lines."""

import posixpath
from bisect import bisect_right
from collections.abc import Iterator
from inspect import signature
from io import BytesIO
from itertools import pairwise
from struct import Struct
from typing import IO, Any, NamedTuple

from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo
from elftools.dwarf.enums import DW_FORM_raw2name

from gcnsim.codeobject import elf as e
from gcnsim.codeobject.compression import Allowance, inflate
from gcnsim.codeobject.dwarf.entries import reading
from gcnsim.codeobject.dwarf.source_files import place_of
from gcnsim.codeobject.layout import ImageLayout
from gcnsim.codeobject.region import FileRegion
from gcnsim.codeobject.relocations import relocate_debug_section

_COMPRESSION_HEADER = Struct("<I4xQ8x")
_COMPRESSION_METHODS = {1: "zlib", 2: "zstd"}


class Line(NamedTuple):
    """A range of addresses, and the source line that it comes from."""

    start: int
    end: int
    path: str
    number: int
    ends_prologue: bool = False  # whether its function's frame is set up from here on

    def __str__(self) -> str:
        return place_of(self.path, self.number)


class LineTable:
    """The source lines of a code object, in address order. It is empty without DWARF."""

    def __init__(self, elf: e.Elf, layout: ImageLayout) -> None:
        sections = dict(debug_sections(elf, layout))
        with reading(elf, "DWARF line table"):
            self._spans = sorted(_spans(sections)) if ".debug_info" in sections else []

    def within(self, start: int, end: int) -> Iterator[Line]:
        """Yield the lines whose code overlaps these addresses."""
        first = max(bisect_right(self._spans, start, key=lambda span: span.start) - 1, 0)
        last = bisect_right(self._spans, end - 1, key=lambda span: span.start)
        return (span for span in self._spans[first:last] if span.end > start)


def debug_sections(elf: e.Elf, layout: ImageLayout) -> Iterator[tuple[str, DebugSectionDescriptor]]:
    allowance = Allowance(elf.file)
    for index, section in enumerate(elf.sections):
        if (name := elf.name(section)).startswith(".debug_"):
            contents = debug_contents(elf, layout, index, allowance)
            yield name, DebugSectionDescriptor(BytesIO(contents.view), name, 0, len(contents), 0)


def debug_contents(elf: e.Elf, layout: ImageLayout, index: int, allowance: Allowance) -> FileRegion:
    """Return a section that is not loaded, decompressed and with its addresses filled in."""
    section = elf.section(index)
    contents = elf.contents(section)
    if section.flags & e.SHF_COMPRESSED:
        method, size = contents.unpack(_COMPRESSION_HEADER, 0, elf.name(section))
        allowance.spend(size)
        packed = contents.after(_COMPRESSION_HEADER.size)
        data, _ = inflate(packed, _COMPRESSION_METHODS.get(method, str(method)), size)
        contents = FileRegion(memoryview(data), contents.origin)
    if not layout.linked:
        data = relocate_debug_section(elf, layout, index, contents)
        contents = FileRegion(memoryview(data), contents.origin)
    return contents


def dwarf_of(sections: dict[str, DebugSectionDescriptor]) -> DWARFInfo:
    # DWARFInfo wants an argument for every section that it knows, present or not.
    arguments: dict[str, Any] = {
        parameter: sections.get("." + parameter.removesuffix("_sec"))
        for parameter in signature(DWARFInfo).parameters
    }
    arguments["config"] = DwarfConfig(True, "AMDGPU", 8)
    return DWARFInfo(**arguments)


def _spans(sections: dict[str, DebugSectionDescriptor]) -> Iterator[Line]:
    dwarf = dwarf_of(sections)
    seen = set()
    for unit in dwarf.iter_CUs():
        start = unit.get_top_DIE().attributes.get("DW_AT_stmt_list")
        if start is None or start.value in seen:
            continue
        seen.add(start.value)
        _refuse_endless_header(unit.structs, sections[".debug_line"].stream, start.value)
        program: Any = dwarf.line_program_for_CU(unit)
        paths = file_paths(unit, program)
        rows = [entry.state for entry in program.get_entries() if entry.state]
        is_due = False
        for row, following in pairwise(rows):
            is_due = (is_due or row.prologue_end) and not row.end_sequence
            if row.line and not row.end_sequence and row.address < following.address:
                yield Line(row.address, following.address, paths[row.file], row.line, is_due)
                is_due = False


def _refuse_endless_header(structs: Any, stream: IO[bytes], start: int) -> None:
    """Refuse a DWARF 5 header whose entries take no bytes: pyelftools would list any number."""

    def read(field: Any) -> Any:
        return field("").parse_stream(stream)

    stream.seek(start)
    read(structs.Dwarf_initial_length)
    if read(structs.Dwarf_uint16) < 5:
        return
    stream.read(2 + structs.dwarf_format // 8 + 5)  # sizes, and the program's parameters
    stream.read(read(structs.Dwarf_uint8) - 1)  # the opcodes' lengths
    for what in ("folders", "files"):
        pairs = [read(structs.Dwarf_uleb128) for _ in range(2 * read(structs.Dwarf_uint8))]
        for _ in range(read(structs.Dwarf_uleb128)):
            position = stream.tell()
            for form in pairs[1::2]:
                structs.Dwarf_dw_form[DW_FORM_raw2name[form]].parse_stream(stream)
            if stream.tell() == position:
                raise ValueError(f"it lists {what} that have no name")


def file_paths(unit: Any, program: Any) -> dict[int, str]:
    """Return a unit's source paths by file number. Before DWARF 5, numbers count from 1."""
    compilation_folder = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
    root = compilation_folder.value if compilation_folder else b""
    first = 0 if program["version"] >= 5 else 1
    folders = [b""] * first + [*(program["include_directory"] or ())]
    return {
        number: posixpath.join(root, folders[file.dir_index], file.name).decode(errors="replace")
        for number, file in enumerate(program["file_entry"], first)
    }
