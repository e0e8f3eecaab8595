"""Hand a campaign's jobs to an executor, and record what comes back."""

import json
import os
import pickle
import uuid
from collections import Counter
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, wait
from contextlib import closing
from pathlib import Path
from typing import Any

from gcnsim.campaign.commands import Command, JobOutcome
from gcnsim.campaign.executors import WorkerPool, worker_pool
from gcnsim.campaign.jobs import Campaign, Job, job_key
from gcnsim.campaign.journal import Journal, Result, open_journal
from gcnsim.campaign.plan import plan
from gcnsim.campaign.worker import Task, run_task
from gcnsim.device.options import whole_number
from gcnsim.errors import Error
from gcnsim.progress import progress_bar

_Future = Future[str | None]
_POLL_SECONDS = 1


def run_jobs(
    campaign: Campaign,
    commands: Mapping[str, Command],
    path: str | os.PathLike[str],
    choice: Executor | str | None,
    workers: int | None,
) -> tuple[list[Result], int]:
    """Run a campaign. Return its results in order, and how many of them were reused."""
    workers = None if workers is None else whole_number("workers", workers, 1)
    session = uuid.uuid4().hex
    jobs = plan(campaign, commands, session)
    with open_journal(Path(path)) as journal, worker_pool(choice) as pool:
        driver = _Driver(commands, session, journal, pool)
        with progress_bar(total=len(jobs), unit="job") as bar:
            # What crashed last time goes last, in case it takes the executor with it.
            lost = driver.run(sorted(jobs, key=driver.has_crashed), workers or pool.slots, bar)
            # Retry lost jobs alone: another job, or too many at once, may have killed the worker.
            bar.update(-len(lost))
            driver.run(lost, 1, bar)
        results = [journal.latest[job_key(job.heading)] for job in jobs]
        journal.keep_only(results)
    return results, driver.reused


class _Driver:
    def __init__(
        self, commands: Mapping[str, Command], session: str, journal: Journal, pool: WorkerPool
    ) -> None:
        self._commands, self._session = commands, session
        self._journal, self._pool = journal, pool
        self._statuses: Counter[str] = Counter()
        self.reused = 0

    def has_crashed(self, job: Job) -> bool:
        return self._result(job).get("status") == "crashed"

    def run(self, jobs: list[Job], at_once: int, bar: Any) -> list[Job]:
        """Run and record jobs, and return those whose worker was lost."""
        lost = []
        with closing(self._as_completed(jobs, at_once)) as finished:
            for job, future in finished:
                if self._record(job, future):
                    self._statuses[self._result(job)["status"]] += 1
                else:
                    lost.append(job)
                bar.set_postfix(self._statuses, refresh=False)
                bar.update()
        return lost

    def _result(self, job: Job) -> Result:
        return self._journal.latest.get(job_key(job.heading), {})

    def _record(self, job: Job, future: _Future) -> bool:
        try:
            text = future.result()
        except CancelledError:
            raise _stopped("it has cancelled one") from None
        except Exception as error:
            message = f"the job was lost, with {type(error).__name__}: {error}"
            self._journal.add(job.heading | JobOutcome("crashed", message).as_result())
            return False
        if text is None:
            self.reused += 1
        else:
            self._journal.add(job.heading | json.loads(text))
        return True

    def _as_completed(
        self, jobs: list[Job], at_once: int
    ) -> Generator[tuple[Job, _Future], None, None]:
        running: dict[_Future, Job] = {}

        def until_only(count: int) -> Iterator[tuple[Job, _Future]]:
            while len(running) > count:
                done, _ = wait(running, _POLL_SECONDS, FIRST_COMPLETED)
                if not done and self._pool.is_gone():
                    raise _stopped("its scheduler is gone")
                for future in done:
                    yield running.pop(future), future

        try:
            for job in jobs:
                command, known = self._commands[job.settings["command"]], self._result(job)
                task = pickle.dumps(Task(command, job, self._session, known.get("inputs")))
                try:
                    running[self._pool.executor.submit(run_task, task)] = job
                except Exception as error:
                    yield from until_only(0)
                    raise _stopped(error) from error
                yield from until_only(at_once - 1)
            yield from until_only(0)
        finally:
            for future in running:
                future.cancel()


def _stopped(cause: object) -> Error:
    return Error(
        f"the executor takes no more jobs: {cause}\n"
        "The results so far are kept; run the campaign again for the rest."
    )
