"""Record which instructions and branch edges of a kernel ran."""

from collections.abc import Callable, Collection

import numpy as np

from gcnsim.analysis.flow import FlowGraph
from gcnsim.api.module import Kernel
from gcnsim.compare.verdict import CodeCoverage, Share
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.observer import Block, Observer, stretches_in
from gcnsim.isa import EXEC, SCC, VCC, Flow, Instruction
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.primitives import load, store
from gcnsim.semantics.types import Immediate, u8, u64

_CELLS = 1 << 10  # in a block


@helper
def mark(cell: Immediate, condition: u64) -> None:
    """Set one of a cell's two bytes. Threads share it, so it is written only once."""
    place = cell + (condition != 0)
    if not load(u8, place):
        store(u8, place, u8(1))


class Trail(Observer):
    """The observer that marks what runs. It tells `on_entry` of code that only a run can find."""

    def __init__(self, kernel: Kernel) -> None:
        base = kernel.image.base
        self.graph = FlowGraph(kernel.module.images.fetch, kernel.code, base)
        self.entries = [base + kernel.info.entry]
        self.on_entry: Callable[[int], None] = lambda _: None
        self.graph.explore(self.entries[0])
        self._foreseen = self.reachable()
        self._blocks: list[np.ndarray] = []
        self._cells: list[list[int]] = []  # the instructions that each one stands for
        self._marked: dict[Emitter, list[int]] = {}  # in the current block, likewise
        self._direct: set[int | None] = set()  # where translated code falls or branches to

    def plan(self, block: Block) -> None:
        self._marked.clear()
        for stretch in stretches_in(block, lambda *_: True):
            # A branch has a cell of its own, for its two ways.
            is_branch = stretch[-1][1].flow is Flow.BRANCH
            for part in filter(None, (stretch[:-1], stretch[-1:]) if is_branch else [stretch]):
                self._marked[part[0][0]] = [out.pc for out, _ in part]
        for out, instruction in block:
            # Translation runs on where the graph stops, as off the end of a function.
            if out.pc not in self._foreseen and out.pc not in self._direct:
                self.graph.explore(out.pc)
                self.entries.append(out.pc)
                self.on_entry(out.pc)
                self._foreseen |= self.graph.reachable([out.pc])
            self._direct.add(instruction.branch_target(out.pc))
            self._direct.add(out.pc + instruction.size if out.falls_through else None)

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        if out not in self._marked:
            return
        block, index = divmod(len(self._cells), _CELLS)
        self._cells.append(self._marked[out])
        if block == len(self._blocks):
            self._blocks.append(np.zeros(_CELLS, np.uint16))
        tested = None
        if instruction.flow is Flow.BRANCH:
            tested = next((r for r in (SCC, VCC, EXEC) if r.dwords()[0] in instruction.reads), None)
        with out.inserting_at(0):
            out.emit("mark", self._blocks[block].ctypes.data + 2 * index, out.scalar(tested, 2))

    def ways_taken(self) -> dict[int, int]:
        """Return the instructions that ran, each with the number of ways by which it was left."""
        marks, found = (n for block in self._blocks for n in block.tolist()), dict[int, int]()
        for pcs, ways in zip(self._cells, marks, strict=False):
            found.update((pc, found.get(pc, 0) | ways) for pc in pcs if ways)
        return {pc: ways.bit_count() for pc, ways in found.items()}

    def reachable(self) -> set[int]:
        return self.graph.reachable(self.entries)

    def coverage(self, addresses: Collection[int]) -> CodeCoverage:
        ran, instructions = self.ways_taken(), self.graph.instructions
        branches = [pc for pc in addresses if instructions[pc].flow is Flow.BRANCH]
        return CodeCoverage(
            instructions=Share(len(ran.keys() & addresses), len(addresses)),
            edges=Share(sum(ran.get(pc, 0) for pc in branches), 2 * len(branches)),
        )
