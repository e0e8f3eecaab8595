"""Which registers a call may depend on.

Callees stay where they are and as they are. Their addresses pass through registers and memory, and
hand-written ones follow no convention, so a call is taken to reach any of them.
"""

from collections.abc import Iterator
from contextlib import suppress

from gcnsim.codeobject import CodeObject
from gcnsim.isa import Instruction, disassemble
from instrument.cfg import build_graph
from instrument.errors import Refusal
from instrument.registers import EVERYTHING, RegisterSet, effects


def callee_registers(code: CodeObject) -> RegisterSet:
    """Every register that the object's code names, outside what its kernels run directly."""
    if any(each.symbol and each.symbol_address is None for each in code.relocations):
        return EVERYTHING  # the callee may be in another object
    kernel_code = _kernel_code(code)
    named = 0
    for pc, instruction in _instructions_outside(kernel_code, code):
        if not instruction or instruction.indexed or instruction.branch_target(pc) in kernel_code:
            return EVERYTHING
        reads, writes = effects(instruction)
        named |= reads | writes
    return named


def _kernel_code(code: CodeObject) -> dict[int, int]:
    """The size of the instruction at each address that a kernel reaches without a call."""
    sizes: dict[int, int] = {}
    for kernel in code.kernels.values():
        with suppress(Refusal):  # all of such a kernel then counts as callable
            sizes |= {pc: each.size for pc, each in build_graph(code, kernel).steps()}
    return sizes


def _instructions_outside(
    kernel_code: dict[int, int], code: CodeObject
) -> Iterator[tuple[int, Instruction | None]]:
    for segment in code.segments:
        if not segment.executable:
            continue
        start = segment.address
        stops = sorted(pc for pc in kernel_code if segment.address <= pc < segment.end)
        for stop in [*stops, segment.end]:
            if start < stop:
                gap = segment.data[start - segment.address : stop - segment.address]
                for pc, instruction, _ in disassemble(gap, start, code.target.processor):
                    yield pc, instruction
            start = stop + kernel_code.get(stop, 0)
