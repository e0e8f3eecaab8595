"""Finds where each register's value may come from: which loads, and which kernel arguments.

This is a forward taint analysis of one function.
"""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

from gcnsim import isa
from gcnsim.check.races.static.sources import (
    KERNARG,
    RUNTIME,
    UNKNOWN,
    UNSELECTED,
    VARIABLE,
    Sources,
)
from gcnsim.isa import EXEC, Flow, Instruction, Register, Trait, Unit
from gcnsim.rules.explanations import Site

_SOON = 64  # instructions
_CALLS = Flow.CALL, Flow.INDIRECT_CALL
_ENDS = Flow.END, Flow.INDIRECT_JUMP, Flow.IRREGULAR, Flow.JUMP
_CROSS_LANE = Trait.PERMUTE | Trait.LANE_SELECT
_SELECTIONS = "v_cndmask_b32", "s_cselect_b32", "s_cselect_b64"
_ADDRESS_ROLES = "vaddr", "saddr", "sbase", "srsrc", "soffset", "addr"
_DATA_ROLES = "vdata", "sdata", "data0", "data1"

# A state maps cells to taints. A register's cell is a number, which is quick to hash.
_State = dict[int, int]
_cells: dict[Register, int] = defaultdict(count(1).__next__)
_LDS = 0  # all of LDS is one cell; the negative of a VGPR's cell is for its inactive lanes
_EXEC = frozenset(_cells[each] for each in EXEC.dwords())
_VGPRS = frozenset(_cells[Register("v", n)] for n in range(256))
_PASSED = frozenset(_cells[Register("v", n)] for n in range(32))  # arguments and results


class AccessTaints(NamedTuple):
    """The taints of a memory instruction's operands."""

    address: int
    data: int  # what it stores
    expected: int  # what a compare-and-swap compares with
    is_private: bool  # it reaches only scratch, or what the runtime provides


@dataclass
class BasicBlock:
    """A run of instructions that is entered only at its first. A call does not end it."""

    sites: list[Site]
    successors: list[int]


class _Operands(NamedTuple):
    reads: tuple[int, ...]
    writes: tuple[int, ...]
    base: tuple[int, ...]  # a descriptor, or a scalar access's pointer
    address: tuple[int, ...]
    data: tuple[int, ...]
    expected: tuple[int, ...]
    choices: tuple[tuple[int, ...], ...]  # the two sources of a selection
    crosses_lanes: bool
    scales: bool


@functools.lru_cache(1 << 15)
def _operands(instruction: Instruction) -> _Operands:
    def cells(*roles: str) -> tuple[int, ...]:
        named = map(instruction.operands.get, roles)
        return tuple(
            _cells[d] for each in named if isinstance(each, Register) for d in each.dwords()
        )

    # EXEC chooses lanes. Only a branch, or a copy that records the way taken, uses its value.
    copies = instruction.unit is Unit.SALU and Trait.MOVE in instruction.traits
    reads = {_cells[each] for each in instruction.reads}
    reads -= set() if instruction.flow is Flow.BRANCH or copies else _EXEC
    writes = tuple(_cells[each] for each in sorted(instruction.writes))
    data, expected = cells(*_DATA_ROLES), cells()
    if instruction.access and instruction.access.operation == "cmpst":
        first, second = data[: len(data) // 2], data[len(data) // 2 :]
        data, expected = (second, first) if instruction.unit is Unit.LDS else (first, second)
    base, address = cells("sbase", "srsrc"), cells(*_ADDRESS_ROLES)
    crosses = bool(instruction.traits & _CROSS_LANE) or "dpp_ctrl" in instruction.modifiers
    scales = Trait.SCALES in instruction.traits
    choices = (cells("src0"), cells("src1")) if instruction.semantic in _SELECTIONS else ()
    return _Operands((*reads,), writes, base, address, data, expected, choices, crosses, scales)


def _taint(state: _State, cells: Iterable[int]) -> int:
    taint = 0
    for cell in cells:
        taint |= state.get(cell, 0)
    return taint


class Dataflow:
    """The code that direct branches reach from `entry`, and how it uses what it loads.

    `initial` has the taints of a kernel's registers. A function's are all unknown.
    """

    def __init__(
        self,
        decode: Callable[[int], Instruction],
        entry: int,
        sources: Sources,
        initial: Mapping[Register, int] | None = None,
    ) -> None:
        self.entry, self.sources = entry, sources
        self.instructions = _reachable(decode, entry)
        self.blocks = _blocks(self.instructions, entry)
        self.accesses: dict[int, AccessTaints] = {}  # by pc
        self.branches: dict[int, int] = {}  # the taint of each one's condition, by pc
        self.choices: dict[int, list[int]] = {}  # the loads that each selection is the first for
        self.steering = 0  # what decides a branch or EXEC, and all that escapes
        self.escaped = 0  # what goes where it cannot be followed, and all that is passed
        self.passed = 0  # what a callee or a caller may take
        self.shared = 0  # what is passed to other waves through LDS
        self.stored = 0  # what is written to any memory
        self.addressing = 0  # what forms an address
        flows = {each.flow for each in self.instructions.values()}
        self.is_whole = flows.isdisjoint([*_CALLS, Flow.INDIRECT_JUMP, Flow.IRREGULAR])
        known = {_cells[register]: taint for register, taint in (initial or {}).items()}
        self._solve(dict.fromkeys(_VGPRS, UNKNOWN) if initial is None else known)
        self.escaped |= self.passed
        self.steering |= self.escaped

    def after(self, pc: int, past_barriers: bool = True) -> Iterator[int]:
        """Yield the instructions that can run after one, nearest first."""
        found, queue = set[int](), _successors(pc, self.instructions[pc])
        for each in queue:
            if each not in found and (instruction := self.instructions.get(each)):
                found.add(each)
                yield each
                if past_barriers or instruction.semantic != "s_barrier":
                    queue += _successors(each, instruction)

    def is_read(self, register: Register, pc: int) -> bool:
        """Say whether the value that a scalar register has after an instruction may be used."""
        found, queue = set[int](), _successors(pc, self.instructions[pc])
        for each in queue:
            if each not in found and (instruction := self.instructions.get(each)):
                found.add(each)
                leaves = instruction.flow in (*_CALLS, Flow.INDIRECT_JUMP, Flow.IRREGULAR)
                if register in instruction.reads or leaves or instruction.indexed:
                    return True
                queue += [] if register in instruction.writes else _successors(each, instruction)
        return False

    def soon_after(self, pc: int) -> Iterator[int]:
        return islice(self.after(pc, past_barriers=False), _SOON)

    def _solve(self, initial: _State) -> None:
        states, pending = {self.entry: initial}, {self.entry} & self.blocks.keys()
        while pending:
            pending.remove(start := min(pending))
            state, block = dict(states[start]), self.blocks[start]
            for site in block.sites:
                self._step(state, site)
            for successor in block.successors:
                before = states.get(successor)
                merged = before or {}
                grown = {c: t | merged.get(c, 0) for c, t in state.items() if t & ~merged.get(c, 0)}
                if grown or before is None:
                    states[successor] = merged | grown
                    pending.add(successor)

    def _step(self, state: _State, site: Site) -> None:
        instruction = site.instruction
        operands = _operands(instruction)
        if instruction.access:
            self._access(state, site, operands)
            return
        taint = _taint(state, operands.reads)
        if instruction.flow is Flow.BRANCH:
            self.branches[site.pc] = taint
            self.steering |= taint
        elif instruction.flow in (*_CALLS, Flow.INDIRECT_JUMP):
            self.passed |= _taint(state, _PASSED)
            state.update((cell, state.get(cell, 0) | UNKNOWN) for cell in _VGPRS)
        elif instruction.semantic == "s_getpc_b64":
            taint = VARIABLE
        elif taint & KERNARG and Trait.MOVE not in instruction.traits:
            taint = taint & ~KERNARG | RUNTIME
        elif operands.choices:
            taint = self._select(state, site.pc, operands)
        elif operands.crosses_lanes:
            taint &= ~(self.sources.in_lane | self.sources.unscaled)
        elif operands.scales:
            taint &= ~self.sources.unscaled
        for cell in operands.writes:
            state[cell] = taint
        if not _EXEC.isdisjoint(operands.writes):
            self.steering |= taint
            state.update(dict.fromkeys(_EXEC, taint & self.sources.any_load))
            self._switch_lanes(state)

    def _select(self, state: _State, pc: int, operands: _Operands) -> int:
        first, second = (_taint(state, cells) for cells in operands.choices)
        condition = _taint(state, {*operands.reads}.difference(*operands.choices))
        unselected = self.sources.unselected
        self.choices[pc] = [(each & unselected) >> UNSELECTED for each in (first, second)]
        return (first | second) & ~unselected | condition

    def _switch_lanes(self, state: _State) -> None:
        """Lanes that come back on still hold the arguments that they had when they went off."""
        for cell in _VGPRS.intersection(state):
            state[cell] |= state.get(-cell, 0)
            state[-cell] = state[cell] & self.sources.any_argument

    def _access(self, state: _State, site: Site, operands: _Operands) -> None:
        pc, instruction = site
        access, sources = instruction.access, self.sources
        assert access
        base, address = _taint(state, operands.base), _taint(state, operands.address)
        data = 0 if access.kind == "load" else _taint(state, operands.data)
        is_private = base in (KERNARG, RUNTIME) or access.space == "scratch"
        is_global = access.space in ("global", "scalar") or address & (
            sources.any_argument | VARIABLE
        )
        self.accesses[pc] = AccessTaints(
            address, data, _taint(state, operands.expected), is_private
        )
        self.addressing |= address
        self.stored |= data
        result = sources.load(pc) if operands.writes else 0
        if access.space == "lds":
            result |= state.get(_LDS, 0)
            state[_LDS] = state.get(_LDS, 0) | data & ~(sources.in_lane | sources.unscaled)
            self.shared |= data
        elif is_private or not is_global:
            result |= UNKNOWN if instruction.unit is not Unit.SMEM else 0
            self.escaped |= data
        reads_arguments = base == KERNARG and not isinstance(
            instruction.operands.get("soffset"), Register
        )
        for n, cell in enumerate(operands.writes):
            offset = instruction.modifiers.get("offset", 0) + 4 * n
            state[cell] = sources.argument(offset) if reads_arguments else result


def _successors(pc: int, instruction: Instruction) -> list[int]:
    target = None if instruction.flow in _CALLS else instruction.branch_target(pc)
    following = None if instruction.flow in _ENDS else pc + instruction.size
    return [each for each in (target, following) if each is not None]


def _reachable(decode: Callable[[int], Instruction], entry: int) -> dict[int, Instruction]:
    """Decode by recursive descent. A path ends where there is no code, as it would fault there."""
    found: dict[int, Instruction] = {}
    pending = [entry]
    while pending:
        if (pc := pending.pop()) not in found:
            with contextlib.suppress(isa.DecodeError):
                found[pc] = instruction = decode(pc)
                is_plain = instruction.flow is Flow.NEXT
                pending += [pc + instruction.size] if is_plain else _successors(pc, instruction)
    return found


def _blocks(instructions: Mapping[int, Instruction], entry: int) -> dict[int, BasicBlock]:
    branches = {
        pc: _successors(pc, each) for pc, each in instructions.items() if each.flow is not Flow.NEXT
    }
    leaders = {entry, *(pc for successors in branches.values() for pc in successors)}
    blocks = {}
    for start in leaders & instructions.keys():
        sites, following = list[Site](), [start]
        while following[0] in instructions and not (sites and following[0] in leaders):
            sites.append(site := Site(following[0], instructions[following[0]]))
            following = branches.get(site.pc, [site.pc + site.instruction.size])
            if site.pc in branches:
                break
        blocks[start] = BasicBlock(sites, [pc for pc in following if pc in instructions])
    return blocks
