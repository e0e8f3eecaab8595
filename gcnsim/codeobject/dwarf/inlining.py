"""Read from DWARF which functions were inlined where."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from gcnsim.codeobject.dwarf.entries import Entry, reading
from gcnsim.codeobject.dwarf.lines import debug_sections, dwarf_of, file_paths
from gcnsim.codeobject.dwarf.source_files import place_of
from gcnsim.codeobject.elf import Elf
from gcnsim.codeobject.layout import ImageLayout

# From version 21, clang makes an OpenCL kernel a stub that calls a function with this prefix.
KERNEL_BODY = "__clang_ocl_kern_imp_"


class InlinedCall(NamedTuple):
    """One place where a function was inlined."""

    symbol: str
    path: str  # the file that makes the call
    line: int
    code: tuple[range, ...]  # the addresses of the inlined instructions
    inner: tuple["InlinedCall", ...]

    @property
    def place(self) -> str:
        return place_of(self.path, self.line)


class Inlining:
    """The tree of a code object's inlined calls."""

    def __init__(self, elf: Elf, layout: ImageLayout) -> None:
        sections = dict(debug_sections(elf, layout))
        with reading(elf):
            units = dwarf_of(sections).iter_CUs() if ".debug_info" in sections else ()
            self._outermost = [call for unit in units for call in _CompileUnit(unit).calls()]

    def at(self, pc: int) -> Iterator[InlinedCall]:
        """Yield the inlined calls that hold `pc`, the outermost first."""
        calls: Any = self._outermost
        while call := next((c for c in calls if any(pc in span for span in c.code)), None):
            yield call
            calls = call.inner

    def all(self) -> Iterator[tuple[InlinedCall, int]]:
        """Yield each call with its nesting level, where the real function is level 1."""
        pending = [(call, 2) for call in self._outermost]
        for call, level in pending:
            yield call, level
            pending += [(inner, level + 1) for inner in call.inner]


class _CompileUnit:
    def __init__(self, unit: Any) -> None:
        self._unit = unit

    def calls(self, parent: Entry | None = None) -> Iterator[InlinedCall]:
        for entry in (parent or Entry(self._unit.get_top_DIE())).children():
            if not is_inlined_call(entry):
                yield from self.calls(entry)
                continue
            path = self._paths.get(entry.value("DW_AT_call_file", -1), "")
            line, code = entry.value("DW_AT_call_line", 0), tuple(entry.code())
            yield InlinedCall(entry.symbol or "?", path, line, code, tuple(self.calls(entry)))

    @functools.cached_property
    def _paths(self) -> dict[int, str]:
        return file_paths(self._unit, self._unit.dwarfinfo.line_program_for_CU(self._unit))


def is_inlined_call(entry: Entry) -> bool:
    return entry.tag == "DW_TAG_inlined_subroutine" and not entry.symbol.startswith(KERNEL_BODY)
