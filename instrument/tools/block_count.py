"""block-count: how many times waves entered each basic block."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from gcnsim.codeobject import demangle
from instrument.cfg import Graph
from instrument.note import KernelNote
from instrument.pipeline import Plan, Tool
from instrument.snippets import Count, Variable
from instrument.writer import variable_name

COUNTERS = "block_counts"
COUNTER_SIZE = 8


def _plan(graph: Graph) -> Plan:
    counters = variable_name(graph.kernel, COUNTERS)
    return Plan(
        variables={COUNTERS: COUNTER_SIZE * len(graph.blocks)},
        at_blocks={
            pc: Count(Variable(counters, COUNTER_SIZE * number))
            for number, pc in enumerate(graph.blocks)
        },
    )


TOOL = Tool("block-count", "Count how many times waves enter each basic block", _plan)


@dataclass(frozen=True)
class BlockCount:
    pc: int
    """The block's address in the original object."""
    location: str
    instructions: int
    count: int
    """How many times a wave entered it."""


@dataclass(frozen=True)
class Report:
    tool: str
    kernel: str
    blocks: Sequence[BlockCount]
    uncounted_calls: int
    """The kernel's call sites. What they call is not counted."""

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "blocks": [asdict(block) for block in self.blocks]}

    def __str__(self) -> str:
        rows = [("block", "pc", "instructions", "count")]
        rows += [
            (
                each.location.removeprefix(self.kernel),
                f"{each.pc:#x}",
                f"{each.instructions:,}",
                f"{each.count:,}",
            )
            for each in self.blocks
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        total = sum(each.instructions * each.count for each in self.blocks)
        lines = [f"{self.tool} of {demangle(self.kernel)}: {total:,} wave-instructions"]
        lines += ["  " + "  ".join(map(str.rjust, row, widths)) for row in rows]
        if self.uncounted_calls:
            lines.append(f"Called functions are not counted (call sites: {self.uncounted_calls}).")
        return "\n".join(lines)


def make_report(kernel: str, note: KernelNote, counts: Sequence[int]) -> Report:
    blocks = [
        BlockCount(pc, f"{kernel}{pc - note.original_entry:+#x}", instructions, count)
        for (pc, instructions), count in zip(note.blocks, counts, strict=True)
    ]
    return Report(TOOL.name, kernel, tuple(blocks), note.calls)
