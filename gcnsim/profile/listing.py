"""List the code that a launch ran, with what each instruction cost."""

import bisect
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from gcnsim.analysis.blame import users_line
from gcnsim.api.module import Kernel
from gcnsim.codeobject.disassembly import Disassembler
from gcnsim.timing.results import InstructionCost

# The headers of gcnsim, ROCm and the compiler, and Triton's standard library.
_LIBRARY = re.compile(r"/(toolchain|lib|clang/[\d.]+)/include/|/include/hip/|/triton/language/")
_NEVER_RAN = InstructionCost()


@dataclass(frozen=True, kw_only=True)
class ListingEntry(InstructionCost):
    """One instruction of a listing, with its costs summed over all waves."""

    pc: int
    size: int
    text: str
    function: str | None  # the symbol of the function that it is in, or else its section
    source: str | None  # such as "vadd.cl:14"
    source_text: str | None  # that line, as its file has it now
    target: int | None  # the pc that it branches to


def listing_of(kernel: Kernel, costs: Mapping[int, InstructionCost]) -> list[ListingEntry]:
    """List, in address order, each function that ran at all, and what ran outside any."""
    images, base = kernel.module.images, kernel.image.base
    ran, disassembler = sorted(costs), Disassembler(kernel.code)

    def entry_at(pc: int, function: str | None) -> ListingEntry:
        found = next(disassembler.statements(images.fetch(base + pc), pc))._asdict()
        line = users_line(kernel.code, pc, _LIBRARY)
        line = line if line and line[1] else None  # a call may have the line 0
        found["source"], found["source_text"] = disassembler.quote(line)
        size, cost = len(found.pop("data")), costs.get(pc, _NEVER_RAN)
        return ListingEntry(**found, size=size, function=function, **vars(cost))

    def next_that_ran(pc: int, otherwise: int) -> int:
        index = bisect.bisect_left(ran, pc)
        return ran[index] if index < len(ran) else otherwise

    entries: dict[int, ListingEntry] = {}
    for name, pc, end in _functions(kernel):
        if next_that_ran(pc, end) < end:
            own = []
            while pc < end:
                own.append(entry_at(pc, name))
                # Data among the code must not put the sweep out of step with what ran.
                pc = min(pc + own[-1].size, next_that_ran(pc + 1, end))
            entries |= {entry.pc: entry for entry in _without_gaps(own)}
    entries |= {
        pc: entry_at(pc, kernel.code.locate(pc).rpartition("+")[0] or None)
        for pc in ran
        if pc not in entries
    }
    return [entries[pc] for pc in sorted(entries)]


def _without_gaps(function: list[ListingEntry]) -> Iterator[ListingEntry]:
    """Give each instruction for which the compiler names no line that of the one before it."""
    last = next((entry for entry in function if entry.source), function[0])
    for entry in function:
        last = entry if entry.source else last
        yield replace(entry, source=last.source, source_text=last.source_text)


def _functions(kernel: Kernel) -> Iterator[tuple[str, int, int]]:
    for symbol in kernel.code.symbols.values():
        if symbol.kind == "function" and symbol.name != kernel.name:
            yield symbol.name, symbol.address, symbol.address + symbol.size
    yield kernel.name, kernel.info.entry, kernel.info.entry + kernel.info.size
