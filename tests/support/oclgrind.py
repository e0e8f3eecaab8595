"""Runs an OpenCL kernel on Oclgrind, the oracle for races, and reads its reports."""

import math
import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.support import oracles

_ENTITY = re.compile(r"entity: +Global\S+ Local\((\S+)\) Group\((\S+)\)\n\s*(.*)")


class Access(NamedTuple):
    group: str
    item: int  # the work-item's number in its group
    instruction: str  # in LLVM's IR

    @property
    def kind(self):
        if "atomic_" in self.instruction:
            return "atomic"
        return "store" if self.instruction.startswith("store") else "load"


class Race(NamedTuple):
    first: Access
    second: Access
    report: str


def races(source, name, arguments, grid, block):
    """What `oclgrind --data-races` reports. Arguments are arrays, and any other error raises."""
    grid, block = ((*extent, 1, 1)[:3] for extent in (grid, block))
    lines = ["kernel.cl", name, _spaced(np.multiply(grid, block)), _spaced(block)]
    lines += [f"<size={each.nbytes} uint> {_spaced(each.view(np.uint32))}" for each in arguments]
    command = [oracles.program("oclgrind-kernel"), "--data-races", "--num-threads", "1"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.cl").write_text(source)
        Path(folder, "launch").write_text("\n".join([*lines, ""]))
        command += ["--max-errors", "1000000", "--log", "log", "launch"]
        subprocess.run(command, cwd=folder, check=True)
        log = Path(folder, "log").read_text()
    return [_race(each, block) for each in re.split(r"\n(?=\S)", log)[1:]]


def _spaced(numbers):
    return " ".join(map(str, np.asarray(numbers).tolist()))


def _race(report, block):
    assert "data race" in report, report
    accesses = (
        Access(group, _number(local, block), instruction)
        for local, group, instruction in _ENTITY.findall(report)
    )
    return Race(*accesses, report.strip())


def _number(local_id, block):
    return sum(int(x) * math.prod(block[:axis]) for axis, x in enumerate(local_id.split(",")))
