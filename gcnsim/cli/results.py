"""Runs, faults and verdicts, as text and as JSON."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from gcnsim.cli.output import BAD, DOUBTFUL, GOOD, say, say_json, say_output
from gcnsim.cli.program import UNSOUND, end
from gcnsim.compare.verdict import Verdict
from gcnsim.errors import KernelFault
from gcnsim.formats.reports import fault_json, verdict_json
from gcnsim.runtime.run import Finding, Run

_Result = TypeVar("_Result")


def unless_it_faults(kernel: str, as_json: bool, launch: Callable[[], _Result]) -> _Result:
    """A fault ends the command. What the kernel had printed is not lost."""
    try:
        return launch()
    except KernelFault as fault:
        if not as_json:
            say_output(fault.stdout)
            say_findings(fault.findings)
            raise
        say_json({"kernel": kernel, **fault_json(fault)})
        end(UNSOUND)


def say_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        say(finding, colour=DOUBTFUL)


def say_time(run: Run) -> None:
    if run.timing:
        seconds, machine = run.timing.seconds, run.timing.machine.name
        say(f"{run.cycles:,} cycles, {seconds * 1e6:,.2f} microseconds on {machine}")


def conclude(kernel: str, verdict: Verdict, as_json: bool, **reports: Any) -> None:
    """Print a verdict and any tools' reports, and end the command with the verdict's status."""
    if as_json:
        extra = {name: report and report.to_json() for name, report in reports.items()}
        say_json({"kernel": kernel, "fault": None, **verdict_json(verdict), **extra})
    else:
        colour = GOOD if verdict else DOUBTFUL if verdict.inconclusive else BAD
        say(verdict, colour=colour, subject=kernel)
        say(f"compared {'in lockstep' if verdict.lockstep else 'by what each leaves'}")
        if verdict.other:
            counts = verdict.original.instructions, verdict.other.instructions
            say("{:,} wave-instructions in the original, {:,} in the second kernel".format(*counts))
            if verdict.other.timing:
                cycles = verdict.original.cycles, verdict.other.cycles
                say("{:,} cycles in the original, {:,} in the second kernel".format(*cycles))
        for report in filter(None, reports.values()):
            say(report)
    if not verdict.equivalent:
        end(UNSOUND)
