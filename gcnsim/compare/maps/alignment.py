"""Find the copy of each original instruction in a second kernel, from the two flow graphs alone.

Both graphs are followed from their entries. The second kernel may be broken, so where it leads to
no copy, that is put down to a wrong branch or to a missing instruction, and the alignment goes on.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from gcnsim import isa
from gcnsim.analysis.flow import path_to
from gcnsim.compare.maps.address_map import Graphs
from gcnsim.compare.maps.search import CopySearch, Task
from gcnsim.isa import Unit

_NEAR_MISSES = (-4, 4, -8, 8, -12, 12, -16, 16)  # from where a wrong branch lands to its target
_RUN = 8  # so many instructions in a row are not left out on purpose


@dataclass
class Alignment:
    """The copies that have been found, and the original's instructions that have none."""

    copies: dict[int, int] = field(default_factory=dict)  # the original's address, by the copy's
    missing: set[int] = field(default_factory=set)  # replaced, or left out
    lost: set[int] = field(default_factory=set)  # the second kernel jumps elsewhere instead
    doubtful: set[int] = field(default_factory=set)  # copies that were chosen from several
    # Nothing is staked on such a choice if the instruction only computes. These are its choices.
    unplaced: dict[int, list[int]] = field(default_factory=dict)
    functions: set[Task] = field(default_factory=set)  # the entries of each pair
    unpaired: list[int] = field(default_factory=list)  # callees whose copy only a run can tell

    @property
    def is_plausible(self) -> bool:
        """Whether the one kernel was made from the other. Two compilations share far less."""
        copies = len(self.copies) + len(self.unplaced)
        return bool(copies) and len(self.missing) <= min(copies // 3, 4 + copies // 20)


def align(
    graphs: Graphs, entries: Task, holds: Callable[[bytes], bool], found: Alignment
) -> Alignment:
    """Add two functions and their callees to `found`. `holds` searches the second object."""
    pending = [entries]
    while pending and not _is_hopeless(found):
        if (pair := pending.pop()) not in found.functions:
            found.functions.add(pair)
            pending += _FunctionAligner(graphs, pair, holds, found).run()
    return found


def _is_hopeless(found: Alignment) -> bool:
    return len(found.missing) > 2 * _RUN + len(found.copies)


class _FunctionAligner:
    def __init__(
        self, graphs: Graphs, entries: Task, holds: Callable[[bytes], bool], found: Alignment
    ) -> None:
        (self._ours, self._theirs), self._holds, self._found = graphs, holds, found
        self._search = CopySearch(graphs, entries, found.copies)
        self._tasks, self._callees = deque([entries]), list[Task]()
        self._is_in_place = False  # whether some of the original's code stays where it was
        self._targets: set[int] = set()  # of the copied branches

    def run(self) -> list[Task]:
        """Align the function, and return the entries of its callees."""
        seen: set[Task] = set()
        # An instruction that one path does not lead to may yet be found by another.
        unmatched: deque[Task] = deque()
        while (self._tasks or unmatched) and not _is_hopeless(self._found):
            if not self._tasks:
                self._explain(*unmatched.popleft())
            elif (task := self._tasks.popleft()) not in seen:
                seen.add(task)
                pc, start = self._search.next_with_key(task[0]), task[1]
                if pc is not None and not self._match(pc, start):
                    unmatched.append((pc, start))
        return self._callees

    def _match(self, pc: int, start: int) -> bool:
        """Find the copy of the instruction at `pc` from `start` on, or return False."""
        if pc in self._found.missing:
            self._go_on_without(pc, start)
            return True
        best, *_ = matches = self._search.best_matches(pc, start)
        if best.pc is None or best.pc in self._found.copies:
            return best.pc is not None
        self._search.found.add(pc)
        choices = [each.pc for each in matches if each.pc is not None]
        if len(choices) > 1 and self._ours.instructions[pc].unit in Unit.SALU | Unit.VECTOR:
            self._found.unplaced[pc] = choices
            earliest = min(choices, key=[*best.parents].index)
            self._tasks.extendleft(self._search.onward(pc, earliest))
        else:
            self._search.passed.update(path_to(best.pc, best.parents)[:-1])
            self._found.doubtful.update([best.pc] * (len(choices) > 1))
            self._claim(pc, best.pc)
        return True

    def _claim(self, pc: int, copy: int) -> None:
        self._found.copies[copy] = pc
        self._is_in_place |= pc == copy
        tasks = self._search.onward(pc, copy)
        # Falling through cannot go wrong, so those paths are followed first.
        self._tasks.extendleft(tasks[:1])
        self._tasks.extend(tasks[1:])
        self._targets.update(self._theirs.successors[copy][1:])
        if (callee := self._ours.callees.get(pc)) is not None:
            other = self._theirs.callees[copy]
            if other is not None and self._search.resembles(callee, other):
                self._callees.append((callee, other))
            else:
                self._found.unpaired.append(callee)

    def _explain(self, pc: int, start: int) -> None:
        """Explain why `start` leads to no copy: by a wrong branch, or by a missing instruction."""
        search, theirs, old = self._search, self._theirs, self._ours.instructions[pc]
        if pc in search.found:
            return
        gap = {
            at: theirs.instructions[at]
            for at in theirs.walk([start], search.is_likely_a_copy)
            if at in theirs.instructions and not search.is_likely_a_copy(at)
        }
        landings = [theirs.successors[at][0] for at in reversed(gap) if theirs.is_jump(at)]
        landings += self._targets & {start}
        jobs = ((new.semantic, new.writes) for new in gap.values())
        if landings and (old.semantic, old.writes) not in jobs:
            # The original's own address may hold dead code, unless the rewriter works in place.
            if self._is_found_from([pc] * self._is_in_place + self._near_misses(pc, landings), pc):
                return
            if self._is_lost(pc, start):
                if not self._is_found_from([pc], pc):
                    self._found.lost.add(pc)
                return
        self._found.missing.add(pc)
        search.give_up_on(pc)
        self._go_on_without(pc, start)

    def _go_on_without(self, pc: int, start: int) -> None:
        self._tasks.extendleft((each, start) for each in self._ours.successors[pc])

    def _near_misses(self, pc: int, landings: list[int]) -> list[int]:
        """List the addresses that a branch just misses, and that have the opcode at `pc`."""
        near = (landing + error for error in _NEAR_MISSES for landing in landings)
        return [each for each in near if self._theirs.fetch(each)[2:4] == self._ours.fetch(pc)[2:4]]

    def _is_found_from(self, starts: list[int], pc: int) -> bool:
        for start in starts:
            self._search.add_code(start)
            if self._match(pc, start):
                return True
        return False

    def _is_lost(self, pc: int, start: int) -> bool:
        """Say whether the next instructions are all in the second object, and none is in reach."""
        keys = self._search.original
        run = [*islice((at for at in self._ours.walk([pc]) if keys[at] is not None), _RUN)]
        plain = (isa.encode(self._ours.instructions[at]) for at in run if isinstance(keys[at], int))
        is_in_reach = any(self._search.is_in_reach(at, start) for at in run)
        return not is_in_reach and all(map(self._holds, plain))
