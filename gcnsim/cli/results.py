"""Faults and findings, which any launch may have."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from gcnsim.cli.output import DOUBTFUL, say, say_json, say_output
from gcnsim.cli.program import UNSOUND, end
from gcnsim.device.run import Finding, Run, ignored_in_words
from gcnsim.errors import KernelFault
from gcnsim.formats.reports import fault_json

_Result = TypeVar("_Result")


def unless_it_faults(kernel: str, as_json: bool, launch: Callable[[], _Result]) -> _Result:
    """A fault ends the command. What the kernel had printed is not lost."""
    try:
        return launch()
    except KernelFault as fault:
        if not as_json:
            say_output(fault.stdout)
            say_findings(fault)
            raise
        say_json({"kernel": kernel, **fault_json(fault)})
        end(UNSOUND)


def say_findings(outcome: Run | KernelFault, err: bool = False) -> None:
    for finding in outcome.findings:
        say(finding, colour=DOUBTFUL, err=err)
    say_ignored(outcome.ignored, err=err)


def say_ignored(findings: Sequence[Finding], subject: str = "", err: bool = False) -> None:
    if findings:
        say(ignored_in_words(findings), subject=subject, err=err)
