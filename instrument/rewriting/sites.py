"""The places at which code is inserted, and how SGPRs are borrowed there."""

from dataclasses import dataclass

from gcnsim import isa
from gcnsim.analysis import registers
from gcnsim.analysis.call_graph import CallGraph
from gcnsim.analysis.errors import Refusal
from gcnsim.analysis.liveness import Liveness
from gcnsim.analysis.registers import RegisterSet, set_of
from gcnsim.isa import Register
from instrument.assembly import WAIT_FOR_ALL, WAIT_FOR_SCALARS, DataLabel, Layer, add_to
from instrument.rewriting.frame import NeedsFrame, ScratchFrame
from instrument.rewriting.grants import Grant


@dataclass(frozen=True)
class KernelSetting:
    """The state that all patch sites of one kernel share."""

    graph: CallGraph
    grant: Grant
    frame: ScratchFrame | None
    liveness: Liveness
    initial_mode: int  # MODE as the kernel starts
    missed_calls: DataLabel  # counts the calls that reach a function that has no copy


@dataclass(frozen=True)
class PatchSite:
    """A place at which code is inserted, with the registers that are live there."""

    pc: int
    live: RegisterSet
    setting: KernelSetting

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
        self, count: int, besides: RegisterSet = 0, clobbered: RegisterSet = 0, vector: bool = False
    ) -> tuple[list[Register], Layer]:
        """Borrow aligned SGPR pairs. If too few are dead, the layer parks live ones in scratch.

        The layer first waits for loads, since one may be on its way to a borrowed register.
        """
        pairs = self.dead_pairs(count, besides, clobbered)
        wait = WAIT_FOR_ALL if vector else WAIT_FOR_SCALARS
        if len(pairs) == count and not (vector and self.setting.frame):
            return sorted(pairs), Layer([wait], [])

        frame, keep_scc = self.frame, self.scc_is_live
        others = registers.NUMBERED & ~besides & ~set_of(*pairs)
        taken = self.setting.grant.lend_pairs(count - len(pairs), others & ~clobbered, others)
        if len(pairs) + len(taken) < count:
            raise Refusal("the inserted code reads so many SGPRs that none is left to it", self.pc)
        return sorted(pairs + taken), Layer(
            [
                wait,
                *add_to(isa.FLAT_SCRATCH, -frame.displacement, keep_scc),
                *(frame.park(taken, keep_scc) if taken else []),
            ],
            [
                *(frame.unpark(taken, keep_scc) if taken else []),
                *add_to(isa.FLAT_SCRATCH, frame.displacement, keep_scc),
            ],
        )
