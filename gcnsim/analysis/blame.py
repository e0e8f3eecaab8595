"""Chooses the source line that a message names, so that it is the user's and not a library's."""

import re

from gcnsim.analysis.allocator import has_allocator, is_wrapper
from gcnsim.codeobject import CodeObject
from gcnsim.codeobject.instrumentation import Origins

HIP_HEADER = re.compile(r"/hip/(amd_detail/)?[^/]*\.h$")


def blamed_line(code: CodeObject, address: int) -> str | None:
    """Return an instruction's line or, inside `malloc` or one of HIP's functions, the call's."""
    if not (line := next(code.lines.within(address, address + 1), None)):
        return None
    in_header, allocates = HIP_HEADER.search(line.path), has_allocator(code)
    if not in_header and not allocates:
        return str(line)  # the tree of inlined calls is slow to read
    calls = [*code.inlining.at(Origins(code).of(address))]
    blamed = [call for call in calls if allocates and is_wrapper(call.symbol)]
    if in_header:
        blamed += [call for call in reversed(calls) if not HIP_HEADER.search(call.path)]
    return blamed[0].place if blamed else str(line)
