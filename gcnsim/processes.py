"""Run work in local processes, which end with the process that started them."""

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any

import loky

_POLL_SECONDS = 0.5


class LocalProcesses(Executor):
    """An executor that starts a process for each concurrent job. Each is a pool of its own, because
    a pool fails every job that it holds when one worker dies.
    """

    def __init__(self) -> None:
        self._last_jobs: dict[Any, Future[Any]] = {}  # by pool

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        idle = (pool for pool, future in self._last_jobs.items() if future.done())
        pool = next(idle, None) or loky.ProcessPoolExecutor(
            1, initializer=_start_worker, initargs=(os.getpid(),)
        )
        try:
            self._last_jobs[pool] = future = pool.submit(function, *arguments, **keywords)
        except BrokenExecutor:
            del self._last_jobs[pool]
            return self.submit(function, *arguments, **keywords)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for pool, future in self._last_jobs.items():
            pool.shutdown(wait, kill_workers=not future.done())


def _start_worker(parent: int) -> None:
    """Leave Ctrl-C to the parent process, and end when that does, whatever kills it."""

    def exit_when_orphaned() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_when_orphaned, daemon=True).start()


def core_count() -> int:
    return int(loky.cpu_count())
