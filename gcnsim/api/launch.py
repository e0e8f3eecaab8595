"""One launch, from the user's arguments to a `Run` or a `KernelFault`."""

import contextlib
import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numba

from gcnsim import isa
from gcnsim.api.arguments import pack
from gcnsim.check.log import Log
from gcnsim.codeobject.names import short_name
from gcnsim.device.abi import Abi
from gcnsim.device.checking import checking_of
from gcnsim.device.counts import Tally
from gcnsim.device.geometry import geometry_of
from gcnsim.device.globals import Globals
from gcnsim.device.hostcall import (
    Host,
    HostLogs,
    Report,
    allocator_variables_restored,
    execute,
    heap_of,
    user_services,
)
from gcnsim.device.memory.buffers import Addresses, Memory, exposed_buffers, private_copies
from gcnsim.device.options import LaunchOptions, optional_number, ulp_of, validate
from gcnsim.device.reports.findings import Findings, findings_in
from gcnsim.device.reports.places import Places
from gcnsim.device.resources import WAVE_SLOTS
from gcnsim.device.run import CheckError, Run
from gcnsim.device.setups import Setup, context_of
from gcnsim.engine.execute.dispatch import GROUP_BUDGET, UNLIMITED, Dispatch, Schedule
from gcnsim.engine.execute.execution import Execution
from gcnsim.engine.float_environment import float_environment
from gcnsim.engine.observer import Observer, WaveSpace
from gcnsim.errors import KernelFault, LaunchError
from gcnsim.isa.hardware import LANES
from gcnsim.timing import Machine

if TYPE_CHECKING:
    from gcnsim.api.module import Kernel
    from gcnsim.timing.observer import IssueHooks

_SCHEDULE = Schedule()


class Launch:
    """Whatever can be refused is refused here, before `run`.

    An `isolated` launch works on copies of all memory, and `buffers` then holds the copies of the
    user's arrays. Given `heap_from`, it finds the heap of that kernel's module in place of its own.
    """

    def __init__(
        self,
        kernel: "Kernel",
        arguments: Sequence[Any],
        options: LaunchOptions,
        isolated: bool = False,
        heap_from: "Kernel | None" = None,
        addresses: Addresses | None = None,
    ) -> None:
        validate(options)
        self._kernel, self.info, self._options = kernel, kernel.info, options
        self._isolated, self._addresses = isolated, addresses
        self.checking = checking_of(options)
        self.target = target = kernel.target
        self.descriptor = descriptor = self.info.descriptor
        if target.processor not in isa.TARGETS:
            runnable = ", ".join(isa.TARGETS)
            raise LaunchError(
                f"{kernel.name} is for {target.processor}; only {runnable} code can run"
            )
        self._kept = kernel._kept
        self._threads = optional_number(options, "threads", 1) or (1 if isolated else _cores())
        self._max_instructions = optional_number(options, "max_instructions", 1)
        self.services = user_services(options.get("services"))
        self.geometry = geometry_of(options, self.info)
        shared, stack = (optional_number(options, name, 0) for name in ("shared", "stack"))
        with float_environment():
            self._arguments = pack(self.info, arguments, descriptor.lds_size + (shared or 0))
        timing = options.get("timing")
        self._machine = timing if isinstance(timing, Machine) else kernel.module._machine
        units = int(self._machine.parameters["chip.compute_units"])
        self._wave_slots = units * WAVE_SLOTS
        self.resources = self._kept.resources(self.geometry, self._arguments.lds_size, stack, units)
        self.config = (
            replace(self._kept.config, ulp=ulp) if (ulp := ulp_of(options)) else self._kept.config
        )
        self.space = WaveSpace(self.config)
        self._scratch_skew = 0

        self.images = kernel.module.images
        self.image = kernel._load(options)
        self.places = Places(self.images, self.geometry.groups)
        self.checking.require_lines(self.image.reachable_code())
        segments = [buffer for image in self.images.loaded for buffer in image.buffers()]
        passed = [*self._arguments.buffers.values()]
        buffers = [*passed, *exposed_buffers(passed), *segments]
        buffers = private_copies(buffers) if isolated else buffers
        self.buffers = buffers[: len(buffers) - len(segments)]
        self._reachable, self.memory = buffers, Memory(buffers)
        heap = heap_of((heap_from or kernel).module.images)
        self._heap = heap.private_copy() if isolated else heap
        self._heap.attach(self.memory)

    def replica(self) -> "Launch":
        """Of an isolated launch that is never prepared: the same, on copies of its memory."""
        twin, buffers = copy.copy(self), private_copies(self._reachable)
        twin.buffers, twin.memory = buffers[: len(self.buffers)], Memory(buffers)
        twin.space, twin._heap = WaveSpace(self.config), self._heap.private_copy()
        twin._heap.attach(twin.memory)
        return twin

    def run(self) -> Run:
        run = self._run_timed() if self._options.get("timing") else self.run_untimed(_SCHEDULE)
        if run.findings and self.checking.raises:
            raise CheckError(run, short_name(self._kernel.name))
        return run

    def run_untimed(
        self, schedule: Schedule, *observers: Observer, derived_budget: int | None = None
    ) -> Run:
        dispatch = self.prepare(schedule, *observers, derived_budget=derived_budget)
        execution = self._setup.execution_for(dispatch)
        try:
            run = self.complete(execution)
        except KernelFault:
            if not self._setup.context:  # whose checks would be left in the middle of a workgroup
                self._kept.give_back(self._setup)
            raise
        self._setup.keep(execution)
        self._kept.give_back(self._setup)
        return run

    @float_environment()
    def _run_timed(self) -> Run:
        # Only a timed launch pays for importing the model.
        from gcnsim.timing.execution import TimedExecution
        from gcnsim.timing.observer import IssueHooks

        # An isolated launch leaves the caches as they are, and starts with empty ones.
        machine = copy.copy(self._machine) if self._isolated else self._machine
        dispatch = replace(self.prepare(_SCHEDULE, hooks=IssueHooks(machine.parameters)), threads=1)
        assert self._setup.hooks
        execution = TimedExecution(dispatch, machine, self._setup.hooks)
        run = self.complete(execution)
        timing = execution.timing(range(self.image.base, self.image.base + self.image.memory.size))
        self._kept.give_back(self._setup)
        return replace(run, cycles=execution.cycles, timing=timing)

    def prepare(
        self,
        schedule: Schedule,
        *observers: Observer,
        derived_budget: int | None = None,
        hooks: "IssueHooks | None" = None,
    ) -> Dispatch:
        """`observers` come after the checks. `derived_budget` applies when the user gave none."""
        self._tally = Tally() if self._options.get("count") else None
        others = [*filter(None, [self._tally]), *observers]
        context = context_of(self) if self.checking.kinds else None
        kept = None if others else self._kept.take(self.config, context, hooks)
        self._setup: Setup = kept or Setup(self, context, others, hooks)
        self._setup.begin(self.resources.resident_groups, self.buffers)
        code = self.image.reachable_code()
        logs = HostLogs(self._kernel.name, self.image, self.memory)
        abi = self._abi()
        self.host = Host(code, self._heap, self.services, self._wave_slots, abi.addresses, logs)
        self._afterwards = contextlib.ExitStack()
        if self._isolated:
            self._afterwards.enter_context(allocator_variables_restored(self.images, self.memory))
        return self._dispatch(abi, schedule, derived_budget)

    @float_environment()
    def complete(self, execution: Execution) -> Run:
        """Run an execution of what `prepare` gave."""
        report = Report(self._kernel.name, execution.dispatch, self.places, self.memory)
        with self._afterwards:
            try:
                instructions = execute(execution, self.host, report)
            except KernelFault as fault:
                fault.findings, fault.ignored = self.findings()
                raise
        findings = self.findings()
        return Run(
            instructions=instructions,
            stdout=self.host.stdout,
            globals=self._variables(),
            host_logs=self.host.logs.arrays(),
            counts=self._tally.counts_in(self.image) if self._tally else None,
            findings=findings.reported,
            ignored=findings.ignored,
            checked=self.checking.kinds,
        )

    def _variables(self) -> Globals:
        if self._isolated:
            return Globals(self.images, self.memory)
        if self.image.copies:  # a tool's report is of this run, whatever runs later
            return Globals(self.images, Memory(private_copies([*self.image.buffers()])))
        return self._kernel.module.globals

    @property
    def log(self) -> Log | None:
        return self._setup.context.log if self._setup.context else None

    def findings(self) -> Findings:
        return findings_in(log, self.places, self.checking) if (log := self.log) else Findings()

    def align_with(self, other: "Launch", shift: int) -> None:
        """Give both the same wave slots, and the same addresses for each slot's scratch.

        `other` moves its frames up by `shift` bytes a lane.
        """
        self._scratch_skew = LANES * shift
        both = self.resources, other.resources
        stride = max(each.frame_size for each in both)
        groups = min(each.resident_groups for each in both)
        for launch in (self, other):
            launch.resources = replace(
                launch.resources, resident_groups=groups, frame_stride=stride
            )

    def _abi(self) -> Abi:
        shape = self.image.base, self.geometry, self.resources, len(self._arguments.kernarg)
        if self._addresses:
            return Abi(self.info, self._addresses, *shape, self._scratch_skew)
        return self._kept.abi(*shape)

    def _dispatch(self, abi: Abi, schedule: Schedule, derived_budget: int | None) -> Dispatch:
        info, geometry, host = self.info, self.geometry, self.host
        self.kernarg = abi.kernarg(self._arguments.kernarg, host.address_for)
        self.packet = abi.packet
        self.memory.add(self.kernarg, abi.packet, abi.queue, *host.buffers)
        return Dispatch(
            program=self._setup.program,
            entry=self.image.base + info.entry,
            mode=info.descriptor.mode,
            user_sgprs=abi.user_sgprs,
            system_sgprs=info.descriptor.system_sgprs,
            id_dimensions=info.descriptor.workitem_id_dimensions,
            size=geometry.size,
            block=geometry.block,
            groups=geometry.groups,
            resources=self.resources,
            scratch_address=abi.scratch_address,
            regions=self.memory.regions,
            serve_host=host.serve,
            threads=self._threads,
            max_instructions=min(self._max_instructions or derived_budget or UNLIMITED, UNLIMITED),
            group_budget=UNLIMITED if self._max_instructions else GROUP_BUDGET,
            schedule=schedule,
        )


def _cores() -> int:
    return int(numba.config.NUMBA_DEFAULT_NUM_THREADS)
