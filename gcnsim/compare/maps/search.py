"""Search one function of a second kernel for the copies of an original function's instructions.

The copy of the original's next instruction is the nearest like it that can be reached, and all that
lies on the way is inserted. Where inserted code has its like too, the choice is made by how well
the next few instructions then fit.
"""

from collections import Counter
from collections.abc import Hashable, Mapping
from functools import cache, partial
from typing import NamedTuple

from gcnsim.compare.maps.address_map import Graphs
from gcnsim.compare.maps.keys import key_of, resembles
from gcnsim.compare.maps.springboards import inline_springboards

# The costs of a choice, beside 1 for each instruction that it takes to be inserted.
_GAP = 20  # for starting a run of inserted code
_UNLIKELY = 400  # for passing a likely copy, or for taking what looks inserted
_MISSING = 1000  # for doing without a copy
_LOOKAHEAD = 4  # instructions
_MOST_MATCHES, _MOST_PASSED = 6, 2
_FURTHER = 512  # instructions that are searched after the first match

Task = tuple[int, int]  # an address in each kernel, from which the two go on alike
_Memo = dict[tuple[Task, int], int]  # the cost of a task, by how far it looks ahead


class Match(NamedTuple):
    """A place where a copy may be."""

    pc: int | None  # None for no copy at all
    cost: int
    parents: dict[int, int | None]  # of the walk that found it, in the order of that walk


class CopySearch:
    """The search in the two functions at `entries`. `copies` grows as its user settles on them."""

    def __init__(self, graphs: Graphs, entries: Task, copies: Mapping[int, int]) -> None:
        self._graphs, (self._ours, self._theirs), self._copies = graphs, graphs, copies
        self.original = {pc: key_of(self._ours, pc) for pc in self._ours.walk(entries[:1])}
        self.found = {*copies.values()}  # the original's instructions that have a copy
        self.passed: set[int] = set()  # those of the second kernel that were taken to be inserted
        self._wanted = Counter(self.original.values())
        self._keys: dict[int, Hashable] = {}  # of the second kernel's instructions
        self._offered: Counter[Hashable] = Counter()
        self.resembles = cache(partial(resembles, graphs))
        self.add_code(entries[1])

    def add_code(self, start: int) -> None:
        """Add what the second kernel can reach from `start`."""
        self._theirs.explore(start)
        inline_springboards(self._graphs, self.original, start, self._keys)
        for pc in [*self._theirs.walk([start], self._keys.__contains__)]:
            if pc not in self._keys:
                self._keys[pc] = key = key_of(self._theirs, pc)
                self._offered[key] += 1

    def give_up_on(self, pc: int) -> None:
        self._wanted[self.original[pc]] -= 1

    def next_with_key(self, pc: int) -> int | None:
        if self.original[pc] is not None:
            return pc
        return next((at for at in self._ours.walk([pc]) if self.original[at] is not None), None)

    def is_likely_a_copy(self, pc: int) -> bool:
        """Say so of an instruction of which the second kernel has no more than the original."""
        key = self._keys[pc]
        return pc in self._copies or (key is not None and self._offered[key] <= self._wanted[key])

    def is_in_reach(self, pc: int, start: int) -> bool:
        return self._matches(pc, start)[0].cost < _UNLIKELY

    def best_matches(self, pc: int, start: int) -> list[Match]:
        """Return the best place for a copy from `start` on, and then any that are about as good."""
        if len(matches := self._matches(pc, start)) == 1:
            return matches
        memo: _Memo = {}
        costs = {each.pc: self._cost_with(each, pc, start, _LOOKAHEAD, memo) for each in matches}
        bound = min(costs.values()) + _UNLIKELY // 2
        return sorted((m for m in matches if costs[m.pc] < bound), key=lambda m: costs[m.pc])

    def onward(self, pc: int, copy: int) -> list[Task]:
        """Pair the successors of an instruction and its copy, with the original's next first."""
        tasks, *swapped = self._pairings(pc, copy)
        if swapped and (cost := self._cost(tasks, _LOOKAHEAD, {})) >= _UNLIKELY:
            return swapped[0] if self._cost(swapped[0], _LOOKAHEAD, {}) < cost else tasks
        return tasks

    def _pairings(self, pc: int, copy: int) -> list[list[Task]]:
        """List the ways to pair those successors, the likelier first. A branch may be inverted."""
        ours, theirs = self._ours.successors[pc], self._theirs.successors[copy]
        ways = [[*zip(ours, theirs, strict=True)]]
        if len(ours) == 2:
            is_same = self._ours.instructions[pc].form is self._theirs.instructions[copy].form
            ways.insert(is_same, [*zip(ours, theirs[::-1], strict=True)])
        return ways

    def _cost(self, tasks: list[Task], depth: int, memo: _Memo) -> int:
        """Return the least cost of aligning the next `depth` instructions of each task."""
        for task in tasks:
            if (task, depth) not in memo:
                pc, start = self.next_with_key(task[0]) if depth else None, task[1]
                memo[task, depth] = 0
                if pc is not None:
                    matches = self._matches(pc, start)
                    costs = (self._cost_with(each, pc, start, depth, memo) for each in matches)
                    memo[task, depth] = min(costs)
        return sum(memo[task, depth] for task in tasks)

    def _cost_with(self, match: Match, pc: int, start: int, depth: int, memo: _Memo) -> int:
        if match.pc in self._copies:
            return match.cost
        if match.pc is None:
            ways = [[(each, start) for each in self._ours.successors[pc]]]
        else:
            ways = self._pairings(pc, match.pc)
        return match.cost + min(self._cost(tasks, depth - 1, memo) for tasks in ways)

    def _matches(self, pc: int, start: int) -> list[Match]:
        """List where the copy may be, the latest first. In doubt, the last choice is nowhere."""
        key, copies, is_new = self.original[pc], self._copies, pc not in self.found
        has_no_rivals = self._offered[key] == self._wanted[key]
        parents: dict[int, int | None] = {}
        skipped: dict[int | None, int] = {None: 0}  # instructions with a key, up to each address
        matches: list[Match] = []
        starts, last = [start], 0
        for passed in range(_MOST_PASSED + 1 if self._offered[key] else 0):
            barriers = []
            for at in self._theirs.walk(starts, self.is_likely_a_copy, parents):
                gap = skipped[parents[at]]
                skipped[at] = gap + (self._keys[at] is not None)
                cost = gap + _GAP * bool(gap) + _UNLIKELY * passed
                if copies.get(at) == pc:  # two paths join
                    return [Match(at, cost, parents)]
                if self._keys[at] == key and at not in copies:
                    match = Match(at, cost + self._doubt_about(pc, at), parents)
                    # If nothing inserted has run yet, even its look-alike is safe to meet at.
                    is_next = not match.cost and isinstance(key, int)
                    if is_new and (is_next or (has_no_rivals and not passed)):
                        return [match]
                    matches.insert(0, match)
                    last = last or len(skipped) + _FURTHER
                elif at not in copies and self.is_likely_a_copy(at):
                    barriers.append(at)
                if is_new and (len(matches) >= _MOST_MATCHES or 0 < last < len(skipped)):
                    break
            if matches:
                break
            onward = {each: at for at in barriers for each in self._theirs.successors[at]}
            starts = [each for each in onward if each not in parents]
            parents.update((each, onward[each]) for each in starts)
        return [*matches[-_MOST_MATCHES:], Match(None, _MISSING, {})]

    def _doubt_about(self, pc: int, copy: int) -> int:
        callee, other = self._ours.callees.get(pc), self._theirs.callees.get(copy)
        is_a_probe = other is not None and not self.resembles(callee, other)
        return _UNLIKELY * ((copy in self.passed) + (is_a_probe or self._decides_nothing(pc, copy)))

    def _decides_nothing(self, pc: int, branch: int) -> bool:
        """Say whether a branch only skips or repeats inserted code, where the one at `pc` forks."""
        ahead = {self.next_with_key(each) for each in self._ours.successors[pc]}
        ways = self._theirs.successors[branch]
        if len(ahead) < 2 or len(ways) < 2:
            return False
        keys = {self.original[each] for each in ahead if each is not None}

        def only_joins(start: int, other: int) -> bool:
            def is_stop(at: int) -> bool:
                return at == other or self._keys[at] in keys or self.is_likely_a_copy(at)

            return [*filter(is_stop, self._theirs.walk([start], is_stop))] == [other]

        return only_joins(*ways) or only_joins(*reversed(ways))
