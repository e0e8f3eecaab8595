"""Expand a campaign into its jobs, and refuse any mistake in it before a job runs."""

import fnmatch
import itertools
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gcnsim.campaign.commands import Command
from gcnsim.campaign.inputs import Inputs
from gcnsim.campaign.jobs import Campaign, Job, job_key
from gcnsim.campaign.sweeps import Sweep
from gcnsim.errors import Error, LaunchError
from gcnsim.files import read_versioned_toml
from gcnsim.suggestions import suggestion

CAMPAIGN_FILE_VERSION = 1
MOST_JOBS = 1_000_000
_TYPE_NAMES = {
    str: "a string",
    int: "a whole number",
    float: "a fraction",
    list: "a list",
    dict: "a table",
    bool: "true or false",
}


def plan(campaign: Campaign, commands: Mapping[str, Command], session: str) -> list[Job]:
    if isinstance(campaign, str | os.PathLike):
        path = Path(campaign)
        origin, folder, tables = str(path), path.parent, _read(path)
    elif isinstance(campaign, Iterable) and not isinstance(campaign, Mapping):
        origin, folder, tables = "the campaign", Path(), campaign
    else:
        raise LaunchError(f"a campaign is a path or a list of jobs, not {type(campaign).__name__}")

    planner = _Planner(commands, folder.absolute(), session)
    for number, table in enumerate(tables, 1):
        try:
            planner.add(table)
        except Error as error:
            raise type(error)(f"{origin}, job {number}: {error}") from None
    if not planner.jobs:
        raise LaunchError(f"{origin} has no jobs")
    return list(planner.jobs.values())


def _read(path: Path) -> Iterable[Any]:
    settings = read_versioned_toml(path, "campaign file", CAMPAIGN_FILE_VERSION)
    tables = settings.pop("job", [])
    if settings or not isinstance(tables, list):
        stray = next(iter(settings), "[job]")
        raise LaunchError(f"{path} has {stray}; a campaign has only a version and [[job]] tables")
    return tables


class _Planner:
    def __init__(self, commands: Mapping[str, Command], folder: Path, session: str) -> None:
        self._commands, self._folder, self._session = commands, folder, session
        self.jobs: dict[str, Job] = {}

    def add(self, table: Any) -> None:
        if not isinstance(table, Mapping):
            raise LaunchError(f"a job is a table of keys and values, not {table!r}")
        written = {"command": "run", **table}
        sweep = Sweep(written.pop("sweep", {}))
        self._make_room(sweep.size)
        for settings, point in sweep.fill(written):
            self._check(settings)
            for job in self._for_each_kernel(Job(settings, point, self._folder)):
                if self.jobs.setdefault(job_key(job.heading), job) is not job:
                    raise LaunchError(f"{job.heading['name']} comes twice; give each its own name")

    def _make_room(self, count: int) -> None:
        if len(self.jobs) + count > MOST_JOBS:
            raise LaunchError(f"a campaign has at most {MOST_JOBS:,} jobs")

    def _check(self, settings: Mapping[str, Any]) -> None:
        name = settings["command"]
        if not isinstance(name, str) or name not in self._commands:
            raise LaunchError(
                f"there is no command {name}; gcnsim has run, compare and lint,"
                " and gcn-instrument has those, apply and verify"
            )
        command = self._commands[name]
        for key, value in settings.items():
            if key not in command.keys:
                known = [*sorted(command.keys), "sweep"]
                hint = suggestion(key, known) or f"its keys are {', '.join(known)}"
                raise LaunchError(f"{name} has no key {key}; {hint}")
            if (int if isinstance(value, np.integer) else type(value)) not in command.keys[key]:
                wanted = " or ".join(_TYPE_NAMES[kind] for kind in command.keys[key])
                raise LaunchError(f"{key} must be {wanted}, not {value!r}")
        if missing := [key for key in command.required if key not in settings]:
            raise LaunchError(f"{name} needs the key {missing[0]}")
        if "kernel" in settings and "kernels" in settings:
            raise LaunchError("give kernel or kernels, not both")
        if not all(isinstance(path, str) for path in settings.get("with", [])):
            raise LaunchError("with must be a list of paths")
        _refuse_views(settings.get("args", []))

    def _for_each_kernel(self, job: Job) -> list[Job]:
        if (pattern := job.settings.get("kernels")) is None:
            return [job]
        symbols = Inputs(job, self._session).kernel_names()
        chosen = [symbol for symbol in symbols if fnmatch.fnmatchcase(symbol, pattern)]
        if not chosen:
            raise LaunchError(f"no kernel of {job.settings['file']} has a symbol like {pattern}")
        self._make_room(len(chosen))
        return [replace(job, settings={**job.settings, "kernel": symbol}) for symbol in chosen]


def _refuse_views(arguments: list[Any]) -> None:
    """Refuse views that a job's copies cannot keep. An array that is passed twice stays one."""
    arrays = [(n, each) for n, each in enumerate(arguments) if isinstance(each, np.ndarray)]
    for n, array in arrays:
        if not array.flags.forc:
            raise LaunchError(f"argument {n} has strides that a job's copy of it cannot keep")
    for (n, first), (m, second) in itertools.combinations(arrays, 2):
        if first is not second and np.may_share_memory(first, second):
            raise LaunchError(f"arguments {n} and {m} overlap, which a job's copies cannot")
