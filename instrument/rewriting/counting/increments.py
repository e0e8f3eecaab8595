"""Generates the code that adds to a count where something happens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gcnsim import isa
from gcnsim.isa import Register
from instrument.assembler import Operand, has_op, op, waitcnt
from instrument.assembly import (
    DataLabel,
    Listing,
    Skip,
    load_address,
    save_scc,
    scalar_move,
    wait_for_scalars,
)
from instrument.rewriting import wave_variables
from instrument.rewriting.trampolines import Insertion, Trampoline
from instrument.snippets.kinds import Amount

MOST_INLINE = 64  # of the constants that need no literal


class Lane(NamedTuple):
    """One lane of a VGPR."""

    vgpr: Register
    number: int


Tally = Sequence[Register] | Sequence[Lane]  # a wave's running count: its low dword, and any high


@dataclass
class Increment(Insertion):
    """An addition to a tally, or else straight to memory.

    For "divergence", the wave variable `earlier_exec` has EXEC from before the instruction.
    """

    to: Tally | DataLabel
    amount: Amount
    is_first: bool  # whether the tally is still zero, as nothing else adds to it
    earlier_exec: int
    is_awaited: bool = False  # whether other code may read the counter in memory next

    def emit(self, trampoline: Trampoline) -> None:
        if self.amount == "divergence":
            self._test_divergence(trampoline)
        if isinstance(self.to, DataLabel):
            self._in_memory(trampoline, self.to)
        elif self.is_first and isinstance(self.to[0], Register):
            trampoline.run(self._amount_into(self.to[0]))
        else:
            trampoline.run(self._in_a_tally(trampoline, self.to))

    def _test_divergence(self, trampoline: Trampoline) -> None:
        """Set SCC if some of the lanes that were active still are, and some are not."""
        before, lanes = wave_variables.fetch(trampoline, self.earlier_exec), trampoline.lend("s", 2)
        trampoline.run(
            [
                op("s_and_b64", lanes, before, isa.EXEC),
                op("s_cselect_b64", lanes, before, 0),
                op("s_andn2_b64", lanes, lanes, isa.EXEC),
            ]
        )

    def _amount_into(self, register: Register) -> Listing:
        if self.amount == "lanes":
            return [op("s_bcnt1_i32_b64", register, isa.EXEC)]
        return [
            save_scc(register)
            if self.amount == "divergence"
            else scalar_move(register, self.amount)
        ]

    def _in_memory(self, trampoline: Trampoline, counter: DataLabel) -> None:
        data = trampoline.lend("s", 2)
        if self.amount == "lanes":
            low, high = data.dwords()
            trampoline.run([*self._amount_into(low), scalar_move(high, 0)])
        else:
            trampoline.run([scalar_move(data, 1 if self.amount == "divergence" else self.amount)])
        addition, wait = _add_in_memory(trampoline, counter, data)
        addition += [wait] * self.is_awaited
        is_optional = self.amount == "divergence"
        trampoline.run([Skip("s_cbranch_scc0", addition)] if is_optional else addition, "first")

    def _in_a_tally(self, trampoline: Trampoline, tally: Tally) -> Listing:
        listing: Listing = []
        amount: Operand = self.amount if isinstance(self.amount, int) else 0
        is_carry = self.amount == "divergence" and not self.is_first
        is_inline = isinstance(self.amount, int) and (
            self.amount <= MOST_INLINE or not self.is_first
        )
        if not is_carry and not is_inline:
            listing += self._amount_into(amount := trampoline.lend("s"))
        if self.is_first and isinstance(lane := tally[0], Lane):
            return [*listing, op("v_writelane_b32", lane.vgpr, amount, lane.number)]
        temporary = trampoline.lend("s") if isinstance(tally[0], Lane) else None
        for dword in tally:
            add = "s_addc_u32" if is_carry else "s_add_u32"
            if isinstance(dword, Lane):
                listing.append(op("v_readlane_b32", temporary, *dword))
                listing.append(op(add, temporary, temporary, amount))
                listing.append(op("v_writelane_b32", dword.vgpr, temporary, dword.number))
            else:
                listing.append(op(add, dword, dword, amount))
            amount, is_carry = 0, True
        return listing


@dataclass
class KeepExec(Insertion):
    """Copies EXEC to a wave variable, before an instruction whose divergence is counted."""

    variable: int

    def emit(self, trampoline: Trampoline) -> None:
        pair, keep = wave_variables.pair_for(trampoline, self.variable)
        trampoline.run([scalar_move(pair, isa.EXEC), *keep])


def _add_in_memory(
    trampoline: Trampoline, counter: DataLabel, data: Register
) -> tuple[Listing, bytes]:
    """Return the code that adds to a counter, and the wait after which it has done so."""
    if has_op("s_atomic_add_x2"):
        address = trampoline.lend("s", 2)
        addition = op("s_atomic_add_x2", data, address, None)
        return [*load_address(address, counter), addition], wait_for_scalars()
    address, amount = trampoline.lend("v", 2), trampoline.lend("v", 2)
    return [
        *_into_vgprs(amount, data),
        *load_address(data, counter),
        *_into_vgprs(address, data),
        op("flat_atomic_add_x2", address, amount),
    ], waitcnt(0, 0)


def _into_vgprs(vgprs: Register, sgprs: Register) -> Listing:
    return [op("v_mov_b32", *each) for each in zip(vgprs.dwords(), sgprs.dwords(), strict=True)]
