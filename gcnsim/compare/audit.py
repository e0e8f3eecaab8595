"""After a run in lockstep, account for the code that it could not vouch for."""

from dataclasses import replace
from functools import cached_property

from gcnsim.compare.coverage import Trail
from gcnsim.compare.divergences import mnemonic_at, wrong_way
from gcnsim.compare.maps.address_map import AddressMap, Change, Graphs
from gcnsim.compare.maps.edges import Edges, WrongEdge
from gcnsim.compare.results.failures import with_finding
from gcnsim.compare.verdict import Coverage, Divergence, IdleCode
from gcnsim.device.reports.places import Places, labelled
from gcnsim.isa import Instruction, Trait


def _only_orders(instruction: Instruction) -> bool:
    """Say whether the simulator, which has no delays and no caches, runs the same without it."""
    is_for_caches = instruction.traits & (Trait.INVALIDATE | Trait.WRITE_BACK)
    return instruction.semantic == "s_waitcnt" or bool(is_for_caches)


class Audit:
    """Holds the two kernels' code against their map, and says how much of it ran."""

    def __init__(
        self,
        address_map: AddressMap,
        trails: tuple[Trail, Trail],
        places: tuple[Places, Places],
        is_checked: bool,
    ) -> None:
        self._map, self._trails = address_map, trails
        self._places, self._is_checked = places, is_checked
        self._graphs = Graphs(*(trail.graph for trail in trails))
        entries = trails[0].entries[0], trails[1].entries[0]
        self.edges = Edges(address_map, self._graphs, entries, trails[1].reachable())
        self._changes = [*address_map.changes(self._graphs, self.edges.routes)]

    def beside(self, finding: Divergence | None) -> tuple[Divergence | None, bool]:
        """Return the gravest of a new finding and what the code shows, and if that is in doubt."""
        wrong = max(self.edges.wrong, key=lambda edge: edge.is_certain, default=None)
        if wrong and wrong.is_certain:
            return with_finding(self._of_edge(wrong), finding), False
        if finding:
            return finding, False
        if wrong:
            return self._of_edge(wrong), True
        ran = self._trails[0].ways_taken()
        for change in self._changes:
            if change.original not in ran:
                return self._of_change(change, "this input does not reach it"), True
            # Someone who only edits a kernel may drop it on purpose, and the checker judges that.
            is_ordering = _only_orders(self._graphs.ours.instructions[change.original])
            if is_ordering and self._is_checked and self._adds_code:
                return self._of_change(change, "another input may need it"), True
        return None, False

    def coverage(self) -> Coverage:
        ours, theirs = self._trails
        for pc in self._map.inserted():  # a wrong branch may have cut it off
            if pc not in theirs.graph.instructions:
                theirs.graph.explore(pc)
        reachable = theirs.graph.reachable([*theirs.entries, *self._map.inserted()])
        inserted = {pc for pc in reachable if self._is_inserted(pc)}
        return Coverage(
            original=ours.coverage(ours.reachable()),
            other=theirs.coverage(reachable),
            inserted=theirs.coverage(inserted),
            never_ran=self._in_rows(sorted(inserted - theirs.ways_taken().keys())),
        )

    @cached_property
    def _adds_code(self) -> bool:
        ours, theirs = self._trails
        return len(theirs.reachable()) > len(ours.reachable()) or bool(self._map.inserted())

    def _is_inserted(self, pc: int) -> bool:
        return not self._map.span_of(pc, self._graphs.theirs.instructions[pc].size).old_size

    def _in_rows(self, addresses: list[int]) -> tuple[IdleCode, ...]:
        rows: list[IdleCode] = []
        places, end = self._places[1], None
        for pc in addresses:
            if pc == end:
                rows[-1] = replace(rows[-1], instructions=rows[-1].instructions + 1)
            else:
                rows.append(IdleCode(pc=places.relative(pc), instructions=1, place=places.name(pc)))
            end = pc + self._graphs.theirs.instructions[pc].size
        return tuple(rows)

    def _of_edge(self, edge: WrongEdge) -> Divergence:
        note = "in the code, and not by the run" + (
            "" if edge.is_certain else "; this path may be impossible"
        )
        branch, arrival = self.edges.culprit(edge), edge.path[-1]
        return wrong_way(*self._places, branch, arrival, edge.expected, labelled("found", note))

    def _of_change(self, change: Change, doubt: str) -> Divergence:
        (ours, theirs), (original, place) = self._places, change
        lines = [
            f"the second kernel has no copy of {mnemonic_at(ours, original)}, and {doubt}",
            ours.line("was", original),
            theirs.line("now", place),
        ]
        return Divergence(
            kind="code",
            message="\n".join(lines),
            pc=theirs.relative(place),
            original_pc=ours.relative(original),
        )
