"""The `scalar-address` finding: a scalar access whose offsets add up to less than zero.

The manual leaves it undefined. It is no fault, so that code from LLVM before 19, which writes such
loads, can still run. It then reaches the byte that the sum names.
"""

import functools

from gcnsim.check.context import CheckContext
from gcnsim.check.log import Explanation, Site, report
from gcnsim.engine.emitter import Emitter
from gcnsim.engine.observer import Observer
from gcnsim.engine.translate.scalar_memory import soffset_unit
from gcnsim.isa import Instruction
from gcnsim.semantics.handlers import helper
from gcnsim.semantics.state import Wave
from gcnsim.semantics.types import Immediate, i64, u32, u64


@helper
def judge_scalar_offset(
    wave: Wave, soffset: u32, unit: Immediate, offset: Immediate, question: Immediate
) -> None:
    total = i64(soffset) * unit + offset
    if total < 0:
        report(wave, question, 0, u64(0), total)


class ScalarAddress(Observer):
    def __init__(self, context: CheckContext) -> None:
        self._log = context.log

    def observe(self, out: Emitter, instruction: Instruction) -> None:
        offset = instruction.modifiers.get("offset", 0)
        if instruction.encoding == "SMEM" and offset < 0:
            explain = functools.partial(_explain, instruction)
            question = self._log.ask(Site(out.pc, instruction), explain)
            with out.inserting_at(0):
                soffset = out.scalar(instruction.operands.get("soffset"))
                out.emit(
                    "judge_scalar_offset", soffset, soffset_unit(instruction), offset, question
                )


def _explain(instruction: Instruction, _: int, total: int) -> Explanation:
    return Explanation(
        "scalar-address",
        f"{instruction.mnemonic} has a total offset of {total}, and a negative one is undefined",
        fix="subtract it from the base first, as LLVM does from version 19 on",
    )
