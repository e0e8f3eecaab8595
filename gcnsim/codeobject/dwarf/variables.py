"""Reads from DWARF which variables an instruction can see, and where each one lives."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from elftools.dwarf.dwarf_expr import DWARFExprParser
from elftools.dwarf.locationlists import LocationParser

from gcnsim.codeobject.dwarf.data_types import DataType, TypeReader
from gcnsim.codeobject.dwarf.entries import Entry, reading
from gcnsim.codeobject.dwarf.inlining import KERNEL_BODY, is_inlined_call
from gcnsim.codeobject.dwarf.lines import debug_sections, dwarf_of
from gcnsim.codeobject.elf import Elf
from gcnsim.codeobject.layout import ImageLayout

_PARAMETER, _VARIABLE = "DW_TAG_formal_parameter", "DW_TAG_variable"
_SCOPES = "DW_TAG_lexical_block", "DW_TAG_inlined_subroutine"
_EVERYWHERE = range(1 << 64)
_C = 0x0C, 0x15, 0x1D  # the numbers of the languages C99, OpenCL and C11
_LDS_TAGS = "lit2", "lit3"  # before and after version 22 of clang


class DwarfOperation(NamedTuple):
    """One operation of a location, without its DW_OP_."""

    name: str
    operands: tuple[Any, ...] = ()


class VariableLocation(NamedTuple):
    """Where a variable is while the pc is within `code`."""

    code: range
    operations: Sequence[DwarfOperation] | None  # None if they cannot be read
    tag: str = ""  # the literal by which LLVM marks an address space, which it took out of those


@dataclass(frozen=True, eq=False)
class SourceVariable:
    """A variable or a parameter."""

    name: str
    type: DataType
    alignment: int  # if the source states one
    placements: Sequence[VariableLocation]
    is_parameter: bool
    may_be_shared: bool  # whether it is static, and either in LDS or in no stated place

    def placement_at(self, pc: int) -> VariableLocation | None:
        return next((each for each in self.placements if pc in each.code), None)


class SourceFunction(NamedTuple):
    """What can be seen from one instruction."""

    frame_base: Sequence[DwarfOperation]
    levels: list[list[SourceVariable]]  # its own, then each inlined call's; inner blocks come last
    is_optimised: bool
    is_mangled: bool  # whether its language is C++


class SourceVariables:
    """The variables of one code object. A function is read when it is first asked for."""

    def __init__(self, elf: Elf, layout: ImageLayout) -> None:
        self._reading = functools.partial(reading, elf)
        self._types, self._variable = TypeReader(self._reading), functools.cache(self._read)
        self._members = functools.cache(self._members_of)
        self.function_at = functools.cache(self._function_at)
        sections = dict(debug_sections(elf, layout))
        with self._reading():
            units = dwarf_of(sections).iter_CUs() if ".debug_info" in sections else ()
            self._units = [Entry(unit.get_top_DIE()) for unit in units]

    def _function_at(self, pc: int) -> SourceFunction | None:
        with self._reading():
            for entry, code in self._around(pc, "DW_TAG_subprogram"):
                if any(pc in span for span in code):
                    return self._function(entry, pc)
        return None

    def globals_at(self, pc: int) -> list[SourceVariable]:
        """List the variables outside any function, in the file that `pc` was compiled from."""
        with self._reading():
            found = self._around(pc, _VARIABLE)
            return [self._variable(entry, True) for entry, _ in found if entry.name]

    def body_of(self, kernel: str, pc: int) -> SourceFunction | None:
        """Return the start of the function that a kernel at `pc` calls, if it is only a stub."""
        with self._reading():
            for entry, code in self._around(pc, "DW_TAG_subprogram"):
                if code and entry.symbol == KERNEL_BODY + kernel:
                    return self._function(entry, code[0].start)
        return None

    def _function(self, entry: Entry, pc: int) -> SourceFunction:
        levels: list[list[SourceVariable]] = [[]]
        self._collect(entry, pc, levels)
        base = [each.operations or () for each in self._placements(entry, "DW_AT_frame_base")]
        # Without optimisation, each parameter has one slot of the frame.
        slots = [each.placement_at(pc) for each in levels[0] if each.is_parameter]
        is_plain = slots and all(map(_is_frame_slot, slots))
        language = entry.unit.value("DW_AT_language", 0)
        return SourceFunction(next(iter(base), ()), levels, not is_plain, language not in _C)

    def _around(self, pc: int, tag: str) -> Iterator[tuple[Entry, list[range]]]:
        for unit in self._units:
            if any(pc in span for span in unit.code()):
                yield from (each for each in self._members(unit) if each[0].tag == tag)

    def _members_of(self, scope: Entry) -> list[tuple[Entry, list[range]]]:
        found = []
        for entry in scope.children("DW_TAG_subprogram", "DW_TAG_namespace", _VARIABLE):
            is_namespace = entry.tag == "DW_TAG_namespace"
            found += self._members_of(entry) if is_namespace else [(entry, [*entry.code()])]
        return found

    def _collect(self, scope: Entry, pc: int, levels: list[list[SourceVariable]]) -> None:
        """Add a scope's variables to the last level, and go on into the scope that holds `pc`."""
        own, origin = [*scope.children(_PARAMETER, _VARIABLE)], _origin_of(scope)
        # An abstract instance lists those too that this one has lost, and the static ones.
        listed = [*origin.children(_PARAMETER, _VARIABLE)] if origin != scope else []
        concrete = {_origin_of(each): each for each in own}
        entries = [each for each in own if _origin_of(each) not in listed]
        entries += [concrete.get(each, each) for each in listed]
        is_leading = scope.tag != "DW_TAG_lexical_block"  # clang lists static variables first
        for entry in entries:
            is_leading &= entry.tag == _VARIABLE
            if entry.name:
                levels[-1].append(self._variable(entry, is_leading))
        for inner in scope.children(*_SCOPES):
            if any(pc in span for span in inner.code()):
                levels += [[]] if is_inlined_call(inner) else []
                self._collect(inner, pc, levels)
                return

    def _read(self, entry: Entry, may_be_static: bool) -> SourceVariable:
        kind, placements = (
            self._types.type_of(entry.base),
            self._placements(entry, "DW_AT_location"),
        )
        if (constant := entry.value("DW_AT_const_value", None)) is not None:
            is_block = isinstance(constant, list)
            data = bytes(constant) if is_block else (constant % 2**64).to_bytes(8, "little")
            placements = [
                VariableLocation(_EVERYWHERE, [DwarfOperation("implicit_value", (data,))])
            ]
        producer = entry.unit.value("DW_AT_producer", b"")
        if producer == b"triton" and entry.tag == _VARIABLE:  # it gives a tensor as some scalar
            placements = [VariableLocation(_EVERYWHERE, None)]
        is_in_lds = any(each.tag in _LDS_TAGS and each.code is _EVERYWHERE for each in placements)
        return SourceVariable(
            entry.name,
            kind,
            entry.value("DW_AT_alignment", 1),
            placements,
            is_parameter=entry.tag == _PARAMETER,
            may_be_shared=is_in_lds or (may_be_static and not placements),
        )

    def _placements(self, entry: Entry, name: str) -> list[VariableLocation]:
        if not (attribute := entry.die.attributes.get(name)):
            return []
        unit: Any = entry.die.cu
        parser: Any = LocationParser(unit.dwarfinfo.location_lists())
        found = parser.parse_from_attribute(attribute, unit["version"], entry.die)
        spans = entry.spans(found) if isinstance(found, list) else [(_EVERYWHERE, found)]
        return [_placement(code, each.loc_expr, unit) for code, each in spans]


def _is_frame_slot(place: VariableLocation | None) -> bool:
    first = place.operations[0].name if place and place.operations else None
    return first == "fbreg" and place is not None and place.code is _EVERYWHERE


def _origin_of(entry: Entry) -> Entry:
    link = "DW_AT_abstract_origin"
    return Entry(entry.die.get_DIE_from_attribute(link)) if link in entry.die.attributes else entry


def _placement(code: range, expression: list[int], unit: Any) -> VariableLocation:
    try:
        parsed = DWARFExprParser(unit.structs).parse_expr(expression)
    except KeyError:  # an operation of some vendor's own
        return VariableLocation(code, None)
    operations, tag = list[DwarfOperation](), ""
    for each in parsed:
        name, operands = each.op_name.removeprefix("DW_OP_"), tuple(each.args)
        if name == "addrx":
            name, operands = "addr", (unit.dwarfinfo.get_addr(unit, *operands),)
        if name == "xderef" and operations[1:] and operations[-1].name == "swap":
            tag, operations = operations[-2].name, operations[:-2]
        else:
            operations.append(DwarfOperation(name, operands))
    return VariableLocation(code, operations, tag)
