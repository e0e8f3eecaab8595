"""The fault-inject tool, which flips one bit of one result, or lists those to choose from.

An instruction makes a result in each active lane, or one for the wave if that goes to a scalar.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gcnsim import CodeObjectError, isa
from instrument.interface import Call, Count, KernelCode, Probes, Report, Results, Step, Tool
from instrument.tools.common import stretches

_PROBES = Probes(Path(__file__).with_suffix(".cl"))
_VECTORS = "v", "a"
_SCALARS = "s", "vcc", "m0"


@dataclass(frozen=True)
class InjectionSite:
    """An instruction whose result can be spoilt."""

    pc: int
    location: str
    source: str | None
    instruction: str
    bits: int  # in each result
    results: int  # how many it made


@dataclass(frozen=True)
class InjectionReport(Report):
    """The report of fault-inject."""

    sites: Sequence[InjectionSite]  # only the chosen one, if there is one
    flipped: bool

    def summary(self) -> str:
        made = sum(each.results for each in self.sites)
        return f"{'one' if self.flipped else 'no'} bit was flipped, in {made:,} results"

    def table(self) -> Iterator[Sequence[object]]:
        yield "pc", "at", "source", "instruction", "bits", "results"
        for each in (each for each in self.sites if each.results):
            where = hex(each.pc), self.short(each.location), each.source
            yield *where, each.instruction, each.bits, each.results


class FaultInject(Tool):
    """Flip one bit of one instruction's result, once."""

    name = "fault-inject"

    def __init__(self, pc: int | None = None, instance: int = 0, bit: int = 0) -> None:
        for name, value in ("pc", 0 if pc is None else pc), ("instance", instance), ("bit", bit):
            if not isinstance(value, int) or not 0 <= value < 1 << 64:
                raise CodeObjectError(f"{name} is a whole number from 0 up, and not {value!r}")
        if pc is None and (instance or bit):
            raise CodeObjectError("instance and bit need a pc, which chooses the instruction")
        self._pc, self._instance, self._bit = pc, instance, bit

    def instrument(self, kernel: KernelCode) -> object:
        results = {s: r for s in kernel.steps if kernel.can_change(s) and (r := _result_of(s))}
        if self._pc is None:
            counters = _count(kernel, results)
        else:
            counters = self._inject(kernel, {s: r for s, r in results.items() if s.pc == self._pc})
        sites = [
            (s.pc, kernel.locate(s), kernel.source_line(s), str(s.instruction), bits, counter)
            for s, counter in counters.items()
            for bits in [_bits_of(results[s])]
        ]
        return None if self._pc is None else self._instance, sites

    def report(self, results: Results) -> InjectionReport:
        (instance, facts), counts = results.facts, results.variables["results"].tolist()
        sites = [InjectionSite(*[*each, counts[counter]]) for *each, counter in facts]
        return InjectionReport.of(results, sites, instance is not None and counts[0] > instance)

    def _inject(self, kernel: KernelCode, copies: dict[Step, isa.Register]) -> dict[Step, int]:
        """Insert the flip. Functions that share the instruction each have a copy of it."""
        if not copies:
            raise CodeObjectError(f"{kernel.name} has no result to flip at pc {self._pc:#x}")
        seen = kernel.variable("results")
        for step, result in copies.items():
            if self._bit >= _bits_of(result):
                raise CodeObjectError(f"the result of {step.instruction} has no bit {self._bit}")
            if result == isa.EXEC:  # which can only be changed as a whole
                probe, part, bit = _PROBES["flip_pair"], result, self._bit
            else:
                probe, part = _PROBES["flip_dword"], result.dwords()[self._bit // 32]
                bit = self._bit % 32
            arguments, is_vector = (seen, self._instance, part, bit), result.file in _VECTORS
            flip = Call(probe, *arguments, lanes="active" if is_vector else "first", result=part)
            kernel.insert(step.after, flip)
        return {next(iter(copies)): 0}


def _count(kernel: KernelCode, results: dict[Step, isa.Register]) -> dict[Step, int]:
    """Count waves and lanes for each stretch, and return the counter of each step's results."""
    runs = [stretch for block in kernel.blocks for stretch in stretches(block)]
    counts, counters = kernel.variable("results", 2 * len(runs)), {}
    for number, stretch in enumerate(runs):
        waves, lanes = number, len(runs) + number
        kernel.insert(stretch[0].before, Count(counts[waves]), Count(counts[lanes], "lanes"))
        for step in filter(results.__contains__, stretch):
            counters[step] = lanes if results[step].file in _VECTORS else waves
    return counters


def _result_of(step: Step) -> isa.Register | None:
    """Return an instruction's first destination, or SCC for a scalar comparison."""
    first = next(iter(step.instruction.destinations), None)
    if isinstance(first, isa.Register):
        return first if first.file in (*_VECTORS, *_SCALARS) or first == isa.EXEC else None
    return isa.SCC if isa.SCC in step.instruction.writes else None


def _bits_of(result: isa.Register) -> int:
    return 1 if result == isa.SCC else 32 * result.count
