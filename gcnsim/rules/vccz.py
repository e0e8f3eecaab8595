"""The hazard of VCCZ: before gfx10, a write of one half of VCC leaves VCCZ as it was.

No wait helps: it is stale until one instruction writes all of VCC. LLVM's SIInsertWaitcnts knows
one other cause, a scalar load in flight, which ends with gfx7.
"""

from gcnsim.isa import VCC, Flow, Instruction, Register
from gcnsim.rules.explanations import Explanation, Mention, Site

_HALVES = frozenset(VCC.dwords())


def reads_vccz(instruction: Instruction) -> bool:
    if instruction.flow is Flow.BRANCH:
        return instruction.reads >= _HALVES
    return any(isinstance(each, Register) and each.file == "vccz" for each in instruction.sources)


def leaves_vccz_stale(instruction: Instruction) -> bool | None:
    """Say whether VCCZ is stale after an instruction. It is None if that does not write VCC."""
    return written != _HALVES if (written := instruction.writes & _HALVES) else None


def explain_vccz(reader: Instruction, writer: Site) -> Explanation:
    (half,) = writer.instruction.writes & _HALVES
    summary = (
        f"{reader.mnemonic} reads a stale VCCZ:"
        f" {writer.instruction.mnemonic} wrote {half}, and half of VCC does not update it"
    )
    fix = "write all of VCC before it: s_mov_b64 vcc, vcc"
    return Explanation("hazard", summary, [Mention("written", writer)], fix)
