"""Liveness analysis: which registers hold a value that the code may still read.

A vector instruction writes only the active lanes, so each vector register has two bits: one for the
lanes that are active, which a write clears, and one for the others, which nothing does. Where EXEC
changes, lanes pass from one group to the other.

The analysis is context-insensitive: any return may lead to the instruction after any call.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache
from operator import or_
from typing import NamedTuple

from gcnsim.analysis import registers
from gcnsim.analysis.call_graph import CallGraph
from gcnsim.analysis.graph import CALLS, Block, Function, Step
from gcnsim.analysis.registers import VECTORS, RegisterSet
from gcnsim.isa import EXEC, Flow, Instruction, Trait, Unit
from gcnsim.isa.symbols import HardwareRegister

Place = tuple[int, int]  # a function's entry, and a pc
_RETURN, _UNKNOWN_CALLEE = (-1, 0), (-1, 1)

_INACTIVE = VECTORS.bit_length()  # how far a register's second bit lies above its first
_ACROSS_LANES = Trait.LANE_SWAP | Trait.LANE_READ | Trait.LANE_WRITE | Trait.PERMUTE
_GPR_INDEXING_BIT, _VSKIP_BIT = 27, 28


class _Exec(Enum):
    """What an instruction may do to EXEC."""

    KEEPS = auto()
    NARROWS = auto()
    CHANGES = auto()


class _Transfer(NamedTuple):
    """The effect of some instructions on the live set, which `back` applies backwards."""

    reads: int
    kills: int = 0
    lanes: _Exec = _Exec.KEEPS

    def back(self, live: int) -> int:
        if self.lanes is not _Exec.KEEPS:
            live |= live >> _INACTIVE
            if self.lanes is _Exec.CHANGES:
                live = _in_all_lanes(live)
        return self.reads | live & ~self.kills


class Edit(NamedTuple):
    """What a rewriter's code does just before an instruction, or in its place."""

    reads: RegisterSet = 0
    changes_exec: bool = False
    replaces: bool = False

    def __or__(self, other: "Edit") -> "Edit":
        return Edit(*map(or_, self, other))


class _FlowNode(NamedTuple):
    """A node of the data-flow graph: a block, or its part up to or after a call."""

    steps: Sequence[Step]
    successors: list[Place]


class Liveness:
    """The live registers before each instruction of a call graph.

    An access indexed by M0 may read any of `indexable`, and an unknown callee any of `foreign`.
    """

    def __init__(
        self,
        graph: CallGraph,
        indexable: RegisterSet,
        foreign: RegisterSet,
        edits: Mapping[Place, Edit],
    ) -> None:
        self._graph, self._edits = graph, edits
        self._indexable, self._foreign = indexable, foreign
        self._may_skip = _may_set_mode_bit(graph, _VSKIP_BIT, "s_setvskip")
        self._may_index = may_index_vgprs(graph)
        self._nodes: dict[Place, _FlowNode] = {_RETURN: _FlowNode([], [])}
        self._nodes[_UNKNOWN_CALLEE] = _FlowNode([], [_RETURN])
        for function in graph.functions.values():
            for block in function.blocks:
                self._split(function, block)
        self._live: dict[Place, int] = defaultdict(int)
        self._live.update((place, _in_all_lanes(reads)) for place, (reads, *_) in edits.items())
        self._solve()
        self._is_detailed = False

    @property
    def is_exact(self) -> bool:
        """Whether each instruction runs as written: none is skipped, and M0 displaces nothing."""
        is_indexed = any(each.indexed for each in self._graph.instructions)
        return not (self._may_skip or self._may_index or is_indexed)

    def before(self, function: int, pc: int) -> RegisterSet:
        """Return the registers that are live in any lane before an instruction."""
        if (function, pc) not in self._nodes and not self._is_detailed:
            self._detail()
        live = self._live[function, pc]
        return (live | live >> _INACTIVE) & (1 << _INACTIVE) - 1

    def _split(self, function: Function, block: Block) -> None:
        start = 0
        for stop, step in enumerate(block.steps, 1):
            is_call = step.instruction.flow in CALLS
            if not is_call and stop < len(block.steps):
                continue
            if is_call:
                self._nodes[_RETURN].successors.append((function.pc, step.end))
            node = _FlowNode(block.steps[start:stop], [*self._successors(function, block, step)])
            self._nodes[function.pc, block.steps[start].pc], start = node, stop

    def _successors(self, function: Function, block: Block, last: Step) -> Iterator[Place]:
        if last.pc not in function.callees:
            yield from ((function.pc, pc) for pc in block.successors)
            if last.instruction.flow is Flow.INDIRECT_JUMP and block.target is None:
                yield _RETURN
        elif (callee := function.callees[last.pc]) is not None:
            yield callee, callee
        else:
            yield from ((each, each) for each in self._graph.pointer_targets)
            yield _UNKNOWN_CALLEE

    def _solve(self) -> None:
        summaries = {place: self._summary(node.steps) for place, node in self._nodes.items()}
        # By the calling convention, neither VCC nor SCC passes anything to a callee.
        convention = self._foreign & ~registers.VCC
        summaries[_UNKNOWN_CALLEE] = [_Transfer(_in_all_lanes(convention))]
        predecessors = defaultdict(list)
        for place, node in self._nodes.items():
            for successor in node.successors:
                predecessors[successor].append(place)
        pending = dict.fromkeys(self._nodes)
        while pending:
            place, _ = pending.popitem()
            live = self._after(self._nodes[place])
            for transfer in summaries[place]:
                live = transfer.back(live)
            if live != self._live[place]:
                self._live[place] = live
                pending.update(dict.fromkeys(predecessors[place]))

    def _after(self, node: _FlowNode) -> int:
        return registers.union(self._live[successor] for successor in node.successors)

    def _detail(self) -> None:
        """Extend the solution from the starts of nodes to every instruction."""
        for node in self._nodes.values():
            live = self._after(node)
            for step in reversed(node.steps):
                live = self._live[step.function, step.pc] = self._transfer(step).back(live)
        self._is_detailed = True

    def _summary(self, steps: Sequence[Step]) -> list[_Transfer]:
        """Merge the steps into one transfer for each run under one EXEC, the last run first."""
        summary = []
        reads, kills, lanes = 0, 0, _Exec.KEEPS
        for transfer in map(self._transfer, reversed(steps)):
            if transfer.lanes is _Exec.KEEPS:
                reads, kills = transfer.reads | reads & ~transfer.kills, kills | transfer.kills
            else:
                summary.append(_Transfer(reads, kills, lanes))
                reads, kills, lanes = transfer
        return [*summary, _Transfer(reads, kills, lanes)]

    def _transfer(self, step: Step) -> _Transfer:
        instruction = step.instruction
        transfer = _plain_transfer(instruction)
        unusual = 0
        if edit := self._edits.get((step.function, step.pc)):
            unusual = edit.reads
            if edit.changes_exec:
                transfer = _Transfer(_in_all_lanes(transfer.reads), 0, _Exec.CHANGES)
            elif edit.replaces:
                transfer = transfer._replace(kills=0)
        if instruction.indexed:
            unusual |= self._indexable & (
                registers.NUMBERED if instruction.unit is Unit.SALU else VECTORS
            )
        if self._may_index and instruction.unit in Unit.VECTOR:
            unusual |= self._indexable & VECTORS | registers.M0
        if self._may_skip and instruction.unit not in Unit.SCALAR:
            transfer = transfer._replace(kills=0)
        if unusual:
            transfer = transfer._replace(reads=transfer.reads | _in_all_lanes(unusual))
        return transfer


def crosses_lanes(instruction: Instruction) -> bool:
    """Say whether an instruction may read or write lanes that are not active."""
    is_dpp, access = "dpp_ctrl" in instruction.modifiers, instruction.access
    transposes = access and access.transposed_bits
    return bool(is_dpp or transposes or instruction.matrix or instruction.traits & _ACROSS_LANES)


def may_index_vgprs(graph: CallGraph) -> bool:
    """Say whether the code may turn on the mode in which M0 displaces VGPR numbers."""
    return _may_set_mode_bit(graph, _GPR_INDEXING_BIT, "s_set_gpr_idx_on")


def _in_all_lanes(live: int) -> int:
    return live | (live & VECTORS) << _INACTIVE


@lru_cache(1 << 16)
def _plain_transfer(instruction: Instruction) -> _Transfer:
    reads, writes = registers.effects(instruction)
    if crosses_lanes(instruction):
        reads = _in_all_lanes(reads | writes & VECTORS * ("dpp_ctrl" in instruction.modifiers))
    if not writes & registers.EXEC:
        return _Transfer(reads, writes)
    return _Transfer(reads, writes, _Exec.NARROWS if _narrows(instruction) else _Exec.CHANGES)


def _narrows(instruction: Instruction) -> bool:
    name, operands = instruction.semantic, instruction.operands
    if name in ("s_and_b64", "s_andn2_b64"):
        return operands["src0"] == EXEC or (name == "s_and_b64" and operands["src1"] == EXEC)
    if name == "s_and_saveexec_b64":
        return operands["sdst"] != EXEC
    return Trait.CMPX in instruction.traits


def _may_set_mode_bit(graph: CallGraph, bit: int, setter: str) -> bool:
    def covers(instruction: Instruction) -> bool:
        field = HardwareRegister.unpack(instruction.simm16)
        return field.name == "MODE" and field.offset <= bit < field.offset + field.size

    if not graph.effects.writes & registers.MODE:
        return False
    writers = (each for each in graph.instructions if Trait.SETREG in each.traits)
    return setter in graph.semantic_ids or any(map(covers, writers))
