"""Compare with a map: one schedule runs both kernels, an original instruction at a time."""

import contextlib
from dataclasses import replace
from typing import NamedTuple

from gcnsim.check.context import Origin
from gcnsim.compare.audit import Audit
from gcnsim.compare.candidate import Candidate
from gcnsim.compare.coverage import Trail
from gcnsim.compare.divergences import DivergenceReport
from gcnsim.compare.link import LINK, Diverged
from gcnsim.compare.maps.address_map import AddressMap, Graphs
from gcnsim.compare.maps.pointers import direct_transfers, moved_data, moved_functions
from gcnsim.compare.pair import FinishedSide, Pair, Side
from gcnsim.compare.pinned.mirror import Mirrors
from gcnsim.compare.reference import Reference
from gcnsim.compare.results.failures import new_finding, of_fault, with_finding
from gcnsim.compare.results.final_state import Difference, first_difference
from gcnsim.compare.results.heaps import in_heap
from gcnsim.compare.results.stores import host_address
from gcnsim.compare.results.writes import WriteMasks, one_sided
from gcnsim.compare.verdict import Divergence, Verdict, extended
from gcnsim.device.hostcall.replies import BadRequest
from gcnsim.device.reports.places import labelled
from gcnsim.device.run import Run
from gcnsim.engine.execute.dispatch import UNLIMITED, Schedule
from gcnsim.engine.execute.execution import Execution
from gcnsim.engine.execute.follower import Follower
from gcnsim.engine.raw_memory import new_struct
from gcnsim.errors import KernelFault
from gcnsim.semantics.state import LANES


class OutOfStep(Exception):
    """The reason why two kernels cannot be compared in lockstep."""


class Stepped(NamedTuple):
    """What lockstep has found."""

    verdict: Verdict
    parted: Divergence | None  # where the two parted as they ran, without what came of it
    stores_more: bool  # whether inserted code has stored to memory that the original has too


def _align(first: Side, second: Side, shift: int) -> None:
    """Give both the same wave slots, and the same addresses for each slot's scratch.

    The second kernel has moved the original's frames up by `shift` bytes a lane.
    """
    both = first.launch.resources, second.launch.resources
    stride = max(each.frame_size for each in both)
    groups = min(each.resident_groups for each in both)
    for side, skew in (first, LANES * shift), (second, 0):
        resources = replace(side.launch.resources, resident_groups=groups, frame_stride=stride)
        side.launch = replace(side.launch, resources=resources, scratch_skew=skew)


class Lockstep:
    """One run of two kernels together. `trails` have the graphs to which the map refers."""

    def __init__(self, pair: Pair, address_map: AddressMap, trails: tuple[Trail, Trail]) -> None:
        self._pair, self._map, self._trails = pair, address_map, trails
        self._graphs = Graphs(*(trail.graph for trail in trails))
        self._sides = first, second = pair.first(threads=1), pair.second(threads=1)
        ours, theirs = (side.launch.resources.resident_groups for side in self._sides)
        self._is_crowded = theirs < ours
        _align(first, second, address_map.scratch_shift)
        kernel, fetch = first.launch.kernel, first.device.images.fetch
        user_sgprs = kernel.info.descriptor.user_sgprs
        origin = Origin(fetch, kernel.entry, user_sgprs, address_map.copied_from)
        second.launch = replace(second.launch, origin=origin)

        self._link = link = new_struct(LINK)
        self._reference = Reference(first.launch, second.launch, first.space, address_map, link)
        self._candidate = Candidate(second, address_map, trails[1].graph, link)
        self._allow_what_has_moved()
        self._mirrors = mirrors = Mirrors(address_map, link) if pair.needs_host else None
        showing, reflecting = (
            ([mirrors.of_reference], [mirrors.of_candidate]) if mirrors else ([], [])
        )
        self._first = first.start(Schedule(), trails[0], self._reference, *showing)
        self._second = second.start(Schedule(), trails[1], self._candidate, *reflecting)
        # Undefined AGPRs must start alike too, even if the first to use them is some callee.
        self._first.dispatch.program.uses_agprs = self._second.dispatch.program.uses_agprs = True
        self._candidate.set_hosts_apart(self._second)
        self._follower = Follower(self._second.dispatch)
        link["launch"], link["worker"] = self._follower.addresses
        link["kernarg"], link["kernarg_end"] = self._first.kernarg.address, self._first.kernarg.end
        link["packet"], link["packet_end"] = self._first.packet.address, self._first.packet.end
        link["limit"] = self._second.dispatch.max_instructions
        link["has_pinned"] = bool(self._second.pinned)
        link["host_timeout"] = 1e6 * self._second.dispatch.host_timeout
        if mirrors:  # the candidate repeats each trip of the original's waiting loops
            mirrors.watch(self._first.pinned)
            link["limit"] = UNLIMITED

    def run(self) -> Stepped:
        """Run both to the end, or raise `OutOfStep`."""
        link, dispatch = self._link, replace(self._first.dispatch, serve_host=self._serve)
        try:
            expected = self._first.complete(Execution(dispatch))
        except KernelFault as fault:
            if fault.kind == "hang" and self._is_crowded:  # perhaps only for want of wave slots
                raise OutOfStep("the original hangs in the second's few wave slots") from None
            raise
        places = self._first.launch.places, self._second.launch.places
        audit = Audit(self._map, self._trails, places, bool(expected.checked))
        parted: Divergence | None = None
        divergence: Divergence | None
        inconclusive = False
        if link["diverged"]:
            sides = self._first, self._second, self._reference, self._candidate
            parted = DivergenceReport(link, *sides).divergence(audit.edges)
        if parted:
            divergence, actual = self._after_diverging(parted, expected)
        elif link["diverged"] == Diverged.STALLED:
            raise OutOfStep("inserted code waits for other waves, or does not end")
        else:
            divergence, actual, inconclusive = self._at_the_end(expected)
            if not divergence:
                divergence, inconclusive = audit.beside(self._new_finding(expected))
            if not divergence and self._mirrors:
                divergence = self._mirrors.doubt(self._first, self._second)
                inconclusive = bool(divergence)
        verdict = Verdict(
            divergence=divergence,
            original=expected,
            other=actual,
            inconclusive=inconclusive,
            coverage=audit.coverage(),
        )
        return Stepped(verdict, parted, not divergence and self._stores_more())

    def _stores_more(self) -> bool:
        masks = WriteMasks(self._sides[0].memory), self._candidate.written
        return any(one_sided(masks, self._sides[0], self._pair.counterparts))

    def _allow_what_has_moved(self) -> None:
        """Let pointers differ where they lead to the same data, or to a function and its copy."""
        self._moves = moved_data(self._pair.counterparts.moves())
        self._link["moves"], self._link["move_count"] = self._moves.ctypes.data, len(self._moves)
        self._reference.unread.update(direct_transfers(self._map, self._graphs))
        moved = moved_functions(self._graphs, *self._pair.kernels)
        for pair in (*moved, *self._map.late_functions):
            self._candidate.pair_addresses(*pair)

    def _serve(self) -> bool:
        self._second.dispatch.program.hot_code.promote()  # as no slice of its own does
        with contextlib.suppress(BadRequest):  # raised again when a candidate rings the doorbell
            if not self._link["diverged"]:
                self._second.host.serve()
        return self._first.host.serve()

    def _new_finding(self, expected: Run) -> Divergence | None:
        return new_finding(expected, self._second.findings().reported, self._map)

    def _at_the_end(self, expected: Run) -> tuple[Divergence | None, Run | None, bool]:
        """Return any difference in what the two leave, the second's run, and if there is doubt."""
        self._follower.conclude(int(self._link["instructions"]), int(self._link["candidate"]))
        finding = self._new_finding(expected)
        try:
            actual = self._second.complete(self._follower)
        except KernelFault as fault:
            failure = replace(of_fault(fault), original_pc=self._map.original_pc(fault.pc))
            return with_finding(failure, finding), None, False
        difference = self._difference(
            expected, FinishedSide(self._second, actual, self._sides[1].calls)
        )
        if difference := difference or in_heap(self._first, self._second, self._pair.counterparts):
            divergence, doubt = self._with_store(difference), not finding and difference.doubt
            divergence = extended(divergence, labelled("but", doubt)) if doubt else divergence
            return with_finding(divergence, finding), actual, bool(doubt)
        return None, actual, False

    def _difference(self, expected: Run, second: FinishedSide) -> Difference | None:
        counterparts = self._pair.counterparts
        counterparts.return_addresses = dict(self._candidate.code_addresses)
        first = FinishedSide(self._first, expected, self._sides[0].calls)
        return first_difference(first, second, counterparts)

    def _with_store(self, difference: Difference) -> Divergence:
        (divergence, addresses, *_), places = difference, self._second.launch.places
        host = addresses and host_address(self._second.memory, addresses[1])
        if not (store := host and self._candidate.stores.last_store(host)):
            return divergence
        pc = places.relative(store.pc)
        return extended(divergence, *store.lines("stored", places), pc=pc, culprit_pc=pc)

    def _after_diverging(self, parted: Divergence, expected: Run) -> tuple[Divergence, Run | None]:
        """Report the divergence, and run the second kernel again alone to see what comes of it."""
        divergence = with_finding(parted, self._new_finding(expected))
        try:
            alone = self._pair.second(threads=1).run_alone(after=expected)
        except KernelFault as fault:
            consequence = f"left to itself, the second kernel fails: {fault.args[1]}"
            return extended(divergence, consequence, kind=fault.kind), None
        if not (difference := self._difference(expected, alone)):
            return extended(divergence, "left to itself, it gives the same results"), alone.run
        found = difference.divergence
        consequence = f"left to itself, it gives other results: {found.message}"
        return extended(divergence, consequence, buffer=found.buffer, index=found.index), alone.run
