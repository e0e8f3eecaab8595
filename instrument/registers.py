"""Sets of scalar registers, as the bits of an int, and what an instruction does to them."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from gcnsim import isa
from gcnsim.isa import Instruction, Register

RegisterSet = int

NUMBERED_SGPRS = 102
_FIRST_BITS = {"s": 0, "flat_scratch": 102, "xnack_mask": 104, "vcc": 106, "scc": 108}


def set_of(registers: Iterable[Register]) -> RegisterSet:
    """Registers that no snippet may borrow, such as VGPRs, EXEC and M0, are left out."""
    members = 0
    for register in registers:
        if register.file in _FIRST_BITS:
            members |= (1 << register.count) - 1 << _FIRST_BITS[register.file] + register.index
    return members


def sgprs_below(limit: int) -> RegisterSet:
    return (1 << min(limit, NUMBERED_SGPRS)) - 1


NUMBERED = sgprs_below(NUMBERED_SGPRS)
FLAT_SCRATCH = set_of([isa.FLAT_SCRATCH])
XNACK_MASK = set_of([Register("xnack_mask", 0, 2)])
VCC = set_of([isa.VCC])
SCC = set_of([isa.SCC])
EVERYTHING = NUMBERED | FLAT_SCRATCH | XNACK_MASK | VCC | SCC


class Effects(NamedTuple):
    reads: RegisterSet
    writes: RegisterSet


@lru_cache(1 << 16)
def effects(instruction: Instruction) -> Effects:
    return Effects(set_of(instruction.reads), set_of(instruction.writes))
