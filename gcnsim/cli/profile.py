"""The `gcnsim profile` command, which times a kernel and explains the result."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from gcnsim.cli.group import UNSOUND, exit_with
from gcnsim.cli.launches import with_launch
from gcnsim.cli.output import example, json_option, say, say_json, say_output
from gcnsim.cli.paths import FILE, OUTPUT, check_outputs
from gcnsim.cli.results import launch_or_report_fault, say_findings
from gcnsim.cli.sources import Loader, counterpart, one_kernel, with_loader
from gcnsim.formats.launches import LaunchRequest
from gcnsim.formats.reports import run_json
from gcnsim.profile import Profile, ProfilePair, profile_pair
from gcnsim.profile import profile as profile_kernel
from gcnsim.profile.attribution import Counterpart


@click.command(
    epilog=example("gcnsim profile examples/vadd.cl -l examples/vadd.toml --html vadd.html")
)
@click.argument("file", type=FILE)
@click.argument("other", type=FILE, required=False)
@with_launch
@click.option("--other-kernel", metavar="NAME", help="The second kernel, in OTHER or else in FILE.")
@click.option("--html", type=OUTPUT, help="Write a report as one page.")
@click.option("--trace", type=OUTPUT, help="Write a trace of the waves, for Perfetto.")
@with_loader
@json_option
def profile(
    file: Path,
    other: Path | None,
    request: LaunchRequest,
    other_kernel: str | None,
    html: Path | None,
    trace: Path | None,
    loader: Loader,
    as_json: bool,
) -> None:
    """Time a kernel, and say what limits it. With OTHER, show what that one adds."""
    check_outputs(html, trace)
    kernels = [one_kernel(loader.load(file, is_original=bool(other)), request.kernel)]
    launch: Callable[..., Profile | ProfilePair] = profile_kernel
    if other or other_kernel:
        kernels.append(counterpart(loader.load(other or file), other_kernel, kernels[0]))
        launch = profile_pair

    result = launch_or_report_fault(
        kernels[0].name, as_json, lambda: launch(*kernels, *request.arguments, **request.options)
    )

    if html:
        result.save_html(html)
    if trace:
        result.save_trace(trace)
    runs = [result.run] if isinstance(result, Profile) else [result.original.run, result.other.run]
    if as_json:
        report = _json(result) if isinstance(result, Profile) else _pair_json(result)
        say_json({"kernel": kernels[0].name, "fault": None, **report})
    else:
        say_output(result.run.stdout if isinstance(result, Profile) else "")
        say(result)
        for run, whose in zip(runs, ("the original", "the second kernel"), strict=False):
            if len(runs) > 1 and (run.findings or run.ignored):
                say(f"in {whose}:")
            say_findings(run)
    if runs[-1].findings:
        exit_with(UNSOUND)


def _json(result: Profile) -> dict[str, Any]:
    return run_json(result.run) | {
        "bottleneck": result.bottleneck,
        "explanation": result.explanation,
        "causes": [vars(cause) for cause in result.causes],
        "lines": {line: vars(cost) for line, cost in result.lines.items()},
        "listing": [vars(entry) for entry in result.listing],
        "source_lines": result.source_lines,
    }


def _pair_json(pair: ProfilePair) -> dict[str, Any]:
    return {
        "overhead": pair.overhead,
        "original": _json(pair.original),
        "other": _json(pair.other),
        "attribution": pair.attribution and list(map(_counterpart_json, pair.attribution)),
    }


def _counterpart_json(part: Counterpart) -> dict[str, Any]:
    return {
        "original": part.original and part.original.pc,
        "copies": [entry.pc for entry in part.copies],
        "inserted": [entry.pc for entry in part.inserted],
        "original_cycles": part.original_cycles,
        "copied_cycles": part.copied_cycles,
        "inserted_cycles": part.inserted_cycles,
        "added_cycles": part.added_cycles,
    }
