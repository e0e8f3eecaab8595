"""Finds the registers for which LLVM's description of a variable cannot be trusted.

When its loop optimiser replaces a variable by another counter, it should describe the variable as
a formula of that counter. Wherever the location was more than a bare register, it leaves the
formula out, and names the counter itself. Nothing tells that from a right description.
"""

from collections.abc import Mapping

from gcnsim.codeobject.dwarf.variables import SourceVariable
from gcnsim.debug.source.placing import register_numbered
from gcnsim.isa import Instruction, Register, Trait

Function = Mapping[int, Instruction | None]
_LANE_READS = "v_readlane_b32", "v_readfirstlane_b32"


def doubtful_registers(variable: SourceVariable, function: Function, base: int) -> set[Register]:
    """Return those of a variable's registers that may hold a loop's counter in its place."""
    if variable.type.form in ("float", "bfloat", "bool"):
        return set()
    targets = ((each.branch_target(pc), pc) for pc, each in function.items() if each)
    loops = [range(target, pc + 1) for target, pc in targets if target and target <= pc]
    return {
        register
        for code, operations, tag in variable.placements
        if operations and (tag or operations[1:])
        for name, operands in operations
        if name in ("regx", "bregx") and (register := register_numbered(operands[0]))
        for loop in loops
        if base + code.start < loop.stop and loop.start < base + code.stop
        if _may_count(register, base + code.start, loop, function)
    }


def _may_count(register: Register, start: int, loop: range, function: Function) -> bool:
    """Say whether a register's value at `start` may have come round the loop."""
    writers = {pc: i for pc, i in function.items() if i and pc in loop and register in i.writes}
    if not (earlier := [pc for pc in writers if pc < start]):
        return bool(writers)
    last = writers[max(earlier)]
    if last.access:  # which may be the reload of a spill
        return last.access.space in ("scratch", "buffer")
    is_copy = (
        Trait.MOVE in last.traits or Trait.AGPR_MOVE in last.traits or last.semantic in _LANE_READS
    )
    return is_copy or register in last.reads
