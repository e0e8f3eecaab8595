"""The words of an `lds-race` between two waves."""

from gcnsim.isa import Instruction, Unit
from gcnsim.rules.explanations import Explanation, Mention, Site


def explain_lds_race(
    ours: Instruction, does: str, offset: int, theirs: Site, did: str, wave: int
) -> Explanation:
    summary = (
        f"{ours.mnemonic} {does} LDS at offset {offset},"
        f" which wave {wave} {did}, and nothing orders the two"
    )
    # The wait serves both accesses, since either of them may be meant to come first.
    transfers = [each.mnemonic for each in (ours, theirs.instruction) if each.unit is Unit.VMEM]
    counts = ["vmcnt(0)"] * bool(transfers) + ["lgkmcnt(0)"] * (len(transfers) < 2)
    reason = f": {transfers[0]} counts on vmcnt, not on lgkmcnt" if transfers else ""
    fix = f"s_waitcnt {' '.join(counts)} and then s_barrier between them{reason}"
    return Explanation("lds-race", summary, [Mention("other", theirs)], fix, lds_offset=offset)
