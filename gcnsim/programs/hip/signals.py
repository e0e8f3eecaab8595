"""Work that orders other work: events, callbacks, waits for a value, and frees in a stream."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from gcnsim.check.races.touches import Touch
from gcnsim.engine.peers import Outlook
from gcnsim.programs.hip.copies import Box
from gcnsim.programs.hip.errors import HipError
from gcnsim.programs.hip.handles import Handled
from gcnsim.programs.hip.memory import Allocation
from gcnsim.programs.hip.streams import Operation, Work
from gcnsim.programs.process.channel import Disconnected

if TYPE_CHECKING:
    from gcnsim.programs.hip.runtime import Runtime

_NAP = 0.001  # seconds


@dataclass(eq=False)
class HipEvent(Handled):
    """A place in a stream, or in a graph that is being captured."""

    error = "InvalidHandle"

    flags: int
    operation: Operation | None = None
    capture: Any = None
    frontier: list[Any] = field(default_factory=list)


@dataclass
class EventRecord(Work):
    """Moves an event to this place."""

    node_type = "EventRecord"
    event: HipEvent

    def submitted(self, operation: Operation) -> None:
        self.event.operation, self.event.capture = operation, None


@dataclass
class EventWait(Work):
    """Waits for the place at which an event is when this is queued."""

    node_type = "WaitEvent"
    event: HipEvent

    def prerequisites(self) -> Iterable[Operation]:
        return filter(None, [self.event.operation])


@dataclass
class HostCallback(Work):
    """Calls one of the program's functions, on a thread that is the stream's own."""

    node_type, needs_program = "Host", True
    runtime: "Runtime"
    function: int
    arguments: tuple[int, ...]

    def run(self, operation: Operation) -> float:
        assert operation.connection
        scheduler = self.runtime.scheduler
        with scheduler.lock:  # the callback may tell any thread how far its stream has come
            scheduler.host = scheduler.host.joined([operation.clock])
        self.runtime.print_output(operation.connection)
        operation.connection.call(self.function, *self.arguments)
        return 0


@dataclass
class ValueWait(Work):
    """Waits until some bytes hold a number that passes a test."""

    runtime: "Runtime"
    box: Box
    test: Callable[[int], bool]

    def run(self, operation: Operation) -> float:
        runtime, scheduler = self.runtime, self.runtime.scheduler
        while not self.test(self._value(operation)):
            with scheduler.lock:
                outlook = scheduler.outlook_of(operation)
            if scheduler.is_closed:
                raise Disconnected
            if outlook is Outlook.HOPELESS:
                text = f"{operation} waits for a value that nothing is left to write"
                runtime.session.report.add("hang", operation.site.frames, text.__str__)
                raise HipError("LaunchTimeOut")
            time.sleep(_NAP)
        operation.touches = self.box.touches(Touch.POLL)
        return 0

    def _value(self, operation: Operation) -> int:
        data = np.empty(self.box.width, np.uint8)
        if found := self.runtime.memory.bytes_at(self.box.address):
            data[:] = found.data[: data.size]
        elif operation.connection:
            self.box.read(operation.connection, self.box.within(data))
        else:
            raise HipError("IllegalAddress")
        return int.from_bytes(data.tobytes(), "little")


@dataclass
class StreamFree(Work):
    """Frees device memory. That races with all that may still use it."""

    runtime: "Runtime"
    allocation: Allocation

    def run(self, operation: Operation) -> float:
        addresses = self.allocation.addresses
        with self.runtime.scheduler.lock:
            if self.allocation.buffer:
                self.runtime.memory.free(self.allocation, operation.site, None)
        operation.touches = Box(addresses.start, len(addresses)).touches(Touch.WRITE)
        return 0
