"""The part of a campaign that runs on an executor: one job."""

import functools
import hashlib
import importlib.resources
import json
import pickle
import time
import traceback
from pathlib import Path
from typing import Any, NamedTuple

from gcnsim.campaign.commands import Command, Outcome
from gcnsim.campaign.inputs import Inputs
from gcnsim.campaign.jobs import Job
from gcnsim.errors import Error, KernelFault, out_of_memory
from gcnsim.formats.reports import fault_json


class Task(NamedTuple):
    command: Command
    job: Job
    session: str
    known_inputs: str | None  # the digest with which the job already has a result


def perform(pickled: bytes) -> str | None:
    """The rest of a task's result, as JSON, or None if the one that it has still holds.

    The task comes pickled so that on any executor, threads included, its arrays are copies.
    """
    task: Task = pickle.loads(pickled)
    start, inputs, digest = time.perf_counter(), Inputs(task.job, task.session), None
    try:
        packages = {"gcnsim", task.command.prepare.__module__.partition(".")[0]}
        inputs.depend_on(*map(_digest_of_package, sorted(packages)))
        work = task.command.prepare(inputs)
        if (digest := inputs.digest) == task.known_inputs:
            return None
        outcome = work()
    except KernelFault as fault:
        outcome = Outcome("failed", str(fault), fault_json(fault))
    except Error as error:
        outcome = Outcome("refused", str(error))
    except MemoryError as error:
        outcome = Outcome("refused", out_of_memory(error))
    except (Exception, SystemExit):  # a tool is the user's code
        outcome = Outcome("crashed", traceback.format_exc())
    return json.dumps(ending(outcome, time.perf_counter() - start, digest))


def ending(outcome: Outcome, seconds: float | None, inputs: str | None) -> dict[str, Any]:
    """Only a verdict on the kernel is reused: what stopped a job may be gone by the next run."""
    is_verdict = outcome.status in ("passed", "failed")
    return {**outcome._asdict(), "seconds": seconds, "inputs": inputs if is_verdict else None}


@functools.cache
def _digest_of_package(name: str) -> str:
    folder = Path(str(importlib.resources.files(name)))
    files = sorted(path for path in folder.rglob("*.*") if "__pycache__" not in path.parts)
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
