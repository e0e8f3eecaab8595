"""How much LDS and scratch a workgroup gets, and how many workgroups the device holds at once."""

import math
from dataclasses import replace

from gcnsim.codeobject import KernelInfo, Occupancy, occupancy
from gcnsim.device.geometry import Geometry
from gcnsim.engine.resources import Resources
from gcnsim.errors import LaunchError
from gcnsim.isa.processors import LANES, processor_named
from gcnsim.isa.processors.description import ComputeUnit

MOST_SCRATCH = 131_056  # bytes a lane: a wave has at most 8191 KiB
DEFAULT_STACK = 1024  # bytes a lane: HIP's hipLimitStackSize, unless the host raises it
_SCRATCH_GRANULE = 1024 // LANES
_ALL_SCRATCH = 1 << 32  # a wave's offset has 32 bits


def resources_for(
    kernel: KernelInfo, geometry: Geometry, lds: int, stack: int | None, units: int
) -> Resources:
    """Work out a launch's resources on a chip of `units` compute units."""
    descriptor, items = kernel.descriptor, math.prod(geometry.block)
    unit = processor_named(descriptor.target.processor).compute_unit
    if lds > unit.lds_size:
        raise LaunchError(
            f"{kernel.name} needs {lds:,} bytes of LDS, and there are {unit.lds_size:,}"
        )
    if stack is None:
        stack = DEFAULT_STACK if descriptor.dynamic_stack else 0
    frame = max(descriptor.scratch_size, stack)  # as in ROCm, the stack includes the fixed part
    if frame > MOST_SCRATCH:
        raise LaunchError(
            f"{kernel.name} needs {frame:,} bytes of scratch a lane,"
            f" and the limit is {MOST_SCRATCH:,}"
        )
    fit = occupancy(descriptor, items, lds - descriptor.lds_size)
    assert fit is not None
    if not fit.workgroups_per_cu:
        raise LaunchError(
            f"a block of {items} work-items of {kernel.name} does not fit a compute unit:"
            f" it needs too many {fit.limiter}"
        )
    frame += -frame % _SCRATCH_GRANULE
    waves = -(-items // LANES)
    room = _within_scratch(units * fit.workgroups_per_cu, frame, waves)
    if (per_unit := -(-room // units)) < fit.workgroups_per_cu:
        fit = Occupancy(-(-per_unit * waves // unit.simds), per_unit, "scratch")
    return Resources(
        requested_lds=lds,
        lds_size=lds + -lds % unit.lds_granule,
        frame_size=frame,
        frame_stride=frame,
        dynamic_stack=descriptor.dynamic_stack,
        waves_per_group=waves,
        resident_groups=min(room, math.prod(geometry.groups)),
        occupancy=fit,
    )


def at_full_occupancy(
    resources: Resources, unit: ComputeUnit, geometry: Geometry, units: int
) -> Resources:
    """Return the resources of a launch whose registers and LDS limited nothing."""
    waves = resources.waves_per_group
    per_unit = unit.wave_slots * unit.simds // waves
    per_unit = min(per_unit, unit.barriers) if waves > 1 else per_unit
    room = _within_scratch(units * per_unit, resources.frame_size, waves)
    return replace(resources, resident_groups=min(room, math.prod(geometry.groups)))


def _within_scratch(workgroups: int, frame: int, waves: int) -> int:
    """Limit a number of workgroups to those whose scratch the device can hold at once."""
    return min(workgroups, _ALL_SCRATCH // max(frame * waves * LANES, 1))
