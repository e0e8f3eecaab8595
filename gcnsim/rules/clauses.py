"""The hazard of XNACK: after a page fault, a clause of adjacent accesses is run again.

So no access in a clause of several may overwrite a register that any of them reads.
"""

from gcnsim.isa import Instruction
from gcnsim.rules.explanations import Explanation, Mention, Site
from gcnsim.rules.registers import WaveRegisters
from gcnsim.rules.waits import Queue, name_of_slot

WINDOW = 6  # accesses; LLVM looks back no further, so its clauses are only safe so far
REPLAYED = Queue.MEMORY, Queue.FLAT, Queue.SCALAR


def explain_clause(
    access: Instruction, earlier: Site, slot: int, grant: WaveRegisters
) -> Explanation:
    summary = (
        f"{access.mnemonic} is in a clause that overwrites {name_of_slot(slot, access, grant)},"
        " which a replay after an XNACK reads again"
    )
    return Explanation(
        "hazard", summary, [Mention("with", earlier)], "end the clause before it: s_nop 0"
    )
