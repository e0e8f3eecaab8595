"""Follows each watch over every path, and keeps the suspects to which a wave can really get."""

import heapq
import itertools
import operator
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from gcnsim.lint.feasibility.approaches import Approaches
from gcnsim.lint.feasibility.terms import apply
from gcnsim.lint.routes import Stack
from gcnsim.lint.watches import Suspect, Watch
from gcnsim.rules.explanations import Explanation

_MOST_NODES = 200_000  # of one watch
_MOST_STEPS, _MOST_REFUSALS = 20_000, 8  # in the search for one path

_Node = tuple[int, Stack, Hashable]  # an instruction, and the stack and the watch's state before it


class _Trail(NamedTuple):
    """All the paths from a watch's origin on which its effect lasts."""

    start: _Node
    following: dict[_Node, list[_Node]]
    suspects: dict[_Node, Suspect]


def search(
    watches: Iterable[Watch], approaches: Approaches
) -> Iterator[tuple[int, Explanation | None]]:
    """Yield each finding with its address. One that could not be proved has no explanation."""
    queue: list[tuple[tuple[int, int], int, Watch, set[_Node]]] = []
    for watch in watches:
        trail = _trail(watch)
        if len(trail.following) >= _MOST_NODES:
            yield watch.origin, None
        if trail.suspects:
            queue.append(((-1, 0), len(queue), watch, set()))
    # Suspects are judged in the order of the code, because a fix may cure later ones.
    while queue:
        rank, number, watch, judged = heapq.heappop(queue)
        trail = _trail(watch)
        ranks = {
            node: (approaches.order[node[0]], suspect.slack)
            for node, suspect in trail.suspects.items()
            if node not in judged
        }
        for node in sorted(ranks, key=ranks.__getitem__):
            if ranks[node] <= rank or not queue or ranks[node] < queue[0][0]:
                judged.add(node)
                suspect = trail.suspects[node]
                if not suspect.explanation or not _is_feasible(watch, trail, node, approaches):
                    yield node[0], None
                    continue
                suspect.fix()
                yield node[0], suspect.explanation
            heapq.heappush(queue, (ranks[node], number, watch, judged))
            break


def _trail(watch: Watch) -> _Trail:
    onward, facts, visit = watch.routes.onward, watch.routes.facts, watch.visit
    start: _Node = watch.origin, (), None
    pending: list[_Node] = [(pc, stack, watch.start) for pc, stack in onward(watch.origin, ())]
    following = {start: [*pending]}
    trail = _Trail(start, following, {})
    while pending and len(following) < _MOST_NODES:
        pc, stack, state = node = pending.pop()
        if node in following or pc not in facts:
            continue
        state, suspect = visit(state, pc)
        if suspect:
            trail.suspects[node] = suspect
        ahead = following[node] = (
            [] if state is None else [(*at, state) for at in onward(pc, stack)]
        )
        pending += ahead
    return trail


def _is_feasible(watch: Watch, trail: _Trail, goal: _Node, approaches: Approaches) -> bool:
    """Look for a path to a suspect that a wave can take, the shortest first."""
    if not (wave := approaches.before(watch.origin)):
        return False
    instructions, distances = watch.routes.instructions, _distances_to(goal, trail)
    lanes, tickets = wave.lanes_of(instructions[watch.origin]), itertools.count()
    queue, refusals = [(0, 0, next(tickets), trail.start, wave)], 0
    for _ in range(_MOST_STEPS):
        if not queue or refusals >= _MOST_REFUSALS:
            break
        _, behind, _, node, wave = heapq.heappop(queue)
        if node == goal:
            shared = apply(operator.and_, lanes, wave.lanes_of(instructions[goal[0]]))
            if not trail.suspects[goal].needs_lanes or wave.assume(shared):
                return True
            refusals += wave.gave_up
        ahead = [each for each in trail.following[node] if each in distances]
        for each in ahead:
            fork = wave if each is ahead[-1] else wave.fork()
            if approaches.step(fork, node[0], each[0]):
                length = distances[each] + 1 - behind
                heapq.heappush(queue, (length, behind - 1, next(tickets), each, fork))
            else:
                refusals += fork.gave_up
    return False


def _distances_to(goal: _Node, trail: _Trail) -> dict[_Node, int]:
    sources = defaultdict(list)
    for node, ahead in trail.following.items():
        for each in ahead:
            sources[each].append(node)
    distances, nodes = {goal: 0}, [goal]
    for node in nodes:
        for each in sources[node]:
            if each not in distances:
                distances[each] = distances[node] + 1
                nodes.append(each)
    return distances
