"""The state of HIP in one process."""

import copy
import itertools
from collections import deque
from collections.abc import Callable
from queue import Empty, SimpleQueue

from gcnsim.check.races.touches import Touch
from gcnsim.device.reports.leaks import leaks_in
from gcnsim.device.reports.places import Places, labelled
from gcnsim.device.resources import DEFAULT_STACK
from gcnsim.errors import Error, out_of_memory
from gcnsim.programs.hip.binaries import Binaries
from gcnsim.programs.hip.errors import HipError, require
from gcnsim.programs.hip.graphs import Capture
from gcnsim.programs.hip.handles import Handles
from gcnsim.programs.hip.memory import Allocation, MemoryKind, ProgramMemory
from gcnsim.programs.hip.stream_races import StreamRace, StreamRaces, identity_of
from gcnsim.programs.hip.streams import HipStream, Operation, StreamScheduler, Work
from gcnsim.programs.process.call_sites import CallSite, ProcessMap
from gcnsim.programs.process.channel import Connection, Disconnected, Unmapped
from gcnsim.programs.process.child import DEVICE_LISTS
from gcnsim.programs.process.shared_memory import SharedMemory
from gcnsim.programs.session import Session

_VERBS = {Touch.READ: "reads", Touch.WRITE: "writes", Touch.UPDATE: "updates"}
_HELPER_TIMEOUT = 60  # seconds


class Runtime:
    """One process's device. A call holds `scheduler.lock`. `on_bug` hears of gcnsim's own."""

    def __init__(
        self,
        session: Session,
        shared: SharedMemory,
        pid: int,
        major: int,
        on_bug: Callable[[BaseException], None],
    ) -> None:
        self.session, self.major, self._on_bug = session, major, on_bug
        self.process, self.handles = ProcessMap(pid), Handles()
        self.module = session.new_module()
        self.memory = ProgramMemory(self.module.device, shared, self.process)
        self.binaries = Binaries(session, self.module, self.process)
        is_modelled = bool(session.settings.timing)
        self.scheduler = StreamScheduler(self.process, is_modelled, self._perform, self._on_done)
        self._races = StreamRaces(self._add_race)
        self.captures: set[Capture] = set()
        self.new_helpers: SimpleQueue[Connection] = SimpleQueue()
        self._output: deque[str] = deque()  # what kernels have printed, and the program has not
        self._stream_numbers = itertools.count(1)
        self.settings: dict[str, int] = {}  # those that calls only set and get
        self.stack_size = DEFAULT_STACK
        self._is_visible: bool | None = None
        self.cycles = 0  # on the clock that kernels read
        self.fault = ""  # the error of the first operation that failed, after which none runs
        self.sticky = ""  # the same, once the host has waited for that

    def inherit_variables(self, parent: "Runtime") -> None:
        """Take the `__managed__` variables of a process that this one has been forked from."""
        for each in parent.memory.live.copy().values():
            if each.is_variable and self.process.mapping_at(each.addresses.start):
                self.memory.inherit(each)
                self.binaries.managed = copy.deepcopy(parent.binaries.managed)

    def is_visible(self, caller: Connection) -> bool:
        """Tell whether the program had left the device visible when it first needed one."""
        if self._is_visible is None:
            rocr, hip, cuda = map(caller.getenv, DEVICE_LISTS)
            lists = (each for each in (rocr, hip or cuda) if each)
            self._is_visible = all(each.split(b",")[0].strip() == b"0" for each in lists)
        return self._is_visible

    def new_stream(self, flags: int = 0, priority: int = 0) -> HipStream:
        return HipStream(f"stream {next(self._stream_numbers)}", flags, priority)

    def enqueue(self, stream: HipStream, work: Work, site: CallSite, caller: Connection) -> None:
        """Queue work, or record it if its stream is being captured."""
        if stream.capture:
            stream.capture.record(stream, work, site)
            return
        self.refuse_implicit_capture(stream)
        if work.needs_program:
            self.provide_helper(stream, caller)
        self.scheduler.submit(stream, work, site)

    def complete(self, stream: HipStream, work: Work, site: CallSite, caller: Connection) -> None:
        """Do work in a stream's order, and wait for it. The caller's own thread helps with it."""
        self.refuse_capture(stream)
        operation = self.scheduler.submit(stream, work, site, caller)
        self.synchronise([operation])
        if operation.error:
            raise operation.error

    def synchronise(self, operations: list[Operation | None] | None = None) -> None:
        """Wait for some operations, or all. A fault so far is then this call's, and all later."""
        if operations is None:
            self.scheduler.synchronise_all()
        else:
            self.scheduler.synchronise(operations)
        if not self.scheduler.unfinished:
            self._races.judge(self.scheduler.host)
        self.sticky = self.fault
        self.raise_sticky()

    def raise_sticky(self) -> None:
        if self.sticky:
            raise HipError(self.sticky)

    def refuse_capture(self, stream: HipStream) -> None:
        """Refuse what cannot be recorded, such as a wait."""
        if stream.capture:
            raise stream.capture.invalidate("StreamCaptureUnsupported")
        self.refuse_implicit_capture(stream)

    def refuse_implicit_capture(self, stream: HipStream) -> None:
        for capture in self.captures if stream is self.scheduler.null else ():
            if capture.streams[0].is_blocking:
                raise capture.invalidate("StreamCaptureImplicit")

    def provide_helper(self, stream: HipStream, caller: Connection) -> None:
        if not stream.helper:
            require(caller.spawn(), "OperatingSystem")
            try:
                stream.helper = self.new_helpers.get(timeout=_HELPER_TIMEOUT)
            except Empty:
                raise Disconnected from None
            self.scheduler.helpers += 1

    def add_output(self, text: str) -> None:
        self._output.extend(filter(None, [text]))

    def take_output(self) -> bytes:
        with self.scheduler.lock:
            return "".join(self._output.popleft() for _ in range(len(self._output))).encode()

    def print_output(self, connection: Connection) -> None:
        if self._output:
            with self.scheduler.lock:  # so that no thread returns before another has printed
                connection.print(self.take_output())

    def add_mistake(self, kind: str, site: CallSite, predicate: str) -> None:
        """Report what is wrong with a call. `predicate` is the rest of a sentence about it."""

        def in_words() -> str:
            lines = [f"{site.function} {predicate}", labelled("call", str(site))]
            return "\n".join([*lines, *self.memory.lines_on(predicate)])

        self.session.add_mistake(kind, (site.function, site.frames[:3]), in_words)

    def list_leaks(self) -> None:
        """Report the allocations that are still live, by the call that made them."""
        by_site: dict[tuple[int, ...], list[Allocation]] = {}
        for each in self.memory.live.values() if self.session.looks_for("leak") else ():
            if each.kind is not MemoryKind.REGISTERED and not each.is_variable:
                by_site.setdefault(each.site.frames, []).append(each)
        for leaked in by_site.values():
            size, count = sum(len(each.addresses) for each in leaked), len(leaked)
            what = f"gave {size:,} bytes, in {count:,} allocation{'s' * (count > 1)}, never freed"
            self.add_mistake("leak", leaked[0].site, what)
        images = self.module.images
        if self.session.looks_for("leak") and images.allocator.is_watched:
            blocks, places = self.module.device.heap.block_table(), Places(images, (1, 1, 1))
            for leak in leaks_in(blocks, places, self.session.checking).reported:
                self.session.add_mistake("leak", leak.message, leak.message.__str__)

    def close(self) -> None:
        self.scheduler.close()
        self._races.judge()

    def _perform(self, operation: Operation) -> float:
        """Run an operation. If it fails, so does the call that waits for it, or else the device."""
        try:
            return 0 if self.fault else operation.work.run(operation)
        except Disconnected:
            return 0
        except HipError as error:
            failure = error
        except Unmapped as error:
            text = f"{operation} needs registered memory at {error.address:#x}, which is unmapped"
            self.session.report.add("use-after-free", operation.site.frames, text.__str__)
            failure = HipError("IllegalAddress")
        except (Error, MemoryError) as error:
            cause = out_of_memory(error) if isinstance(error, MemoryError) else error
            self.session.report.add_error(f"{operation}: {cause}")
            failure = HipError("LaunchFailure")
        except BaseException as error:
            self._on_bug(error)
            failure = HipError("Unknown")
        if operation.connection not in (None, operation.stream.helper):
            operation.error = failure
        else:
            self.fault = self.fault or failure.name.replace("InvalidValue", "IllegalAddress")
        return 0

    def _on_done(self, operation: Operation) -> None:
        try:
            self._races.add(operation)
            if not self.scheduler.unfinished:
                self._races.judge()
        except BaseException as error:
            self._on_bug(error)

    def _add_race(self, race: StreamRace) -> None:
        def in_words() -> str:
            memory, places = self.memory, Places(self.module.images, (1, 1, 1))
            start, size = race.addresses.start, len(race.addresses)
            where = f"{size:,} bytes at {start:#x}"
            if allocation := memory.holding(start) or memory.freed_at(start):
                where = f"{size:,} bytes from offset {start - allocation.addresses.start:,}"
                where += f" of {allocation.name}"
            lines = ["two streams touch the same bytes, and nothing orders them"]
            for operation, touch, pc in (race.first, race.second):
                lines.append(labelled(_VERBS[touch], str(operation)))
                lines += [places.line("at", pc)] if self.module.images.fetch(pc) else []
            fix = "make one wait for the other, with hipEventRecord and hipStreamWaitEvent"
            if race.first.operation.stream is race.second.operation.stream:
                lines[0] = "two nodes of a graph touch the same bytes, and nothing orders them"
                fix = "make one depend on the other"
            lines += labelled("memory", where), *memory.lines_on(where), labelled("fix", fix)
            return "\n".join(lines)

        self.session.add_mistake("stream-race", identity_of(race), in_words)
