"""Generates the code that adds a wave's tallies to their counters, when the wave ends.

Lane n of a pair of VGPRs gets the total for the nth of 64 counters, so one atomic adds them all.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gcnsim.analysis import registers
from gcnsim.isa import Register
from instrument.assembler import Operand, has_op, op
from instrument.assembly import DataLabel, Listing, load_address, scalar_move
from instrument.rewriting.trampolines import Insertion, Trampoline

Term = tuple[int, Sequence[Operand]]  # a sign, and the dwords of a tally or a constant


@dataclass
class CounterRow:
    """Up to 64 counters that follow each other in memory."""

    start: DataLabel
    vgprs: list[Register] = field(default_factory=list)  # that tally in their lanes: low, and high
    sums: dict[int, Sequence[Term]] = field(default_factory=dict)  # of SGPRs, by lane


@dataclass
class Zeros(Insertion):
    """Clears pinned registers, at the wave's entry."""

    pinned: registers.RegisterSet

    def emit(self, trampoline: Trampoline) -> None:
        pairs = [*registers.pairs_in(self.pinned)]
        rest = [*registers.members(self.pinned & ~registers.set_of(*pairs))]
        trampoline.run([scalar_move(each, 0) for each in (*pairs, *rest) if each.file == "s"])
        trampoline.run([op("v_mov_b32", each, 0) for each in rest if each.file == "v"], "all")


@dataclass
class Totals(Insertion):
    """Adds the totals to memory. The wave ends next, so it need not wait, nor put EXEC back."""

    rows: Sequence[CounterRow]
    changed = registers.EXEC

    def emit(self, trampoline: Trampoline) -> None:
        data, offsets = trampoline.lend("v", 2), trampoline.lend("v")
        pair = trampoline.lend("s", 2)
        lane_times_eight: Listing = [
            op("v_mbcnt_lo_u32_b32", offsets, -1, 0),
            op("v_mbcnt_hi_u32_b32", offsets, -1, offsets),
            op("v_lshlrev_b32", offsets, 3, offsets),
        ]
        trampoline.run(lane_times_eight, "all")
        atomic = _atomic(trampoline, pair, offsets, data)
        for row in self.rows:
            listing = [
                *_gathered(row, data, pair),
                op("v_cmpx_ne_u64", pair, 0, data),  # so that L2 is spared the zeros
                *load_address(pair, row.start),
                *atomic,
            ]
            trampoline.run(listing, "all")


def _atomic(trampoline: Trampoline, base: Register, offsets: Register, data: Register) -> Listing:
    if has_op("global_atomic_add_x2"):
        return [op("global_atomic_add_x2", offsets, data, base)]
    address = trampoline.lend("v", 2)
    (low, high), (base_low, base_high) = address.dwords(), base.dwords()
    return [
        op("v_mov_b32", high, base_high),
        op("v_add_co_u32", low, base, base_low, offsets),
        op("v_addc_co_u32", high, base, 0, high, base),
        op("flat_atomic_add_x2", address, data),
    ]


def _gathered(row: CounterRow, data: Register, pair: Register) -> Listing:
    sources: list[Operand] = [*row.vgprs, 0, 0]
    listing: Listing = [op("v_mov_b32", dword, sources[n]) for n, dword in enumerate(data.dwords())]
    for lane, terms in row.sums.items():
        (_, total), *rest = sorted(terms, key=lambda term: -term[0])
        for sign, dwords in rest:
            names = ("s_add_u32", "s_addc_u32") if sign > 0 else ("s_sub_u32", "s_subb_u32")
            operands = zip(names, pair.dwords(), [*total, 0], [*dwords, 0], strict=False)
            listing += [op(*each) for each in operands]
            total = pair.dwords()
        halves = zip(data.dwords(), total, strict=False)
        listing += [op("v_writelane_b32", half, dword, lane) for half, dword in halves]
    return listing
