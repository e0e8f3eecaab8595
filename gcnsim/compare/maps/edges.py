"""Hold the second kernel's branches against a map, without running them.

From each meeting, every path of the second kernel must lead to the original's next meeting.
"""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

from gcnsim import isa
from gcnsim.analysis.flow import path_to
from gcnsim.compare.maps.address_map import AddressMap, Graphs, Route
from gcnsim.isa import Flow


class WrongEdge(NamedTuple):
    """A path of the second kernel that does not lead where the original's does."""

    path: list[int]  # from a meeting or the entry, to where it goes wrong for certain
    expected: int  # the original's instruction
    is_certain: bool  # false if other paths do lead there, so that this one may be impossible


class _Edge(NamedTuple):
    """One way on from a meeting, by the addresses that come next on each side."""

    source: int | None  # in the second kernel; None for its entry
    ours: Sequence[int]
    theirs: Sequence[int]


class _Followed(NamedTuple):
    expected: list[int]
    routes: list[Route]
    wrong: list[WrongEdge]
    parents: dict[int, int | None]


class Edges:
    """The edges between the meetings of two kernels.

    They begin at `entries`, and `reachable` has the second kernel's instructions that can run.
    """

    def __init__(
        self, address_map: AddressMap, graphs: Graphs, entries: tuple[int, int], reachable: set[int]
    ) -> None:
        self._map, (self._ours, self._theirs) = address_map, graphs
        self._entries, self._reachable = entries, reachable
        self._meeting = cache(self._meeting_at)

    @property
    def routes(self) -> Iterator[Route]:
        return (route for each in self._all for route in each.routes)

    @property
    def wrong(self) -> Iterator[WrongEdge]:
        return (
            edge for each in self._all for edge in each.wrong if edge.path[0] in self._reachable
        )

    def wrong_after(self, source: int | None, expected: int) -> list[WrongEdge]:
        """Return the wrong paths from one meeting, or the entry, that should lead to `expected`."""
        followed = map(self._follow, self._edges_from(source))
        return [edge for each in followed if expected in each.expected for edge in each.wrong]

    def culprit(self, edge: WrongEdge) -> int | None:
        """Return the branch at fault: the last that is taken, but for those on right paths too."""
        instructions = self._theirs.instructions
        for pc, following in reversed([*pairwise(edge.path)]):
            is_taken = following != pc + instructions[pc].size or self._theirs.is_jump(pc)
            if is_taken and instructions[pc].flow is not Flow.NEXT and pc not in self._sound:
                return pc
        source = instructions.get(edge.path[0])
        return edge.path[0] if source and source.flow is Flow.BRANCH else None

    @cached_property
    def _all(self) -> list[_Followed]:
        sources = [None, *filter(self._meeting, sorted(self._theirs.instructions))]
        edges = (edge for source in sources for edge in self._edges_from(source))
        return [self._follow(edge) for edge in edges if not self._is_plain(edge)]

    @cached_property
    def _sound(self) -> set[int]:
        """The instructions between meetings from which every path is right."""
        right = (each for each in self._all if not each.wrong)
        return {pc for each in right for pc in each.parents if not self._meeting(pc)}

    def _meeting_at(self, pc: int) -> int | None:
        instruction = self._theirs.instructions.get(pc)
        return self._map.meeting_at(pc, instruction.size) if instruction else None

    def _edges_from(self, source: int | None) -> Iterator[_Edge]:
        ours, theirs = self._ours, self._theirs
        if source is None:
            yield _Edge(None, self._entries[:1], self._entries[1:])
            return
        if not (old := ours.instructions.get(pc := self._meeting(source) or 0)):
            return
        new, ways = theirs.instructions[source], theirs.successors[source]
        if old.flow is new.flow is Flow.BRANCH and old.reads == new.reads:
            paired = zip(
                ours.successors[pc], ways if old.form is new.form else ways[::-1], strict=True
            )
            yield from (_Edge(source, [first], [second]) for first, second in paired)
        else:
            yield _Edge(source, ours.successors[pc], ways)
        if (callee := ours.callees.get(pc)) is not None:
            other = theirs.callees.get(source)
            yield _Edge(source, [callee], [] if other is None else [other])

    def _is_plain(self, edge: _Edge) -> bool:
        return [*map(self._meeting, edge.theirs)] == [*edge.ours]

    def _follow(self, edge: _Edge) -> _Followed:
        ours, theirs = self._ours, self._theirs
        our_parents: dict[int, int | None] = {}
        expected = [
            *filter(self._is_our_stop, ours.walk(edge.ours, self._is_our_stop, our_parents))
        ]
        followed = _Followed(expected, [], [], {})
        if not expected or not edge.theirs or not ours.instructions.keys() >= {*expected}:
            return followed
        source = [] if edge.source is None else [edge.source]
        strays, ends, is_open = [], [], False
        for pc in theirs.walk(edge.theirs, self._meeting, followed.parents):
            if (met := self._meeting(pc)) in expected:
                route = Route(path_to(met, our_parents), path_to(pc, followed.parents))
                followed.routes.append(route)
                followed.wrong.extend(self._bad_landings(source + route.theirs, route))
            elif met or pc not in theirs.instructions:
                strays.append(path_to(pc, followed.parents))
            else:
                is_open |= self._leaves_unseen(pc)
                ends.append(pc)
        # What follows a call that never returns need not be code.
        strays = [
            path
            for path in strays
            if self._meeting(path[-1]) or theirs.callees.keys().isdisjoint(path)
        ]
        if not is_open:
            if not followed.routes and not strays:  # the wave ends, or loops for ever
                strays = [path_to(ends[-1], followed.parents)] if ends else []
            is_certain = not followed.routes
            followed.wrong.extend(
                WrongEdge(source + path, expected[0], is_certain) for path in strays
            )
        return followed

    def _is_our_stop(self, pc: int) -> bool:
        return pc not in self._ours.instructions or self._map.is_met(pc)

    def _leaves_unseen(self, pc: int) -> bool:
        """Say whether inserted code may come to a meeting by a way that the graph lacks."""
        theirs = self._theirs
        is_computed = theirs.instructions[pc].flow in (Flow.INDIRECT_JUMP, Flow.IRREGULAR)
        return is_computed and not theirs.successors[pc]

    def _bad_landings(self, path: list[int], route: Route) -> Iterator[WrongEdge]:
        """Find a branch that lands inside an instruction, or just after one that it should run.

        The next meeting is then right, since only some of the original's instructions have one.
        """
        ours, theirs = self._ours, self._theirs
        on_the_way = {theirs.instructions[pc] for pc in route.theirs}
        skipped = {
            isa.encode(old): pc
            for pc in route.ours[:-1]
            if (old := ours.instructions[pc]).semantic != "s_nop"
            if old not in on_the_way and not ours.is_jump(pc)
        }
        for index, (pc, landing) in enumerate(pairwise(path), 2):
            if landing != pc + theirs.instructions[pc].size:
                before = theirs.instructions.get(landing - 4)
                if before and before.size == 8 and landing - 4 in self._reachable:
                    yield WrongEdge(path[:index], route.ours[0], True)
                elif expected := skipped.get(theirs.fetch(landing - 4)[:4]):
                    yield WrongEdge(path[:index], expected, True)
