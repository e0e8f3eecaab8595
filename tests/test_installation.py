"""The main job, from a copy of the package that is installed away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import oracles

pytestmark = pytest.mark.sampled

ROOT = Path(__file__).parents[1]


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "-q", *arguments, "--no-deps"], check=True)


def wheel(folder):
    pip("wheel", ROOT, "-w", folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    oracles.program("git")
    return f"git+{ROOT.as_uri()}" if (ROOT / ".git").exists() else oracles.missing("a git checkout")


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_main_job_runs(tmp_path, source):
    site = tmp_path / "site"
    pip("install", source(tmp_path), "--target", site)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    environment = os.environ | {"PYTHONPATH": str(site), "GCNSIM_COMPILER": "ziglang"}

    def python(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert python("-c", "import instrument; print(instrument.__file__)").startswith(str(site))
    printed = python("examples/quickstart.py")
    assert all(f"N = {n}: equivalent" in printed for n in (64, 128, 256, 512))
    assert printed.count("C == A + B: True; block counts equal the simulator's own: True") == 4
    # OpenCL C needs the headers, and the tool the probes, that the package carries.
    verify = [
        site / "bin/gcn-instrument",
        "verify",
        "examples/divergent.cl",
        "-l",
        "examples/vadd.toml",
        "--tool=hostcall-trace",
    ]
    assert "divergent: equivalent" in python(*verify)
