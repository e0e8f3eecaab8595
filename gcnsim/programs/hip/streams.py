"""Streams, and the threads that carry out their operations in order."""

import itertools
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

import numpy as np

from gcnsim.engine.peers import Outlook
from gcnsim.programs.hip.handles import Handled
from gcnsim.programs.process.call_sites import CallSite, ProcessMap
from gcnsim.programs.process.channel import Connection, Disconnected

if TYPE_CHECKING:
    from gcnsim.check.races.touches import TouchTable

_MOST_QUEUED = 1 << 12  # operations of one stream, beyond which the host waits, as on a GPU


class Work:
    """Something that a stream or a graph's node can do. This one only marks its place."""

    node_type = "Empty"
    needs_program = False  # whether a thread of the program must help with it

    def prerequisites(self) -> Iterable["Operation"]:
        """List what it waits for, beside its own stream."""
        return ()

    def submitted(self, operation: "Operation") -> None:
        """Hear that it has been queued."""

    def run(self, operation: "Operation") -> float:
        """Do it, and return the modelled seconds that this took."""
        return 0


@dataclass
class VectorClock:
    """The operations that something is ordered after, by their numbers."""

    floor: int = 0  # all up to this one
    lanes: dict[Hashable, int] = field(default_factory=dict)  # and in each lane, up to this one

    def covers(self, operation: "Operation") -> bool:
        return operation.number <= max(self.floor, self.lanes.get(operation.lane, 0))

    def joined(self, others: Iterable["VectorClock"]) -> "VectorClock":
        every = [self, *others]
        floor, lanes = max(each.floor for each in every), dict[Hashable, int]()
        for each in every:
            for lane, number in each.lanes.items():
                if number > lanes.get(lane, floor):
                    lanes[lane] = number
        return VectorClock(floor, lanes)


@dataclass(eq=False)
class Operation:
    """One use of some `Work`."""

    number: int
    work: Work
    stream: "HipStream"
    lane: Hashable  # its stream, or one branch of a graph in that
    site: CallSite
    after: list["Operation"]
    clock: VectorClock
    time: float  # in seconds: the earliest at which it could begin, and later that of its end
    connection: Connection | None = None  # to the thread that helps with it
    launch: Any = None  # a kernel's `ProgramLaunch`
    touches: np.ndarray | None = None  # as `TouchTable.take` lists them
    error: Exception | None = None
    is_done: bool = False
    idle_since: int | None = None  # the scheduler's epoch in which it found nothing to do

    def __str__(self) -> str:
        return f"launch {self.launch}" if self.launch else f"{self.site}, on {self.stream.name}"


@dataclass(eq=False)
class HipStream(Handled):
    """A queue of operations."""

    error = "ContextIsDestroyed"

    name: str
    flags: int = 0
    priority: int = 0
    last: Operation | None = None
    pending: int = 0
    queue: SimpleQueue[Operation | None] | None = None
    helper: Connection | None = None  # to a thread of the program, if any work has needed one
    touch_table: "TouchTable | None" = None
    capture: Any = None  # the `Capture` that it records into
    frontier: list[Any] = field(default_factory=list)  # the nodes that the next one there follows

    @property
    def is_blocking(self) -> bool:
        """Whether it takes turns with the null stream."""
        return not self.flags & 1


class StreamScheduler:
    """Runs one process's streams. Its methods need `lock`, which waiting gives up.

    `perform` carries an operation out, and `on_done` hears of its end.
    """

    def __init__(
        self,
        process: ProcessMap,
        is_modelled: bool,
        perform: Callable[[Operation], float],
        on_done: Callable[[Operation], None],
    ) -> None:
        self._process, self._is_modelled = process, is_modelled
        self._perform, self._on_done = perform, on_done
        self.lock = threading.Condition()
        self.null = HipStream("the null stream")
        self.host = VectorClock()  # all threads share one, as they may order each other unseen
        self._host_time = 0.0
        self._numbers = itertools.count(1)
        self._unsynchronised: set[HipStream] = set()
        self._threads: dict[HipStream, threading.Thread] = {}
        self._heads: dict[HipStream, Operation] = {}  # that each thread has taken up
        self.running: set[Operation] = set()
        self.unfinished = 0
        self.helpers = 0  # the program's threads that only await commands
        self._waits: list[Callable[[], bool]] = []  # what each host thread that waits here needs
        self._epoch = 0  # which passes whenever memory may have changed
        self.is_closed = False

    def submit(
        self,
        stream: HipStream,
        work: Work,
        site: CallSite,
        connection: Connection | None = None,
        after: Iterable[Operation] = (),
    ) -> Operation:
        """Queue work after the rest of its stream, and what that implicitly waits for."""
        if stream.pending >= _MOST_QUEUED:
            self._wait_until(lambda: stream.pending < _MOST_QUEUED // 2)
        others = [self.null] if stream.is_blocking else []
        if stream is self.null:
            others = [each for each in self._unsynchronised if each.is_blocking]
        earlier = [each.last for each in (stream, *others) if each.last]
        return self.submit_branch(stream, stream, work, site, [*earlier, *after], connection)

    def submit_branch(
        self,
        stream: HipStream,
        lane: Hashable,
        work: Work,
        site: CallSite,
        after: Iterable[Operation],
        connection: Connection | None = None,
    ) -> Operation:
        """Queue work that counts as ordered only `after` some, as a node of a graph does."""
        after, number = [*after, *work.prerequisites()], next(self._numbers)
        clock = self.host.joined(each.clock for each in after)
        clock.lanes[lane] = number
        operation = Operation(number, work, stream, lane, site, after, clock, self._host_time)
        operation.connection = connection or stream.helper
        work.submitted(operation)
        stream.last = operation
        stream.pending += 1
        self.unfinished += 1
        self._unsynchronised.add(stream)
        if not stream.queue:
            stream.queue = SimpleQueue()
            thread = threading.Thread(target=self._serve, args=(stream,), daemon=True)
            self._threads[stream] = thread
            thread.start()
        stream.queue.put(operation)
        return operation

    def synchronise(self, operations: Iterable[Operation | None]) -> None:
        """Wait for some operations, after which all that the host does follows them."""
        awaited = [*filter(None, operations)]
        self._wait_until(lambda: all(each.is_done for each in awaited))
        self.host = self.host.joined(each.clock for each in awaited)
        self._host_time = max([self._host_time, *(each.time for each in awaited)])

    def synchronise_all(self) -> None:
        floor = next(self._numbers)
        self.synchronise([each.last for each in self._unsynchronised])
        self.host = self.host.joined([VectorClock(floor)])
        self._unsynchronised = {
            each for each in self._unsynchronised if each.last and not self.host.covers(each.last)
        }

    def ends_of(self, stream: HipStream) -> list[Operation | None]:
        """List what synchronising a stream waits for."""
        others = self._unsynchronised if stream is self.null else ()
        return [stream.last, *(each.last for each in others if each.is_blocking)]

    def retire(self, stream: HipStream) -> None:
        """Let a stream's thread end, once it has done what is queued."""
        if stream.queue:
            stream.queue.put(None)

    def close(self) -> None:
        """Abandon all work, and wait for the threads. This is called without the lock."""
        with self.lock:
            self.is_closed = True
            self.lock.notify_all()
            threads = dict(self._threads)
        for stream, thread in threads.items():
            self.retire(stream)
            thread.join()

    def note_progress(self) -> None:
        self._epoch += 1

    def outlook_of(self, operation: Operation) -> Outlook:
        """Say whether anything can yet change the memory on which an operation waits."""
        was_idle, operation.idle_since = operation.idle_since == self._epoch, self._epoch
        others = [each for each in self.running if each.work.node_type != "Host"]
        is_busy = any(each.idle_since != self._epoch for each in others)
        if not was_idle or is_busy or any(map(self._is_about_to_start, self._threads)):
            return Outlook.LIKELY
        blocked = sum(not is_over() for is_over in self._waits)
        callbacks = len(self.running) - len(others)
        if self._process.thread_count() == blocked + self.helpers - callbacks:
            return Outlook.HOPELESS
        return Outlook.POSSIBLE

    def _is_about_to_start(self, stream: HipStream) -> bool:
        head = self._heads.get(stream)
        if head is None:
            return stream.pending > 0
        return head not in self.running and all(each.is_done for each in head.after)

    def _wait_until(self, is_over: Callable[[], bool]) -> None:
        if not is_over():
            with self._blocked(is_over):
                self.lock.wait_for(lambda: self.is_closed or is_over())
        if self.is_closed:
            raise Disconnected

    @contextmanager
    def _blocked(self, is_over: Callable[[], bool]) -> Iterator[None]:
        self.note_progress()  # since the thread may have written just before
        self._waits.append(is_over)
        try:
            yield
        finally:
            self._waits.remove(is_over)

    def _serve(self, stream: HipStream) -> None:
        assert stream.queue
        while operation := stream.queue.get():
            self._carry_out(operation)
        with self.lock:
            del self._threads[stream]
            if stream.helper:
                self.helpers -= 1
                stream.helper.dismiss()

    def _carry_out(self, operation: Operation) -> None:
        with self.lock:
            self._heads[operation.stream] = operation
            self.lock.wait_for(lambda: self.is_closed or all(e.is_done for e in operation.after))
            self.running.add(operation)
        seconds = 0 if self.is_closed else self._perform(operation)
        began = max([operation.time, *(each.time for each in operation.after)])
        with self.lock:
            operation.time = began + seconds if self._is_modelled else time.perf_counter()
            operation.is_done, operation.after = True, []
            operation.stream.pending -= 1
            self.unfinished -= 1
            self.running.remove(operation)
            del self._heads[operation.stream]
            self.note_progress()
            self._on_done(operation)
            self.lock.notify_all()
