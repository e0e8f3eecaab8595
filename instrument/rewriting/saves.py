"""Chooses where a trampoline keeps the registers that are both live and clobbered.

An SGPR goes to a dead one, or else to a lane of a VGPR, its carrier. A VGPR goes to a dead VGPR, or
else to a dead AGPR, or else to scratch.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice

from gcnsim import isa
from gcnsim.analysis import registers
from gcnsim.analysis.registers import (
    AGPRS,
    VGPRS,
    RegisterSet,
    first_tuple,
    members,
    pairs_in,
    set_of,
)
from gcnsim.isa import Register
from gcnsim.isa.processors import LANES
from instrument.assembler import op
from instrument.assembly import Layer, Listing, scalar_move
from instrument.rewriting.sites import PatchSite


class Saves:
    """The code that saves and restores the `saved` registers.

    `spare` registers are neither live nor touched by the body. If they are too few, carriers are
    taken from `expendable`. `address` gives an SGPR for scratch accesses.
    """

    def __init__(
        self,
        site: PatchSite,
        saved: RegisterSet,
        spare: RegisterSet,
        expendable: Iterator[Register],
        address: Callable[[], Register],
    ) -> None:
        self._site, self._grant, self._address = site, site.setting.grant, address
        self._saved, self._slots = saved, count()
        self._spare = spare & (self._grant.scalars & registers.NUMBERED | self._grant.vectors)

        self._copies = [*self._in_pairs(saved & registers.SCALAR_DATA)]
        scalars = [*members(saved & registers.SCALAR_DATA & ~set_of(*dict(self._copies)))]
        singles = [*zip(scalars, self._take(registers.NUMBERED), strict=False)]
        self._copies += singles
        self._in_lanes = scalars[len(singles) :]
        wanted = max(-(-len(self._in_lanes) // LANES), bool(saved & AGPRS))
        free = [*islice(self._take(VGPRS), wanted)]
        self._exposed = [*islice(expendable, wanted - len(free))]  # the body may overwrite them
        self._carriers = free + self._exposed
        self._saved |= set_of(*self._exposed) & site.live
        self._spare &= ~set_of(*self._exposed)

    @property
    def has_carriers(self) -> bool:
        return bool(self._in_lanes)

    def layer(self) -> Layer:
        layers = [*self._layers()]
        return Layer(
            [part for each in layers for part in each.enter],
            [part for each in reversed(layers) for part in each.leave],
        )

    def _layers(self) -> Iterator[Layer]:
        # On gfx9, writing half of VCC leaves VCCZ as it was.
        if self._saved & registers.VCC and isa.VCC not in dict(self._copies):
            yield Layer([], [op("s_mov_b64", isa.VCC, isa.VCC)])
        yield self._evicted([*members(self._saved & VGPRS)])
        for agpr in members(self._saved & AGPRS):
            yield self._through_a_carrier(agpr)
        for register, home in self._copies:
            yield Layer([scalar_move(home, register)], [scalar_move(register, home)])
        for number, register in enumerate(self._in_lanes):
            carrier, lane = self._carriers[number // LANES], number % LANES
            landing = self._address() if register == isa.M0 else register  # only the SALU writes M0
            back: Listing = [op("v_readlane_b32", landing, carrier, lane)]
            if landing != register:
                back.append(scalar_move(register, landing))
            yield Layer([op("v_writelane_b32", carrier, register, lane)], back)
        if self._in_lanes:
            yield self._evicted(self._exposed)

    def _in_pairs(self, scalars: RegisterSet) -> Iterator[tuple[Register, Register]]:
        for pair in pairs_in(scalars):
            if home := first_tuple(self._spare & registers.NUMBERED, 2):
                self._spare &= ~set_of(home)
                self._grant.claim(set_of(home))
                yield pair, home

    def _take(self, files: RegisterSet) -> Iterator[Register]:
        while register := next(members(self._spare & files), None):
            self._spare &= ~set_of(register)
            self._grant.claim(set_of(register))
            yield register

    def _through_a_carrier(self, agpr: Register) -> Layer:
        carrier = self._carriers[0]
        enter, leave = self._evicted([carrier])
        return Layer(
            [op("v_accvgpr_read_b32", carrier, agpr), *enter],
            [*leave, op("v_accvgpr_write_b32", agpr, carrier)],
        )

    def _evicted(self, vgprs: Sequence[Register]) -> Layer:
        enter: Listing = []
        leave: Listing = []
        homes = [*zip(vgprs, self._take(VGPRS | AGPRS), strict=False)]
        for register, home in homes:
            is_agpr = home.file == "a"
            enter.append(op("v_accvgpr_write_b32" if is_agpr else "v_mov_b32", home, register))
            leave.append(op("v_accvgpr_read_b32" if is_agpr else "v_mov_b32", register, home))
        if spilled := vgprs[len(homes) :]:
            frame = self._site.frame
            moves = [(register, frame.slot(next(self._slots))) for register in spilled]
            enter += frame.store(moves, self._address)
            leave = [*frame.load(moves, self._address), *leave]
        return Layer(enter, leave)
