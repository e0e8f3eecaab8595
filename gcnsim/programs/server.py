"""Runs a HIP program, and answers its calls."""

import contextlib
import os
import platform
import re
import signal
import socket
import struct
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gcnsim.codeobject.names import short_name
from gcnsim.errors import Error
from gcnsim.programs.hip import calls  # noqa: F401
from gcnsim.programs.hip.binaries import DeviceVariable
from gcnsim.programs.hip.calls.compilation import INTERNAL_ERROR
from gcnsim.programs.hip.errors import CODES, HipError, Unsupported, require
from gcnsim.programs.hip.exports import (
    EXPORTS,
    PER_THREAD_SUFFIX,
    HipCall,
    HostThread,
    export_names,
)
from gcnsim.programs.hip.memory import MemoryKind
from gcnsim.programs.hip.runtime import Runtime
from gcnsim.programs.process import child
from gcnsim.programs.process.call_sites import CallSite
from gcnsim.programs.process.channel import (
    CallRequest,
    Connection,
    Disconnected,
    Nonsense,
    Unmapped,
)
from gcnsim.programs.process.executable import choose_target, needs_of
from gcnsim.programs.process.library import MAJORS, library_folders, soname
from gcnsim.programs.process.shared_memory import SharedMemory
from gcnsim.programs.session import Session

_SERVE, _EXIT, _MANAGE = -1, -2, -3  # the requests that are not exports
_NEEDS_NO_DEVICE = re.compile(r"hiprtc.*|.*(LastError|GetError.*|GetVersion|GetDeviceCount)")
_CREDENTIALS = struct.Struct("3i")


def hip_library(major: int) -> Path:
    if major not in MAJORS:
        raise Error(f"the compiler's headers are of HIP {major}; only 5, 6 and 7 are simulated")
    return _library_folders()[major] / soname(major)


def _library_folders() -> dict[int, Path]:
    """Return the folder of each major version's library."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise Error(
            f"HIP programs run on Linux for x86-64, not {sys.platform} {platform.machine()}"
        )
    return library_folders(export_names())


def run_program(session: Session, path: Path, arguments: Sequence[str]) -> int:
    """Run a program to its end, and return its status, or the negated number of its signal."""
    folders = _library_folders()
    needs = needs_of(path, child.environment_for(folders, None))
    if needs.targets:
        session.settle(choose_target(path, needs.targets, session.target))
    return _Server(session).run(path, arguments, child.environment_for(folders, needs.major))


class _Server:
    """Serves the program and its descendants. Each process has a device of its own."""

    def __init__(self, session: Session) -> None:
        self._session, self._shared = session, SharedMemory()
        self._runtimes: dict[Runtime, int] = {}  # with their pids
        self._sockets: set[socket.socket] = set()
        self._threads: list[threading.Thread] = []
        self._failure: BaseException | None = None
        self._is_stopping = False

    def run(self, path: Path, arguments: Sequence[str], environment: Mapping[str, str]) -> int:
        ours, theirs = socket.socketpair()
        inherited = theirs.fileno(), self._shared.descriptor
        channel = f"{inherited[0]} {os.fstat(inherited[0]).st_ino} {inherited[1]}"
        environment = {**environment, "GCNSIM_CHANNEL": channel}
        try:
            with theirs, child.started(path, arguments, environment, inherited) as self._child:
                theirs.close()
                self._spawn(self._admit_processes, ours)
                if (status := self._child.wait()) >= 0:
                    self._await_descendants()
        finally:
            self._stop()
        if self._failure:
            raise self._failure
        return status

    def _await_descendants(self) -> None:
        """Let the processes that are using HIP finish, unless a signal has come."""
        while self._runtimes and not self._failure and not child.was_signalled():
            self._threads[-1].join(0.01)

    def _stop(self) -> None:
        self._is_stopping = True
        self._kill()
        for each in self._sockets.copy():
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:  # which may grow meanwhile
            thread.join()
        self._shared.close()

    def _kill(self) -> None:
        for runtime, pid in self._runtimes.copy().items():
            if not runtime.scheduler.is_closed:  # so it has not ended, and the pid is still its own
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)

    def _fail(self, error: BaseException) -> None:
        """End the run, because of nonsense from the program or a bug in gcnsim."""
        self._failure = self._failure or error
        self._child.kill()
        self._kill()

    def _spawn(self, serve: Callable[..., None], channel: socket.socket, *more: Any) -> None:
        def guarded() -> None:
            try:
                with contextlib.suppress(Disconnected):
                    serve(channel, *more)
            except BaseException as error:
                self._fail(error)

        if self._is_stopping:
            channel.close()
            return
        self._sockets.add(channel)
        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        self._threads = [*(each for each in self._threads if each.is_alive()), thread]

    def _arrivals(self, door: socket.socket) -> Iterator[tuple[socket.socket, int]]:
        """Yield each socket that is sent through another, with the major version of its HIP."""
        with door:
            while True:
                try:
                    data, descriptors, *_ = socket.recv_fds(door, 1, 1, socket.MSG_CMSG_CLOEXEC)
                except OSError:
                    return
                if not data:
                    return
                try:
                    (descriptor,) = descriptors
                    arrived = socket.socket(fileno=descriptor)
                except (ValueError, OSError):
                    raise Nonsense("the program has sent nonsense through its channel") from None
                if data[0] not in MAJORS or arrived.family != socket.AF_UNIX:
                    raise Nonsense("the program has sent nonsense through its channel")
                yield arrived, data[0]

    def _admit_processes(self, door: socket.socket) -> None:
        for arrived, major in self._arrivals(door):
            credentials = arrived.getsockopt(
                socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size
            )
            if (pid := _CREDENTIALS.unpack(credentials)[0]) in (0, os.getpid()):
                raise Nonsense("the program has sent nonsense through its channel")
            runtime = Runtime(self._session, self._shared, pid, major, self._fail)
            for other, parent in self._runtimes.copy().items():
                if parent == runtime.process.parent():
                    runtime.inherit_variables(other)
            self._runtimes[runtime] = pid
            self._spawn(self._admit_threads, arrived, runtime)

    def _admit_threads(self, door: socket.socket, runtime: Runtime) -> None:
        try:
            for arrived, _ in self._arrivals(door):
                self._spawn(self._serve_thread, arrived, runtime)
        except Nonsense as error:
            self._fail(error)
        finally:
            runtime.close()
            sys.stdout.buffer.write(
                runtime.take_output()
            )  # which the program did not live to print
            del self._runtimes[runtime]

    def _serve_thread(self, channel: socket.socket, runtime: Runtime) -> None:
        thread = HostThread(connection := Connection(channel))
        if (request := connection.request()).number == _SERVE:
            runtime.new_helpers.put(connection)
            return
        try:
            while True:
                with runtime.scheduler.lock:
                    result = _answer(runtime, thread, request)
                    runtime.print_output(connection)
                connection.reply(result)
                request = connection.request()
        finally:
            self._sockets.discard(channel)
            if thread.stream:
                runtime.scheduler.retire(thread.stream)
            if runtime.scheduler.is_closed or not runtime.scheduler.unfinished:
                connection.close()  # or an operation may still be using it


def _answer(runtime: Runtime, thread: HostThread, request: CallRequest) -> int | str:
    runtime.binaries.note_registrations(request.registrations)
    names, number = export_names(), request.number
    if number == _EXIT:
        runtime.scheduler.synchronise_all()
        runtime.list_leaks()
        return 0
    if not (number == _MANAGE or 0 <= number < len(names)):
        raise Nonsense(f"the program has sent nonsense: there is no call {number}")
    exported = "__managed__" if number == _MANAGE else names[number]
    name = short_name(exported.removesuffix(PER_THREAD_SUFFIX))
    site = CallSite(name, request.frames, runtime.process)
    call, export = (
        HipCall(runtime, thread, site, exported.endswith(PER_THREAD_SUFFIX)),
        EXPORTS.get(name),
    )
    try:
        if number == _MANAGE:
            return _manage(call, *request.words[:5])
        if not export:
            raise Unsupported("")
        if not _NEEDS_NO_DEVICE.fullmatch(name):
            require(runtime.is_visible(thread.connection), "NoDevice")
        if export.uses_device:
            runtime.raise_sticky()
        result = export(call, request.words)
    except HipError as error:
        result = error.code
    except Unmapped:
        result = CODES["InvalidValue"]
    except MemoryError:
        result = CODES["OutOfMemory"]
    except Unsupported as error:
        subject = f"{name}: {error}" if str(error) else name
        text = f"{subject} is not simulated\n  call    "
        runtime.session.report.add("unsupported", subject, lambda: f"{text}{site}")
        result = INTERNAL_ERROR if name.startswith("hiprtc") else CODES["NotSupported"]
    # Before HIP 7, a call that succeeds clears the error of the one before.
    is_noted = result != CODES["NotReady"] and (result or runtime.major < 7)
    if is_noted and not (export and export.keeps_last_error):
        thread.last_error = int(result)
    return result


def _manage(call: HipCall, binary: int, pointer: int, value: int, name: int, size: int) -> int:
    """Allocate a `__managed__` variable, whose address the program needs before any other call."""
    runtime, connection = call.runtime, call.connection
    found = runtime.memory.allocate(MemoryKind.MANAGED, max(size, 1), 0, call.site, connection)
    assert found.buffer
    found.is_variable = True
    connection.read_rows(value, 0, found.buffer.array[np.newaxis, :size])
    variables = runtime.binaries.managed.setdefault(binary, {})
    variables[os.fsdecode(connection.read_text(name))] = DeviceVariable(found.buffer.address, size)
    call.put(pointer, "Q", found.buffer.address)
    return 0
