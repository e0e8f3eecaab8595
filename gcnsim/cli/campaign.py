"""The `campaign` subcommand, which `gcnsim` and `gcn-instrument` both have."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import click

from gcnsim.campaign import Runner
from gcnsim.campaign.commands import Status
from gcnsim.cli.group import BAD_INPUT, UNSOUND, exit_with
from gcnsim.cli.output import BAD, example, json_option, say, say_json
from gcnsim.cli.paths import FILE, OUTPUT, check_outputs
from gcnsim.profile.figures import counted

_MOST_SHOWN = 10


def campaign_command(runner: Runner, sample: str) -> click.Command:
    commands = f"A job's command is one of: {', '.join(runner.commands)}."

    @click.command(epilog=f"{commands}\n\n{example(sample)}")
    @click.argument("file", metavar="CAMPAIGN", type=FILE)
    @click.option("-o", "--output", type=OUTPUT, required=True, help="The results, as JSON lines.")
    @click.option("-j", "--workers", type=int, metavar="N", help="Jobs at a time.")
    @click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
    @json_option
    def campaign(
        file: Path, output: Path, workers: int | None, scheduler: str | None, as_json: bool
    ) -> None:
        """Run the jobs of a TOML file. If it is stopped, the same command resumes it."""
        from gcnsim.campaign.driver import run_jobs  # this is slow to import

        check_outputs(output)
        results, reused = run_jobs(file, runner.commands, output, scheduler, workers)
        counts = Counter(result["status"] for result in results)
        ignored = sum(map(_ignored_in, results))
        if as_json:
            statuses = {status: counts[status] for status in get_args(Status)}
            tallies = {"jobs": len(results), **statuses, "reused": reused, "ignored": ignored}
            say_json({"output": str(output), **tallies})
        else:
            unsound = [result for result in results if result["status"] != "passed"]
            for result in unsound[:_MOST_SHOWN]:
                text = "{status}\n{message}".format(**result).strip().replace("\n", "\n  ")
                say(text, colour=BAD, subject=result["name"])
            if unsound[_MOST_SHOWN:]:
                say(f"and {len(unsound) - _MOST_SHOWN:,} more")
            tally = (
                f"{counts[status]:,} {status}" for status in get_args(Status) if counts[status]
            )
            earlier = f" ({reused:,} from an earlier run)" if reused else ""
            aside = f"; {counted(ignored, 'finding')} ignored" if ignored else ""
            say(f"{', '.join(tally)}{earlier}{aside}; the results are in {output}")
        if counts["passed"] < len(results):
            exit_with(BAD_INPUT if counts["refused"] else UNSOUND)

    return campaign


def _ignored_in(result: Mapping[str, Any]) -> int:
    """Count a job's ignored findings. In a comparison, only the second kernel's count."""
    report = result["report"] or {}
    return len((report.get("other") or report).get("ignored", ()))
