"""Finds the instruction that gave an indirect jump its target, by searching the code backwards."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from gcnsim.analysis.flow import FlowGraph
from gcnsim.device.reports.places import Places, labelled
from gcnsim.isa import Constant, Flow, Instruction, Register, Trait, Unit

_MOST_WRITERS = 3


class _Home(NamedTuple):
    """Where one dword of the target is kept: in an SGPR, or in a lane of a VGPR."""

    register: Register
    lane: Constant | None = None


class JumpOrigin:
    """Explains the indirect jump at `pc`, in the kernel that begins at `entry`."""

    def __init__(self, places: Places, entry: int, pc: int) -> None:
        self._places, self._pc = places, pc
        self._pair = places.instruction(pc).operands["src0"]
        code, address = places.in_object(pc)
        self._graph = FlowGraph(places.images.fetch, code, pc - address)
        # A function that is called through a pointer is not reached from the entry.
        for start in (entry, pc - address + code.extent_at(address).start):
            if pc not in self._graph.instructions:
                self._graph.explore(start)

    def as_spoilt_return(self) -> list[str]:
        """Say what overwrote the return address. There are no lines unless the jump is a return."""
        if not self._is_return or not (writers := self._named("spoilt")):
            return []
        advice = f"{self._pair} holds the return address: save and restore it, or use another pair"
        return [self._places.line("return", self._pc), *writers, labelled("fix", advice)]

    def as_wild_jump(self) -> list[str]:
        return self.as_spoilt_return()[1:] or self._named("written")

    def _named(self, label: str) -> list[str]:
        writers = self._writers[:_MOST_WRITERS]
        return [self._places.line("or" if n else label, pc) for n, pc in enumerate(writers)]

    @cached_property
    def _is_return(self) -> bool:
        """Whether it jumps through a call's link, without being the end of a long jump itself."""
        code, pc = self._graph.instructions, self._pc
        links = {code[call].operands["sdst"] for call in self._graph.callees}
        if pc not in code or code[pc].flow is not Flow.INDIRECT_JUMP or self._pair not in links:
            return False
        while (
            len(before := self._predecessors[pc]) == 1 and code[pc := before[0]].flow is Flow.NEXT
        ):
            if code[pc].semantic == "s_getpc_b64" and code[pc].operands["sdst"] == self._pair:
                return False
        return True

    @cached_property
    def _predecessors(self) -> dict[int, list[int]]:
        """What runs before each instruction. A call is stepped over."""
        before = defaultdict(list)
        for pc, successors in self._graph.successors.items():
            for each in successors:
                before[each].append(pc)
        return before

    @cached_property
    def _writers(self) -> list[int]:
        """Follow the target back through its copies, to the instructions that computed it."""
        code, pair = self._graph.instructions, self._pair
        pending = (
            [(self._pc, _Home(d)) for d in pair.dwords()] if isinstance(pair, Register) else []
        )
        seen, writers = {*pending}, set()
        while pending:
            later, home = pending.pop()
            for pc in self._predecessors[later]:
                if not (source := _home_before(code[pc], home)):
                    # A return address that is loaded, alone or in a VGPR, may well be right.
                    is_load = code[pc].unit in Unit.MEMORY
                    writers |= set() if is_load and self._is_return else {pc}
                elif (pc, source) not in seen:
                    seen.add((pc, source))
                    pending.append((pc, source))
        return sorted({*map(self._start_of_address, writers)})

    def _start_of_address(self, pc: int) -> int:
        """Return the s_getpc_b64 that an addition continues, or else the instruction itself."""
        start = pc
        while start in self._graph.pc_relative and len(self._predecessors[start]) == 1:
            (start,) = self._predecessors[start]
            if self._graph.instructions[start].semantic == "s_getpc_b64":
                return start
        return pc


def _home_before(instruction: Instruction, home: _Home) -> _Home | None:
    """Return where a value was before the instruction, or None if the instruction computes it."""
    if home.register not in instruction.writes:
        return home
    source, lane = instruction.operands.get("src0"), instruction.operands.get("src1")
    if Trait.LANE_WRITE in instruction.traits and lane != home.lane:
        return home
    if not isinstance(source, Register):
        return None
    match instruction.semantic:
        case "v_readlane_b32" if isinstance(lane, Constant):
            return _Home(source, lane)
        case "v_writelane_b32" | "s_mov_b32":
            return _Home(source)
        case "s_mov_b64":
            return _Home(source.dwords()[home.register.index % 2])
        case "v_mov_b32" | "v_accvgpr_read_b32" | "v_accvgpr_write_b32":
            return _Home(source, home.lane if source.file in ("v", "a") else None)
    return None
