"""Chooses where a trampoline keeps the registers that are both live and clobbered.

An SGPR goes to a dead one, or else to a lane of a VGPR, its carrier. A VGPR goes to a dead VGPR, or
else to a dead AGPR, or else to scratch. All lanes are on, so that inactive ones are saved too.
"""

from collections.abc import Iterator, Sequence
from itertools import count, islice

from gcnsim import isa
from gcnsim.analysis import registers
from gcnsim.analysis.registers import AGPRS, VGPRS, RegisterSet, members, set_of
from gcnsim.isa import Register
from gcnsim.isa.processors import LANES
from instrument.assembly import SETTLE, TWO_WAIT_STATES, WAIT_FOR_ALL, Layer, Listing, op
from instrument.rewriting.sites import PatchSite


class Saves:
    """The code that saves and restores the `saved` registers.

    `spare` registers are neither live nor touched by the body. If they are too few, carriers are
    taken from `expendable`. `address` is an SGPR for scratch accesses.
    """

    def __init__(
        self,
        site: PatchSite,
        saved: RegisterSet,
        spare: RegisterSet,
        expendable: Iterator[Register],
        address: Register,
    ) -> None:
        self._site, self._grant, self._address = site, site.setting.grant, address
        self._saved, self._slots = saved, count()
        self._spare = spare & (self._grant.scalars & registers.NUMBERED | self._grant.vectors)

        scalars = [*members(saved & registers.SCALAR_DATA)]
        self._copies = [*zip(scalars, self._take(registers.NUMBERED), strict=False)]
        self._in_lanes = scalars[len(self._copies) :]
        wanted = max(-(-len(self._in_lanes) // LANES), bool(saved & AGPRS))
        free = [*islice(self._take(VGPRS), wanted)]
        self._exposed = [*islice(expendable, wanted - len(free))]  # the body may overwrite them
        self._carriers = free + self._exposed
        self._saved |= set_of(*self._exposed) & site.live
        self._spare &= ~set_of(*self._exposed)

    def layers(self) -> Iterator[Layer]:
        if self._saved & registers.VCC:  # on gfx9, writing half of VCC leaves VCCZ as it was
            yield Layer([], [op("s_mov_b64", isa.VCC, isa.VCC)])
        yield self._evicted([*members(self._saved & VGPRS)])
        for agpr in members(self._saved & AGPRS):
            yield self._through_a_carrier(agpr)
        for register, home in self._copies:
            yield Layer([op("s_mov_b32", home, register)], [op("s_mov_b32", register, home)])
        for number, register in enumerate(self._in_lanes):
            carrier, lane = self._carriers[number // LANES], number % LANES
            landing = self._address if register == isa.M0 else register  # the VALU cannot write M0
            back: Listing = [op("v_readlane_b32", landing, carrier, lane)]
            if landing != register:
                back += [*SETTLE, op("s_mov_b32", register, landing)]
            yield Layer([op("v_writelane_b32", carrier, register, lane)], back)
        if self._in_lanes:
            yield self._evicted(self._exposed)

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
            [*leave, TWO_WAIT_STATES, op("v_accvgpr_write_b32", agpr, carrier)],
        )

    def _evicted(self, vgprs: Sequence[Register]) -> Layer:
        if not vgprs:
            return Layer([], [])
        enter: Listing = [TWO_WAIT_STATES]  # before an AGPR or memory takes what the VALU wrote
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
            leave = [*frame.load(moves, self._address), *leave, WAIT_FOR_ALL]
        return Layer(enter, leave)
