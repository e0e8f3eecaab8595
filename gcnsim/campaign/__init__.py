"""Run many jobs on any executor, and keep their results on disk."""

import os
from concurrent.futures import Executor
from typing import Any

from gcnsim.campaign.commands import COMMANDS, Command
from gcnsim.campaign.jobs import Campaign


class Runner:
    """A runner of campaigns with a set of commands. `instrument` makes one that has more."""

    def __init__(self, *commands: Command) -> None:
        self.commands = {command.name: command for command in commands}

    def run_campaign(
        self,
        campaign: Campaign,
        results: str | os.PathLike[str],
        *,
        executor: Executor | str | None = None,
        workers: int | None = None,
    ) -> list[dict[str, Any]]:
        """Run the jobs that have no up-to-date result in the file `results`, and return all.

        `campaign` is a campaign file, or its jobs as mappings. `executor` is an executor, the
        address of a Dask scheduler, or None for local processes. `workers` jobs run at a time.
        """
        from gcnsim.campaign.driver import run_jobs  # this is slow to import

        return run_jobs(campaign, self.commands, results, executor, workers)[0]


RUNNER = Runner(*COMMANDS)
run_campaign = RUNNER.run_campaign
