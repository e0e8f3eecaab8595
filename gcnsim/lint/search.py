"""Follows each watch over every path, and keeps the suspects to which a wave can really get."""

import heapq
import itertools
import operator
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator
from typing import NamedTuple

from gcnsim.lint.feasibility.approaches import Approaches
from gcnsim.lint.feasibility.terms import apply
from gcnsim.lint.routes import Stack
from gcnsim.lint.watches import EffectWatch, Suspect
from gcnsim.rules.explanations import Explanation

_MOST_NODES = 200_000  # of one trail
_MOST_STEPS, _MOST_REFUSALS = 20_000, 8  # in the search for one path

_Node = tuple[int, Stack, Hashable]  # an instruction, and the stack and the watch's state before it


class _Trail(NamedTuple):
    """The paths from a watch's origin on which its effect lasts, each up to its next suspect."""

    watch: EffectWatch
    start: _Node
    following: dict[_Node, list[_Node]]
    suspects: dict[_Node, Suspect]


def search(
    watches: Iterable[EffectWatch], approaches: Approaches
) -> Iterator[tuple[int, Explanation | None]]:
    """Yield each finding with its address. One that could not be proved has no explanation."""
    # Suspects are judged in the order of the code, because a fix may cure later ones.
    queue: list[tuple[int, int, int, int, EffectWatch, frozenset[int]]] = []
    tickets = itertools.count()

    def enqueue(trail: _Trail, judged: frozenset[int]) -> None:
        order = approaches.order
        rank, slack, pc = min((order[at[0]], s.slack, at[0]) for at, s in trail.suspects.items())
        heapq.heappush(queue, (rank, slack, next(tickets), pc, trail.watch, judged))

    for watch in watches:
        trail = _trail(watch, ())
        if len(trail.following) >= _MOST_NODES:
            yield watch.origin, None
        if trail.suspects:
            enqueue(trail, frozenset())
    while queue:
        _, _, _, pc, watch, judged = heapq.heappop(queue)
        trail = _trail(watch, judged)
        if any(node[0] == pc for node in trail.suspects):
            if suspect := _worst_that_is_feasible(trail, pc, approaches):
                suspect.fix()
            yield pc, suspect.explanation if suspect else None
            trail = _trail(watch, judged := judged | {pc})
        if trail.suspects:
            enqueue(trail, judged)


def _trail(watch: EffectWatch, judged: Container[int]) -> _Trail:
    onward, facts, visit = watch.routes.onward, watch.routes.facts, watch.visit
    start: _Node = watch.origin, (), None
    pending: list[_Node] = [(pc, stack, watch.start) for pc, stack in onward(watch.origin, ())]
    following, suspects = {start: [*pending]}, {}
    while pending and len(following) < _MOST_NODES:
        pc, stack, state = node = pending.pop()
        if node in following or pc not in facts:
            continue
        state, suspect = visit(state, pc)
        if suspect and pc not in judged:
            suspects[node], state = suspect, None
        following[node] = [] if state is None else [(*at, state) for at in onward(pc, stack)]
        pending += following[node]
    return _Trail(watch, start, following, suspects)


def _worst_that_is_feasible(trail: _Trail, pc: int, approaches: Approaches) -> Suspect | None:
    """Choose among the suspects that different paths make of one instruction."""
    suspects, worst = trail.suspects, None
    goals = [node for node in suspects if node[0] == pc and suspects[node].explanation]
    while goals and (node := _reached(trail, goals, approaches)):
        worst = suspects[node]
        goals = [each for each in goals if suspects[each].slack < worst.slack]
    return worst


def _reached(trail: _Trail, goals: list[_Node], approaches: Approaches) -> _Node | None:
    """Return a goal to which a wave can get. The shortest paths are tried first."""
    origin, instructions = trail.watch.origin, trail.watch.routes.instructions
    if not (wave := approaches.before(origin)):
        return None
    distances, tickets = _distances_to(goals, trail), itertools.count()
    lanes = wave.lanes_of(instructions[origin])
    queue, refusals = [(0, 0, next(tickets), trail.start, wave)], 0
    for _ in range(_MOST_STEPS):
        if not queue or refusals >= _MOST_REFUSALS:
            break
        _, minus_steps, _, node, wave = heapq.heappop(queue)
        if distances[node] == 0:
            shared = apply(operator.and_, lanes, wave.lanes_of(instructions[node[0]]))
            if not trail.suspects[node].needs_lanes or wave.assume(shared):
                return node
            refusals += wave.gave_up
        ahead = [each for each in trail.following[node] if each in distances]
        for each in ahead:
            fork = wave if each is ahead[-1] else wave.fork()
            if approaches.step(fork, node[0], each[0]):
                length = 1 - minus_steps + distances[each]
                heapq.heappush(queue, (length, minus_steps - 1, next(tickets), each, fork))
            else:
                refusals += fork.gave_up
    return None


def _distances_to(goals: list[_Node], trail: _Trail) -> dict[_Node, int]:
    sources = defaultdict(list)
    for node, ahead in trail.following.items():
        for each in ahead:
            sources[each].append(node)
    distances, nodes = dict.fromkeys(goals, 0), [*goals]
    for node in nodes:
        for each in sources[node]:
            if each not in distances:
                distances[each] = distances[node] + 1
                nodes.append(each)
    return distances
