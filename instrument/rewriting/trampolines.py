"""Trampolines, which wrap inserted code so that the kernel cannot tell that it ran.

A trampoline reads what its code overwrites from that code itself. Where nothing live is touched,
it adds no instruction at all.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from gcnsim import isa
from gcnsim.analysis import registers
from gcnsim.analysis.errors import Refusal
from gcnsim.analysis.registers import (
    EXEC,
    MODE,
    NUMBERED,
    SCALAR_DATA,
    SCC,
    VCC,
    VECTORS,
    VGPRS,
    RegisterEffects,
    RegisterSet,
    first_tuple,
    members,
    set_of,
)
from gcnsim.isa import Register
from instrument.assembler import current_processor, op
from instrument.assembly import (
    Layer,
    Listing,
    effects_of,
    nested,
    restore_scc,
    save_scc,
    scalar_move,
)
from instrument.rewriting.frame import Move
from instrument.rewriting.saves import Saves
from instrument.rewriting.sites import PatchSite
from instrument.snippets.kinds import Lanes

MOST_PAIRS = 3  # of SGPRs, for a trampoline's own uses
_WHOLE_MODE = 31 << 11 | 1  # as s_getreg_b32 names it
_MASKS = {"first": 1, "all": -1}
_Use = Literal["exec", "scc", "mode", "address"]


class Insertion(ABC):
    """Something that runs inside a trampoline."""

    read: RegisterSet = 0  # the kernel's registers that it needs
    clobbered: RegisterSet = 0  # what it overwrites, beside the temporaries that it is lent
    changed: RegisterSet = 0  # what it leaves for the kernel to find

    @abstractmethod
    def emit(self, trampoline: "Trampoline") -> None:
        """Add its code with `trampoline.run`. This may be asked of it several times."""


def in_trampolines(site: PatchSite, insertions: Sequence[Insertion]) -> Listing:
    """Generate the insertions at one site. Neighbours share a trampoline wherever they can."""
    groups: list[list[Insertion]] = []
    for each in insertions:
        if groups and _can_join(each, groups[-1], site):
            groups[-1].append(each)
        else:
            groups.append([each])
    return [part for group in groups for part in _wrapped(site, group)]


def _can_join(insertion: Insertion, group: Sequence[Insertion], site: PatchSite) -> bool:
    clobbered = registers.union(each.clobbered for each in group)
    if insertion.changed or group[-1].changed or insertion.read & clobbered & ~(EXEC | SCC):
        return False
    # The trampoline's own registers must then last through every body, as must the temporaries.
    taken = registers.union(each.clobbered | each.read for each in (*group, insertion))
    free = registers.pairs_in(NUMBERED & ~taken & ~site.setting.grant.pinned)
    return not taken or len([*free]) > 2 * MOST_PAIRS


def _wrapped(site: PatchSite, group: Sequence[Insertion]) -> Listing:
    uses: list[_Use] = []
    while True:
        try:
            return Trampoline(site, group, uses).listing()
        except _Lacking as lacking:
            uses += lacking.args


class _Lacking(Exception):
    """Raised when a trampoline turns out to need an SGPR for one more use of its own."""


class _Stage(NamedTuple):
    lanes: Lanes | None  # None for those that the stage before has left on
    listing: Listing


class Trampoline:
    """Saves and restores the kernel's state around insertions, and lends them temporaries."""

    def __init__(self, site: PatchSite, group: Sequence[Insertion], uses: Sequence[_Use]) -> None:
        self.site, self._grant, self._group = site, site.setting.grant, group
        self._changed = registers.union(each.changed for each in group)
        self._kept = self._changed | registers.union(each.read for each in group)
        self._clobbered = registers.union(each.clobbered for each in group)
        self._stages: list[_Stage] = []
        self._written = self._busy = 0

        # If a body overwrites the trampoline's own SGPRs, they are saved like the kernel's.
        must_last = len(group) > 1 or self._changed & EXEC
        besides = self._kept | (self._clobbered if must_last else 0)
        singles = [each for each in uses if each != "exec"]
        count = ("exec" in uses) + (len(singles) + 1) // 2
        pairs, self._loan = site.borrow(count, besides, self._clobbered)
        self._borrowed = set_of(*pairs)
        self._own: dict[_Use, Register] = {"exec": pairs.pop()} if "exec" in uses else {}
        self._own |= zip(singles, members(set_of(*pairs)), strict=False)

    @property
    def saved_exec(self) -> Register:
        return self._own_for("exec")

    @property
    def saved_scc(self) -> Register:
        return self._own_for("scc")

    def run(self, listing: Listing, lanes: Lanes | None = "active") -> None:
        """Add code. If it needs the kernel's SCC, call `recall_scc` first."""
        self._stages.append(_Stage(lanes, listing))
        self._written |= effects_of(listing).writes

    def recall_scc(self) -> None:
        if self._written & SCC:
            self.run([restore_scc(self.saved_scc)], None)

    def initial_mode(self) -> Listing:
        """Set MODE as the kernel starts with it, which turns off VSKIP and GPR indexing."""
        return [op("s_setreg_imm32_b32", _WHOLE_MODE, self.site.setting.descriptor.mode)]

    def reserve(self, *reserved: Register) -> None:
        """Keep registers from being lent to this insertion."""
        self._busy |= set_of(*reserved)

    def lend(self, file: str, count: int = 1, lasting: bool = False) -> Register:
        """Lend SGPRs or VGPRs in a row. Unless they are `lasting`, a body may overwrite them.

        The free ones come first, then those that must be saved, and then those that cost occupancy.
        """
        grant = self._grant
        taken = self._busy | self._kept | self._borrowed | grant.pinned
        taken |= self._clobbered if lasting else 0
        file_, granted = (NUMBERED, grant.scalars) if file == "s" else (VGPRS, grant.vectors)
        free = ~self.site.live | self._clobbered | self._written
        even = current_processor().dialect.even_tuples
        for choice in (granted & free, self.site.setting.affordable & free, granted, file_):
            register = first_tuple(file_ & choice & ~taken, count, even)
            may_be_vcc = (file, count, lasting) == ("s", 2, False)
            if not register and may_be_vcc and granted & choice & ~taken & VCC == VCC:
                register = isa.VCC
            if register:
                self.reserve(register)
                grant.claim(set_of(register))
                return register
        cause = f"the inserted code uses so many {file.upper()}GPRs that none is left to it"
        raise Refusal(cause, self.site.pc)

    def load(self, moves: Sequence[Move]) -> Listing:
        return self.site.frame.load(moves, self._address) if moves else []

    def store(self, moves: Sequence[Move]) -> Listing:
        return self.site.frame.store(moves, self._address)

    def listing(self) -> Listing:
        for each in self._group:
            self._busy = 0
            each.emit(self)
        code = self._with_saves()
        effects = effects_of(code)
        needs_the_frame = effects.named & registers.FLAT_SCRATCH and not self._loan.enter
        outermost = self.site.reaching_the_frame() if needs_the_frame else self._loan
        return nested([outermost, *self._flags(effects)], code)

    def _own_for(self, use: _Use) -> Register:
        if use not in self._own:
            raise _Lacking(use)
        return self._own[use]

    def _address(self) -> Register:
        return self._own_for("address")

    def _flags(self, effects: RegisterEffects) -> Iterator[Layer]:
        spoils_scc = effects.writes & self.site.live & SCC & ~self._changed
        if spoils_scc or "scc" in self._own:
            saved = self.saved_scc
            yield Layer([save_scc(saved)], [restore_scc(saved)] if spoils_scc else [])
        if (effects.writes | effects.reads & self.site.setting.graph.effects.writes) & MODE:
            saved = self._own_for("mode")
            yield Layer(
                [op("s_getreg_b32", saved, _WHOLE_MODE), *self.initial_mode()],
                [op("s_setreg_b32", _WHOLE_MODE, saved)],
            )
        if "exec" in self._own:
            yield Layer([scalar_move(self.saved_exec, isa.EXEC)], [])

    def _with_saves(self) -> Listing:
        flags = set_of(*(register for use, register in self._own.items() if use != "address"))
        live = self.site.live & ~self._borrowed | flags
        stages, (enter, leave), lanes = self._stages, Layer([], []), self._written_lanes()
        if saved := self._written & live & ~self._changed & (SCALAR_DATA | VECTORS):
            spare = ~(live | self._written | self._kept | self._borrowed)
            saves = Saves(self.site, saved, spare, self._expendable(), self._address)
            enter, leave = saves.layer()
            lanes = "all" if saves.has_carriers else lanes
        keeps_exec = not self._written & self._changed & EXEC
        if not keeps_exec and effects_of(leave).reads & EXEC:
            stages = [*stages, _Stage(None, [scalar_move(self.saved_exec, isa.EXEC)])]
            keeps_exec = True
        return self._in_their_lanes(
            [_Stage(lanes, enter), *stages, _Stage(lanes, leave)], keeps_exec
        )

    def _written_lanes(self) -> Lanes:
        """Return the lanes in which VGPRs must be saved."""
        is_narrow = all(lanes in ("active", None) for lanes, _ in self._stages)
        return "active" if is_narrow and not self._written & EXEC else "all"

    def _in_their_lanes(self, stages: Sequence[_Stage], keeps_exec: bool) -> Listing:
        """Join the stages, and set EXEC before each that uses it and would find another."""
        code: Listing = []
        current: Lanes | None = "active"
        for lanes, listing in stages:
            effects = effects_of(listing)
            if lanes and lanes != current and effects.named & EXEC:
                code.append(self._turn_on(current := lanes))
            code += listing
            current = None if effects.writes & EXEC else current
        return [*code, self._turn_on("active")] if keeps_exec and current != "active" else code

    def _turn_on(self, lanes: Lanes) -> bytes:
        return scalar_move(isa.EXEC, self.saved_exec if lanes == "active" else _MASKS[lanes])

    def _expendable(self) -> Iterator[Register]:
        yield from members(self._written & VGPRS & ~self._kept & ~self._grant.pinned)
        self._busy = self._written
        while True:
            yield self.lend("v")
