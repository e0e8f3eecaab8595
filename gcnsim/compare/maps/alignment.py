"""Find the copy of each original instruction in a second kernel, from the two flow graphs alone.

Both graphs are followed from their entries. The copy of the original's next instruction is the
nearest like it that the second kernel can reach, and all that lies on the way is inserted. Where
inserted code has its like too, the choice is made by how well the next few instructions then fit.
"""

from collections import Counter, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from gcnsim import isa
from gcnsim.analysis.flow import path_to
from gcnsim.compare.maps.address_map import Graphs
from gcnsim.compare.maps.keys import key_of, resembles
from gcnsim.compare.maps.springboards import inline_springboards
from gcnsim.isa import Unit

# The costs of a choice, beside 1 for each instruction that it takes to be inserted.
_GAP = 20  # for starting a run of inserted code
_UNLIKELY = 400  # for passing a likely copy, or for taking a passed one or a probe's call
_MISSING = 1000  # for doing without a copy
_LOOKAHEAD = 4  # instructions
_MOST_MATCHES, _MOST_PASSED = 6, 2
_FURTHER = 512  # instructions that are searched after the first match
_NEAR_MISSES = (-4, 4, -8, 8, -12, 12, -16, 16)  # from where a wrong branch lands to its target
_RUN = 8  # so many instructions in a row are not left out on purpose

_Task = tuple[int, int]  # an address in each kernel, from which the two go on alike
_Memo = dict[tuple[_Task, int], int]  # the cost of a task, by how far it looks ahead


@dataclass
class Alignment:
    """The copies that have been found, and the original's instructions that have none."""

    copies: dict[int, int] = field(default_factory=dict)  # the original's address, by the copy's
    missing: set[int] = field(default_factory=set)  # replaced, or left out
    lost: set[int] = field(default_factory=set)  # the second kernel jumps elsewhere instead
    doubtful: set[int] = field(default_factory=set)  # copies that were chosen from several
    # Nothing is staked on such a choice if the instruction only computes. These are its choices.
    unplaced: dict[int, list[int]] = field(default_factory=dict)
    functions: set[_Task] = field(default_factory=set)  # the entries of each pair
    unpaired: list[int] = field(default_factory=list)  # callees whose copy only a run can tell

    @property
    def is_plausible(self) -> bool:
        """Whether the one kernel was made from the other. Two compilations share far less."""
        copies = len(self.copies) + len(self.unplaced)
        return bool(copies) and len(self.missing) <= min(copies // 3, 4 + copies // 20)


class _Match(NamedTuple):
    pc: int | None  # None for no copy at all
    cost: int
    parents: dict[int, int | None]


def align(
    graphs: Graphs, entries: _Task, holds: Callable[[bytes], bool], found: Alignment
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
        self, graphs: Graphs, entries: _Task, holds: Callable[[bytes], bool], found: Alignment
    ) -> None:
        self._graphs, self._holds, self._found = graphs, holds, found
        self._ours, self._theirs = graphs
        self._tasks, self._callees = deque([entries]), list[_Task]()
        self._original = {pc: key_of(self._ours, pc) for pc in self._ours.walk(entries[:1])}
        self._wanted = Counter(self._original.values())
        self._keys: dict[int, Hashable] = {}  # of the second kernel's instructions
        self._offered: Counter[Hashable] = Counter()
        self._copied = {*found.copies.values()}
        self._passed: set[int] = set()
        self._is_in_place = False  # whether some of the original's code stays where it was
        self._targets: set[int] = set()  # of the copied branches
        self._may_be_copy_of = cache(partial(resembles, graphs))
        self._add_code(entries[1])

    def run(self) -> list[_Task]:
        """Align the function, and return the entries of its callees."""
        seen: set[_Task] = set()
        # An instruction that one path does not lead to may yet be found by another.
        unmatched: deque[_Task] = deque()
        while (self._tasks or unmatched) and not _is_hopeless(self._found):
            if not self._tasks:
                self._do_without(*unmatched.popleft())
            elif (task := self._tasks.popleft()) not in seen:
                seen.add(task)
                pc, start = self._next_with_key(task[0]), task[1]
                if pc is not None and not self._match(pc, start):
                    unmatched.append((pc, start))
        return self._callees

    def _add_code(self, start: int) -> None:
        self._theirs.explore(start)
        inline_springboards(self._graphs, self._original, start, self._keys)
        for pc in [*self._theirs.walk([start], self._keys.__contains__)]:
            if pc not in self._keys:
                self._keys[pc] = key = key_of(self._theirs, pc)
                self._offered[key] += 1

    def _next_with_key(self, pc: int) -> int | None:
        if self._original[pc] is not None:
            return pc
        return next((at for at in self._ours.walk([pc]) if self._original[at] is not None), None)

    def _match(self, pc: int, start: int) -> bool:
        """Find the copy of the instruction at `pc` from `start` on, or return False."""
        if pc in self._found.missing:
            self._go_on_without(pc, start)
            return True
        matches = self._matches(pc, start)
        if len(matches) > 1:
            memo: _Memo = {}
            costs = {m.pc: self._cost_with(m, pc, start, _LOOKAHEAD, memo) for m in matches}
            matches.sort(key=lambda each: costs[each.pc])
            matches = [m for m in matches if costs[m.pc] - costs[matches[0].pc] < _UNLIKELY // 2]
        best, choices = matches[0], [each.pc for each in matches if each.pc is not None]
        if best.pc is None or best.pc in self._found.copies:
            return best.pc is not None
        if len(choices) > 1 and self._ours.instructions[pc].unit in Unit.SALU | Unit.VECTOR:
            self._found.unplaced[pc] = choices
            self._copied.add(pc)
            earliest = min(choices, key=[*best.parents].index)
            self._tasks.extendleft(self._ways(pc, earliest)[0])
        else:
            self._passed.update(path_to(best.pc, best.parents)[:-1])
            self._found.doubtful.update([best.pc] * (len(choices) > 1))
            self._claim(pc, best.pc)
        return True

    def _claim(self, pc: int, copy: int) -> None:
        self._found.copies[copy] = pc
        self._copied.add(pc)
        self._is_in_place |= pc == copy
        tasks, *swapped = self._ways(pc, copy)
        if swapped and (cost := self._cost(tasks, _LOOKAHEAD, {})) >= _UNLIKELY:
            tasks = swapped[0] if self._cost(swapped[0], _LOOKAHEAD, {}) < cost else tasks
        # Falling through cannot go wrong, so those paths are followed first.
        self._tasks.extendleft(tasks[:1])
        self._tasks.extend(tasks[1:])
        self._targets.update(self._theirs.successors[copy][1:])
        if (callee := self._ours.callees.get(pc)) is not None:
            other = self._theirs.callees[copy]
            if other is None or not self._may_be_copy_of(callee, other):
                self._found.unpaired.append(callee)
            else:
                self._callees.append((callee, other))

    def _ways(self, pc: int, copy: int) -> list[list[_Task]]:
        """List the ways to pair the successors of two instructions, the likelier first."""
        ours, theirs = self._ours.successors[pc], self._theirs.successors[copy]
        ways = [[*zip(ours, theirs, strict=True)]]
        if len(ours) == 2:
            is_same = self._ours.instructions[pc].form is self._theirs.instructions[copy].form
            ways.insert(is_same, [*zip(ours, theirs[::-1], strict=True)])
        return ways

    def _cost(self, tasks: list[_Task], depth: int, memo: _Memo) -> int:
        """Return the least cost of aligning the next `depth` instructions of each task."""
        for task in tasks:
            if (task, depth) not in memo:
                pc, start = self._next_with_key(task[0]) if depth else None, task[1]
                memo[task, depth] = 0
                if pc is not None:
                    matches = self._matches(pc, start)
                    costs = (self._cost_with(each, pc, start, depth, memo) for each in matches)
                    memo[task, depth] = min(costs)
        return sum(memo[task, depth] for task in tasks)

    def _cost_with(self, match: _Match, pc: int, start: int, depth: int, memo: _Memo) -> int:
        if match.pc in self._found.copies:
            return match.cost
        if match.pc is None:
            ways = [[(each, start) for each in self._ours.successors[pc]]]
        else:
            ways = self._ways(pc, match.pc)
        return match.cost + min(self._cost(tasks, depth - 1, memo) for tasks in ways)

    def _is_likely_a_copy(self, pc: int) -> bool:
        key = self._keys[pc]
        return pc in self._found.copies or (
            key is not None and self._offered[key] <= self._wanted[key]
        )

    def _matches(self, pc: int, start: int) -> list[_Match]:
        """List where the copy may be, the latest first. In doubt, the last choice is nowhere."""
        key, copies = self._original[pc], self._found.copies
        is_plain = self._offered[key] == self._wanted[key]
        parents: dict[int, int | None] = {}
        skipped: dict[int | None, int] = {None: 0}  # instructions with a key, up to each address
        matches: list[_Match] = []
        starts, last = [start], 0
        for passed in range(_MOST_PASSED + 1 if self._offered[key] else 0):
            barriers = []
            for at in self._theirs.walk(starts, self._is_likely_a_copy, parents):
                gap = skipped[parents[at]]
                skipped[at] = gap + (self._keys[at] is not None)
                cost = gap + _GAP * bool(gap) + _UNLIKELY * passed
                if copies.get(at) == pc:
                    return [_Match(at, cost, parents)]
                if self._keys[at] == key and at not in copies:
                    match = _Match(at, cost + self._doubt_about(pc, at), parents)
                    is_next = not match.cost and isinstance(key, int)
                    if pc not in self._copied and (is_next or (is_plain and not passed)):
                        return [match]
                    matches.insert(0, match)
                    last = last or len(skipped) + _FURTHER
                elif at not in copies and self._is_likely_a_copy(at):
                    barriers.append(at)
                is_enough = len(matches) >= _MOST_MATCHES or 0 < last < len(skipped)
                if is_enough and pc not in self._copied:
                    break
            if matches:
                break
            onward = {each: at for at in barriers for each in self._theirs.successors[at]}
            starts = [each for each in onward if each not in parents]
            parents.update((each, onward[each]) for each in starts)
        return [*matches[-_MOST_MATCHES:], _Match(None, _MISSING, {})]

    def _doubt_about(self, pc: int, copy: int) -> int:
        callee, other = self._ours.callees.get(pc), self._theirs.callees.get(copy)
        is_a_probe = other is not None and not self._may_be_copy_of(callee, other)
        return _UNLIKELY * ((copy in self._passed) + is_a_probe)

    def _do_without(self, pc: int, start: int) -> None:
        """Explain why `start` leads to no copy: by a wrong branch, or by a missing instruction."""
        if pc in self._copied:
            return
        old, theirs = self._ours.instructions[pc], self._theirs
        reached = theirs.walk([start], self._is_likely_a_copy)
        gap = {
            at: theirs.instructions[at]
            for at in reached
            if at in theirs.instructions and not self._is_likely_a_copy(at)
        }
        landings = [theirs.successors[at][0] for at in reversed(gap) if theirs.is_jump(at)]
        landings += self._targets & {start}
        is_replaced = any(
            (new.semantic, new.writes) == (old.semantic, old.writes) for new in gap.values()
        )
        if landings and not is_replaced:
            # The original's own address may hold dead code, unless the rewriter works in place.
            if self._is_found_from([pc] * self._is_in_place + self._near_misses(pc, landings), pc):
                return
            if self._is_lost(pc, start):
                if not self._is_found_from([pc], pc):
                    self._found.lost.add(pc)
                return
        self._found.missing.add(pc)
        self._wanted[self._original[pc]] -= 1
        self._go_on_without(pc, start)

    def _go_on_without(self, pc: int, start: int) -> None:
        self._tasks.extendleft((each, start) for each in self._ours.successors[pc])

    def _near_misses(self, pc: int, landings: list[int]) -> list[int]:
        """List the addresses that a branch just misses, and that have the opcode at `pc`."""
        near = (landing + error for error in _NEAR_MISSES for landing in landings)
        return [each for each in near if self._theirs.fetch(each)[2:4] == self._ours.fetch(pc)[2:4]]

    def _is_found_from(self, starts: list[int], pc: int) -> bool:
        for start in starts:
            self._add_code(start)
            if self._match(pc, start):
                return True
        return False

    def _is_lost(self, pc: int, start: int) -> bool:
        """Say whether the next instructions are all in the second object, and none is in reach."""
        run = [
            *islice((at for at in self._ours.walk([pc]) if self._original[at] is not None), _RUN)
        ]
        plain = (self._ours.instructions[at] for at in run if isinstance(self._original[at], int))
        is_out_of_reach = all(self._matches(at, start)[0].cost >= _UNLIKELY for at in run)
        return is_out_of_reach and all(map(self._holds, map(isa.encode, plain)))
