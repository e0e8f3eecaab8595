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
from typing import Any, NamedTuple

from gcnsim.campaign import Campaign
from gcnsim.campaign.commands import Command, Outcome
from gcnsim.campaign.executors import Workforce, workforce_for
from gcnsim.campaign.jobs import Job, identity
from gcnsim.campaign.journal import Journal, Result, open_journal
from gcnsim.campaign.plan import plan
from gcnsim.campaign.worker import Task, ending, perform
from gcnsim.device.options import whole_number
from gcnsim.errors import Error
from gcnsim.progress import progress_bar

Answer = Future[str | None]
_POLL_SECONDS = 1


class Summary(NamedTuple):
    results: list[Result]  # in the campaign's order
    reused: int


def conduct(
    campaign: Campaign,
    commands: Mapping[str, Command],
    path: str | os.PathLike[str],
    choice: Executor | str | None,
    workers: int | None,
) -> Summary:
    workers = None if workers is None else whole_number("workers", workers, 1)
    session = uuid.uuid4().hex
    jobs = plan(campaign, commands, session)
    with open_journal(Path(path)) as journal, workforce_for(choice) as workforce:
        driver = _Driver(commands, session, journal, workforce)
        with progress_bar(total=len(jobs), unit="job") as bar:
            # What crashed last time goes last, in case it takes the executor with it.
            lost = driver.run(sorted(jobs, key=driver.has_crashed), workers or workforce.slots, bar)
            # A worker may have died of another job, or of too many at once.
            bar.update(-len(lost))
            driver.run(lost, 1, bar)
        results = [journal.latest[identity(job.heading)] for job in jobs]
        journal.keep_only(results)
    return Summary(results, driver.reused)


class _Driver:
    def __init__(
        self, commands: Mapping[str, Command], session: str, journal: Journal, workforce: Workforce
    ) -> None:
        self._commands, self._session = commands, session
        self._journal, self._workforce = journal, workforce
        self._statuses: Counter[str] = Counter()
        self.reused = 0

    def has_crashed(self, job: Job) -> bool:
        return self._result(job).get("status") == "crashed"

    def run(self, jobs: list[Job], at_once: int, bar: Any) -> list[Job]:
        """Gives the jobs for which no answer came."""
        lost = []
        with closing(self._answers(jobs, at_once)) as answers:
            for job, answer in answers:
                if self._record(job, answer):
                    self._statuses[self._result(job)["status"]] += 1
                else:
                    lost.append(job)
                bar.set_postfix(self._statuses, refresh=False)
                bar.update()
        return lost

    def _result(self, job: Job) -> Result:
        return self._journal.latest.get(identity(job.heading), {})

    def _record(self, job: Job, answer: Answer) -> bool:
        try:
            text = answer.result()
        except CancelledError:
            raise _stopped("it has cancelled one") from None
        except Exception as error:
            message = f"the job was lost, with {type(error).__name__}: {error}"
            self._journal.add(job.heading | ending(Outcome("crashed", message), None, None))
            return False
        if text is None:
            self.reused += 1
        else:
            self._journal.add(job.heading | json.loads(text))
        return True

    def _answers(self, jobs: list[Job], at_once: int) -> Generator[tuple[Job, Answer], None, None]:
        running: dict[Answer, Job] = {}

        def until_only(count: int) -> Iterator[tuple[Job, Answer]]:
            while len(running) > count:
                done, _ = wait(running, _POLL_SECONDS, FIRST_COMPLETED)
                if not done and self._workforce.is_gone():
                    raise _stopped("its scheduler is gone")
                for answer in done:
                    yield running.pop(answer), answer

        try:
            for job in jobs:
                command, known = self._commands[job.settings["command"]], self._result(job)
                task = pickle.dumps(Task(command, job, self._session, known.get("inputs")))
                try:
                    running[self._workforce.executor.submit(perform, task)] = job
                except Exception as error:
                    yield from until_only(0)
                    raise _stopped(error) from error
                yield from until_only(at_once - 1)
            yield from until_only(0)
        finally:
            for answer in running:
                answer.cancel()


def _stopped(cause: object) -> Error:
    return Error(
        f"the executor takes no more jobs: {cause}\n"
        "The results so far are kept; run the campaign again for the rest."
    )
