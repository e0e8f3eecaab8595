"""The `scalar-address` check: a scalar access whose offsets add up to less than zero.

The manual leaves that undefined. It is not a fault here, because LLVM before 19 writes such loads:
the access reaches the byte that the sum names.
"""

import functools

from gcnsim.check.context import CheckContext
from gcnsim.check.log import Explanation, Site, report
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.observer import Observer
from gcnsim.engine.translate.scalar_memory import soffset_unit
from gcnsim.isa import Instruction, Unit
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


class NegativeScalarOffset(Observer):
    """Adds up the offsets of each scalar access whose immediate is negative."""

    def __init__(self, context: CheckContext) -> None:
        self._log = context.log

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        offset = instruction.modifiers.get("offset", 0)
        if instruction.unit is Unit.SMEM and offset < 0:
            explain = functools.partial(_explain, instruction)
            reporter = self._log.reporter(Site(out.pc, instruction), explain)
            with out.inserting_at(0):
                soffset = out.scalar(instruction.operands.get("soffset"))
                out.emit(
                    "check_scalar_offset", soffset, soffset_unit(instruction), offset, reporter
                )


def _explain(instruction: Instruction, _: int, total: int) -> Explanation:
    return Explanation(
        "scalar-address",
        f"{instruction.mnemonic} has a total offset of {total}, and a negative one is undefined",
        fix="subtract it from the base first, as LLVM does from version 19 on",
    )
