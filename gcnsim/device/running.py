"""Run a `Launch` on a `Device`, to a `Run` or a `KernelFault`."""

import contextlib
import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gcnsim.check.allocator.calls import AllocatorCalls
from gcnsim.check.context import CheckContext, LaunchFacts
from gcnsim.check.log import Log
from gcnsim.codeobject.instrumentation import CUT_SHORT, original_descriptor, reserved_variables
from gcnsim.codeobject.names import short_name
from gcnsim.device.abi import Abi, grid_state
from gcnsim.device.counts import InstructionCounter
from gcnsim.device.device import Device
from gcnsim.device.globals import Globals
from gcnsim.device.hostcall.heap import allocator_variables_restored
from gcnsim.device.hostcall.host import Host
from gcnsim.device.hostcall.logs import HostLogs
from gcnsim.device.hostcall.supervision import HostFaultReport, execute
from gcnsim.device.launch import Launch
from gcnsim.device.memory.allocations import Allocations
from gcnsim.device.memory.buffers import Buffer, Memory, private_copies
from gcnsim.device.memory.zones import RUNTIME, RUNTIME_AND_HEAPS
from gcnsim.device.reports.findings import Findings, findings_in, metadata_findings
from gcnsim.device.reports.leaks import leaks_in
from gcnsim.device.run import CheckError, Run
from gcnsim.device.translations import Translation
from gcnsim.engine.execute.dispatch import GROUP_BUDGET, UNLIMITED, Dispatch, Schedule
from gcnsim.engine.execute.execution import Execution
from gcnsim.engine.float_environment import float_environment
from gcnsim.engine.observer import Observer, WaveSpace
from gcnsim.engine.pinned.accesses import PinnedAccesses
from gcnsim.engine.pinned.table import PinnedTable
from gcnsim.errors import KernelFault
from gcnsim.timing import Machine

_USUAL_SCHEDULE = Schedule()


def run_launch(device: Device, launch: Launch) -> Run:
    """Run a launch to its end, and raise its findings unless it asks for them."""
    run = RunningDispatch(device, launch).run()
    if run.findings and launch.checking.raises:
        raise CheckError(run, short_name(launch.kernel.info.name))
    return run


class RunningDispatch:
    """One run of a launch: its memory, its link to the host, and its translation.

    `observers` come after the checks, and have reserved their state in `space`. `budget` stands in
    for `max_instructions` where the launch has none.
    """

    def __init__(
        self,
        device: Device,
        launch: Launch,
        observers: Sequence[Observer] = (),
        space: WaveSpace | None = None,
        schedule: Schedule = _USUAL_SCHEDULE,
        budget: int | None = None,
    ) -> None:
        self.device, self.launch, kernel = device, launch, launch.kernel
        self._cache, arguments = device.translations(kernel), launch.arguments
        self.memory = device.memory_for(
            arguments.buffers.values(), arguments.kernarg, self._cache.may_wait
        )
        self._counter = InstructionCounter() if launch.counts_instructions else None
        self._translation = self._translated([*filter(None, [self._counter]), *observers], space)

        shape = launch.geometry, launch.resources, len(launch.arguments.kernarg)
        if device.runtime_addresses:
            abi = Abi(kernel, device.runtime_addresses, *shape, launch.scratch_skew)
        else:
            abi = self._cache.abi(*shape)
        unit = launch.config.processor.compute_unit
        wave_slots = launch.compute_units * unit.simds * unit.wave_slots
        logs = HostLogs(kernel.info.name, kernel.image, self.memory)
        code = kernel.image.reachable_code()
        self.host = Host(code, device.heap, launch.services, wave_slots, abi.addresses, logs)
        if launch.config.is_cooperative:
            self.host.grid_state = grid_state(launch.geometry)
        self.kernarg = abi.kernarg(launch.arguments.kernarg, self.host.address_for)
        self.packet = abi.packet
        self.memory.add(self.kernarg, abi.packet, abi.queue, *self.host.buffers)
        self.dispatch = self._for_the_engine(abi, schedule, budget)
        self._afterwards = contextlib.ExitStack()
        if self._translation.context:
            self._afterwards.callback(self._translation.context.finish)
        if device.is_fork:
            self._afterwards.enter_context(allocator_variables_restored(device.images, self.memory))

    @property
    def log(self) -> Log | None:
        return self._translation.context.log if self._translation.context else None

    @property
    def pinned(self) -> PinnedTable | None:
        return self._translation.pinned.table if self._translation.pinned else None

    def findings(self) -> Findings:
        """Return the findings so far."""
        launch, found = self.launch, Findings()
        if "metadata" in launch.checking.kinds:
            found = metadata_findings(launch.kernel, launch.places, launch.checking)
        if not self.log:
            return found
        return found.followed_by(findings_in(self.log, launch.places, launch.checking, self.memory))

    def run(self) -> Run:
        if machine := self.launch.machine:
            # A fork leaves the caches as they are: a copy of a machine starts with empty ones.
            return self.run_timed(copy.copy(machine) if self.device.is_fork else machine)
        translation = self._translation
        execution = translation.execution_for(self.dispatch)
        try:
            run = self.complete(execution)
        except KernelFault:
            if not translation.context:  # or its checks would be left in the middle of a workgroup
                self._cache.give_back(translation)
            raise
        translation.keep(execution)
        self._cache.give_back(translation)
        return run

    @float_environment()
    def complete(self, execution: Execution) -> Run:
        """Run an execution of `dispatch` to its end. The debugger and lockstep bring their own."""
        launch, kernel = self.launch, self.launch.kernel
        report = HostFaultReport(kernel.info.name, execution.dispatch, launch.places, self.memory)
        with self._afterwards, self._noting_if_cut_short():
            try:
                instructions = execute(execution, self.host, report)
            except KernelFault as fault:
                fault.findings, fault.ignored = self.findings()
                raise
        findings, variables = self.findings(), self.device.globals
        kinds = launch.checking.kinds
        if self.device.images.allocator.is_hidden:
            kinds = tuple(kind for kind in kinds if kind not in ("heap", "leak"))
        elif "leak" in kinds and self._translation.calls:
            leaks = leaks_in(self._translation.calls.blocks, launch.places, launch.checking)
            findings = findings.followed_by(leaks)
        if kernel.image.copies and not self.device.is_fork:
            # A tool's report is of this run, whatever runs later.
            variables = Globals(
                self.device.images, Memory([], private_copies(kernel.image.buffers))
            )
        return Run(
            instructions=instructions,
            stdout=self.host.stdout,
            globals=variables,
            host_logs=self.host.logs.arrays(),
            hostcalls=self.host.calls,
            counts=self._counter.counts_in(kernel.image) if self._counter else None,
            findings=findings.reported,
            ignored=findings.ignored,
            checked=kinds,
        )

    @contextlib.contextmanager
    def _noting_if_cut_short(self) -> Iterator[None]:
        """Tell a kernel's tools of a launch whose waves did not all add up their counts."""
        try:
            yield
        except BaseException:
            image, name = self.launch.kernel.image, self.launch.kernel.info.name
            for symbol in reserved_variables(image.code, name, CUT_SHORT):
                view = self.memory.view(image.base + symbol.address, 8)
                if view is not None and view.flags.writeable:
                    view.view(np.uint64)[0] += 1
            raise

    @float_environment()
    def run_timed(self, machine: Machine) -> Run:
        """Run a timed launch on a machine that has the parameters of its own."""
        # Only a timed launch pays for these.
        from gcnsim.timing.execution import TimedExecution
        from gcnsim.timing.sampling import SampledExecution

        image, hooks = self.launch.kernel.image, self._translation.hooks
        assert hooks
        dispatch = replace(self.dispatch, threads=1)
        if self.launch.is_sampled and not self.pinned:  # the host's answers follow no pattern
            execution: TimedExecution = SampledExecution(dispatch, machine, hooks)
        else:
            execution = TimedExecution(dispatch, machine, hooks, self.pinned)
        run = self.complete(execution)
        timing = execution.timing(range(image.base, image.base + image.memory.size))
        self._cache.give_back(self._translation)
        return replace(run, cycles=execution.cycles, timing=timing)

    def _translated(self, observers: Sequence[Observer], space: WaveSpace | None) -> Translation:
        launch, config, hooks = self.launch, self.launch.config, None
        space = space or WaveSpace(config)
        images, calls = self.device.images, None
        if images.allocator.is_watched:
            calls = AllocatorCalls(images.allocator, images.original_pc, space)
        pinned = PinnedAccesses(space) if self.memory.pinned else None
        context = self._check_context(space, calls, pinned) if launch.checking.kinds else None
        if launch.machine:
            from gcnsim.timing.observer import IssueHooks

            hooks = IssueHooks(launch.machine.parameters, launch.waivers)
        found = None if observers else self._cache.take(config, calls, context, pinned, hooks)
        found = found or Translation(
            config, images.fetch, space, calls, context, observers, pinned, hooks
        )
        if "uninitialized" not in launch.checking.kinds:  # so its stores go unseen
            self.device.heap.forget_shadow()
            self._watch_memory(self.device.allocations.forget_shadows)
        if found.pinned:
            found.pinned.table.fill([buffer.region for buffer in self.memory.pinned])
        if found.answers:
            found.answers.begin()
        if found.calls:
            found.calls.begin(self.device.heap.block_table())
        if found.context:
            found.context.begin(self._facts())
            allocations, pinned_buffers = self.device.allocations, self.memory.pinned
            self._watch_memory(partial(_tell_checks, found.context, allocations, pinned_buffers))
        return found

    def _watch_memory(self, watcher: Callable[[list[Buffer]], None]) -> None:
        watcher(self.memory.user_buffers)
        self.memory.watchers.append(watcher)

    def _facts(self) -> LaunchFacts:
        launch, device, resident = self.launch, self.device, self.launch.resources.resident_groups
        return LaunchFacts(
            groups=math.prod(launch.geometry.groups),
            resident_groups=resident,
            threads=min(launch.threads, resident),
            user_buffers=[
                buffer.region for buffer in (*self.memory.user_buffers, *self.memory.pinned)
            ],
            kernarg=launch.arguments.kernarg,
            touch_table=launch.touches.address if launch.touches else 0,
            heap_shadow=device.heap.shadow() if device.images.allocator.is_watched else None,
        )

    @property
    def _flat_scratch_sgprs(self) -> range:
        """The SGPRs that hold FLAT_SCRATCH, if hardware sets that."""
        first = self.launch.config.number_of("flat_scratch")
        return range(first, first + 2 * self.launch.kernel.info.descriptor.starts_with_flat_scratch)

    def _check_context(
        self, space: WaveSpace, calls: AllocatorCalls | None, pinned: PinnedAccesses | None
    ) -> CheckContext:
        launch, resources, images = self.launch, self.launch.resources, self.device.images
        descriptor = launch.kernel.info.descriptor
        original = original_descriptor(launch.kernel.image.code, launch.kernel.info)
        return CheckContext(
            kinds=launch.checking.kinds,
            config=launch.config,
            space=space,
            fetch=images.fetch,
            entry=launch.kernel.entry,
            original_pc=images.original_pc,
            origin=launch.origin,
            is_inserted=images.is_inserted,
            line_at=images.line_at,
            allocator=images.allocator,
            allocator_calls=calls,
            pinned=pinned,
            records_touches=launch.touches is not None,
            xnack=launch.kernel.target.xnack,
            runtime_memory=RUNTIME_AND_HEAPS if images.allocator.is_hidden else RUNTIME.addresses,
            user_sgprs=descriptor.user_sgprs,
            original_user_sgprs=original.user_sgprs,
            initial_sgprs=frozenset(
                {*range(descriptor.user_sgpr_count), *descriptor.system_sgprs.values()}
            ).union(self._flat_scratch_sgprs),
            starts_with_flat_scratch=descriptor.starts_with_flat_scratch,
            id_registers=launch.config.processor.id_registers(descriptor.workitem_id_dimensions),
            waves_per_group=resources.waves_per_group,
            requested_lds=resources.requested_lds,
            lds_size=resources.lds_size,
            frame_pitch=resources.frame_pitch if resources.frame_size else 0,
        )

    def _for_the_engine(self, abi: Abi, schedule: Schedule, budget: int | None) -> Dispatch:
        launch, descriptor = self.launch, self.launch.kernel.info.descriptor
        return Dispatch(
            program=self._translation.program,
            entry=launch.kernel.entry,
            mode=descriptor.mode,
            user_sgprs=abi.user_sgprs | abi.preloaded(self.kernarg),
            system_sgprs=descriptor.system_sgprs,
            flat_scratch_sgpr=min(self._flat_scratch_sgprs, default=None),
            id_dimensions=descriptor.workitem_id_dimensions,
            size=launch.geometry.size,
            block=launch.geometry.block,
            groups=launch.geometry.groups,
            resources=launch.resources,
            scratch_address=abi.scratch_address,
            private_base=abi.private_base,
            regions=self.memory.regions,
            serve_host=self.host.serve,
            map_memory=self.memory.map_deferred,
            threads=launch.threads,
            max_instructions=min(launch.max_instructions or budget or UNLIMITED, UNLIMITED),
            group_budget=UNLIMITED if launch.max_instructions else GROUP_BUDGET,
            schedule=schedule,
            host_timeout=launch.host_timeout,
            peers=launch.peers,
        )


def _tell_checks(
    context: CheckContext, allocations: Allocations, pinned: Sequence[Buffer], buffers: list[Buffer]
) -> None:
    context.reach([each.region for each in (*buffers, *pinned)], allocations.shadows_of(buffers))
