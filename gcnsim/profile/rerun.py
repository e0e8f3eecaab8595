"""Run a profiled launch again, from the same memory and caches, without some of its costs."""

import copy
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from gcnsim.device.checking import checking_of
from gcnsim.device.device import Device
from gcnsim.device.launch import Launch
from gcnsim.device.resources import at_full_occupancy
from gcnsim.device.running import RunningDispatch
from gcnsim.errors import KernelFault
from gcnsim.profile.suspects import SuspectedFault


class Rerun:
    """A copy of all that a launch starts from. Make it before the launch runs."""

    def __init__(self, launch: Launch, device: Device) -> None:
        assert launch.machine
        self.launch = replace(launch, checking=checking_of({"check": False}))
        self._machine = copy.copy(launch.machine) if device.is_fork else launch.machine.fork()
        self._device = None
        buffers = launch.arguments.buffers.values()
        # The host would notice a second run, or would not answer it.
        if not launch.services and not device.memory_for(buffers).pinned:
            # Warm caches hold the kernel's arguments only if those stay where they were.
            shape = launch.geometry, launch.resources, len(launch.arguments.kernarg)
            abi = device.translations(launch.kernel).abi(*shape)
            self._device = device.fork(buffers, device.runtime_addresses or abi.addresses)

    def cycles_without(self, suspects: Collection[SuspectedFault]) -> int | None:
        """Return None if the launch cannot be repeated, or faults when its waves change order."""
        if not self._device:
            return None
        launch, waivers = self.launch, defaultdict[int, int](int)
        resources = launch.resources
        for suspect in suspects:
            for pc, waiver in suspect.waivers:
                waivers[launch.kernel.image.base + pc] |= waiver
            if not suspect.waivers:
                unit = launch.config.processor.compute_unit
                resources = at_full_occupancy(
                    resources, unit, launch.geometry, launch.compute_units
                )
        launch = replace(launch, waivers=dict(waivers), resources=resources)
        try:
            running = RunningDispatch(self._device.fork(), launch)
            return running.run_timed(self._machine.fork()).cycles
        except KernelFault:
            return None
