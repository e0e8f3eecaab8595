"""Shares out compiling between this process and one more for each other core.

The others only fill the cache. So whatever one of them fails to do is done here afterwards, where
its error can be raised.
"""

import contextlib
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from gcnsim.processes import core_count

_STARTING_COST = 40  # of a process, in the units of `Compilation.cost`
_MOST_PROCESSES = 7
_SERVE = "from gcnsim.engine.codegen.native import serve; serve()"


class Compilation(Protocol):
    """Something to compile."""

    @property
    def request(self) -> str:
        """The line that asks another process for it."""

    @property
    def cost(self) -> int:
        """Roughly how long it takes, where a simple opcode takes 1."""


_Compilation = TypeVar("_Compilation", bound=Compilation)


def own_share(
    jobs: Sequence[_Compilation], on_done: Callable[[], object]
) -> Generator[_Compilation, None, None]:
    """Yield the jobs that this process is to do, and end when the others have done theirs."""
    queue = deque(sorted(jobs, key=lambda job: -job.cost))
    wanted = sum(job.cost for job in list(queue)[1:]) // _STARTING_COST
    with contextlib.ExitStack() as stack:
        turns = []
        for _ in range(min(wanted, _MOST_PROCESSES, core_count() - 1) if wanted else 0):
            with contextlib.suppress(OSError):
                process = stack.enter_context(_start())
                turns.append(turn := threading.Lock())
                feeder = threading.Thread(target=_feed, args=(process, queue, turn, on_done))
                feeder.start()
                stack.callback(feeder.join)
                stack.callback(process.kill)
        for job in _taken(queue):
            yield job
            on_done()
        for turn in turns:
            with turn:
                pass


def _start() -> "subprocess.Popen[bytes]":
    path = os.pathsep.join([str(Path(__file__).parents[3]), *filter(None, sys.path)])
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _SERVE],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": path},
    )


def _taken(queue: deque[_Compilation]) -> Iterator[_Compilation]:
    with contextlib.suppress(IndexError):
        while True:
            yield queue.popleft()


def _feed(
    process: "subprocess.Popen[bytes]",
    queue: deque[_Compilation],
    turn: threading.Lock,
    on_done: Callable[[], object],
) -> None:
    """Give a process jobs, once it has started. It writes a line whenever it is ready for one."""
    assert process.stdin
    assert process.stdout
    if not process.stdout.readline():
        return
    with turn, contextlib.suppress(OSError):
        for job in _taken(queue):
            process.stdin.write(f"{job.request}\n".encode())
            if not process.stdout.readline():
                return
            on_done()
