"""What both commands print."""

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import click

JSON_VERSION = 1
GOOD, DOUBTFUL, BAD = "green", "yellow", "red"
# Controls but for tab and newline; marks that break a line or reorder it; lone surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_HEADING = re.compile(r"[^:;\n]+")
_MANY = 50
_Item = TypeVar("_Item")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def visible(text: object) -> str:
    """Names and output come from the user's files, and must not steer the terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def say(text: object, *, colour: str = "", subject: str = "", err: bool = False) -> None:
    """Print "subject: text". `colour` is for the text's first words, such as a finding's kind."""
    shown = visible(text)
    if colour and not os.environ.get("NO_COLOR"):  # and click removes it, but on a terminal
        shown = _HEADING.sub(lambda match: click.style(match[0], colour, bold=True), shown, 1)
    click.echo(f"{visible(subject)}: {shown}" if subject else shown, err=err)


def say_output(stdout: str) -> None:
    """What a kernel printed, with its last line ended. A pipe or a file gets it unescaped."""
    if stdout:
        lines = stdout.removesuffix("\n")
        click.echo(visible(lines) if sys.stdout.isatty() else lines.encode())


def say_json(report: Mapping[str, Any]) -> None:
    command = click.get_current_context().command.name
    click.echo(json.dumps({"version": JSON_VERSION, "command": command, **report}, indent=2))


def with_progress(items: Sequence[_Item], unit: str, as_json: bool) -> Iterable[_Item]:
    """For a long listing. One that streams to a terminal or a pager shows its own progress."""
    if len(items) < _MANY or not (as_json or sys.stdout.seekable()):
        return items
    from gcnsim.progress import progress_bar  # which is slow to import

    return progress_bar(iterable=items, unit=unit)


def example(*lines: str) -> str:
    """A command's `epilog`. Several lines make one command."""
    return "\b\nExample:\n  " + " \\\n      ".join(lines)
