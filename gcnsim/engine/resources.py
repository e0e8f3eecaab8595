"""The share of the device that a dispatch has."""

from dataclasses import dataclass

from gcnsim.codeobject import Occupancy
from gcnsim.engine.raw_memory import CACHE_LINE
from gcnsim.isa.processors import LANES


@dataclass(frozen=True, kw_only=True)
class Resources:
    """The LDS, scratch and resident workgroups that a dispatch has."""

    requested_lds: int
    lds_size: int  # as allocated
    frame_size: int  # scratch bytes a lane
    frame_stride: int  # the device addresses that those take up
    dynamic_stack: bool  # whether the kernel leaves the frame's size to the launch
    waves_per_group: int
    resident_groups: int  # as many as the device holds at once
    occupancy: Occupancy

    @property
    def resident_waves(self) -> int:
        return self.resident_groups * self.waves_per_group

    @property
    def frames(self) -> int:
        return self.resident_waves if self.frame_size else 0

    @property
    def scratch_size(self) -> int:
        """The span of device addresses that the scratch of all resident waves takes up."""
        return self.resident_waves * LANES * self.frame_stride

    @property
    def frame_pitch(self) -> int:
        """The host bytes from one lane's scratch to the next.

        It is an odd number of cache lines, so that lanes' copies of a variable share no cache set.
        """
        return (self.frame_size // CACHE_LINE + 1 | 1) * CACHE_LINE
