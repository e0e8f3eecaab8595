"""Choose how two kernels are compared, and weigh lockstep's word where its map is a guess."""

from dataclasses import replace
from functools import cached_property

from gcnsim.api.module import Kernel
from gcnsim.compare.coverage import Trail
from gcnsim.compare.lockstep import Lockstep, OutOfStep
from gcnsim.compare.maps.address_map import Graphs
from gcnsim.compare.maps.declared import DeclaredMap, map_in_note
from gcnsim.compare.maps.inferred import InferredMap
from gcnsim.compare.pair import Pair, SharedInput
from gcnsim.compare.results.separately import compare_separately
from gcnsim.compare.verdict import Coverage, Method, Verdict, extended
from gcnsim.errors import CodeObjectError, LaunchError


def verdict_on(
    given: SharedInput, other: Kernel, declared: DeclaredMap | None, lockstep: bool | None
) -> Verdict:
    """Compare in lockstep if that can be done, and otherwise by results, unless it is required."""
    comparison = _Comparison(given, other)
    try:
        verdict = comparison.by_results if lockstep is False else comparison.in_lockstep(declared)
    except OutOfStep as reason:
        if lockstep:
            causes = "; ".join([str(reason), *comparison.remarks])
            raise LaunchError(f"lockstep is required, but {causes}") from None
        comparison.remarks.append(f"there is no lockstep, since {reason}")
        verdict = comparison.by_results
    return replace(verdict, remarks=tuple(comparison.remarks))


class _Comparison:
    def __init__(self, given: SharedInput, other: Kernel) -> None:
        self._given, self._original, self._other = given, given.original, other
        self.remarks: list[str] = []

    @cached_property
    def by_results(self) -> Verdict:
        trails = Trail(self._original), Trail(self._other)
        verdict = compare_separately(self._given, self._other, trails)
        ours, theirs = (trail.coverage(trail.reachable()) for trail in trails)
        return replace(verdict, coverage=Coverage(original=ours, other=theirs))

    def in_lockstep(self, declared: DeclaredMap | None) -> Verdict:
        if self._original.target.processor != self._other.target.processor:
            raise OutOfStep("the kernels are for different processors")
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
        verdict, _, stores_more = Lockstep(pair, declared, trails).run()
        return replace(
            _with_results(verdict, self.by_results) if stores_more else verdict, method=method
        )

    def _by_inference(self, pair: Pair, found: InferredMap, trails: tuple[Trail, Trail]) -> Verdict:
        if not found.alignment.is_plausible:
            raise OutOfStep("the second kernel is not made of the original's instructions")
        trails[0].on_entry, trails[1].on_entry = found.expect, found.pair
        self._given.scratch_shift = found.scratch_shift
        verdict, parted, stores_more = Lockstep(pair, found, trails).run()
        while parted and found.settle(parted.culprit_pc):
            # That copy may only have passed on a wrong operand. A meeting there will tell.
            again = Lockstep(pair, found, trails).run()
            if not again.parted or again.parted.pc != parted.culprit_pc:
                break
            verdict, parted, _ = again
        if missing := len(found.alignment.missing):
            self.remarks.append(f"of the original's instructions, {missing:,} had no copy")
        if not parted:
            return (
                _with_results(verdict, self.by_results, missing > 0)
                if missing or stores_more
                else verdict
            )
        if not missing and not found.may_mislead(parted):
            return verdict
        if not (outcome := self.by_results.divergence):
            sign = parted.message.splitlines()[0]
            raise OutOfStep(f"the inferred map may be wrong: the results agree, although {sign}")
        if self.by_results.inconclusive or not missing or not verdict.other:
            return replace(verdict, inconclusive=self.by_results.inconclusive)
        # An edit may change registers on purpose, so the results come first.
        culprit = parted.culprit_pc or outcome.culprit_pc
        divergence = extended(outcome, f"in lockstep, {parted.message}", culprit_pc=culprit)
        return replace(verdict, divergence=divergence)


def _with_results(stepped: Verdict, results: Verdict, is_edited: bool = False) -> Verdict:
    """Complete lockstep's verdict where the second kernel does what has no counterpart."""
    own, outcome = stepped.divergence, results.divergence
    if own and own.kind != "code" and own.culprit_pc:
        return stepped
    # Lockstep has ruled out chance, but not that an edit goes unseen for want of any effect.
    if outcome and (not results.inconclusive or (is_edited and outcome.kind == "no-effect")):
        return replace(stepped, divergence=outcome, inconclusive=results.inconclusive)
    # The map cannot match a finding at an edited instruction, and the results have done so.
    is_finding = own and own.kind in stepped.original.checked
    return replace(stepped, divergence=None) if is_finding else stepped
