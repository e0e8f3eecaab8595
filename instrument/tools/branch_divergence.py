"""The branch-divergence tool.

Branches are wave-wide, so divergence is counted at the instructions that write EXEC.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from gcnsim import isa
from gcnsim.isa.processors import DEFAULT_PROCESSOR
from instrument.interface import Block, Count, KernelCode, Report, Results, Step, Tool
from instrument.tools.common import stretches, writes_exec

_ALL_LANES = isa.build("s_mov_b64", isa.EXEC, -1).sources[0]
# With all lanes as an operand, none of these leaves some of the active ones on and others off.
_MASK_LOGIC = ("s_mov_b64", "s_or_saveexec_b64", "s_xor_saveexec_b64")
_UNIONS = ("s_or_b32", "s_or_b64", "s_or_saveexec_b64")


@dataclass(frozen=True)
class Decision:
    """A conditional branch or a write to EXEC, with its counts."""

    pc: int
    location: str
    source: str | None
    instruction: str
    executed: int
    lanes: int  # the lanes that were active before it, summed over its executions
    taken: int | None  # for a branch: how often it was taken
    diverged: int | None  # for a write to EXEC: how often it kept some active lanes, but not all


@dataclass(frozen=True)
class DecisionReport(Report):
    """The report of branch-divergence."""

    decisions: Sequence[Decision]

    def summary(self) -> str:
        masks = [each for each in self.decisions if each.diverged is not None]
        diverged, executed = sum(m.diverged or 0 for m in masks), sum(m.executed for m in masks)
        return f"waves diverged at {diverged:,} of {executed:,} changes of EXEC"

    def table(self) -> Iterator[Sequence[object]]:
        yield "at", "source", "instruction", "executed", "active lanes", "taken", "diverged"
        for each in (each for each in self.decisions if each.executed):
            where = self.short(each.location), each.source, each.instruction
            yield *where, each.executed, each.lanes / each.executed, each.taken, each.diverged


class BranchDivergence(Tool):
    """Find where the lanes of a wave part, and how often each branch is taken."""

    name = "branch-divergence"

    def instrument(self, kernel: KernelCode) -> object:
        sites = [
            (block, stretch[0], stretch[-1])
            for block in kernel.blocks
            for decisions in [{*_decisions(block)}]
            for stretch in stretches(block)
            if stretch[-1] in decisions
        ]
        executed, lanes, outcomes = (
            kernel.variable(name, len(sites)) for name in ("executed", "active_lanes", "outcomes")
        )
        for number, (block, start, step) in enumerate(sites):
            # EXEC is the same from `start` on, and a compare has yet to set SCC there.
            kernel.insert(start.before, Count(executed[number]), Count(lanes[number], "lanes"))
            if step.instruction.flow is isa.Flow.BRANCH:
                (taken,) = (edge for edge in block.edges if edge.taken)
                kernel.insert(taken, Count(outcomes[number]))
            else:
                kernel.insert(step.after, Count(outcomes[number], "divergence"))
        return [
            (s.pc, kernel.locate(s), kernel.source_line(s), str(s.instruction)) for *_, s in sites
        ]

    def report(self, results: Results) -> DecisionReport:
        columns = (results.variables[n].tolist() for n in ("executed", "active_lanes", "outcomes"))
        decisions = []
        for (pc, at, source, text), times, lanes, outcome in zip(
            results.facts, *columns, strict=True
        ):
            taken, diverged = (outcome, None) if text.split()[0] in _branches() else (None, outcome)
            decisions.append(Decision(pc, at, source, text, times, lanes, taken, diverged))
        return DecisionReport.of(results, decisions)


@cache
def _branches() -> set[str]:
    """List the conditional branches' mnemonics, since a report has only an instruction's text."""
    return {f.mnemonic for f in DEFAULT_PROCESSOR.forms.values() if f.flow is isa.Flow.BRANCH}


def _decisions(block: Block) -> Iterator[Step]:
    """List a block's decisions, but not where EXEC is turned all on for a spill and put back."""
    saved = None
    for step in block.steps:
        instruction = step.instruction
        if instruction.flow is isa.Flow.BRANCH:
            yield step
        elif not writes_exec(instruction):
            saved = None if saved and instruction.writes & {*saved.dwords()} else saved
        elif instruction.semantic in _MASK_LOGIC and _ALL_LANES in instruction.sources:
            saved = next((r for r in instruction.destinations if isinstance(r, isa.Register)), None)
        elif instruction.semantic == "s_mov_b64" and instruction.sources == (saved,):
            saved = None
        elif not _only_adds_lanes(instruction):
            yield step


def _only_adds_lanes(instruction: isa.Instruction) -> bool:
    return instruction.semantic in _UNIONS and instruction.reads >= {*isa.EXEC.dwords()}
