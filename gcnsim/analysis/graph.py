"""The parts of a control-flow graph: functions, loops, blocks, edges, steps and program points."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from gcnsim.analysis.loops import nested_cycles
from gcnsim.analysis.registers import RegisterEffects, combined, effects
from gcnsim.isa import Flow, Instruction, MemoryTraits

CALLS = (Flow.CALL, Flow.INDIRECT_CALL)


class When(Enum):
    """The kinds of program point, in the order in which they come around one instruction."""

    FUNCTION_ENTRY = auto()
    BLOCK_ENTRY = auto()
    BEFORE = auto()
    EXIT = auto()
    AFTER = auto()
    TAKEN = auto()
    FALLING_THROUGH = auto()


class Point(NamedTuple):
    """A program point: a place between instructions, at which code can be inserted."""

    when: When
    function: int  # its entry address; code that functions share has points in each of them
    pc: int
    following: int  # the instruction that runs next


class Step(NamedTuple):
    """An instruction, with its address and the entry address of its function."""

    pc: int
    instruction: Instruction
    function: int

    @property
    def end(self) -> int:
        return self.pc + self.instruction.size

    @property
    def before(self) -> Point:
        return Point(When.BEFORE, self.function, self.pc, self.pc)

    @property
    def after(self) -> Point:
        """The point after it. It follows a call's return, and lies on both edges of a branch."""
        return Point(When.AFTER, self.function, self.pc, self.end)

    @property
    def exit(self) -> Point:
        return Point(When.EXIT, self.function, self.pc, self.pc)

    @property
    def access(self) -> MemoryTraits | None:
        """The memory access that it makes, if any."""
        return self.instruction.access


class Edge(NamedTuple):
    """A way in which control passes from one block to another."""

    source: int  # the address of the block that it leaves
    target: int
    taken: bool  # true for a branch or jump, and false if control falls through
    point: Point


@dataclass(frozen=True, eq=False)
class Block:
    """A basic block, which is entered only at its first instruction. A call does not end it."""

    steps: Sequence[Step] = field(repr=False)
    target: int | None  # where its last instruction branches to
    fallthrough: int | None

    @property
    def pc(self) -> int:
        return self.steps[0].pc

    @property
    def entry(self) -> Point:
        return Point(When.BLOCK_ENTRY, self.steps[0].function, self.pc, self.pc)

    @property
    def successors(self) -> list[int]:
        return [pc for pc in (self.target, self.fallthrough) if pc is not None]

    @property
    def edges(self) -> list[Edge]:
        pc, _, function = self.steps[-1]
        ways = (When.TAKEN, self.target), (When.FALLING_THROUGH, self.fallthrough)
        return [
            Edge(self.pc, target, when is When.TAKEN, Point(when, function, pc, target))
            for when, target in ways
            if target is not None
        ]


@dataclass(frozen=True, eq=False)
class Loop:
    """A set of blocks that can all reach each other, including those of its inner loops."""

    header: Block  # where it is entered; the first such block, if there are several
    blocks: Sequence[Block]
    depth: int  # 1 for an outermost loop
    entries: Sequence[Edge]
    back_edges: Sequence[Edge]
    exits: Sequence[Edge]


@dataclass(frozen=True, eq=False)
class Function:
    """A kernel's own code, or a device function.

    Compilers let a path that cannot be taken run off the end of a function, so that address may be
    a successor without being a block.
    """

    name: str
    pc: int
    blocks: Sequence[Block] = field(repr=False)  # the entry block comes first
    callees: Mapping[int, int | None] = field(repr=False)  # by call site; None if not certain
    computed: frozenset[int] = field(repr=False)  # the addresses that it makes from its pc
    escaped: frozenset[int] = field(repr=False)  # those that it uses as data, and so may store

    @property
    def steps(self) -> Iterator[Step]:
        for block in self.blocks:
            yield from block.steps

    @property
    def entry(self) -> Point:
        """The point that each call passes once, even if a loop returns to the first block."""
        return Point(When.FUNCTION_ENTRY, self.pc, self.pc, self.pc)

    @property
    def exit(self) -> Point:
        """The point before each return, tail call and `s_endpgm`."""
        return Point(When.EXIT, self.pc, self.pc, self.pc)

    @cached_property
    def loops(self) -> Sequence[Loop]:
        """Its loops, each followed by those inside it."""
        blocks = {block.pc: block for block in self.blocks}
        edges = [edge for block in self.blocks for edge in block.edges]
        successors = {pc: block.successors for pc, block in blocks.items()}
        return [
            Loop(
                header=blocks[next(pc for pc in blocks if pc in headers)],
                blocks=[block for pc, block in blocks.items() if pc in body],
                depth=depth,
                entries=[e for e in edges if e.source not in body and e.target in body],
                back_edges=[e for e in edges if e.source in body and e.target in headers],
                exits=[e for e in edges if e.source in body and e.target not in body],
            )
            for body, headers, depth in nested_cycles(successors, self.pc)
        ]

    @cached_property
    def instructions(self) -> frozenset[Instruction]:
        return frozenset(step.instruction for step in self.steps)

    @cached_property
    def effects(self) -> RegisterEffects:
        return combined(map(effects, self.instructions))
