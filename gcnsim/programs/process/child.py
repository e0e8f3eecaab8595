"""Starts the program as a child process, which does not outlive the simulator."""

import contextlib
import ctypes
import os
import re
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gcnsim.errors import Error
from gcnsim.programs.process.library import soname

DEVICE_LISTS = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"
_PR_SET_PDEATHSIG = 1
_FORWARDED = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT
_SIGNALLED = threading.Event()
was_signalled = _SIGNALLED.is_set


def environment_for(folders: Mapping[int, Path], major: int | None) -> dict[str, str]:
    """Return an environment in which the program finds our library, and not ROCm's."""
    # The user's choice among the machine's real GPUs must not hide the simulated one.
    environment = {name: value for name, value in os.environ.items() if name not in DEVICE_LISTS}

    def prepend(variable: str, value: str) -> None:
        environment[variable] = ":".join(filter(None, [value, environment.get(variable)]))

    ordered = sorted(folders, key=lambda each: each != major)
    prepend("LD_LIBRARY_PATH", ":".join(_spelled(folders[each]) for each in ordered))
    if major:  # since a path that was built into the program comes before that variable
        prepend("LD_PRELOAD", f"{_spelled(folders[major])}/{soname(major)}")
        prepend("ASAN_OPTIONS", "verify_asan_link_order=0")
    return environment


def _spelled(folder: Path) -> str:
    """Spell a folder for the dynamic loader, whose lists have no way to quote a separator."""
    if re.search(r"[\s:;$]", str(folder)):
        return f"/proc/{os.getpid()}/fd/{os.open(folder, os.O_PATH)}"
    return str(folder)


@contextlib.contextmanager
def started(
    path: Path, arguments: Sequence[str], environment: Mapping[str, str], inherited: Sequence[int]
) -> Iterator["subprocess.Popen[bytes]"]:
    """Start a program, and pass on to it the signals that would end this process."""
    prctl = ctypes.CDLL(None).prctl
    for descriptor in inherited:
        os.set_inheritable(descriptor, True)
    try:
        child = subprocess.Popen(
            arguments,
            executable=path.absolute(),
            env=environment,
            close_fds=False,  # so that it has those which the user's shell opened
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        )
    except OSError as error:
        raise Error(f"{path} cannot be started: {error.strerror}") from None

    def forward(number: int, _: object) -> None:
        _SIGNALLED.set()
        child.send_signal(number)

    _SIGNALLED.clear()
    before = {each: signal.signal(each, forward) for each in _FORWARDED}
    try:
        yield child
    finally:
        child.kill()
        child.wait()
        for each, handler in before.items():
            signal.signal(each, handler)
