"""Which scalar registers hold a value that the kernel may still read.

Scalar registers belong to the wave, and the graph is the wave's, so divergence plays no part.
"""

from collections import defaultdict
from collections.abc import Iterable

from gcnsim.isa import MODE, Instruction
from gcnsim.isa.symbols import HardwareRegister
from instrument import registers
from instrument.cfg import CALLS, Block, Graph, Step
from instrument.registers import Effects, RegisterSet

_VSKIP_BIT = 28


class Liveness:
    def __init__(self, graph: Graph, granted: RegisterSet, callees: RegisterSet) -> None:
        """`granted` bounds what an indexed access can read, and `callees` what a call can."""
        self._granted, self._callees = granted, callees & granted
        self._vectors_may_skip = any(_may_set_vskip(each) for _, each in graph.steps())
        self._live_in: dict[int, RegisterSet] = defaultdict(int)
        self._solve(graph)

    def on_entry(self, pc: int) -> RegisterSet:
        """What is live where the block at `pc` begins."""
        return self._live_in[pc]

    def before(self, block: Block, index: int) -> RegisterSet:
        """What is live just before a block's instruction, given by its position."""
        reads, writes = self._summary(block.steps[index:])
        return reads | self._on_exit(block) & ~writes

    def _on_exit(self, block: Block) -> RegisterSet:
        live = 0
        for successor in block.successors:
            live |= self._live_in[successor]
        return live

    def _solve(self, graph: Graph) -> None:
        summaries = {pc: self._summary(block.steps) for pc, block in graph.blocks.items()}
        predecessors = defaultdict(list)
        for block in graph.blocks.values():
            for successor in block.successors:
                predecessors[successor].append(block)
        pending = list(graph.blocks.values())
        while pending:
            block = pending.pop()
            reads, writes = summaries[block.pc]
            live = reads | self._on_exit(block) & ~writes
            if live != self._live_in[block.pc]:
                self._live_in[block.pc] = live
                pending += predecessors[block.pc]

    def _summary(self, steps: Iterable[Step]) -> Effects:
        """What a sequence reads before writing it, and what it is sure to write."""
        exposed = written = 0
        for _, instruction in steps:
            reads, writes = registers.effects(instruction)
            if instruction.indexed:
                reads |= self._granted & registers.NUMBERED
            elif instruction.flow in CALLS:
                reads |= self._callees & ~writes
            elif self._vectors_may_skip and instruction.mnemonic.startswith("v_"):
                writes = 0
            exposed |= reads & ~written
            written |= writes
        return Effects(exposed, written)


def _may_set_vskip(instruction: Instruction) -> bool:
    """While MODE.vskip is set, vector instructions do nothing, and so write no SGPR."""
    if not instruction.mnemonic.startswith("s_setreg") or MODE not in instruction.writes:
        return instruction.mnemonic == "s_setvskip"
    simm16 = instruction.operands["simm16"]
    assert isinstance(simm16, int)
    field = HardwareRegister.unpack(simm16)
    return field.offset <= _VSKIP_BIT < field.offset + field.size
