"""Trampolines, which wrap inserted vector code so that the kernel cannot tell that it ran."""

from collections.abc import Iterator, Sequence

from gcnsim import isa
from gcnsim.analysis import registers
from gcnsim.analysis.errors import Refusal
from gcnsim.analysis.registers import NUMBERED, VGPRS, RegisterSet, members, set_of
from gcnsim.isa import Register
from instrument.assembly import (
    ALL_LANES_ON,
    SETTLE,
    SETTLE_MFMA,
    TWO_WAIT_STATES,
    WAIT_FOR_ALL,
    Layer,
    Listing,
    nested,
    op,
    restore_scc,
    save_scc,
)
from instrument.rewriting.frame import Move
from instrument.rewriting.saves import Saves
from instrument.rewriting.sites import PatchSite

MOST_PAIRS = 3  # SGPR pairs borrowed: for EXEC, for SCC and a scratch address, and for MODE
_WHOLE_MODE = 31 << 11 | 1  # as s_getreg_b32 names it


class Trampoline:
    """Saves and restores the kernel's state around a body, and lends the body temporaries.

    The body overwrites `clobbered` and reads `read`. What it leaves in `changed` stays.
    """

    def __init__(
        self, site: PatchSite, clobbered: RegisterSet, read: RegisterSet, changed: RegisterSet = 0
    ) -> None:
        self.site, self._grant = site, site.setting.grant
        self._clobbered, self._kept = clobbered & ~changed, read | changed
        keeps_mode = bool((site.setting.graph.effects.writes | clobbered) & registers.MODE)
        pairs, self._loan = site.borrow(2 + keeps_mode, self._kept, clobbered, vector=True)
        self.saved_exec = pairs[0]
        self.saved_scc, self._address = pairs[1].dwords()
        self._saved_mode = pairs[2].dwords()[0] if keeps_mode else None
        self._live = site.live & ~set_of(*pairs)
        self._busy = self._kept | set_of(*pairs)

    def reserve(self, *reserved: Register) -> None:
        """Keep registers from being lent as temporaries."""
        self._busy |= set_of(*reserved)

    def vgpr(self) -> Register:
        """Lend the body a temporary VGPR."""
        for choice in self._choices(VGPRS, self._grant.vectors):
            for register in members(choice):
                return self._take(register)
        raise Refusal("the inserted code reads so many VGPRs that none is left to it", self.site.pc)

    def pair(self) -> Register:
        for pair in self._grant.lend_pairs(1, *self._choices(NUMBERED, self._grant.scalars)):
            return self._take(pair)
        raise Refusal("the inserted code reads so many SGPRs that none is left to it", self.site.pc)

    def load(self, moves: Sequence[Move]) -> Listing:
        return [*self.site.frame.load(moves, self._address), WAIT_FOR_ALL] if moves else []

    def store(self, moves: Sequence[Move]) -> Listing:
        return self.site.frame.store(moves, self._address)

    def around(self, body: Listing, has_mfma: bool = False) -> Listing:
        """Wrap a body, which starts with all lanes on.

        Nothing inserted is outstanding when the kernel goes on, so its wait counts stay true, and
        no wait state is owed across either end.
        """
        settle = SETTLE_MFMA if has_mfma or self.site.setting.graph.has_mfma else SETTLE
        layers = [
            Layer([], SETTLE),
            self._loan,
            Layer(settle, []),
            *self._flags(),
            *self._saves().layers(),
            Layer([], [WAIT_FOR_ALL, ALL_LANES_ON, *self._ordinary_mode(), *settle]),
        ]
        return nested(layers, body)

    def _choices(self, file: RegisterSet, granted: RegisterSet) -> list[RegisterSet]:
        """Rank the registers: first the free ones, then those to be saved, then a larger grant."""
        available = file & ~self._busy
        free = self._clobbered | ~self._live
        return [available & granted & free, available & granted, available]

    def _take(self, register: Register) -> Register:
        self._busy |= set_of(register)
        self._clobbered |= set_of(register)
        self._grant.claim(set_of(register))
        return register

    def _flags(self) -> Iterator[Layer]:
        if self.site.scc_is_live:
            yield Layer([save_scc(self.saved_scc)], [restore_scc(self.saved_scc)])
        if saved := self._saved_mode:
            yield Layer(
                [op("s_getreg_b32", saved, _WHOLE_MODE), *self._ordinary_mode()],
                [op("s_setreg_b32", _WHOLE_MODE, saved)],
            )
        yield Layer(
            [op("s_mov_b64", self.saved_exec, isa.EXEC), ALL_LANES_ON],
            [op("s_mov_b64", isa.EXEC, self.saved_exec)],
        )

    def _ordinary_mode(self) -> Listing:
        """Set MODE as the kernel starts with it, which turns off VSKIP and GPR indexing."""
        mode = op("s_setreg_imm32_b32", _WHOLE_MODE, self.site.setting.initial_mode)
        return [mode, TWO_WAIT_STATES] if self._saved_mode else []

    def _saves(self) -> Saves:
        flags = self.saved_exec, self._saved_mode, self.site.scc_is_live and self.saved_scc
        valued = self._live | set_of(*(each for each in flags if isinstance(each, Register)))
        spare = ~self._live & ~self._clobbered & ~self._busy
        return Saves(self.site, self._clobbered & valued, spare, self._expendable(), self._address)

    def _expendable(self) -> Iterator[Register]:
        yield from members(self._clobbered & VGPRS & ~self._kept)
        while True:
            yield self.vgpr()
