"""Print text, JSON and progress for `gcnsim` and `gcn-instrument`."""

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import click

JSON_VERSION = 1
GOOD, DOUBTFUL, BAD = "green", "yellow", "red"
# This matches controls except tab and newline, line-breaking or reordering marks, and surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_HEADING = re.compile(r"[^:;\n]+")
_MANY = 50
_Item = TypeVar("_Item")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def visible(text: object) -> str:
    """Escape control characters, so that text from a user's files cannot control the terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def say(text: object, *, colour: str = "", subject: str = "", err: bool = False) -> None:
    """Print "subject: text". `colour` is for the text's first words, such as a finding's kind."""
    shown = visible(text)
    if colour and not os.environ.get("NO_COLOR"):  # click strips it unless on a terminal
        shown = _HEADING.sub(lambda match: click.style(match[0], colour, bold=True), shown, 1)
    click.echo(f"{visible(subject)}: {shown}" if subject else shown, err=err)


def say_output(stdout: str) -> None:
    """Print a kernel's output, and end its last line. A pipe or a file gets it unescaped."""
    if stdout:
        lines = stdout.removesuffix("\n")
        click.echo(visible(lines) if sys.stdout.isatty() else lines.encode())


def say_json(report: Mapping[str, Any]) -> None:
    command = click.get_current_context().command.name
    click.echo(json.dumps({"version": JSON_VERSION, "command": command, **report}, indent=2))


def with_progress(items: Sequence[_Item], unit: str, as_json: bool) -> Iterable[_Item]:
    """Add a progress bar to a long listing, unless it streams to a terminal or a pager."""
    if len(items) < _MANY or not (as_json or sys.stdout.seekable()):
        return items
    from gcnsim.progress import progress_bar  # this is slow to import

    return progress_bar(iterable=items, unit=unit)


def example(*lines: str) -> str:
    """Format an example as a command's `epilog`. Several lines make one command."""
    return "\b\nExample:\n  " + " \\\n      ".join(lines)
