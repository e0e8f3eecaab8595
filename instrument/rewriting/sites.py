"""The places at which code is inserted, and how SGPRs are borrowed there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gcnsim import isa
from gcnsim.analysis import registers
from gcnsim.analysis.call_graph import CallGraph
from gcnsim.analysis.errors import Refusal
from gcnsim.analysis.liveness import Liveness
from gcnsim.analysis.registers import RegisterSet, set_of
from gcnsim.codeobject import Descriptor
from gcnsim.isa import Register
from instrument.assembler import op
from instrument.assembly import DataLabel, Layer, add_to
from instrument.rewriting.frame import FIRST_PARKING_LANE, NeedsFrame, ScratchFrame
from instrument.rewriting.grants import Grant


@dataclass(frozen=True)
class KernelSetting:
    """The state that all patch sites of one kernel share."""

    graph: CallGraph
    grant: Grant
    frame: ScratchFrame | None
    parking: Register | None  # a pinned VGPR whose lanes take parked SGPRs in the frame's stead
    liveness: Liveness
    descriptor: Descriptor  # the kernel's, as it was
    missed_calls: DataLabel  # counts the calls that reach a function that has no copy
    affordable: RegisterSet  # the registers that the grant can take in at no cost in occupancy
    wave_variables: Mapping[int, Register]  # those that have a pair of SGPRs, by number


@dataclass(frozen=True)
class PatchSite:
    """A place at which code is inserted, with the registers that are live there."""

    pc: int
    live: RegisterSet
    setting: KernelSetting
    parked: int = 0  # the pairs of SGPRs that code around this site may have parked

    @property
    def scc_is_live(self) -> bool:
        return bool(self.live & registers.SCC)

    @property
    def frame(self) -> ScratchFrame:
        if self.setting.frame is None:
            raise NeedsFrame
        return self.setting.frame

    def dead_pairs(
        self, count: int, besides: RegisterSet = 0, clobbered: RegisterSet = 0
    ) -> list[Register]:
        """Find up to `count` dead SGPR pairs. The grant rises only when it has none left."""
        grant, dead = self.setting.grant, ~self.live & ~besides
        granted = grant.scalars & dead
        return grant.lend_pairs(count, granted & ~clobbered, granted, dead & ~clobbered, dead)

    def borrow(
        self, count: int, besides: RegisterSet = 0, clobbered: RegisterSet = 0
    ) -> tuple[list[Register], Layer]:
        """Borrow aligned SGPR pairs. If too few are dead, the layer parks live ones."""
        pairs = self.dead_pairs(count, besides, clobbered) if count else []
        if len(pairs) == count:
            return sorted(pairs), Layer([], [])

        others = registers.NUMBERED & ~besides & ~set_of(*pairs)
        taken = self.setting.grant.lend_pairs(count - len(pairs), others & ~clobbered, others)
        if len(pairs) + len(taken) < count:
            raise Refusal("the inserted code reads so many SGPRs that none is left to it", self.pc)
        return sorted(pairs + taken), self._parking(taken)

    def _parking(self, pairs: Sequence[Register]) -> Layer:
        if vgpr := self.setting.parking:
            dwords = (dword for pair in pairs for dword in pair.dwords())
            lanes = [*enumerate(dwords, FIRST_PARKING_LANE + 2 * self.parked)]
            return Layer(
                [op("v_writelane_b32", vgpr, dword, lane) for lane, dword in lanes],
                [op("v_readlane_b32", dword, vgpr, lane) for lane, dword in lanes],
            )
        park, unpark = self.frame.parking(pairs, self.parked, self.scc_is_live)
        enter, leave = Layer([], []) if self.parked else self.reaching_the_frame()
        return Layer(enter + park, unpark + leave)

    def reaching_the_frame(self) -> Layer:
        """Lower FLAT_SCRATCH for a while, if the frame lies below the kernel's own scratch."""
        displacement = frame.displacement if (frame := self.setting.frame) else 0
        moves = (
            add_to(isa.FLAT_SCRATCH, by, self.scc_is_live) for by in (-displacement, displacement)
        )
        return Layer(*moves)
