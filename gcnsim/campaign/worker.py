"""Run one job. This is the part of a campaign that runs on an executor."""

import functools
import hashlib
import importlib.resources
import json
import pickle
import time
import traceback
from pathlib import Path
from typing import NamedTuple

from gcnsim.campaign.commands import Command, JobOutcome
from gcnsim.campaign.inputs import Inputs
from gcnsim.campaign.jobs import Job
from gcnsim.errors import Error, KernelFault, out_of_memory
from gcnsim.formats.reports import fault_json


class Task(NamedTuple):
    """All that a worker is sent to run one job."""

    command: Command
    job: Job
    session: str  # identifies this run of the campaign
    known_inputs: str | None  # the digest with which the job already has a result


def run_task(pickled: bytes) -> str | None:
    """Return a job's outcome as JSON, or None if its stored result still holds.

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
        outcome = JobOutcome("failed", str(fault), fault_json(fault))
    except Error as error:
        outcome = JobOutcome("refused", str(error))
    except MemoryError as error:
        outcome = JobOutcome("refused", out_of_memory(error))
    except (Exception, SystemExit):  # a tool is the user's code
        outcome = JobOutcome("crashed", traceback.format_exc())
    return json.dumps(outcome.as_result(time.perf_counter() - start, digest))


@functools.cache
def _digest_of_package(name: str) -> str:
    folder = Path(str(importlib.resources.files(name)))
    files = sorted(path for path in folder.rglob("*.*") if "__pycache__" not in path.parts)
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
