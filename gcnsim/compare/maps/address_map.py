"""What lockstep needs to know of how two kernels' instructions correspond."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from gcnsim import isa
from gcnsim.analysis.flow import FlowGraph
from gcnsim.codeobject.instrumentation import Span
from gcnsim.rules.waits import NO_WAIT, counts_of


class Graphs(NamedTuple):
    """The code of the original, which is "ours", and that of the second kernel."""

    ours: FlowGraph
    theirs: FlowGraph


class Route(NamedTuple):
    """The addresses that each side passes after one meeting, up to and with the next."""

    ours: list[int]
    theirs: list[int]


class Change(NamedTuple):
    """An original instruction that has no copy, and what stands at or after its place."""

    original: int
    place: int


class AddressMap(ABC):
    """A map between device addresses, with both kernels' objects loaded at `base`.

    The two sides *meet* at most instructions: each stops there, and their operands are compared.
    """

    def __init__(self, base: int, fetch_original: Callable[[int], bytes]) -> None:
        self.base, self._fetch_original = base, fetch_original
        self.scratch_shift = 0  # how far the kernel's own scratch has moved up, in bytes a lane
        self.late_functions: list[tuple[int, int]] = []  # moved entries that only a run has paired

    @abstractmethod
    def span_of(self, pc: int, size: int) -> Span:
        """Return the smallest span that holds the second kernel's instruction at `pc`."""

    @abstractmethod
    def is_met(self, original_pc: int) -> bool:
        """Say whether the two sides meet at an instruction of the original."""

    @abstractmethod
    def changes(self, graphs: Graphs, routes: Iterable[Route]) -> Iterator[Change]:
        """Yield the original's instructions that the second kernel has altered or lacks."""

    def inserted(self) -> list[int]:
        """Return where the pieces of inserted code begin, as far as that is known beforehand."""
        return []

    def meeting_at(self, pc: int, size: int) -> int | None:
        """Return the original's instruction for which the second kernel stops at `pc`, if any."""
        span = self.span_of(pc, size)
        stops = span.old_size and span.address == pc and self.is_met(span.old_address)
        return span.old_address if stops else None

    def original_pc(self, pc: int) -> int | None:
        """Map an address within the object, as reports give it. Inserted code gives None."""
        span = self.span_of(self.base + pc, 4)
        return span.old_address - self.base if span.old_size else None

    def copied_from(self, pc: int) -> int | None:
        """Return the device address of the original of an instruction that was moved whole."""
        span = self.span_of(pc, 4)
        return span.old_address + pc - span.address if span.is_one_for_one else None

    def is_copy(self, span: Span, instruction: isa.Instruction) -> bool:
        code = isa.encode(instruction)
        return span.is_one_for_one and self._fetch_original(span.old_address).startswith(code)


def does_the_job_of(new: isa.Instruction, old: isa.Instruction) -> bool:
    """Say whether `new` is `old`, or is what a rewriter may rightly make of it.

    A branch may be inverted, and a wait may have other counts for the accesses that were inserted.
    """
    if old.semantic == new.semantic == "s_waitcnt":
        counts, limits = (counts_of(old), counts_of(new)), NO_WAIT
        return all(was == no or now < no for was, now, no in zip(*counts, limits, strict=True))
    if isa.Flow.BRANCH in (old.flow, new.flow):
        return old.flow is new.flow and old.reads == new.reads
    return new == old or (old.flow in _TRANSFERS and new.flow in _TRANSFERS)


_TRANSFERS = isa.Flow.JUMP, isa.Flow.INDIRECT_JUMP, isa.Flow.CALL, isa.Flow.INDIRECT_CALL
