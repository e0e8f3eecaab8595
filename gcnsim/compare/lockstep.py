"""Compare with a map: one schedule runs both kernels, an original instruction at a time."""

import contextlib
from dataclasses import replace

from gcnsim.api.module import Kernel
from gcnsim.compare.address_map import AddressMap
from gcnsim.compare.candidate import Candidate
from gcnsim.compare.divergences import DivergenceReport
from gcnsim.compare.link import LINK, Diverged
from gcnsim.compare.pair import FinishedSide, Pair, SharedInput, Side
from gcnsim.compare.reference import Reference
from gcnsim.compare.results.failures import new_finding, of_fault, with_finding
from gcnsim.compare.results.final_state import Difference, first_difference
from gcnsim.compare.results.heaps import in_heap
from gcnsim.compare.results.stores import host_address
from gcnsim.compare.verdict import Divergence, Verdict, extended
from gcnsim.device.hostcall.replies import BadRequest
from gcnsim.device.run import Run
from gcnsim.engine.execute.dispatch import Schedule
from gcnsim.engine.execute.execution import Execution
from gcnsim.engine.execute.follower import Follower
from gcnsim.engine.raw_memory import new_struct
from gcnsim.errors import KernelFault
from gcnsim.semantics.state import LANES


def compare_in_lockstep(
    given: SharedInput, other: Kernel, address_map: AddressMap
) -> Verdict | None:
    """Return the verdict, or None if the second kernel cannot keep to the original's schedule."""
    return _Lockstep(Pair(given, other, overlaid=True), address_map).verdict()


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


class _Lockstep:
    def __init__(self, pair: Pair, address_map: AddressMap) -> None:
        self._pair, self._map = pair, address_map
        self._sides = first, second = pair.first(threads=1), pair.second(threads=1)
        ours, theirs = (side.launch.resources.resident_groups for side in self._sides)
        self._is_crowded = theirs < ours
        _align(first, second, address_map.scratch_shift)

        self._link = link = new_struct(LINK)
        self._reference = Reference(first.launch, second.launch, first.space, link)
        self._candidate = Candidate(second.launch.config, second.space, address_map, link)
        self._first = first.start(Schedule(), self._reference)
        self._second = second.start(Schedule(), self._candidate)
        # Undefined AGPRs must start alike too, even if the first to use them is some callee.
        self._first.dispatch.program.uses_agprs = self._second.dispatch.program.uses_agprs = True
        self._candidate.set_hosts_apart(self._second)
        self._follower = Follower(self._second.dispatch)
        link["launch"], link["worker"] = self._follower.addresses
        link["kernarg"], link["kernarg_end"] = self._first.kernarg.address, self._first.kernarg.end
        link["packet"], link["packet_end"] = self._first.packet.address, self._first.packet.end
        link["limit"] = self._second.dispatch.max_instructions

    def verdict(self) -> Verdict | None:
        link, dispatch = self._link, replace(self._first.dispatch, serve_host=self._serve)
        try:
            expected = self._first.complete(Execution(dispatch))
        except KernelFault as fault:
            if fault.kind == "hang" and self._is_crowded:  # perhaps only for want of wave slots
                return None
            raise
        if link["diverged"] == Diverged.STALLED:
            return None
        if link["diverged"] in (Diverged.NONE, Diverged.FAULT):
            divergence, actual = self._at_the_end(expected)
        else:
            divergence, actual = self._after_diverging(expected)
        return Verdict(divergence=divergence, original=expected, other=actual, lockstep=True)

    def _serve(self) -> bool:
        with contextlib.suppress(BadRequest):  # raised again when a candidate rings the doorbell
            if not self._link["diverged"]:
                self._second.host.serve()
        return self._first.host.serve()

    def _new_finding(self, expected: Run) -> Divergence | None:
        return new_finding(expected, self._second.findings().reported, self._map)

    def _at_the_end(self, expected: Run) -> tuple[Divergence | None, Run | None]:
        self._follower.conclude(int(self._link["instructions"]), int(self._link["candidate"]))
        finding = self._new_finding(expected)
        try:
            actual = self._second.complete(self._follower)
        except KernelFault as fault:
            failure = replace(of_fault(fault), original_pc=self._map.original_pc(fault.pc))
            return with_finding(failure, finding), None
        counterparts = self._pair.counterparts
        counterparts.return_addresses = dict(self._candidate.return_addresses)
        first = FinishedSide(self._first, expected, self._sides[0].calls)
        second = FinishedSide(self._second, actual, self._sides[1].calls)
        difference = first_difference(first, second, counterparts)
        if difference := difference or in_heap(self._first, self._second, counterparts):
            return with_finding(self._with_store(difference), finding), actual
        return finding, actual

    def _with_store(self, difference: Difference) -> Divergence:
        (divergence, addresses, _), places = difference, self._second.launch.places
        host = addresses and host_address(self._second.memory, addresses[1])
        if not (store := host and self._candidate.stores.last_store(host)):
            return divergence
        pc = places.relative(store.pc)
        return extended(divergence, *store.lines("stored", places), pc=pc, culprit_pc=pc)

    def _after_diverging(self, expected: Run) -> tuple[Divergence, Run | None]:
        """Report the divergence, and run the second kernel again alone to see what comes of it."""
        observers = self._reference, self._candidate
        report = DivergenceReport(self._link, self._first, self._second, *observers)
        divergence = with_finding(report.divergence(), self._new_finding(expected))
        try:
            return divergence, self._pair.second(threads=1).run_alone(after=expected).run
        except KernelFault as fault:
            consequence = f"left to itself, the second kernel fails: {fault.args[1]}"
            return extended(divergence, consequence, kind=fault.kind), None
