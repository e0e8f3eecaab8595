"""A command that does what tests need of a job: it leaves a trace, waits, raises or dies."""

import json
import os
import signal
import time
from pathlib import Path

from gcnsim.campaign import Runner
from gcnsim.campaign.commands import Command, JobOutcome

PATIENCE = 120  # seconds; reached only when a test fails


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def _prepare(inputs):
    folder, name, action = (inputs.settings[key] for key in ("folder", "name", "action"))

    def work():
        with Path(folder, f"{name}.starts").open("a") as file:
            print(os.getpid(), file=file)
        if action == "raise":
            raise ZeroDivisionError("a bug")
        if action == "die" or (action == "die once" and len(starts(folder, name)) == 1):
            os.kill(os.getpid(), signal.SIGKILL)
        if action == "wait":
            wait_until(Path(folder, "go").exists)
        return JobOutcome("passed", report={"name": name})

    return work


_KEYS = dict.fromkeys(["command", "name", "folder", "action"], (str,))
run_stunts = Runner(Command("stunt", _prepare, _KEYS, required=())).run_campaign


def stunts(folder, *actions):
    """Jobs named 0, 1, 2..."""
    return [
        {"command": "stunt", "name": str(n), "folder": str(folder), "action": action}
        for n, action in enumerate(actions)
    ]


def starts(folder, name):
    """The processes that have started this job."""
    path = Path(folder, f"{name}.starts")
    return list(map(int, path.read_text().split())) if path.exists() else []


def on_disk(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def statuses(results):
    return [result["status"] for result in results]
