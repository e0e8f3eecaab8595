"""The instruction-count tool, which counts each run of instructions under one EXEC."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from instrument.interface import Count, KernelCode, Report, Results, Tool
from instrument.tools.common import stretches


@dataclass(frozen=True)
class OpcodeCount:
    """How often one opcode ran."""

    mnemonic: str
    count: int  # wave-instructions
    lanes: int  # the lanes that were active, summed over those


@dataclass(frozen=True)
class InstructionReport(Report):
    """The report of instruction-count."""

    instructions: int
    opcodes: Sequence[OpcodeCount]  # the most frequent first

    def summary(self) -> str:
        return f"{self.instructions:,} wave-instructions"

    def table(self) -> Iterator[Sequence[object]]:
        yield "opcode", "count", "%", "active lanes"
        for each in self.opcodes:
            share = 100 * each.count / self.instructions
            yield each.mnemonic, each.count, share, each.lanes / each.count


class InstructionCount(Tool):
    """Count the instructions that run, and their active lanes, by opcode."""

    name = "instruction-count"

    def instrument(self, kernel: KernelCode) -> object:
        runs = [stretch for block in kernel.blocks for stretch in stretches(block)]
        waves = kernel.variable("stretch_waves", len(runs))
        lanes = kernel.variable("stretch_lanes", len(runs))
        for number, stretch in enumerate(runs):
            kernel.insert(stretch[0].before, Count(waves[number]), Count(lanes[number], "lanes"))
        return [Counter(step.instruction.mnemonic for step in each) for each in runs]

    def report(self, results: Results) -> InstructionReport:
        def totals(variable: str) -> Counter[str]:
            total: Counter[str] = Counter()
            for mix, times in zip(results.facts, results.variables[variable].tolist(), strict=True):
                total.update({mnemonic: n * times for mnemonic, n in mix.items()})
            return +total

        counts, lanes = totals("stretch_waves"), totals("stretch_lanes")
        opcodes = [OpcodeCount(name, count, lanes[name]) for name, count in counts.most_common()]
        return InstructionReport.of(results, counts.total(), opcodes)
