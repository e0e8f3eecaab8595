"""Read from DWARF which functions were inlined where."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from elftools.dwarf.ranges import BaseAddressEntry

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
        try:
            units = dwarf_of(sections).iter_CUs() if ".debug_info" in sections else ()
            self._outermost = [call for unit in units for call in _CompileUnit(unit).calls()]
        except Exception as error:  # pyelftools has no one type for the ways that DWARF is corrupt
            raise elf.file.error(f"corrupt DWARF: {error!r}") from None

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

    def calls(self, parent: Any = None) -> Iterator[InlinedCall]:
        for entry in (parent or self._unit.get_top_DIE()).iter_children():
            if entry.tag != "DW_TAG_inlined_subroutine" or _is_kernel_body(entry):
                yield from self.calls(entry)
                continue
            path = self._paths.get(_value(entry, "call_file", -1), "")
            line, code = _value(entry, "call_line", 0), tuple(self._code(entry))
            symbol = _inherited(entry, "linkage_name") or _inherited(entry, "name") or "?"
            yield InlinedCall(symbol, path, line, code, tuple(self.calls(entry)))

    @functools.cached_property
    def _paths(self) -> dict[int, str]:
        return file_paths(self._unit, self._unit.dwarfinfo.line_program_for_CU(self._unit))

    def _code(self, entry: Any) -> Iterator[range]:
        if end := entry.attributes.get("DW_AT_high_pc"):
            start = _value(entry, "low_pc")
            yield range(start, end.value + (0 if end.form.startswith("DW_FORM_addr") else start))
        elif (offset := _value(entry, "ranges")) is not None:
            base = _value(self._unit.get_top_DIE(), "low_pc", 0)
            lists = self._unit.dwarfinfo.range_lists()
            for each in lists.get_range_list_at_offset(offset, self._unit):
                if isinstance(each, BaseAddressEntry):
                    base = each.base_address
                else:
                    origin = 0 if each.is_absolute else base
                    yield range(origin + each.begin_offset, origin + each.end_offset)


def _value(entry: Any, name: str, default: Any = None) -> Any:
    attribute = entry.attributes.get(f"DW_AT_{name}")
    return attribute.value if attribute else default


def _is_kernel_body(entry: Any) -> bool:
    return _inherited(entry, "linkage_name").startswith(KERNEL_BODY)


def _inherited(entry: Any, name: str) -> str:
    """Read a text attribute of an entry, or of the declaration that it refers to."""
    if text := _value(entry, name):
        return str(text.decode(errors="replace"))
    for link in ("DW_AT_abstract_origin", "DW_AT_specification"):
        if link in entry.attributes:
            return _inherited(entry.get_DIE_from_attribute(link), name)
    return ""
