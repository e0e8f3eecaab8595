"""Machine code as a tool sees it: functions, blocks, instructions, and the points between them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from gcnsim.analysis.loops import nested_cycles
from gcnsim.analysis.registers import RegisterEffects, combined, effects
from gcnsim.isa import Flow, Instruction
from gcnsim.isa.accesses import Access, access_of

CALLS = (Flow.CALL, Flow.INDIRECT_CALL)


class When(Enum):
    """In the order in which they come around one instruction."""

    FUNCTION_ENTRY = auto()
    BLOCK_ENTRY = auto()
    BEFORE = auto()
    EXIT = auto()
    AFTER = auto()
    TAKEN = auto()
    FALLING_THROUGH = auto()


class Point(NamedTuple):
    """A place at which code can be inserted."""

    when: When
    function: int  # its entry; functions that share code each get their own copy of it
    pc: int
    following: int  # the instruction that runs next


class Step(NamedTuple):
    """An instruction in its place."""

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
        """After a call is when it has returned, and after a branch is on both of its edges."""
        return Point(When.AFTER, self.function, self.pc, self.end)

    @property
    def exit(self) -> Point:
        return Point(When.EXIT, self.function, self.pc, self.pc)

    @property
    def access(self) -> Access | None:
        """None unless it reads or writes memory."""
        return access_of(self.instruction)


class Edge(NamedTuple):
    source: int
    """The address of the block that it leaves."""
    target: int
    taken: bool
    """Whether a branch or jump leads along it. Otherwise control falls through."""
    point: Point


@dataclass(frozen=True, eq=False)
class Block:
    """Instructions that are entered only at the first. A call does not end a block."""

    steps: Sequence[Step] = field(repr=False)
    target: int | None
    """Where the last instruction branches to."""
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
    """Blocks that can all reach each other. They include those of inner loops."""

    header: Block
    """Where it is entered; the first such block, if there are several."""
    blocks: Sequence[Block]
    depth: int
    """1 for an outermost loop."""
    entries: Sequence[Edge]
    back_edges: Sequence[Edge]
    exits: Sequence[Edge]


@dataclass(frozen=True, eq=False)
class Function:
    """A kernel's own code, or a device function."""

    name: str
    pc: int
    blocks: Sequence[Block] = field(repr=False)
    """From the entry on. Compilers let a path that cannot be taken run off the end of a function,
    so that address may be a successor without being a block.
    """
    callees: Mapping[int, int | None] = field(repr=False)
    """By the pc of each call or tail call, where it goes; None if that is not certain."""
    computed: frozenset[int] = field(repr=False)
    escaped: frozenset[int] = field(repr=False)

    @property
    def steps(self) -> Iterator[Step]:
        for block in self.blocks:
            yield from block.steps

    @property
    def entry(self) -> Point:
        """Once a call, even if a loop leads back to the first instruction."""
        return Point(When.FUNCTION_ENTRY, self.pc, self.pc, self.pc)

    @property
    def exit(self) -> Point:
        """Before each return, tail call and `s_endpgm`."""
        return Point(When.EXIT, self.pc, self.pc, self.pc)

    @cached_property
    def loops(self) -> Sequence[Loop]:
        """Each is followed by those inside it."""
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
