"""Adds a DWARF compilation unit whose line table covers the new code.

Inserted code has the line of the instruction that it leads to.
"""

import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache

from gcnsim.codeobject import CodeObject
from gcnsim.codeobject import elf as e
from gcnsim.codeobject.instrumentation import Span
from instrument.objects.elf import ElfEditor

_VERSION = 4
# A DW_TAG_compile_unit without children: DW_AT_name, DW_AT_stmt_list, DW_AT_low_pc, DW_AT_high_pc.
_ABBREVIATION = bytes([1, 0x11, 0, 0x03, 0x08, 0x10, 0x17, 0x11, 0x01, 0x12, 0x07, 0, 0, 0])
# One byte an instruction, one operation each, all statements; no special opcode is used.
_PARAMETERS = bytes([1, 1, 1, 0, 1, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1])
_COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE = (bytes([opcode]) for opcode in range(1, 5))
_SET_ADDRESS, _END_SEQUENCE = b"\0\x09\x02", b"\0\x01\x01"
_SECTIONS = (".debug_line", ".debug_abbrev", ".debug_info")

Row = tuple[int, str | None, int]  # an address, a path and a line; 0 for none


def add_lines(elf: ElfEditor, code: CodeObject, spans: Sequence[Span]) -> None:
    indices = [index for index in map(elf.index_of, _SECTIONS) if index is not None]
    if len(indices) < len(_SECTIONS):
        return
    from gcnsim.codeobject.dwarf.lines import debug_sections  # pyelftools is slow to import

    sections = dict(debug_sections(code.elf, code.layout))
    lines, abbreviations, _ = old = [sections[name].stream.read() for name in _SECTIONS]
    start, end = spans[0].address, spans[-1].end
    unit = struct.pack("<HIBB", _VERSION, len(abbreviations), 8, 1) + b"instrumented code\0"
    unit += struct.pack("<IQQ", len(lines), start, end - start)
    added = _line_program([*_rows(code, spans)], end), _ABBREVIATION, _sized(unit)
    for index, before, after in zip(indices, old, added, strict=True):
        elf.sections[index].flags &= ~e.SHF_COMPRESSED
        elf.replace(index, before + after)


def _rows(code: CodeObject, spans: Sequence[Span]) -> Iterator[Row]:
    """List the new code's rows. A later row for an address overrides an earlier one."""
    for span in spans:
        address, size, old_address, _ = span
        yield address, None, 0
        old_end = old_address + (size if span.is_one_for_one else 1)
        for line in code.lines.within(old_address, old_end):
            yield address + max(line.start - old_address, 0), line.path, line.number
            if line.end < old_end:
                yield address + line.end - old_address, None, 0


def _line_program(rows: Sequence[Row], end: int) -> bytes:
    files: dict[str, int] = {}
    pc, file, line = rows[0][0], 1, 1
    program = bytearray(_SET_ADDRESS + struct.pack("<Q", pc))
    for address, path, number in {row[0]: row for row in rows}.values():
        wanted = file if path is None else files.setdefault(path, len(files) + 1)
        if (wanted, number) == (file, line) and address != rows[0][0]:
            continue
        program += _SET_FILE + _leb128(wanted) + _ADVANCE_LINE + _leb128(number - line)
        program += _ADVANCE_PC + _leb128(address - pc) + _COPY
        pc, file, line = address, wanted, number
    program += _ADVANCE_PC + _leb128(end - pc) + _END_SEQUENCE
    names = b"".join(path.encode() + bytes(4) for path in files or ["unknown"])
    header = _sized(_PARAMETERS + b"\0" + names + b"\0")
    return _sized(struct.pack("<H", _VERSION) + header + program)


def _sized(contents: bytes) -> bytes:
    return struct.pack("<I", len(contents)) + contents


@lru_cache(1 << 12)
def _leb128(number: int) -> bytes:
    """Encode a signed LEB128, which is also a valid unsigned one unless it is negative."""
    groups = [number >> shift & 0x7F for shift in range(0, number.bit_length() + 1, 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])
