"""The `scalar-address` check: a scalar access that is misaligned, or whose offset is negative.

Neither is a fault here. Hardware drops the two low bits of each part of the address, and so does
the simulator. The manual leaves a negative offset undefined, but LLVM before 19 writes such loads:
the access reaches the byte that the sum names.
"""

import functools

from gcnsim.check.context import CheckContext
from gcnsim.check.log import VERBS, report
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.ir import MemoryAccess
from gcnsim.engine.observer import Observer
from gcnsim.engine.translate.scalar_memory import soffset_unit
from gcnsim.isa import Instruction, Unit
from gcnsim.rules.explanations import Explanation, Site
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.state import Wave
from gcnsim.semantics.types import Immediate, i64, u32, u64


@helper
def check_scalar_offset(
    wave: Wave, soffset: u32, unit: Immediate, offset: Immediate, reporter: Immediate
) -> None:
    total = i64(soffset) * unit + offset
    if total < 0:
        report(wave, reporter, 0, u64(0), total)


@helper
def check_scalar_alignment(
    wave: Wave, base: u32, soffset: u32, unit: Immediate, offset: Immediate, reporter: Immediate
) -> None:
    lost = (base & 3) + (soffset * unit & 3) + (offset & 3)
    if lost and not wave.dropped:
        report(wave, reporter, lost, u64(0), wave.addresses[0])


class ScalarAddress(Observer):
    """Looks at the parts from which each scalar access forms its address."""

    def __init__(self, context: CheckContext) -> None:
        self._log = context.log

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        if instruction.unit is not Unit.SMEM:
            return
        site, operands = Site(out.pc, instruction), instruction.operands
        offset = instruction.modifiers.get("offset", 0)

        def offsets() -> tuple[int, int, int]:
            return out.scalar(operands.get("soffset")), soffset_unit(instruction), offset

        if offset < 0:
            reporter = self._log.reporter(site, functools.partial(_negative, instruction))
            with out.inserting_at(0):
                out.emit("check_scalar_offset", *offsets(), reporter)
        for access in out.accesses[:1]:
            reporter = self._log.reporter(site, functools.partial(_misaligned, instruction, access))
            with out.after(access.address):
                base = out.scalar(operands["sbase"], 2)
                out.emit("check_scalar_alignment", base, *offsets(), reporter)


def _negative(instruction: Instruction, _: int, total: int) -> Explanation:
    return Explanation(
        "scalar-address",
        f"{instruction.mnemonic} has a total offset of {total}, and a negative one is undefined",
        fix="subtract it from the base first, as LLVM does from version 19 on",
    )


def _misaligned(
    instruction: Instruction, access: MemoryAccess, lost: int, address: int
) -> Explanation:
    summary = f"{instruction.mnemonic} {VERBS[access.kind]} below its address"
    if lost % 4:
        summary += ", which is not a multiple of 4: the two low bits are dropped"
        fix = "align the address, or use a vector access, as memcpy or a packed type gives"
    else:
        summary += ": the two low bits of each part are dropped before the parts are added"
        fix = "add the parts first, so that the base and each offset are multiples of 4"
    return Explanation("scalar-address", summary, fix=fix, address=address)
