"""Choose where jobs run: local processes, a Dask cluster or the user's executor."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import loky

from gcnsim.errors import Error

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


def _start_worker(campaign: int) -> None:
    """Leave Ctrl-C to the campaign's process, and end when that does, whatever kills it."""

    def exit_when_orphaned() -> None:
        while os.getppid() == campaign:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_when_orphaned, daemon=True).start()


class WorkerPool(NamedTuple):
    """An executor, and what the driver needs to know about it."""

    executor: Executor
    slots: int  # how many jobs at a time keep it busy
    is_gone: Callable[[], bool] = lambda: False  # if it is, its futures will never finish


@contextmanager
def worker_pool(choice: Executor | str | None) -> Iterator[WorkerPool]:
    with ExitStack() as stack:
        if choice is None:
            yield WorkerPool(stack.enter_context(LocalProcesses()), loky.cpu_count())
        elif isinstance(choice, str):
            client = stack.enter_context(_dask_client(choice))
            # Hand out two jobs a thread, so that none waits for the network.
            slots = max(2 * sum(client.nthreads().values()), loky.cpu_count())
            yield WorkerPool(
                client.get_executor(pure=False), slots, lambda: client.status == "closed"
            )
        elif isinstance(choice, Executor):
            yield WorkerPool(choice, loky.cpu_count())
        else:
            raise Error(f"executor must be an Executor or a scheduler's address, not {choice!r}")


def _dask_client(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise Error('a scheduler needs Dask: pip install "gcnsim[dask]"') from None
    if not address.strip():  # Dask would start a cluster of its own
        raise Error("the scheduler's address is empty")
    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Error(f"cannot reach a Dask scheduler at {address}: {error}") from None
