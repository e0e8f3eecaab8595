"""One run of a launch, which can be paused at any moment.

It runs under the ordinary scheduler, on a thread of its own, and pauses by blocking in the probe's
call to Python. The scheduler never learns of a pause, so the order of the waves does not depend on
where the user stops, and every replay of a launch is the same.
"""

import ctypes
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from gcnsim.api.module import Kernel
from gcnsim.codeobject.dwarf.inlining import KERNEL_BODY
from gcnsim.debug.criteria import ByteSpan, DebugProbes
from gcnsim.debug.probe import DEADLINE, StorageSpace
from gcnsim.debug.residents import Resident
from gcnsim.debug.waves import Grid
from gcnsim.device.device import pinned_among
from gcnsim.device.hostcall.recording import Recording
from gcnsim.device.memory.buffers import RuntimeAddresses
from gcnsim.device.options import LaunchOptions
from gcnsim.device.run import Run
from gcnsim.device.running import RunningDispatch
from gcnsim.engine.codegen.native import C_FUNCTION, callback_address
from gcnsim.engine.execute.dispatch import UNLIMITED
from gcnsim.engine.execute.execution import Execution
from gcnsim.engine.execute.halts import Halt
from gcnsim.engine.execute.workers import GROUP, GROUP_BYTES
from gcnsim.engine.observer import Observer, WaveSpace
from gcnsim.engine.raw_memory import struct_view
from gcnsim.errors import Error, KernelFault, LaunchError
from gcnsim.semantics.state import NEXT, STOP, Status

# A pause test is given the probe's reasons, on the run's own thread, and returns whether to pause.
PauseTest = Callable[[int], bool]

# All replays share these, so that two traces show the same pointers to arguments and to scratch.
_ADDRESSES = RuntimeAddresses()
_NO_FINDING = ctypes.c_int64()


class Write(NamedTuple):
    """Bytes that the user has set."""

    span: ByteSpan
    data: bytes


class Script:
    """A launch, as it was when it was asked for. It is replayed on copies of all memory."""

    def __init__(self, kernel: Kernel, arguments: Sequence[Any], options: LaunchOptions) -> None:
        if not isinstance(kernel, Kernel):
            raise LaunchError('give a kernel, such as module["name"], and then its arguments')
        if options.get("timing"):
            raise LaunchError("a timed launch cannot be debugged or traced; it can be profiled")
        options = options | LaunchOptions(threads=1)
        self.launch = kernel.describe(arguments, options)
        given = *self.launch.arguments.buffers.values(), *kernel.module.images.symbols.values()
        for buffer in pinned_among(given):
            raise LaunchError(
                f"{buffer.name} is pinned, so the launch cannot be debugged or traced: a host"
                " thread's answers could not be replayed. If no wave waits on it, give a copy"
            )
        self._device = kernel.module.device.fork(self.launch.arguments.buffers.values(), _ADDRESSES)
        self.grid = Grid(self.launch.geometry.groups, self.launch.resources.waves_per_group)
        body = kernel.code.symbols.get(KERNEL_BODY + kernel.name)
        self.body = kernel.image.base + body.address if body else None
        self._recording = Recording(self.launch.services)
        self.edits: dict[int, list[tuple[int, Write]]] = {}  # by moment, each with its wave

    def start(self, observers: Sequence[Observer], space: WaveSpace) -> RunningDispatch:
        launch = replace(self.launch, services=self._recording.services(Counter()))
        return RunningDispatch(self._device.fork(), launch, observers, space)


class _Execution(Execution):
    halt: Halt | None = None

    def run(self) -> int:
        """Run with no progress bar, which would stay on the screen during a pause."""
        try:
            while not self.run_slice():
                pass
        except Halt as halt:
            self.halt = Halt(halt.cause, halt.waves)  # without the traceback, which holds all this
            raise
        return self.instructions


class Replay:
    """One run of a script, which advances only when it is asked to."""

    def __init__(self, script: Script, *observers: Observer) -> None:
        self.launch, self.grid = script.launch, script.grid
        self._space = WaveSpace(self.launch.config)
        self.probes = DebugProbes(self._space, self.grid.waves_per_group, script.body)
        self.running = script.start([*observers, self.probes], self._space)
        self.dispatch = self.running.dispatch
        self.outcome: Run | BaseException | None = None
        self._execution = _Execution(self.dispatch)
        self._control, log = self.probes.control, self.running.log
        self._control["finding_count"] = log.count_address if log else ctypes.addressof(_NO_FINDING)
        self._is_closed, self._edits, self._deadline = False, script.edits, UNLIMITED
        self._current = 0  # the address of the wave that is about to begin an instruction
        self._residents: dict[int, Resident] = {}
        self._requests: SimpleQueue[PauseTest | None] = SimpleQueue()  # None abandons the run
        self._pauses: SimpleQueue[BaseException | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="gcnsim replay", daemon=True)

    @property
    def now(self) -> int:
        return int(self._control["now"])

    @property
    def has_begun(self) -> bool:
        return self._thread.ident is not None

    def advance(self, should_pause: PauseTest) -> None:
        """Run to the next moment at which `should_pause` pauses the run, or to its outcome."""
        assert self.outcome is None
        self.set_deadline(int(self._control["deadline"]))
        self._requests.put(should_pause)
        if not self.has_begun:
            self._thread.start()
        if error := self._pauses.get():
            raise error

    def set_deadline(self, moment: int) -> None:
        """Set the moment at which the probe must call Python. This is safe while waves run."""
        self._deadline, after = moment, self.now if self._current else -1
        self._control["deadline"] = min([moment, *(each for each in self._edits if each > after)])

    def global_bytes(self, span: ByteSpan) -> np.ndarray:
        if (data := self.running.memory.view(span.offset, span.size)) is None:
            raise Error(f"no buffer holds {span.size:,} bytes at {span.offset:#x}")
        return data

    def write(self, wave: int, write: Write) -> None:
        span, data = write
        if span.space is StorageSpace.GLOBAL:
            self.global_bytes(span)[:] = np.frombuffer(data, np.uint8)
        else:
            ctypes.memmove(self.residents()[wave].host_address(span), data, span.size)

    def close(self) -> None:
        """Abandon a paused run. Its memory can still be read."""
        self._is_closed = True
        self._requests.put(None)
        if self.has_begun:
            self._thread.join()

    def current(self) -> Resident:
        """Return the wave whose moment it is. In the end, that is the one to blame or the last."""
        if self.outcome is None:
            return self._resident(self._current)
        halt = self._execution.halt
        return self._resident(halt.waves[0].address) if halt else self.previous()[0]

    def previous(self) -> tuple[Resident, int]:
        """Return the wave that ran the last instruction, and that instruction's pc."""
        return self._resident(int(self._control["last_wave"])), int(self._control["last_pc"])

    def residents(self) -> dict[int, Resident]:
        """Return the resident waves by number, in order."""
        groups = {*self._execution.groups(), int(self.current().state["lds"]) - GROUP_BYTES}
        waves = [
            self._resident(int(group["waves"]) + index * self._space.size)
            for group in (struct_view(address, GROUP) for address in groups)
            for index in range(group["wave_count"])
        ]
        return {wave.number: wave for wave in sorted(waves, key=lambda wave: wave.number)}

    def pc_of(self, wave: Resident) -> int:
        """Return a wave's device pc. One that waits, has ended or has faulted is at the cause."""
        if wave.address == self._current:
            return int(self._control["pc"])
        if wave.state["status"] == Status.RUNNING:
            return self.dispatch.program.pc_of(wave.next_instruction())
        return self.dispatch.program.pc_of(int(wave.state["last_record"]))

    def _resident(self, address: int) -> Resident:
        if address not in self._residents:
            self._residents[address] = Resident(address, self.probes.progress_offset, self.dispatch)
        return self._residents[address]

    def _run(self) -> None:
        host = C_FUNCTION(self._attend)
        self._control["host"] = callback_address(host)
        self._should_pause = self._requests.get()
        try:
            self.outcome = self.running.complete(self._execution)
        except KernelFault as fault:
            fault.__context__ = None  # whose frames, like its own, would keep all memory alive
            self.outcome = fault.with_traceback(None)
        except BaseException as error:
            if self._is_closed:
                return
            self.outcome = error
        self._current, self._should_pause = 0, None
        self._pauses.put(None if isinstance(self.outcome, Run | KernelFault) else self.outcome)

    def _attend(self, wave: int, reasons: int) -> int:
        """Answer the probe's call. No exception may unwind from here into compiled code."""
        self._current, error = wave, None
        try:
            reasons &= ~DEADLINE if self.now < self._deadline else -1  # it was that of an edit
            pauses = not self._should_pause or (reasons and self._should_pause(reasons))
            if edits := self._edits.get(self.now):
                for edit in edits:
                    self.write(*edit)
                self.set_deadline(self._deadline)
            if not pauses:
                return NEXT
        except BaseException as raised:
            error = raised
        self._should_pause = None  # which would keep its owner alive
        self._pauses.put(error)
        del error
        self._should_pause = self._requests.get()
        return NEXT if self._should_pause else STOP
