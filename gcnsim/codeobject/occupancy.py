"""How many waves and workgroups of a kernel fit a compute unit at once."""

from dataclasses import dataclass
from math import ceil
from typing import Literal

from gcnsim.codeobject.descriptor import Descriptor
from gcnsim.codeobject.region import align_up
from gcnsim.codeobject.target import Target
from gcnsim.errors import CodeObjectError
from gcnsim.isa.hardware import LANES, LDS_GRANULE, LDS_SIZE, SIMDS, WAVES_PER_SIMD

Limiter = Literal["wave slots", "VGPRs", "SGPRs", "LDS", "barriers", "scratch"]


@dataclass(frozen=True)
class Occupancy:
    waves_per_simd: int  # on the fullest SIMD
    workgroups_per_cu: int
    limiter: Limiter


@dataclass(frozen=True)
class _ComputeUnit:
    """Wave slots and registers are counted for one SIMD."""

    wave_slots: int = WAVES_PER_SIMD
    vgprs: int = 256
    sgprs: int = 800
    barriers: int = 16


_COMPUTE_UNITS = {
    **dict.fromkeys(("gfx700", "gfx701", "gfx702", "gfx703", "gfx704"), _ComputeUnit(sgprs=512)),
    **dict.fromkeys(("gfx801", "gfx803", "gfx900", "gfx902", "gfx904"), _ComputeUnit()),
    **dict.fromkeys(("gfx906", "gfx908", "gfx909", "gfx90c"), _ComputeUnit()),
    **dict.fromkeys(("gfx90a", "gfx940", "gfx941", "gfx942"), _ComputeUnit(8, vgprs=512)),
}


def occupancy(
    target: Target, descriptor: Descriptor, workgroup_size: int, dynamic_lds: int = 0
) -> Occupancy | None:
    """None for a processor whose compute unit is not in the table."""
    if workgroup_size < 1:
        raise CodeObjectError(f"a workgroup of {workgroup_size} work-items has no occupancy")
    unit = _COMPUTE_UNITS.get(target.processor)
    if unit is None:
        return None
    waves = ceil(workgroup_size / LANES)
    workgroups: dict[Limiter, int] = {
        "wave slots": unit.wave_slots * SIMDS // waves,
        "VGPRs": unit.vgprs // descriptor.vgpr_grant * SIMDS // waves,
        "SGPRs": unit.sgprs // descriptor.sgpr_grant * SIMDS // waves,
    }
    if lds := align_up(descriptor.lds_size + dynamic_lds, LDS_GRANULE):
        workgroups["LDS"] = LDS_SIZE // lds
    if waves > 1:
        workgroups["barriers"] = unit.barriers
    limiter = min(workgroups, key=workgroups.__getitem__)
    return Occupancy(ceil(workgroups[limiter] * waves / SIMDS), workgroups[limiter], limiter)
