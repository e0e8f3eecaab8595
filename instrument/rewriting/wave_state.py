"""Finds registers for what a wave keeps from its entry to its exit: wave variables and tallies."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gcnsim.analysis.graph import Point, When
from gcnsim.analysis.registers import RegisterSet
from gcnsim.isa import Flow, Register
from instrument.kernel_code import Plan
from instrument.rewriting.counting.increments import Increment, KeepExec
from instrument.rewriting.counting.tallies import CountAt, Counters, Tallies
from instrument.rewriting.counting.totals import Totals, Zeros
from instrument.rewriting.frame import ScratchFrame
from instrument.rewriting.grants import Grant
from instrument.rewriting.invocations import Invocation
from instrument.rewriting.spare import Spare
from instrument.rewriting.trampolines import MOST_PAIRS, Insertion
from instrument.snippets.bodies import Body
from instrument.snippets.kinds import Count
from instrument.snippets.values import Variable


class Pinned(NamedTuple):
    """The state of a wave in its registers, and all that is inserted at each point."""

    insertions: Mapping[Point, Sequence[Insertion]]
    wave_variables: Mapping[int, Register]
    affordable: RegisterSet


class WaveState:
    """What one kernel's `snippets` keep for a wave. `bodies` are all the code of its tool."""

    def __init__(
        self,
        plan: Plan,
        snippets: Mapping[Point, Sequence[Count | Invocation]],
        bodies: Sequence[Body],
    ) -> None:
        self._graph, self._snippets = plan.graph, snippets
        counts = [
            CountAt(point, number, each)
            for point, found in snippets.items()
            for number, each in enumerate(found)
            if isinstance(each, Count)
        ]
        self._diverging = {at.point for at in counts if at.snippet.amount == "divergence"}
        self._earlier_exec = plan.wave_variables
        self._variables = plan.wave_variables + bool(self._diverging)
        self._needs_temporaries = bool(bodies) or any(
            isinstance(at.snippet.amount, str) for at in counts
        )
        self._seen = {*_seen_by_other_code(plan)}
        tallied = [at for at in counts if at.snippet.counter.name not in self._seen]
        tallied = tallied if self._ends_in_its_own_code(bodies) else []
        self._counters, self.has_tallies = Counters(plan.graph, tallied), bool(tallied)

    def pin(
        self, grant: Grant, used: RegisterSet, waves: int, frame: ScratchFrame | None
    ) -> Pinned:
        """Pin registers beside the `used` ones, so that as many `waves` still share a SIMD."""
        affordable = grant.affordable(waves)
        kept_pairs = MOST_PAIRS if frame or self._needs_temporaries else 0
        spare = Spare(affordable & ~used & ~grant.pinned, kept_pairs)
        numbers = reversed(range(self._variables))
        homes = {n: pair for n in numbers if (pair := spare.take_tuple("s", 2))}
        tallies = Tallies(self._counters, spare, self._earlier_exec)
        grant.pin(spare.taken)
        if frame:
            frame.variables = self._variables - len(homes)
        return Pinned(self._insertions(spare.taken, tallies), homes, affordable)

    def _ends_in_its_own_code(self, bodies: Sequence[Body]) -> bool:
        """Say whether each wave comes to an s_endpgm of the kernel, where it can add its totals."""
        _, *callees = self._graph.functions.values()
        return not (
            self._graph.calls_through_pointers
            or any(body.may_end_the_wave for body in bodies)
            or any(each.flow is Flow.END for callee in callees for each in callee.instructions)
        )

    def _in_memory(self, count: Count) -> Increment:
        is_awaited = count.counter.name in self._seen
        return Increment(count.counter.label, count.amount, False, self._earlier_exec, is_awaited)

    def _insertions(self, pinned: RegisterSet, tallies: Tallies) -> dict[Point, list[Insertion]]:
        root, found = self._graph.root, defaultdict[Point, list[Insertion]](list)
        if pinned:
            found[root.entry].append(Zeros(pinned))
        for point, increments in tallies.moved.items():
            found[point] += increments
        for point, snippets in self._snippets.items():
            for number, each in enumerate(snippets):
                if isinstance(each, Count):
                    found[point] += tallies.in_place.get((point, number), [self._in_memory(each)])
                else:
                    found[point].append(each)
        for _, function, pc, _ in self._diverging:
            found[Point(When.BEFORE, function, pc, pc)].append(KeepExec(self._earlier_exec))
        if rows := tallies.rows:
            for last in (block.steps[-1] for block in root.blocks):
                if last.instruction.flow is Flow.END:
                    found[last.exit].append(Totals(rows))
        return found


def _seen_by_other_code(plan: Plan) -> Iterator[str]:
    """Name the variables that a probe or a `Code` is given, and so may read while the wave runs."""
    for snippets in plan.snippets.values():
        for snippet in (each for each in snippets if not isinstance(each, Count)):
            yield from (each.name for each in snippet.values if isinstance(each, Variable))
