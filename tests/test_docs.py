"""The manual's examples run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def blocks(language):
    """But for those that install the project, and Python that asserts nothing: fragments."""
    pattern = re.compile(f"```{language}\n(.*?)```", re.DOTALL)
    return [
        pytest.param(code, id=page.name)
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
        for code in pattern.findall(page.read_text())
        if "pip install" not in code and (language == "sh" or "assert" in code)
    ]


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("code", blocks("python"))
def test_python(code):
    exec(code, {})


@pytest.mark.parametrize("script", blocks("sh"))
def test_commands(script):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    assert subprocess.run(["sh", "-ec", script], env=os.environ | {"PATH": path}).returncode == 0


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^.*pytest.*$", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert command in (ROOT / ".ci/run").read_text().splitlines()
