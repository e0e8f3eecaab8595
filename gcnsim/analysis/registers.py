"""Sets of registers, held as the bits of an int, and the sets that an instruction touches."""

from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, reduce
from operator import or_
from typing import NamedTuple

from gcnsim.isa import Instruction, Register
from gcnsim.isa.registers import MOST_VGPRS, NUMBERED_SGPRS

RegisterSet = int

_SIZES = {
    "s": NUMBERED_SGPRS,
    **dict.fromkeys(("flat_scratch", "xnack_mask", "vcc", "exec"), 2),
    **dict.fromkeys(("m0", "scc", "mode"), 1),
    **dict.fromkeys(("v", "a"), MOST_VGPRS),
}
_DWORDS = [Register(file, index) for file, size in _SIZES.items() for index in range(size)]
_FIRST_BITS = {file: _DWORDS.index(Register(file)) for file in _SIZES}


def set_of(*registers: Register) -> RegisterSet:
    """Make a set. It leaves out what a kernel cannot write, such as a trap handler's registers."""
    members = 0
    for register in registers:
        if register.file in _FIRST_BITS:
            members |= (1 << register.count) - 1 << _FIRST_BITS[register.file] + register.index
    return members


@cache
def first(count: int, file: str) -> RegisterSet:
    """Return the set of a file's first `count` registers."""
    return set_of(Register(file, 0, min(count, _SIZES[file])))


def members(registers: RegisterSet) -> Iterator[Register]:
    """List a set dword by dword: SGPRs, special registers, VGPRs and AGPRs, in rising order."""
    while registers:
        lowest = registers & -registers
        yield _DWORDS[lowest.bit_length() - 1]
        registers ^= lowest


def extent(registers: RegisterSet, file: str) -> int:
    """Return one more than the highest number that the set has in a file."""
    return ((registers & first(_SIZES[file], file)) >> _FIRST_BITS[file]).bit_length()


def first_tuple(registers: RegisterSet, count: int, even_vgprs: bool = False) -> Register | None:
    """Find the lowest `count` SGPRs or VGPRs in a row, aligned as an operand must be."""
    starts = registers
    for offset in range(1, count):
        starts &= registers >> offset
    for start in members(starts & (NUMBERED | VGPRS)):
        if start.index % min(count, 4 if start.file == "s" else 1 + even_vgprs) == 0:
            return Register(start.file, start.index, count)
    return None


def pairs_in(registers: RegisterSet) -> Iterator[Register]:
    """List the aligned pairs of SGPRs that a set has whole, with VCC last."""
    for low in members(registers & registers >> 1 & _LOW_HALVES):
        yield Register(low.file, low.index, 2)


def union(sets: Iterable[RegisterSet]) -> RegisterSet:
    return reduce(or_, sets, 0)


NUMBERED, FLAT_SCRATCH, XNACK_MASK, VCC, EXEC, M0, SCC, MODE, VGPRS, AGPRS = (
    first(size, file) for file, size in _SIZES.items()
)
VECTORS = VGPRS | AGPRS
SCALAR_DATA = NUMBERED | FLAT_SCRATCH | VCC | M0  # s_mov_b32 copies these with no other effect
_LOW_HALVES = set_of(*(Register("s", n) for n in range(0, NUMBERED_SGPRS, 2)), Register("vcc"))


class RegisterEffects(NamedTuple):
    """The registers that some code reads, and those that it writes."""

    reads: RegisterSet
    writes: RegisterSet

    @property
    def named(self) -> RegisterSet:
        return self.reads | self.writes


@lru_cache(1 << 16)
def effects(instruction: Instruction) -> RegisterEffects:
    return RegisterEffects(set_of(*instruction.reads), set_of(*instruction.writes))


def combined(all_effects: Iterable[RegisterEffects]) -> RegisterEffects:
    return RegisterEffects(*map(union, zip(RegisterEffects(0, 0), *all_effects, strict=True)))


def sgpr(index: int, count: int = 1) -> Register:
    return Register("s", index, count)


def vgpr(index: int, count: int = 1) -> Register:
    return Register("v", index, count)


def register_operand(instruction: Instruction, role: str) -> Register:
    operand = instruction.operands[role]
    assert isinstance(operand, Register)
    return operand
