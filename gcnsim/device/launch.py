"""The description of a launch: a loaded kernel, its arguments as bytes, and its settings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numba

from gcnsim.check.context import Origin
from gcnsim.check.races.touches import TouchTable
from gcnsim.device.checking import Checking, checking_of
from gcnsim.device.device import Device
from gcnsim.device.geometry import Geometry, geometry_of
from gcnsim.device.hostcall.services import Service, user_services
from gcnsim.device.ignoring import require_lines
from gcnsim.device.loader import LoadedKernel
from gcnsim.device.memory.buffers import KernelArguments
from gcnsim.device.options import LaunchOptions, host_timeout_of, optional_number, ulp_of
from gcnsim.device.reports.places import Places
from gcnsim.device.reports.variables import VariableNames
from gcnsim.engine.emitter import WaveConfig
from gcnsim.engine.peers import ALONE, Peers
from gcnsim.engine.resources import Resources
from gcnsim.errors import LaunchError
from gcnsim.isa.processors import processor_named
from gcnsim.timing.machine import Machine, require_model
from gcnsim.timing.waivers import Waivers


@dataclass(frozen=True, kw_only=True)
class Launch:
    """A launch that has been found valid. It can be run any number of times."""

    kernel: LoadedKernel
    arguments: KernelArguments
    geometry: Geometry
    resources: Resources
    config: WaveConfig
    places: Places
    checking: Checking
    services: Mapping[int, Service] = field(repr=False)
    machine: Machine | None  # if it is timed
    compute_units: int  # which decide how many workgroups are resident, timed or not
    is_sampled: bool
    counts_instructions: bool
    threads: int
    max_instructions: int | None
    host_timeout: float
    waivers: Waivers = field(default_factory=dict)  # costs that a profile asks to leave out
    scratch_skew: int = 0  # bytes by which lockstep moves all scratch up
    origin: Origin | None = None  # which lockstep tells the second kernel's checks
    peers: Peers = ALONE  # the rest of a whole program
    touches: TouchTable | None = None  # in which the check for races also records what is touched


def describe_launch(
    device: Device, kernel: LoadedKernel, arguments: KernelArguments, options: LaunchOptions
) -> Launch:
    """Validate a launch. Whatever can be refused is refused here, before anything runs."""
    checking, geometry = checking_of(options), geometry_of(options, kernel.info)
    require_lines(checking.ignores, kernel.image.reachable_code())
    timing, stack = options.get("timing"), optional_number(options, "stack", 0)
    processor, cache = processor_named(kernel.target.processor), device.translations(kernel)
    machine = timing if isinstance(timing, Machine) else None
    if timing:
        require_model(processor, machine)
    if processor.default_machine and not machine:
        machine = device.machine_named(processor.default_machine)
    units = int(machine.parameters["chip.compute_units"]) if machine else processor.compute_units
    cores = int(numba.config.NUMBA_DEFAULT_NUM_THREADS)
    resources = cache.resources(geometry, arguments.lds_size, stack, units)
    is_cooperative = bool(options.get("cooperative"))
    if is_cooperative and resources.resident_groups < math.prod(geometry.groups):
        raise LaunchError(
            f"a cooperative launch of {kernel.info.name} has at most"
            f" {resources.resident_groups:,} workgroups, which is all that are resident at once"
        )
    variables = VariableNames(kernel, arguments.buffers, arguments.lds_size)
    return Launch(
        kernel=kernel,
        arguments=arguments,
        geometry=geometry,
        resources=resources,
        config=cache.config(ulp_of(options), is_cooperative),
        places=Places(device.images, geometry.groups, variables),
        checking=checking,
        services=user_services(options.get("services")),
        machine=machine if timing else None,
        compute_units=units,
        is_sampled=bool(options.get("sample")),
        counts_instructions=bool(options.get("count")),
        threads=1 if is_cooperative else optional_number(options, "threads", 1) or cores,
        max_instructions=optional_number(options, "max_instructions", 1),
        host_timeout=host_timeout_of(options),
    )
