"""Disassembles a code object's instructions, and finds the source line of each."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from gcnsim import isa
from gcnsim.codeobject.codeobject import CodeObject
from gcnsim.codeobject.dwarf.source_files import place_of, source_text

_LONGEST_LINE = 200  # characters
_PADDING = re.compile(rb"(?:\0\0\0\0|\0\0\x80\xbf)*+")  # zeros, and s_nop 0
_LONGEST_PAUSE = 32  # bytes of padding that still count as part of the code around them


class Statement(NamedTuple):
    """One line of a disassembly."""

    pc: int
    data: bytes
    text: str
    target: int | None  # of a branch
    source: str | None  # such as "vadd.cl:14"
    source_text: str | None


class Disassembler:
    """Turns a code object's bytes into statements. It reads each source file once."""

    def __init__(self, code: CodeObject) -> None:
        self._code, self._lines_of = code, functools.cache(source_text)

    def statements(self, data: bytes, start: int) -> Iterator[Statement]:
        for pc, instruction, raw in isa.disassemble(data, start, self._code.target.processor):
            text = str(instruction or f".long {int.from_bytes(raw, 'little'):#010x}")
            target = instruction.branch_target(pc) if instruction else None
            line = next(self._code.lines.within(pc, pc + 1), None)
            yield Statement(pc, raw, text, target, *self.quote(line and (line.path, line.number)))

    def quote(self, line: tuple[str, int] | None) -> tuple[str | None, str | None]:
        """Return the name of a line, given as a path and a number, and its text."""
        if not line:
            return None, None
        lines, number = self._lines_of(line[0]), line[1]
        text = lines[number - 1] if 0 < number <= len(lines) else ""
        return place_of(*line), text.strip()[:_LONGEST_LINE] or None


def code_in_gap(code: CodeObject, gap: range) -> Iterator[range]:
    """Yield the stretches of a gap between symbols that are more than padding."""
    data, start, end = code.code_in(gap), 0, 0
    while (padding := _PADDING.match(data, end)) and (offset := padding.end()) < len(data):
        if start == end or offset - end > _LONGEST_PAUSE:
            yield from filter(None, [gap[start:end]])
            start = offset
        # A whole instruction is stepped over, since its literal may look like padding.
        *_, raw = next(isa.disassemble(data[offset:], target=code.target.processor))
        end = offset + len(raw)
    yield from filter(None, [gap[start:end]])
