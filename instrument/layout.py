"""A copy of a kernel with snippets in it, and every branch recomputed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate

from gcnsim import isa
from gcnsim.codeobject.instrumentation import Span
from gcnsim.isa import Flow, Instruction, Register
from instrument import snippets
from instrument.cfg import Block, Graph, Step
from instrument.grants import Grant
from instrument.liveness import Liveness
from instrument.snippets import Code, Destination, Label, Site, Snippet, Variable

_REACH = range(-0x20000, 0x20000)  # of a branch, in bytes from the instruction after it
_JUMP = isa.build("s_branch", 0)


@dataclass(slots=True)
class _Piece:
    old_address: int
    old_size: int
    code: Code

    @property
    def size(self) -> int:
        return sum(map(len, self.code))


@dataclass(slots=True)
class _Branch:
    old_address: int
    old_size: int
    instruction: Instruction
    target: int
    size: int = 4


class Routine:
    """Its size is settled when it is made, and its bytes once it is given an address."""

    def __init__(
        self, graph: Graph, at_blocks: Mapping[int, Snippet], liveness: Liveness, grant: Grant
    ) -> None:
        self._liveness, self._grant = liveness, grant
        self._pieces: list[_Piece | _Branch] = []
        self._labels: dict[int, int] = {}  # the first piece of each block, by its old address

        successors = {pc for block in graph.blocks.values() for pc in block.successors}
        off_the_end = sorted(successors - graph.blocks.keys())
        followers = [*graph.blocks, *off_the_end, None][1:]
        for block, follower in zip(graph.blocks.values(), followers, strict=False):
            self._labels[block.pc] = len(self._pieces)
            if snippet := at_blocks.get(block.pc):
                self._pieces.append(_Piece(block.pc, 0, snippet.code(self._entry_of(block.pc))))
            self._pieces += self._relocated(block)
            if block.fallthrough not in (None, follower):
                self._pieces.append(_Branch(block.steps[-1].end, 0, _JUMP, block.steps[-1].end))
        for pc in off_the_end:
            self._labels[pc] = len(self._pieces)
            self._pieces.append(_Piece(pc, 0, snippets.abort()))
        self._offsets = self._relax()
        self.size = self._offsets[-1]

    def encode(self, base: int, variables: Mapping[str, int]) -> bytes:
        def address_of(destination: Destination) -> int:
            if isinstance(destination, Variable):
                return variables[destination.name] + destination.offset
            if isinstance(destination, Label):
                return base + self._offsets[self._labels[destination.pc]]
            return destination

        code = bytearray()
        for piece in self._pieces:
            if isinstance(piece, _Branch):
                target = address_of(Label(piece.target))
                code += isa.encode(piece.instruction.retarget(base + len(code), target))
                continue
            for part in piece.code:
                if not isinstance(part, bytes):
                    part = part.encode(base + len(code), address_of(part.destination))
                code += part
        return bytes(code)

    def spans(self, base: int) -> list[Span]:
        spans: list[Span] = []
        for piece, offset in zip(self._pieces, self._offsets, strict=False):
            span = Span(base + offset, piece.size, piece.old_address, piece.old_size)
            if spans and _continues(spans[-1], span):
                start = spans.pop()
                size = start.size + span.size
                span = Span(start.address, size, start.old_address, size)
            spans.append(span)
        return spans

    def _entry_of(self, pc: int) -> Site:
        return Site(pc, self._liveness.on_entry(pc), self._grant)

    def _relocated(self, block: Block) -> Iterator[_Piece | _Branch]:
        copied: list[Step] = []
        for index, step in enumerate(block.steps):
            if replacement := self._replacement(block, index):
                yield from _copy(copied)
                yield replacement
                copied = []
            else:
                copied.append(step)
        yield from _copy(copied)

    def _replacement(self, block: Block, index: int) -> _Piece | _Branch | None:
        """What stands for an instruction whose meaning depends on where it is."""
        pc, instruction = block.steps[index]
        is_last = index == len(block.steps) - 1
        if is_last and block.target is not None:
            branch = instruction if instruction.flow is Flow.BRANCH else _JUMP
            return _Branch(pc, instruction.size, branch, block.target)
        if is_last and block.fallthrough is None and instruction.flow is Flow.TRAP:
            return _Piece(pc, instruction.size, snippets.abort())
        if instruction.flow is not Flow.CALL and instruction.mnemonic != "s_getpc_b64":
            return None

        site = Site(pc, self._liveness.before(block, index), self._grant)
        pair, callee = instruction.operands["sdst"], instruction.branch_target(pc)
        assert isinstance(pair, Register)
        if callee is None:
            return _Piece(pc, instruction.size, snippets.original_pc(site, pair, pc))
        return _Piece(pc, instruction.size, snippets.far_call(site, callee, pair))

    def _relax(self) -> list[int]:
        """Lengthen branches until all reach, and give each piece's offset, then the end's."""
        while True:
            offsets = [0, *accumulate(piece.size for piece in self._pieces)]
            too_far = {
                index: piece
                for index, piece in enumerate(self._pieces)
                if isinstance(piece, _Branch)
                and offsets[self._labels[piece.target]] - offsets[index + 1] not in _REACH
            }
            if not too_far:
                return offsets
            for index, branch in too_far.items():
                self._pieces[index] = self._lengthened(branch)

    def _lengthened(self, branch: _Branch) -> _Piece:
        code = snippets.far_jump(self._entry_of(branch.target), Label(branch.target))
        if branch.instruction.flow is Flow.BRANCH:
            # Not every condition has an opposite, so the branch hops over a jump to what follows.
            taken = branch.instruction.retarget(0, 8)
            not_taken = _JUMP.retarget(0, 4 + sum(map(len, code)))
            code = [isa.encode(taken), isa.encode(not_taken), *code]
        return _Piece(branch.old_address, branch.old_size, code)


def _copy(steps: list[Step]) -> Iterator[_Piece]:
    if steps:
        code = b"".join(isa.encode(step.instruction) for step in steps)
        yield _Piece(steps[0].pc, len(code), [code])


def _continues(first: Span, second: Span) -> bool:
    one_for_one = first.size == first.old_size and second.size == second.old_size
    return one_for_one and first.old_address + first.old_size == second.old_address
