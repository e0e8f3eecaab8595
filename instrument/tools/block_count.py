"""The block-count tool, which puts a counter at the entry of each basic block."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from instrument.interface import Count, KernelCode, Report, Results, Tool


@dataclass(frozen=True)
class CountedBlock:
    """A basic block, and how often it ran."""

    pc: int  # its address in the original object
    location: str
    instructions: int
    count: int  # how many times a wave entered it, whatever EXEC was


@dataclass(frozen=True)
class BlockReport(Report):
    """The report of block-count."""

    blocks: Sequence[CountedBlock]

    def summary(self) -> str:
        return f"{sum(each.instructions * each.count for each in self.blocks):,} wave-instructions"

    def table(self) -> Iterator[Sequence[object]]:
        yield "block", "pc", "instructions", "count"
        for each in self.blocks:
            yield self.short(each.location), hex(each.pc), each.instructions, each.count


class BlockCount(Tool):
    """Count how many times waves enter each basic block."""

    name = "block-count"

    def instrument(self, kernel: KernelCode) -> object:
        counts = kernel.variable("block_counts", len(kernel.blocks))
        for number, block in enumerate(kernel.blocks):
            kernel.insert(block.entry, Count(counts[number]))
        return [(block.pc, kernel.locate(block), len(block.steps)) for block in kernel.blocks]

    def report(self, results: Results) -> BlockReport:
        rows = zip(results.facts, results.variables["block_counts"].tolist(), strict=True)
        return BlockReport.of(results, [CountedBlock(*[*facts, count]) for facts, count in rows])
