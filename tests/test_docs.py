"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(language):
    """But for those that install the project, and Python that asserts nothing: fragments."""
    pattern = re.compile(f"```{language}\n(.*?)```", re.DOTALL)
    return [
        pytest.param(code, id=page.name)
        for page in PAGES
        for code in pattern.findall(page.read_text())
        if "pip install" not in code and (language == "sh" or "assert" in code)
    ]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def dead_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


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


def test_links(tmp_path):
    assert [(page.name, link) for page in PAGES for link in dead_links(page)] == []
    (page := tmp_path / "a.md").write_text("## `A`, b\n[1](#a-b) [2](a.md#b) [3](b.md)")
    assert list(dead_links(page)) == ["a.md#b", "b.md"]


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^.*bin/pytest.*$", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert command in (ROOT / ".ci/run").read_text().splitlines()
