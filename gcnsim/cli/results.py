"""Print the faults and findings that any launch may have."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import click

from gcnsim.cli.group import UNSOUND, exit_with
from gcnsim.cli.output import DOUBTFUL, say, say_json, say_output
from gcnsim.device.run import Finding, Run, ignored_in_words
from gcnsim.errors import KernelFault
from gcnsim.formats.reports import fault_json

_Result = TypeVar("_Result")

ignore_option = click.option(
    "--ignore",
    multiple=True,
    metavar="KIND[@WHERE]",
    help="Only count these findings: hazard, or at a line, pc or function, hazard@k.s:41.",
)


def launch_or_report_fault(kernel: str, as_json: bool, launch: Callable[[], _Result]) -> _Result:
    """Return a launch's result. On a fault, print its output and findings, and end the command."""
    try:
        return launch()
    except KernelFault as fault:
        if not as_json:
            say_output(fault.stdout)
            say_findings(fault)
            raise
        say_json({"kernel": kernel, **fault_json(fault)})
        exit_with(UNSOUND)


def say_findings(outcome: Run | KernelFault, err: bool = False) -> None:
    for finding in outcome.findings:
        say(finding, colour=DOUBTFUL, err=err)
    say_ignored(outcome.ignored, err=err)


def say_ignored(findings: Sequence[Finding], subject: str = "", err: bool = False) -> None:
    if findings:
        say(ignored_in_words(findings), subject=subject, err=err)
