"""The `gcnsim compare` command, and what `gcn-instrument verify` shares with it."""

from pathlib import Path
from typing import Any

import click

from gcnsim.api.module import Kernel
from gcnsim.cli.group import UNSOUND, exit_with
from gcnsim.cli.launches import with_launch
from gcnsim.cli.output import BAD, DOUBTFUL, GOOD, example, json_option, say, say_json
from gcnsim.cli.paths import FILE
from gcnsim.cli.results import launch_or_report_fault, say_findings, say_ignored
from gcnsim.cli.sources import Loader, counterpart, one_kernel, with_loader
from gcnsim.codeobject.names import short_name
from gcnsim.compare import Verdict
from gcnsim.compare import compare as compare_kernels
from gcnsim.formats.launches import LaunchRequest
from gcnsim.formats.reports import verdict_json


@click.command(
    epilog=example("gcnsim compare examples/vadd.cl examples/divergent.s -l examples/vadd.toml")
)
@click.argument("original", type=FILE)
@click.argument("other", type=FILE)
@with_launch
@click.option("--other-kernel", metavar="NAME", help="The kernel in OTHER, if its name differs.")
@click.option("--map", "map_file", type=FILE, help="A JSON file of where each instruction went.")
@click.option(
    "--lockstep/--no-lockstep",
    default=None,
    help="Require lockstep, or compare only what each kernel leaves.",
)
@with_loader
@json_option
def compare(
    original: Path,
    other: Path,
    request: LaunchRequest,
    other_kernel: str | None,
    map_file: Path | None,
    lockstep: bool | None,
    loader: Loader,
    as_json: bool,
) -> None:
    """Run two kernels on the same input, and name what differs."""
    first = one_kernel(loader.load(original, is_original=True), request.kernel)
    second = counterpart(loader.load(other), other_kernel, first)
    verdict = verdict_of(first, second, request, as_json, map=map_file, lockstep=lockstep)
    report_verdict(first.name, verdict, as_json)


def verdict_of(
    first: Kernel, second: Kernel, request: LaunchRequest, as_json: bool, **how: Any
) -> Verdict:
    return launch_or_report_fault(
        first.name,
        as_json,
        lambda: compare_kernels(first, second, *request.arguments, **how, **request.options),
    )


def report_verdict(kernel: str, verdict: Verdict, as_json: bool, **reports: Any) -> None:
    """Print a verdict and any tools' reports, and end the command with the verdict's status."""
    if as_json:
        extra = {name: report and report.to_json() for name, report in reports.items()}
        say_json({"kernel": kernel, "fault": None, **verdict_json(verdict), **extra})
    else:
        _say_verdict(kernel, verdict)
        for report in filter(None, reports.values()):
            say(report)
    if not verdict.equivalent or (verdict.other and verdict.other.findings):
        exit_with(UNSOUND)


def _say_verdict(kernel: str, verdict: Verdict) -> None:
    original, other = verdict.original, verdict.other
    colour = GOOD if verdict else DOUBTFUL if verdict.inconclusive else BAD
    say(verdict, colour=colour, subject=short_name(kernel))
    say(verdict.basis)
    if other:
        counts = "{:,} {} in the original, {:,} in the second kernel".format
        say(counts(original.instructions, "wave-instructions", other.instructions))
        if other.timing:
            say(counts(original.cycles, "cycles", other.cycles))
    if original.findings:
        say("the original has findings of its own:")
    say_findings(original)
    say_ignored(other.ignored if other else (), "in the second kernel")
