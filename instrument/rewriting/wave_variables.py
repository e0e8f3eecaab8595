"""Reads and writes a wave variable.

It lies in a pair of SGPRs, or else in the frame. A kernel that can have no frame has two lanes of
its parking VGPR for it.
"""

from gcnsim.isa import EXEC, Register
from instrument.assembler import op
from instrument.assembly import Listing, scalar_move
from instrument.rewriting.frame import FIRST_PARKING_LANE
from instrument.rewriting.trampolines import Trampoline


def fetch(trampoline: Trampoline, number: int) -> Register:
    """Return a pair of SGPRs that holds the variable, after any code that loads it."""
    if home := trampoline.site.setting.wave_variables.get(number):
        return home
    pair = trampoline.lend("s", 2)
    if vgpr := carrier_of(trampoline, number):
        lanes = enumerate(pair.dwords(), 2 * number)
        trampoline.run([op("v_readlane_b32", half, vgpr, lane) for lane, half in lanes])
        return pair
    vgprs, offset = trampoline.lend("v", 2).dwords(), trampoline.site.frame.variable(number)
    loads = trampoline.load([(each, offset + 4 * n) for n, each in enumerate(vgprs)])
    reads = (op("v_readfirstlane_b32", *each) for each in zip(pair.dwords(), vgprs, strict=True))
    trampoline.run([*loads, *reads], "all")
    return pair


def pair_for(trampoline: Trampoline, number: int) -> tuple[Register, Listing]:
    """Return the pair into which a new value goes, and the code that must follow to keep it."""
    if home := trampoline.site.setting.wave_variables.get(number):
        return home, []
    pair = trampoline.lend("s", 2)
    if vgpr := carrier_of(trampoline, number):
        lanes = enumerate(pair.dwords(), 2 * number)
        return pair, [op("v_writelane_b32", vgpr, half, lane) for lane, half in lanes]
    vgprs, offset = trampoline.lend("v", 2).dwords(), trampoline.site.frame.variable(number)
    moves = (op("v_mov_b32", *each) for each in zip(vgprs, pair.dwords(), strict=True))
    stores = trampoline.store([(each, offset + 4 * n) for n, each in enumerate(vgprs)])
    return pair, [scalar_move(EXEC, -1), *moves, *stores]


def carrier_of(trampoline: Trampoline, number: int) -> Register | None:
    setting = trampoline.site.setting
    is_elsewhere = number in setting.wave_variables or setting.frame
    return None if is_elsewhere or 2 * number >= FIRST_PARKING_LANE else setting.parking
