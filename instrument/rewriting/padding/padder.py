"""Follows the new code over every path, and pads each pair of which an instruction is inserted.

A pair of the kernel's own is left as it was. Inserted code only moves the two further apart, and
its accesses only make the kernel's wait counts stricter.
"""

import heapq
from collections.abc import Iterator, Sequence

from gcnsim import isa
from gcnsim.analysis.graph import CALLS, Step
from gcnsim.isa import Flow, Instruction
from gcnsim.rules.waits import FIRST_COUNTS, Queue, queue_of
from instrument.assembler import instructions_in, op, waitcnt
from instrument.assembly import CodeLabel, Enclosed, Listing, Skip, Verbatim
from instrument.rewriting.new_code import Branch, CopiedRow, Fragment, Part, Removal
from instrument.rewriting.padding.demands import demands_of, unknown
from instrument.rewriting.padding.in_flight import Author, InFlight
from instrument.rewriting.sites import KernelSetting

_PADDING = "s_nop", "s_waitcnt"
_LEAVING = (*CALLS, Flow.INDIRECT_JUMP)
_ENDING = Flow.END, Flow.JUMP, Flow.INDIRECT_JUMP


class Padder:
    """Pads one kernel's new code.

    Nothing is known across a call, nor across the kernel's own code if M0 or VSKIP can change what
    that does.
    """

    def __init__(self, setting: KernelSetting) -> None:
        self._root, self._is_exact = setting.graph.root.pc, setting.liveness.is_exact
        self._unknown = unknown(setting.grant.held)
        self._now = self._nothing = InFlight(setting.descriptor.target.xnack is not False)
        self._jumps: list[tuple[CodeLabel, InFlight]] = []

    def padded(self, parts: Sequence[Part | CopiedRow | Removal]) -> list[Part]:
        """Return the parts with their padding. The first is a label."""
        labels = {part: at for at, part in enumerate(parts) if isinstance(part, CodeLabel)}
        starts = [*labels.values()]
        ends = dict(zip(starts, [*starts[1:], len(parts)], strict=True))
        entering = {start: self._nothing.copy() for start in starts}
        done, pending = dict[int, list[Part]](), [*starts]
        while pending:
            start = heapq.heappop(pending)
            self._now, self._jumps = entering[start].copy(), []
            done[start] = [new for part in parts[start : ends[start]] for new in self._part(part)]
            onward = [(labels[label], state) for label, state in self._jumps]
            for following, state in [*onward, (ends[start], self._now)]:
                if following in entering and entering[following].join(state) and following in done:
                    del done[following]
                    heapq.heappush(pending, following)
        return [part for start in starts for part in done[start]]

    def _part(self, part: Part | CopiedRow | Removal) -> Iterator[Part]:
        match part:
            case CodeLabel():
                if part.is_entry and part.function != self._root:
                    self._lose_track()
                yield part
            case CopiedRow(steps):
                yield from self._copied(steps)
            case Removal(step, certain):
                yield Fragment(step.pc, step.instruction.size, [])
                yield Fragment(step.pc, 0, [self._in_place_of(step.instruction, certain)])
            case Branch():
                yield Fragment(part.old_address, 0, [self._before_branch(part)])
                yield part
            case Fragment():
                yield Fragment(part.old_address, part.old_size, self._inserted(part.listing))

    def _copied(self, steps: Sequence[Step]) -> Iterator[Fragment]:
        start, code = steps[0].pc, bytearray()
        for pc, instruction, _ in steps:
            if padding := self._issue(instruction, Author.KERNEL):
                yield from (Fragment(start, len(code), [bytes(code)]), Fragment(pc, 0, [padding]))
                start, code = pc, bytearray()
            code += isa.encode(instruction)
        yield Fragment(start, len(code), [bytes(code)])

    def _in_place_of(self, removed: Instruction, certain: Sequence[Instruction]) -> bytes:
        """Make up for an instruction on which the kernel's other pairs may have counted."""
        if removed.semantic not in _PADDING:  # which a tool removes on purpose
            self._now.take_over(Author.KERNEL, with_loads=False)
        queue = queue_of(removed)
        if queue not in (Queue.MEMORY, Queue.LDS) or queue in map(queue_of, certain):
            return b""
        return b"".join(self._issue_all(waitcnt(*FIRST_COUNTS[queue]), Author.REWRITER))

    def _before_branch(self, branch: Branch) -> bytes:
        if branch.target.is_entry:
            return self._now.drain(slack=1) + self._issue(branch.instruction, Author.KERNEL)
        padding = self._now.issue(demands_of(branch.instruction), Author.KERNEL)
        self._jumps.append((branch.target, self._now.copy()))
        if branch.instruction.flow is Flow.JUMP:
            self._now = self._nothing.copy()
        return padding

    def _inserted(self, listing: Listing) -> Listing:
        if self._is_exact:
            return self._listing(listing)
        self._lose_track()
        return [*self._listing(listing), self._now.drain()]

    def _listing(self, listing: Listing) -> Listing:
        padded: Listing = []
        for part in listing:
            match part:
                case bytes():
                    padded += self._issue_all(part, Author.REWRITER)
                case Verbatim(code):
                    padded += self._issue_all(code, Author.USER)
                    self._now.take_over(Author.USER)
                case Enclosed():
                    padded += self._now.issue(demands_of(part), Author.REWRITER), part
                case Skip(branch, skipped):
                    *padding, _ = self._issue_all(op(branch, 0), Author.REWRITER)
                    taken = self._now.copy()
                    padded += *padding, Skip(branch, self._listing(skipped))
                    self._now.join(taken)
                case _:
                    padded.append(part)
        return padded

    def _issue_all(self, code: bytes, author: Author) -> Iterator[bytes]:
        for instruction, data in instructions_in(code):
            yield from (self._issue(instruction, author), data)

    def _issue(self, instruction: Instruction, author: Author) -> bytes:
        flow = instruction.flow
        if flow is Flow.NEXT:
            return self._now.issue(demands_of(instruction), author)
        padding = self._now.drain(slack=1) if flow in _LEAVING else b""
        padding += self._now.issue(demands_of(instruction), author)
        if flow in _ENDING:
            self._now = self._nothing.copy()
        elif flow in CALLS:
            self._lose_track()
        return padding

    def _lose_track(self) -> None:
        self._now.add(self._unknown, Author.KERNEL)
