"""Measures the registers, scratch and occupancy of a kernel, to show what instrumenting costs."""

from dataclasses import dataclass

from gcnsim.codeobject import Descriptor, KernelInfo, occupancy


@dataclass(frozen=True)
class Footprint:
    """The resources that a kernel is granted, and the occupancy that they allow."""

    sgprs: int
    vgprs: int
    scratch: int  # bytes a lane, without any dynamic stack
    occupancy: int  # waves a SIMD, in workgroups of the required size, or else of up to 256


def footprint_of(kernel: KernelInfo, descriptor: Descriptor) -> Footprint:
    fit = occupancy(descriptor, kernel.usual_workgroup_size)
    assert fit is not None
    grants = descriptor.sgpr_grant, descriptor.vgpr_grant
    return Footprint(*grants, descriptor.scratch_size, fit.waves_per_simd)
