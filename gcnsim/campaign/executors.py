"""Choose where jobs run: local processes, a Dask cluster or the user's executor."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from gcnsim.errors import Error
from gcnsim.processes import LocalProcesses, core_count


class WorkerPool(NamedTuple):
    """An executor, and what the driver needs to know about it."""

    executor: Executor
    slots: int  # how many jobs at a time keep it busy
    is_gone: Callable[[], bool] = lambda: False  # if it is, its futures will never finish


@contextmanager
def worker_pool(choice: Executor | str | None) -> Iterator[WorkerPool]:
    with ExitStack() as stack:
        if choice is None:
            yield WorkerPool(stack.enter_context(LocalProcesses()), core_count())
        elif isinstance(choice, str):
            client = stack.enter_context(_dask_client(choice))
            # Hand out two jobs a thread, so that none waits for the network.
            slots = max(2 * sum(client.nthreads().values()), core_count())
            yield WorkerPool(
                client.get_executor(pure=False), slots, lambda: client.status == "closed"
            )
        elif isinstance(choice, Executor):
            yield WorkerPool(choice, core_count())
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
