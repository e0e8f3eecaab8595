"""Chooses the source line that a message names, so that it is the user's and not a library's."""

import re

from gcnsim.analysis.allocator import has_allocator, is_wrapper
from gcnsim.codeobject import CodeObject
from gcnsim.codeobject.dwarf.source_files import place_of
from gcnsim.codeobject.instrumentation import Origins

HIP_HEADER = re.compile(r"/hip/(amd_detail/)?[^/]*\.h$")


def users_line(
    code: CodeObject, address: int, library: re.Pattern[str] = HIP_HEADER
) -> tuple[str, int] | None:
    """Return an instruction's path and line or, inside `malloc` or a library's file, the call's."""
    if not (line := next(code.lines.within(address, address + 1), None)):
        return None
    in_library, allocates = library.search(line.path), has_allocator(code)
    if not in_library and not allocates:
        return line.path, line.number  # the tree of inlined calls is slow to read
    calls = [*code.inlining.at(Origins(code).of(address))]
    blamed = [call for call in calls if allocates and is_wrapper(call.symbol)]
    if in_library:
        blamed += [call for call in reversed(calls) if not library.search(call.path)]
    return (blamed[0].path, blamed[0].line) if blamed else (line.path, line.number)


def blamed_line(code: CodeObject, address: int) -> str | None:
    return place_of(*line) if (line := users_line(code, address)) else None
