"""Comparison with a map: one schedule runs both kernels, an original instruction at a time."""

import contextlib
from dataclasses import replace

from gcnsim.api.module import Kernel
from gcnsim.compare.address_map import AddressMap
from gcnsim.compare.candidate import Candidate
from gcnsim.compare.divergences import PartingReport
from gcnsim.compare.failures import new_finding, of_fault, with_finding
from gcnsim.compare.final_state import Difference, Result, first_difference
from gcnsim.compare.heaps import in_heap
from gcnsim.compare.link import LINK, Parting
from gcnsim.compare.pair import Input, Pair
from gcnsim.compare.reference import Reference
from gcnsim.compare.stores import host_address
from gcnsim.compare.verdict import Divergence, Verdict, extended
from gcnsim.device.hostcall.errors import BadRequest
from gcnsim.device.run import Run
from gcnsim.engine.execute.dispatch import Schedule
from gcnsim.engine.execute.execution import Execution
from gcnsim.engine.execute.follower import Follower
from gcnsim.engine.raw_memory import new_struct
from gcnsim.errors import KernelFault


def compare_in_lockstep(given: Input, other: Kernel, address_map: AddressMap) -> Verdict | None:
    """None if the second kernel cannot keep to the original's schedule."""
    return _Lockstep(Pair(given, other, overlaid=True), address_map).verdict()


class _Lockstep:
    def __init__(self, pair: Pair, address_map: AddressMap) -> None:
        self._pair, self._map = pair, address_map
        self._first, self._second = first, second = pair.first(threads=1), pair.second(threads=1)
        self._is_crowded = second.resources.resident_groups < first.resources.resident_groups
        first.align_with(second, address_map.scratch_shift)

        self._link = link = new_struct(LINK)
        self._reference, self._candidate = (
            Reference(first, second, link),
            Candidate(second, address_map, link),
        )
        self._ours = first.prepare(Schedule(), self._reference)
        self._theirs = second.prepare(Schedule(), self._candidate)
        # Undefined AGPRs must start alike too, even if the first to use them is some callee.
        self._ours.program.uses_agprs = self._theirs.program.uses_agprs = True
        self._candidate.set_hosts_apart(second)
        self._follower = Follower(self._theirs)
        link["launch"], link["worker"] = self._follower.addresses
        link["kernarg"], link["kernarg_end"] = first.kernarg.address, first.kernarg.end
        link["packet"], link["packet_end"] = first.packet.address, first.packet.end
        link["limit"] = self._theirs.max_instructions

    def verdict(self) -> Verdict | None:
        link = self._link
        try:
            expected = self._first.complete(Execution(replace(self._ours, serve_host=self._serve)))
        except KernelFault as fault:
            if fault.kind == "hang" and self._is_crowded:  # perhaps only for want of wave slots
                return None
            raise
        if link["parting"] == Parting.STALLED:
            return None
        if link["parting"] in (Parting.NONE, Parting.FAULT):
            divergence, actual = self._at_the_end(expected)
        else:
            divergence, actual = self._after_parting(expected)
        return Verdict(divergence=divergence, original=expected, other=actual, lockstep=True)

    def _serve(self) -> bool:
        with contextlib.suppress(BadRequest):  # raised again when a candidate rings the doorbell
            if not self._link["parting"]:
                self._theirs.serve_host()
        return self._ours.serve_host()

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
        counterparts.return_addresses = self._candidate.return_addresses
        results = Result(self._first, expected), Result(self._second, actual)
        difference = first_difference(*results, counterparts)
        if difference := difference or in_heap(self._first, self._second, counterparts):
            return with_finding(self._with_store(difference), finding), actual
        return finding, actual

    def _with_store(self, difference: Difference) -> Divergence:
        divergence, addresses = difference
        store = addresses and self._candidate.stores.last_store(
            host_address(self._second, addresses[1])
        )
        if not store:
            return divergence
        pc = self._second.places.relative(store.pc)
        return extended(divergence, *store.lines("stored", self._second), pc=pc, culprit_pc=pc)

    def _after_parting(self, expected: Run) -> tuple[Divergence, Run | None]:
        """The second kernel is run again, alone, to see what comes of the difference."""
        launches, observers = (self._first, self._second), (self._reference, self._candidate)
        report = PartingReport(self._link, launches, observers, self._theirs.program)
        divergence = with_finding(report.divergence(), self._new_finding(expected))
        try:
            return divergence, self._pair.second(threads=1).run_alone(after=expected)
        except KernelFault as fault:
            consequence = f"left to itself, the second kernel fails: {fault.args[1]}"
            return extended(divergence, consequence, kind=fault.kind), None
