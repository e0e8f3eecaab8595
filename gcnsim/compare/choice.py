"""Choose how two kernels are compared, and weigh lockstep's word where its map is a guess."""

from dataclasses import replace
from functools import cached_property

from gcnsim.api.module import Kernel
from gcnsim.compare.coverage import Trail
from gcnsim.compare.lockstep import Lockstep, OutOfStep, Stepped
from gcnsim.compare.maps.address_map import Graphs
from gcnsim.compare.maps.declared import DeclaredMap, map_in_note
from gcnsim.compare.maps.inferred import InferredMap
from gcnsim.compare.pair import Pair, SharedInput
from gcnsim.compare.pinned.sharing import in_doubt, share_pinned_memory
from gcnsim.compare.results.separately import compare_separately
from gcnsim.compare.verdict import Coverage, Divergence, Method, Verdict, extended
from gcnsim.errors import CodeObjectError, LaunchError


def verdict_on(
    given: SharedInput, other: Kernel, declared: DeclaredMap | None, lockstep: bool | None
) -> Verdict:
    """Compare in lockstep if that can be done, and otherwise by results, unless it is required."""
    comparison = _Comparison(given, other)
    try:
        verdict = comparison.alone() if lockstep is False else comparison.in_lockstep(declared)
    except OutOfStep as reason:
        if lockstep:
            causes = "; ".join([str(reason), *comparison.remarks])
            raise LaunchError(f"lockstep is required, but {causes}") from None
        comparison.remarks.append(f"there is no lockstep, since {reason}")
        verdict = comparison.alone()
    return replace(verdict, remarks=tuple(comparison.remarks))


class _Comparison:
    def __init__(self, given: SharedInput, other: Kernel) -> None:
        self._given, self._original, self._other = given, given.original, other
        self.remarks = share_pinned_memory(given, other)
        self._can_replay = not self.remarks  # a replay would put back what the host has changed
        self._seeks_culprit = False  # in the results, which is not worth it beside lockstep

    def alone(self) -> Verdict:
        self._seeks_culprit = self._can_replay
        return self.by_results

    @cached_property
    def by_results(self) -> Verdict:
        trails = Trail(self._original), Trail(self._other)
        verdict = compare_separately(self._given, self._other, trails, self._seeks_culprit)
        verdict = in_doubt(verdict, self._given.awaited)
        ours, theirs = (trail.coverage(trail.reachable()) for trail in trails)
        return replace(verdict, coverage=Coverage(original=ours, other=theirs))

    def in_lockstep(self, declared: DeclaredMap | None) -> Verdict:
        if self._original.target.processor != self._other.target.processor:
            raise OutOfStep("the kernels are for different processors")
        if self._given.options.get("cooperative"):
            raise OutOfStep("the launch is cooperative")
        method: Method = "map" if declared else "note"
        try:
            declared = declared or map_in_note(self._original, self._other)
        except CodeObjectError as error:
            self.remarks.append(f"the map in the second object was not used: {error}")

        pair = Pair(self._given, self._other, overlaid=True)
        trails = Trail(self._original), Trail(pair.counterparts.second)
        graphs = Graphs(*(trail.graph for trail in trails))
        if not declared:
            inferred = InferredMap(self._original, pair.counterparts.second, graphs)
            return replace(self._by_inference(pair, inferred, trails), method="inferred")
        declared.adapt(graphs)
        self._given.scratch_shift = declared.scratch_shift
        stepped = Lockstep(pair, declared, trails).run()
        return replace(self._weighed(stepped, missing=len(declared.removed)), method=method)

    def _by_inference(self, pair: Pair, found: InferredMap, trails: tuple[Trail, Trail]) -> Verdict:
        if not found.alignment.is_plausible:
            raise OutOfStep("the second kernel is not made of the original's instructions")
        trails[0].on_entry, trails[1].on_entry = found.expect, found.pair
        self._given.scratch_shift = found.scratch_shift
        stepped, paired = Lockstep(pair, found, trails).run(), 0
        while stepped.parted and len(found.late_functions) > paired:
            # A pointer to such a function rightly differs, which that run did not know.
            paired = len(found.late_functions)
            stepped = Lockstep(pair, found, trails).run()
        while stepped.parted and found.settle(stepped.parted.culprit_pc):
            # That copy may only have passed on a wrong operand. A meeting there will tell.
            again = Lockstep(pair, found, trails).run()
            if not again.parted or again.parted.pc != stepped.parted.culprit_pc:
                break
            stepped = again
        may_mislead = bool(stepped.parted and found.may_mislead(stepped.parted))
        return self._weighed(stepped, len(found.alignment.missing), may_mislead)

    def _weighed(self, stepped: Stepped, missing: int, may_mislead: bool = False) -> Verdict:
        """Let the results have their say if so many instructions are `missing` from the copy."""
        if missing:
            self.remarks.append(f"of the original's instructions, {missing:,} had no copy")
        if stepped.parted and (missing or may_mislead):
            return self._confirmed(stepped.verdict, stepped.parted, is_edited=missing > 0)
        return self._with_results(stepped, is_edited=missing > 0)

    def _confirmed(self, verdict: Verdict, parted: Divergence, is_edited: bool) -> Verdict:
        """Let a divergence that the map may have caused stand only if the results differ too."""
        results = self.by_results
        if not results.divergence:
            sign = parted.message.splitlines()[0]
            cause = "the kernel has been edited" if is_edited else "the inferred map may be wrong"
            raise OutOfStep(f"{cause}: the results agree, although {sign}")
        if results.inconclusive or not is_edited or not verdict.other:
            return replace(verdict, inconclusive=results.inconclusive)
        # An edit may change registers on purpose, so the results come first.
        culprit = parted.culprit_pc or results.divergence.culprit_pc
        account = f"in lockstep, {parted.message}"
        return replace(
            verdict, divergence=extended(results.divergence, account, culprit_pc=culprit)
        )

    def _with_results(self, stepped: Stepped, is_edited: bool) -> Verdict:
        """Complete a verdict where the second kernel does something that has no counterpart."""
        verdict, own = stepped.verdict, stepped.verdict.divergence
        if not (is_edited or stepped.stores_more) or (own and own.kind == "control"):
            return verdict
        results = replace(self.by_results, coverage=verdict.coverage)
        outcome = results.divergence
        if own and own.kind != "code":  # the map cannot have matched what an edit stores or finds
            culprit = own.culprit_pc or (outcome.culprit_pc if outcome else None)
            return replace(results, divergence=outcome and replace(outcome, culprit_pc=culprit))
        # Lockstep has ruled out chance, but not that an edit goes unseen for want of any effect.
        is_unseen = is_edited and outcome and outcome.kind == "no-effect"
        return results if (outcome and not results.inconclusive) or is_unseen else verdict
