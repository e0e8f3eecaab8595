"""Works out what is known of a wave when it gets to an instruction, by whichever path.

Every path there passes the instruction's dominators in order. So those are run, and between two of
them whatever may be written is forgotten.
"""

from functools import cached_property

from gcnsim.analysis.loops import postorder
from gcnsim.isa import EXEC, Flow, Register
from gcnsim.lint.feasibility.paths import SymbolicWave
from gcnsim.lint.routes import Routes


class Approaches:
    """The state in which a wave gets to each instruction of one kernel."""

    def __init__(self, routes: Routes) -> None:
        self._routes = routes
        self._states: dict[int, SymbolicWave | None] = {}

    @cached_property
    def order(self) -> dict[int, int]:
        """A rank for each address, by which code comes after what leads to it, loops aside."""
        edges = self._routes.edges
        backwards = postorder({pc: edges[pc][::-1] for pc in edges}, [self._routes.entry], {*edges})
        return {pc: rank for rank, pc in enumerate(reversed([*backwards]))}

    def before(self, pc: int) -> SymbolicWave | None:
        """Return a wave that is about to run an instruction, or None if none was found that can."""
        chain = [pc]
        while chain[-1] not in self._states and chain[-1] != self._routes.entry:
            chain.append(self._dominators[chain[-1]])
        at = chain.pop()
        wave = self._states[at] if at in self._states else self._start()
        wave = wave and wave.fork()
        for following in reversed(chain):
            if wave and not self._advance(wave, at, following):
                wave = None
            if following == pc or len(self._routes.edges[following]) > 1:
                self._states[following] = wave and wave.fork()
            at = following
        return wave

    def can_take(self, pc: int, following: int) -> bool:
        wave = self.before(pc)
        return wave is not None and self.step(wave, pc, following)

    def step(self, wave: SymbolicWave, pc: int, following: int) -> bool:
        """Run an instruction, and say whether it was shown that `following` can come next."""
        instruction, edges = self._routes.instructions[pc], self._routes.edges[pc]
        if instruction.flow is Flow.BRANCH and edges[0] != edges[1]:
            return wave.assume(wave.goes(instruction, following == edges[1]))
        wave.run(instruction, self._routes.facts[pc].is_uncertain)
        return True

    def _start(self) -> SymbolicWave:
        wave = SymbolicWave()
        if self._routes.is_kernel and not self._routes.predecessors[self._routes.entry]:
            wave.assume(wave.read(EXEC))
        return wave

    def _advance(self, wave: SymbolicWave, dominator: int, pc: int) -> bool:
        routes, rank = self._routes, self.order[pc]
        sources = routes.predecessors[pc]
        if all(each == dominator or self.order[each] >= rank for each in sources):
            if not self.step(wave, dominator, pc):
                return False
        else:
            wave.run(routes.instructions[dominator], routes.facts[dominator].is_uncertain)
        between, pending = {dominator}, [*sources]
        written: set[Register] = set()
        is_lost = routes.calls.get(dominator, pc) != pc
        while pending:
            if (each := pending.pop()) not in between:
                between.add(each)
                pending += routes.predecessors[each]
                written |= routes.instructions[each].writes
                is_lost |= each in routes.calls or routes.facts[each].is_uncertain
        if is_lost:
            wave.forget_all()
        elif written:
            wave.forget(written)
        return True

    @cached_property
    def _dominators(self) -> dict[int, int]:
        """Each address's immediate dominator, by the algorithm of Cooper, Harvey and Kennedy."""
        order, entry = self.order, self._routes.entry
        found, is_changing = {entry: entry}, True
        while is_changing:
            is_changing = False
            for pc in [*order][1:]:
                common, *others = (each for each in self._routes.predecessors[pc] if each in found)
                for other in others:
                    while common != other:
                        if order[common] > order[other]:
                            common = found[common]
                        else:
                            other = found[other]
                is_changing |= found.get(pc) != common
                found[pc] = common
        return found
