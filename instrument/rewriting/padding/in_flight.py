"""The loads and marks that may be in flight at one place, and what must wait for them."""

from dataclasses import dataclass, field
from enum import Enum, auto

from gcnsim.analysis.registers import RegisterSet
from gcnsim.rules.shortfalls import LONGEST_NOP
from gcnsim.rules.waits import (
    FIRST_COUNTS,
    NO_WAIT,
    Counts,
    Queue,
    after_access,
    after_wait,
    lands_before,
)
from instrument.assembler import current_processor, op, waitcnt
from instrument.rewriting.padding.demands import Demands


class Author(Enum):
    """Who wrote an instruction. The kernel and a user's code each answer for their own pairs."""

    KERNEL = auto()
    USER = auto()
    REWRITER = auto()


@dataclass(slots=True)
class InFlight:
    """What earlier instructions, on any path, may still be doing."""

    may_replay: bool  # whether the kernel may run with XNACK
    loads: dict[tuple[RegisterSet, Queue, Author], Counts] = field(default_factory=dict)
    marks: dict[tuple[Demands, Author], int] = field(default_factory=dict)  # the clock after each
    clock: int = 0  # in wait states
    is_all_the_kernels: bool = True

    def copy(self) -> "InFlight":
        marks = {key: -distance for key, distance in self.distances().items()}
        return InFlight(self.may_replay, {**self.loads}, marks, 0, self.is_all_the_kernels)

    def join(self, other: "InFlight") -> bool:
        """Add what is in flight on another path, and say whether any of that is new."""
        before = {**self.loads}, self.distances()
        for load, counts in other.loads.items():
            self.loads[load] = _stricter(counts, self.loads.get(load, counts))
        for mark, distance in other.distances().items():
            self.marks[mark] = max(time := self.clock - distance, self.marks.get(mark, time))
        self.is_all_the_kernels &= other.is_all_the_kernels
        return before != (self.loads, self.distances())

    def issue(self, code: Demands, author: Author) -> bytes:
        """Go on past some code, and return what must be put before it."""
        is_spared = self.is_all_the_kernels and author is Author.KERNEL
        padding = b"" if is_spared else self._before(code, author)
        if code.counts:
            self._wait(code.counts)
        elif code.queue:
            limit, _ = current_processor().wait_counters.limits
            self.loads = {
                k: after_access(v, k[1], code.queue, limit) for k, v in self.loads.items()
            }
        self.clock += code.wait_states
        self.add(code, author)
        if not is_spared:
            self._forget()
        return padding

    def add(self, code: Demands, author: Author) -> None:
        """Note what some code that has just run leaves in flight."""
        for written, queue in code.loads:
            self.loads[written, queue, author] = FIRST_COUNTS[queue]
        if code.reach:
            self.marks[code, author] = self.clock

    def drain(self, slack: int = 0) -> bytes:
        """Wait out all that is not the kernel's own, but for the last `slack` wait states."""
        counts = [each for load, each in self.loads.items() if load[-1] is not Author.KERNEL]
        wait = self._waitcnt(_stricter(NO_WAIT, *counts))
        owed = (m.reach - d for (m, by), d in self.distances().items() if by is not Author.KERNEL)
        return wait + self._nops(max(owed, default=0) - slack)

    def take_over(self, author: Author, with_loads: bool = True) -> None:
        """Make the rewriter answer for what an author has left in flight."""
        theirs = InFlight(self.may_replay, clock=self.clock, is_all_the_kernels=False)
        for mark in [each for each in self.marks if each[-1] is author]:
            theirs.marks[mark[0], Author.REWRITER] = self.marks.pop(mark)
        for load in [each for each in self.loads if each[-1] is author and with_loads]:
            theirs.loads[*load[:-1], Author.REWRITER] = self.loads.pop(load)
        self.join(theirs)

    def _before(self, code: Demands, author: Author) -> bytes:
        (reads, writes), counts = code.effects, NO_WAIT
        for (written, _, loader), needed in self.loads.items():
            conflicts = written & reads or (
                written & writes and not lands_before(*needed, code.queue)
            )
            if conflicts and _is_ours(loader, author):
                counts = _stricter(counts, needed)
        wait, missing = self._waitcnt(counts), 0
        for (first, marker), distance in self.distances().items():
            if _is_ours(marker, author):
                missing = max(missing, code.wait_states_after(first) - distance)
                if self.may_replay and not distance and code.joins_a_clause_with(first):
                    is_unsafe = marker is not author or code.may_overwrite_a_source_with(first)
                    missing = max(missing, is_unsafe)
        return wait + self._nops(missing)

    def _waitcnt(self, counts: Counts) -> bytes:
        if counts == NO_WAIT:
            return b""
        self._wait(counts)
        self.clock += 1
        return waitcnt(*counts)

    def _wait(self, counts: Counts) -> None:
        left = ((load, after_wait(needed, counts)) for load, needed in self.loads.items())
        self.loads = {load: needed for load, needed in left if needed != NO_WAIT}

    def _nops(self, wait_states: int) -> bytes:
        self.clock += max(wait_states, 0)
        lengths = (min(left, LONGEST_NOP) for left in range(wait_states, 0, -LONGEST_NOP))
        return b"".join(op("s_nop", length - 1) for length in lengths)

    def distances(self) -> dict[tuple[Demands, Author], int]:
        """Return the wait states since each mark that has not worn off."""
        distances = ((mark, self.clock - time) for mark, time in self.marks.items())
        return {mark: distance for mark, distance in distances if distance < mark[0].reach}

    def _forget(self) -> None:
        self.marks = {mark: self.marks[mark] for mark in self.distances()}
        self.is_all_the_kernels = all(k[-1] is Author.KERNEL for k in (*self.loads, *self.marks))


def _is_ours(first: Author, second: Author) -> bool:
    return first is not second or first is Author.REWRITER


def _stricter(*counts: Counts) -> Counts:
    return min(vm for vm, _ in counts), min(lgkm for _, lgkm in counts)
