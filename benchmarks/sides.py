"""Runs the sides of a comparison in processes of their own, which take turns.

A side is this gcnsim, another checkout of it, or a peer such as PoCL.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import click

ONE_THREAD = dict.fromkeys(
    ["POCL_MAX_PTHREAD_COUNT", "OCLGRIND_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"
)
beside_option = click.option(
    "--beside",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    help="Another checkout of gcnsim, to measure in the same rounds.",
)


def environment(checkout=None):
    return os.environ | ONE_THREAD | ({"PYTHONPATH": checkout} if checkout else {})


def missing_peers():
    """Name the peers that are not installed, each with what it needs."""
    probe = "import pyopencl; print(pyopencl.get_platforms())"
    platforms = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True).stdout
    missing = {} if "Portable" in platforms else {"pocl": "pyopencl, and Debian's pocl-opencl-icd"}
    if not platforms or not shutil.which("oclgrind"):
        missing["oclgrind"] = "pyopencl, and Debian's oclgrind"
    return missing


class Side:
    """A script of this folder that answers each line of its input with one of JSON."""

    def __init__(self, script, *arguments, checkout=None, wrapper=()):
        self._name = " ".join([script, *arguments])
        command = [*wrapper, sys.executable, Path(__file__).with_name(script), *arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(command, env=environment(checkout), text=True, **pipes)

    def ask(self, request=""):
        print(request, file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise click.ClickException(f"{self._name} failed")
        return json.loads(answer)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()
        if self._process.returncode:
            raise click.ClickException(f"{self._name} failed")


def serve(answer):
    for line in sys.stdin:
        print(json.dumps(answer(line.strip())), flush=True)
