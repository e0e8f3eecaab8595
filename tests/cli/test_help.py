"""What every command has, whenever it was added."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gcnsim.campaign import driver, executors
from tests.cli.programs import PROGRAMS
from tests.support.kernels import EXAMPLES

COMMANDS = [f"{name} {each}" for name, program in PROGRAMS.items() for each in program.commands]
INTERACTIVE = {"gcnsim debug"}
SLOW = {"gcnsim warm", "gcn-instrument campaign"}  # tests/test_docs.py runs the second's example
MANUAL = EXAMPLES.parent / "docs/commands.md"


def example_of(shell, command):
    _, heading, example = shell(f"{command} -h").partition("Example:")
    assert heading
    return " ".join(example.replace("\\\n", "").split())


@pytest.mark.parametrize("command", COMMANDS)
def test_it_has_an_example_a_whole_summary_help_for_each_option_and_json(shell, command):
    program, name = command.split()
    assert command in example_of(shell, command)
    assert re.search(rf"\n  {name} .*[^.]\.\n", shell(f"{program} --help"))
    options = [p for p in PROGRAMS[program].commands[name].params if p.param_type_name == "option"]
    assert all(option.help for option in options)
    assert any("--json" in option.opts for option in options) or command in INTERACTIVE
    assert re.search(rf"^\| `(gcnsim|{program}) {name}\b", MANUAL.read_text(), re.MULTILINE)


@pytest.mark.parametrize("command", [each for each in COMMANDS if each not in SLOW])
def test_its_example_runs(shell, monkeypatch, command):
    in_this_process = executors.worker_pool(ThreadPoolExecutor(1))
    monkeypatch.setattr(driver, "worker_pool", lambda _: in_this_process)
    Path("examples").symlink_to(EXAMPLES)
    assert shell(example_of(shell, command))


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_version(shell, program):
    assert re.fullmatch(rf"{program}, version \d+\.\d+\S*\n", shell(f"{program} --version"))
