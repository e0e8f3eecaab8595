"""The figures of a timed launch from which its bottleneck and its causes are found."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, cast

from gcnsim.api.module import Kernel
from gcnsim.codeobject.names import short_name
from gcnsim.device.run import Run
from gcnsim.isa import Instruction, decode
from gcnsim.isa.processors import LANES, processor_named
from gcnsim.profile.figures import wave_time
from gcnsim.profile.listing import ListingEntry
from gcnsim.timing import Timing
from gcnsim.timing.results import total_cost

if TYPE_CHECKING:
    from gcnsim.device.launch import Launch

_LEVEL = 0.95  # of the largest share, from which another is level with it


def _largest(shares: Mapping[str, float]) -> list[str]:
    ranked = sorted(shares, key=shares.__getitem__, reverse=True)
    return [name for name in ranked if shares[name] >= _LEVEL * shares[ranked[0]]]


def is_atomic(instruction: Instruction) -> bool:
    return bool(instruction.access and instruction.access.kind == "atomic")


class Evidence:
    """The figures that the rules test. Shares count from the first wave's start."""

    def __init__(
        self, kernel: Kernel, run: Run, launch: "Launch", listing: Sequence[ListingEntry]
    ) -> None:
        timing, cycles = cast(Timing, run.timing), cast(int, run.cycles)
        self._kernel, self._listing = kernel, listing
        geometry, self._lds = launch.geometry, launch.resources.requested_lds
        self.simds = processor_named(kernel.target.processor).compute_unit.simds  # in each unit
        self.timing, self.cycles, self.total = timing, cycles, total_cost(listing)
        self.workgroups, items = math.prod(geometry.groups), math.prod(geometry.block)
        self.filled = items / (items + -items % LANES)  # of the lanes of a workgroup's waves
        self.running = cycles - min(wave.start for wave in timing.waves)
        self.busy = {
            unit: min(share * cycles / self.running, 1)
            for unit, share in timing.utilisation.items()
        }
        self.waits = wave_time(timing)
        self.busiest, self.longest = _largest(self.busy), _largest(self.waits)
        self.units = int(timing.machine.parameters["chip.compute_units"])
        self.waves = timing.counters["SQ_WAVES"]
        self.room = self.units * timing.occupancy.workgroups_per_cu  # workgroups that fit the chip
        self.resident_waves = self.waves // self.workgroups * min(self.workgroups, self.room)

    @cached_property
    def executed(self) -> list[tuple[ListingEntry, Instruction]]:
        image, fetch = self._kernel.image, self._kernel.module.images.fetch
        target, ran = self._kernel.target.processor, (e for e in self._listing if e.executions)
        return [(entry, decode(fetch(image.base + entry.pc), target=target)) for entry in ran]

    @property
    def has_spills(self) -> bool:
        return bool(self._kernel.info.metadata.get(".vgpr_spill_count"))

    def use_of(self, limiter: str) -> str:
        """Say how much of a resource the kernel takes."""
        descriptor = self._kernel.info.descriptor
        if limiter != "LDS":
            return (
                f"{descriptor.vgpr_grant if limiter == 'VGPRs' else descriptor.sgpr_grant} a wave"
            )
        return f"{self._lds:,} bytes a workgroup"

    def place_of(self, entry: ListingEntry) -> str:
        symbol, plus, offset = self._kernel.code.locate(entry.pc).partition("+")
        return entry.source or short_name(symbol) + plus + offset
