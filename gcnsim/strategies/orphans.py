"""Finds inserted code that no path leads to, although the place that it leads to ran.

Code that a path does lead to may rightly stay idle, since it may be meant for one edge alone.
"""

from collections.abc import Collection, Iterator

from gcnsim import isa
from gcnsim.analysis.flow import FlowGraph
from gcnsim.api.module import Kernel
from gcnsim.isa import Flow, Instruction

_MARK = "s_mulk_i32"  # which begins each block of a graph, with a factor of the block's own
_PADDING = 0, isa.build("s_nop", 0).word
_ALIGNMENT = 16  # bytes


class _Text:
    """A kernel's object, with the code that its entry reaches and the code that is left over."""

    def __init__(self, kernel: Kernel, ran: Collection[int] = ()) -> None:
        self.code, self.entry = kernel.code, kernel.info.entry
        self.graph = FlowGraph(lambda pc: bytes(self.code.code_in(range(pc, pc + 8))), self.code)
        self.live: set[int] = set()
        self.reach([self.entry, *ran])

    def reach(self, starts: Collection[int]) -> None:
        for pc in starts:
            if pc not in self.graph.successors:
                self.graph.explore(pc)
        self.live |= self.graph.reachable(starts)

    def rest(self) -> Iterator[tuple[int, Instruction]]:
        for segment in (each for each in self.code.segments if each.executable):
            pc = segment.address
            while pc < segment.address + len(segment.data):
                _, instruction, raw = next(isa.disassemble(self.graph.fetch(pc)))
                if instruction and pc not in self.live:
                    yield pc, instruction
                # Stale bytes must not put the sweep out of step with live code.
                pc += 4 if pc + 4 in self.live else len(raw)


def first_orphan(original: Kernel, other: Kernel, ran: Collection[int]) -> tuple[int, int] | None:
    """Return the address of such code in `other`, and of the instruction that ran without it."""
    ours, theirs = _Text(original), _Text(other, ran)
    unreachable = {each for _, each in ours.rest() if each.mnemonic == _MARK}
    theirs.reach([pc for pc, each in theirs.rest() if each in unreachable])
    extent = range(ours.entry, ours.entry + original.info.size)
    if copy := _unused_copy(ours, theirs, extent):
        return copy
    graph, seen = theirs.graph, dict[int, int | None]()
    for start, _ in theirs.rest():
        if start in seen:
            continue
        graph.explore(start)
        walked = [*graph.walk([start], theirs.live.__contains__, seen)]
        orphans = [pc for pc in walked if pc in graph.instructions and pc not in theirs.live]
        places = [to for pc in orphans for to in graph.successors[pc] if to in ran]
        if not places or places[0] == theirs.entry or _fills_a_springboard(start, theirs, extent):
            continue
        work = [graph.instructions[pc] for pc in orphans if not graph.is_jump(pc)]
        # Padding may align its place, or be the unused part of an island of branches.
        may_pad = places[0] % _ALIGNMENT == 0 or graph.is_jump(places[0])
        if any(each.word not in _PADDING or not may_pad for each in work):
            return start, places[0]
    return None


def _unused_copy(ours: _Text, theirs: _Text, extent: range) -> tuple[int, int] | None:
    """Find a relocated kernel that is never entered, since the old one still runs in its stead."""
    if (theirs.entry, theirs.code.code_in(extent)) != (ours.entry, ours.code.code_in(extent)):
        return None
    code = ours.graph.instructions
    first = min(pc for pc in ours.live if code[pc].mnemonic == _MARK)
    return next(((pc, first) for pc, each in theirs.rest() if each == code[first]), None)


def _fills_a_springboard(pc: int, theirs: _Text, extent: range) -> bool:
    """Say whether code lies in the old kernel, behind a jump out of that."""
    before = max((each for each in theirs.live if each < pc), default=None)
    if pc not in extent or before is None or theirs.graph.instructions[before].flow is Flow.END:
        return False
    return any(each not in extent for each in theirs.graph.successors[before])
