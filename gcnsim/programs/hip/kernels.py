"""The launch of a kernel in a stream."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gcnsim.api.arguments import Packed
from gcnsim.check.races.touches import Touch, TouchTable
from gcnsim.codeobject import occupancy
from gcnsim.device.geometry import MOST_WORK_ITEMS
from gcnsim.device.memory.allocations import DEFINED
from gcnsim.device.memory.buffers import Buffer, Memory
from gcnsim.device.memory.zones import RUNTIME_AND_HEAPS
from gcnsim.device.options import LaunchOptions
from gcnsim.engine.peers import Outlook
from gcnsim.errors import KernelFault
from gcnsim.programs.hip.binaries import DeviceFunction
from gcnsim.programs.hip.errors import HipError, require
from gcnsim.programs.hip.memory import Allocation, MemoryKind
from gcnsim.programs.hip.streams import Operation, Work
from gcnsim.programs.process.channel import Disconnected
from gcnsim.programs.session import ProgramLaunch, Surroundings

if TYPE_CHECKING:
    from gcnsim.programs.hip.runtime import Runtime

Dimensions = tuple[int, ...]

_ERRORS = {
    "memory-fault": "IllegalAddress",
    "aperture-violation": "IllegalAddress",
    "hang": "LaunchTimeOut",
}
_CYCLES_AN_INSTRUCTION = 8  # at most, as a wave's clock counts them
_OFTEN_EXCHANGED = 1 << 20  # bytes of registered memory that are passed on even while waves work


@dataclass
class KernelWork(Work):
    """A kernel with its grid and its arguments."""

    node_type = "Kernel"

    runtime: "Runtime"
    function: DeviceFunction
    size: Dimensions  # in work-items
    block: Dimensions
    shared: int
    arguments: Sequence[Packed]
    is_cooperative: bool = False

    @property
    def needs_program(self) -> bool:  # type: ignore[override]
        return self.runtime.memory.registered_count > 0

    def validate(self) -> "KernelWork":
        """Refuse the launch as ROCm would, before it is queued."""
        info, processor = self.function.info, self.runtime.session.processor
        items = math.prod(self.block)
        # ROCm 7 follows CUDA in the error that it gives.
        misshapen = "InvalidValue" if self.runtime.major == 6 else "InvalidConfiguration"
        require(all(self.size) and 0 < items <= MOST_WORK_ITEMS, misshapen)
        require(max(self.size) < 1 << 32, "InvalidConfiguration")
        require(info.descriptor.lds_size + self.shared <= processor.compute_unit.lds_size)
        require(items <= (info.max_workgroup_size or items), "LaunchFailure")
        self.block = tuple(map(min, self.block, self.size))
        require(not info.uniform_workgroups or not any(map(int.__mod__, self.size, self.block)))
        fit = occupancy(info.descriptor, items, self.shared)
        require(fit and fit.workgroups_per_cu, "LaunchOutOfResources")
        if fit and self.is_cooperative:
            most = fit.workgroups_per_cu * processor.compute_units
            require(math.prod(self.size) <= most * items, "CooperativeLaunchTooLarge")
        return self

    def submitted(self, operation: Operation) -> None:
        options = LaunchOptions(global_size=self.size, block=self.block, shared=self.shared)
        if self.is_cooperative:
            options["cooperative"] = True
        if self.function.info.descriptor.dynamic_stack:
            options["stack"] = self.runtime.stack_size
        operation.launch = ProgramLaunch(
            self.runtime.session.next_number(),
            self.function.code,
            self.function.name,
            self.arguments,
            options,
            operation.site,
            "" if operation.stream is self.runtime.scheduler.null else operation.stream.name,
        )

    def run(self, operation: Operation) -> float:
        runtime = self.runtime
        around = _InStream(runtime, operation)
        if self.needs_program:
            kernarg = b"".join(each.data.ljust(8) for each in self.arguments if len(each.data) >= 8)
            around.take_registered(runtime.memory.allocations.pointed_at(kernarg))
        try:
            run = runtime.session.run(operation.launch, around)
        except KernelFault as fault:
            runtime.add_output(fault.stdout)
            is_assertion = fault.kind == "trap" and "Device-side assertion" in fault.stdout
            error = "Assert" if is_assertion else _ERRORS.get(fault.kind, "LaunchFailure")
            raise HipError(error) from None
        runtime.add_output(run.stdout)
        runtime.cycles += _CYCLES_AN_INSTRUCTION * run.instructions
        return run.timing.seconds if run.timing else 0


class _InStream(Surroundings):
    def __init__(self, runtime: "Runtime", operation: Operation) -> None:
        self._runtime, self._operation = runtime, operation
        self.earlier_cycles = runtime.cycles
        self._registered: list[Allocation] = []
        self._buffers: list[Buffer] = []
        if runtime.session.looks_for("stream-race"):
            stream = operation.stream
            self.touches = stream.touch_table = stream.touch_table or TouchTable(RUNTIME_AND_HEAPS)

    def begin(self, memory: Memory) -> None:
        self._buffers = memory.user_buffers
        if self._runtime.memory.registered_count:
            memory.watchers.append(self.take_registered)

    def take_registered(self, buffers: list[Buffer]) -> None:
        found = filter(None, (self._runtime.memory.live.get(each.address) for each in buffers))
        new = [e for e in found if e.kind is MemoryKind.REGISTERED and e not in self._registered]
        self._registered += new
        self._exchange(new)

    def after_slice(self, has_worked: bool) -> None:
        if self._runtime.scheduler.is_closed:
            raise Disconnected
        if has_worked:
            self._runtime.scheduler.note_progress()
        is_due = (
            not has_worked or len(each.addresses) <= _OFTEN_EXCHANGED for each in self._registered
        )
        self._exchange(e for e, due in zip(self._registered, is_due, strict=True) if due)

    def outlook(self) -> Outlook:
        with self._runtime.scheduler.lock:
            outlook = self._runtime.scheduler.outlook_of(self._operation)
        if outlook is Outlook.LIKELY:  # the host may have written since the last exchange
            self._exchange(self._registered)
        return outlook

    def end(self, entry: int) -> None:
        if self.touches:
            self._operation.touches = self.touches.take(entry)
        if not self._runtime.scheduler.is_closed:
            self._exchange(self._registered)

    def notes_on(self, kind: str, message: str) -> Iterable[str]:
        if kind == "uninitialized" and "a device allocation" in message:
            message += " ".join(each.name for each in self._read_while_undefined())
        return self._runtime.memory.lines_on(message)

    def _read_while_undefined(self) -> Iterator[Buffer]:
        touches, shadows = self._operation.touches, self._runtime.memory.allocations.shadows
        for buffer in self._buffers:
            spans = [[buffer.address, buffer.end]]
            if touches is not None:
                reads = touches[touches[:, 0] != Touch.WRITE, 1:3]
                spans = reads[(reads[:, 0] >= buffer.address) & (reads[:, 0] < buffer.end)].tolist()
            if (shadow := shadows.get(buffer.address)) is not None:
                parts = (
                    shadow[start - buffer.address : end - buffer.address] for start, end in spans
                )
                if any(part.min() != DEFINED for part in parts):
                    yield buffer

    def _exchange(self, registered: Iterable[Allocation]) -> None:
        for each in registered:
            if self._operation.connection:
                self._runtime.memory.exchange(each, self._operation.connection)
