"""Tell which suspects slow a launch down, by running the model without each, and say so."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from gcnsim.profile.bottleneck import Bottleneck
from gcnsim.profile.evidence import Evidence
from gcnsim.profile.figures import joined
from gcnsim.profile.suspects import NOTABLE, SuspectedFault, suspects_in

# These are ratios of the time for which waves run.
_BINDING = 1.25  # from which a cause is the bottleneck
_LEVEL = 1.05  # within which two causes are level

CyclesWithout = Callable[[Collection[SuspectedFault]], int | None]


@dataclass(frozen=True, kw_only=True)
class CostlyFault:
    """A fault that costs a launch time."""

    kind: str
    name: str
    places: Sequence[str]  # such as "flip.hip:7", or "flip+0x88" without -g
    detail: str
    cycles: int  # of the launch without this cost
    speedup: float

    def __str__(self) -> str:
        return (
            f"{self.name} at {joined(self.places)}: {self.detail}; without that cost the launch"
            f" would take {self.cycles:,} cycles, and be {self.speedup:.2f} times as fast"
        )


class Diagnosis:
    """A launch's causes, the costliest first, and what they make of the bottleneck."""

    def __init__(self, facts: Evidence, cycles_without: CyclesWithout) -> None:
        self._facts, self._run = facts, functools.cache(cycles_without)
        suspects = frozenset(ordered := suspects_in(facts))
        named = {each for each in suspects if self._gain({each}) >= each.notable}
        # Two costs that overlap in time can hide each other, so that neither's fix gains alone.
        if len(suspects) > 1 and (joint := self._gain(suspects)) >= NOTABLE * self._gain(named):
            named |= {
                each for each in suspects if joint >= each.notable * self._gain(suspects - {each})
            }
        self._ranked = sorted(filter(named.__contains__, ordered), key=lambda s: self._cycles({s}))
        self.causes = [*map(self._cause, self._ranked)]

    def verdict(self, by_rule: Bottleneck) -> Bottleneck:
        """Put the causes before the rule's sentence if they outweigh it, and else after it."""
        if not self.causes:
            return by_rule
        gains = [self._gain({each}) for each in self._ranked]
        sentences = [f"It loses time to {each}." for each in self.causes]
        if len(self.causes) > 1:
            together = self._facts.cycles / self._cycles(self._ranked)
            sentences.append(f"Fixing all would make it {together:.2f} times as fast.")
        level = [c for c, gain in zip(self.causes, gains, strict=True) if gain * _LEVEL > gains[0]]
        if self._gain(self._ranked if level[1:] else self._ranked[:1]) < _BINDING:
            return Bottleneck(by_rule.kind, " ".join([by_rule.sentence, *sentences]))
        if level[1:]:
            sentences.insert(0, f"Bound alike by {joined([each.name for each in level])}.")
        else:
            sentences[0] = f"Bound by {level[0]}."
        return Bottleneck(level[0].kind, " ".join(sentences))

    def _cycles(self, suspects: Collection[SuspectedFault]) -> int:
        return (suspects and self._run(frozenset(suspects))) or self._facts.cycles

    def _gain(self, suspects: Collection[SuspectedFault]) -> float:
        before_waves = self._facts.cycles - self._facts.running
        return self._facts.running / max(self._cycles(suspects) - before_waves, 1)

    def _cause(self, suspect: SuspectedFault) -> CostlyFault:
        kind, name, places, detail, *_ = suspect
        cycles = self._cycles({suspect})
        speedup = self._facts.cycles / cycles
        return CostlyFault(
            kind=kind, name=name, places=places, detail=detail, cycles=cycles, speedup=speedup
        )
