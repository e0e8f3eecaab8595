"""Works out how many waves and workgroups of a kernel fit a compute unit at once."""

from dataclasses import dataclass
from math import ceil
from typing import Literal

from gcnsim.codeobject.descriptor import Descriptor
from gcnsim.codeobject.region import align_up
from gcnsim.errors import CodeObjectError
from gcnsim.isa.processors import LANES

Limiter = Literal["wave slots", "VGPRs", "SGPRs", "LDS", "barriers", "scratch"]


@dataclass(frozen=True)
class Occupancy:
    """How much of a kernel a compute unit holds at once, and which resource limits that."""

    waves_per_simd: int  # on the fullest SIMD
    workgroups_per_cu: int
    limiter: Limiter


def occupancy(
    descriptor: Descriptor, workgroup_size: int, dynamic_lds: int = 0
) -> Occupancy | None:
    """Return a kernel's occupancy, or None if its processor's compute unit is not known."""
    if workgroup_size < 1:
        raise CodeObjectError(f"a workgroup of {workgroup_size} work-items has no occupancy")
    processor = descriptor.target.info
    unit = processor.compute_unit if processor else None
    if unit is None:
        return None
    waves = ceil(workgroup_size / LANES)
    workgroups: dict[Limiter, int] = {
        "wave slots": unit.wave_slots * unit.simds // waves,
        "VGPRs": unit.vgprs // descriptor.vgpr_grant * unit.simds // waves,
        "SGPRs": unit.sgprs // descriptor.sgpr_grant * unit.simds // waves,
    }
    if lds := align_up(descriptor.lds_size + dynamic_lds, unit.lds_granule):
        workgroups["LDS"] = unit.lds_size // lds
    if waves > 1:
        workgroups["barriers"] = unit.barriers
    limiter = min(workgroups, key=workgroups.__getitem__)
    return Occupancy(ceil(workgroups[limiter] * waves / unit.simds), workgroups[limiter], limiter)
